/* Epochs in which the target takes no part: locking, unlocking and flushing. */
#include "rma/far.h"

/* Far origins wait while a program polls its window, so there it has less patience. */
enum { PATIENCE = 512, FAR_PATIENCE = 8 };

void win_make_progress(struct win *win) {
    win->patience = win->far ? 0 : PATIENCE;
    if (win->far && win->far->patience-- > 0) return;
    if (win->far) win->far->patience = FAR_PATIENCE;
    progress_test(MAIN_VCI);
}

int win_flush_impatiently(struct win *win, int rank, enum flush flush) {
    win->patience = 0;
    if (win->far) TRY(far_flush(win, rank, flush));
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

static void give_back_near(struct win *win) {
    for (int i = 0; i < win->near.count; i++) {
        struct target *target = &win->targets[win->near.ranks[i]];
        if (target->hold.share) lock_give_back(win, target->exposure, &target->hold);
    }
}

/* With a `deadline`, gives up once that has passed, but leaves the request open. */
static int bid_await(struct win *win, int rank, struct bid *bid, int64_t deadline) {
    struct target *target = &win->targets[rank];
    struct awaited awaited = {win, rank,
                              bid->share == LOCK_WRITER ? "the exclusive lock" : "the shared lock"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    do {
        bool has_died = win_has_lost_ranks(win);
        if (bid_try(target->exposure, bid, has_died, &target->hold)) break;
        TRY(has_died ? fail_holder_dead(win, rank) : gate_wait(&target->exposure->lock, &wait));
    } while (!deadline || clock_now() < deadline);
    return MPI_SUCCESS;
}

static NOINLINE int lock_await(struct win *win, int rank, uint32_t share) {
    struct bid bid = bid_open(share);
    int error = bid_await(win, rank, &bid, 0);
    bid_close(win, win->targets[rank].exposure, &bid);
    return error;
}

static inline int lock_take(struct win *win, int rank, uint32_t share) {
    struct target *target = &win->targets[rank];
    if (target_is_far(target))
        TRY(far_lock(win, rank, share == LOCK_WRITER ? STEP_LOCK_EXCLUSIVE : STEP_LOCK_SHARED));
    else if (!lock_try(target->exposure, share))
        return lock_await(win, rank, share);
    target->hold.share = share;
    return MPI_SUCCESS;
}

/* Also completes the operations on that rank. */
static inline int lock_drop(struct win *win, int rank) {
    struct target *target = &win->targets[rank];
    if (!target_is_far(target)) {
        lock_give_back(win, target->exposure, &target->hold);
        return MPI_SUCCESS;
    }
    bool is_held = target->hold.share;
    target->hold.share = 0;
    return is_held ? far_unlock(win, rank) : far_flush(win, rank, FLUSH_AT_TARGET);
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

/* The lock's holder may want one of those that this process has, so it keeps them only for `patience`. But if
 * it always gave them back, writers that poll different ranks would never let it have all at once. So its
 * patience grows each time. */
static NOINLINE int await_one_of_all(struct win *win, int rank, int64_t *patience) {
    struct target *target = &win->targets[rank];
    struct bid bid = bid_open(LOCK_READER);
    wait_outsiders++;
    int error = bid_await(win, rank, &bid, clock_now() + *patience);
    wait_outsiders--;
    if (!target->hold.share) {
        give_back_near(win);
        *patience *= 4;
        if (!error) error = bid_await(win, rank, &bid, 0);
    }
    bid_close(win, target->exposure, &bid);
    return error;
}

static int take_near(struct win *win) {
    int64_t patience = FIRST_DELAY_NS;
    for (int i = 0; i < win->near.count;) {
        int rank = win->near.ranks[i++];
        struct target *target = &win->targets[rank];
        if (target->hold.share || lock_try(target->exposure, LOCK_READER)) {
            target->hold.share = LOCK_READER;
            continue;
        }
        int64_t before = patience;
        TRY(await_one_of_all(win, rank, &patience));
        if (patience > before) i = 0;
    }
    return MPI_SUCCESS;
}

int win_lock_all(struct win *win, int assertion) {
    TRY(epoch_check_no_access(win));
    win->epoch = EPOCH_LOCKING_ALL;
    int error = assertion ? MPI_SUCCESS : take_near(win);
    if (win->far) win->far->locks_on_use = !assertion && !error;
    win->epoch = error ? EPOCH_NONE : EPOCH_LOCK_ALL;
    return error;
}

int win_unlock_all(struct win *win) {
    if (win->epoch != EPOCH_LOCK_ALL) {
        TRY(epoch_check_no_access(win));
        return fail(MPI_ERR_RMA_SYNC, "%s is not locked; call MPI_Win_lock_all first", win_label(win));
    }
    give_back_near(win);
    int error = win->far ? far_unlock_all(win) : MPI_SUCCESS;
    win->epoch = EPOCH_NONE;
    return error ? error : win_sync(win);
}
