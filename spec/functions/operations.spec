include type/op.h

kind user_function = c "MPI_User_function *%s"
kind large_user_function = c "MPI_User_function_c *%s"

Op_create(user_fn: user_function, commute: logical, op: out op) -> op_create(user_fn, NULL, commute, op)
Op_create_c(user_fn: large_user_function, commute: logical, op: out op) -> op_create(NULL, user_fn, commute, op)
Op_free(op: inout op) -> op_free
Op_commutative(op: op, commute: out logical) -> commute = op->commutative

Reduce_local(inbuf: data(count, datatype), inoutbuf: out data(count, datatype), count: natural_count,
             datatype: committed_type, op: op where check_op(datatype)) hot lock=any
    -> op_reduce_local
