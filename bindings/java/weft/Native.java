package weft;

import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.CodeSource;

/** The C library. Addresses and handles are longs, and an error arrives as an MPIException. */
final class Native {
    /** The most that sendShort and receiveShort take. */
    static final int SHORT_BYTES = 4096;
    private static final int NOT_RUNNING = -1;
    private static final String LIBRARY = "weft_java";

    static {
        Path installed = besideJar();
        if (installed != null) System.load(installed.toString());
        else loadFromLibraryPath();
        link(Handle.class);
    }

    private Native() {}

    /** The jar is PREFIX/share/java/weft.jar, unless someone has copied it away. */
    private static Path besideJar() {
        try {
            CodeSource source = Native.class.getProtectionDomain().getCodeSource();
            if (source == null || !source.getLocation().getProtocol().equals("file")) return null;
            Path jar = Path.of(source.getLocation().toURI()).toRealPath();
            Path library = jar.resolveSibling("../../lib/weft/standard/lib" + LIBRARY + ".so").normalize();
            return Files.exists(library) ? library : null;
        } catch (IOException | URISyntaxException notInstalled) {
            return null;
        }
    }

    private static void loadFromLibraryPath() {
        try {
            System.loadLibrary(LIBRARY);
        } catch (UnsatisfiedLinkError error) {
            throw new UnsatisfiedLinkError("weft.jar cannot load its native library; leave the jar in "
                    + "PREFIX/share/java, or start the program with Weft's mpiexec (" + error.getMessage() + ")");
        }
    }

    static String text(byte[] bytes) { return new String(bytes, StandardCharsets.UTF_8); }

    /** Called from C, like combine. */
    static void raise(int error) {
        if (error == NOT_RUNNING)
            throw Library.failure("MPI is not running: this call must come after MPI.Init and before MPI.Finalize");
        // The place that C names is in the binding; the stack trace has the program's.
        throw Library.failure(text(errorText(error)).replaceFirst(" at \\w+\\.c:\\d+", ""));
    }

    private static void combine(long in, long inout, int count, long type) {
        Reduction.combineStaged(in, inout, count, type);
    }

    // bridge.c
    private static native void link(Class<Handle> handleClass);
    static native void start();
    static native void finish();
    static native void abort(long comm, int code);
    static native boolean allowsThreadsAtOnce();
    static native int liveProcesses(long comm);
    static native double time();
    static native double tick();
    private static native byte[] errorText(int error);
    static native byte[] processorName();
    static native byte[] name(long comm);
    static native void rename(long comm, byte[] name);
    static native long allocate(long bytes);
    static native void free(long memory);
    static native long addressOf(ByteBuffer direct);
    static native void copy(Object array, long origin, long memory, long bytes, boolean toArray);
    static native void pack(Object array, long origin, int count, Handle type, long memory, long bytes,
            boolean toArray);
    static native long javaOperator();
    static native void freeOperator(long op);

    // messages.c
    static native void send(int mode, long data, int count, long type, int dest, int tag, long comm);
    static native void sendShort(int mode, Object array, long origin, int bytes, int count, long type, int dest,
            int tag, long comm);
    static native void receive(long data, int count, long type, int source, int tag, long comm, long[] outcome);
    static native void receiveShort(Object array, long origin, int count, long type, int source, int tag, long comm,
            long[] outcome);
    static native void sendLong(int mode, Object array, long origin, int count, long type, int dest, int tag,
            long comm);
    static native void receiveLong(Object array, long origin, int count, long type, int source, int tag, long comm,
            long[] outcome);
    static native void sendReceiveLong(Object out, long outOrigin, int outCount, long outType, int dest, int sendTag,
            Object in, long inOrigin, int inCount, long inType, int source, int receiveTag, long comm, long[] outcome);
    static native long startSend(int mode, long data, int count, long type, int dest, int tag, long comm);
    static native long startReceive(long data, int count, long type, int source, int tag, long comm);
    static native boolean probe(int source, int tag, long comm, boolean wait, long[] outcome);
    static native int completeAny(long[] requests, boolean wait, long[] outcome);
    static native void cancel(long request);
    static native void freeRequest(long request);
    static native void attach(long memory, long bytes);
    static native long detach();
    static native void barrier(long comm);
    static native void exchange(int pattern, long out, int outCount, long outType, long in, int inCount, long inType,
            int root, long comm);
    static native void exchangeVarying(int pattern, long out, int[] sent, long outType, long in, int[] received,
            long inType, int root, long comm);
    static native void reduce(int form, long out, long in, int count, int[] shares, long type, long op, int root,
            long comm);

    // handles.c
    static native long predefined(String name);
    static native long vectorType(int count, int length, long stride, Handle part);
    static native long structType(int[] lengths, long[] places, long[] parts);
    static native long finishType(long draft, long lower, long extent);
    static native void freeType(long type);
    static native int groupSize(Handle group);
    static native int groupRank(Handle group);
    static native int groupCompare(Handle a, Handle b);
    static native long union(Handle a, Handle b);
    static native long intersection(Handle a, Handle b);
    static native long difference(Handle a, Handle b);
    static native void freeGroup(long group);
    static native long select(Handle group, int[] ranks, boolean keep);
    static native long selectRanges(Handle group, int[] triples, boolean keep);
    static native void translate(Handle from, int[] ranks, Handle to, int[] results);
    static native int size(long comm);
    static native int rank(long comm);
    static native int remoteSize(long comm);
    static native int isInter(long comm);
    static native int compare(long a, long b);
    static native long group(long comm);
    static native long remoteGroup(long comm);
    static native long duplicate(long comm);
    static native long split(long comm, int color, int key);
    static native long merge(long comm, boolean high);
    static native void freeComm(long comm);
    static native long create(long comm, Handle group);
    static native long createAmong(long comm, Handle group);
    static native long connect(long local, int leader, long peer, int remoteLeader, int tag);
    static native long duplicateForAllreduce(long comm, boolean butterfly);
    static native int worldAttribute(int key);
    static native int topology(long comm);
    static native int gridDimensions(long comm);
    static native void chooseDimensions(int nodes, int[] sizes);
    static native long createGrid(long comm, int count, int[] sizes, int[] periods, boolean reorder);
    static native int mapGrid(long comm, int count, int[] sizes, int[] periods);
    static native void describeGrid(long comm, int count, int[] sizes, int[] periods, int[] place);
    static native int gridRank(long comm, int[] place);
    static native void gridPlace(long comm, int rank, int count, int[] place);
    static native void shift(long comm, int direction, int distance, int[] ends);
    static native long subgrid(long comm, int[] kept);
    static native long createGraph(long comm, int nodes, int[] ends, int[] edges, boolean reorder);
    static native int mapGraph(long comm, int nodes, int[] ends, int[] edges);
    static native int edgeCount(long comm);
    static native void describeGraph(long comm, int nodes, int[] ends, int edgeCount, int[] edges);
    static native int neighbourCount(long comm, int rank);
    static native void neighbours(long comm, int rank, int count, int[] ranks);
}
