package weft;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Memory that stays in place while the C library uses it. It holds the elements of some slices, end to end. */
final class Stage implements AutoCloseable {
    /** Keeps a direct buffer from the collector while it is in use, even if the program drops its request. */
    private static final Set<Stage> BORROWING = ConcurrentHashMap.newKeySet();

    final long address;
    private final long bytes;
    private final Slice[] slices;
    private final boolean borrows;

    Stage(long bytes, Slice... slices) {
        this.address = Pool.take(bytes);
        this.bytes = bytes;
        this.slices = slices;
        borrows = false;
    }

    private Stage(Slice direct) {
        address = direct.origin();
        bytes = direct.bytes();
        slices = new Slice[] {direct};
        borrows = true;
        BORROWING.add(this);
    }

    private static Stage over(Slice... slices) {
        if (slices.length == 1 && slices[0].isDirect() && slices[0].layout.isContiguous()) return new Stage(slices[0]);
        long bytes = 0;
        for (Slice slice : slices) bytes += slice.bytes();
        return new Stage(bytes, slices);
    }

    static Stage toSend(Slice... slices) { return over(slices).load(); }

    /** For a call that also receives, which must not overwrite what it has yet to send. */
    static Stage toSendBeside(Slice out, Slice in) {
        return out.overlaps(in) ? new Stage(out.bytes(), out).load() : toSend(out);
    }

    static Stage toReceive(Slice... slices) {
        for (Slice slice : slices) slice.writable();
        return over(slices);
    }

    /** Copies the slices in. If that fails, the stage is closed. */
    Stage load() {
        if (borrows) return this;
        try {
            long at = address;
            for (Slice slice : slices) {
                slice.copyTo(at);
                at += slice.bytes();
            }
            return this;
        } catch (RuntimeException failure) {
            close();
            throw failure;
        }
    }

    void deliver() { deliver(bytes); }

    /** Copies the first bytes out to the slices. */
    void deliver(long arrived) {
        if (borrows) return;
        long done = 0;
        for (Slice slice : slices) {
            long share = Math.min(slice.bytes(), arrived - done);
            slice.copyFrom(address + done, share);
            done += share;
        }
    }

    @Override
    public void close() {
        if (borrows) BORROWING.remove(this);
        else Pool.give(address, bytes);
    }
}
