#include "entry/collective.h"

#include <inttypes.h>

#include "coll/collective.h"

int check_neighbours(const char *name, const struct comm *comm) {
    if (comm_neighbours(comm)) return MPI_SUCCESS;
    return fail(MPI_ERR_TOPOLOGY,
                "%s has no topology; make one with MPI_Cart_create or MPI_Dist_graph_create", name);
}

/* Displacements may lead from a base that is not in GPU memory to blocks that are. That kind serves the
 * host's blocks too. */
static NOINLINE void find_gpu_blocks(struct blocks *blocks, int count) {
    for (int i = 0; i < count && !blocks->kind; i++) {
        struct buffer block = block_at(blocks, i);
        if (block.count > 0 && buffer_kind(block.base, block.type) == &gpu_memory) blocks->kind = &gpu_memory;
    }
}

/* Also settles their kind. */
static int check_blocks(const char *name, struct blocks *blocks, int count) {
    if (unlikely(memory_has_driver) && !blocks->types) find_gpu_blocks(blocks, count);
    for (int i = 0; i < count; i++) {
        struct buffer block = block_at(blocks, i);
        /* The datatype of an empty block may be anything, even null. */
        if (!block.type)
            return fail(MPI_ERR_TYPE,
                        "block %d of %s has a count of %" PRId64 ", but its datatype is MPI_DATATYPE_NULL", i,
                        name, block.count);
        if (!block.type->committed) return fail_uncommitted("the datatype of a block", block.type);
        /* A displacement must not disguise a buffer that is none. */
        if (blocks->base == MPI_IN_PLACE || is_near_null((uintptr_t)block.base)) block.base = blocks->base;
        TRY(check_buffer(name, block.base, block.count, block.type));
    }
    return MPI_SUCCESS;
}

int entry_gatherv(const struct buffer *send, struct blocks *receive, int root, struct team *team,
                  const struct coll_form *form) {
    if (coll_is_root(team, root)) TRY(check_blocks("recvbuf", receive, team->size));
    return coll_gatherv(send, receive, root, team, form);
}

int entry_scatterv(struct blocks *send, const struct buffer *receive, int root, struct team *team,
                   const struct coll_form *form) {
    if (coll_is_root(team, root)) TRY(check_blocks("sendbuf", send, team->size));
    return coll_scatterv(send, receive, root, team, form);
}

int entry_allgatherv(const struct buffer *send, struct blocks *receive, struct team *team,
                     const struct coll_form *form) {
    TRY(check_blocks("recvbuf", receive, team->size));
    return coll_allgather(send, receive, team, form);
}

int entry_alltoallv(struct blocks *send, struct blocks *receive, struct team *team,
                    const struct coll_form *form) {
    if (is_given(send->base, team)) TRY(check_blocks("sendbuf", send, team->size));
    TRY(check_blocks("recvbuf", receive, team->size));
    return coll_alltoall(send, receive, team, form);
}

int entry_reduce_scatter(const struct blocks *send, void *receive, struct op *op, struct team *team,
                         const struct coll_form *form) {
    int64_t total = coll_total_count(send, team);
    bool given = is_given(send->base, team);
    if (given) TRY(check_buffer("sendbuf", send->base, total, send->type));
    TRY(check_buffer("recvbuf", receive, given ? block_count(send, team->rank) : total, send->type));
    return coll_reduce_scatter(send, receive, op, team, form);
}

int entry_neighbour_allgatherv(const struct buffer *send, struct blocks *receive, struct comm *comm,
                               const struct coll_form *form) {
    TRY(check_blocks("recvbuf", receive, source_count(comm)));
    return coll_neighbour_allgather(send, receive, comm_neighbours(comm), &comm->team, form);
}

int entry_neighbour_alltoallv(struct blocks *send, struct blocks *receive, struct comm *comm,
                              const struct coll_form *form) {
    TRY(check_blocks("sendbuf", send, destination_count(comm)));
    TRY(check_blocks("recvbuf", receive, source_count(comm)));
    return coll_neighbour_alltoall(send, receive, comm_neighbours(comm), &comm->team, form);
}
