include comm/comm.h object/error.h

kind comm_errhandler_function = c "MPI_Comm_errhandler_function *"

Error_class(errorcode: int, errorclass: out int) anytime -> error_get_class
Error_string(errorcode: int, string: out string, resultlen: out int) anytime -> error_get_string

Add_error_class(errorclass: out int) anytime -> error_add_class
Add_error_code(errorclass: int, errorcode: out int) anytime -> error_add_code
Add_error_string(errorcode: int, string: string) anytime -> error_add_string
Remove_error_class(errorclass: int) anytime -> error_remove_class
Remove_error_code(errorcode: int) anytime -> error_remove_code
Remove_error_string(errorcode: int) anytime -> error_remove_string

Comm_create_errhandler(comm_errhandler_fn: comm_errhandler_function, errhandler: out errhandler)
    -> errhandler_create(HANDLE_COMM, errhandler_call_c, (any_function *)comm_errhandler_fn, errhandler)
Comm_set_errhandler(comm: comm, errhandler: errhandler) -> errhandler_set(&comm->object, errhandler)
Comm_get_errhandler(comm: comm, errhandler: out errhandler)
    -> errhandler = object_retain(errhandler_of(&comm->object))
Comm_call_errhandler(comm: comm, errorcode: int) -> errhandler_invoke(&comm->object, errorcode)
Errhandler_free(errhandler: inout errhandler) anytime -> errhandler_free
