# Entry points for the Fortran bindings. One that has the name of an MPI function stands for it in Fortran,
# because its arguments or its callbacks differ from C's.
include entry/environment.h entry/fortran.h p2p/partitioned.h type/calls.h

# ---- Attributes are integers ----

Comm_create_keyval(comm_copy_attr_fn: comm_copy_function, comm_delete_attr_fn: comm_delete_function,
        comm_keyval: out int, extra_state: aint) family=WEFT
    -> FORTRAN_KEYVAL(HANDLE_COMM, sizeof extra_state, comm_copy_attr_fn, comm_delete_attr_fn, extra_state, comm_keyval)
Comm_set_attr(comm: comm, comm_keyval: int, attribute_val: aint) family=WEFT
    -> attribute_set_integer(&comm->object, comm_keyval, attribute_val)
Comm_get_attr(comm: comm, comm_keyval: int, attribute_val: out aint, flag: out logical) family=WEFT
    -> fortran_comm_attribute

Type_create_keyval(type_copy_attr_fn: type_copy_function, type_delete_attr_fn: type_delete_function,
        type_keyval: out int, extra_state: aint) family=WEFT
    -> FORTRAN_KEYVAL(HANDLE_TYPE, sizeof extra_state, type_copy_attr_fn, type_delete_attr_fn, extra_state, type_keyval)
Type_set_attr(datatype: type, type_keyval: int, attribute_val: aint) family=WEFT
    -> attribute_set_integer(&datatype->object, type_keyval, attribute_val)
Type_get_attr(datatype: type, type_keyval: int, attribute_val: out aint, flag: out logical) family=WEFT
    -> attribute_get_integer(&datatype->object, type_keyval, attribute_val, flag)

Win_create_keyval(win_copy_attr_fn: win_copy_function, win_delete_attr_fn: win_delete_function,
        win_keyval: out int, extra_state: aint) family=WEFT
    -> FORTRAN_KEYVAL(HANDLE_WIN, sizeof extra_state, win_copy_attr_fn, win_delete_attr_fn, extra_state, win_keyval)
Win_set_attr(win: win, win_keyval: int, attribute_val: aint) family=WEFT
    -> attribute_set_integer(&win->object, win_keyval, attribute_val)
Win_get_attr(win: win, win_keyval: int, attribute_val: out aint, flag: out logical) family=WEFT
    -> fortran_win_attribute

Keyval_create(copy_fn: old_copy_function, delete_fn: old_delete_function, keyval: out int, extra_state: int)
    family=WEFT -> FORTRAN_KEYVAL(HANDLE_COMM, sizeof extra_state, copy_fn, delete_fn, extra_state, keyval)
Attr_put(comm: comm, keyval: int, attribute_val: int) family=WEFT
    -> attribute_set_integer(&comm->object, keyval, attribute_val)
Attr_get(comm: comm, keyval: int, attribute_val: out int, flag: out logical) family=WEFT
    -> fortran_comm_attribute_narrow

# ---- Callbacks take their arguments by reference ----

Grequest_start(query_fn: request_query_function, free_fn: request_free_function, cancel_fn: request_cancel_function,
        extra_state: callback_state, request: out request) family=WEFT
    -> fortran_generalized_start((any_function *)query_fn, (any_function *)free_fn, (any_function *)cancel_fn,
        extra_state, request)

Register_datarep(datarep: string, read_conversion_fn: conversion_function, write_conversion_fn: conversion_function,
        dtype_file_extent_fn: extent_function, extra_state: aint) family=WEFT errors=file_null()
    -> fortran_representation_register(datarep, (any_function *)read_conversion_fn,
        (any_function *)write_conversion_fn, (any_function *)dtype_file_extent_fn, extra_state, large)

# Where a handle is an address, these callbacks too need its integer.
Op_create(user_fn: user_function, commute: logical, op: out op) family=WEFT abi=openmpi
    -> fortran_op_create(user_fn, NULL, commute, op)
Op_create_c(user_fn: large_user_function, commute: logical, op: out op) family=WEFT abi=openmpi
    -> fortran_op_create(NULL, user_fn, commute, op)
Comm_create_errhandler(comm_errhandler_fn: comm_errhandler_function, errhandler: out errhandler)
    family=WEFT abi=openmpi
    -> errhandler_create(HANDLE_COMM, fortran_errhandler_call, (any_function *)comm_errhandler_fn, errhandler)
Win_create_errhandler(win_errhandler_fn: win_errhandler_function, errhandler: out errhandler)
    family=WEFT abi=openmpi
    -> errhandler_create(HANDLE_WIN, fortran_errhandler_call, (any_function *)win_errhandler_fn, errhandler)
File_create_errhandler(file_errhandler_fn: file_errhandler_function, errhandler: out errhandler)
    family=WEFT abi=openmpi
    -> errhandler_create(HANDLE_FILE, fortran_errhandler_call, (any_function *)file_errhandler_fn, errhandler)
Session_create_errhandler(session_errhandler_fn: session_errhandler_function, errhandler: out errhandler)
    family=WEFT abi=openmpi anytime
    -> errhandler_create(HANDLE_SESSION, fortran_errhandler_call, (any_function *)session_errhandler_fn, errhandler)
Errhandler_create(comm_errhandler_fn: comm_errhandler_function, errhandler: out errhandler)
    family=WEFT abi=openmpi
    -> errhandler_create(HANDLE_COMM, fortran_errhandler_call, (any_function *)comm_errhandler_fn, errhandler)

kind callback_state = c "const MPI_Aint *"

Info_create_env(info: out info) family=WEFT anytime -> environment_describe(0, NULL, info)

# ---- The calls that MPI 3.0 removed give addresses as default integers ----

Address(location: pointer, address: out int) family=WEFT anytime -> fortran_narrow((intptr_t)location, address)
Type_extent(datatype: type, extent: out int) family=WEFT -> fortran_narrow(datatype->extent, extent)
Type_lb(datatype: type, displacement: out int) family=WEFT -> fortran_narrow(datatype->lb, displacement)
Type_ub(datatype: type, displacement: out int) family=WEFT
    -> fortran_narrow(datatype->lb + datatype->extent, displacement)

Type_hvector(count: old_count, blocklength: natural, stride: int, @derived) family=WEFT
    -> type_vector(MPI_COMBINER_HVECTOR, count, blocklength, stride, oldtype, false, newtype)
Type_hindexed(count: old_count, array_of_blocklengths: natural[count], array_of_displacements: int[count], @derived)
    family=WEFT
    -> type_indexed(MPI_COMBINER_HINDEXED, count, INTEGERS(array_of_blocklengths), INTEGERS(array_of_displacements),
        oldtype, false, newtype)
Type_struct(count: old_count, array_of_blocklengths: natural[count], array_of_displacements: int[count],
        array_of_types: type[count], newtype: out type) family=WEFT
    -> type_struct(count, INTEGERS(array_of_blocklengths), INTEGERS(array_of_displacements), array_of_types, false,
        newtype)

# ---- Services to the bindings ----

kind request_observer = c "void (*%s)(void *state, int event)"

# The observer gets each enum request_event of the request, under the library's lock.
Request_observe(request: request, observer: request_observer, state: pointer) family=WEFT c_only
    -> fortran_request_observe

# A committed datatype of `count` items whose displacements count the packed bytes of `section`.
Type_relocate(count: aint, oldtype: committed_type, section: type, newtype: out type) family=WEFT c_only
    -> type_relocate

# For an array section that must be copied. The second takes no lock, so that an observer may call it.
kind section_loops = c "const int64_t *"
Is_on_gpu(address: buffer, flag: out logical) family=WEFT c_only lock=any -> fortran_is_on_gpu
Copy_on_gpu(base: pointer, run: aint, depth: int, loops: section_loops, packed: pointer, unpacks: logical)
    family=WEFT c_only returns=int -> fortran_copy_on_gpu(base, run, depth, loops, packed, unpacks)

# One item of the datatype is all the partitions of a new request.
Partitions_relocate(request: request, datatype: committed_type) family=WEFT c_only -> partitioned_relocate

# Raises an error of the function `title` on the communicator, window or file that has the id `subject`.
Raise(title: string, subject: int, error_class: int, explanation: string) family=WEFT c_only anytime
    -> fortran_fail(title, subject, error_class, explanation)
