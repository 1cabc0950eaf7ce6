/* Each collective's arguments, put in the form that collective_run takes. */
#include "coll/collective.h"

/* Only a certain overlap is refused: two buffers whose data starts at one address. */
static inline int check_apart(const struct buffer *send, const struct buffer *receive) {
    if (likely(send->base == MPI_IN_PLACE || buffer_start(send) != buffer_start(receive)) ||
        buffer_bytes(send) == 0 || buffer_bytes(receive) == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_BUFFER,
                "sendbuf and recvbuf overlap, but must not; use MPI_IN_PLACE for one of them");
}

int coll_bcast(const struct buffer *data, int root, struct team *team, const struct coll_form *form) {
    struct collective call = {.kind = KIND_BCAST, .root = root};
    if (root != MPI_PROC_NULL) {
        call.receive = data;
        call.bytes = buffer_bytes(data);
    }
    return collective_run(&call, team, form);
}

/* A gather or a scatter, between the root's `blocks` and everyone's `own`. */
static int run_rooted(enum collective_kind kind, const struct buffer *own, const struct blocks *blocks,
                      int root, struct team *team, const struct coll_form *form) {
    if (!coll_is_root(team, root)) blocks = NULL;
    if (root < 0 || own->base == MPI_IN_PLACE) own = NULL;
    if (own && blocks) TRY(check_apart(own, BLOCK(blocks, root)));
    struct collective call = {.kind = kind, .root = root, .bytes = BYTES_DIFFER};
    if (kind == KIND_GATHER || kind == KIND_SCATTER)
        call.bytes = blocks ? block_bytes(blocks, 0) : own ? buffer_bytes(own) : 0;
    bool gathers = kind == KIND_GATHER || kind == KIND_GATHERV;
    *(gathers ? &call.send : &call.receive) = own;
    *(gathers ? &call.receive_blocks : &call.send_blocks) = blocks;
    return collective_run(&call, team, form);
}

int coll_gather(const struct buffer *send, const struct blocks *receive, int root, struct team *team,
                const struct coll_form *form) {
    return run_rooted(KIND_GATHER, send, receive, root, team, form);
}

int coll_gatherv(const struct buffer *send, const struct blocks *receive, int root, struct team *team,
                 const struct coll_form *form) {
    return run_rooted(KIND_GATHERV, send, receive, root, team, form);
}

int coll_scatter(const struct blocks *send, const struct buffer *receive, int root, struct team *team,
                 const struct coll_form *form) {
    return run_rooted(KIND_SCATTER, receive, send, root, team, form);
}

int coll_scatterv(const struct blocks *send, const struct buffer *receive, int root, struct team *team,
                  const struct coll_form *form) {
    return run_rooted(KIND_SCATTERV, receive, send, root, team, form);
}

static int64_t largest_block(const struct blocks *blocks, int count) {
    int64_t largest = block_count(blocks, 0);
    for (int i = 1; blocks_vary(blocks) && i < count; i++) largest = max64(largest, block_count(blocks, i));
    return largest * blocks->type->size;
}

int coll_allgather(const struct buffer *send, const struct blocks *receive, struct team *team,
                   const struct coll_form *form) {
    struct buffer own;
    if (!team->local) {
        own = block_at(receive, team->rank);
        TRY(check_apart(send, &own));
        if (send->base == MPI_IN_PLACE) send = &own;
    }
    struct collective call = {.kind = KIND_ALLGATHER,
                              .root = NO_ROOT,
                              .bytes = largest_block(receive, team->size),
                              .send = send,
                              .receive_blocks = receive};
    return collective_run(&call, team, form);
}

/* Another thread may free the handles of a w form during a wait, so all steps take their types at the start.
 */
static int run_exchange(const struct collective *call, struct team *team, const struct coll_form *form) {
    if (!call->receive_blocks->types || form->mode != COLL_BLOCKING) return collective_run(call, team, form);
    struct request *request;
    TRY(collective_run(call, team, COLL_LATER(&request)));
    return request_wait(request, NULL);
}

int coll_alltoall(const struct blocks *send, const struct blocks *receive, struct team *team,
                  const struct coll_form *form) {
    if (send->base == MPI_IN_PLACE)
        send = receive;
    else if (!team->local)
        TRY(check_apart(BLOCK(send, team->rank), BLOCK(receive, team->rank)));
    struct collective call = {.kind = KIND_ALLTOALL,
                              .root = NO_ROOT,
                              .bytes = blocks_vary(receive) ? BYTES_DIFFER : block_bytes(receive, 0),
                              .send_blocks = send,
                              .receive_blocks = receive};
    return run_exchange(&call, team, form);
}

static inline int run_reduction(enum collective_kind kind, const void *send, const struct buffer *receive,
                                struct op *op, int root, struct team *team, const struct coll_form *form) {
    struct buffer input = *BUFFER(send == MPI_IN_PLACE ? receive->base : send, receive->count, receive->type);
    if (unlikely(send == receive->base) && (root == NO_ROOT || (root == team->rank && !team->local)))
        TRY(check_apart(&input, receive));
    struct collective call = {.kind = kind,
                              .root = root,
                              .bytes = buffer_bytes(receive),
                              .op = op,
                              .send = &input,
                              .receive = receive};
    return collective_run(&call, team, form);
}

int coll_reduce(const void *send, const struct buffer *receive, struct op *op, int root, struct team *team,
                const struct coll_form *form) {
    if (root == MPI_PROC_NULL)
        return collective_run(&(struct collective){.kind = KIND_REDUCE, .root = root}, team, form);
    return run_reduction(KIND_REDUCE, send, receive, op, root, team, form);
}

int coll_allreduce(const void *send, const struct buffer *receive, struct op *op, struct team *team,
                   const struct coll_form *form) {
    return run_reduction(KIND_ALLREDUCE, send, receive, op, NO_ROOT, team, form);
}

int coll_scan(const void *send, const struct buffer *receive, struct op *op, struct team *team,
              const struct coll_form *form) {
    return run_reduction(KIND_SCAN, send, receive, op, NO_ROOT, team, form);
}

int coll_exscan(const void *send, const struct buffer *receive, struct op *op, struct team *team,
                const struct coll_form *form) {
    return run_reduction(KIND_EXSCAN, send, receive, op, NO_ROOT, team, form);
}

int64_t coll_total_count(const struct blocks *blocks, const struct team *team) {
    int64_t total = 0;
    for (int i = 0; i < coll_local_size(team); i++)
        if (__builtin_add_overflow(total, block_count(blocks, i), &total)) return INT64_MAX;
    return total;
}

int coll_reduce_scatter(const struct blocks *send, void *receive, struct op *op, struct team *team,
                        const struct coll_form *form) {
    struct buffer input = {send->base, coll_total_count(send, team), send->type, send->kind};
    struct buffer output = *BUFFER(receive, block_count(send, team->rank), send->type);
    TRY(check_apart(&input, &output));
    if (input.base == MPI_IN_PLACE) input = (struct buffer){receive, input.count, input.type, output.kind};
    struct collective call = {.kind = KIND_REDUCE_SCATTER,
                              .root = NO_ROOT,
                              .bytes = largest_block(send, coll_local_size(team)),
                              .op = op,
                              .send = &input,
                              .receive = &output,
                              .send_blocks = send};
    return collective_run(&call, team, form);
}

int coll_neighbour_allgather(const struct buffer *send, const struct blocks *receive,
                             const struct neighbours *neighbours, struct team *team,
                             const struct coll_form *form) {
    struct collective call = {
        KIND_NEIGHBOUR_ALLGATHER, NO_ROOT, BYTES_DIFFER, .send = send, .receive_blocks = receive,
        .neighbours = neighbours};
    return collective_run(&call, team, form);
}

int coll_neighbour_alltoall(const struct blocks *send, const struct blocks *receive,
                            const struct neighbours *neighbours, struct team *team,
                            const struct coll_form *form) {
    struct collective call = {
        KIND_NEIGHBOUR_ALLTOALL, NO_ROOT, BYTES_DIFFER, .send_blocks = send, .receive_blocks = receive,
        .neighbours = neighbours};
    return run_exchange(&call, team, form);
}
