package p2pmpi.mpi;

import java.util.Random;
import java.util.SplittableRandom;
import weft.Channel;
import weft.Kind;
import weft.Library;

/** The constants of the package, and the calls that belong to no communicator. */
public class MPI {
    public static final IntraComm COMM_WORLD = new IntraComm(Channel.WORLD);

    public static final Datatype BYTE = new Datatype(Kind.BYTE, 1), CHAR = new Datatype(Kind.CHAR, 1),
            SHORT = new Datatype(Kind.SHORT, 1), BOOLEAN = new Datatype(Kind.BOOLEAN, 1),
            INT = new Datatype(Kind.INT, 1), LONG = new Datatype(Kind.LONG, 1), FLOAT = new Datatype(Kind.FLOAT, 1),
            DOUBLE = new Datatype(Kind.DOUBLE, 1), PACKED = new Datatype(Kind.PACKED, 1),
            STRING = new Datatype(Kind.STRING, 1), OBJECT = new Datatype(Kind.OBJECT, 1);
    public static final Datatype BYTE2 = new Datatype(Kind.BYTE, 2), CHAR2 = new Datatype(Kind.CHAR, 2),
            SHORT2 = new Datatype(Kind.SHORT, 2), INT2 = new Datatype(Kind.INT, 2), LONG2 = new Datatype(Kind.LONG, 2),
            FLOAT2 = new Datatype(Kind.FLOAT, 2), DOUBLE2 = new Datatype(Kind.DOUBLE, 2);
    public static final Datatype NULL = null;

    public static final Op MAX = new Op("MAX"), MIN = new Op("MIN"), SUM = new Op("SUM"), PROD = new Op("PROD"),
            BAND = new Op("BAND"), MINLOC = new Op("MINLOC"), MAXLOC = new Op("MAXLOC");

    public static final int ANY_SOURCE = Library.ANY_SOURCE, ANY_TAG = Library.ANY_TAG, UNDEFINED = Library.UNDEFINED,
            IDENT = Library.IDENT, SIMILAR = Library.SIMILAR, UNEQUAL = Library.UNEQUAL;

    private static Random random;

    public MPI() {}

    public static String[] Init(String[] args) {
        Library.throwWith(MPIException::new);
        return Library.start(args);
    }

    public static void Finalize() { Library.finish(); }
    public static double Wtime() { return Library.time(); }
    public static double Wtick() { return Library.tick(); }
    public static String Get_processor_name() { return Library.processorName(); }

    /** The sequence depends on the rank alone, so a rank's replicas all see the same one. */
    public static int Rand() { return random().nextInt(); }

    public static int Rand(int bound) {
        if (bound <= 0) throw Library.failure("the bound is " + bound + ", but must be positive");
        return random().nextInt(bound);
    }

    /** Random starts alike from neighbouring seeds, so the rank is scrambled first. */
    private static synchronized Random random() {
        if (random == null) random = new Random(new SplittableRandom(COMM_WORLD.Rank()).nextLong());
        return random;
    }
}
