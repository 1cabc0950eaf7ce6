package weft;

/** A reduction operation. Operands always stay in rank order, so none needs to commute. */
public final class Operator {
    /** The program's function, already bound to its datatype. */
    public interface Function {
        void call(Object in, int inOffset, Object inout, int inoutOffset, int count);
    }

    private final String name;
    /** C's operation, or 0. */
    final long handle;
    private final Function function;

    public Operator(String name) {
        this.name = name;
        handle = Native.predefined(name);
        function = null;
    }

    public Operator(Function function) {
        name = "";
        handle = 0;
        this.function = function;
    }

    boolean locates() { return name.equals("MINLOC") || name.equals("MAXLOC"); }

    /** Whether Java must do the arithmetic. Throws if nothing can. */
    boolean needsJava(Layout layout) {
        if (function != null) return true;
        Kind kind = layout.kind();
        if (kind.isObject())
            throw Library.failure("MPI." + name + " does not apply to objects; make an Op from a user function");
        if (locates() && (layout.size() != 2 || !layout.isContiguous() || kind == Kind.BOOLEAN || kind == Kind.PACKED))
            throw Library.failure("MPI." + name + " needs a datatype of pairs, such as MPI.INT2 or MPI.DOUBLE2");
        return locates() && kind.pairType == 0;
    }

    /** Sets each item of `inout` to (in op inout). */
    void combine(Slice in, Slice inout) {
        if (function != null) {
            function.call(in.buffer, in.offset, inout.buffer, inout.offset, in.count);
            return;
        }
        int better = name.equals("MINLOC") ? -1 : 1;
        for (int i = 0; i < in.elements; i += 2) {
            int order = Long.compare(element(in, i), element(inout, i));
            if (order == better || order == 0 && element(in, i + 1) < element(inout, i + 1))
                System.arraycopy(in.buffer, in.offset + i, inout.buffer, inout.offset + i, 2);
        }
    }

    /** Of the kinds for whose pairs C has no type. */
    private static long element(Slice slice, int index) {
        int at = slice.offset + index;
        if (slice.buffer instanceof long[] longs) return longs[at];
        if (slice.buffer instanceof short[] shorts) return shorts[at];
        if (slice.buffer instanceof char[] chars) return chars[at];
        return ((byte[]) slice.buffer)[at];
    }
}
