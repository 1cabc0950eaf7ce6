import java.nio.ByteBuffer;
import java.util.Arrays;
import mpi.MPI;

/**
 * One-way times between two ranks, as "case TAB microseconds". ping_pong.c measures the same in C. With the argument
 * "direct" it also times direct ByteBuffers; without, it runs on MPJ Express too.
 */
public class PingPong {
    private static final int ROUNDS = 21;
    private static final double ROUND_SECONDS = 0.01, WARM_UP_SECONDS = 0.3;

    private static double secondsFor(int trips, Object buffer, int bytes) {
        int rank = MPI.COMM_WORLD.Rank();
        long start = System.nanoTime();
        for (int i = 0; i < trips; i++) trip(rank, buffer, bytes);
        double[] seconds = {(System.nanoTime() - start) / 1e9};
        MPI.COMM_WORLD.Bcast(seconds, 0, 1, MPI.DOUBLE, 0);
        return seconds[0];
    }

    private static void trip(int rank, Object buffer, int bytes) {
        if (rank == 0) MPI.COMM_WORLD.Send(buffer, 0, bytes, MPI.BYTE, 1, 0);
        MPI.COMM_WORLD.Recv(buffer, 0, bytes, MPI.BYTE, 1 - rank, 0);
        if (rank == 1) MPI.COMM_WORLD.Send(buffer, 0, bytes, MPI.BYTE, 0, 0);
    }

    private static void measure(String name, Object buffer, int bytes) {
        int trips = 1;
        for (double spent = 0, last; spent < WARM_UP_SECONDS; spent += last)
            if ((last = secondsFor(trips, buffer, bytes)) < ROUND_SECONDS) trips *= 2;
        double[] times = new double[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) times[i] = secondsFor(trips, buffer, bytes) / trips / 2 * 1e6;
        Arrays.sort(times);
        if (MPI.COMM_WORLD.Rank() == 0)
            System.out.println(name + "_" + bytes + "\t" + Math.round(times[ROUNDS / 2] * 1000) / 1000.0);
    }

    public static void main(String[] args) {
        boolean direct = Arrays.asList(MPI.Init(args)).contains("direct");
        if (MPI.COMM_WORLD.Size() != 2) throw new IllegalArgumentException("PingPong needs two ranks");
        measure("java_array", new byte[8], 8);
        measure("java_array", new byte[1 << 20], 1 << 20);
        if (direct) measure("java_direct", ByteBuffer.allocateDirect(1 << 20), 1 << 20);
        MPI.Finalize();
    }
}
