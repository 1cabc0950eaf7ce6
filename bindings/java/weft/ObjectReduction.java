package weft;

import java.util.function.BiConsumer;

/**
 * Reductions of objects. Their size changes with every step, which a C reduction cannot describe, so these are
 * written with messages on a private duplicate of the communicator.
 */
final class ObjectReduction {
    private final Channel channel;
    /** As Operator.combine. */
    private final BiConsumer<Slice, Slice> combine;
    private final int rank, size;
    /** The result so far, which shares no object with the program's buffer. */
    private Slice partial;

    ObjectReduction(Channel given, Slice mine, BiConsumer<Slice, Slice> combine) {
        this.combine = combine;
        rank = given.rank();
        size = given.size();
        byte[] form = Serial.write(mine.objects());
        partial = mine.scratch(mine.count);
        partial.store(Serial.read(form, 0, form.length));
        channel = given.withAllreduce(given.usesButterfly());
    }

    void run(Reduction.Form form, Slice result, int[] shares, int root) {
        if (root < 0 || root >= size) throw Library.failure("the root is " + root + ", but the size is " + size);
        switch (form) {
            case REDUCE -> {
                reduceToFirst();
                pass(0, root);
            }
            case ALLREDUCE -> allreduce();
            case SCAN -> scan();
            case REDUCE_SCATTER -> {
                reduceToFirst();
                Blocks all = Blocks.adjoining(partial.buffer, partial.offset, shares, new Item(partial.layout));
                Pattern.SCATTER.run(channel, all, blockOf(result), 0);
                return;
            }
        }
        if (result.count > 0) result.store(partial.objects());
    }

    private static Blocks blockOf(Slice slice) {
        return new Blocks(slice.buffer, slice.offset, slice.count, new Item(slice.layout));
    }

    /** Sends the partial result to one rank, and joins that of another to it. Either may be missing. */
    private void step(int dest, int source) {
        Slice other = partial.scratch(partial.count);
        channel.sendReceive(dest == Library.PROC_NULL ? partial.scratch(0) : partial, dest, 0, other, source, 0);
        if (source == Library.PROC_NULL) return;
        if (source < rank) {
            combine.accept(other, partial);
        } else {
            combine.accept(partial, other);
            partial = other;
        }
    }

    private void pass(int from, int to) {
        if (from == to) return;
        if (rank == from) channel.send(Mode.STANDARD, partial, to, 0);
        if (rank == to) channel.receive(partial, from, 0);
    }

    private int ifPresent(int other) { return other >= 0 && other < size ? other : Library.PROC_NULL; }

    private void reduceToFirst() {
        for (int distance = 1; distance < size; distance *= 2) {
            if ((rank & distance) != 0) {
                step(rank - distance, Library.PROC_NULL);
                return;
            }
            step(Library.PROC_NULL, ifPresent(rank + distance));
        }
    }

    private void scan() {
        for (int distance = 1; distance < size; distance *= 2)
            step(ifPresent(rank + distance), ifPresent(rank - distance));
    }

    private void allreduce() {
        if (channel.usesButterfly()) {
            butterfly();
            return;
        }
        reduceToFirst();
        Pattern.BCAST.run(channel, blockOf(partial), blockOf(partial), 0);
    }

    /** The first ranks pair up, so that a power of two of them takes part in the doubling. */
    private void butterfly() {
        int players = Integer.highestOneBit(size), pairs = size - players;
        boolean isPaired = rank < 2 * pairs;
        if (isPaired && rank % 2 == 1) {
            step(rank - 1, Library.PROC_NULL);
        } else {
            if (isPaired) step(Library.PROC_NULL, rank + 1);
            int leaf = isPaired ? rank / 2 : rank - pairs;
            for (int distance = 1; distance < players; distance *= 2) {
                int other = leaf ^ distance, partner = other + Math.min(other, pairs);
                step(partner, partner);
            }
        }
        if (isPaired) pass(rank & ~1, rank | 1);
    }
}
