include entry/environment.h entry/lifecycle.h

kind argc_pointer = c "int *"
kind argv_pointer = c "char ***"
kind varargs = c "... /* %s */"
kind logical_bytes = pointer where check_pointer

Init(argc: argc_pointer, argv: argv_pointer) anytime -> world_init(MPI_THREAD_SINGLE, NULL)
Init_thread(argc: argc_pointer, argv: argv_pointer, required: int, provided: out int) anytime
    -> world_init(required, provided)
Finalize() -> world_finalize
Abort(comm: comm_bits, errorcode: int) anytime -> world_abort(errorcode)

Initialized(flag: out logical) anytime -> flag = world.phase != WORLD_UNBORN
Finalized(flag: out logical) anytime -> flag = world.phase == WORLD_FINALIZED
Query_thread(provided: out int) -> provided = world.thread_level
Is_thread_main(flag: out logical) -> flag = world_is_main_thread()

Get_version(version: out int, subversion: out int) anytime -> environment_version
Get_library_version(version: out string, resultlen: out int) anytime -> environment_library_version
Get_processor_name(name: out string, resultlen: out int) anytime -> environment_processor_name
Wtime() returns=double -> environment_time(__builtin_return_address(0))
Wtick() returns=double -> environment_tick

Alloc_mem(size: aint where check_not_negative(MPI_ERR_ARG), info: hints, baseptr: out pointer)
    -> environment_allocate
Free_mem(base: pointer) -> environment_free

# It exists for profiling libraries to replace.
Pcontrol(level: int, rest: varargs) returns=int -> (MPI_SUCCESS)

Abi_get_version(abi_major: out int, abi_minor: out int) anytime -> abi_get_version
Abi_get_info(info: out info) anytime -> abi_get_info
Abi_get_fortran_info(info: out info) anytime -> abi_get_fortran_info
Abi_set_fortran_info(info: info) anytime -> abi_set_fortran_info
Abi_get_fortran_booleans(logical_size: int, logical_true: logical_bytes, logical_false: logical_bytes,
    is_set: out logical) anytime -> abi_get_fortran_booleans
Abi_set_fortran_booleans(logical_size: int, logical_true: logical_bytes, logical_false: logical_bytes) anytime
    -> abi_set_fortran_booleans

# These need neither the table of objects nor a lock. A NAME_bits is a handle that is not looked up.
kind comm_bits = c "MPI_Comm"
Comm_toint(comm: comm_bits) returns=int -> handle_c2f_comm(comm)
Comm_fromint(comm: int) returns=MPI_Comm -> handle_f2c_comm(comm)
kind errhandler_bits = c "MPI_Errhandler"
Errhandler_toint(errhandler: errhandler_bits) returns=int -> handle_c2f_errhandler(errhandler)
Errhandler_fromint(errhandler: int) returns=MPI_Errhandler -> handle_f2c_errhandler(errhandler)
kind file_bits = c "MPI_File"
File_toint(file: file_bits) returns=int -> handle_c2f_file(file)
File_fromint(file: int) returns=MPI_File -> handle_f2c_file(file)
kind group_bits = c "MPI_Group"
Group_toint(group: group_bits) returns=int -> handle_c2f_group(group)
Group_fromint(group: int) returns=MPI_Group -> handle_f2c_group(group)
kind info_bits = c "MPI_Info"
Info_toint(info: info_bits) returns=int -> handle_c2f_info(info)
Info_fromint(info: int) returns=MPI_Info -> handle_f2c_info(info)
kind message_bits = c "MPI_Message"
Message_toint(message: message_bits) returns=int -> handle_c2f_message(message)
Message_fromint(message: int) returns=MPI_Message -> handle_f2c_message(message)
kind op_bits = c "MPI_Op"
Op_toint(op: op_bits) returns=int -> handle_c2f_op(op)
Op_fromint(op: int) returns=MPI_Op -> handle_f2c_op(op)
kind request_bits = c "MPI_Request"
Request_toint(request: request_bits) returns=int -> handle_c2f_request(request)
Request_fromint(request: int) returns=MPI_Request -> handle_f2c_request(request)
kind session_bits = c "MPI_Session"
Session_toint(session: session_bits) returns=int -> handle_c2f_session(session)
Session_fromint(session: int) returns=MPI_Session -> handle_f2c_session(session)
kind type_bits = c "MPI_Datatype"
Type_toint(datatype: type_bits) returns=int -> handle_c2f_type(datatype)
Type_fromint(datatype: int) returns=MPI_Datatype -> handle_f2c_type(datatype)
kind win_bits = c "MPI_Win"
Win_toint(win: win_bits) returns=int -> handle_c2f_win(win)
Win_fromint(win: int) returns=MPI_Win -> handle_f2c_win(win)
