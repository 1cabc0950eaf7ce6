import p2pmpi.mpi.MPI;

/** With the package p2pmpi.mpi: every rank rolls a die, and all learn how often each face came up. */
public class Dice {
    private static final int FACES = 6, ROLLS = 6000;

    public static void main(String[] args) {
        MPI.Init(args);
        int[] mine = new int[FACES], all = new int[FACES];
        for (int i = 0; i < ROLLS; i++) mine[MPI.Rand(FACES)]++;
        MPI.COMM_WORLD.Allreduce(mine, 0, all, 0, FACES, MPI.INT, MPI.SUM);
        if (MPI.COMM_WORLD.Rank() == 0)
            for (int face = 0; face < FACES; face++) System.out.println(face + 1 + ": " + all[face]);
        MPI.Finalize();
    }
}
