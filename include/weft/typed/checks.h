/* Part of weft/typed.h: the checks at run time. Each is local, and returns MPI_SUCCESS or what it raised. */
#ifndef WEFT_TYPED_CHECKS_H
#define WEFT_TYPED_CHECKS_H

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/typed/buffers.h>

/* Keeps the calls small enough to be inlined, whereupon a plain buffer's checks vanish. */
#ifdef __GNUC__
#define WEFT_OUT_OF_LINE_ static __attribute__((noinline, unused))
#else
#define WEFT_OUT_OF_LINE_ static inline
#endif

#define WEFT_TRY_(call)                                                                                      \
    do {                                                                                                     \
        int weft_error_ = (call);                                                                            \
        if (weft_error_) return weft_error_;                                                                 \
    } while (0)

/* The four arguments by which MPI takes a partition, and the three for a buffer. */
#define WEFT_PARTS_(p) weft_start_((p).buffer), (p).counts, (p).displacements, (p).buffer.datatype
#define WEFT_DATA_(buffer, count) weft_start_(buffer), (count), (buffer).datatype
#define WEFT_ALL_(buffer) WEFT_DATA_(buffer, (buffer).count)

static inline void *weft_start_(weft_buffer buffer) {
    return buffer.first ? (char *)buffer.data + buffer.first * buffer.element.size : (void *)buffer.data;
}

/* Hands the communicator's handler a new error code, whose string is the explanation. */
WEFT_OUT_OF_LINE_ int weft_fail_(MPI_Comm comm, int error_class, const char *format, ...) {
    char text[MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int code;
    if (MPI_Add_error_code(error_class, &code) || MPI_Add_error_string(code, text)) code = error_class;
    MPI_Comm_call_errhandler(comm, code);
    return code;
}

/* A long double holds any MPI_Count exactly, and these products cannot overflow it. */
WEFT_OUT_OF_LINE_ int weft_check_view_(weft_buffer view, MPI_Comm comm) {
    MPI_Count lb, extent, true_lb, true_extent;
    if (view.first < 0 || view.first > view.length)
        return weft_fail_(comm, MPI_ERR_BUFFER, "the view starts at element %lld, but the buffer has %lld",
                          (long long)view.first, (long long)view.length);
    if (view.datatype == MPI_DATATYPE_NULL)
        return weft_fail_(comm, MPI_ERR_TYPE, "the view's datatype is MPI_DATATYPE_NULL");
    WEFT_TRY_(MPI_Type_get_extent_c(view.datatype, &lb, &extent));
    WEFT_TRY_(MPI_Type_get_true_extent_c(view.datatype, &true_lb, &true_extent));
    if (view.count <= 0 || true_extent == 0) return MPI_SUCCESS;
    long double size = (long double)view.element.size, travel = (long double)(view.count - 1) * extent;
    long double start = view.first * size + true_lb, room = view.length * size;
    long double low = start + (travel < 0 ? travel : 0),
                high = start + true_extent + (travel > 0 ? travel : 0);
    if (low >= 0 && high <= room) return MPI_SUCCESS;
    return weft_fail_(comm, MPI_ERR_BUFFER,
                      "the view of %lld items spans bytes %.0Lf to %.0Lf, but the buffer has %.0Lf bytes",
                      (long long)view.count, low, high, room);
}

static inline int weft_check_(weft_buffer buffer, MPI_Comm comm) {
    return buffer.is_view ? weft_check_view_(buffer, comm) : MPI_SUCCESS;
}

/* Checks a buffer that is taken as plain bytes, and gives their number. */
static inline int weft_bytes_of_(weft_buffer buffer, MPI_Comm comm, MPI_Count *bytes) {
    MPI_Count size = buffer.element.size, lb, extent, true_lb, true_extent;
    if (buffer.is_view) {
        WEFT_TRY_(weft_check_view_(buffer, comm));
        WEFT_TRY_(MPI_Type_size_c(buffer.datatype, &size));
        WEFT_TRY_(MPI_Type_get_extent_c(buffer.datatype, &lb, &extent));
        WEFT_TRY_(MPI_Type_get_true_extent_c(buffer.datatype, &true_lb, &true_extent));
        if (true_lb != 0 || true_extent != size || extent != size)
            return weft_fail_(comm, MPI_ERR_TYPE, "a view of packed data must have no gaps");
    }
    *bytes = buffer.count * size;
    return MPI_SUCCESS;
}

/* What one rank sends to itself in a collective must be what it receives from itself. */
static inline int weft_check_match_(weft_buffer send, MPI_Count sent, weft_buffer recv, MPI_Count received,
                                    MPI_Comm comm) {
    if (send.data == MPI_IN_PLACE || recv.data == MPI_IN_PLACE || (sent == 0 && received == 0))
        return MPI_SUCCESS;
    MPI_Count send_size = 1, recv_size = 1;
    if (send.datatype != recv.datatype) {
        if (!send.is_view && !recv.is_view && send.element.name && recv.element.name &&
            !weft_same_(send.element, recv.element))
            return weft_fail_(comm, MPI_ERR_TYPE, "the send buffer holds %s, but the receive buffer holds %s",
                              send.element.name, recv.element.name);
        WEFT_TRY_(MPI_Type_size_c(send.datatype, &send_size));
        WEFT_TRY_(MPI_Type_size_c(recv.datatype, &recv_size));
    }
    if ((long double)sent * send_size == (long double)received * recv_size) return MPI_SUCCESS;
    return weft_fail_(comm, MPI_ERR_COUNT,
                      "this rank sends %lld items, but the receive buffer takes %lld from it",
                      (long long)sent, (long long)received);
}

typedef struct {
    int rank, size, peers; /* `peers` is the remote group's size on an intercommunicator */
    int is_inter;
} weft_team_;

static inline int weft_team_of_(MPI_Comm comm, weft_team_ *team) {
    WEFT_TRY_(MPI_Comm_test_inter(comm, &team->is_inter));
    WEFT_TRY_(MPI_Comm_rank(comm, &team->rank));
    WEFT_TRY_(MPI_Comm_size(comm, &team->size));
    team->peers = team->size;
    return team->is_inter ? MPI_Comm_remote_size(comm, &team->peers) : MPI_SUCCESS;
}

/* Checks a buffer that has one equal share for each of `ranks`, and gives that share. */
static inline int weft_share_(weft_buffer buffer, int ranks, MPI_Comm comm, MPI_Count *share) {
    *share = buffer.count / ranks;
    if (buffer.count % ranks == 0) return weft_check_(buffer, comm);
    return weft_fail_(comm, MPI_ERR_COUNT, "the buffer's %lld items cannot be shared equally among %d ranks",
                      (long long)buffer.count, ranks);
}

static inline int weft_compare_starts_(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static inline int weft_check_overlap_(weft_partition p, MPI_Comm comm) {
    int(*sorted)[2] = malloc((size_t)p.parts * sizeof *sorted), used = 0, clash = 0;
    if (!sorted) return weft_fail_(comm, MPI_ERR_NO_MEM, "no memory to check %d parts for overlap", p.parts);
    for (int i = 0; i < p.parts; i++)
        if (p.counts[i] > 0) sorted[used][0] = p.displacements[i], sorted[used++][1] = i;
    qsort(sorted, (size_t)used, sizeof *sorted, weft_compare_starts_);
    for (int i = 1; i < used && !clash; i++)
        if (sorted[i][0] - sorted[i - 1][0] < p.counts[sorted[i - 1][1]]) clash = i;
    int a = clash ? sorted[clash - 1][1] : 0, b = clash ? sorted[clash][1] : 0;
    free(sorted);
    if (!clash) return MPI_SUCCESS;
    return weft_fail_(comm, MPI_ERR_BUFFER, "part %d (%d items from %d) overlaps part %d (%d items from %d)",
                      a, p.counts[a], p.displacements[a], b, p.counts[b], p.displacements[b]);
}

static inline int weft_check_parts_(weft_partition p, int ranks, bool written, MPI_Comm comm) {
    if (p.parts != ranks || !p.counts || !p.displacements)
        return weft_fail_(comm, MPI_ERR_COUNT,
                          "the partition has %d parts, but needs one for each of %d ranks",
                          p.counts && p.displacements ? p.parts : 0, ranks);
    WEFT_TRY_(weft_check_(p.buffer, comm));
    bool ascending = true;
    MPI_Count end = 0;
    for (int i = 0; i < ranks; i++) {
        int count = p.counts[i], start = p.displacements[i];
        if (count == 0) continue;
        if (count < 0 || start < 0 || (MPI_Count)start + count > p.buffer.count)
            return weft_fail_(comm, MPI_ERR_BUFFER, "part %d is %d items from %d, but the buffer has %lld", i,
                              count, start, (long long)p.buffer.count);
        ascending = ascending && start >= end;
        end = (MPI_Count)start + count;
    }
    return written && !ascending ? weft_check_overlap_(p, comm) : MPI_SUCCESS;
}

/* The v forms count in int. */
static inline int weft_check_part_(weft_buffer buffer, MPI_Comm comm) {
    if (buffer.count >= 0 && buffer.count <= INT_MAX) return weft_check_(buffer, comm);
    return weft_fail_(comm, MPI_ERR_COUNT, "the buffer has %lld items, but a part has 0 to %d",
                      (long long)buffer.count, INT_MAX);
}

/* Whether this rank has the root's buffer, and whether it has a buffer of its own to send or receive. */
static inline bool weft_is_root_(weft_team_ team, int root) {
    return root == (team.is_inter ? MPI_ROOT : team.rank);
}
static inline bool weft_is_member_(int root) { return root != MPI_ROOT && root != MPI_PROC_NULL; }

/* Stands for the root in the collectives where every rank has the whole. */
enum { WEFT_EVERY_RANK_ = INT_MAX };

/* Checks a gather (`sends` is true) or a scatter between a rank's `own` buffer and equal shares of the
 * `whole`. */
static inline int weft_check_shares_(weft_buffer own, bool sends, weft_buffer whole, int root, MPI_Comm comm,
                                     MPI_Count *share) {
    weft_team_ team;
    *share = 0;
    WEFT_TRY_(weft_team_of_(comm, &team));
    if (weft_is_member_(root)) WEFT_TRY_(weft_check_(own, comm));
    if (root != WEFT_EVERY_RANK_ && !weft_is_root_(team, root)) return MPI_SUCCESS;
    WEFT_TRY_(weft_share_(whole, team.peers, comm, share));
    if (team.is_inter) return MPI_SUCCESS;
    return sends ? weft_check_match_(own, own.count, whole, *share, comm)
                 : weft_check_match_(whole, *share, own, own.count, comm);
}

/* The same for the parts of a partition. */
static inline int weft_check_v_(weft_buffer own, bool sends, weft_partition whole, int root, MPI_Comm comm) {
    weft_team_ team;
    WEFT_TRY_(weft_team_of_(comm, &team));
    if (weft_is_member_(root)) WEFT_TRY_(weft_check_part_(own, comm));
    if (root != WEFT_EVERY_RANK_ && !weft_is_root_(team, root)) return MPI_SUCCESS;
    WEFT_TRY_(weft_check_parts_(whole, team.peers, sends, comm));
    if (team.is_inter) return MPI_SUCCESS;
    int part = whole.counts[team.rank];
    return sends ? weft_check_match_(own, own.count, whole.buffer, part, comm)
                 : weft_check_match_(whole.buffer, part, own, own.count, comm);
}

/* MPI takes one datatype for both buffers, so they must agree; `send` must have `sent` items. */
static inline int weft_check_reduce_(weft_buffer send, MPI_Count sent, weft_buffer recv, MPI_Comm comm) {
    WEFT_TRY_(weft_check_(recv, comm));
    if (send.data == MPI_IN_PLACE) return MPI_SUCCESS;
    if (send.datatype != recv.datatype &&
        (send.is_view || recv.is_view || !weft_same_(send.element, recv.element)))
        return weft_fail_(comm, MPI_ERR_TYPE,
                          "a reduction's send and receive buffers must have one datatype");
    if (send.count == sent) return weft_check_(send, comm);
    return weft_fail_(comm, MPI_ERR_COUNT, "the send buffer has %lld items, but this reduction takes %lld",
                      (long long)send.count, (long long)sent);
}

#endif
