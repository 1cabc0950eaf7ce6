package weft;

import java.nio.charset.StandardCharsets;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** A communicator, and point-to-point messages on it. */
public final class Channel {
    private static final long NO_COMM = Native.predefined("COMM_NULL");
    public static final Channel WORLD = new Channel(Native.predefined("COMM_WORLD"));
    public static final Channel SELF = new Channel(Native.predefined("COMM_SELF"));
    public static final Channel NULL = new Channel(NO_COMM);
    /** Those that the program has no way to free. */
    private static final Set<Channel> OWN = ConcurrentHashMap.newKeySet();

    private volatile long handle;
    private int rank = -1, size = -1, inter = -1;
    private Members peers;
    /** Private duplicates, on which Allreduce keeps to one algorithm. */
    private Channel simple, butterfly;

    Channel(long handle) { this.handle = handle; }

    long handle() {
        long current = handle;
        if (current == NO_COMM) throw Library.failure("the communicator is null, or has been freed");
        return current;
    }

    public boolean isNull() { return handle == NO_COMM; }
    public int rank() { return rank >= 0 ? rank : (rank = Native.rank(handle())); }
    public int size() { return size >= 0 ? size : (size = Native.size(handle())); }
    public int liveProcesses() { return Native.liveProcesses(handle()); }
    public boolean isInter() { return (inter >= 0 ? inter : (inter = Native.isInter(handle()))) != 0; }
    public int remoteSize() { return Native.remoteSize(handle()); }
    public Members group() { return new Members(Native.group(handle())); }
    public Members remoteGroup() { return new Members(Native.remoteGroup(handle())); }
    public int compare(Channel other) { return Library.likeness(Native.compare(handle(), other.handle())); }
    public String name() { return isNull() ? "MPI.COMM_NULL" : Native.text(Native.name(handle)); }
    public void abort(int code) { Native.abort(isNull() ? WORLD.handle : handle, code); }

    public void rename(String name) {
        Native.rename(handle(), Library.given(name, "the name").getBytes(StandardCharsets.UTF_8));
    }

    public Channel duplicate() { return new Channel(Native.duplicate(handle())); }
    public Channel split(int color, int key) { return new Channel(Native.split(handle(), Library.toC(color), key)); }
    public Channel create(Members group) { return new Channel(Native.create(handle(), group.handle)); }
    public Channel merge(boolean high) { return new Channel(Native.merge(handle(), high)); }

    /** Like create, but only the members need call it. */
    public Channel createAmong(Members group) { return new Channel(Native.createAmong(handle(), group.handle)); }

    public Channel connect(Channel local, int leader, int remoteLeader, int tag) {
        return new Channel(Native.connect(local.handle(), leader, handle, remoteLeader, tag));
    }

    /** The first call for each algorithm is collective. */
    public Channel withAllreduce(boolean byButterfly) {
        Channel copy = byButterfly ? butterfly : simple;
        if (copy != null) return copy;
        copy = new Channel(Native.duplicateForAllreduce(handle(), byButterfly)).freedAtEnd();
        if (byButterfly) butterfly = copy.butterfly = copy;
        else simple = copy.simple = copy;
        return copy;
    }

    boolean usesButterfly() { return butterfly == this; }

    public void free() {
        Native.freeComm(handle());
        handle = NO_COMM;
        rank = size = inter = -1;
        OWN.remove(this);
        if (simple != null && simple != this) simple.free();
        if (butterfly != null && butterfly != this) butterfly.free();
    }

    /** Has MPI.Finalize free this, unless that happens sooner. */
    public Channel freedAtEnd() {
        if (!isNull() && this != WORLD) OWN.add(this);
        return this;
    }

    static void freeOwn() { OWN.forEach(channel -> Native.freeComm(channel.handle)); }

    int worldRankOf(int peer) {
        if (this == WORLD) return peer;
        if (peers == null) peers = isInter() ? remoteGroup() : group();
        return peers.translate(new int[] {peer}, WORLD.members())[0];
    }

    private Members members() { return peers != null ? peers : (peers = group()); }

    public void send(Mode mode, Slice data, int dest, int tag) {
        if (data.kind.isObject()) {
            startSend(mode, data, dest, tag).await();
        } else if (data.isShort()) {
            Native.sendShort(mode.ordinal(), data.buffer, data.origin(), (int) data.bytes(), data.elements,
                    data.wireType(), dest, tag, handle());
        } else if (data.isLong()) {
            Native.sendLong(mode.ordinal(), data.buffer, data.origin(), data.elements, data.wireType(), dest, tag,
                    handle());
        } else {
            try (Stage stage = Stage.toSend(data)) {
                Native.send(mode.ordinal(), stage.address, data.elements, data.wireType(), dest, tag, handle());
            }
        }
    }

    public Outcome receive(Slice data, int source, int tag) {
        if (data.kind.isObject()) return startReceive(data, source, tag).await();
        Outcome outcome = new Outcome();
        if (data.isShort()) {
            Native.receiveShort(data.buffer, data.origin(), data.elements, data.wireType(), source, tag, handle(),
                    outcome.fields);
            return outcome;
        }
        if (data.isLong()) {
            Native.receiveLong(data.buffer, data.origin(), data.elements, data.wireType(), source, tag, handle(),
                    outcome.fields);
            return outcome;
        }
        try (Stage stage = Stage.toReceive(data)) {
            Native.receive(stage.address, data.elements, data.wireType(), source, tag, handle(), outcome.fields);
            stage.deliver(outcome.bytes());
        }
        return outcome;
    }

    public Transfer startSend(Mode mode, Slice data, int dest, int tag) {
        if (data.kind.isObject()) return ObjectMessage.send(mode, data, dest, tag, this);
        long comm = handle();
        return new Transfer().send(mode, Stage.toSend(data), data, dest, tag, comm);
    }

    public Transfer startReceive(Slice data, int source, int tag) {
        if (data.kind.isObject()) return ObjectMessage.receive(data, source, tag, this);
        return new Transfer().receive(data, source, tag, handle());
    }

    /** The two slices may overlap. */
    public Outcome sendReceive(Slice out, int dest, int sendTag, Slice in, int source, int receiveTag) {
        long comm = handle();
        if (out.isLong() && in.isLong() && out.buffer != in.buffer) {
            Outcome outcome = new Outcome();
            Native.sendReceiveLong(out.buffer, out.origin(), out.elements, out.wireType(), dest, sendTag, in.buffer,
                    in.origin(), in.elements, in.wireType(), source, receiveTag, comm, outcome.fields);
            return outcome;
        }
        Transfer sending = out.kind.isObject() ? startSend(Mode.STANDARD, out, dest, sendTag)
                : new Transfer().send(Mode.STANDARD, Stage.toSendBeside(out, in), out, dest, sendTag, comm);
        Outcome outcome;
        try {
            outcome = receive(in, source, receiveTag);
        } catch (RuntimeException failure) {
            sending.abandon();
            throw failure;
        }
        sending.await();
        return outcome;
    }

    /** Returns null if there is no message and `wait` is false. */
    public Outcome probe(int source, int tag, boolean wait) {
        Outcome outcome = new Outcome();
        return Native.probe(source, tag, handle(), wait, outcome.fields) ? outcome : null;
    }

    /** For a collective operation. */
    long team() {
        if (isInter()) throw Library.failure("a collective needs an intracommunicator; Merge this one first");
        return handle();
    }

    public void barrier() { Native.barrier(team()); }
}
