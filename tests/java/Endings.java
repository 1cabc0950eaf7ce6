import mpi.Comm;
import mpi.MPI;

/** Ends its job in the way that its argument names. */
public class Endings {
    public static void main(String[] args) {
        String ending = MPI.Init(args)[0];
        if (ending.equals("abort")) MPI.COMM_WORLD.Abort(7);
        if (ending.equals("mismatch"))
            MPI.COMM_WORLD.Sendrecv(new int[1], 0, 1, MPI.INT, 0, 0, new float[1], 0, 1, MPI.FLOAT, 0, 0);
        Comm.Errorhandler_set(MPI.ERRORS_ARE_FATAL);
        Expect.that(Comm.Errorhandler_get() == MPI.ERRORS_ARE_FATAL);
        try {
            MPI.COMM_WORLD.Send(new int[1], 1, 1, MPI.INT, 0, 0);
        } finally {
            System.out.println("still running");
        }
    }
}
