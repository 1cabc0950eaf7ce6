/* Epochs in which the target takes part: fences, and post, start, complete and wait.
 *
 * Each rank has two sets of signals, with a bit for every rank: "I have posted to you" and "I have completed
 * on you". A pair of ranks can only alternate between the two, so one bit each is enough. The bits of local
 * ranks are in the region, and those of a remote one in its channel. */
#include "rma/am/remote.h"
#include "rma/replicas.h"
#include "rma/shm/deferred.h"

static int64_t signal_words(int ranks) { return round_up(ranks, CACHE_LINE * 8) / 64; }

int64_t win_signals_bytes(int ranks) {
    return signal_words(ranks) * (int64_t)sizeof(uint64_t) * SIGNALS * ranks;
}

static int64_t local_index(const struct win *win, int rank) {
    return win->targets[rank].exposure - win->exposures;
}

static _Atomic uint64_t *signal_word(const struct win *win, enum signal signal, int from, int to,
                                     uint64_t *bit) {
    uint64_t column = local_index(win, from);
    *bit = (uint64_t)1 << column % 64;
    return &win->signals[(local_index(win, to) * SIGNALS + signal) * signal_words(win->local.count) +
                         column / 64];
}

static int signal_send(struct win *win, enum signal signal, int to) {
    if (target_is_remote(&win->targets[to]))
        return remote_signal(win, to, signal == SIGNAL_POSTED ? STEP_POST : STEP_COMPLETE);
    uint64_t bit;
    _Atomic uint64_t *word = signal_word(win, signal, win->team.rank, to, &bit);
    atomic_fetch_or(word, bit);
    doorbell_ring(local_doorbell(win, to));
    return MPI_SUCCESS;
}

static bool signal_take(const struct win *win, enum signal signal, int from) {
    if (target_is_remote(&win->targets[from])) {
        struct rma_channel *channel = win->targets[from].channel;
        if (!channel || !channel->signals[signal]) return false;
        channel->signals[signal] = false;
        return true;
    }
    uint64_t bit;
    _Atomic uint64_t *word = signal_word(win, signal, from, win->team.rank, &bit);
    if (!(atomic_load(word) & bit)) return false;
    atomic_fetch_and(word, ~bit);
    return true;
}

/* ---- Checks ---- */

int fail_assertion(const char *name, int assertion, int allowed) {
    return fail(MPI_ERR_ASSERT, "%s is %d, but may combine only%s%s%s", name, assertion,
                allowed & MPI_MODE_NOCHECK ? " MPI_MODE_NOCHECK" : "",
                allowed & MPI_MODE_NOPUT ? " MPI_MODE_NOSTORE MPI_MODE_NOPUT" : "",
                allowed & MPI_MODE_NOPRECEDE ? " MPI_MODE_NOPRECEDE MPI_MODE_NOSUCCEED" : "");
}

static int fail_still_open(const struct win *win, const char *opener, const char *closer) {
    return fail(MPI_ERR_RMA_SYNC,
                "an epoch that MPI_Win_%s opened on %s is still open; call MPI_Win_%s first", opener,
                win_label(win), closer);
}

int epoch_check_no_access(const struct win *win) {
    switch (win->epoch) {
    case EPOCH_START: return fail_still_open(win, "start", "complete");
    case EPOCH_LOCK: return fail_still_open(win, "lock", "unlock");
    case EPOCH_LOCKING_ALL:
    case EPOCH_LOCK_ALL: return fail_still_open(win, "lock_all", "unlock_all");
    default: return MPI_SUCCESS;
    }
}

static int check_not_posted(const struct win *win) {
    return win->is_posted ? fail_still_open(win, "post", "wait") : MPI_SUCCESS;
}

int epoch_check_none(const struct win *win) {
    TRY(epoch_check_no_access(win));
    return check_not_posted(win);
}

static int fail_not_open(const struct win *win, const char *opener) {
    return fail(MPI_ERR_RMA_SYNC, "there is no epoch on %s to end; call MPI_Win_%s first", win_label(win),
                opener);
}

int epoch_admit(struct win *win, int rank) {
    struct target *target = &win->targets[rank];
    struct awaited awaited = {win, rank, "MPI_Win_post"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    while (target->access == ACCESS_STARTED) {
        if (signal_take(win, SIGNAL_POSTED, rank)) {
            target->access = ACCESS_OPEN;
            break;
        }
        TRY(win_check_alive(win, rank));
        TRY(progress_wait(MAIN_VCI, &wait));
    }
    if (win_is_open_to(win, target)) return MPI_SUCCESS;
    if (win->epoch == EPOCH_LOCK) return fail_not_locked(win, rank);
    if (win->epoch == EPOCH_START)
        return fail(MPI_ERR_RMA_SYNC, "rank %d of %s is not in the group that was given to MPI_Win_start",
                    rank, win_label(win));
    return fail(
        MPI_ERR_RMA_SYNC,
        "no access epoch is open on %s; call MPI_Win_fence (without MPI_MODE_NOSUCCEED), MPI_Win_start, "
        "MPI_Win_lock or MPI_Win_lock_all first",
        win_label(win));
}

/* ---- Epochs ---- */

/* A rank whose operation was refused still meets the others. */
static int fence_across_nodes(struct win *win) {
    TRY(batches_await(win, NULL, win->remote->last[FLUSH_AT_TARGET]));
    TRY(coll_barrier(&win->comm->team, COLL_NOW));
    return remote_report(win->remote);
}

int win_fence(struct win *win, int assertion) {
    TRY(epoch_check_none(win));
    win->epoch = assertion & MPI_MODE_NOSUCCEED ? EPOCH_NONE : EPOCH_FENCE;
    int error = deferred_finish(win);
    memory_fence();
    int problem = likely(!win->remote) ? coll_barrier(&win->comm->team, COLL_NOW) : fence_across_nodes(win);
    return error ? error : problem;
}

/* Lists the group's members by their ranks in the window. */
static int list_ranks(const struct win *win, const struct group *group, struct ranks *list) {
    TRY(check_subgroup("group", group, win->comm));
    if (!list->ranks && !(list->ranks = malloc(win->team.size * sizeof(int))))
        return fail_no_memory("an epoch");
    for (int i = 0; i < group->size; i++)
        list->ranks[i] = group_rank_of(win->comm->group, group_peer(group, i));
    list->count = group->size;
    return MPI_SUCCESS;
}

int win_post(struct win *win, const struct group *group) {
    TRY(check_not_posted(win));
    TRY(list_ranks(win, group, &win->posted));
    win->is_posted = true;
    for (int i = 0; i < win->posted.count; i++) TRY(signal_send(win, SIGNAL_POSTED, win->posted.ranks[i]));
    return MPI_SUCCESS;
}

int win_start(struct win *win, const struct group *group) {
    TRY(epoch_check_no_access(win));
    TRY(list_ranks(win, group, &win->started));
    win->epoch = EPOCH_START;
    for (int i = 0; i < win->started.count; i++) win->targets[win->started.ranks[i]].access = ACCESS_STARTED;
    return MPI_SUCCESS;
}

/* Completes on the targets that have posted. One that is late holds up no other, and one that is dead is
 * given up. These two return the error of the last such. */
static int complete_where_posted(struct win *win) {
    struct ranks *left = &win->started;
    int error = MPI_SUCCESS;
    for (int i = left->count - 1; i >= 0; i--) {
        int rank = left->ranks[i], problem = win_check_alive(win, rank);
        if (!problem && win->targets[rank].access == ACCESS_STARTED && !signal_take(win, SIGNAL_POSTED, rank))
            continue;
        win->targets[rank].access = ACCESS_CLOSED;
        left->ranks[i] = left->ranks[--left->count];
        if (!problem) problem = signal_send(win, SIGNAL_COMPLETED, rank);
        if (problem) error = problem;
    }
    return error;
}

static int take_completions(struct win *win) {
    int error = MPI_SUCCESS;
    for (struct ranks *left = &win->posted; left->count > 0; left->count--) {
        int rank = left->ranks[left->count - 1];
        if (signal_take(win, SIGNAL_COMPLETED, rank)) continue;
        int problem = win_check_alive(win, rank);
        if (!problem) break;
        error = problem;
    }
    return error;
}

/* Waits until `shorten` has emptied the list, even after an error, so that the survivors' epoch ends. */
static int await_all(struct win *win, const struct ranks *left, int (*shorten)(struct win *),
                     const char *what) {
    struct awaited awaited = {.win = win, .what = what};
    struct wait wait = WAIT(awaited_describe, &awaited);
    for (int error = MPI_SUCCESS;;) {
        int problem = shorten(win);
        if (problem) error = problem;
        if (left->count == 0) return error;
        awaited.rank = left->ranks[left->count - 1];
        TRY(progress_wait(MAIN_VCI, &wait));
    }
}

/* Only in a dynamic window can a remote target find a mistake that the origin has not. */
int win_complete(struct win *win) {
    if (win->epoch != EPOCH_START) return fail_not_open(win, "start");
    int unfinished = deferred_finish(win);
    int error = await_all(win, &win->started, complete_where_posted, "MPI_Win_post");
    if (!error) error = unfinished;
    win->epoch = EPOCH_NONE;
    if (win->remote)
        TRY(remote_flush(win, ALL_TARGETS,
                         win->flavour == MPI_WIN_FLAVOR_DYNAMIC ? FLUSH_AT_TARGET : FLUSH_AT_ORIGIN));
    return error;
}

int win_wait(struct win *win) {
    if (!win->is_posted) return fail_not_open(win, "post");
    int error = await_all(win, &win->posted, take_completions, "MPI_Win_complete");
    win->is_posted = false;
    return error;
}

int win_test(struct win *win, int *done) {
    if (!win->is_posted) return fail_not_open(win, "post");
    int error = take_completions(win);
    *done = win->posted.count == 0;
    if (*done)
        win->is_posted = false;
    else if (!error)
        progress_test(MAIN_VCI);
    return error;
}
