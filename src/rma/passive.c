/* Locks. A lock's state is the number of readers, or LOCK_WRITER.
 *
 * A new reader lets waiting writers go first, or readers that poll would starve them. It does so only for a
 * while, because the readers that hold the lock may be waiting for it. */
#include "rma/far.h"

/* Far origins wait while a program polls its window, so there it has less patience. */
enum { COURTESY_NS = 500 * MICROSECOND, PATIENCE = 512, FAR_PATIENCE = 8 };

void win_make_progress(struct win *win) {
    win->patience = win->far ? 0 : PATIENCE;
    if (win->far && win->far->patience-- > 0) return;
    if (win->far) win->far->patience = FAR_PATIENCE;
    progress_test();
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

/* ---- A lock in shared memory ---- */

static bool lock_try(struct exposure *exposure, uint32_t share, bool courteous) {
    if (share == LOCK_READER && courteous && atomic_load(&exposure->waiting_writers) > 0) return false;
    uint32_t state = atomic_load(&exposure->lock.state);
    while (share == LOCK_WRITER ? state == 0 : state < LOCK_WRITER)
        if (atomic_compare_exchange_weak(&exposure->lock.state, &state, state + share)) return true;
    return false;
}

struct bid bid_open(struct exposure *exposure, uint32_t share) {
    if (share == LOCK_WRITER) atomic_fetch_add(&exposure->waiting_writers, 1);
    return (struct bid){share, clock_now() + COURTESY_NS};
}

/* After a death a bid gets one try, and the waiting writer may be the one that has died. */
bool bid_try(struct exposure *exposure, const struct bid *bid) {
    return lock_try(exposure, bid->share,
                    bid->share == LOCK_READER && boot.map->death_count == 0 &&
                        clock_now() < bid->courteous_until);
}

void bid_close(struct exposure *exposure, struct bid *bid) {
    if (bid->share == LOCK_WRITER) atomic_fetch_sub(&exposure->waiting_writers, 1);
    bid->share = 0;
}

/* Even with no share to give back, this orders the epoch's accesses before all that follows. */
void lock_give_back(const struct win *win, struct exposure *exposure, uint32_t share) {
    atomic_fetch_sub(&exposure->lock.state, share);
    gate_announce(win, &exposure->lock);
}

static NOINLINE int lock_await(struct win *win, int rank, uint32_t share) {
    struct exposure *exposure = win->targets[rank].exposure;
    struct awaited awaited = {win, rank, share == LOCK_WRITER ? "the exclusive lock" : "the shared lock"};
    struct wait wait = WAIT(awaited_describe, &awaited);
    struct bid bid = bid_open(exposure, share);
    int error = MPI_SUCCESS;
    while (!error) {
        bool has_died = win_has_lost_ranks(win);
        if (bid_try(exposure, &bid)) break;
        error = has_died ? fail_holder_dead(win, rank) : gate_wait(&exposure->lock, &wait);
    }
    bid_close(exposure, &bid);
    return error;
}

/* ---- Any rank's lock ---- */

static inline int lock_take(struct win *win, int rank, uint32_t share) {
    struct target *target = &win->targets[rank];
    if (target_is_far(target))
        TRY(far_lock(win, rank, share == LOCK_WRITER ? STEP_LOCK_EXCLUSIVE : STEP_LOCK_SHARED));
    else if (!lock_try(target->exposure, share, true))
        TRY(lock_await(win, rank, share));
    target->lock_share = share;
    return MPI_SUCCESS;
}

/* Also completes the operations on that rank. */
static inline int lock_drop(struct win *win, int rank) {
    struct target *target = &win->targets[rank];
    uint32_t share = target->lock_share;
    target->lock_share = LOCK_UNCHECKED;
    if (target_is_far(target)) return share ? far_unlock(win, rank) : far_flush(win, rank, FLUSH_AT_TARGET);
    lock_give_back(win, target->exposure, share);
    return MPI_SUCCESS;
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

static void give_back_near(struct win *win) {
    for (int i = 0; i < win->near.count; i++)
        if (win->targets[win->near.ranks[i]].lock_share) lock_drop(win, win->near.ranks[i]);
}

/* Holds no lock while it waits for one, since that one's holder may want another. */
static int take_near(struct win *win) {
    bool courteous = true;
    for (int i = 0; i < win->near.count;) {
        int rank = win->near.ranks[i++];
        struct target *target = &win->targets[rank];
        if (!target->lock_share && !lock_try(target->exposure, LOCK_READER, courteous)) {
            give_back_near(win);
            TRY(lock_await(win, rank, LOCK_READER));
            courteous = false;
            i = 0;
        }
        target->lock_share = LOCK_READER;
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
