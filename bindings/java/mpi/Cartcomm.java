package mpi;

import weft.Channel;
import weft.Topology;

/** A communicator whose ranks form a grid. */
public class Cartcomm extends Intracomm {
    private final Topology grid = new Topology(channel);

    Cartcomm(Channel channel) { super(channel); }

    @Override
    Cartcomm wrap(Channel other) { return new Cartcomm(other); }

    public CartParms Get() { return new CartParms(grid.describeGrid()); }
    public int Rank(int[] coords) { return grid.rankAt(coords); }
    public int[] Coords(int rank) { return grid.placeOf(rank); }
    public ShiftParms Shift(int direction, int disp) { return new ShiftParms(grid.shift(direction, disp)); }
    public Cartcomm Sub(boolean[] remain_dims) { return new Cartcomm(grid.subgrid(remain_dims)); }
    public int Map(int[] dims, boolean[] periods) { return grid.mapGrid(dims, periods); }

    /** Fills the entries of dims that are 0. */
    public static void Dims_create(int nnodes, int[] dims) { Topology.chooseDimensions(nnodes, dims); }

    public static int[] Dims_create(int nnodes, int ndims) {
        int[] dims = new int[Math.max(ndims, 0)];
        Dims_create(nnodes, dims);
        return dims;
    }
}
