package p2pmpi.mpi;

import weft.Item;
import weft.Kind;
import weft.Layout;

/** A run of elements that makes one item. Sizes and bounds count elements. */
public class Datatype extends Item {
    private Datatype(Layout layout) { super(layout); }
    Datatype(Kind kind, int length) { this(Layout.run(kind, length)); }

    public Datatype Contiguous(int count) { return new Datatype(Layout.vector(count, 1, Extent(), layoutOf(this))); }
}
