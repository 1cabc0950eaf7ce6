import p2pmpi.mpi.MPI;
import p2pmpi.mpi.Status;

/**
 * A task farm for P2P-MPI, which faults_replicas.py runs while its processes die. Each argument RANK:REPLICA:STEP:MICROSECONDS
 * is a death; see fate.h. Rank 0 prints a line for each step.
 */
public class Survivor {
    static final int STEPS = 24, LENGTH = 20000;

    static void require(boolean condition, String what) {
        if (!condition) throw new AssertionError(what);
    }

    static void dieSoon(long microseconds) {
        new Thread(() -> {
            java.util.concurrent.locks.LockSupport.parkNanos(1000 * microseconds);
            Runtime.getRuntime().halt(9);
        }).start();
    }

    /** Returns what the sum over all ranks cancels, if the master has seen the same random numbers as the workers. */
    static long farm() {
        int[] data = new int[LENGTH];
        if (MPI.COMM_WORLD.Rank() > 0) {
            data[LENGTH - 1] = MPI.Rand(1000);
            MPI.COMM_WORLD.Send(data, 0, LENGTH, MPI.INT, 0, 0);
            String[] place = new String[1];
            MPI.COMM_WORLD.Recv(place, 0, 1, MPI.STRING, 0, 0);
            return data[LENGTH - 1] * Long.parseLong(place[0]);
        }
        long account = 0;
        for (int place = 1; place < MPI.COMM_WORLD.Size(); place++) {
            Status status = MPI.COMM_WORLD.Recv(data, 0, LENGTH, MPI.INT, MPI.ANY_SOURCE, 0);
            MPI.COMM_WORLD.Send(new String[] {"" + place}, 0, 1, MPI.STRING, status.source, 0);
            account -= (long) data[LENGTH - 1] * place;
        }
        return account;
    }

    public static void main(String[] arguments) throws InterruptedException {
        String[] words = MPI.Init(arguments);
        int replicas = Integer.parseInt(words[0]), rank = MPI.COMM_WORLD.Rank(), lastStep = STEPS;
        String own = rank + ":" + System.getenv("WEFT_JOB_REPLICA") + ":";
        for (int step = 0; step < STEPS; step++) {
            for (String death : words) {
                if (!death.startsWith(own + step + ":")) continue;
                dieSoon(Long.parseLong(death.split(":")[3]));
                lastStep = step + 1;
            }
            if (step > lastStep) Thread.currentThread().join();
            // Replicas that collect their garbage at different times free their handles in different orders.
            MPI.COMM_WORLD.Group();
            if (step == 5 && own.endsWith(":1:")) System.gc();
            long[] balance = {farm()};
            MPI.COMM_WORLD.Allreduce(balance, 0, balance, 0, 1, MPI.LONG, MPI.SUM);
            require(balance[0] == 0, "the accounts balance");
            if (rank == 0) System.out.println("step " + step);
        }
        int living = replicas * MPI.COMM_WORLD.Size() - (words.length - 1);
        while (MPI.COMM_WORLD.SizeTotal() > living) Thread.sleep(1);
        require(MPI.COMM_WORLD.SizeTotal() == living, "SizeTotal counts the living");
        MPI.Finalize();
    }
}
