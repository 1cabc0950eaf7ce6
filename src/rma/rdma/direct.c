#include "rma/rdma/direct.h"

#include "p2p/peer.h"

int direct_expose(struct win *win, struct team *team) {
    const struct target *self = win_self(win);
    struct remote_key key = {0};
    if (!self->exposure->has_gpu_memory)
        win->remote->exposed = MAIN_VCI->remote->ops->expose(self->base, self->size, true, &key);
    return coll_allgather_bytes(&key, sizeof key, win->remote->keys, team);
}

void direct_conceal(struct win_remote *remote) {
    if (remote->exposed) MAIN_VCI->remote->ops->conceal(remote->exposed);
    remote->exposed = NULL;
}

int direct_try(struct rma_channel *channel, const struct access *access, int64_t bytes, bool *is_started) {
    const struct buffer *here = access->origin ? access->origin : access->result;
    const struct remote_key *key = &channel->win->remote->keys[channel->rank];
    int64_t offset = (intptr_t)buffer_start(&access->there);
    if (bytes == 0 || !buffer_is_contiguous_host(here) || bytes > key->bytes - offset) return MPI_SUCCESS;
    TRY(batch_await_room(channel));
    if (channel->open || channel->sent > 0) return MPI_SUCCESS;

    enum rdma_direction direction = access->origin ? RDMA_WRITE : RDMA_READ;
    struct endpoint *endpoint = &team_peer(&channel->win->comm->team, channel->rank)->endpoint;
    struct batch *batch = batch_create_direct(channel);
    if (!batch) return fail_no_memory("a one-sided operation");
    struct zero_copy_buffer buffer = {buffer_start(here), bytes, {batch_end_direct, batch}};
    *is_started = endpoint_ops(endpoint)->start_rdma(endpoint, direction, &buffer, key, offset);
    if (*is_started)
        batch_add_direct(batch, direction == RDMA_READ || bytes > RDMA_STAGED_BYTES);
    else
        free(batch);
    return MPI_SUCCESS;
}
