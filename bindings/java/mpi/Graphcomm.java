package mpi;

import weft.Channel;
import weft.Topology;

/** A communicator whose ranks form a graph. */
public class Graphcomm extends Intracomm {
    private final Topology graph = new Topology(channel);

    Graphcomm(Channel channel) { super(channel); }

    @Override
    Graphcomm wrap(Channel other) { return new Graphcomm(other); }

    public GraphParms Get() { return new GraphParms(graph.describeGraph()); }
    public int[] Neighbours(int rank) { return graph.neighbours(rank); }
    public int Map(int[] index, int[] edges) { return graph.mapGraph(index, edges); }
}
