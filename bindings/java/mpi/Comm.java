package mpi;

import static weft.Library.given;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import weft.Blocks;
import weft.Channel;
import weft.Library;
import weft.Mode;
import weft.Outcome;
import weft.Packing;
import weft.Pattern;
import weft.Reduction;
import weft.Slice;
import weft.Topology;

/**
 * A communicator. A buffer is an array of the datatype's elements or a direct ByteBuffer, and an offset is an index
 * into it. Displacements are in extents of the datatype.
 */
public abstract class Comm {
    final Channel channel;
    private final Map<Keyval, Object> attributes = new ConcurrentHashMap<>();

    Comm(Channel channel) { this.channel = channel; }

    /** A communicator of the same class as this one. */
    abstract Comm wrap(Channel other);

    public int Size() { return channel.size(); }
    public int Rank() { return channel.rank(); }
    public Group Group() { return new Group(channel.group()); }
    public boolean Is_null() { return channel.isNull(); }
    public boolean Test_inter() { return channel.isInter(); }
    public int Topo_test() { return new Topology(channel).kind(); }
    public String Get_name() { return channel.name(); }
    public void Set_name(String name) { channel.rename(name); }
    public void Abort(int errorcode) { channel.abort(errorcode); }

    public static int Compare(Comm comm1, Comm comm2) { return channelOf(comm1).compare(channelOf(comm2)); }

    /** Collective. The duplicate gets the attributes that their keys choose to copy. */
    @Override
    public Object clone() {
        Comm copy = wrap(channel.duplicate());
        attributes.forEach((key, value) -> {
            Object copied = key.Copy(this, value);
            if (copied != null) copy.attributes.put(key, copied);
        });
        return copy;
    }

    public void Free() {
        if (channel != Channel.WORLD && channel != Channel.SELF) attributes.keySet().forEach(this::remove);
        channel.free();
    }

    public Intercomm Create_intercomm(Comm local_comm, int local_leader, int remote_leader, int tag) {
        return new Intercomm(channel.connect(channelOf(local_comm), local_leader, remote_leader, tag));
    }

    /** One handler serves all communicators. */
    public static void Errorhandler_set(Errhandler errhandler) {
        Library.makeErrorsFatal(given(errhandler, "the error handler") == MPI.ERRORS_ARE_FATAL);
    }

    public static Errhandler Errorhandler_get() {
        return Library.errorsAreFatal() ? MPI.ERRORS_ARE_FATAL : MPI.ERRORS_RETURN;
    }

    // ---- Attributes ----

    /** Returns null if there is none. */
    public Object Get_attr(Keyval key) { return attributes.get(usable(key)); }
    public void Delete_attr(Keyval key) { remove(usable(key)); }

    public void Set_attr(Keyval key, Object attribute_val) {
        Delete_attr(key);
        if (attribute_val != null) attributes.put(key, attribute_val);
    }

    /** An Integer, for MPI.TAG_UB, MPI.HOST, MPI.IO or MPI.WTIME_IS_GLOBAL. */
    public Object Get_attr(int key) { return Library.attribute(key); }
    public Object Attr_get(int key) { return Get_attr(key); }

    private Keyval usable(Keyval key) {
        if (Is_null()) throw Library.failure("a null or freed communicator has no attributes");
        if (given(key, "the key").isFreed) throw Library.failure("the key has been freed");
        return key;
    }

    private void remove(Keyval key) {
        Object value = attributes.remove(key);
        if (value != null) key.Delete(this, value);
    }

    // ---- Point-to-point ----

    public void Send(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        channel.send(Mode.STANDARD, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public Request Isend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return new Request(channel.startSend(Mode.STANDARD, new Slice(buf, offset, count, datatype), dest, tag));
    }

    public Prequest Send_init(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return persistentSend(Mode.STANDARD, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public void Ssend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        channel.send(Mode.SYNCHRONOUS, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public Request Issend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return new Request(channel.startSend(Mode.SYNCHRONOUS, new Slice(buf, offset, count, datatype), dest, tag));
    }

    public Prequest Ssend_init(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return persistentSend(Mode.SYNCHRONOUS, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public void Bsend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        channel.send(Mode.BUFFERED, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public Request Ibsend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return new Request(channel.startSend(Mode.BUFFERED, new Slice(buf, offset, count, datatype), dest, tag));
    }

    public Prequest Bsend_init(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return persistentSend(Mode.BUFFERED, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public void Rsend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        channel.send(Mode.READY, new Slice(buf, offset, count, datatype), dest, tag);
    }

    public Request Irsend(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return new Request(channel.startSend(Mode.READY, new Slice(buf, offset, count, datatype), dest, tag));
    }

    public Prequest Rsend_init(Object buf, int offset, int count, Datatype datatype, int dest, int tag) {
        return persistentSend(Mode.READY, new Slice(buf, offset, count, datatype), dest, tag);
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

    public Prequest Recv_init(Object buf, int offset, int count, Datatype datatype, int source, int tag) {
        Slice data = new Slice(buf, offset, count, datatype);
        return new Prequest(() -> channel.startReceive(data, source, tag));
    }

    public Status Sendrecv_replace(Object buf, int offset, int count, Datatype datatype, int dest, int sendtag,
            int source, int recvtag) {
        Slice data = new Slice(buf, offset, count, datatype);
        return new Status(channel.sendReceive(data, dest, sendtag, data, source, recvtag));
    }

    public Status Probe(int source, int tag) { return new Status(channel.probe(source, tag, true)); }

    /** Returns null if no such message has arrived. */
    public Status Iprobe(int source, int tag) {
        Outcome found = channel.probe(source, tag, false);
        return found == null ? null : new Status(found);
    }

    // ---- Packing. Pack and Unpack return the new position. ----

    public int Pack(Object inbuf, int offset, int incount, Datatype datatype, byte[] outbuf, int position) {
        return Packing.pack(new Slice(inbuf, offset, incount, datatype), outbuf, position);
    }

    public int Unpack(byte[] inbuf, int position, Object outbuf, int offset, int outcount, Datatype datatype) {
        return Packing.unpack(inbuf, position, new Slice(outbuf, offset, outcount, datatype));
    }

    public int Pack_size(int incount, Datatype datatype) { return Packing.size(incount, datatype); }

    public int Pack_size(int incount, Object[] obj) {
        return Packing.sizeOfObjects(new Slice(obj, 0, incount, MPI.OBJECT));
    }

    // ---- Collectives ----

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

    // ---- From the program's arguments to the shared package's ----

    private static Channel channelOf(Comm comm) { return given(comm, "the communicator").channel; }

    private Prequest persistentSend(Mode mode, Slice data, int dest, int tag) {
        return new Prequest(() -> channel.startSend(mode, data, dest, tag));
    }

    private static Reduction reduction(Channel team, Object buf, int offset, int count, Datatype type, Op op) {
        return new Reduction(team, new Slice(buf, offset, count, type), Op.operatorOf(op, type));
    }
}
