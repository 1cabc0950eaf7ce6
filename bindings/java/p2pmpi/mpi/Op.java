package p2pmpi.mpi;

import static weft.Library.given;

import weft.Operator;

/** A reduction operation. Operands stay in rank order, whether or not it commutes. */
public class Op {
    private final Operator predefined;
    private final MPI_User_function function;
    private final boolean commutes;

    Op(String name) {
        predefined = new Operator(name);
        function = null;
        commutes = true;
    }

    public Op(MPI_User_function function, boolean commute) {
        predefined = null;
        this.function = given(function, "the user function");
        commutes = commute;
    }

    static Operator operatorOf(Op op, Datatype type) {
        if (given(op, "the operation").predefined != null) return op.predefined;
        return new Operator((in, from, inout, to, count) -> op.function.Call(in, from, inout, to, count, type));
    }

    public boolean isCommute() { return commutes; }
}
