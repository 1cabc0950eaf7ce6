package p2pmpi.mpi;

import weft.Blocks;
import weft.Channel;
import weft.Pattern;
import weft.Reduction;
import weft.Slice;

/** A communicator with collectives. Displacements are in extents of the datatype. */
public class IntraComm extends Comm {
    IntraComm(Channel channel) { super(channel); }

    /** Every member of the group must call this, and no other process need. */
    public IntraComm(Group group) { super(group); }

    /** Create and Split return null to a rank that is left out. */
    public IntraComm Create(Group group) { return unlessNull(channel.create(Group.membersOf(group))); }
    public IntraComm Split(int color, int key) { return unlessNull(channel.split(color, key)); }

    private static IntraComm unlessNull(Channel made) { return made.isNull() ? null : new IntraComm(made); }

    public void Barrier() { channel.barrier(); }

    public void Bcast(Object buf, int offset, int count, Datatype datatype, int root) {
        Blocks data = new Blocks(buf, offset, count, datatype);
        Pattern.BCAST.run(channel, data, data, root);
    }

    public void Gather(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, Object recvbuf, int recvoffset,
            int recvcount, Datatype recvtype, int root) {
        Pattern.GATHER.run(channel, new Blocks(sendbuf, sendoffset, sendcount, sendtype),
                new Blocks(recvbuf, recvoffset, recvcount, recvtype), root);
    }

    public void Gatherv(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, Object recvbuf,
            int recvoffset, int[] recvcounts, int[] recvdispls, Datatype recvtype, int root) {
        Pattern.GATHER.run(channel, new Blocks(sendbuf, sendoffset, sendcount, sendtype),
                new Blocks(recvbuf, recvoffset, recvcounts, recvdispls, recvtype), root);
    }

    public void Scatter(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, Object recvbuf,
            int recvoffset, int recvcount, Datatype recvtype, int root) {
        Pattern.SCATTER.run(channel, new Blocks(sendbuf, sendoffset, sendcount, sendtype),
                new Blocks(recvbuf, recvoffset, recvcount, recvtype), root);
    }

    public void Scatterv(Object sendbuf, int sendoffset, int[] sendcounts, int[] senddispls, Datatype sendtype,
            Object recvbuf, int recvoffset, int recvcount, Datatype recvtype, int root) {
        Pattern.SCATTER.run(channel, new Blocks(sendbuf, sendoffset, sendcounts, senddispls, sendtype),
                new Blocks(recvbuf, recvoffset, recvcount, recvtype), root);
    }

    public void Allgather(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, Object recvbuf,
            int recvoffset, int recvcount, Datatype recvtype) {
        Pattern.ALLGATHER.run(channel, new Blocks(sendbuf, sendoffset, sendcount, sendtype),
                new Blocks(recvbuf, recvoffset, recvcount, recvtype), 0);
    }

    public void Allgatherv(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, Object recvbuf,
            int recvoffset, int[] recvcounts, int[] recvdispls, Datatype recvtype) {
        Pattern.ALLGATHER.run(channel, new Blocks(sendbuf, sendoffset, sendcount, sendtype),
                new Blocks(recvbuf, recvoffset, recvcounts, recvdispls, recvtype), 0);
    }

    public void Alltoall(Object sendbuf, int sendoffset, int sendcount, Datatype sendtype, Object recvbuf,
            int recvoffset, int recvcount, Datatype recvtype) {
        Pattern.ALLTOALL.run(channel, new Blocks(sendbuf, sendoffset, sendcount, sendtype),
                new Blocks(recvbuf, recvoffset, recvcount, recvtype), 0);
    }

    public void Alltoallv(Object sendbuf, int sendoffset, int[] sendcounts, int[] senddispls, Datatype sendtype,
            Object recvbuf, int recvoffset, int[] recvcounts, int[] recvdispls, Datatype recvtype) {
        Pattern.ALLTOALL.run(channel, new Blocks(sendbuf, sendoffset, sendcounts, senddispls, sendtype),
                new Blocks(recvbuf, recvoffset, recvcounts, recvdispls, recvtype), 0);
    }

    public void Reduce(Object sendbuf, int sendoffset, Object recvbuf, int recvoffset, int count, Datatype datatype,
            Op op, int root) {
        reduction(channel, sendbuf, sendoffset, count, datatype, op).reduce(recvbuf, recvoffset, root);
    }

    public void Allreduce(Object sendbuf, int sendoffset, Object recvbuf, int recvoffset, int count, Datatype datatype,
            Op op) {
        reduction(channel, sendbuf, sendoffset, count, datatype, op).allreduce(recvbuf, recvoffset);
    }

    public void Scan(Object sendbuf, int sendoffset, Object recvbuf, int recvoffset, int count, Datatype datatype,
            Op op) {
        reduction(channel, sendbuf, sendoffset, count, datatype, op).scan(recvbuf, recvoffset);
    }

    public void Reduce_scatter(Object sendbuf, int sendoffset, Object recvbuf, int recvoffset, int[] recvcounts,
            Datatype datatype, Op op) {
        Reduction.reduceScatter(channel, sendbuf, sendoffset, recvbuf, recvoffset, recvcounts, datatype,
                Op.operatorOf(op, datatype));
    }

    /** A reduction to rank 0, and then a broadcast. */
    public void AllreduceSimple(Object sendbuf, int sendoffset, Object recvbuf, int recvoffset, int count,
            Datatype datatype, Op op) {
        reduction(channel.withAllreduce(false), sendbuf, sendoffset, count, datatype, op)
                .allreduce(recvbuf, recvoffset);
    }

    /** Recursive doubling. */
    public void AllreduceButterfly(Object sendbuf, int sendoffset, Object recvbuf, int recvoffset, int count,
            Datatype datatype, Op op) {
        reduction(channel.withAllreduce(true), sendbuf, sendoffset, count, datatype, op)
                .allreduce(recvbuf, recvoffset);
    }

    private static Reduction reduction(Channel team, Object buf, int offset, int count, Datatype type, Op op) {
        return new Reduction(team, new Slice(buf, offset, count, type), Op.operatorOf(op, type));
    }
}
