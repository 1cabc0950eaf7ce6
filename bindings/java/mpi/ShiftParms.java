package mpi;

/** The two neighbours in a shift. Past the edge of a grid there is MPI.PROC_NULL. */
public class ShiftParms {
    public int rank_source, rank_dest;

    ShiftParms(int[] ends) {
        rank_source = ends[0];
        rank_dest = ends[1];
    }
}
