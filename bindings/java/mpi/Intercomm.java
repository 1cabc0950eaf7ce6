package mpi;

import weft.Channel;

/** A communicator between two groups, for point-to-point messages. */
public class Intercomm extends Comm {
    Intercomm(Channel channel) { super(channel); }

    @Override
    Intercomm wrap(Channel other) { return new Intercomm(other); }

    public int Remote_size() { return channel.remoteSize(); }
    public Group Remote_group() { return new Group(channel.remoteGroup()); }
    public Intracomm Merge(boolean high) { return new Intracomm(channel.merge(high)); }
}
