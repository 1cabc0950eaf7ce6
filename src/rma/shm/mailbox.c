#include "rma/shm/mailbox.h"

#include <sys/mman.h>

#include "base/sync/futex.h"
#include "core/progress_thread.h"
#include "p2p/p2p.h"

enum { MAILBOX_IDLE, MAILBOX_REQUESTED, MAILBOX_CLOSED };

/* How long an origin watches for the owner to look, and to serve, in steps of a spin. */
enum { GLANCE_SPINS = 16, REQUEST_SPINS = 128, BYTES_PER_SPIN = 32 };

static struct {
    struct am_mailbox *mailbox; /* NULL unless the progress thread serves it */
    struct region_address region;
    struct service service;
    uint32_t summonses_seen; /* the progress thread's own */
    int windows;
    struct poller poller;
} own;

static struct list clients = LIST_EMPTY(clients);

/* ---- Mutexes between processes ----
 * A mutex names the process that holds it, so that it can be taken over from one that has died. */

enum { FREE = 0, WANTED = 1 << PEER_BITS };

/* Nothing wakes this futex when a process dies, so in a job that survives deaths the sleep has a time
 * limit. */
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
        if (state == FREE || rma_process_is_dead(state & ~WANTED)) {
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

static int serve_update(const struct mailbox_request *request, char *data) {
    int64_t bytes = request->bytes;
    return rma_update_apply(
        &(struct update){.memory = (char *)request->base,
                         .bytes = bytes,
                         .op = rma_reduction_op(request->reduction),
                         .element = &basics[request->element],
                         .operand = data,
                         .compare = request->compares ? data + bytes : NULL,
                         .before = request->fetches ? data + (1 + request->compares) * bytes : NULL});
}

static int serve_copy(const struct mailbox_request *request, const struct series *list, char *data) {
    const struct series whole = {.bytes = request->bytes, .count = 1};
    return series_move(request->series_count ? list : &whole, (int)max64(request->series_count, 1),
                       (char *)request->base, data, request->action == MAILBOX_WRITE ? UNPACK : PACK);
}

static bool has_request(struct am_mailbox *mailbox) {
    return atomic_load_explicit(&mailbox->state, memory_order_acquire) == MAILBOX_REQUESTED;
}

/* Gives up the server's mutex, which the caller has taken. */
static void serve(struct am_mailbox *mailbox) {
    if (has_request(mailbox)) {
        struct mailbox_request request = mailbox->request;
        char *data = mailbox_data(mailbox, request.half);
        int gpu_result = request.action == MAILBOX_UPDATE
                             ? serve_update(&request, data)
                             : serve_copy(&request, mailbox_series(mailbox, request.half), data);
        if (unlikely(gpu_result)) {
            mailbox->gpu_result = gpu_result;
            mailbox->gpu_failures++;
        }
        atomic_store_explicit(&mailbox->state, MAILBOX_IDLE, memory_order_release);
    }
    mutex_give(&mailbox->server);
}

/* An origin sleeps only after it has woken the progress thread, so that thread wakes it in turn, even if the
 * owner did the work. */
static int64_t serve_in_background(int *fd) {
    struct am_mailbox *mailbox = own.mailbox;
    uint32_t summonses = atomic_load(&mailbox->summonses);
    if (summonses == own.summonses_seen) return SERVICE_NO_LIMIT;
    own.summonses_seen = summonses;
    mutex_take(&mailbox->server);
    serve(mailbox);
    futex_wake(&mailbox->state, FUTEX_EVERYONE);
    return SERVICE_NO_LIMIT;
}

/* Returns whether any origin has been here. */
static bool look_at_own_mailbox(void) {
    struct am_mailbox *mailbox = own.mailbox;
    if (!mailbox) return false;
    atomic_store_explicit(&mailbox->looks, atomic_load_explicit(&mailbox->looks, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    if (has_request(mailbox) && mutex_try(&mailbox->server)) {
        serve(mailbox);
        return true;
    }
    return atomic_load_explicit(&mailbox->nudged, memory_order_relaxed) &&
           atomic_exchange(&mailbox->nudged, false);
}

static bool attend(struct poller *poller) { return look_at_own_mailbox(); }

/* ---- The owner ---- */

static int mailbox_create(void) {
    void *memory;
    TRY(region_create_mapped(sizeof(struct am_mailbox), &own.region, &memory));
    rma_reductions_prepare();
    own.mailbox = memory;
    own.service.run = serve_in_background;
    own.poller.poll = attend;
    int error = progress_thread_add(&own.service);
    if (!error) return MPI_SUCCESS;
    region_unmap(&own.region, memory);
    region_destroy(&own.region);
    own.mailbox = NULL;
    return error;
}

int mailbox_open(struct region_address *address) {
    if (!own.mailbox) TRY(mailbox_create());
    *address = own.region;
    own.windows++;
    poller_add(MAIN_VCI, &own.poller);
    return MPI_SUCCESS;
}

void mailbox_close(void) {
    if (--own.windows == 0) poller_remove(&own.poller);
}

void mailbox_finish(void) {
    struct am_mailbox *mailbox = own.mailbox;
    if (!mailbox) return;
    poller_remove(&own.poller);
    mailbox_lock(mailbox);
    atomic_store(&mailbox->state, MAILBOX_CLOSED);
    mailbox_unlock(mailbox);
    progress_thread_remove(&own.service);
    /* While a window has not been freed, the state stays, to tell a late origin from another job that the
     * mailbox is closed. */
    int64_t kept = round_up(offsetof(struct am_mailbox, data), sysconf(_SC_PAGESIZE));
    if (own.windows > 0)
        madvise((char *)mailbox + kept, own.region.bytes - kept, MADV_REMOVE);
    else
        region_destroy(&own.region);
    region_unmap(&own.region, mailbox);
    memset(&own, 0, sizeof own);
}

/* ---- Origins ---- */

int mailbox_connect(const struct region_address *address, struct mailbox_client **client) {
    for (struct list *link = clients.next; link != &clients; link = link->next) {
        struct mailbox_client *known = CONTAINER_OF(link, struct mailbox_client, link);
        if (known->region.creator != address->creator || known->region.offset != address->offset) continue;
        known->references++;
        *client = known;
        return MPI_SUCCESS;
    }
    void *memory;
    TRY(region_map(address, &memory));
    if (!(*client = malloc(sizeof **client))) {
        region_unmap(address, memory);
        return fail_no_memory("the way to another rank's window");
    }
    **client = (struct mailbox_client){.mailbox = memory, .region = *address, .references = 1};
    list_append(&clients, &(*client)->link);
    return MPI_SUCCESS;
}

void mailbox_disconnect(struct mailbox_client *client) {
    if (!client || --client->references > 0) return;
    list_remove(&client->link);
    region_unmap(&client->region, client->mailbox);
    free(client);
}

/* Spins briefly while a word keeps its value, and returns whether it changed. Two ranks often send each other
 * requests at once, so this serves its own mailbox as it waits. */
static bool watch(_Atomic uint32_t *word, uint32_t value, int64_t spins) {
    for (; atomic_load_explicit(word, memory_order_acquire) == value; spins--) {
        if (spins == 0) return false;
        look_at_own_mailbox();
        cpu_relax();
    }
    return true;
}

/* While the owner computes, this reads only lines that do not change. */
bool mailbox_has_waiting_owner(struct mailbox_client *client) {
    struct am_mailbox *mailbox = client->mailbox;
    if (client->was_prompt || wait_is_oversubscribed()) return client->was_prompt;
    uint32_t looks = atomic_load_explicit(&mailbox->looks, memory_order_relaxed);
    client->was_prompt = looks != client->looks && watch(&mailbox->looks, looks, GLANCE_SPINS);
    client->looks = looks;
    if (client->was_prompt) return true;
    if (!atomic_load_explicit(&mailbox->nudged, memory_order_relaxed)) atomic_store(&mailbox->nudged, true);
    doorbell_ring(peer_doorbell(client->region.creator));
    return false;
}

/* An origin that has died holding the lock may have left a request, which must not be served half
 * overwritten. */
void mailbox_lock(struct am_mailbox *mailbox) {
    if (mutex_try(&mailbox->origin_lock)) return;
    uint32_t state = atomic_load_explicit(&mailbox->origin_lock, memory_order_relaxed);
    if (!wait_is_oversubscribed() && state != FREE && !(state & WANTED))
        watch(&mailbox->origin_lock, state, REQUEST_SPINS);
    if (!mutex_take(&mailbox->origin_lock)) return;
    mutex_take(&mailbox->server);
    atomic_compare_exchange_strong(&mailbox->state, &(uint32_t){MAILBOX_REQUESTED}, MAILBOX_IDLE);
    mutex_give(&mailbox->server);
}

void mailbox_unlock(struct am_mailbox *mailbox) { mutex_give(&mailbox->origin_lock); }

static bool withdraw(struct am_mailbox *mailbox) {
    if (!mutex_try(&mailbox->server)) return false;
    bool withdrawn = atomic_exchange(&mailbox->state, MAILBOX_IDLE) == MAILBOX_REQUESTED;
    mutex_give(&mailbox->server);
    return withdrawn;
}

bool mailbox_post(struct mailbox_client *client) {
    struct am_mailbox *mailbox = client->mailbox;
    if (atomic_load_explicit(&mailbox->state, memory_order_relaxed) == MAILBOX_CLOSED) return false;
    client->spins = REQUEST_SPINS + mailbox->request.bytes / BYTES_PER_SPIN;
    atomic_store_explicit(&mailbox->state, MAILBOX_REQUESTED, memory_order_release);
    return true;
}

enum mailbox_outcome mailbox_await(struct mailbox_client *client, bool has_alternative) {
    struct am_mailbox *mailbox = client->mailbox;
    if (client->was_prompt && watch(&mailbox->state, MAILBOX_REQUESTED, client->spins)) return MAILBOX_SERVED;
    client->was_prompt = false;
    if (has_alternative && withdraw(mailbox)) return MAILBOX_WITHDRAWN;
    if (has_request(mailbox)) {
        atomic_fetch_add(&mailbox->summonses, 1);
        doorbell_summon(peer_doorbell(client->region.creator));
    }
    for (; has_request(mailbox); doze(&mailbox->state, MAILBOX_REQUESTED))
        if (rma_process_is_dead(client->region.creator)) return MAILBOX_REFUSED;
    return MAILBOX_SERVED;
}

enum mailbox_outcome mailbox_call(struct mailbox_client *client, bool has_alternative) {
    return mailbox_post(client) ? mailbox_await(client, has_alternative) : MAILBOX_REFUSED;
}
