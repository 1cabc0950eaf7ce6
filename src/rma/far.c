/* A window's channels to far ranks, and synchronising with those. */
#include "rma/far.h"

#include "core/progress_thread.h"
#include "p2p/p2p.h"

/* ---- Life ---- */

static bool are_uniform(const struct extent *extents, int count) {
    for (int rank = 1; rank < count; rank++)
        if (extents[rank].size != extents->size || extents[rank].unit != extents->unit) return false;
    return true;
}

int far_create(struct win *win, struct extent *extents) {
    struct far *far = malloc(sizeof *far);
    char *inbox = malloc(BATCH_BYTES);
    int error = far && inbox ? progress_thread_hold() : fail_no_memory("a window");
    if (error || !far) {
        free(extents);
        free(inbox);
        free(far);
        return error;
    }
    *far = (struct far){
        .extents = extents, .is_uniform = are_uniform(extents, win->team.size), .win = win, .inbox = inbox};
    struct extent *only = far->is_uniform ? realloc(extents, sizeof *extents) : NULL;
    if (only) far->extents = only;
    list_init(&far->channels);
    list_init(&far->batches);
    list_init(&far->locked);
    reductions_prepare();
    win->far = far;
    return MPI_SUCCESS;
}

int far_close(struct win *win) {
    struct far *far = win->far;
    struct wait wait = WAIT(awaited_describe, (&(struct awaited){win, win->team.rank, "the last replies"}));
    far->is_closing = true;
    if (far->arrival) far->arrival->class->cancel(far->arrival);
    while (far->is_listening || far->errand_count > 0 || far->batch_count > 0)
        TRY(progress_wait(MAIN_VCI, &wait));
    return MPI_SUCCESS;
}

void far_destroy(struct far *far) {
    for (struct list *link = far->channels.next, *next; link != &far->channels; link = next) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        next = link->next;
        free(channel->explanation);
        free(channel);
    }
    progress_thread_release();
    free(far->extents);
    free(far->inbox);
    free(far);
}

/* ---- Channels ---- */

struct extent far_extent(const struct far *far, int rank) {
    return far->extents[far->is_uniform ? 0 : rank];
}

int channel_find(struct win *win, int rank, struct channel **channel) {
    struct target *target = &win->targets[rank];
    if (likely(*channel = target->channel)) return MPI_SUCCESS;
    struct channel *made = malloc(sizeof *made);
    if (!made) return fail_no_memory("the way to another rank's window");
    *made = (struct channel){.win = win, .rank = rank};
    list_init(&made->batches);
    list_init(&made->locked);
    list_init(&made->errands);
    list_append(&win->far->channels, &made->link);
    target->size = far_extent(win->far, rank).size;
    target->unit = far_extent(win->far, rank).unit;
    *channel = target->channel = made;
    return MPI_SUCCESS;
}

void channel_note(struct channel *channel, int error) {
    if (likely(!error) || channel->error) return;
    channel->error = error;
    channel->explanation = strdup(error_detail(error));
    channel->win->far->errors++;
}

int channel_report(struct channel *channel) {
    if (likely(!channel->error)) return MPI_SUCCESS;
    int error = fail(channel->error, "%s", channel->explanation ? channel->explanation : "");
    free(channel->explanation);
    channel->explanation = NULL;
    channel->error = MPI_SUCCESS;
    channel->win->far->errors--;
    return error;
}

int far_report(struct far *far) {
    int error = MPI_SUCCESS;
    for (struct list *link = far->channels.next; far->errors > 0; link = link->next) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        if (channel->error) error = channel_report(channel);
    }
    return error;
}

/* ---- Synchronising ---- */

int far_signal(struct win *win, int rank, enum step_kind kind) {
    struct channel *channel;
    struct step step = {.kind = kind};
    TRY(channel_find(win, rank, &channel));
    TRY(batch_reserve(channel, &step));
    batch_add(channel, &step, NULL, 0);
    channel_push(channel);
    return MPI_SUCCESS;
}

int far_flush(struct win *win, int rank, enum flush flush) {
    if (rank == ALL_TARGETS) {
        TRY(batches_await(win, NULL, win->far->last[flush]));
        return far_report(win->far);
    }
    if (rank == MPI_PROC_NULL || !target_is_far(&win->targets[rank])) return MPI_SUCCESS;
    struct channel *channel = win->targets[rank].channel;
    if (!channel) return MPI_SUCCESS;
    channel_push(channel);
    TRY(batches_await(win, channel, channel->last[flush]));
    return channel_report(channel);
}

/* A request that has failed is withdrawn by unlocking, so that the target admits this origin again. */
int far_lock(struct win *win, int rank, enum step_kind kind) {
    TRY(far_signal(win, rank, kind));
    int error = far_flush(win, rank, FLUSH_AT_TARGET);
    if (error) far_signal(win, rank, STEP_UNLOCK);
    return error;
}

/* The unlocks travel with the epoch's last operations. If those are complete, nothing waits for them. */
int far_unlock(struct win *win, int rank) {
    struct channel *channel = win->targets[rank].channel;
    uint64_t last = channel->last[FLUSH_AT_TARGET];
    TRY(far_signal(win, rank, STEP_UNLOCK));
    TRY(batches_await(win, channel, last));
    return channel_report(channel);
}

int far_unlock_all(struct win *win) {
    struct far *far = win->far;
    uint64_t last = far->last[FLUSH_AT_TARGET];
    far->locks_on_use = false;
    while (!list_is_empty(&far->locked)) {
        struct channel *channel = CONTAINER_OF(far->locked.next, struct channel, locked);
        list_remove(&channel->locked);
        list_init(&channel->locked);
        TRY(far_signal(win, channel->rank, STEP_UNLOCK));
    }
    TRY(batches_await(win, NULL, last));
    return far_report(far);
}
