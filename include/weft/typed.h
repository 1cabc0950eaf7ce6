/* Type-checked buffers for MPI, in C11. docs/typed-buffers.md is the manual.
 *
 *     double values[100];
 *     weft_recv(WEFT_BUFFER_MUT(values), source, tag, comm, &status);
 *
 * A buffer holds an address, a count and a datatype, all taken from one C expression so that they agree. The
 * compiler checks types and constness; the calls check bounds, and report to the communicator's error
 * handler. Names that end in an underscore are private. */
#ifndef WEFT_TYPED_H
#define WEFT_TYPED_H

#include <weft/typed/checks.h>

/* ---- Point to point, and packing ---- */

static inline int weft_send(weft_buffer send, int dest, int tag, MPI_Comm comm) {
    WEFT_TRY_(weft_check_(send, comm));
    return MPI_Send_c(WEFT_ALL_(send), dest, tag, comm);
}

static inline int weft_recv(weft_buffer_mut recv, int source, int tag, MPI_Comm comm, MPI_Status *status) {
    WEFT_TRY_(weft_check_(recv.readable, comm));
    return MPI_Recv_c(WEFT_ALL_(recv.readable), source, tag, comm, status);
}

static inline int weft_isend(weft_buffer send, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    if (request) *request = MPI_REQUEST_NULL;
    WEFT_TRY_(weft_check_(send, comm));
    return MPI_Isend_c(WEFT_ALL_(send), dest, tag, comm, request);
}

static inline int weft_irecv(weft_buffer_mut recv, int source, int tag, MPI_Comm comm, MPI_Request *request) {
    if (request) *request = MPI_REQUEST_NULL;
    WEFT_TRY_(weft_check_(recv.readable, comm));
    return MPI_Irecv_c(WEFT_ALL_(recv.readable), source, tag, comm, request);
}

static inline int weft_sendrecv(weft_buffer send, int dest, int send_tag, weft_buffer_mut recv, int source,
                                int recv_tag, MPI_Comm comm, MPI_Status *status) {
    WEFT_TRY_(weft_check_(send, comm));
    WEFT_TRY_(weft_check_(recv.readable, comm));
    return MPI_Sendrecv_c(WEFT_ALL_(send), dest, send_tag, WEFT_ALL_(recv.readable), source, recv_tag, comm,
                          status);
}

static inline int weft_recv_new_(void *pointer, weft_element element, MPI_Count *length, int source, int tag,
                                 MPI_Comm comm, MPI_Status *status) {
    MPI_Message message;
    MPI_Status probed;
    MPI_Count bytes, size;
    void *data = NULL;
    memcpy(pointer, &data, sizeof data);
    *length = 0;
    WEFT_TRY_(MPI_Type_size_c(element.datatype, &size));
    WEFT_TRY_(MPI_Mprobe(source, tag, comm, &message, &probed));
    WEFT_TRY_(MPI_Get_count_c(&probed, MPI_BYTE, &bytes));
    MPI_Count room = bytes / size + (bytes % size != 0);
    if (room > 0 && !(data = calloc((size_t)room, (size_t)element.size))) {
        int error =
            weft_fail_(comm, MPI_ERR_NO_MEM, "no memory for a message of %lld bytes", (long long)bytes);
        MPI_Mrecv(NULL, 0, element.datatype, &message, status); /* a matched message must be received */
        return error;
    }
    memcpy(pointer, &data, sizeof data);
    WEFT_TRY_(MPI_Mrecv_c(data, room, element.datatype, &message, status));
    *length = bytes / size;
    if (*length == room) return MPI_SUCCESS;
    return weft_fail_(comm, MPI_ERR_TYPE,
                      "the message's %lld bytes are not a whole number of %s, which has %lld",
                      (long long)bytes, element.name, (long long)size);
}

/* Receives a message of any length into new memory. Sets *pointer, which the caller frees, and *length. */
#define WEFT_RECV_NEW(pointer, length, source, tag, comm, status)                                            \
    (WEFT_CHECK_ACCESS_(WEFT_ACCESS_(*(pointer), WEFT_POINTER_, 0), WEFT_WRITE_, "**" #pointer),             \
     WEFT_ASSERT_(!WEFT_OBJECT_ACCESS_(*(pointer)), #pointer " must be the address of a pointer"),           \
     weft_recv_new_(pointer, WEFT_ELEMENT_(*(pointer)), length, source, tag, comm, status))

static inline int weft_pack(weft_buffer from, weft_buffer_mut packed, MPI_Count *position, MPI_Comm comm) {
    MPI_Count bytes = 0;
    WEFT_TRY_(weft_check_(from, comm));
    WEFT_TRY_(weft_bytes_of_(packed.readable, comm, &bytes));
    return MPI_Pack_c(WEFT_ALL_(from), weft_start_(packed.readable), bytes, position, comm);
}

static inline int weft_unpack(weft_buffer packed, MPI_Count *position, weft_buffer_mut to, MPI_Comm comm) {
    MPI_Count bytes = 0;
    WEFT_TRY_(weft_bytes_of_(packed, comm, &bytes));
    WEFT_TRY_(weft_check_(to.readable, comm));
    return MPI_Unpack_c(weft_start_(packed), bytes, position, WEFT_ALL_(to.readable), comm);
}

/* ---- Collectives that move data ---- */

static inline int weft_bcast(weft_buffer_mut buffer, int root, MPI_Comm comm) {
    WEFT_TRY_(weft_check_(buffer.readable, comm));
    return MPI_Bcast_c(WEFT_ALL_(buffer.readable), root, comm);
}

static inline int weft_gather(weft_buffer send, weft_buffer_mut recv, int root, MPI_Comm comm) {
    MPI_Count share;
    WEFT_TRY_(weft_check_shares_(send, true, recv.readable, root, comm, &share));
    return MPI_Gather_c(WEFT_ALL_(send), WEFT_DATA_(recv.readable, share), root, comm);
}

static inline int weft_scatter(weft_buffer send, weft_buffer_mut recv, int root, MPI_Comm comm) {
    MPI_Count share;
    WEFT_TRY_(weft_check_shares_(recv.readable, false, send, root, comm, &share));
    return MPI_Scatter_c(WEFT_DATA_(send, share), WEFT_ALL_(recv.readable), root, comm);
}

static inline int weft_allgather(weft_buffer send, weft_buffer_mut recv, MPI_Comm comm) {
    MPI_Count share;
    WEFT_TRY_(weft_check_shares_(send, true, recv.readable, WEFT_EVERY_RANK_, comm, &share));
    return MPI_Allgather_c(WEFT_ALL_(send), WEFT_DATA_(recv.readable, share), comm);
}

static inline int weft_alltoall(weft_buffer send, weft_buffer_mut recv, MPI_Comm comm) {
    weft_team_ team;
    MPI_Count sent, received;
    WEFT_TRY_(weft_team_of_(comm, &team));
    WEFT_TRY_(weft_share_(send, team.peers, comm, &sent));
    WEFT_TRY_(weft_share_(recv.readable, team.peers, comm, &received));
    if (!team.is_inter) WEFT_TRY_(weft_check_match_(send, sent, recv.readable, received, comm));
    return MPI_Alltoall_c(WEFT_DATA_(send, sent), WEFT_DATA_(recv.readable, received), comm);
}

static inline int weft_gatherv(weft_buffer send, weft_partition_mut recv, int root, MPI_Comm comm) {
    WEFT_TRY_(weft_check_v_(send, true, recv.readable, root, comm));
    return MPI_Gatherv(WEFT_DATA_(send, (int)send.count), WEFT_PARTS_(recv.readable), root, comm);
}

static inline int weft_scatterv(weft_partition send, weft_buffer_mut recv, int root, MPI_Comm comm) {
    WEFT_TRY_(weft_check_v_(recv.readable, false, send, root, comm));
    return MPI_Scatterv(WEFT_PARTS_(send), WEFT_DATA_(recv.readable, (int)recv.readable.count), root, comm);
}

static inline int weft_allgatherv(weft_buffer send, weft_partition_mut recv, MPI_Comm comm) {
    WEFT_TRY_(weft_check_v_(send, true, recv.readable, WEFT_EVERY_RANK_, comm));
    return MPI_Allgatherv(WEFT_DATA_(send, (int)send.count), WEFT_PARTS_(recv.readable), comm);
}

static inline int weft_alltoallv(weft_partition send, weft_partition_mut recv, MPI_Comm comm) {
    weft_team_ team;
    weft_partition to = recv.readable;
    bool in_place = send.buffer.data == MPI_IN_PLACE;
    WEFT_TRY_(weft_team_of_(comm, &team));
    if (!in_place) WEFT_TRY_(weft_check_parts_(send, team.peers, false, comm));
    WEFT_TRY_(weft_check_parts_(to, team.peers, true, comm));
    if (!in_place && !team.is_inter)
        WEFT_TRY_(
            weft_check_match_(send.buffer, send.counts[team.rank], to.buffer, to.counts[team.rank], comm));
    return MPI_Alltoallv(WEFT_PARTS_(send), WEFT_PARTS_(to), comm);
}

/* ---- Reductions ---- */

static inline int weft_reduce(weft_buffer send, weft_buffer_mut recv, MPI_Op op, int root, MPI_Comm comm) {
    weft_team_ team;
    WEFT_TRY_(weft_team_of_(comm, &team));
    weft_buffer shape = weft_is_root_(team, root) ? recv.readable : send;
    WEFT_TRY_(root == team.rank && !team.is_inter ? weft_check_reduce_(send, shape.count, shape, comm)
                                                  : weft_check_(shape, comm));
    return MPI_Reduce_c(weft_start_(send), weft_start_(recv.readable), shape.count, shape.datatype, op, root,
                        comm);
}

static inline int weft_allreduce(weft_buffer send, weft_buffer_mut recv, MPI_Op op, MPI_Comm comm) {
    WEFT_TRY_(weft_check_reduce_(send, recv.readable.count, recv.readable, comm));
    return MPI_Allreduce_c(weft_start_(send), WEFT_ALL_(recv.readable), op, comm);
}

static inline int weft_scan(weft_buffer send, weft_buffer_mut recv, MPI_Op op, MPI_Comm comm) {
    WEFT_TRY_(weft_check_reduce_(send, recv.readable.count, recv.readable, comm));
    return MPI_Scan_c(weft_start_(send), WEFT_ALL_(recv.readable), op, comm);
}

static inline int weft_exscan(weft_buffer send, weft_buffer_mut recv, MPI_Op op, MPI_Comm comm) {
    WEFT_TRY_(weft_check_reduce_(send, recv.readable.count, recv.readable, comm));
    return MPI_Exscan_c(weft_start_(send), WEFT_ALL_(recv.readable), op, comm);
}

static inline int weft_reduce_scatter_block(weft_buffer send, weft_buffer_mut recv, MPI_Op op,
                                            MPI_Comm comm) {
    weft_team_ team;
    MPI_Count share = recv.readable.count;
    WEFT_TRY_(weft_team_of_(comm, &team));
    if (send.data == MPI_IN_PLACE) WEFT_TRY_(weft_share_(recv.readable, team.size, comm, &share));
    WEFT_TRY_(weft_check_reduce_(send, share * team.size, recv.readable, comm));
    return MPI_Reduce_scatter_block_c(weft_start_(send), WEFT_DATA_(recv.readable, share), op, comm);
}

/* Rank i gets the next counts[i] items of the result. In place, `recv` holds all of the input. */
static inline int weft_reduce_scatter(weft_buffer send, weft_buffer_mut recv, int parts, const int *counts,
                                      MPI_Op op, MPI_Comm comm) {
    weft_team_ team;
    MPI_Count total = 0;
    WEFT_TRY_(weft_team_of_(comm, &team));
    if (parts != team.size || !counts)
        return weft_fail_(comm, MPI_ERR_COUNT, "there are %d counts for %d ranks", counts ? parts : 0,
                          team.size);
    for (int i = 0; i < parts; i++) total += counts[i];
    MPI_Count needed = send.data == MPI_IN_PLACE ? total : counts[team.rank];
    if (recv.readable.count < needed)
        return weft_fail_(comm, MPI_ERR_COUNT, "the receive buffer has %lld items, but needs %lld",
                          (long long)recv.readable.count, (long long)needed);
    WEFT_TRY_(weft_check_reduce_(send, total, recv.readable, comm));
    return MPI_Reduce_scatter(weft_start_(send), weft_start_(recv.readable), counts, recv.readable.datatype,
                              op, comm);
}

#endif
