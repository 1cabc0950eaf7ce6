#include "rma/remote.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/futex.h"
#include "p2p/engine.h"

enum {
    DESK_RUNS = 2 * KIB,
    DESK_BYTES = 96 * KIB,
    /* Each run costs a system call, and waking the helper costs about as much as this many. */
    FEW_RUNS = 8,
    LONG_RUN = 8 * KIB,
    SYSTEM_CALL_EFFORT = 32,
};

enum { SEAT_FREE, SEAT_TAKEN, SEAT_WANTED };
enum { DESK_IDLE, DESK_ORDERED, DESK_CLOSED };

struct desk {
    _Atomic uint32_t seat; /* a mutex for origins */
    _Atomic uint32_t state;
    enum remote_action action;
    int run_count;
    uintptr_t base;
    struct run runs[DESK_RUNS];
    _Alignas(CACHE_LINE) char data[DESK_BYTES];
};

/* A desk that this process has mapped. It serves every window that has its owner. */
struct known_desk {
    struct known_desk *next;
    struct region_address region;
    struct desk *desk;
};

static struct known_desk *known_desks;

static struct {
    struct region_address region;
    struct desk *desk; /* NULL unless the thread is running */
    pthread_t thread;
} helper;

/* ---- The helper ---- */

static void serve(struct desk *desk) {
    char *packed = desk->data;
    for (const struct run *run = desk->runs; run < desk->runs + desk->run_count; packed += run++->bytes) {
        char *memory = address_add((void *)desk->base, run->offset);
        char *to = desk->action == REMOTE_WRITE ? memory : packed;
        const char *from = desk->action == REMOTE_WRITE ? packed : memory;
        if (run->bytes <= 32)
            copy_few(to, from, run->bytes);
        else
            memcpy(to, from, run->bytes);
    }
}

static void *helper_run(void *argument) {
    struct desk *desk = argument;
    for (uint32_t state; (state = atomic_load(&desk->state)) != DESK_CLOSED;) {
        if (state == DESK_IDLE) {
            futex_sleep(&desk->state, DESK_IDLE, FUTEX_NO_LIMIT);
            continue;
        }
        serve(desk);
        atomic_compare_exchange_strong(&desk->state, &state, DESK_IDLE);
        futex_wake(&desk->state, FUTEX_EVERYONE);
    }
    return NULL;
}

/* The thread inherits a full mask, so the program's signals never go to it. */
static int create_thread(struct desk *desk) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int problem = pthread_create(&helper.thread, NULL, helper_run, desk);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (problem)
        return fail(MPI_ERR_OTHER, "cannot start the thread that serves this window: %s; MPI_Win_allocate needs none",
                    strerror(problem));
    pthread_setname_np(helper.thread, "weft-windows");
    helper.desk = desk;
    return MPI_SUCCESS;
}

int helper_start(struct region_address *desk) {
    if (!helper.desk) {
        void *memory = NULL;
        TRY(region_create(sizeof(struct desk), &helper.region));
        int error = region_map(&helper.region, &memory);
        if (!error) error = create_thread(memory);
        if (error) {
            if (memory) region_unmap(&helper.region, memory);
            region_destroy(&helper.region);
            return error;
        }
    }
    *desk = helper.region;
    return MPI_SUCCESS;
}

void rma_finish(void) {
    for (struct known_desk *known; (known = known_desks); free(known)) {
        known_desks = known->next;
        region_unmap(&known->region, known->desk);
    }
    if (!helper.desk) return;
    atomic_store(&helper.desk->state, DESK_CLOSED);
    futex_wake(&helper.desk->state, FUTEX_EVERYONE);
    pthread_join(helper.thread, NULL);
    /* The first page stays, to tell a late origin from another job that the desk is closed. */
    int64_t page = sysconf(_SC_PAGESIZE);
    madvise((char *)helper.desk + page, helper.region.bytes - page, MADV_REMOVE);
    region_unmap(&helper.region, helper.desk);
    helper.desk = NULL;
}

/* ---- The origin ---- */

static int find_desk(struct target *target) {
    const struct region_address *region = &target->exposure->desk;
    struct known_desk *known = known_desks;
    while (known && (known->region.creator != region->creator || known->region.offset != region->offset))
        known = known->next;
    if (!known) {
        void *memory;
        TRY(region_map(region, &memory));
        if (!(known = malloc(sizeof *known))) {
            region_unmap(region, memory);
            return fail_no_memory("the way to another rank's window");
        }
        *known = (struct known_desk){known_desks, *region, memory};
        known_desks = known;
    }
    target->desk = known->desk;
    return MPI_SUCCESS;
}

static void seat_take(struct desk *desk) {
    if (atomic_compare_exchange_strong(&desk->seat, &(uint32_t){SEAT_FREE}, SEAT_TAKEN)) return;
    while (atomic_exchange(&desk->seat, SEAT_WANTED) != SEAT_FREE)
        futex_sleep(&desk->seat, SEAT_WANTED, FUTEX_NO_LIMIT);
}

static void seat_leave(struct desk *desk) {
    if (atomic_exchange(&desk->seat, SEAT_FREE) == SEAT_WANTED) futex_wake(&desk->seat, 1);
}

/* Has the helper carry out what is on the desk. Returns false if it has ended. */
static bool desk_order(struct desk *desk) {
    if (!atomic_compare_exchange_strong(&desk->state, &(uint32_t){DESK_IDLE}, DESK_ORDERED)) return false;
    futex_wake(&desk->state, FUTEX_EVERYONE);
    while (atomic_load(&desk->state) == DESK_ORDERED) futex_sleep(&desk->state, DESK_ORDERED, FUTEX_NO_LIMIT);
    return atomic_load(&desk->state) == DESK_IDLE;
}

/* Both ways move as many of the bytes as suits them, and return how many that was: 0 if they cannot. */
static int64_t move_by_helper(struct desk *desk, const struct buffer *there, int64_t offset, int64_t bytes,
                              char *packed, enum remote_action action) {
    seat_take(desk);
    desk->action = action;
    desk->base = (uintptr_t)there->base;
    desk->run_count = buffer_runs(there, offset, min64(bytes, DESK_BYTES), desk->runs, DESK_RUNS);
    int64_t moved = 0;
    for (int i = 0; i < desk->run_count; i++) moved += desk->runs[i].bytes;
    if (action == REMOTE_WRITE) memcpy(desk->data, packed, moved);
    if (!desk_order(desk)) moved = 0;
    if (action == REMOTE_READ) memcpy(packed, desk->data, moved);
    seat_leave(desk);
    return moved;
}

static int64_t move_by_kernel(struct link *link, const struct buffer *there, int64_t offset, int64_t bytes,
                              char *packed, enum remote_action action) {
    struct run run;
    buffer_runs(there, offset, bytes, &run, 1);
    char *memory = address_add(there->base, run.offset);
    bool moved = action == REMOTE_WRITE ? link_write(link, memory, packed, run.bytes)
                                        : link_read(link, packed, memory, run.bytes);
    return moved ? run.bytes : 0;
}

static bool suits_kernel(const struct buffer *there) {
    int64_t runs = layout_run_count(there->type->layout);
    return there->type->dense || runs * there->count <= FEW_RUNS || there->type->size / runs >= LONG_RUN;
}

int remote_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                char *packed, enum remote_action action) {
    struct target *target = &win->targets[rank];
    struct link *link = suits_kernel(there) ? &team_peer(&win->team, rank)->link : NULL;
    if (win->patience > 0) win->patience -= SYSTEM_CALL_EFFORT;
    for (int64_t moved; bytes > 0; offset += moved, packed += moved, bytes -= moved) {
        if (link && (moved = move_by_kernel(link, there, offset, bytes, packed, action))) continue;
        if (!target->desk) TRY(find_desk(target));
        if (!(moved = move_by_helper(target->desk, there, offset, bytes, packed, action)))
            return fail(MPI_ERR_OTHER, "rank %d of %s has already called MPI_Finalize", rank, win_label(win));
    }
    return MPI_SUCCESS;
}
