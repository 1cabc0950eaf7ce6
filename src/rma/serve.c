/* The target's side. A batch that has arrived is an errand. One origin's errands are carried out in order and
 * answered in order, but the next may begin while the bulk data of the last is still on its way.
 *
 * Nothing that a batch says is trusted: its form is checked on arrival, and each run before it is touched. */
#include "p2p/p2p.h"
#include "rma/far.h"

/* While so many replies wait for room, no more batches are taken in. */
enum { MOST_REPLIES = 128 };

struct errand {
    struct task task; /* tries again at a gate, or runs once the bulk data has moved or the reply has left */
    struct channel *channel;
    struct list link;
    bool is_parked; /* it waits for its task */
    bool is_answered;
    struct bid bid;
    int64_t guard_wanted_since;
    struct request *message; /* the bulk data, and then the reply */

    const char *next, *end; /* the steps that are left */
    char *reply_next;
    int64_t reply_size;
    struct refusal refusal[]; /* begins the reply, behind which is the batch */
};

static void refuse(struct errand *errand, struct refusal refusal) {
    if (errand->refusal->reason == REFUSED_NOTHING) *errand->refusal = refusal;
}

static const struct series *step_series(const struct step *step) { return (const struct series *)(step + 1); }

/* ---- Checks ---- */

static bool is_update_sound(const struct step *step) {
    const struct op *op = reduction_op(step->reduction);
    if (!op || step->element >= BASIC_TYPES) return false;
    return op == op_replace || (op->kernels[step->element] && step->bytes % basics[step->element].width == 0);
}

static bool is_step_sound(const struct step *step, int64_t left) {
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
        const struct step *step = (const void *)(batch + at);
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

static bool admit_run(struct errand *errand, int64_t start, int64_t bytes) {
    if (is_exposed(errand->channel->win, start, bytes)) return true;
    refuse(errand, (struct refusal){REFUSED_RANGE, start, bytes});
    return false;
}

/* In a dynamic window, the runs of one series may lie in several attachments. */
static bool admit_series(struct errand *errand, int64_t base, const struct series *series) {
    int64_t first, last, reach, span;
    if (__builtin_add_overflow(base, series->offset, &first) ||
        __builtin_mul_overflow(series->count - 1, series->stride, &reach) ||
        __builtin_add_overflow(first, reach, &last) ||
        __builtin_sub_overflow(max64(first, last), min64(first, last), &span) ||
        __builtin_add_overflow(span, series->bytes, &span))
        return admit_run(errand, INT64_MAX, series->bytes);
    if (is_exposed(errand->channel->win, min64(first, last), span)) return true;
    for (int i = 0; i < series->count; i++)
        if (!admit_run(errand, first + i * series->stride, series->bytes)) return false;
    return true;
}

static bool admit(struct errand *errand, const struct step *step) {
    if (errand->channel->is_locked_out) {
        refuse(errand, (struct refusal){.reason = REFUSED_DEATH});
        return false;
    }
    for (uint32_t i = 0; i < step->series_count; i++)
        if (!admit_series(errand, step->offset, &step_series(step)[i])) return false;
    return step->series_count > 0 || admit_run(errand, step->offset, step->bytes);
}

/* ---- Steps ----
 * Each returns false, having done nothing, if it must wait at a gate. */

static void move_data(const struct step *step, char *base, char *before) {
    static _Alignas(CACHE_LINE) char stage[STEP_BYTES];
    const struct series whole = {.bytes = (int32_t)step->bytes, .count = 1};
    const struct series *list = step->series_count ? step_series(step) : &whole;
    int count = step->series_count ? (int)step->series_count : 1;
    char *operand = (char *)(step_series(step) + step->series_count);
    if (!(step->flags & STEP_CHANGES)) {
        series_move(list, count, base, before, PACK);
        return;
    }
    struct update update = {.memory = step->series_count ? stage : base,
                            .bytes = step->bytes,
                            .op = reduction_op(step->reduction),
                            .element = &basics[step->element],
                            .operand = operand,
                            .compare =
                                step->flags & STEP_COMPARES ? operand + wire_padded(step->bytes) : NULL,
                            .before = before};
    if (update.op == op_replace && !before && !update.compare) {
        series_move(list, count, base, operand, UNPACK);
        return;
    }
    if (step->series_count) series_move(list, count, base, stage, PACK);
    update_apply(&update);
    if (step->series_count) series_move(list, count, base, stage, UNPACK);
}

/* The origin has its half of the message under way, so a refused step moves no bytes but is still matched. */
static void start_bulk(struct errand *errand, const struct step *step, char *base, bool is_admitted) {
    struct buffer data = {base, is_admitted ? step->bytes : 0, type_byte};
    errand->message = step->flags & STEP_FETCHES
                          ? far_send(errand->channel, &data, TAG_BULK_GET, &errand->task)
                          : far_receive(errand->channel, &data, TAG_BULK_PUT, &errand->task);
    errand->is_parked = errand->task.awaited > 0;
}

static bool do_access(struct errand *errand, const struct step *step) {
    const struct win *win = errand->channel->win;
    struct exposure *exposure = win_self(win)->exposure;
    char *base = address_add(win_self(win)->base, step->offset), *fetched = errand->reply_next;
    bool is_admitted = admit(errand, step), is_guarded = is_admitted && step->flags & STEP_IS_ATOMIC;
    if (step->flags & STEP_IS_BULK) {
        start_bulk(errand, step, base, is_admitted);
        return true;
    }
    if (is_guarded && !guard_try(win, exposure)) {
        guard_claim(exposure, &errand->guard_wanted_since);
        if (!guard_is_orphaned(exposure)) return false;
        refuse(errand, (struct refusal){.reason = REFUSED_DEATH});
        is_admitted = is_guarded = false;
    }
    int64_t reply_size = step_reply_size(step), word = sizeof(int64_t);
    errand->reply_next += reply_size;
    if (reply_size > 0) {
        int64_t cleared = is_admitted ? word : reply_size;
        memset(errand->reply_next - cleared, 0, cleared);
        *(int64_t *)(void *)fetched = is_admitted;
    }
    if (is_admitted) move_data(step, base, reply_size > 0 ? fetched + word : NULL);
    if (is_guarded) guard_release(win, exposure);
    return true;
}

static bool do_lock(struct errand *errand, uint32_t share) {
    struct channel *channel = errand->channel;
    struct win *win = channel->win;
    struct exposure *exposure = win_self(win)->exposure;
    if (!errand->bid.share) errand->bid = bid_open(share);
    bool has_died = win_has_lost_ranks(win),
         is_granted = bid_try(exposure, &errand->bid, has_died, &channel->hold);
    if (!is_granted && !has_died && !win->far->is_closing) return false;
    bid_close(win, exposure, &errand->bid);
    if (!is_granted) refuse(errand, (struct refusal){.reason = REFUSED_DEATH});
    channel->is_locked_out = !is_granted;
    return true;
}

static bool do_step(struct errand *errand, const struct step *step) {
    struct channel *channel = errand->channel;
    switch (step->kind) {
    case STEP_ACCESS: return do_access(errand, step);
    case STEP_LOCK_SHARED: return do_lock(errand, LOCK_READER);
    case STEP_LOCK_EXCLUSIVE: return do_lock(errand, LOCK_WRITER);
    case STEP_UNLOCK:
        lock_give_back(channel->win, win_self(channel->win)->exposure, &channel->hold);
        channel->is_locked_out = false;
        return true;
    default:
        channel->signals[step->kind == STEP_POST ? SIGNAL_POSTED : SIGNAL_COMPLETED] = true;
        vci_notify(MAIN_VCI);
        return true;
    }
}

/* ---- Errands ---- */

/* Returns whether all steps are done. The end of an epoch waits for the bulk data of earlier errands. */
static bool errand_advance(struct errand *errand, bool is_first) {
    struct exposure *exposure = win_self(errand->channel->win)->exposure;
    while (errand->next < errand->end) {
        const struct step *step = (const void *)errand->next;
        if (!is_first && (step->kind == STEP_UNLOCK || step->kind == STEP_COMPLETE)) return false;
        if (do_step(errand, step)) {
            errand->next += step_size(step);
            continue;
        }
        /* As in gate_wait, the flag goes up before the last look. */
        struct gate *gate = step->kind == STEP_ACCESS ? &exposure->guard : &exposure->lock;
        if (!atomic_load(&gate->watched) && !atomic_exchange(&gate->watched, true)) continue;
        errand->is_parked = true;
        task_schedule(MAIN_VCI, &errand->task);
        return false;
    }
    return true;
}

static void errand_free(struct errand *errand) {
    struct far *far = errand->channel->win->far;
    if (errand->message) request_release(errand->message);
    far->reply_count--;
    far->errand_count--;
    free(errand);
}

static void errand_answer(struct errand *errand) {
    list_remove(&errand->link);
    if (errand->message) request_release(errand->message);
    errand->is_answered = true;
    errand->channel->win->far->reply_count++;
    memory_fence(); /* the origin may tell a rank of this node, which then loads from the window */
    errand->message =
        far_send(errand->channel, BYTES(errand->refusal, errand->reply_size), TAG_REPLY, &errand->task);
    if (errand->task.awaited == 0) errand_free(errand);
}

/* Returns whether any step was done or any reply sent. */
static bool channel_serve(struct channel *channel) {
    bool progressed = false;
    for (struct list *link = channel->errands.next, *next; link != &channel->errands; link = next) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        bool is_first = link == channel->errands.next;
        const char *before = errand->next;
        bool is_done = errand->is_parked ? errand->next == errand->end : errand_advance(errand, is_first);
        progressed |= errand->next != before;
        if (!is_done) break;
        next = link->next;
        if (!is_first || errand->is_parked) continue;
        errand_answer(errand);
        progressed = true;
    }
    return progressed;
}

static bool errand_run(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    errand->is_parked = false;
    if (!errand->is_answered) return channel_serve(errand->channel);
    errand_free(errand);
    vci_notify(MAIN_VCI);
    return true;
}

static void errand_accept(struct win *win, int origin, int64_t size) {
    int64_t reply_size = batch_check(win->far->inbox, size);
    bool is_sound = reply_size > 0;
    if (!is_sound) size = sizeof(struct batch_head), reply_size = sizeof(struct refusal);
    struct channel *channel;
    struct errand *errand = malloc(sizeof *errand + reply_size + size);
    if (!errand || channel_find(win, origin, &channel))
        boot_abort(EXIT_FAILURE, "no memory is left to serve a window to another node");
    char *batch = (char *)errand->refusal + reply_size;
    *errand = (struct errand){.task = {.run = errand_run, .suits_any_thread = true},
                              .channel = channel,
                              .next = batch + sizeof(struct batch_head),
                              .end = batch + size,
                              .reply_next = (char *)(errand->refusal + 1),
                              .reply_size = reply_size};
    *errand->refusal = (struct refusal){.reason = is_sound ? REFUSED_NOTHING : REFUSED_MALFORMED};
    memcpy(batch, win->far->inbox, size);
    list_append(&channel->errands, &errand->link);
    win->far->errand_count++;
    channel_serve(channel);
}

/* ---- Listening ---- */

/* A receive fails if its sender dies half-way, and then there is nobody to answer. */
static void take_arrival(struct far *far) {
    struct request *arrival = far->arrival;
    struct win *win = far->win;
    bool is_from_far = arrival->source >= 0 && arrival->source < win->team.size &&
                       target_is_far(&win->targets[arrival->source]);
    if (is_from_far && !arrival->cancelled && (!arrival->error || arrival->error == MPI_ERR_TRUNCATE))
        errand_accept(win, arrival->source, arrival->error ? 0 : arrival->bytes);
    request_release(arrival);
    far->arrival = NULL;
}

static bool listen_run(struct task *task) {
    struct far *far = CONTAINER_OF(task, struct far, listener);
    bool progressed = far->arrival;
    if (far->arrival) take_arrival(far);
    if (far->is_closing) {
        far->is_listening = false;
        vci_notify(MAIN_VCI);
        return true;
    }
    if (far->reply_count < MOST_REPLIES) {
        if (recv_start(BYTES(far->inbox, BATCH_BYTES), MPI_ANY_SOURCE, TAG_BATCH, &far->win->comm->team,
                       &far->arrival))
            boot_abort(EXIT_FAILURE, "no memory is left to serve a window to another node");
        task_await(task, far->arrival);
        progressed = true;
    }
    if (task->awaited == 0) task_schedule(MAIN_VCI, task);
    return progressed;
}

void far_listen(struct win *win) {
    win->far->listener = (struct task){.run = listen_run, .suits_any_thread = true};
    win->far->is_listening = true;
    listen_run(&win->far->listener);
}
