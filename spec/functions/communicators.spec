include comm/hardware.h comm/session.h dynamic/dynamic.h object/attribute.h

kind intracomm = comm where check_intracomm
kind intercomm = comm where check_intercomm
kind member = int where check_rank

Comm_size(comm: comm, size: out int) hot lock=any -> size = comm->group->size
Comm_rank(comm: comm, rank: out int) hot lock=any -> rank = comm->team.rank
Comm_group(comm: comm, group: out group) -> group = object_retain(comm->group)
Comm_compare(comm1: comm, comm2: comm, result: out int) -> result = comm_compare(comm1, comm2)
Comm_test_inter(comm: comm, flag: out logical) -> flag = comm->remote != NULL
Comm_remote_size(comm: intercomm, size: out int) -> size = comm->remote->size
Comm_remote_group(comm: intercomm, group: out group) -> group = object_retain(comm->remote)

Comm_set_name(comm: comm, comm_name: string) -> object_set_name(&comm->object, comm_name)
Comm_get_name(comm: comm or_null, comm_name: out string, resultlen: out int)
    -> object_get_name((struct object *)comm, comm ? "" : "MPI_COMM_NULL", comm_name, resultlen)

Comm_set_info(comm: comm, info: hints) -> comm_set_hints
Comm_get_info(comm: comm, info_used: out info) -> comm_get_hints

Comm_dup(comm: comm, newcomm: out comm) hot -> comm_dup(comm, NULL, newcomm)
Comm_dup_with_info(comm: comm, info: hints, newcomm: out comm) -> comm_dup
Comm_idup(comm: comm, newcomm: out comm, request: out request) -> comm_idup(comm, NULL, newcomm, request)
Comm_idup_with_info(comm: comm, info: hints, newcomm: out comm, request: out request) -> comm_idup

Comm_split(comm: comm, color: int, key: int, newcomm: out comm) -> comm_split
Comm_split_type(comm: comm, split_type: int, key: int, info: hints, newcomm: out comm) -> comm_split_type
Get_hw_resource_info(hw_info: out info) -> hardware_describe

Comm_create(comm: comm, group: group, newcomm: out comm) -> comm_create
Comm_create_group(comm: intracomm, group: group, tag: send_tag, newcomm: out comm) -> comm_create_group
Comm_create_from_group(group: group, stringtag: string, info: hints, errhandler: errhandler, newcomm: out comm)
    errors=handler_for_new(HANDLE_COMM,errhandler_given) -> comm_create_from_group

Intercomm_create(local_comm: intracomm, local_leader: member(&local_comm->team, MPI_ERR_RANK),
    peer_comm: comm if local_comm->team.rank == local_leader,
    remote_leader: member(&peer_comm->team, MPI_ERR_RANK) if local_comm->team.rank == local_leader,
    tag: send_tag if local_comm->team.rank == local_leader, newintercomm: out comm)
    -> intercomm_create(local_comm, local_leader, peer_comm, remote_leader, tag, meet_strangers, newintercomm)
Intercomm_create_from_groups(local_group: group, local_leader: int, remote_group: group, remote_leader: int,
    stringtag: string, info: hints, errhandler: errhandler, newintercomm: out comm)
    errors=handler_for_new(HANDLE_COMM,errhandler_given) -> intercomm_create_from_groups
Intercomm_merge(intercomm: intercomm, high: logical, newintracomm: out comm) -> intercomm_merge

Comm_free(comm: inout comm) hot -> comm_free
