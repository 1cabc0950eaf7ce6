package weft;

/** The collectives that only move data. messages.c has the same order. */
public enum Pattern {
    BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL;

    private int blocksSent(boolean isRoot, int size) {
        return switch (this) {
            case BCAST -> isRoot ? 1 : 0;
            case SCATTER -> isRoot ? size : 0;
            case GATHER, ALLGATHER -> 1;
            case ALLTOALL -> size;
        };
    }

    private int blocksReceived(boolean isRoot, int size) {
        return switch (this) {
            case BCAST -> isRoot ? 0 : 1;
            case GATHER -> isRoot ? size : 0;
            case SCATTER -> 1;
            case ALLGATHER, ALLTOALL -> size;
        };
    }

    /** The patterns that have no root ignore it. */
    public void run(Channel channel, Blocks out, Blocks in, int root) {
        boolean isRoot = channel.rank() == root;
        int sent = blocksSent(isRoot, channel.size()), received = blocksReceived(isRoot, channel.size());
        boolean sendsObjects = sent > 0 && out.holdsObjects(), receivesObjects = received > 0 && in.holdsObjects();
        if (sent > 0 && received > 0 && sendsObjects != receivesObjects)
            throw Library.failure("only one of the send and receive datatypes is of objects");
        if (sendsObjects || receivesObjects) moveObjects(channel, out.each(sent), in.each(received), root);
        else if (out.varies || in.varies) moveVarying(channel.team(), out.each(sent), in.each(received), root);
        else moveEven(channel.team(), out.whole(sent), sent, in.whole(received), received, root);
    }

    private void moveEven(long comm, Slice out, int sent, Slice in, int received, int root) {
        try (Stage from = Stage.toSendBeside(out, in); Stage to = Stage.toReceive(in)) {
            Native.exchange(ordinal(), sent == 0 ? 0 : from.address, out.elements / Math.max(sent, 1), out.wireType(),
                    to.address, in.elements / Math.max(received, 1), in.wireType(), root, comm);
            to.deliver();
        }
    }

    /** A block may arrive short, so the receiving stage starts with what the array holds. */
    private void moveVarying(long comm, Slice[] out, Slice[] in, int root) {
        try (Stage from = out.length == 1 && in.length == 1 ? Stage.toSendBeside(out[0], in[0]) : Stage.toSend(out);
                Stage to = Stage.toReceive(in).load()) {
            Native.exchangeVarying(ordinal(), from.address, table(out), wireType(out), to.address, table(in),
                    wireType(in), root, comm);
            to.deliver();
        }
    }

    private static long wireType(Slice[] slices) {
        return (slices.length == 0 ? Kind.BYTE : slices[0].kind).type.value;
    }

    /** The counts of elements, and then their places in a stage. */
    private static int[] table(Slice[] slices) {
        int[] table = new int[2 * slices.length];
        for (int i = 0, place = 0; i < slices.length; i++) {
            table[i] = slices[i].elements;
            table[slices.length + i] = place;
            place = Library.narrow((long) place + table[i], "the number of elements");
        }
        return table;
    }

    /** The same pattern twice: for the lengths of the serial forms, and for their bytes. */
    private void moveObjects(Channel channel, Slice[] out, Slice[] in, int root) {
        byte[][] forms = new byte[out.length][];
        int[] outLengths = new int[out.length], inLengths = new int[in.length];
        for (int i = 0; i < out.length; i++) {
            forms[i] = Serial.write(out[i].objects());
            outLengths[i] = forms[i].length;
        }
        byte[] outBytes = new byte[Blocks.total(outLengths)];
        for (int i = 0, at = 0; i < out.length; at += outLengths[i++])
            System.arraycopy(forms[i], 0, outBytes, at, outLengths[i]);
        run(channel, new Blocks(outLengths, 0, 1, Item.INTS), new Blocks(inLengths, 0, 1, Item.INTS), root);
        byte[] inBytes = new byte[Blocks.total(inLengths)];
        run(channel, bytes(outBytes, outLengths), bytes(inBytes, inLengths), root);
        for (int i = 0, at = 0; i < in.length; at += inLengths[i++])
            in[i].store(Serial.read(inBytes, at, inLengths[i]));
    }

    private Blocks bytes(byte[] bytes, int[] lengths) {
        return this == BCAST ? new Blocks(bytes, 0, bytes.length, Item.BYTES)
                : Blocks.adjoining(bytes, 0, lengths, Item.BYTES);
    }
}
