# What existing programs import besides MPI 5.0.
include comm/comm.h entry/legacy.h object/error.h

# ---- Calls that MPI 3.0 removed; datatypes.spec has the others ----

Errhandler_create(comm_errhandler_fn: comm_errhandler_function, errhandler: out errhandler)
    -> errhandler_create(HANDLE_COMM, errhandler_call_c, (any_function *)comm_errhandler_fn, errhandler)
Errhandler_set(comm: comm, errhandler: errhandler) -> errhandler_set(&comm->object, errhandler)
Errhandler_get(comm: comm, errhandler: out errhandler) -> errhandler = object_retain(errhandler_of(&comm->object))

# ---- Extensions for GPUs, which libraries link to whether or not they use one ----

group unchecked_message = count: int, datatype: type_bits, peer: int, tag: int, comm: comm, request: out request

Isend_enqueue(buf: buffer, @unchecked_message) family=MPIX abi=mpich c_only -> fail_no_streams()
Irecv_enqueue(buf: out buffer, @unchecked_message) family=MPIX abi=mpich c_only -> fail_no_streams()
Waitall_enqueue(count: int, array_of_requests: inout request[], array_of_statuses: c_status_result)
    family=MPIX abi=mpich c_only -> fail_no_streams()

Query_cuda_support() family=MPIX c_only returns=int -> memory_supports_cuda()
Query_hip_support() family=MPIX abi=mpich c_only returns=int -> (false)
Query_ze_support() family=MPIX abi=mpich c_only returns=int -> (false)
Query_rocm_support() family=MPIX abi=openmpi c_only returns=int -> (false)
GPU_query_support(gpu_type: int, is_supported: out logical) family=MPIX abi=mpich c_only anytime
    -> gpu_query_support

# ---- Conversions to and from Fortran. The standard ABI has no such symbols; its mpi.h has them inline. ----

kind c_status = c "const MPI_Status *"
kind f_status = c "const MPI_Fint *"
kind f08_status = c "const MPI_F08_status *"
kind c_status_result = c "MPI_Status *"
kind f_status_result = c "MPI_Fint *"
kind f08_status_result = c "MPI_F08_status *"

Status_c2f(c_status: c_status, f_status: f_status_result) abi=mpich,openmpi c_only anytime -> status_convert
Status_f2c(f_status: f_status, c_status: c_status_result) abi=mpich,openmpi c_only anytime -> status_convert
Status_c2f08(c_status: c_status, f08_status: f08_status_result) abi=mpich,openmpi c_only anytime -> status_convert
Status_f082c(f08_status: f08_status, c_status: c_status_result) abi=mpich,openmpi c_only anytime -> status_convert
Status_f2f08(f_status: f_status, f08_status: f08_status_result) abi=mpich,openmpi c_only anytime -> status_convert
Status_f082f(f08_status: f08_status, f_status: f_status_result) abi=mpich,openmpi c_only anytime -> status_convert

Comm_c2f(comm: comm_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_comm(comm)
Comm_f2c(comm: int) abi=mpich,openmpi c_only returns=MPI_Comm -> handle_f2c_comm(comm)
Errhandler_c2f(errhandler: errhandler_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_errhandler(errhandler)
Errhandler_f2c(errhandler: int) abi=mpich,openmpi c_only returns=MPI_Errhandler -> handle_f2c_errhandler(errhandler)
File_c2f(file: file_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_file(file)
File_f2c(file: int) abi=mpich,openmpi c_only returns=MPI_File -> handle_f2c_file(file)
Group_c2f(group: group_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_group(group)
Group_f2c(group: int) abi=mpich,openmpi c_only returns=MPI_Group -> handle_f2c_group(group)
Info_c2f(info: info_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_info(info)
Info_f2c(info: int) abi=mpich,openmpi c_only returns=MPI_Info -> handle_f2c_info(info)
Message_c2f(message: message_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_message(message)
Message_f2c(message: int) abi=mpich,openmpi c_only returns=MPI_Message -> handle_f2c_message(message)
Op_c2f(op: op_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_op(op)
Op_f2c(op: int) abi=mpich,openmpi c_only returns=MPI_Op -> handle_f2c_op(op)
Request_c2f(request: request_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_request(request)
Request_f2c(request: int) abi=mpich,openmpi c_only returns=MPI_Request -> handle_f2c_request(request)
Session_c2f(session: session_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_session(session)
Session_f2c(session: int) abi=mpich,openmpi c_only returns=MPI_Session -> handle_f2c_session(session)
Type_c2f(datatype: type_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_type(datatype)
Type_f2c(datatype: int) abi=mpich,openmpi c_only returns=MPI_Datatype -> handle_f2c_type(datatype)
Win_c2f(win: win_bits) abi=mpich,openmpi c_only returns=MPI_Fint -> handle_c2f_win(win)
Win_f2c(win: int) abi=mpich,openmpi c_only returns=MPI_Win -> handle_f2c_win(win)
