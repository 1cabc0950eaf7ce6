package mpi;

import weft.Channel;
import weft.Topology;

/** A communicator within one group. The methods that make another return null to a rank that is left out. */
public class Intracomm extends Comm {
    Intracomm(Channel channel) { super(channel); }

    @Override
    Intracomm wrap(Channel other) { return new Intracomm(other); }

    private static Intracomm unlessNull(Channel made) { return made.isNull() ? null : new Intracomm(made); }

    public Intracomm Split(int color, int key) { return unlessNull(channel.split(color, key)); }
    public Intracomm Create(Group group) { return unlessNull(channel.create(Group.membersOf(group))); }

    public Cartcomm Create_cart(int[] dims, boolean[] periods, boolean reorder) {
        Channel made = new Topology(channel).createGrid(dims, periods, reorder);
        return made.isNull() ? null : new Cartcomm(made);
    }

    public Graphcomm Create_graph(int[] index, int[] edges, boolean reorder) {
        Channel made = new Topology(channel).createGraph(index, edges, reorder);
        return made.isNull() ? null : new Graphcomm(made);
    }
}
