include dynamic/dynamic.h

kind words = c "char *%s[]"
kind word_lists = c "char **%s[]"
group rooted = root: member(&comm->team, MPI_ERR_ROOT), comm: intracomm

group spawned_program = command: string, argv: words, maxprocs: int, info: hints
group spawned_programs = count: int, array_of_commands: words, array_of_argv: word_lists,
    array_of_maxprocs: int[count], array_of_info: info[count] or_null
group spawn_results = intercomm: out comm, array_of_errcodes: out int[]

Comm_spawn(@spawned_program if comm->team.rank == root, @rooted, @spawn_results) -> spawn_one
Comm_spawn_multiple(@spawned_programs if comm->team.rank == root, @rooted, @spawn_results) -> spawn_several
Comm_get_parent(parent: out comm) -> spawn_get_parent

group port_chosen = port_name: string, info: hints

Open_port(info: hints, port_name: out string) -> port_open(port_name)
Close_port(port_name: string) -> port_close
Comm_accept(@port_chosen if comm->team.rank == root, @rooted, newcomm: out comm)
    -> port_accept(port_name, root, comm, newcomm)
Comm_connect(@port_chosen if comm->team.rank == root, @rooted, newcomm: out comm) -> port_connect
Comm_join(fd: int, intercomm: out comm) -> port_join
Comm_disconnect(comm: inout comm) -> comm_disconnect

Publish_name(service_name: string, info: hints, port_name: string) -> name_publish(service_name, port_name)
Unpublish_name(service_name: string, info: hints, port_name: string) -> name_unpublish(service_name, port_name)
Lookup_name(service_name: string, info: hints, port_name: out string) -> name_look_up(service_name, port_name)
