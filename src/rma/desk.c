#include "rma/desk.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/futex.h"
#include "p2p/engine.h"

enum { DESK_IDLE, DESK_ORDERED, DESK_CLOSED };

/* How long an origin watches for the owner to look, and to serve, in steps of a spin. */
enum { GLANCE_SPINS = 16, ORDER_SPINS = 128, BYTES_PER_SPIN = 32 };

static struct {
    struct desk *desk; /* NULL unless the helper is running */
    struct region_address region;
    pthread_t helper;
    int windows;
    struct task task;
    bool is_scheduled;
    const struct op *ops[REDUCTION_COUNT + 2]; /* by their numbers */
} own;

static struct list visits = LIST_EMPTY(visits);

/* ---- Mutexes between processes ---- */

enum { FREE, HELD, HELD_AND_WANTED };

static bool mutex_try(_Atomic uint32_t *mutex) {
    return atomic_compare_exchange_strong(mutex, &(uint32_t){FREE}, HELD);
}

static void mutex_take(_Atomic uint32_t *mutex) {
    if (mutex_try(mutex)) return;
    while (atomic_exchange(mutex, HELD_AND_WANTED) != FREE)
        futex_sleep(mutex, HELD_AND_WANTED, FUTEX_NO_LIMIT);
}

static void mutex_give(_Atomic uint32_t *mutex) {
    if (atomic_exchange(mutex, FREE) == HELD_AND_WANTED) futex_wake(mutex, 1);
}

/* ---- Serving ---- */

static inline void copy_run(char *to, const char *from, int64_t bytes) {
    if (bytes <= 32)
        copy_few(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

static void serve_update(const struct order *order, char *data) {
    char *memory = (char *)order->base;
    int64_t bytes = order->bytes;
    if (order->fetches) copy_run(data + (1 + order->compares) * bytes, memory, bytes);
    if (order->compares && memcmp(memory, data + bytes, bytes) != 0) return;
    reduce_kernel *kernel = own.ops[order->reduction]->kernels[order->element];
    if (kernel)
        kernel(memory, data, memory, bytes / basics[order->element].width);
    else
        copy_run(memory, data, bytes);
}

static void serve_copy(struct desk *desk, const struct order *order) {
    const struct series whole = {.bytes = order->bytes, .count = 1};
    const struct series *next = order->series_count ? desk->series : &whole;
    for (char *packed = desk->data; packed < desk->data + order->bytes;) {
        struct series series = *next++;
        for (int i = 0; i < series.count; i++, packed += series.bytes) {
            char *memory = address_add((void *)order->base, series.offset + i * series.stride);
            if (order->action == ORDER_WRITE)
                copy_run(memory, packed, series.bytes);
            else
                copy_run(packed, memory, series.bytes);
        }
    }
}

static bool is_ordered(struct desk *desk) {
    return atomic_load_explicit(&desk->state, memory_order_acquire) == DESK_ORDERED;
}

/* Gives up the server's mutex, which the caller has taken. */
static void serve(struct desk *desk) {
    if (is_ordered(desk)) {
        struct order order = desk->order;
        if (order.action == ORDER_UPDATE)
            serve_update(&order, desk->data);
        else
            serve_copy(desk, &order);
        atomic_store_explicit(&desk->state, DESK_IDLE, memory_order_release);
    }
    mutex_give(&desk->server);
}

/* An origin sleeps only after a summons, so the helper wakes it even if the owner did the work. */
static void *helper_run(void *argument) {
    struct desk *desk = argument;
    for (;;) {
        uint32_t summonses = atomic_load(&desk->summonses);
        mutex_take(&desk->server);
        serve(desk);
        futex_wake(&desk->state, FUTEX_EVERYONE);
        if (atomic_load(&desk->state) == DESK_CLOSED) return NULL;
        futex_sleep(&desk->summonses, summonses, FUTEX_NO_LIMIT);
    }
}

static void summon_helper(struct desk *desk) {
    atomic_fetch_add(&desk->summonses, 1);
    futex_wake(&desk->summonses, 1);
}

/* Returns whether any origin has been here. */
static bool look_at_own_desk(void) {
    struct desk *desk = own.desk;
    if (!desk) return false;
    atomic_store_explicit(&desk->looks, atomic_load_explicit(&desk->looks, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    if (is_ordered(desk) && mutex_try(&desk->server)) {
        serve(desk);
        return true;
    }
    return atomic_load_explicit(&desk->nudged, memory_order_relaxed) && atomic_exchange(&desk->nudged, false);
}

static bool attend(struct task *task) {
    own.is_scheduled = own.windows > 0;
    if (own.is_scheduled) task_schedule(task);
    return look_at_own_desk();
}

/* ---- The owner ---- */

/* The thread inherits a full mask, so the program's signals never go to it. */
static int helper_create(struct desk *desk) {
    const MPI_Op handles[] = {MPI_SUM,  MPI_PROD, MPI_MIN,  MPI_MAX,    MPI_LAND,   MPI_LOR,    MPI_LXOR,
                              MPI_BAND, MPI_BOR,  MPI_BXOR, MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE};
    for (size_t i = 0; i < LENGTH(handles); i++) {
        const struct op *op = handle_find(HANDLE_OP, HANDLE_BITS(handles[i]));
        if (op) own.ops[op->reduction] = op;
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int problem = pthread_create(&own.helper, NULL, helper_run, desk);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (problem)
        return fail(MPI_ERR_OTHER,
                    "cannot start the thread that serves this window: %s; MPI_Win_allocate needs none",
                    strerror(problem));
    pthread_setname_np(own.helper, "weft-windows");
    return MPI_SUCCESS;
}

static int desk_create(void) {
    void *memory;
    TRY(region_create_mapped(sizeof(struct desk), &own.region, &memory));
    int error = helper_create(memory);
    if (error) {
        region_unmap(&own.region, memory);
        region_destroy(&own.region);
        return error;
    }
    own.desk = memory;
    own.task.run = attend;
    return MPI_SUCCESS;
}

int desk_open(struct region_address *address) {
    if (!own.desk) TRY(desk_create());
    *address = own.region;
    own.windows++;
    if (!own.is_scheduled) attend(&own.task);
    return MPI_SUCCESS;
}

void desk_close(void) { own.windows--; }

void rma_finish(void) {
    struct desk *desk = own.desk;
    if (!desk) return;
    if (own.is_scheduled) list_remove(&own.task.link);
    desk_sit(desk);
    atomic_store(&desk->state, DESK_CLOSED);
    desk_leave(desk);
    summon_helper(desk);
    pthread_join(own.helper, NULL);
    /* The state stays, to tell a late origin from another job that the desk is closed. */
    int64_t kept = round_up(offsetof(struct desk, data), sysconf(_SC_PAGESIZE));
    madvise((char *)desk + kept, own.region.bytes - kept, MADV_REMOVE);
    region_unmap(&own.region, desk);
    memset(&own, 0, sizeof own);
}

/* ---- Origins ---- */

int visit_find(const struct region_address *address, struct visit **visit) {
    for (struct list *link = visits.next; link != &visits; link = link->next) {
        struct visit *known = CONTAINER_OF(link, struct visit, link);
        if (known->region.creator != address->creator || known->region.offset != address->offset) continue;
        known->references++;
        *visit = known;
        return MPI_SUCCESS;
    }
    void *memory;
    TRY(region_map(address, &memory));
    if (!(*visit = malloc(sizeof **visit))) {
        region_unmap(address, memory);
        return fail_no_memory("the way to another rank's window");
    }
    **visit = (struct visit){.desk = memory, .region = *address, .references = 1};
    list_append(&visits, &(*visit)->link);
    return MPI_SUCCESS;
}

void visit_release(struct visit *visit) {
    if (!visit || --visit->references > 0) return;
    list_remove(&visit->link);
    region_unmap(&visit->region, visit->desk);
    free(visit);
}

/* Spins briefly while a word keeps its value, and returns whether it changed. Two ranks often visit each
 * other at once, so this serves as it waits. */
static bool watch(_Atomic uint32_t *word, uint32_t value, int64_t spins) {
    for (; atomic_load_explicit(word, memory_order_acquire) == value; spins--) {
        if (spins == 0) return false;
        look_at_own_desk();
        cpu_relax();
    }
    return true;
}

/* While the owner computes, this reads only lines that do not change. */
bool visit_finds_owner(struct visit *visit) {
    struct desk *desk = visit->desk;
    if (visit->was_prompt || waiting.spins == 0) return visit->was_prompt;
    uint32_t looks = atomic_load_explicit(&desk->looks, memory_order_relaxed);
    visit->was_prompt = looks != visit->looks && watch(&desk->looks, looks, GLANCE_SPINS);
    visit->looks = looks;
    if (visit->was_prompt) return true;
    if (!atomic_load_explicit(&desk->nudged, memory_order_relaxed)) atomic_store(&desk->nudged, true);
    bell_ring(peer_bell(visit->region.creator));
    return false;
}

void desk_sit(struct desk *desk) {
    if (mutex_try(&desk->seat)) return;
    if (waiting.spins > 0) watch(&desk->seat, HELD, ORDER_SPINS);
    mutex_take(&desk->seat);
}

void desk_leave(struct desk *desk) { mutex_give(&desk->seat); }

static bool withdraw(struct desk *desk) {
    if (!mutex_try(&desk->server)) return false;
    bool withdrawn = atomic_exchange(&desk->state, DESK_IDLE) == DESK_ORDERED;
    mutex_give(&desk->server);
    return withdrawn;
}

enum order_outcome visit_order(struct visit *visit, bool has_other_way) {
    struct desk *desk = visit->desk;
    int64_t spins = ORDER_SPINS + desk->order.bytes / BYTES_PER_SPIN;
    if (atomic_load_explicit(&desk->state, memory_order_relaxed) == DESK_CLOSED) return ORDER_REFUSED;
    atomic_store_explicit(&desk->state, DESK_ORDERED, memory_order_release);
    if (visit->was_prompt && watch(&desk->state, DESK_ORDERED, spins)) return ORDER_SERVED;
    visit->was_prompt = false;
    if (has_other_way && withdraw(desk)) return ORDER_WITHDRAWN;
    if (is_ordered(desk)) summon_helper(desk);
    while (is_ordered(desk)) futex_sleep(&desk->state, DESK_ORDERED, FUTEX_NO_LIMIT);
    return ORDER_SERVED;
}
