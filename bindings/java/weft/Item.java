package weft;

/** The Datatype of either package. Sizes and bounds count elements, never bytes. */
public class Item {
    static final Item BYTES = new Item(Layout.run(Kind.BYTE, 1)), INTS = new Item(Layout.run(Kind.INT, 1));

    /** Null in MPI.NULL, and once the datatype is freed. */
    private Layout layout;

    protected Item(Layout layout) { this.layout = layout; }

    protected static Layout layoutOf(Item type) {
        Layout layout = Library.given(type, "the datatype").layout;
        if (layout == null) throw Library.failure("the datatype is MPI.NULL, or has been freed");
        return layout;
    }

    protected final void dropLayout() { layout = null; }

    public int Size() { return layoutOf(this).size(); }
    public int Extent() { return layoutOf(this).extent(); }
    public int Lb() { return layoutOf(this).lower(); }
    public int Ub() { return layoutOf(this).upper(); }
}
