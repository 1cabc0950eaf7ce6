import mpi.Comm;
import mpi.MPI;

/** Ends its job in the way that its argument names. */
public class Endings {
    public static void main(String[] args) {
        if (MPI.Init(args)[0].equals("abort")) MPI.COMM_WORLD.Abort(7);
        Comm.Errorhandler_set(MPI.ERRORS_ARE_FATAL);
        Expect.that(Comm.Errorhandler_get() == MPI.ERRORS_ARE_FATAL);
        try {
            MPI.COMM_WORLD.Send(new int[1], 1, 1, MPI.INT, 0, 0);
        } finally {
            System.out.println("still running");
        }
    }
}
