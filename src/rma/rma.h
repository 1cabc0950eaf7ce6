/* One-sided communication: windows, their epochs and their locks.
 *
 * A rank is local if it shares memory with this process, and otherwise remote. With a local target the origin
 * does all the work of an operation, and has done it when the call returns, but for shm/deferred.h. So a
 * flush is a memory fence, and a request is complete from the start. A remote target is sent its operations
 * as active messages (am/remote.h), but for the puts and gets that go by RDMA (rdma/direct.h).
 *
 * Each window has one region of shared memory on each node. It holds the locks and signals of the ranks
 * there. For an allocated window it also holds their data, which all of them then reach with plain loads and
 * stores. The data of other windows is private to its owner, and local origins reach it through
 * shm/private.h. */
#pragma once

#include "comm/comm.h"
#include "transport/shm/region.h"

/* A word of shared memory that ranks wait for. Whoever changes it calls wait_word_notify. */
struct wait_word {
    _Atomic uint32_t state;
    atomic_bool watched; /* someone may go to sleep waiting */
};

/* What a rank shows to the others, in the window's region. */
struct exposure {
    /* The accumulate lock is held for the length of any accumulation on this rank, which is what makes them
     * atomic. It also covers the table of attached memory. Its state is the process that holds it. */
    _Alignas(CACHE_PAIR) struct wait_word accumulate_lock;
    _Atomic peer_id accumulate_lock_next; /* a process that has waited long for it and is next, or 0 */
    uint32_t attached_root, attached_free, attached_places; /* see attach.c */
    struct region_address attached;

    _Alignas(CACHE_PAIR) struct wait_word lock; /* MPI_Win_lock's; this and the next two: shm/lock.c */
    _Atomic int64_t oldest_ticket;              /* of the requests that wait for it, or 0 */
    _Atomic int64_t longest_hold;               /* of the readers that have overtaken that request, in ns */
    atomic_bool has_left;                       /* it has freed the window */
    int64_t start;                              /* of allocated data, in the region */
    struct region_address mailbox;

    /* Only the rank itself can reach such memory. Every origin reads this, so it shares no line with a lock.
     */
    _Alignas(CACHE_PAIR) atomic_bool has_gpu_memory;
};

enum access_state {
    ACCESS_CLOSED,
    ACCESS_LOCKING, /* another thread waits for the lock */
    ACCESS_STARTED, /* named in MPI_Win_start, and its post has not been seen yet */
    ACCESS_OPEN,
};

/* A lock that is held, or all zero. */
struct hold {
    uint32_t share;      /* what has been added to the lock's state */
    int64_t overtook_at; /* when this reader passed a waiting writer, or 0 */
};

/* A rank of the window, as this process knows it. That of a remote rank is all zero until it is used. */
struct target {
    char *base; /* in this process if `is_mapped`, and otherwise in the target */
    int64_t size, unit;
    struct exposure *exposure; /* NULL for a remote rank */
    enum access_state access;
    bool is_mapped;
    struct hold hold;                  /* this process's, of its lock */
    union {                            /* NULL until it is needed */
        struct mailbox_client *client; /* to a local rank; see shm/mailbox.h */
        struct rma_channel *channel;   /* to a remote one */
    };

    struct deferred_puts *deferred; /* or NULL */

    /* This process's mapping of the target's table of attached memory. */
    struct attachment *attached;
    struct region_address attached_region;
};

/* The kinds of access epoch. A fence's gives way to any other, since it begins only if operations follow. The
 * last two are open to every rank. */
enum epoch { EPOCH_NONE, EPOCH_START, EPOCH_LOCK, EPOCH_LOCKING_ALL, EPOCH_FENCE, EPOCH_LOCK_ALL };

struct ranks {
    int *ranks;
    int count;
};

struct win {
    struct object object;
    struct team team; /* a copy of the communicator's, for ranks and peers only */
    struct target *targets;
    enum epoch epoch;
    int locks;     /* the targets of an EPOCH_LOCK */
    int countdown; /* see win_keep_progress */

    struct ranks started; /* the targets of an EPOCH_START */
    struct ranks posted;  /* the origins whose MPI_Win_complete has not been seen yet */
    struct list deferred; /* see shm/deferred.h */
    int small_puts;       /* in this epoch, until they are a burst */
    bool is_posted;
    bool has_mailbox;
    bool is_retired;   /* all ranks have called MPI_Win_free */
    bool keeps_region; /* this rank has made it, and goes on using it after that; see transport/shm/spare.h */

    struct ranks local;        /* in order; the first one makes the region */
    struct win_remote *remote; /* NULL if all ranks are local */

    struct comm *comm; /* its own */
    struct region_address region;
    struct window_memory *memory;
    struct exposure *exposures; /* in the order of `local` */
    _Atomic uint64_t *signals;  /* see active.c */
    int64_t empty_attachments;
    struct info *hints;

    /* The predefined attributes point to these. */
    MPI_Aint size;
    int unit, flavour, model;
};

#ifdef __SANITIZE_THREAD__
#define FENCE(ordering) __sync_synchronize() /* gcc warns of the standard form there */
#else
#define FENCE(ordering) atomic_thread_fence(ordering)
#endif

/* Completes the operations so far at their local targets. */
static inline void memory_fence(void) { FENCE(memory_order_seq_cst); }

/* Completes them at the origin: a get's loads come before all that follows. On x86 it is no instruction. */
static inline void load_fence(void) { FENCE(memory_order_acquire); }

static inline struct target *win_self(const struct win *win) { return &win->targets[win->team.rank]; }

static inline bool target_is_remote(const struct target *target) { return unlikely(!target->exposure); }

static inline bool win_is_open_to(const struct win *win, const struct target *target) {
    return likely(win->epoch >= EPOCH_FENCE) || target->access == ACCESS_OPEN;
}

/* ---- win.c ---- */

/* Collective. `flavour` is one of the MPI_WIN_FLAVOR_ constants, and `info` may be NULL. */
int win_create(int flavour, void *base, int64_t size, int64_t unit, struct info *info, struct comm *comm,
               struct win **win);
int win_allocate(int flavour, int64_t size, int64_t unit, struct info *info, struct comm *comm, void **base,
                 struct win **win);
int win_free(struct win **handle);

/* A region that this process creates and maps, or neither. */
int region_create_mapped(int64_t bytes, struct region_address *address, void **memory);

int check_displacement_unit(const char *name, int64_t unit);

/* Closes this process's mailbox. Call it once all ranks of the job have left MPI; a later window opens
 * another. */
void rma_finish(void);

/* ---- query.c ---- */

/* Its name, or "the window". */
const char *win_label(const struct win *win);

int win_get_attribute(struct win *win, int key, void **value, int *found);
int win_shared_query(const struct win *win, int rank, MPI_Aint *size, int64_t *unit, void **base);

/* `info` may be NULL. Keys that it lacks keep their values. */
int win_set_hints(struct win *win, const struct info *info);

/* ---- attach.c ---- */

/* For memory that the program has given to a window, before any other rank can reach it. It may release the
 * locks. */
void exposure_note_memory(struct exposure *exposure, const void *base, int64_t size);

int win_attach(struct win *win, void *base, int64_t size);
int win_detach(struct win *win, const void *base);

/* Whether all of the data, which lies between the two addresses, is in memory that `rank` has attached. */
int attached_check(struct win *win, int rank, const struct buffer *data, int64_t low, int64_t high);

/* The same for one run. The caller is the target, or holds its accumulate lock and has mapped its table. */
bool attached_covers(const struct target *target, int64_t start, int64_t end);
COLD int fail_not_attached(const struct win *win, int rank, int64_t start, int64_t bytes);

/* Gives up this process's mappings of the tables, and its own table. */
void attached_forget(struct win *win);

/* ---- active.c ---- */

enum {
    POST_ASSERTIONS = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT,
    FENCE_ASSERTIONS = MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED,
};

COLD int fail_assertion(const char *name, int assertion, int allowed);
static inline int check_assertion(const char *name, int assertion, int allowed) {
    return likely(!(assertion & ~allowed)) ? MPI_SUCCESS : fail_assertion(name, assertion, allowed);
}

enum signal { SIGNAL_POSTED, SIGNAL_COMPLETED, SIGNALS };

/* The room that the signals of so many ranks need. */
int64_t win_signals_bytes(int ranks);

int win_fence(struct win *win, int assertion);
int win_post(struct win *win, const struct group *group);
int win_start(struct win *win, const struct group *group);
int win_complete(struct win *win);
int win_wait(struct win *win);
int win_test(struct win *win, int *done);

/* Fails unless an access epoch includes the rank. Waits for its MPI_Win_post if that is still to come. */
int epoch_admit(struct win *win, int rank);

/* Fail if an access epoch other than a fence's is open, and the second for an exposure epoch too. */
int epoch_check_no_access(const struct win *win);
int epoch_check_none(const struct win *win);

/* ---- shm/lock.c ---- */

/* What a holder adds to a lock's state. */
enum { LOCK_READER = 1, LOCK_WRITER = 1 << 30 };

/* How long a request that must not wait for ever does so at first. */
enum { FIRST_DELAY_NS = 500 * MICROSECOND };

/* Takes the lock if that is possible now, whoever waits for it. */
static inline bool win_lock_seize(struct exposure *exposure, uint32_t share) {
    uint32_t state = atomic_load(&exposure->lock.state);
    while (share == LOCK_WRITER ? state == 0 : state < LOCK_WRITER)
        if (atomic_compare_exchange_weak(&exposure->lock.state, &state, state + share)) return true;
    return false;
}

static inline bool win_lock_try(struct exposure *exposure, uint32_t share) {
    return likely(!atomic_load(&exposure->oldest_ticket)) && win_lock_seize(exposure, share);
}

/* A request for a lock that may have to wait. Its share is 0 unless it is open. */
struct lock_request {
    uint32_t share;
    bool is_delayed; /* it waits for `overtakes_at` */
    int64_t ticket, overtakes_at;
};

struct lock_request lock_request_open(uint32_t share);

/* If it gets the lock, it fills in `hold`. After a death it gets one try, in which it waits for nobody. */
bool lock_request_try(struct exposure *exposure, struct lock_request *lock_request, bool has_died,
                      struct hold *hold);
void lock_request_close(const struct win *win, struct exposure *exposure, struct lock_request *lock_request);

void win_lock_note_overtaker(struct exposure *exposure, struct hold *hold);

/* ---- passive.c ---- */

int win_lock(struct win *win, int lock_type, int rank, int assertion);
int win_unlock(struct win *win, int rank);
int win_lock_all(struct win *win, int assertion);
int win_unlock_all(struct win *win);

/* `rank` is MPI_PROC_NULL if any lock would have done. */
COLD int fail_not_locked(const struct win *win, int rank);

/* A program may wait by polling a window. So the calls that it would use count down, and at 0 they make
 * progress on messages and let other ranks have the core. `effort` is in units of one access to shared
 * memory. */
void win_make_progress(struct win *win);
static inline void win_keep_progress(struct win *win, int effort) {
    if (unlikely((win->countdown -= effort) < 0)) win_make_progress(win);
}

static inline int win_sync(struct win *win) {
    memory_fence();
    win_keep_progress(win, 1);
    return MPI_SUCCESS;
}

enum flush { FLUSH_AT_ORIGIN, FLUSH_AT_TARGET, FLUSHES };
enum { ALL_TARGETS = INT32_MIN };

/* A window with remote ranks keeps its countdown at 0, so its flushes take this slow path, and the fast path
 * need not test for remote ranks. */
int win_flush_slowly(struct win *win, int rank, enum flush flush);

static inline int win_flush_locked(struct win *win, int rank, enum flush flush) {
    if (flush == FLUSH_AT_TARGET)
        memory_fence();
    else
        load_fence();
    return unlikely(--win->countdown < 0) ? win_flush_slowly(win, rank, flush) : MPI_SUCCESS;
}

static inline int win_flush_all(struct win *win, enum flush flush) {
    bool is_locked = win->epoch == EPOCH_LOCK_ALL || win->epoch == EPOCH_LOCK;
    return likely(is_locked) ? win_flush_locked(win, ALL_TARGETS, flush)
                             : fail_not_locked(win, MPI_PROC_NULL);
}

static inline int win_flush(struct win *win, int rank, enum flush flush) {
    if (likely(win->epoch == EPOCH_LOCK_ALL) || rank == MPI_PROC_NULL ||
        likely(win->epoch == EPOCH_LOCK && win->targets[rank].access == ACCESS_OPEN))
        return win_flush_locked(win, rank, flush);
    return fail_not_locked(win, rank);
}

/* ---- deaths.c: for jobs that outlive their processes ---- */

/* Needs no lock. */
bool rma_process_is_dead(peer_id process);

bool win_has_lost_ranks(const struct win *win);
int win_check_alive(const struct win *win, int rank);

/* For a lock or an accumulate lock of that rank's. */
COLD int fail_holder_dead(const struct win *win, int rank);

/* ---- shm/wait_word.c ---- */

/* The subject of a wait for something of one rank's. */
struct awaited {
    const struct win *win;
    int rank;
    const char *what;
};

wait_describer awaited_describe;

/* One step of waiting for the wait word's state to change. */
int wait_word_wait(struct wait_word *word, struct wait *wait);

void wait_word_wake(const struct win *win, struct wait_word *word);
static inline void wait_word_notify(const struct win *win, struct wait_word *word) {
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&word->watched, memory_order_relaxed))) wait_word_wake(win, word);
}

/* Even with no share to give back, this orders the epoch's accesses before all that follows. */
static inline void win_lock_give_back(const struct win *win, struct exposure *exposure, struct hold *hold) {
    if (unlikely(hold->overtook_at)) win_lock_note_overtaker(exposure, hold);
    atomic_fetch_sub(&exposure->lock.state, hold->share);
    hold->share = 0;
    wait_word_notify(win, &exposure->lock);
}

/* For a process that has just taken an accumulate lock that is promised to `accumulate_lock_next`. Returns
 * whether it may keep it. */
COLD bool accumulate_lock_inherit(const struct win *win, struct exposure *exposure);

/* For one that has failed to get it. `since` starts as 0. Once the process has waited long, it is promised
 * the lock next. */
void accumulate_lock_claim(struct exposure *exposure, int64_t *since);

/* An accumulate lock's holder keeps the library's lock, and so waits for no other MPI call. */
static inline bool accumulate_lock_try(const struct win *win, struct exposure *exposure) {
    return atomic_compare_exchange_strong_explicit(&exposure->accumulate_lock.state, &(uint32_t){0},
                                                   boot.process, memory_order_acquire,
                                                   memory_order_relaxed) &&
           (likely(!atomic_load_explicit(&exposure->accumulate_lock_next, memory_order_relaxed)) ||
            accumulate_lock_inherit(win, exposure));
}

/* Whether its holder has died. It then stays held, since the memory may be half changed. */
bool accumulate_lock_is_orphaned(struct exposure *exposure);

int accumulate_lock_acquire(const struct win *win, int rank);

static inline void accumulate_lock_release(const struct win *win, struct exposure *exposure) {
    atomic_store_explicit(&exposure->accumulate_lock.state, 0, memory_order_release);
    wait_word_notify(win, &exposure->accumulate_lock);
}
