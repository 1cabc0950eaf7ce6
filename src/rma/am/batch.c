/* The origin's side: filling batches, sending them, and taking in their replies. */
#include <inttypes.h>

#include "p2p/p2p.h"
#include "rma/am/remote.h"

/* Unanswered batches: sent to one target, and in the whole window. */
enum { MOST_SENT = 16, MOST_BATCHES = 128 };

/* Where fetched data goes. The type is a reference. */
struct landing {
    struct buffer result;
    int64_t offset, bytes;
};

struct batch {
    struct task task; /* sends it, and runs again when all of its messages are done */
    struct rma_channel *channel;
    struct list in_channel, in_window;
    uint64_t serial;
    bool is_direct; /* it stands for an access by RDMA, and has no messages */
    enum { BATCH_OPEN, BATCH_HELD /* open, and waiting for room */, BATCH_SENT, BATCH_ANSWERED } phase;

    char *bytes; /* the batch, and once it is sent the reply behind it */
    int64_t size, reply_size, room;
    struct landing *landings;
    int landing_count, landing_room;

    struct request *send, *reply, *bulk;
    struct request *waiters;      /* the program's, chained by `state` */
    struct memory_use memory_use; /* of the program's buffers, while the batch still needs them */
};

/* ---- Messages ---- */

/* The other end already waits for this message, so there is no way to go on without memory. */
static struct request *await_started(int error, struct request *request, struct task *task) {
    if (error == MPI_ERR_NO_MEM)
        boot_abort(EXIT_FAILURE, "no memory is left for a one-sided operation between nodes");
    if (error) return NULL;
    task_await(task, request);
    return request;
}

struct request *remote_send(struct rma_channel *channel, const struct buffer *data, int tag,
                            struct task *task) {
    struct request *request = NULL;
    int error = send_start(data, channel->rank, tag, &channel->win->comm->team, SEND_STANDARD, &request);
    return await_started(error, request, task);
}

struct request *remote_receive(struct rma_channel *channel, const struct buffer *data, int tag,
                               struct task *task) {
    struct request *request = NULL;
    int error = recv_start(data, channel->rank, tag, &channel->win->comm->team, &request);
    return await_started(error, request, task);
}

static void batch_send(struct batch *batch, const struct batch_step *bulk, const struct buffer *data) {
    struct rma_channel *channel = batch->channel;
    struct task *task = &batch->task;
    if (batch->phase == BATCH_OPEN) list_remove(&task->link);
    batch->phase = BATCH_SENT;
    channel->open = NULL;
    channel->sent++;
    *(struct batch_head *)(void *)batch->bytes = (struct batch_head){batch->reply_size};
    batch->send = remote_send(channel, BYTES(batch->bytes, batch->size), TAG_BATCH, task);
    batch->reply =
        remote_receive(channel, BYTES(batch->bytes + batch->size, batch->reply_size), TAG_REPLY, task);
    if (bulk)
        batch->bulk = bulk->flags & STEP_FETCHES ? remote_receive(channel, data, TAG_BULK_GET, task)
                                                 : remote_send(channel, data, TAG_BULK_PUT, task);
    if (task->awaited == 0) task_schedule(MAIN_VCI, task);
}

void rma_channel_push(struct rma_channel *channel) {
    if (channel->open && channel->sent < MOST_SENT) batch_send(channel->open, NULL, NULL);
}

/* ---- Replies ---- */

static int check_refusal(const struct rma_channel *channel, const struct refusal *refusal) {
    const struct win *win = channel->win;
    if (likely(refusal->reason == REFUSED_NOTHING)) return MPI_SUCCESS;
    if (refusal->reason == REFUSED_DEATH) return fail_holder_dead(win, channel->rank);
    if (refusal->reason == REFUSED_GPU)
        return fail_gpu_at_target((int)refusal->start, channel->rank, win_label(win));
    if (refusal->reason == REFUSED_RANGE && win->flavour == MPI_WIN_FLAVOR_DYNAMIC)
        return fail_not_attached(win, channel->rank, refusal->start, refusal->bytes);
    if (refusal->reason == REFUSED_RANGE)
        return fail(MPI_ERR_RMA_RANGE, "rank %d has no %" PRId64 " bytes at offset %" PRId64 " in %s",
                    channel->rank, refusal->bytes, refusal->start, win_label(win));
    return fail(MPI_ERR_INTERN,
                "rank %d of %s could not read this rank's operations; is it the same library?", channel->rank,
                win_label(win));
}

static int take_reply(const struct batch *batch) {
    const struct rma_channel *channel = batch->channel;
    const struct request *messages[] = {batch->send, batch->reply};
    for (size_t i = 0; i < LENGTH(messages); i++) {
        if (!messages[i] || messages[i]->error) TRY(win_check_alive(channel->win, channel->rank));
        if (!messages[i] || messages[i]->error)
            return fail(MPI_ERR_OTHER, "rank %d of %s did not answer", channel->rank,
                        win_label(channel->win));
    }
    if (batch->reply->bytes != batch->reply_size)
        return check_refusal(channel, &(struct refusal){.reason = REFUSED_MALFORMED});
    const struct refusal *refusal = (const void *)(batch->bytes + batch->size);
    const int64_t *next = (const int64_t *)(refusal + 1);
    for (int i = 0; i < batch->landing_count; i++) {
        const struct landing *landing = &batch->landings[i];
        if (*next++) buffer_unpack(&landing->result, landing->offset, landing->bytes, next);
        next += wire_padded(landing->bytes) / sizeof *next;
    }
    TRY(check_refusal(channel, refusal));
    TRY(memory_use_check(&batch->memory_use));
    if (!batch->bulk || !batch->bulk->error) return MPI_SUCCESS;
    return fail(batch->bulk->error, "%s", batch->bulk->error_detail ? batch->bulk->error_detail : "");
}

static void batch_retire(struct batch *batch) {
    struct rma_channel *channel = batch->channel;
    if (!batch->is_direct) rma_channel_note(channel, take_reply(batch));
    for (struct request *request; (request = batch->waiters);) {
        batch->waiters = request->state;
        request_complete(request, rma_channel_report(channel));
    }
    list_remove(&batch->in_channel);
    list_remove(&batch->in_window);
    channel->sent -= !batch->is_direct;
    channel->win->remote->batch_count--;
    for (int i = 0; i < batch->landing_count; i++) object_release(batch->landings[i].result.type);
    struct request *messages[] = {batch->send, batch->reply, batch->bulk};
    for (size_t i = 0; i < LENGTH(messages); i++)
        if (messages[i]) request_release(messages[i]);
    free(batch->landings);
    free(batch->bytes);
    free(batch);
}

static struct batch *oldest_batch(struct win_remote *remote, struct rma_channel *channel) {
    if (channel)
        return list_is_empty(&channel->batches)
                   ? NULL
                   : CONTAINER_OF(channel->batches.next, struct batch, in_channel);
    return list_is_empty(&remote->batches) ? NULL
                                           : CONTAINER_OF(remote->batches.next, struct batch, in_window);
}

/* Batches retire in order, so that one serial says how far a channel has come. */
static bool batch_run(struct task *task) {
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    struct rma_channel *channel = batch->channel;
    batch->phase = batch->phase == BATCH_OPEN ? BATCH_HELD : BATCH_ANSWERED;
    while ((batch = oldest_batch(NULL, channel)) && batch->phase == BATCH_ANSWERED) batch_retire(batch);
    rma_channel_push(channel);
    vci_notify(MAIN_VCI);
    return true;
}

int batches_await(struct win *win, struct rma_channel *channel, uint64_t serial) {
    struct awaited awaited = {.win = win, .what = "a lock or an answer"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    for (struct batch *oldest; (oldest = oldest_batch(win->remote, channel)) && oldest->serial <= serial;) {
        awaited.rank = oldest->channel->rank;
        TRY(progress_wait(MAIN_VCI, &wait));
    }
    return MPI_SUCCESS;
}

void batches_complete(struct rma_channel *channel, struct request *request) {
    rma_channel_push(channel);
    for (struct list *link = channel->batches.prev; link != &channel->batches; link = link->prev) {
        struct batch *batch = CONTAINER_OF(link, struct batch, in_channel);
        if (batch->serial != channel->last[FLUSH_AT_ORIGIN]) continue;
        request->state = batch->waiters;
        batch->waiters = request;
        return;
    }
    request_complete(request, MPI_SUCCESS);
}

/* ---- Filling ---- */

static void batch_enlist(struct batch *batch) {
    struct rma_channel *channel = batch->channel;
    struct win_remote *remote = channel->win->remote;
    batch->serial = channel->last[FLUSH_AT_TARGET] = ++remote->last[FLUSH_AT_TARGET];
    list_append(&channel->batches, &batch->in_channel);
    list_append(&remote->batches, &batch->in_window);
    remote->batch_count++;
}

static void batch_note_buffer_in_use(const struct batch *batch) {
    struct win_remote *remote = batch->channel->win->remote;
    batch->channel->last[FLUSH_AT_ORIGIN] = batch->serial;
    if (batch->serial > remote->last[FLUSH_AT_ORIGIN]) remote->last[FLUSH_AT_ORIGIN] = batch->serial;
}

static int batch_open(struct rma_channel *channel) {
    enum { FIRST_ROOM = 256 };
    struct batch *batch = malloc(sizeof *batch);
    char *bytes = malloc(FIRST_ROOM);
    if (!batch || !bytes) {
        free(batch);
        free(bytes);
        return fail_no_memory("a one-sided operation");
    }
    *batch = (struct batch){.task = {.run = batch_run, .suits_any_thread = true},
                            .channel = channel,
                            .bytes = bytes,
                            .size = sizeof(struct batch_head),
                            .reply_size = sizeof(struct refusal),
                            .room = FIRST_ROOM};
    batch_enlist(batch);
    channel->open = batch;
    task_schedule(MAIN_VCI, &batch->task);
    return MPI_SUCCESS;
}

static int batch_grow(struct batch *batch, const struct batch_step *step) {
    int64_t needed = batch->size + batch->reply_size + step_size(step) + step_reply_size(step);
    if (needed > batch->room) {
        int64_t room = max64(needed, min64(4 * batch->room, 2 * BATCH_BYTES));
        char *bytes = realloc(batch->bytes, room);
        if (!bytes) return fail_no_memory("a one-sided operation");
        batch->bytes = bytes;
        batch->room = room;
    }
    if (step_reply_size(step) == 0 || batch->landing_count < batch->landing_room) return MPI_SUCCESS;
    struct landing *landings = realloc(batch->landings, (4 * batch->landing_room + 1) * sizeof *landings);
    if (!landings) return fail_no_memory("a one-sided operation");
    batch->landings = landings;
    batch->landing_room = 4 * batch->landing_room + 1;
    return MPI_SUCCESS;
}

/* A bulk step must leave at once, because messages of data are matched with their steps by their order. */
static bool has_room(struct rma_channel *channel, const struct batch_step *step) {
    const struct batch *open = channel->open;
    if (open && (open->size + step_size(step) > BATCH_BYTES ||
                 open->reply_size + step_reply_size(step) > BATCH_BYTES)) {
        rma_channel_push(channel);
        if (channel->open) return false;
    }
    if (step->flags & STEP_IS_BULK && channel->sent == MOST_SENT) return false;
    return channel->open || channel->win->remote->batch_count < MOST_BATCHES;
}

int batch_reserve(struct rma_channel *channel, const struct batch_step *step) {
    struct awaited awaited = {channel->win, channel->rank, "a lock or an answer"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    while (unlikely(!has_room(channel, step))) TRY(progress_wait(MAIN_VCI, &wait));
    if (!channel->open) TRY(batch_open(channel));
    return batch_grow(channel->open, step);
}

char *batch_add(struct rma_channel *channel, const struct batch_step *step, const struct buffer *result,
                int64_t offset) {
    struct batch *batch = channel->open;
    char *place = batch->bytes + batch->size;
    batch->size += step_size(step);
    batch->reply_size += step_reply_size(step);
    /* The padding would otherwise send whatever the heap held. */
    memset(batch->bytes + batch->size - sizeof(int64_t), 0, sizeof(int64_t));
    memcpy(place, step, sizeof *step);
    if (step->flags & (STEP_FETCHES | STEP_IS_BULK)) {
        batch_note_buffer_in_use(batch);
        if (unlikely(memory_has_driver) && !batch->memory_use.since) batch->memory_use = memory_use_any();
    }
    if (step_reply_size(step) > 0) {
        batch->landings[batch->landing_count++] = (struct landing){*result, offset, step->bytes};
        object_retain(result->type);
    }
    return place + sizeof *step;
}

void batch_send_with(struct rma_channel *channel, const struct batch_step *step, const struct buffer *data) {
    batch_add(channel, step, NULL, 0);
    batch_send(channel->open, step, data);
}

/* ---- In place of an access by RDMA ---- */

int batch_await_room(struct rma_channel *channel) {
    struct awaited awaited = {channel->win, channel->rank, "a lock or an answer"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    while (!channel->open && channel->win->remote->batch_count >= MOST_BATCHES)
        TRY(progress_wait(MAIN_VCI, &wait));
    return MPI_SUCCESS;
}

struct batch *batch_create_direct(struct rma_channel *channel) {
    struct batch *batch = malloc(sizeof *batch);
    if (batch)
        *batch = (struct batch){.task = {.run = batch_run, .suits_any_thread = true},
                                .channel = channel,
                                .is_direct = true,
                                .phase = BATCH_SENT};
    return batch;
}

void batch_add_direct(struct batch *batch, bool needs_buffer) {
    batch_enlist(batch);
    batch->channel->last_direct = batch->serial;
    if (needs_buffer) batch_note_buffer_in_use(batch);
}

void batch_end_direct(void *batch) { task_schedule(MAIN_VCI, &((struct batch *)batch)->task); }
