package weft;

import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A message of objects. Its receiver cannot know how many bytes they take, so it travels in two parts.
 *
 * <p>The label goes where the program addressed it, and is matched, ordered, probed and cancelled like any message.
 * It has a header and then one byte for each object, so that a probe can count them. The header tells the receiver
 * where to find the body, which waits on a communicator of its own. The sender does not wait for the body to leave,
 * since the receiver may fetch it only when it completes its request.
 */
final class ObjectMessage {
    static final int HEADER = 4 * Integer.BYTES;
    private static final int MAGIC = 0x57_4f_42_4a;
    /** The sender of a longer body waits for a matching receive, which bounds the bodies that it holds. */
    private static final int LONGEST_UNASKED = 128 << 10;

    private static final AtomicInteger SERIAL = new AtomicInteger();
    private static Channel bodies;
    private static int worldRank, tagLimit;

    private ObjectMessage() {}

    static void open() {
        bodies = Channel.WORLD.duplicate().freedAtEnd();
        bodies.rename("serialised objects");
        worldRank = Channel.WORLD.rank();
        tagLimit = Library.attribute(Library.TAG_UB);
    }

    private static byte[] labelFor(Slice data) {
        return new byte[Library.narrow((long) HEADER + data.elements, "the number of objects")];
    }

    static Transfer send(Mode mode, Slice data, int dest, int tag, Channel channel) {
        long comm = channel.handle();
        byte[] body = Serial.write(data.objects()), label = labelFor(data);
        int serial = Math.floorMod(SERIAL.getAndIncrement(), tagLimit);
        ByteBuffer.wrap(label).putInt(MAGIC).putInt(worldRank).putInt(serial).putInt(body.length);
        boolean waits = mode == Mode.STANDARD && body.length > LONGEST_UNASKED;
        Slice labelSlice = Slice.of(label), bodySlice = Slice.of(body);
        Outgoing outgoing = new Outgoing();
        outgoing.send(waits ? Mode.SYNCHRONOUS : mode, Stage.toSend(labelSlice), labelSlice, dest, tag, comm);
        if (dest == Library.PROC_NULL) return outgoing;
        outgoing.body = new Transfer().send(Mode.STANDARD, Stage.toSend(bodySlice), bodySlice,
                channel.worldRankOf(dest), serial, bodies.handle());
        outgoing.body.abandon();
        return outgoing;
    }

    static Transfer receive(Slice data, int source, int tag, Channel channel) {
        Incoming incoming = new Incoming(data);
        return incoming.receive(Slice.of(incoming.label), source, tag, channel.handle());
    }

    private static final class Outgoing extends Transfer {
        Transfer body;

        @Override
        void stepEnded(Outcome step) {
            if (step.isCancelled() && body != null) body.cancel();
            super.stepEnded(step);
        }
    }

    private static final class Incoming extends Transfer {
        final Slice data;
        final byte[] label;
        byte[] body;

        Incoming(Slice data) {
            this.data = data;
            label = labelFor(data);
        }

        @Override
        void stepEnded(Outcome step) {
            ByteBuffer header = ByteBuffer.wrap(label);
            if (body == null && header.getInt() == MAGIC) {
                // Even a label that was too long leads to its body, so that none is left behind.
                int sender = header.getInt(), serial = header.getInt();
                body = new byte[header.getInt()];
                receive(Slice.of(body), sender, serial, bodies.handle());
                return;
            }
            super.stepEnded(step);
            if (body != null) data.store(Serial.read(body, 0, body.length));
            else if (!step.isCancelled() && step.source() != Library.PROC_NULL)
                throw Library.failure("the receive is for objects, but rank " + step.source()
                        + " sent another datatype with tag " + step.tag());
        }
    }
}
