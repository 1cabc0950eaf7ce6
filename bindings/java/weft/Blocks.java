package weft;

/** One side of a collective, as the program gave it. It is checked only on the ranks where it is significant. */
public final class Blocks {
    private final Object buffer;
    private final int offset, count;
    private final int[] counts, displacements;
    private final Item type;
    final boolean varies;

    private Blocks(Object buffer, int offset, int count, int[] counts, int[] displacements, Item type, boolean varies) {
        this.buffer = buffer;
        this.offset = offset;
        this.count = count;
        this.counts = counts;
        this.displacements = displacements;
        this.type = type;
        this.varies = varies;
    }

    public Blocks(Object buffer, int offset, int count, Item type) {
        this(buffer, offset, count, null, null, type, false);
    }

    public Blocks(Object buffer, int offset, int[] counts, int[] displacements, Item type) {
        this(buffer, offset, 0, counts, displacements, type, true);
    }

    /** Blocks of these lengths, end to end. */
    static Blocks adjoining(Object buffer, int offset, int[] counts, Item type) {
        int[] starts = new int[counts.length];
        for (int i = 1; i < counts.length; i++) starts[i] = starts[i - 1] + counts[i - 1];
        return new Blocks(buffer, offset, counts, starts, type);
    }

    static int total(int[] counts) {
        long total = 0;
        for (int count : counts) {
            Library.natural(count, "a count");
            total += count;
        }
        return Library.narrow(total, "the sum of the counts");
    }

    boolean holdsObjects() { return Item.layoutOf(type).kind().isObject(); }

    /** One slice for each block. */
    Slice[] each(int blocks) {
        Slice[] slices = new Slice[blocks];
        if (blocks == 0) return slices;
        Layout layout = Item.layoutOf(type);
        long extent = layout.extent();
        int[] lengths = varies ? Library.first(blocks, counts, "the array of counts") : null;
        int[] starts = varies ? Library.first(blocks, displacements, "the array of displacements") : null;
        for (int i = 0; i < blocks; i++) {
            int start = varies ? starts[i] : Library.narrow((long) i * count, "the number of items");
            slices[i] = new Slice(buffer, offset + start * extent, varies ? lengths[i] : count, layout);
        }
        return slices;
    }

    /** One slice for all blocks, which must not vary. */
    Slice whole(int blocks) {
        if (blocks == 0) return new Slice(null, 0, 0, Item.BYTES);
        int items = count < 0 ? count : Library.narrow((long) blocks * count, "the number of items");
        return new Slice(buffer, offset, items, type);
    }
}
