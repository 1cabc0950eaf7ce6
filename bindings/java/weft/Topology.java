package weft;

import static weft.Library.failure;
import static weft.Library.first;
import static weft.Library.fromC;
import static weft.Library.given;

/** Grids and graphs. The C library reads as many entries as a topology implies, so each array is measured first. */
public final class Topology {
    private final Channel channel;

    public Topology(Channel channel) { this.channel = channel; }

    private static int[] flags(int count, boolean[] values, String what) {
        int[] flags = new int[given(values, what).length];
        for (int i = 0; i < flags.length; i++) flags[i] = values[i] ? 1 : 0;
        return first(count, flags, what);
    }

    public static void chooseDimensions(int nodes, int[] sizes) {
        Native.chooseDimensions(nodes, given(sizes, "the array of dimensions"));
    }

    public int kind() { return fromC(Native.topology(channel.handle())); }
    public int dimensions() { return Native.gridDimensions(channel.handle()); }

    public Channel createGrid(int[] sizes, boolean[] periods, boolean reorder) {
        int count = given(sizes, "the array of dimensions").length;
        return new Channel(Native.createGrid(channel.handle(), count, sizes.clone(),
                flags(count, periods, "the array of periods"), reorder));
    }

    public int mapGrid(int[] sizes, boolean[] periods) {
        int count = given(sizes, "the array of dimensions").length;
        int[] wraps = flags(count, periods, "the array of periods");
        return fromC(Native.mapGrid(channel.handle(), count, sizes.clone(), wraps));
    }

    /** The sizes, the periods as 0 or 1, and this rank's coordinates. */
    public int[][] describeGrid() {
        int[][] grid = new int[3][dimensions()];
        Native.describeGrid(channel.handle(), grid[0].length, grid[0], grid[1], grid[2]);
        return grid;
    }

    public int rankAt(int[] place) {
        return Native.gridRank(channel.handle(), first(dimensions(), place, "the array of coordinates"));
    }

    public int[] placeOf(int rank) {
        int[] place = new int[dimensions()];
        Native.gridPlace(channel.handle(), rank, place.length, place);
        return place;
    }

    /** The source and the destination. */
    public int[] shift(int direction, int distance) {
        int[] ends = new int[2];
        Native.shift(channel.handle(), direction, distance, ends);
        return ends;
    }

    public Channel subgrid(boolean[] kept) {
        return new Channel(Native.subgrid(channel.handle(), flags(dimensions(), kept, "the array of kept dimensions")));
    }

    private static int[] edgesFor(int[] ends, int[] edges) {
        int count = 0;
        for (int end : ends) {
            if (end < count) throw failure("the index array falls from " + count + " to " + end);
            count = end;
        }
        return first(count, edges, "the array of edges");
    }

    public Channel createGraph(int[] index, int[] edges, boolean reorder) {
        int[] ends = given(index, "the index array").clone();
        return new Channel(Native.createGraph(channel.handle(), ends.length, ends, edgesFor(ends, edges), reorder));
    }

    public int mapGraph(int[] index, int[] edges) {
        int[] ends = given(index, "the index array").clone();
        return fromC(Native.mapGraph(channel.handle(), ends.length, ends, edgesFor(ends, edges)));
    }

    /** The index and the edges. */
    public int[][] describeGraph() {
        int[] ends = new int[channel.size()], edges = new int[Native.edgeCount(channel.handle())];
        Native.describeGraph(channel.handle(), ends.length, ends, edges.length, edges);
        return new int[][] {ends, edges};
    }

    public int[] neighbours(int rank) {
        int[] ranks = new int[Native.neighbourCount(channel.handle(), rank)];
        Native.neighbours(channel.handle(), rank, ranks.length, ranks);
        return ranks;
    }
}
