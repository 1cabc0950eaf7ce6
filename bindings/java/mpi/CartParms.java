package mpi;

/** A grid, and the calling rank's place in it. */
public class CartParms {
    public int[] dims, coords;
    public boolean[] periods;

    CartParms(int[][] grid) {
        dims = grid[0];
        coords = grid[2];
        periods = new boolean[dims.length];
        for (int i = 0; i < dims.length; i++) periods[i] = grid[1][i] != 0;
    }
}
