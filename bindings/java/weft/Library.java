package weft;

import java.util.Arrays;
import java.util.function.BiFunction;
import mpi.MPIException;

/** The library as a whole: its life, its errors, and the buffer for buffered sends. */
public final class Library {
    // The standard ABI fixes these values.
    public static final int ANY_SOURCE = -1, ANY_TAG = -2, PROC_NULL = -3;
    public static final int CART = 211, GRAPH = 212, BSEND_OVERHEAD = 512;
    public static final int TAG_UB = 501, IO = 502, HOST = 503, WTIME_IS_GLOBAL = 504;

    // Programs for MPJ Express have these values in their source or their class files.
    public static final int UNDEFINED = -1;
    public static final int IDENT = 0, SIMILAR = 1, UNEQUAL = 2, CONGRUENT = 3;
    private static final int C_UNDEFINED = -32766, C_IDENT = 201;
    private static final int[] LIKENESSES = {IDENT, CONGRUENT, SIMILAR, UNEQUAL};

    private static final int LAUNCHER_ARGUMENTS = 3;

    private static volatile Thread mainThread;
    private static volatile boolean finished, errorsAreFatal;
    private static volatile BiFunction<String, Throwable, MPIException> exceptions = MPIException::new;

    private Library() {}

    /** Errors are thrown as the MPIException of the package that the program uses. */
    public static void throwWith(BiFunction<String, Throwable, MPIException> maker) { exceptions = maker; }

    /** Returns the program's own arguments. */
    public static synchronized String[] start(String[] arguments) {
        if (mainThread != null) throw failure("MPI.Init may be called only once");
        Native.start();
        mainThread = Thread.currentThread();
        Channel.WORLD.rename("MPI.COMM_WORLD");
        Channel.SELF.rename("MPI.COMM_SELF");
        ObjectMessage.open();
        if (arguments == null) return new String[0];
        return Arrays.copyOfRange(arguments, comeFromMpjrun(arguments) ? LAUNCHER_ARGUMENTS : 0, arguments.length);
    }

    /** MPJ Express puts a rank, a configuration and the name of a device first. */
    private static boolean comeFromMpjrun(String[] arguments) {
        return arguments.length >= LAUNCHER_ARGUMENTS && String.valueOf(arguments[0]).matches("[0-9]+")
                && String.valueOf(arguments[2]).matches("native|(smp|nio|hyb|mx)dev");
    }

    /** It frees what the program cannot or need not, so that mpiexec --check reports only the program's leaks. */
    public static void finish() {
        Transfer.leaveAbandonedToLibrary();
        Channel.freeOwn();
        Handle.freeAll();
        Reduction.close();
        Native.finish();
        finished = true;
    }

    /** The thread that started MPI, or null. */
    public static Thread mainThread() { return mainThread; }
    public static boolean isFinished() { return finished; }
    public static boolean allowsThreadsAtOnce() { return Native.allowsThreadsAtOnce(); }
    public static double time() { return Native.time(); }
    public static double tick() { return Native.tick(); }
    public static String processorName() { return Native.text(Native.processorName()); }
    public static int attribute(int key) { return fromC(Native.worldAttribute(key)); }
    public static boolean errorsAreFatal() { return errorsAreFatal; }
    public static void makeErrorsFatal(boolean fatal) { errorsAreFatal = fatal; }

    static int fromC(int value) { return value == C_UNDEFINED ? UNDEFINED : value; }
    static int toC(int value) { return value == UNDEFINED ? C_UNDEFINED : value; }
    static int likeness(int resultInC) { return LIKENESSES[resultInC - C_IDENT]; }

    /** An array cannot stay in one place, so native memory of its size stands in for it. */
    public static void attachBuffer(int size) {
        long bytes = (long) size + BSEND_OVERHEAD, memory = Pool.allocate(bytes);
        try {
            Native.attach(memory, bytes);
        } catch (MPIException refused) {
            Native.free(memory);
            throw refused;
        }
    }

    public static void detachBuffer() { Native.free(Native.detach()); }

    public static MPIException failure(String message) { return failure(message, null); }

    /** Every error passes through here, so this is where the error handler acts. */
    static MPIException failure(String message, Throwable cause) {
        MPIException exception = exceptions.apply(message, cause);
        if (errorsAreFatal && mainThread != null && !finished) {
            errorsAreFatal = false;
            exception.printStackTrace();
            Channel.WORLD.abort(1);
        }
        return exception;
    }

    public static <T> T given(T argument, String what) {
        if (argument == null) throw failure(what + " is null");
        return argument;
    }

    static void natural(int value, String what) {
        if (value < 0) throw failure(what + " is " + value + ", but must not be negative");
    }

    /** A copy of an argument's first entries, which no other thread can change once they are checked. */
    static int[] first(int count, int[] values, String what) {
        if (given(values, what).length < count)
            throw failure(what + " has " + values.length + " entries, but " + count + " are needed");
        return Arrays.copyOf(values, count);
    }

    /** For a number of elements or bytes that Java's interfaces can give only as an int. */
    public static int narrow(long value, String what) {
        if (value != (int) value) throw failure(what + " is " + value + ", which is more than an int holds");
        return (int) value;
    }
}
