/* The inputs of the layers above: what the leader decides, and how all replicas act on it. */
#include <sched.h>

#include "object/object.h"
#include "transport/replica/parts.h"

enum {
    MOST_EVENTS = MOST_AGREED_BYTES / sizeof(struct event),
    /* A program that polls at least this often is given some fruitless polls in one entry. */
    RAPID_POLL_NS = 5 * MICROSECOND,
    FRUITLESS_POLLS_PER_BLIND_ONE = 8,
    MOST_BLIND_POLLS = 64,
};

struct replicas replicas;
struct transport *const replica_transport = &replicas.transport;
static const struct transport_ops replica_ops;

static enum { UNBORN, RUNNING, RESTING, FINISHED } phase;
static uint32_t blind_polls, fruitless_polls;
static int64_t last_fruitless_poll;
static bool wants_fallback;
static bool has_shown_place; /* by an entry, during the present stall */

/* A process waits for its counterparts far more often than for its rank's other replicas. So where there are
 * too few cores, counterparts take turns on the same ones, and each set of them goes at its own pace. */
static void settle_with_counterparts(void) {
    cpu_set_t allowed;
    if (boot.map->shape.nodes > 1 || boot.node.size <= boot.node.cores ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) != boot.node.cores)
        return;
    int cpu = 0;
    for (int64_t skipped = (int64_t)boot.place * boot.node.cores / boot.node.size;
         !CPU_ISSET(cpu, &allowed) || skipped-- > 0;)
        cpu++;
    cpu_move_to(cpu);
    wait_setup(waiting.doorbell, waiting.sleepers, waiting.processes, waiting.cores);
}

int replica_start(const struct replica_client *client, struct shm *shm) {
    replicas = (struct replicas){.transport = {&replica_ops, replicas.transport.client},
                                 .count = boot.map->shape.replicas,
                                 .own = map_process(boot.map, boot.process)->number / boot.size,
                                 .client = client,
                                 .shm = shm};
    settle_with_counterparts();
    TRY(peer_processes_start());
    TRY(streams_start());
    phase = RUNNING;
    return MPI_SUCCESS;
}

/* The entry shows a follower that would have gone on that it has diverged. */
void replica_rest(void) {
    log_await_turn();
    log_agree(ENTRY_REST, NULL, 0, 0);
    channels_rest();
    peer_processes_set_resting(true);
    phase = RESTING;
}

void replica_wake(void) {
    if (phase != RESTING) return;
    peer_processes_set_resting(false);
    phase = RUNNING;
}

void replica_finish(void) {
    phase = FINISHED;
    streams_finish();
    log_finish();
    peer_processes_finish();
    logged_finish();
}

/* The order in which threads take the lock is an input too, but not one that can be replayed. */
static void require_one_thread(void) {
    if (unlikely(wait_resting_threads))
        boot_abort_call(EXIT_FAILURE, current_call(),
                        "another thread is inside MPI, but under --replicas the thread level is at most "
                        "MPI_THREAD_SERIALIZED");
}

/* ---- Polls ---- */

/* Deciding ahead saves entries, and leaves a follower nothing to wait for if the program stops polling. */
static uint32_t choose_blind_polls(void) {
    bool is_rapid = clock_now() - last_fruitless_poll < RAPID_POLL_NS;
    fruitless_polls = is_rapid ? (uint32_t)min64(fruitless_polls + 1, INT32_MAX) : 0;
    return (uint32_t)min64(fruitless_polls / FRUITLESS_POLLS_PER_BLIND_ONE, MOST_BLIND_POLLS);
}

static int decide_poll(struct event *events) {
    if (!streams_have_news()) peer_processes_serve();
    int count = streams_list_news(events, MOST_EVENTS - 1);
    if (wants_fallback) events[count++] = (struct event){.kind = EVENT_FALLBACK};
    if (count > 0) {
        fruitless_polls = 0;
        return count;
    }
    events[0] = (struct event){.kind = EVENT_BLIND, .count = choose_blind_polls()};
    return events[0].count > 0;
}

/* Only a leader that has really looked gives its core away after a failure. If replaying a fruitless poll
 * took as long as making it, a leader that polls while a follower catches up would put it ever further
 * behind. */
static bool poll_replayed(struct transport *transport) {
    if (phase != RUNNING) return false;
    require_one_thread();
    waiting.poll_was_foregone = true;
    if (blind_polls > 0) {
        if (--blind_polls == 0) last_fruitless_poll = clock_now();
        return false;
    }
    struct event events[MOST_EVENTS];
    size_t bytes = 0;
    bool leads = log_await_turn();
    waiting.poll_was_foregone = !leads;
    if (leads)
        bytes = (size_t)decide_poll(events) * sizeof *events;
    else
        channels_push();
    int count = (int)(log_agree(ENTRY_POLL, events, bytes, sizeof events) / sizeof *events);
    for (int i = 0; i < count; i++)
        if ((uint32_t)events[i].rank >= (uint32_t)boot.size)
            divergence_report(boot.rank, "their log is damaged");
    if (count == 0 || events[0].kind == EVENT_BLIND) {
        blind_polls = count ? events[0].count : 0;
        last_fruitless_poll = clock_now();
        return false;
    }
    /* Handlers may send, and so learn of newer room than this entry has. */
    for (int i = 0; i < count; i++)
        if (events[i].kind < EVENT_CELLS) stream_apply(&events[i]);
    for (int i = 0; i < count; i++)
        if (events[i].kind == EVENT_CELLS) stream_apply(&events[i]);
    if (events[count - 1].kind == EVENT_FALLBACK) replicas.client->start_fallback();
    wants_fallback &= events[count - 1].kind != EVENT_FALLBACK;
    has_shown_place = false;
    return true;
}

void replica_look_closely(void) { blind_polls = fruitless_polls = 0; }
void replica_ask_fallback(void) { wants_fallback = log_leads(); }

/* A follower that has diverged may wait for an entry while its leader waits for what only that follower can
 * bring about. So a leader that is about to stall makes one more poll. */
static bool is_time_to_show_place(const struct wait *wait) {
    if (has_shown_place || !wait->is_armed || clock_now() - wait->idle_since < STALL_NS / 2) return false;
    return has_shown_place = true;
}

enum replica_news replica_ask_news(const struct wait *wait) {
    require_one_thread();
    bool progressed = !log_has_entry() && peer_processes_serve();
    if (log_has_entry()) return REPLICA_POLL_NOW;
    if (log_leads() && (streams_have_news() || wants_fallback || is_time_to_show_place(wait)))
        return REPLICA_POLL_NOW;
    return progressed ? REPLICA_BUSY : REPLICA_IDLE;
}

/* ---- Endpoints ---- */

static void open_endpoint(struct endpoint *endpoint) {
    if (phase != FINISHED) stream_attach(endpoint);
}

static bool reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    if (phase != RUNNING) return false;
    require_one_thread();
    has_shown_place = false;
    return stream_reserve(endpoint, bytes, slot);
}

static const struct transport_ops replica_ops = {.name = "replicas",
                                                 .capabilities = CAPABILITY_DETERMINISTIC,
                                                 .open = open_endpoint,
                                                 .reserve = reserve,
                                                 .commit = stream_send,
                                                 .poll = poll_replayed};

/* ---- Values ---- */

static void agree(enum entry_kind kind, void *value, size_t bytes) {
    has_shown_place = false;
    log_agree(kind, value, bytes, bytes);
}

static bool must_agree(void) {
    if (phase != RUNNING || boot.is_forked) return false;
    require_one_thread();
    return true;
}

void replica_agree(void *value, size_t bytes) {
    if (!must_agree()) return;
    log_await_turn();
    agree(ENTRY_VALUE, value, bytes);
}

/* A follower reads its own clock some time after the leader, so the largest difference is the truest. */
int64_t replica_clock(void) {
    static int64_t offset, latest;
    static bool has_offset;
    if (!must_agree()) return max64(clock_now() + offset, latest);
    bool leads = log_await_turn();
    int64_t own = clock_now(), now = max64(own + offset, latest);
    agree(ENTRY_CLOCK, &now, sizeof now);
    if (!leads && boot.map->shape.nodes > 1) {
        offset = has_offset ? max64(offset, now - own) : now - own;
        has_offset = true;
    }
    return latest = now;
}
