include comm/comm.h object/attribute.h

kind intracomm = comm where check_intracomm
kind intercomm = comm where check_intercomm

Comm_size(comm: comm, size: out int) hot -> size = comm->group->size
Comm_rank(comm: comm, rank: out int) hot -> rank = comm->team.rank
Comm_group(comm: comm, group: out group) -> group = object_retain(comm->group)
Comm_compare(comm1: comm, comm2: comm, result: out int) -> result = comm_compare(comm1, comm2)
Comm_test_inter(comm: comm, flag: out logical) -> flag = comm->remote != NULL
Comm_remote_size(comm: intercomm, size: out int) -> size = comm->remote->size
Comm_remote_group(comm: intercomm, group: out group) -> group = object_retain(comm->remote)

Comm_set_name(comm: comm, comm_name: string) -> object_set_name(&comm->object, comm_name)
Comm_get_name(comm: comm or_null, comm_name: out string, resultlen: out int)
    -> object_get_name((struct object *)comm, comm ? "" : "MPI_COMM_NULL", comm_name, resultlen)

Comm_free(comm: inout comm) hot -> comm_free
