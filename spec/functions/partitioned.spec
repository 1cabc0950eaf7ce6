include comm/comm.h p2p/partitioned.h

# Both twins take an MPI_Count.
kind partition_length = c "MPI_Count" large "MPI_Count"
group partitioning = partitions: int where check_partition_count(count, datatype),
    count: partition_length where check_not_negative(MPI_ERR_COUNT), datatype: committed_type

Psend_init(buf: data(count, datatype), @partitioning, dest: destination, tag: send_tag, comm: comm, info: hints,
        request: out request)
    -> partitioned_prepare_send(BUFFER(buf, count, datatype), partitions, dest, tag, &comm->team, request)

# The kinds of a send, because there are no wildcards here.
Precv_init(buf: out data(count, datatype), @partitioning, source: destination, tag: send_tag, comm: comm,
        info: hints, request: out request)
    -> partitioned_prepare_receive(BUFFER(buf, count, datatype), partitions, source, tag, &comm->team, request)

Pready(partition: int, request: request) hot lock=request -> partitioned_ready_range(partition, partition, request)
Pready_range(partition_low: int, partition_high: int, request: request) lock=request -> partitioned_ready_range
Pready_list(length: natural, array_of_partitions: int[length], request: request) lock=request -> partitioned_ready_list
Parrived(request: request or_null, partition: int, flag: out logical) hot lock=request -> partitioned_has_arrived
