package mpi;

import static weft.Library.given;

import java.util.Arrays;
import weft.Kind;
import weft.Layout;
import weft.Library;

/**
 * Which elements of an array make one item. Sizes, bounds and displacements count elements, never bytes. A datatype
 * is usable at once and the collector frees it, so Commit and Free are optional.
 */
public class Datatype {
    private Layout layout;
    private final boolean isPredefined;

    Datatype(Layout layout, boolean isPredefined) {
        this.layout = layout;
        this.isPredefined = isPredefined;
    }

    Datatype(Kind kind, int length) { this(Layout.run(kind, length), true); }
    private Datatype(Layout layout) { this(layout, false); }

    static Layout layoutOf(Datatype type) {
        Layout layout = given(type, "the datatype").layout;
        if (layout == null) throw Library.failure("the datatype is MPI.NULL, or has been freed");
        return layout;
    }

    public int Size() { return layoutOf(this).size(); }
    public int Extent() { return layoutOf(this).extent(); }
    public int Lb() { return layoutOf(this).lower(); }
    public int Ub() { return layoutOf(this).upper(); }
    public void Commit() { layoutOf(this); }

    public void Free() {
        if (isPredefined) throw Library.failure("a predefined datatype cannot be freed");
        layout = null;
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
        Layout[] parts = Arrays.stream(given(types, "the array of datatypes")).map(Datatype::layoutOf)
                .toArray(Layout[]::new);
        return new Datatype(Layout.struct(blocklengths, displacements, 1, parts));
    }
}
