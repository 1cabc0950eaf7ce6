package weft;

import static weft.Library.failure;
import static weft.Library.given;
import static weft.Library.narrow;

import java.lang.ref.Reference;
import java.util.Arrays;

/** A datatype: which elements of an array make one item. Every distance is in elements. */
public final class Layout {
    /** Null if there are no elements, and then any array will do. */
    private Kind kind;
    /** Whether the items' elements are simply all of them, in order, from the offset on. */
    private boolean contiguous;
    private int size;
    /** The first element, and the end of the last. */
    private long first, end;
    /** Bounds that MPI.LB and MPI.UB have set, or null. */
    private Long lowerMark, upperMark;
    private long lower, upper;
    private boolean hasBounds;
    private Handle type;

    private Layout() {}

    public static Layout run(Kind kind, int length) {
        Layout layout = new Layout();
        layout.kind = kind;
        layout.contiguous = layout.hasBounds = true;
        layout.end = layout.upper = layout.size = length;
        if (length == 1) layout.type = kind.type;
        return layout;
    }

    public static Layout marker(boolean isUpper) {
        Layout layout = new Layout();
        layout.hasBounds = true;
        if (isUpper) layout.upperMark = 0L;
        else layout.lowerMark = 0L;
        return layout;
    }

    public static Layout vector(int count, int length, long stride, Layout part) {
        Library.natural(count, "the count");
        Library.natural(length, "a block length");
        Layout layout = new Layout();
        if (count > 0) {
            layout.cover(part, 0, length);
            layout.cover(part, (count - 1L) * narrow(stride, "the stride"), length);
        }
        layout.kind = part.kind;
        layout.size = narrow(narrow((long) count * length, "the datatype's size") * (long) part.size,
                "the datatype's size");
        layout.contiguous = part.contiguous && (count <= 1 || stride == (long) length * part.size);
        if (!layout.contiguous && layout.size > 0)
            layout.finish(Native.vectorType(count, length, stride * part.kind.width, part.type()));
        return layout;
    }

    /** Displacements are in multiples of `unit` elements. */
    public static Layout indexed(int[] lengths, int[] displacements, int unit, Layout part) {
        Layout[] parts = new Layout[given(lengths, "the array of block lengths").length];
        Arrays.fill(parts, part);
        Layout layout = struct(lengths, displacements, unit, parts);
        layout.kind = part.kind;
        return layout;
    }

    public static Layout struct(int[] blockLengths, int[] displacements, int unit, Layout[] parts) {
        int count = given(blockLengths, "the array of block lengths").length, filled = 0;
        int[] lengths = blockLengths.clone(), starts = Library.first(count, displacements, "the displacement array");
        if (parts.length < count) throw failure("there are " + count + " blocks, but " + parts.length + " datatypes");
        long[] places = new long[count], types = new long[count];
        Layout layout = new Layout();
        for (int i = 0; i < count; i++) {
            Layout part = parts[i];
            long start = (long) starts[i] * unit;
            layout.cover(part, start, lengths[i]);
            layout.size = narrow(layout.size + (long) lengths[i] * part.size, "the datatype's size");
            if (part.size == 0 || lengths[i] == 0) continue;
            lengths[filled] = lengths[i];
            places[filled] = start * part.kind.width;
            types[filled++] = part.type().value;
        }
        if (filled > 0) layout.finish(Native.structType(Arrays.copyOf(lengths, filled), places, types));
        Reference.reachabilityFence(parts);
        return layout;
    }

    /** Widens the bounds to take in a block of items. */
    private void cover(Layout part, long start, int length) {
        Library.natural(length, "a block length");
        if (kind != null && part.kind != null && kind != part.kind)
            throw failure("a datatype describes one array, so it cannot mix MPI." + kind + " and MPI." + part.kind);
        if (kind == null) kind = part.kind;
        if (length == 0 || !part.hasBounds) return;
        long span = (length - 1L) * part.extent();
        long low = narrow(start, "a displacement") + Math.min(span, 0), high = start + Math.max(span, 0);
        if (part.size > 0) {
            boolean isFirst = first == end;
            first = narrow(isFirst ? low + part.first : Math.min(first, low + part.first), "a displacement");
            end = narrow(isFirst ? high + part.end : Math.max(end, high + part.end), "a displacement");
        }
        lower = hasBounds ? Math.min(lower, low + part.lower()) : low + part.lower();
        upper = hasBounds ? Math.max(upper, high + part.upper()) : high + part.upper();
        hasBounds = true;
        narrow(Math.max(upper, 0) - Math.min(lower, 0), "the datatype's extent");
        if (part.lowerMark != null)
            lowerMark = Math.min(lowerMark == null ? Long.MAX_VALUE : lowerMark, low + part.lowerMark);
        if (part.upperMark != null)
            upperMark = Math.max(upperMark == null ? Long.MIN_VALUE : upperMark, high + part.upperMark);
    }

    private void finish(long draft) {
        type = Handle.ofType(Native.finishType(draft, (long) lower() * kind.width, (long) extent() * kind.width));
    }

    /** A contiguous layout is copied without C's help, so it gets a C type only to become part of another. */
    synchronized Handle type() {
        if (type == null) finish(Native.vectorType(1, size, 0, kind.type));
        return type;
    }

    public int size() { return size; }
    public int lower() { return (int) (lowerMark == null ? lower : lowerMark); }
    public int upper() { return (int) (upperMark == null ? upper : upperMark); }
    public int extent() { return upper() - lower(); }

    Kind kind() { return kind == null ? Kind.BYTE : kind; }
    boolean isContiguous() { return contiguous; }

    /** The lowest index that one or more items touch, and the end of the highest, from their offset. */
    long firstOf(int count) { return first + Math.min((count - 1L) * extent(), 0); }
    long endOf(int count) { return end + Math.max((count - 1L) * extent(), 0); }

    boolean fits(Object array) {
        return kind == null || array.getClass() == kind.arrayClass || kind.arrayClass.isInstance(array)
                || kind == Kind.STRING && array.getClass() == Object[].class;
    }
}
