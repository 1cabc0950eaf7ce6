package weft;

import static weft.Library.failure;

import java.lang.ref.Reference;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Items in an array or a direct ByteBuffer. That one exists proves that they lie within it. */
public final class Slice {
    /** From this size, a blocking call lets the library copy to and from the array itself. */
    private static final int LONG_BYTES = 16 << 10;

    final Object buffer;
    final int offset, count, elements;
    final Layout layout;
    final Kind kind;

    public Slice(Object buffer, int offset, int count, Item type) { this(buffer, offset, count, Item.layoutOf(type)); }

    Slice(Object buffer, long offset, int count, Layout layout) {
        this.buffer = buffer;
        this.count = count;
        this.layout = layout;
        kind = layout.kind();
        Library.natural(count, "the count");
        elements = Library.narrow((long) count * layout.size(), "the number of elements");
        if (buffer != null || elements > 0) checkReach(offset, capacity());
        this.offset = elements == 0 ? 0 : Library.narrow(offset, "the offset");
    }

    static Slice of(byte[] bytes) { return new Slice(bytes, 0, bytes.length, Item.BYTES); }

    /** Room for items in a new array of the same class as this one's. */
    Slice scratch(int items) {
        long first = items == 0 ? 0 : Math.min(layout.firstOf(items), 0);
        int length = items == 0 ? 0 : Library.narrow(Math.max(layout.endOf(items), 0) - first, "the array's length");
        Class<?> arrayClass = buffer instanceof Object[] ? buffer.getClass() : kind.arrayClass;
        return new Slice(Array.newInstance(arrayClass.getComponentType(), length), -first, items, layout);
    }

    private int capacity() {
        if (Library.given(buffer, "the buffer") instanceof ByteBuffer direct && direct.isDirect() && !kind.isObject())
            return direct.capacity() / kind.width;
        if (!layout.fits(buffer))
            throw failure("the buffer is of type " + buffer.getClass().getSimpleName() + ", but a datatype of MPI."
                    + kind + " needs " + kind.arrayClass.getSimpleName());
        return elements == 0 ? 0 : Array.getLength(buffer);
    }

    private void checkReach(long start, int capacity) {
        long first = start + layout.firstOf(count), end = start + layout.endOf(count);
        if (elements > 0 && (first < 0 || end > capacity))
            throw failure(count + " items at offset " + start + " reach outside the array: they span the indices "
                    + first + " to " + (end - 1) + ", but its length is " + capacity);
    }

    Slice writable() {
        if (buffer instanceof ByteBuffer direct && direct.isReadOnly())
            throw failure("the receive buffer is a read-only ByteBuffer");
        return this;
    }

    long bytes() { return (long) elements * kind.width; }
    long wireType() { return kind.type.value; }
    boolean isDirect() { return buffer instanceof ByteBuffer; }
    boolean isShort() { return layout.isContiguous() && bytes() <= Native.SHORT_BYTES && !isDirect(); }
    boolean isLong() { return layout.isContiguous() && bytes() >= LONG_BYTES && !isDirect() && !kind.isObject(); }

    /** Where the items start: in bytes within the array, or as an address. */
    long origin() { return (long) offset * kind.width + (isDirect() ? Native.addressOf((ByteBuffer) buffer) : 0); }

    /** Whether both are in direct buffers, and may share bytes. */
    boolean overlaps(Slice other) {
        return isDirect() && other.isDirect() && lowAddress() < other.endAddress() && other.lowAddress() < endAddress();
    }

    private long lowAddress() { return origin() + layout.firstOf(count) * kind.width; }
    private long endAddress() { return origin() + layout.endOf(count) * kind.width; }

    void copyTo(long memory) { move(0, count, memory, bytes(), false); }

    /** Stores a run of elements, which may end in the middle of an item. */
    void copyFrom(long memory, long bytes) {
        if (layout.isContiguous() || bytes == 0) {
            move(0, count, memory, bytes, true);
            return;
        }
        long itemBytes = bytes() / count, rest = bytes % itemBytes;
        int whole = (int) (bytes / itemBytes);
        move(0, whole, memory, bytes - rest, true);
        if (rest == 0) return;
        try (Stage item = new Stage(itemBytes)) {
            move(whole, 1, item.address, itemBytes, false);
            Native.copy(null, item.address, memory + bytes - rest, rest, true);
            move(whole, 1, item.address, itemBytes, true);
        }
    }

    private void move(int firstItem, int items, long memory, long bytes, boolean toArray) {
        if (bytes == 0) return;
        Object array = isDirect() ? null : buffer;
        long origin = origin() + (long) firstItem * layout.extent() * kind.width;
        if (layout.isContiguous()) Native.copy(array, origin, memory, bytes, toArray);
        else Native.pack(array, origin, items, layout.type(), memory, bytes, toArray);
        Reference.reachabilityFence(buffer);
    }

    /** The index of each element, in the order of a message. */
    private int[] indices() {
        int[] indices = new int[elements];
        if (layout.isContiguous() || elements == 0) {
            Arrays.setAll(indices, i -> offset + i);
            return indices;
        }
        long first = layout.firstOf(count);
        int[] all = new int[(int) (layout.endOf(count) - first)];
        Arrays.setAll(all, i -> (int) (offset + first + i));
        try (Stage stage = new Stage(bytes())) {
            Native.pack(all, -first * Integer.BYTES, count, layout.type(), stage.address, bytes(), false);
            Native.copy(indices, 0, stage.address, bytes(), true);
        }
        return indices;
    }

    Object[] objects() {
        int[] indices = indices();
        Object[] objects = new Object[elements];
        for (int i = 0; i < elements; i++) objects[i] = ((Object[]) buffer)[indices[i]];
        return objects;
    }

    /** Stores all of the objects, or none. */
    void store(Object[] objects) {
        if (objects.length > elements) throw tooMany(objects.length);
        for (Object object : objects)
            if (object != null && !buffer.getClass().getComponentType().isInstance(object))
                throw failure("an object of type " + object.getClass().getTypeName()
                        + " arrived, but the buffer is of type " + buffer.getClass().getTypeName());
        int[] indices = indices();
        for (int i = 0; i < objects.length; i++) ((Object[]) buffer)[indices[i]] = objects[i];
    }

    private RuntimeException tooMany(int arrived) {
        return failure("message truncated: " + arrived + " objects arrived, but the buffer holds " + elements);
    }
}
