package mpi;

import static weft.Library.given;

import java.util.Arrays;
import weft.Item;
import weft.Kind;
import weft.Layout;
import weft.Library;

/**
 * Which elements of an array make one item. Sizes, bounds and displacements count elements, never bytes. A datatype
 * is usable at once and the collector frees it, so Commit and Free are optional.
 */
public class Datatype extends Item {
    private final boolean isPredefined;

    Datatype(Layout layout, boolean isPredefined) {
        super(layout);
        this.isPredefined = isPredefined;
    }

    Datatype(Kind kind, int length) { this(Layout.run(kind, length), true); }
    private Datatype(Layout layout) { this(layout, false); }

    public void Commit() { layoutOf(this); }

    public void Free() {
        if (isPredefined) throw Library.failure("a predefined datatype cannot be freed");
        dropLayout();
    }

    public void free() { Free(); }

    public static Datatype Contiguous(int count, Datatype oldtype) { return Vector(count, 1, 1, oldtype); }

    public static Datatype Vector(int count, int blocklength, int stride, Datatype oldtype) {
        Layout part = layoutOf(oldtype);
        return new Datatype(Layout.vector(count, blocklength, (long) stride * part.extent(), part));
    }

    public static Datatype Hvector(int count, int blocklength, int stride, Datatype oldtype) {
        return new Datatype(Layout.vector(count, blocklength, stride, layoutOf(oldtype)));
    }

    public static Datatype Indexed(int[] blocklengths, int[] displacements, Datatype oldtype) {
        Layout part = layoutOf(oldtype);
        return new Datatype(Layout.indexed(blocklengths, displacements, part.extent(), part));
    }

    public static Datatype Hindexed(int[] blocklengths, int[] displacements, Datatype oldtype) {
        return new Datatype(Layout.indexed(blocklengths, displacements, 1, layoutOf(oldtype)));
    }

    /** The types must have one kind of element; MPI.LB and MPI.UB among them set the bounds. */
    public static Datatype Struct(int[] blocklengths, int[] displacements, Datatype[] types) {
        Layout[] parts = Arrays.stream(given(types, "the array of datatypes")).map(type -> layoutOf(type))
                .toArray(Layout[]::new);
        return new Datatype(Layout.struct(blocklengths, displacements, 1, parts));
    }
}
