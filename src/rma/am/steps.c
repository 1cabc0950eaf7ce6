/* Cuts an operation on a remote target into steps. Each stands alone, so other threads' may come between. */
#include "rma/rdma/direct.h"

/* Above this, two copies cost more than a message of its own. */
enum { BULK_BYTES = 24 * KIB };

/* MPI_Win_lock_all asks only the remote ranks that are used, and the operations follow without waiting. */
static int lock_on_use(struct rma_channel *channel) {
    struct batch_step step = {.kind = STEP_LOCK_SHARED};
    TRY(batch_reserve(channel, &step));
    if (!list_is_empty(&channel->locked)) return MPI_SUCCESS;
    list_append(&channel->win->remote->locked, &channel->locked);
    batch_add(channel, &step, NULL, 0);
    return MPI_SUCCESS;
}

/* Says where the next step's bytes lie: as many whole elements from `offset` on as one step can take. */
static void step_place(struct batch_step *step, const struct buffer *there, int64_t offset, int64_t left,
                       struct series *list) {
    int64_t width = basics[step->element].width;
    step->bytes = left <= STEP_BYTES ? left : STEP_BYTES - STEP_BYTES % width;
    step->offset =
        (intptr_t)(buffer_is_contiguous_host(there) ? address_add(buffer_start(there), offset) : there->base);
    if (buffer_is_contiguous_host(there)) return;
    step->series_count = series_list(there, offset, &step->bytes, list, STEP_SERIES);
    if (step->bytes == left || step->bytes % width == 0) return;
    step->bytes -= step->bytes % width;
    step->series_count = series_list(there, offset, &step->bytes, list, STEP_SERIES);
}

/* For the target's packed bytes [offset, end). */
static int send_steps(struct rma_channel *channel, const struct access *access, struct batch_step step,
                      int64_t offset, int64_t end) {
    struct series list[STEP_SERIES];
    for (; offset < end; offset += step.bytes) {
        step_place(&step, &access->there, offset, end - offset, list);
        TRY(batch_reserve(channel, &step));
        char *next = batch_add(channel, &step, access->result, offset);
        if (step.series_count) next = mempcpy(next, list, step.series_count * sizeof *list);
        if (step.flags & STEP_COMPARES) memset(next, 0, wire_padded(step.bytes));
        if (step.flags & STEP_CHANGES) buffer_pack(access->origin, offset, step.bytes, next);
        if (step.flags & STEP_COMPARES) memcpy(next + wire_padded(step.bytes), access->compare, step.bytes);
    }
    return MPI_SUCCESS;
}

static int send_bulk(struct rma_channel *channel, const struct access *access, int64_t bytes) {
    struct batch_step step = {.flags = STEP_IS_BULK | (access->origin ? STEP_CHANGES : STEP_FETCHES),
                              .offset = (intptr_t)buffer_start(&access->there),
                              .bytes = bytes};
    TRY(batch_reserve(channel, &step));
    batch_send_with(channel, &step, access->origin ? access->origin : access->result);
    return MPI_SUCCESS;
}

int remote_perform(const struct access *access) {
    struct rma_channel *channel = access->win->targets[access->rank].channel;
    const struct buffer *there = &access->there;
    if (access->win->remote->locks_on_use && list_is_empty(&channel->locked)) TRY(lock_on_use(channel));
    int64_t changed = access->origin ? buffer_bytes(access->origin) : 0;
    int64_t total = access->result ? buffer_bytes(there) : changed;
    bool is_plain = !access->is_atomic && buffer_is_contiguous_host(there), is_started = false;
    if (is_plain && access->win->remote->keys) TRY(direct_try(channel, access, total, &is_started));
    if (is_started) return MPI_SUCCESS;
    if (is_plain && total > BULK_BYTES) return send_bulk(channel, access, total);

    /* Whatever lies beyond the origin's data is only fetched. */
    struct batch_step reading = {
        .flags = (access->result ? STEP_FETCHES : 0) | (access->is_atomic ? STEP_IS_ATOMIC : 0),
        .element = (access->is_atomic ? there->type->element : type_byte->basic)->number};
    struct batch_step changing = reading;
    changing.flags |= STEP_CHANGES | (access->compare ? STEP_COMPARES : 0);
    changing.reduction = access->op->reduction;
    TRY(send_steps(channel, access, changing, 0, changed));
    return send_steps(channel, access, reading, changed, total);
}
