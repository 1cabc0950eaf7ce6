/* Locks. A lock's state is the number of readers, or WRITER.
 *
 * A new reader lets waiting writers go first, or readers that poll would starve them. It does so only for a
 * while, because the readers that hold the lock may be waiting for it. */
#include "rma/rma.h"

enum {
    UNCHECKED = 0,
    READER = 1,
    WRITER = 1 << 30,
    COURTESY_NS = 500 * 1000,
    PATIENCE = 512,
};

void win_make_progress(struct win *win) {
    win->patience = PATIENCE;
    progress_test();
}

int fail_not_locked(const struct win *win, int rank) {
    if (rank == MPI_PROC_NULL)
        return fail(MPI_ERR_RMA_SYNC, "%s is not locked; call MPI_Win_lock or MPI_Win_lock_all first",
                    win_label(win));
    return fail(MPI_ERR_RMA_SYNC,
                "rank %d of %s is not locked by this process; call MPI_Win_lock on it first", rank,
                win_label(win));
}

static bool lock_try(struct target *target, uint32_t share, bool courteous) {
    struct exposure *exposure = target->exposure;
    if (share == READER && courteous && atomic_load(&exposure->waiting_writers) > 0) return false;
    uint32_t state = atomic_load(&exposure->lock.state);
    while (share == WRITER ? state == 0 : state < WRITER) {
        if (!atomic_compare_exchange_weak(&exposure->lock.state, &state, state + share)) continue;
        target->lock_share = share;
        return true;
    }
    return false;
}

static NOINLINE int lock_await(struct win *win, int rank, uint32_t share) {
    struct target *target = &win->targets[rank];
    struct awaited awaited = {win, rank, share == WRITER ? "the exclusive lock" : "the shared lock"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    int64_t courteous_until = clock_now() + COURTESY_NS;
    int error = MPI_SUCCESS;
    if (share == WRITER) atomic_fetch_add(&target->exposure->waiting_writers, 1);
    while (!error && !lock_try(target, share, share == READER && clock_now() < courteous_until))
        error = gate_wait(&target->exposure->lock, &wait);
    if (share == WRITER) atomic_fetch_sub(&target->exposure->waiting_writers, 1);
    return error;
}

/* Even with no share to give back, this orders the epoch's accesses before all that follows. */
static void lock_give_back(const struct win *win, struct target *target) {
    atomic_fetch_sub(&target->exposure->lock.state, target->lock_share);
    target->lock_share = UNCHECKED;
    gate_announce(win, &target->exposure->lock);
}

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
    uint32_t share = lock_type == MPI_LOCK_SHARED ? READER : WRITER;
    int error = assertion || lock_try(target, share, true) ? MPI_SUCCESS : lock_await(win, rank, share);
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
    lock_give_back(win, target);
    close_target(win, target);
    win_keep_progress(win, 4);
    return MPI_SUCCESS;
}

static void give_back_all(struct win *win) {
    for (int rank = 0; rank < win->team.size; rank++)
        if (win->targets[rank].lock_share) lock_give_back(win, &win->targets[rank]);
}

/* Holds no lock while it waits for one, since that one's holder may want another. */
static int take_all(struct win *win) {
    bool courteous = true;
    for (int rank = 0; rank < win->team.size;) {
        if (win->targets[rank].lock_share || lock_try(&win->targets[rank], READER, courteous)) {
            rank++;
            continue;
        }
        give_back_all(win);
        TRY(lock_await(win, rank, READER));
        courteous = false;
        rank = 0;
    }
    return MPI_SUCCESS;
}

int win_lock_all(struct win *win, int assertion) {
    TRY(epoch_check_no_access(win));
    win->epoch = EPOCH_LOCKING_ALL;
    int error = assertion ? MPI_SUCCESS : take_all(win);
    win->epoch = error ? EPOCH_NONE : EPOCH_LOCK_ALL;
    return error;
}

int win_unlock_all(struct win *win) {
    if (win->epoch != EPOCH_LOCK_ALL) {
        TRY(epoch_check_no_access(win));
        return fail(MPI_ERR_RMA_SYNC, "%s is not locked; call MPI_Win_lock_all first", win_label(win));
    }
    give_back_all(win);
    win->epoch = EPOCH_NONE;
    return win_sync(win);
}
