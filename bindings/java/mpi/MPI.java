package mpi;

import static weft.Library.given;

import java.nio.ByteBuffer;
import weft.Channel;
import weft.Kind;
import weft.Layout;
import weft.Library;
import weft.Members;

/** The constants of the package, and the calls that belong to no communicator. */
public class MPI {
    public static final Intracomm COMM_WORLD = new Intracomm(Channel.WORLD), COMM_SELF = new Intracomm(Channel.SELF);
    public static final Comm COMM_NULL = new Intracomm(Channel.NULL);
    public static final Group GROUP_EMPTY = new Group(Members.EMPTY), GROUP_NULL = new Group(null);
    public static final Request REQUEST_NULL = new Request(null);
    public static final Status EMPTY_STATUS = new Status();
    public static final Errhandler ERRORS_ARE_FATAL = new Errhandler(), ERRORS_RETURN = new Errhandler();

    public static final Datatype BYTE = new Datatype(Kind.BYTE, 1), CHAR = new Datatype(Kind.CHAR, 1),
            SHORT = new Datatype(Kind.SHORT, 1), BOOLEAN = new Datatype(Kind.BOOLEAN, 1),
            INT = new Datatype(Kind.INT, 1), LONG = new Datatype(Kind.LONG, 1), FLOAT = new Datatype(Kind.FLOAT, 1),
            DOUBLE = new Datatype(Kind.DOUBLE, 1), PACKED = new Datatype(Kind.PACKED, 1),
            OBJECT = new Datatype(Kind.OBJECT, 1);
    public static final Datatype SHORT2 = new Datatype(Kind.SHORT, 2), INT2 = new Datatype(Kind.INT, 2),
            LONG2 = new Datatype(Kind.LONG, 2), FLOAT2 = new Datatype(Kind.FLOAT, 2),
            DOUBLE2 = new Datatype(Kind.DOUBLE, 2);
    public static final Datatype LB = new Datatype(Layout.marker(false), true),
            UB = new Datatype(Layout.marker(true), true), NULL = new Datatype(null, true);

    public static final Op MAX = new Op("MAX"), MIN = new Op("MIN"), SUM = new Op("SUM"), PROD = new Op("PROD"),
            LAND = new Op("LAND"), BAND = new Op("BAND"), LOR = new Op("LOR"), BOR = new Op("BOR"),
            LXOR = new Op("LXOR"), BXOR = new Op("BXOR"), MINLOC = new Op("MINLOC"), MAXLOC = new Op("MAXLOC");

    public static final int ANY_SOURCE = Library.ANY_SOURCE, ANY_TAG = Library.ANY_TAG, PROC_NULL = Library.PROC_NULL,
            UNDEFINED = Library.UNDEFINED;
    public static final int IDENT = Library.IDENT, CONGRUENT = Library.CONGRUENT, SIMILAR = Library.SIMILAR,
            UNEQUAL = Library.UNEQUAL, CART = Library.CART, GRAPH = Library.GRAPH;
    public static final int TAG_UB = Library.TAG_UB, HOST = Library.HOST, IO = Library.IO,
            WTIME_IS_GLOBAL = Library.WTIME_IS_GLOBAL;
    public static final int THREAD_SINGLE = 0, THREAD_FUNNELED = 1, THREAD_SERIALIZED = 2, THREAD_MULTIPLE = 3;
    public static final int BSEND_OVERHEAD = Library.BSEND_OVERHEAD, SEND_OVERHEAD = 0, RECV_OVERHEAD = 0;
    public static final int NUM_OF_PROCESSORS = Runtime.getRuntime().availableProcessors();

    private static Object attached;

    public MPI() {}

    /** Returns the arguments without those that mpjrun adds. Any thread may call MPI afterwards. */
    public static String[] Init(String[] args) { return Library.start(args); }
    public static String[] initThread(int required, int argc, String[] args) { return Init(args); }
    public static int queryThread() { return Library.allowsThreadsAtOnce() ? THREAD_MULTIPLE : THREAD_SERIALIZED; }
    public static boolean isMainThread() { return Library.mainThread() == Thread.currentThread(); }
    public static boolean Initialized() { return Library.mainThread() != null; }
    public static boolean Finalized() { return Library.isFinished(); }
    public static void Finalize() { Library.finish(); }
    public static double Wtime() { return Library.time(); }
    public static double Wtick() { return Library.tick(); }
    public static String Get_processor_name() { return Library.processorName(); }

    public static void Errorhandler_set(Errhandler errhandler) { Comm.Errorhandler_set(errhandler); }
    public static Errhandler Errorhandler_get() { return Comm.Errorhandler_get(); }
    public static Keyval Comm_create_keyval() { return new Keyval(); }
    public static void Comm_free_keyval(Keyval key) { given(key, "the key").isFreed = true; }

    public static void Buffer_attach(byte[] buffer) { attach(buffer, given(buffer, "the buffer").length); }
    public static void Buffer_attach(ByteBuffer buffer) { attach(buffer, given(buffer, "the buffer").capacity()); }

    private static synchronized void attach(Object buffer, int size) {
        Library.attachBuffer(size);
        attached = buffer;
    }

    /** Waits for the buffered messages to leave. Returns the array that was attached, or null for a ByteBuffer. */
    public static synchronized byte[] Buffer_detach() {
        Library.detachBuffer();
        Object buffer = attached;
        attached = null;
        return buffer instanceof byte[] array ? array : null;
    }
}
