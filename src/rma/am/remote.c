/* A window's channels to remote ranks, and synchronising with those. */
#include "rma/am/remote.h"

#include "core/progress_thread.h"
#include "p2p/p2p.h"
#include "rma/rdma/direct.h"

/* ---- Life ---- */

static bool are_uniform(const struct extent *extents, int count) {
    for (int rank = 1; rank < count; rank++)
        if (extents[rank].size != extents->size || extents[rank].unit != extents->unit) return false;
    return true;
}

/* Replicas could not repeat what another thread does, so there a target serves only in its calls of MPI. */
static int hold_progress_thread(void) { return job_has_replicas() ? MPI_SUCCESS : progress_thread_hold(); }

int remote_create(struct win *win, struct extent *extents) {
    struct win_remote *remote = malloc(sizeof *remote);
    char *inbox = malloc(BATCH_BYTES);
    int error = remote && inbox ? hold_progress_thread() : fail_no_memory("a window");
    if (error || !remote) {
        free(extents);
        free(inbox);
        free(remote);
        return error;
    }
    *remote = (struct win_remote){
        .extents = extents, .is_uniform = are_uniform(extents, win->team.size), .win = win, .inbox = inbox};
    struct extent *only = remote->is_uniform ? realloc(extents, sizeof *extents) : NULL;
    if (only) remote->extents = only;
    list_init(&remote->channels);
    list_init(&remote->batches);
    list_init(&remote->locked);
    rma_reductions_prepare();
    win->remote = remote;
    return MPI_SUCCESS;
}

int remote_close(struct win *win) {
    struct win_remote *remote = win->remote;
    struct wait wait = WAIT(awaited_describe, (&(struct awaited){win, win->team.rank, "the last replies"}));
    remote->is_closing = true;
    direct_conceal(remote);
    if (remote->arrival) remote->arrival->class->cancel(remote->arrival);
    while (remote->is_listening || remote->received_count > 0 || remote->batch_count > 0)
        TRY(progress_wait(MAIN_VCI, &wait));
    return MPI_SUCCESS;
}

void remote_destroy(struct win_remote *remote) {
    for (struct list *link = remote->channels.next, *next; link != &remote->channels; link = next) {
        struct rma_channel *channel = CONTAINER_OF(link, struct rma_channel, link);
        next = link->next;
        free(channel->explanation);
        free(channel);
    }
    direct_conceal(remote);
    if (!job_has_replicas()) progress_thread_release();
    free(remote->keys);
    free(remote->extents);
    free(remote->inbox);
    free(remote);
}

/* ---- Channels ---- */

struct extent remote_extent(const struct win_remote *remote, int rank) {
    return remote->extents[remote->is_uniform ? 0 : rank];
}

int rma_channel_find(struct win *win, int rank, struct rma_channel **channel) {
    struct target *target = &win->targets[rank];
    if (likely(*channel = target->channel)) return MPI_SUCCESS;
    struct rma_channel *made = malloc(sizeof *made);
    if (!made) return fail_no_memory("the way to another rank's window");
    *made = (struct rma_channel){.win = win, .rank = rank};
    list_init(&made->batches);
    list_init(&made->locked);
    list_init(&made->received_batches);
    list_append(&win->remote->channels, &made->link);
    target->size = remote_extent(win->remote, rank).size;
    target->unit = remote_extent(win->remote, rank).unit;
    *channel = target->channel = made;
    return MPI_SUCCESS;
}

void rma_channel_note(struct rma_channel *channel, int error) {
    if (likely(!error) || channel->error) return;
    channel->error = error;
    channel->explanation = strdup(error_detail(error));
    channel->win->remote->errors++;
}

int rma_channel_report(struct rma_channel *channel) {
    if (likely(!channel->error)) return MPI_SUCCESS;
    int error = fail(channel->error, "%s", channel->explanation ? channel->explanation : "");
    free(channel->explanation);
    channel->explanation = NULL;
    channel->error = MPI_SUCCESS;
    channel->win->remote->errors--;
    return error;
}

int remote_report(struct win_remote *remote) {
    int error = MPI_SUCCESS;
    for (struct list *link = remote->channels.next; remote->errors > 0; link = link->next) {
        struct rma_channel *channel = CONTAINER_OF(link, struct rma_channel, link);
        if (channel->error) error = rma_channel_report(channel);
    }
    return error;
}

/* ---- Synchronising ---- */

int remote_signal(struct win *win, int rank, enum step_kind kind) {
    struct rma_channel *channel;
    struct batch_step step = {.kind = kind};
    TRY(rma_channel_find(win, rank, &channel));
    if (kind == STEP_UNLOCK || kind == STEP_COMPLETE) TRY(batches_await(win, channel, channel->last_direct));
    TRY(batch_reserve(channel, &step));
    batch_add(channel, &step, NULL, 0);
    rma_channel_push(channel);
    return MPI_SUCCESS;
}

int remote_flush(struct win *win, int rank, enum flush flush) {
    if (rank == ALL_TARGETS) {
        TRY(batches_await(win, NULL, win->remote->last[flush]));
        return remote_report(win->remote);
    }
    if (rank == MPI_PROC_NULL || !target_is_remote(&win->targets[rank])) return MPI_SUCCESS;
    struct rma_channel *channel = win->targets[rank].channel;
    if (!channel) return MPI_SUCCESS;
    rma_channel_push(channel);
    TRY(batches_await(win, channel, channel->last[flush]));
    return rma_channel_report(channel);
}

/* A request that has failed is withdrawn by unlocking, so that the target admits this origin again. */
int remote_lock(struct win *win, int rank, enum step_kind kind) {
    TRY(remote_signal(win, rank, kind));
    int error = remote_flush(win, rank, FLUSH_AT_TARGET);
    if (error) remote_signal(win, rank, STEP_UNLOCK);
    return error;
}

/* The unlocks travel with the epoch's last operations. If those are complete, nothing waits for them. */
int remote_unlock(struct win *win, int rank) {
    struct rma_channel *channel = win->targets[rank].channel;
    uint64_t last = channel->last[FLUSH_AT_TARGET];
    TRY(remote_signal(win, rank, STEP_UNLOCK));
    TRY(batches_await(win, channel, last));
    return rma_channel_report(channel);
}

int remote_unlock_all(struct win *win) {
    struct win_remote *remote = win->remote;
    uint64_t last = remote->last[FLUSH_AT_TARGET];
    remote->locks_on_use = false;
    while (!list_is_empty(&remote->locked)) {
        struct rma_channel *channel = CONTAINER_OF(remote->locked.next, struct rma_channel, locked);
        list_remove(&channel->locked);
        list_init(&channel->locked);
        TRY(remote_signal(win, channel->rank, STEP_UNLOCK));
    }
    TRY(batches_await(win, NULL, last));
    return remote_report(remote);
}
