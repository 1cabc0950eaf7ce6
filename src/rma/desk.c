#include "rma/desk.h"

#include <sys/mman.h>

#include "base/sync/futex.h"
#include "core/progress_thread.h"
#include "p2p/p2p.h"

enum { DESK_IDLE, DESK_ORDERED, DESK_CLOSED };

/* How long an origin watches for the owner to look, and to serve, in steps of a spin. */
enum { GLANCE_SPINS = 16, ORDER_SPINS = 128, BYTES_PER_SPIN = 32 };

static struct {
    struct desk *desk; /* NULL unless the progress thread serves it */
    struct region_address region;
    struct service service;
    uint32_t summonses_seen; /* the progress thread's own */
    int windows;
    struct poller poller;
} own;

static struct list visits = LIST_EMPTY(visits);

/* ---- Mutexes between processes ----
 * A mutex names the process that holds it, so that it can be taken over from one that has died. */

enum { FREE = 0, WANTED = 1 << PEER_BITS };

/* A death wakes nobody here, so a job that outlives deaths looks for them now and then. */
static void doze(_Atomic uint32_t *word, uint32_t value) {
    enum { DEATH_WATCH_NS = 10 * MILLISECOND };
    futex_sleep(word, value, boot.map->shape.survives_deaths ? DEATH_WATCH_NS : FUTEX_NO_LIMIT);
}

static bool mutex_try(_Atomic uint32_t *mutex) {
    return atomic_compare_exchange_strong(mutex, &(uint32_t){FREE}, boot.process);
}

/* Returns whether the last holder died with it. */
static bool mutex_take(_Atomic uint32_t *mutex) {
    if (mutex_try(mutex)) return false;
    for (;;) {
        uint32_t state = atomic_load(mutex);
        if (state == FREE || process_is_dead(state & ~WANTED)) {
            if (atomic_compare_exchange_strong(mutex, &state, boot.process | WANTED)) return state != FREE;
        } else if (atomic_compare_exchange_strong(mutex, &state, state | WANTED)) {
            doze(mutex, state | WANTED);
        }
    }
}

static void mutex_give(_Atomic uint32_t *mutex) {
    if (atomic_exchange(mutex, FREE) & WANTED) futex_wake(mutex, 1);
}

/* ---- Serving ---- */

static void serve_update(const struct order *order, char *data) {
    int64_t bytes = order->bytes;
    update_apply(&(struct update){.memory = (char *)order->base,
                                  .bytes = bytes,
                                  .op = reduction_op(order->reduction),
                                  .element = &basics[order->element],
                                  .operand = data,
                                  .compare = order->compares ? data + bytes : NULL,
                                  .before = order->fetches ? data + (1 + order->compares) * bytes : NULL});
}

static void serve_copy(const struct order *order, const struct series *list, char *data) {
    const struct series whole = {.bytes = order->bytes, .count = 1};
    series_move(order->series_count ? list : &whole, (int)max64(order->series_count, 1), (char *)order->base,
                data, order->action == ORDER_WRITE ? UNPACK : PACK);
}

static bool is_ordered(struct desk *desk) {
    return atomic_load_explicit(&desk->state, memory_order_acquire) == DESK_ORDERED;
}

/* Gives up the server's mutex, which the caller has taken. */
static void serve(struct desk *desk) {
    if (is_ordered(desk)) {
        struct order order = desk->order;
        char *data = desk_data(desk, order.half);
        if (order.action == ORDER_UPDATE)
            serve_update(&order, data);
        else
            serve_copy(&order, desk_series(desk, order.half), data);
        atomic_store_explicit(&desk->state, DESK_IDLE, memory_order_release);
    }
    mutex_give(&desk->server);
}

/* An origin sleeps only after a summons, so the progress thread wakes it even if the owner did the work. */
static int64_t serve_in_background(int *fd) {
    struct desk *desk = own.desk;
    uint32_t summonses = atomic_load(&desk->summonses);
    if (summonses == own.summonses_seen) return SERVICE_NO_LIMIT;
    own.summonses_seen = summonses;
    mutex_take(&desk->server);
    serve(desk);
    futex_wake(&desk->state, FUTEX_EVERYONE);
    return SERVICE_NO_LIMIT;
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

static bool attend(struct poller *poller) { return look_at_own_desk(); }

/* ---- The owner ---- */

static int desk_create(void) {
    void *memory;
    TRY(region_create_mapped(sizeof(struct desk), &own.region, &memory));
    reductions_prepare();
    own.desk = memory;
    own.service.run = serve_in_background;
    own.poller.poll = attend;
    int error = progress_thread_add(&own.service);
    if (!error) return MPI_SUCCESS;
    region_unmap(&own.region, memory);
    region_destroy(&own.region);
    own.desk = NULL;
    return error;
}

int desk_open(struct region_address *address) {
    if (!own.desk) TRY(desk_create());
    *address = own.region;
    own.windows++;
    poller_add(MAIN_VCI, &own.poller);
    return MPI_SUCCESS;
}

void desk_close(void) {
    if (--own.windows == 0) poller_remove(&own.poller);
}

void desk_finish(void) {
    struct desk *desk = own.desk;
    if (!desk) return;
    poller_remove(&own.poller);
    desk_sit(desk);
    atomic_store(&desk->state, DESK_CLOSED);
    desk_leave(desk);
    progress_thread_remove(&own.service);
    /* While a window has not been freed, the state stays, to tell a late origin from another job that the
     * desk is closed. */
    int64_t kept = round_up(offsetof(struct desk, data), sysconf(_SC_PAGESIZE));
    if (own.windows > 0)
        madvise((char *)desk + kept, own.region.bytes - kept, MADV_REMOVE);
    else
        region_destroy(&own.region);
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
    if (visit->was_prompt || wait_is_oversubscribed()) return visit->was_prompt;
    uint32_t looks = atomic_load_explicit(&desk->looks, memory_order_relaxed);
    visit->was_prompt = looks != visit->looks && watch(&desk->looks, looks, GLANCE_SPINS);
    visit->looks = looks;
    if (visit->was_prompt) return true;
    if (!atomic_load_explicit(&desk->nudged, memory_order_relaxed)) atomic_store(&desk->nudged, true);
    doorbell_ring(peer_doorbell(visit->region.creator));
    return false;
}

/* An origin that has died in the seat may have left an order, which must not be served half overwritten. */
void desk_sit(struct desk *desk) {
    if (mutex_try(&desk->seat)) return;
    uint32_t state = atomic_load_explicit(&desk->seat, memory_order_relaxed);
    if (!wait_is_oversubscribed() && state != FREE && !(state & WANTED))
        watch(&desk->seat, state, ORDER_SPINS);
    if (!mutex_take(&desk->seat)) return;
    mutex_take(&desk->server);
    atomic_compare_exchange_strong(&desk->state, &(uint32_t){DESK_ORDERED}, DESK_IDLE);
    mutex_give(&desk->server);
}

void desk_leave(struct desk *desk) { mutex_give(&desk->seat); }

static bool withdraw(struct desk *desk) {
    if (!mutex_try(&desk->server)) return false;
    bool withdrawn = atomic_exchange(&desk->state, DESK_IDLE) == DESK_ORDERED;
    mutex_give(&desk->server);
    return withdrawn;
}

bool visit_place_order(struct visit *visit) {
    struct desk *desk = visit->desk;
    if (atomic_load_explicit(&desk->state, memory_order_relaxed) == DESK_CLOSED) return false;
    visit->spins = ORDER_SPINS + desk->order.bytes / BYTES_PER_SPIN;
    atomic_store_explicit(&desk->state, DESK_ORDERED, memory_order_release);
    return true;
}

enum order_outcome visit_await_order(struct visit *visit, bool has_other_way) {
    struct desk *desk = visit->desk;
    if (visit->was_prompt && watch(&desk->state, DESK_ORDERED, visit->spins)) return ORDER_SERVED;
    visit->was_prompt = false;
    if (has_other_way && withdraw(desk)) return ORDER_WITHDRAWN;
    if (is_ordered(desk)) {
        atomic_fetch_add(&desk->summonses, 1);
        doorbell_summon(peer_doorbell(visit->region.creator));
    }
    for (; is_ordered(desk); doze(&desk->state, DESK_ORDERED))
        if (process_is_dead(visit->region.creator)) return ORDER_REFUSED;
    return ORDER_SERVED;
}

enum order_outcome visit_order(struct visit *visit, bool has_other_way) {
    return visit_place_order(visit) ? visit_await_order(visit, has_other_way) : ORDER_REFUSED;
}
