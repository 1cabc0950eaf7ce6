package mpi;

import static weft.Library.given;

import weft.Operator;

/** A reduction operation. Operands stay in rank order, whether or not it commutes. */
public class Op {
    private final Operator predefined;
    private final User_function function;

    Op(String name) {
        predefined = new Operator(name);
        function = null;
    }

    public Op(User_function function, boolean commute) {
        predefined = null;
        this.function = given(function, "the user function");
    }

    static Operator operatorOf(Op op, Datatype type) {
        if (given(op, "the operation").predefined != null) return op.predefined;
        return new Operator((in, from, inout, to, count) -> op.function.Call(in, from, inout, to, count, type));
    }

    /** An operation holds nothing that the collector cannot free. */
    public void Free() {}
    public void free() {}
}
