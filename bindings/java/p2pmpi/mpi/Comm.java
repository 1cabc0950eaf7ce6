package p2pmpi.mpi;

import weft.Channel;
import weft.Mode;
import weft.Slice;

/** A communicator, and point-to-point messages on it. Buffers and offsets are as for mpi.Comm. */
public class Comm {
    final Channel channel;

    /** P2P-MPI has no Free. */
    Comm(Channel channel) { this.channel = channel.freedAtEnd(); }

    /** Every member of the group must call this, and no other process need. */
    public Comm(Group group) { this(Channel.WORLD.createAmong(Group.membersOf(group))); }

    public int Size() { return channel.size(); }
    public int Rank() { return channel.rank(); }
    public Group Group() { return new Group(channel.group()); }

    /** The number of live processes, counting every replica. */
    public int SizeTotal() { return channel.liveProcesses(); }

    /** Returns 0, as Ssend does; an error is thrown. */
    public int Send(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        channel.send(Mode.STANDARD, new Slice(buf, offset, count, datatype), dest, tag);
        return 0;
    }

    public int Ssend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        channel.send(Mode.SYNCHRONOUS, new Slice(buf, offset, count, datatype), dest, tag);
        return 0;
    }

    public Request Isend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return new Request(channel.startSend(Mode.STANDARD, new Slice(buf, offset, count, datatype), dest, tag));
    }

    public Status Recv(Object buf, int offset, int count, Datatype datatype, int source, int tag) {
        return new Status(channel.receive(new Slice(buf, offset, count, datatype), source, tag));
    }

    public Request Irecv(Object buf, int offset, int count, Datatype datatype, int source, int tag) {
        return new Request(channel.startReceive(new Slice(buf, offset, count, datatype), source, tag));
    }

    public Status Sendrecv(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, int dest, int sendtag,
            Object recvbuf, int recvoffset, int recvcount, Datatype recvtype, int source, int recvtag) {
        return new Status(channel.sendReceive(new Slice(sendbuf, sendoffset, sendcount, sendtype), dest, sendtag,
                new Slice(recvbuf, recvoffset, recvcount, recvtype), source, recvtag));
    }
}
