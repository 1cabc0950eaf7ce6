/* The one function of Open MPI's own that programs import: its C++ bindings call it inline. */
#include "type/op.h"

#ifdef WEFT_OPENMPI_ABI
/* The operation has just been made, so no other thread uses it. Its function is a wrapper from bindings/cxx.
 */
EXPORT void ompi_op_set_cxx_callback(MPI_Op handle, MPI_User_function *function) {
    struct op *op = handle_find(HANDLE_OP, handle_decode_op(handle));
    if (op && op->function) op->argument = function;
}
#endif
