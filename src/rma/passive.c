/* Epochs in which the target takes no part: locking, unlocking and flushing. */
#include "rma/am/remote.h"
#include "rma/replicas.h"

/* Remote origins wait while a program polls its window, so a window that has any makes progress more
 * often. */
enum { COUNTDOWN = 512, REMOTE_COUNTDOWN = 8 };

void win_make_progress(struct win *win) {
    win->countdown = win->remote ? 0 : COUNTDOWN;
    if (win->remote && win->remote->countdown-- > 0) return;
    if (win->remote) win->remote->countdown = REMOTE_COUNTDOWN;
    progress_test(MAIN_VCI);
}

int win_flush_slowly(struct win *win, int rank, enum flush flush) {
    win->countdown = 0;
    if (win->remote) TRY(remote_flush(win, rank, flush));
    win_make_progress(win);
    return MPI_SUCCESS;
}

int fail_not_locked(const struct win *win, int rank) {
    if (rank == MPI_PROC_NULL)
        return fail(MPI_ERR_RMA_SYNC, "%s is not locked; call MPI_Win_lock or MPI_Win_lock_all first",
                    win_label(win));
    return fail(MPI_ERR_RMA_SYNC,
                "rank %d of %s is not locked by this process; call MPI_Win_lock on it first", rank,
                win_label(win));
}

/* ---- Any rank's lock ---- */

static void give_back_local(struct win *win) {
    for (int i = 0; i < win->local.count; i++) {
        struct target *target = &win->targets[win->local.ranks[i]];
        if (target->hold.share) win_lock_give_back(win, target->exposure, &target->hold);
    }
}

/* With a `deadline`, gives up once that has passed, but leaves the request open. */
static int lock_request_await(struct win *win, int rank, struct lock_request *lock_request,
                              int64_t deadline) {
    struct target *target = &win->targets[rank];
    struct awaited awaited = {win, rank,
                              lock_request->share == LOCK_WRITER ? "the exclusive lock" : "the shared lock"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    do {
        bool has_died = win_has_lost_ranks(win);
        if (lock_request_try(target->exposure, lock_request, has_died, &target->hold)) break;
        TRY(has_died ? fail_holder_dead(win, rank) : wait_word_wait(&target->exposure->lock, &wait));
    } while (!deadline || lock_clock(false) < deadline);
    return MPI_SUCCESS;
}

static NOINLINE int lock_await(struct win *win, int rank, uint32_t share) {
    struct lock_request lock_request = lock_request_open(share);
    int error = lock_request_await(win, rank, &lock_request, 0);
    lock_request_close(win, win->targets[rank].exposure, &lock_request);
    return error;
}

static inline int lock_take(struct win *win, int rank, uint32_t share) {
    struct target *target = &win->targets[rank];
    if (target_is_remote(target))
        TRY(remote_lock(win, rank, share == LOCK_WRITER ? STEP_LOCK_EXCLUSIVE : STEP_LOCK_SHARED));
    else if (!win_lock_try(target->exposure, share))
        return lock_await(win, rank, share);
    target->hold.share = share;
    return MPI_SUCCESS;
}

/* Also completes the operations on that rank. */
static inline int lock_drop(struct win *win, int rank) {
    struct target *target = &win->targets[rank];
    if (!target_is_remote(target)) {
        win_lock_give_back(win, target->exposure, &target->hold);
        return MPI_SUCCESS;
    }
    bool is_held = target->hold.share;
    target->hold.share = 0;
    return is_held ? remote_unlock(win, rank) : remote_flush(win, rank, FLUSH_AT_TARGET);
}

/* ---- Epochs ---- */

static void close_target(struct win *win, struct target *target) {
    target->access = ACCESS_CLOSED;
    if (--win->locks == 0) win->epoch = EPOCH_NONE;
}

int win_lock(struct win *win, int lock_type, int rank, int assertion) {
    if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE)
        return fail(MPI_ERR_LOCKTYPE, "lock_type is %d, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE",
                    lock_type);
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    if (win->epoch != EPOCH_LOCK) TRY(epoch_check_no_access(win));
    struct target *target = &win->targets[rank];
    if (target->access != ACCESS_CLOSED)
        return fail(MPI_ERR_RMA_SYNC,
                    "this process has already locked rank %d of %s; call MPI_Win_unlock first", rank,
                    win_label(win));
    win->epoch = EPOCH_LOCK;
    win->locks++;
    target->access = ACCESS_LOCKING;
    int error = assertion ? MPI_SUCCESS
                          : lock_take(win, rank, lock_type == MPI_LOCK_SHARED ? LOCK_READER : LOCK_WRITER);
    if (error)
        close_target(win, target);
    else
        target->access = ACCESS_OPEN;
    return error;
}

int win_unlock(struct win *win, int rank) {
    if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
    struct target *target = &win->targets[rank];
    if (win->epoch != EPOCH_LOCK) TRY(epoch_check_no_access(win));
    if (target->access != ACCESS_OPEN) return fail_not_locked(win, rank);
    int error = lock_drop(win, rank);
    close_target(win, target);
    if (likely(!error)) win_keep_progress(win, 4);
    return error;
}

/* MPI_Win_lock_all needs many locks. The holder of this one may want one of those that this process has, so
 * they are given back after `timeout`. But if that always happened, writers that poll different ranks would
 * never let this process have all at once. So the timeout grows each time. */
static NOINLINE int await_one_of_all(struct win *win, int rank, int64_t *timeout) {
    struct target *target = &win->targets[rank];
    struct lock_request lock_request = lock_request_open(LOCK_READER);
    wait_outsiders++;
    int error = lock_request_await(win, rank, &lock_request, lock_clock(false) + *timeout);
    wait_outsiders--;
    if (!target->hold.share) {
        give_back_local(win);
        *timeout *= 4;
        if (!error) error = lock_request_await(win, rank, &lock_request, 0);
    }
    lock_request_close(win, target->exposure, &lock_request);
    return error;
}

static int take_local(struct win *win) {
    int64_t timeout = FIRST_DELAY_NS;
    for (int i = 0; i < win->local.count;) {
        int rank = win->local.ranks[i++];
        struct target *target = &win->targets[rank];
        if (target->hold.share || win_lock_try(target->exposure, LOCK_READER)) {
            target->hold.share = LOCK_READER;
            continue;
        }
        int64_t before = timeout;
        TRY(await_one_of_all(win, rank, &timeout));
        if (timeout > before) i = 0;
    }
    return MPI_SUCCESS;
}

int win_lock_all(struct win *win, int assertion) {
    TRY(epoch_check_no_access(win));
    win->epoch = EPOCH_LOCKING_ALL;
    int error = assertion ? MPI_SUCCESS : take_local(win);
    if (win->remote) win->remote->locks_on_use = !assertion && !error;
    win->epoch = error ? EPOCH_NONE : EPOCH_LOCK_ALL;
    return error;
}

int win_unlock_all(struct win *win) {
    if (win->epoch != EPOCH_LOCK_ALL) {
        TRY(epoch_check_no_access(win));
        return fail(MPI_ERR_RMA_SYNC, "%s is not locked; call MPI_Win_lock_all first", win_label(win));
    }
    give_back_local(win);
    int error = win->remote ? remote_unlock_all(win) : MPI_SUCCESS;
    win->epoch = EPOCH_NONE;
    return error ? error : win_sync(win);
}
