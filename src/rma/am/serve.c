/* The target's side of the active messages. One origin's batches are carried out in order and answered in
 * order, but the next may begin while the bulk data of the last is still on its way.
 *
 * Nothing that a batch says is trusted: its form is checked on arrival, and each run of bytes before it is
 * touched. */
#include "p2p/p2p.h"
#include "rma/am/remote.h"

/* While so many replies wait for room, no more batches are taken in. */
enum { MOST_REPLIES = 128 };

struct received_batch {
    struct task task; /* tries again for a lock, or runs once the bulk data has moved or the reply has left */
    struct rma_channel *channel;
    struct list link;
    bool is_parked; /* it waits for its task */
    bool is_answered;
    struct lock_request lock_request;
    int64_t lock_wanted_since;
    struct request *message; /* the bulk data, and then the reply */
    struct memory_use bulk_use;

    const char *next, *end; /* the steps that are left */
    char *reply_next;
    int64_t reply_size;
    struct refusal refusal[]; /* begins the reply, behind which is the batch */
};

static void refuse(struct received_batch *received, struct refusal refusal) {
    if (received->refusal->reason == REFUSED_NOTHING) *received->refusal = refusal;
}

static void note_gpu_result(struct received_batch *received, int result) {
    if (unlikely(result)) refuse(received, (struct refusal){REFUSED_GPU, .start = result});
}

static const struct series *step_series(const struct batch_step *step) {
    return (const struct series *)(step + 1);
}

/* ---- Checks ---- */

static bool is_update_sound(const struct batch_step *step) {
    const struct op *op = rma_reduction_op(step->reduction);
    if (!op || step->element >= BASIC_TYPES) return false;
    return op == op_replace || (op->kernels[step->element] && step->bytes % basics[step->element].width == 0);
}

static bool is_step_sound(const struct batch_step *step, int64_t left) {
    if (left < (int64_t)sizeof *step || step->kind >= STEP_KINDS) return false;
    if (step->kind != STEP_ACCESS) return step->flags == 0 && step->series_count == 0;
    if (step->flags & STEP_IS_BULK)
        return left == sizeof *step && step->series_count == 0 && step->bytes > 0 &&
               (step->flags == (STEP_IS_BULK | STEP_CHANGES) || step->flags == (STEP_IS_BULK | STEP_FETCHES));
    if (step->bytes <= 0 || step->bytes > STEP_BYTES || step_size(step) > left) return false;
    if (step->flags & STEP_CHANGES ? !is_update_sound(step) : !(step->flags & STEP_FETCHES)) return false;
    int64_t listed = 0;
    for (const struct series *series = step_series(step); series < step_series(step) + step->series_count;
         series++) {
        if (series->bytes <= 0 || series->count <= 0 || listed > STEP_BYTES) return false;
        listed += (int64_t)series->bytes * series->count;
    }
    return step->series_count == 0 || listed == step->bytes;
}

/* The size of the reply, or 0 if the batch is malformed. */
static int64_t batch_check(const char *batch, int64_t size) {
    int64_t reply_size = sizeof(struct refusal), at = sizeof(struct batch_head);
    if (size < at) return 0;
    while (at < size) {
        const struct batch_step *step = (const void *)(batch + at);
        if (!is_step_sound(step, size - at)) return 0;
        reply_size += step_reply_size(step);
        at += step_size(step);
    }
    const struct batch_head *head = (const void *)batch;
    return reply_size == head->reply_bytes && reply_size <= BATCH_BYTES ? reply_size : 0;
}

static bool is_exposed(const struct win *win, int64_t start, int64_t bytes) {
    int64_t end;
    if (__builtin_add_overflow(start, bytes, &end)) return false;
    if (win->flavour == MPI_WIN_FLAVOR_DYNAMIC) return attached_covers(win_self(win), start, end);
    return start >= 0 && end <= win_self(win)->size;
}

static bool admit_run(struct received_batch *received, int64_t start, int64_t bytes) {
    if (is_exposed(received->channel->win, start, bytes)) return true;
    refuse(received, (struct refusal){REFUSED_RANGE, start, bytes});
    return false;
}

/* In a dynamic window, the runs of one series may lie in several attachments. */
static bool admit_series(struct received_batch *received, int64_t base, const struct series *series) {
    int64_t first, last, reach, span;
    if (__builtin_add_overflow(base, series->offset, &first) ||
        __builtin_mul_overflow(series->count - 1, series->stride, &reach) ||
        __builtin_add_overflow(first, reach, &last) ||
        __builtin_sub_overflow(max64(first, last), min64(first, last), &span) ||
        __builtin_add_overflow(span, series->bytes, &span))
        return admit_run(received, INT64_MAX, series->bytes);
    if (is_exposed(received->channel->win, min64(first, last), span)) return true;
    for (int i = 0; i < series->count; i++)
        if (!admit_run(received, first + i * series->stride, series->bytes)) return false;
    return true;
}

static bool admit(struct received_batch *received, const struct batch_step *step) {
    if (received->channel->is_locked_out) {
        refuse(received, (struct refusal){.reason = REFUSED_DEATH});
        return false;
    }
    for (uint32_t i = 0; i < step->series_count; i++)
        if (!admit_series(received, step->offset, &step_series(step)[i])) return false;
    return step->series_count > 0 || admit_run(received, step->offset, step->bytes);
}

/* ---- Steps ----
 *
 * Each returns false, having done nothing, if it must wait for a lock. */

/* Returns the error of a GPU's driver, or 0. */
static int move_data(const struct batch_step *step, char *base, char *before) {
    static _Alignas(CACHE_LINE) char staging[STEP_BYTES];
    const struct series whole = {.bytes = (int32_t)step->bytes, .count = 1};
    const struct series *list = step->series_count ? step_series(step) : &whole;
    int count = step->series_count ? (int)step->series_count : 1;
    char *operand = (char *)(step_series(step) + step->series_count);
    if (!(step->flags & STEP_CHANGES)) return series_move(list, count, base, before, PACK);
    struct update update = {.memory = step->series_count ? staging : base,
                            .bytes = step->bytes,
                            .op = rma_reduction_op(step->reduction),
                            .element = &basics[step->element],
                            .operand = operand,
                            .compare =
                                step->flags & STEP_COMPARES ? operand + wire_padded(step->bytes) : NULL,
                            .before = before};
    if (update.op == op_replace && !before && !update.compare)
        return series_move(list, count, base, operand, UNPACK);
    if (!step->series_count) return rma_update_apply(&update);
    int result = series_move(list, count, base, staging, PACK);
    rma_update_apply(&update);
    return result ? result : series_move(list, count, base, staging, UNPACK);
}

/* The origin has its half of the message under way, so a refused step moves no bytes but is still matched. */
static void start_bulk(struct received_batch *received, const struct batch_step *step, char *base,
                       bool is_admitted) {
    struct buffer data = {base, is_admitted ? step->bytes : 0, type_byte, NULL};
    if (unlikely(rma_has_gpu_memory) && is_admitted && memory_is_on_gpu(base)) {
        data.kind = &gpu_memory;
        received->bulk_use = memory_use_of(base, base);
    }
    received->message = step->flags & STEP_FETCHES
                            ? remote_send(received->channel, &data, TAG_BULK_GET, &received->task)
                            : remote_receive(received->channel, &data, TAG_BULK_PUT, &received->task);
    received->is_parked = received->task.awaited > 0;
}

static bool do_access(struct received_batch *received, const struct batch_step *step) {
    const struct win *win = received->channel->win;
    struct exposure *exposure = win_self(win)->exposure;
    char *base = address_add(win_self(win)->base, step->offset), *fetched = received->reply_next;
    bool is_admitted = admit(received, step), is_locked = is_admitted && step->flags & STEP_IS_ATOMIC;
    if (step->flags & STEP_IS_BULK) {
        start_bulk(received, step, base, is_admitted);
        return true;
    }
    if (is_locked && !accumulate_lock_try(win, exposure)) {
        accumulate_lock_claim(exposure, &received->lock_wanted_since);
        if (!accumulate_lock_is_orphaned(exposure)) return false;
        refuse(received, (struct refusal){.reason = REFUSED_DEATH});
        is_admitted = is_locked = false;
    }
    int64_t reply_size = step_reply_size(step), word = sizeof(int64_t);
    received->reply_next += reply_size;
    if (reply_size > 0) {
        int64_t cleared = is_admitted ? word : reply_size;
        memset(received->reply_next - cleared, 0, cleared);
        *(int64_t *)(void *)fetched = is_admitted;
    }
    if (is_admitted) note_gpu_result(received, move_data(step, base, reply_size > 0 ? fetched + word : NULL));
    if (is_locked) accumulate_lock_release(win, exposure);
    return true;
}

static bool do_lock(struct received_batch *received, uint32_t share) {
    struct rma_channel *channel = received->channel;
    struct win *win = channel->win;
    struct exposure *exposure = win_self(win)->exposure;
    if (!received->lock_request.share) received->lock_request = lock_request_open(share);
    bool has_died = win_has_lost_ranks(win),
         is_granted = lock_request_try(exposure, &received->lock_request, has_died, &channel->hold);
    if (!is_granted && !has_died && !win->remote->is_closing) return false;
    lock_request_close(win, exposure, &received->lock_request);
    if (!is_granted) refuse(received, (struct refusal){.reason = REFUSED_DEATH});
    channel->is_locked_out = !is_granted;
    return true;
}

static bool do_step(struct received_batch *received, const struct batch_step *step) {
    struct rma_channel *channel = received->channel;
    switch (step->kind) {
    case STEP_ACCESS: return do_access(received, step);
    case STEP_LOCK_SHARED: return do_lock(received, LOCK_READER);
    case STEP_LOCK_EXCLUSIVE: return do_lock(received, LOCK_WRITER);
    case STEP_UNLOCK:
        win_lock_give_back(channel->win, win_self(channel->win)->exposure, &channel->hold);
        channel->is_locked_out = false;
        return true;
    default:
        channel->signals[step->kind == STEP_POST ? SIGNAL_POSTED : SIGNAL_COMPLETED] = true;
        vci_notify(MAIN_VCI);
        return true;
    }
}

/* ---- Received batches ---- */

/* Returns whether all steps are done. The end of an epoch waits for the bulk data of earlier received
 * batches. */
static bool received_advance(struct received_batch *received, bool is_first) {
    struct exposure *exposure = win_self(received->channel->win)->exposure;
    while (received->next < received->end) {
        const struct batch_step *step = (const void *)received->next;
        if (!is_first && (step->kind == STEP_UNLOCK || step->kind == STEP_COMPLETE)) return false;
        if (do_step(received, step)) {
            received->next += step_size(step);
            continue;
        }
        /* As in wait_word_wait, the flag goes up before the last look. */
        struct wait_word *awaited = step->kind == STEP_ACCESS ? &exposure->accumulate_lock : &exposure->lock;
        if (!atomic_load(&awaited->watched) && !atomic_exchange(&awaited->watched, true)) continue;
        received->is_parked = true;
        task_schedule(MAIN_VCI, &received->task);
        return false;
    }
    return true;
}

static void received_free(struct received_batch *received) {
    struct win_remote *remote = received->channel->win->remote;
    if (received->message) request_release(received->message);
    remote->reply_count--;
    remote->received_count--;
    free(received);
}

static void received_answer(struct received_batch *received) {
    list_remove(&received->link);
    if (received->message) request_release(received->message);
    note_gpu_result(received, memory_use_failure(&received->bulk_use).result);
    received->is_answered = true;
    received->channel->win->remote->reply_count++;
    memory_fence(); /* the origin may tell a rank of this node, which then loads from the window */
    received->message = remote_send(received->channel, BYTES(received->refusal, received->reply_size),
                                    TAG_REPLY, &received->task);
    if (received->task.awaited == 0) received_free(received);
}

/* Returns whether any step was done or any reply sent. */
static bool channel_serve(struct rma_channel *channel) {
    bool progressed = false;
    for (struct list *link = channel->received_batches.next, *next; link != &channel->received_batches;
         link = next) {
        struct received_batch *received = CONTAINER_OF(link, struct received_batch, link);
        bool is_first = link == channel->received_batches.next;
        const char *before = received->next;
        bool is_done =
            received->is_parked ? received->next == received->end : received_advance(received, is_first);
        progressed |= received->next != before;
        if (!is_done) break;
        next = link->next;
        if (!is_first || received->is_parked) continue;
        received_answer(received);
        progressed = true;
    }
    return progressed;
}

static bool received_run(struct task *task) {
    struct received_batch *received = CONTAINER_OF(task, struct received_batch, task);
    received->is_parked = false;
    if (!received->is_answered) return channel_serve(received->channel);
    received_free(received);
    vci_notify(MAIN_VCI);
    return true;
}

static void received_accept(struct win *win, int origin, int64_t size) {
    int64_t reply_size = batch_check(win->remote->inbox, size);
    bool is_sound = reply_size > 0;
    if (!is_sound) size = sizeof(struct batch_head), reply_size = sizeof(struct refusal);
    struct rma_channel *channel;
    struct received_batch *received = malloc(sizeof *received + reply_size + size);
    if (!received || rma_channel_find(win, origin, &channel))
        boot_abort(EXIT_FAILURE, "no memory is left to serve a window to another node");
    char *batch = (char *)received->refusal + reply_size;
    *received = (struct received_batch){.task = {.run = received_run, .suits_any_thread = true},
                                        .channel = channel,
                                        .next = batch + sizeof(struct batch_head),
                                        .end = batch + size,
                                        .reply_next = (char *)(received->refusal + 1),
                                        .reply_size = reply_size};
    *received->refusal = (struct refusal){.reason = is_sound ? REFUSED_NOTHING : REFUSED_MALFORMED};
    memcpy(batch, win->remote->inbox, size);
    list_append(&channel->received_batches, &received->link);
    win->remote->received_count++;
    channel_serve(channel);
}

/* ---- Listening ---- */

/* A receive fails if its sender dies half-way, and then there is nobody to answer. */
static void take_arrival(struct win_remote *remote) {
    struct request *arrival = remote->arrival;
    struct win *win = remote->win;
    bool is_from_remote = arrival->source >= 0 && arrival->source < win->team.size &&
                          target_is_remote(&win->targets[arrival->source]);
    if (is_from_remote && !arrival->cancelled && (!arrival->error || arrival->error == MPI_ERR_TRUNCATE))
        received_accept(win, arrival->source, arrival->error ? 0 : arrival->bytes);
    request_release(arrival);
    remote->arrival = NULL;
}

static bool listen_run(struct task *task) {
    struct win_remote *remote = CONTAINER_OF(task, struct win_remote, listener);
    bool progressed = remote->arrival;
    if (remote->arrival) take_arrival(remote);
    if (remote->is_closing) {
        remote->is_listening = false;
        vci_notify(MAIN_VCI);
        return true;
    }
    if (remote->reply_count < MOST_REPLIES) {
        if (recv_start(BYTES(remote->inbox, BATCH_BYTES), MPI_ANY_SOURCE, TAG_BATCH, &remote->win->comm->team,
                       &remote->arrival))
            boot_abort(EXIT_FAILURE, "no memory is left to serve a window to another node");
        task_await(task, remote->arrival);
        progressed = true;
    }
    if (task->awaited == 0) task_schedule(MAIN_VCI, task);
    return progressed;
}

void remote_listen(struct win *win) {
    win->remote->listener = (struct task){.run = listen_run, .suits_any_thread = true};
    win->remote->is_listening = true;
    listen_run(&win->remote->listener);
}
