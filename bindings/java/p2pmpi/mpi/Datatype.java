package p2pmpi.mpi;

import static weft.Library.given;

import weft.Kind;
import weft.Layout;

/** A run of elements that makes one item. Sizes and bounds count elements. */
public class Datatype {
    private final Layout layout;

    private Datatype(Layout layout) { this.layout = layout; }
    Datatype(Kind kind, int length) { this(Layout.run(kind, length)); }

    static Layout layoutOf(Datatype type) { return given(type, "the datatype").layout; }

    public int Size() { return layout.size(); }
    public int Extent() { return layout.extent(); }
    public int Lb() { return layout.lower(); }
    public int Ub() { return layout.upper(); }
    public Datatype Contiguous(int count) { return new Datatype(Layout.vector(count, 1, Extent(), layout)); }
}
