include comm/comm.h object/attribute.h

kind comm_copy_function = c "MPI_Comm_copy_attr_function *"
kind comm_delete_function = c "MPI_Comm_delete_attr_function *"
kind type_copy_function = c "MPI_Type_copy_attr_function *"
kind type_delete_function = c "MPI_Type_delete_attr_function *"
kind old_copy_function = c "MPI_Copy_function *"
kind old_delete_function = c "MPI_Delete_function *"

Comm_create_keyval(copy_fn: comm_copy_function, delete_fn: comm_delete_function, comm_keyval: out int,
    extra_state: pointer)
    -> keyval_create(HANDLE_COMM, (any_function *)copy_fn, (any_function *)delete_fn, extra_state, comm_keyval)
Comm_free_keyval(comm_keyval: inout int) -> keyval_free(HANDLE_COMM, comm_keyval)
Comm_set_attr(comm: comm, comm_keyval: int, attribute_val: pointer)
    -> attribute_set(&comm->object, comm_keyval, attribute_val)
Comm_get_attr(comm: comm, comm_keyval: int, attribute_val: out pointer, flag: out logical) -> comm_get_attribute
Comm_delete_attr(comm: comm, comm_keyval: int) -> attribute_delete(&comm->object, comm_keyval)

Type_create_keyval(copy_fn: type_copy_function, delete_fn: type_delete_function, type_keyval: out int,
    extra_state: pointer)
    -> keyval_create(HANDLE_TYPE, (any_function *)copy_fn, (any_function *)delete_fn, extra_state, type_keyval)
Type_free_keyval(type_keyval: inout int) -> keyval_free(HANDLE_TYPE, type_keyval)
Type_set_attr(datatype: type, type_keyval: int, attribute_val: pointer)
    -> attribute_set(&datatype->object, type_keyval, attribute_val)
Type_get_attr(datatype: type, type_keyval: int, attribute_val: out pointer, flag: out logical)
    -> attribute_get(&datatype->object, type_keyval, attribute_val, flag)
Type_delete_attr(datatype: type, type_keyval: int) -> attribute_delete(&datatype->object, type_keyval)

# The names that MPI 2.0 deprecated.
Keyval_create(copy_fn: old_copy_function, delete_fn: old_delete_function, keyval: out int, extra_state: pointer)
    -> keyval_create(HANDLE_COMM, (any_function *)copy_fn, (any_function *)delete_fn, extra_state, keyval)
Keyval_free(keyval: inout int) -> keyval_free(HANDLE_COMM, keyval)
Attr_put(comm: comm, keyval: int, attribute_val: pointer) -> attribute_set(&comm->object, keyval, attribute_val)
Attr_get(comm: comm, keyval: int, attribute_val: out pointer, flag: out logical) -> comm_get_attribute
Attr_delete(comm: comm, keyval: int) -> attribute_delete(&comm->object, keyval)
