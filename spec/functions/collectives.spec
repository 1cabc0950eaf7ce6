include entry/collective.h

kind root_rank = int where check_root(&comm->team)
kind reduction = op where check_op(datatype)
kind neighbour_comm = comm where check_neighbours

group sent_block = sendbuf: data(sendcount, sendtype), sendcount: natural_count, sendtype: committed_type
group received_block = recvbuf: out data(recvcount, recvtype), recvcount: natural_count, recvtype: committed_type

# ---- With a root ----

Barrier(comm: comm) collective hot -> coll_barrier(&comm->team, &form)

group broadcast_data = buffer: inout data(count, datatype), count: natural_count, datatype: committed_type

Bcast(@broadcast_data if root != MPI_PROC_NULL, root: root_rank, comm: comm) collective hot
    -> coll_bcast(BUFFER(buffer, count, datatype), root, &comm->team, &form)

Gather(@sent_block if is_given_to_root(sendbuf, &comm->team, root), @received_block if coll_is_root(&comm->team, root),
       root: root_rank, comm: comm) collective
    -> coll_gather(BUFFER(sendbuf, sendcount, sendtype), BLOCKS(recvbuf, recvcount, recvtype), root, &comm->team, &form)

Scatter(@sent_block if coll_is_root(&comm->team, root), @received_block if is_given_to_root(recvbuf, &comm->team, root),
        root: root_rank, comm: comm) collective
    -> coll_scatter(BLOCKS(sendbuf, sendcount, sendtype), BUFFER(recvbuf, recvcount, recvtype), root, &comm->team,
                    &form)

group scattered_blocks = sendbuf: buffer, sendcounts: natural_count[comm->team.size],
    displs: displacement[comm->team.size], sendtype: committed_type
group gathered_blocks = recvbuf: out buffer, recvcounts: natural_count[comm->team.size],
    displs: displacement[comm->team.size], recvtype: committed_type

Gatherv(@sent_block if is_given_to_root(sendbuf, &comm->team, root),
        @gathered_blocks if coll_is_root(&comm->team, root), root: root_rank, comm: comm) collective
    -> entry_gatherv(BUFFER(sendbuf, sendcount, sendtype), BLOCKS_V(recvbuf, recvcounts, displs, recvtype), root,
                     &comm->team, &form)

Scatterv(@scattered_blocks if coll_is_root(&comm->team, root),
         @received_block if is_given_to_root(recvbuf, &comm->team, root), root: root_rank, comm: comm) collective
    -> entry_scatterv(BLOCKS_V(sendbuf, sendcounts, displs, sendtype), BUFFER(recvbuf, recvcount, recvtype), root,
                      &comm->team, &form)

# ---- Among all ranks ----

Allgather(@sent_block if is_given(sendbuf, &comm->team), @received_block, comm: comm) collective hot
    -> coll_allgather(BUFFER(sendbuf, sendcount, sendtype), BLOCKS(recvbuf, recvcount, recvtype), &comm->team, &form)

Allgatherv(@sent_block if is_given(sendbuf, &comm->team), @gathered_blocks, comm: comm) collective
    -> entry_allgatherv(BUFFER(sendbuf, sendcount, sendtype), BLOCKS_V(recvbuf, recvcounts, displs, recvtype),
                        &comm->team, &form)

Alltoall(@sent_block if is_given(sendbuf, &comm->team), @received_block, comm: comm) collective hot
    -> coll_alltoall(BLOCKS(sendbuf, sendcount, sendtype), BLOCKS(recvbuf, recvcount, recvtype), &comm->team, &form)

group sent_to_all = sendbuf: buffer, sendcounts: natural_count[comm->team.size], sdispls: displacement[comm->team.size]
group received_from_all = recvbuf: out buffer, recvcounts: natural_count[comm->team.size],
    rdispls: displacement[comm->team.size]

Alltoallv(@sent_to_all if is_given(sendbuf, &comm->team), sendtype: committed_type if is_given(sendbuf, &comm->team),
          @received_from_all, recvtype: committed_type, comm: comm) collective
    -> entry_alltoallv(BLOCKS_V(sendbuf, sendcounts, sdispls, sendtype),
                       BLOCKS_V(recvbuf, recvcounts, rdispls, recvtype), &comm->team, &form)

Alltoallw(@sent_to_all if is_given(sendbuf, &comm->team),
          sendtypes: type[comm->team.size] or_null if is_given(sendbuf, &comm->team),
          @received_from_all, recvtypes: type[comm->team.size] or_null, comm: comm) collective
    -> entry_alltoallv(BLOCKS_W(sendbuf, sendcounts, sdispls, sendtypes),
                       BLOCKS_W(recvbuf, recvcounts, rdispls, recvtypes), &comm->team, &form)

# ---- Reductions ----

group operand = sendbuf: data(count, datatype) if is_given(sendbuf, &comm->team)
group reduced_items = count: natural_count, datatype: committed_type, op: reduction

Reduce(sendbuf: data(count, datatype) if is_given_to_root(sendbuf, &comm->team, root),
       recvbuf: out data(count, datatype) if coll_is_root(&comm->team, root),
       @reduced_items if root != MPI_PROC_NULL, root: root_rank, comm: comm) collective hot
    -> coll_reduce(sendbuf, BUFFER(recvbuf, count, datatype), op, root, &comm->team, &form)

Allreduce(@operand, recvbuf: out data(count, datatype), @reduced_items, comm: comm) collective hot
    -> coll_allreduce(sendbuf, BUFFER(recvbuf, count, datatype), op, &comm->team, &form)

Scan(@operand, recvbuf: out data(count, datatype), @reduced_items, comm: intracomm) collective
    -> coll_scan(sendbuf, BUFFER(recvbuf, count, datatype), op, &comm->team, &form)

Exscan(@operand, recvbuf: out data(count, datatype) if comm->team.rank > 0 || sendbuf == MPI_IN_PLACE, @reduced_items,
       comm: intracomm) collective
    -> coll_exscan(sendbuf, BUFFER(recvbuf, count, datatype), op, &comm->team, &form)

Reduce_scatter_block(sendbuf: buffer, recvbuf: out buffer, recvcount: natural_count, datatype: committed_type,
                     op: reduction, comm: comm) collective
    -> entry_reduce_scatter(BLOCKS(sendbuf, recvcount, datatype), recvbuf, op, &comm->team, &form)

Reduce_scatter(sendbuf: buffer, recvbuf: out buffer, recvcounts: natural_count[coll_local_size(&comm->team)],
               datatype: committed_type, op: reduction, comm: comm) collective
    -> entry_reduce_scatter(BLOCKS_V(sendbuf, recvcounts, recvcounts, datatype), recvbuf, op, &comm->team, &form)

# ---- Among neighbours ----

# A rank may have no sources or no destinations, and then any pointer will do for that buffer.
group neighbour_block = sendbuf: data(sendcount, sendtype) if destination_count(comm) > 0, sendcount: natural_count,
    sendtype: committed_type
group neighbour_blocks = recvbuf: out data(recvcount, recvtype) if source_count(comm) > 0, recvcount: natural_count,
    recvtype: committed_type
group to_neighbours = sendbuf: buffer, sendcounts: natural_count[destination_count(comm)]
group from_neighbours = recvbuf: out buffer, recvcounts: natural_count[source_count(comm)]

Neighbor_allgather(@neighbour_block, @neighbour_blocks, comm: neighbour_comm) collective
    -> coll_neighbour_allgather(BUFFER(sendbuf, sendcount, sendtype), BLOCKS(recvbuf, recvcount, recvtype),
                                comm_neighbours(comm), &comm->team, &form)

Neighbor_allgatherv(@neighbour_block, @from_neighbours, displs: displacement[source_count(comm)],
                    recvtype: committed_type, comm: neighbour_comm) collective
    -> entry_neighbour_allgatherv(BUFFER(sendbuf, sendcount, sendtype),
                                  BLOCKS_V(recvbuf, recvcounts, displs, recvtype), comm, &form)

Neighbor_alltoall(@neighbour_block, @neighbour_blocks, comm: neighbour_comm) collective
    -> coll_neighbour_alltoall(BLOCKS(sendbuf, sendcount, sendtype), BLOCKS(recvbuf, recvcount, recvtype),
                               comm_neighbours(comm), &comm->team, &form)

Neighbor_alltoallv(@to_neighbours, sdispls: displacement[destination_count(comm)], sendtype: committed_type,
                   @from_neighbours, rdispls: displacement[source_count(comm)], recvtype: committed_type,
                   comm: neighbour_comm) collective
    -> entry_neighbour_alltoallv(BLOCKS_V(sendbuf, sendcounts, sdispls, sendtype),
                                 BLOCKS_V(recvbuf, recvcounts, rdispls, recvtype), comm, &form)

Neighbor_alltoallw(@to_neighbours, sdispls: aint[destination_count(comm)],
                   sendtypes: type[destination_count(comm)] or_null,
                   @from_neighbours, rdispls: aint[source_count(comm)], recvtypes: type[source_count(comm)] or_null,
                   comm: neighbour_comm) collective
    -> entry_neighbour_alltoallv(BLOCKS_W(sendbuf, sendcounts, sdispls, sendtypes),
                                 BLOCKS_W(recvbuf, recvcounts, rdispls, recvtypes), comm, &form)
