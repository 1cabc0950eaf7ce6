/* The inputs of the layers above: how the leader decides each one, and how all replicas then act on it. */
#include <sched.h>

#include "object/object.h"
#include "transport/replica/parts.h"

enum {
    MOST_EVENTS = MOST_AGREED_BYTES / sizeof(struct event),
    /* If the program polls at least this often, one log entry decides that several polls find nothing. Those
     * are called blind polls. */
    RAPID_POLL_NS = 5 * MICROSECOND,
    FRUITLESS_POLLS_PER_BLIND_ONE = 8,
    MOST_BLIND_POLLS = 64,
};

static const struct transport_ops replica_ops;

struct replicas replicas = {.transport.ops = &replica_ops,
                            .free_list = {sizeof(struct logged_message) + CACHE_LINE, .most_held = 2 * MIB},
                            .streams = LIST_EMPTY(replicas.streams),
                            .news = LIST_EMPTY(replicas.news),
                            .busy = LIST_EMPTY(replicas.busy)};
struct transport *const replica_transport = &replicas.transport;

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
    ASSERT(replicas.phase == REPLICAS_NOT_STARTED);
    replicas.count = boot.map->shape.replicas;
    replicas.own = map_process(boot.map, boot.process)->number / boot.size;
    replicas.client = client;
    replicas.shm = shm;
    settle_with_counterparts();
    TRY(peer_processes_start());
    TRY(streams_start());
    /* So that MPI_Wtime goes on from the times that it gave before MPI_Init. */
    if (replica_is_preloaded() && boot.map->shape.nodes > 1) {
        int64_t agreed = weft_preloaded.clock();
        replicas.clock.offset = agreed - clock_now();
    }
    replicas.phase = REPLICAS_RUNNING;
    return MPI_SUCCESS;
}

/* The entry shows a follower that would have gone on that it has diverged. */
void replica_rest(void) {
    ASSERT(replicas.phase == REPLICAS_RUNNING);
    replica_log_await_turn();
    replica_log_agree(ENTRY_REST, NULL, 0, 0);
    channels_rest();
    peer_processes_set_resting(true);
    replicas.phase = REPLICAS_RESTING;
}

void replica_wake(void) {
    if (replicas.phase != REPLICAS_RESTING) return;
    peer_processes_set_resting(false);
    replicas.phase = REPLICAS_RUNNING;
}

void replica_finish(void) {
    replicas.phase = REPLICAS_FINISHED;
    streams_finish();
    turns_finish();
    replica_log_finish();
    peer_processes_finish();
    logged_finish();
}

/* The order of threads is logged only for a program that has asked for that. */
static void require_one_thread(void) {
    if (unlikely(wait_resting_threads) && !replicas.orders_threads)
        boot_abort_call(EXIT_FAILURE, current_call(),
                        "another thread is inside MPI, but the thread level is at most "
                        "MPI_THREAD_SERIALIZED; ask for MPI_THREAD_MULTIPLE");
}

/* ---- Polls ---- */

/* Deciding ahead saves entries, and leaves a follower nothing to wait for if the program stops polling. */
static uint32_t choose_blind_polls(void) {
    bool is_rapid = clock_now() - replicas.last_fruitless_poll < RAPID_POLL_NS;
    replicas.fruitless_polls = is_rapid ? (uint32_t)min64(replicas.fruitless_polls + 1, INT32_MAX) : 0;
    return (uint32_t)min64(replicas.fruitless_polls / FRUITLESS_POLLS_PER_BLIND_ONE, MOST_BLIND_POLLS);
}

static int decide_poll(struct event *events) {
    if (!streams_have_news()) peer_processes_serve();
    int count = streams_list_news(events, MOST_EVENTS - 1);
    if (replicas.wants_fallback) events[count++] = (struct event){.kind = EVENT_FALLBACK};
    if (count > 0) {
        replicas.fruitless_polls = 0;
        return count;
    }
    events[0] = (struct event){.kind = EVENT_BLIND, .count = choose_blind_polls()};
    return events[0].count > 0;
}

/* Only a leader that has really polled yields its core after finding nothing. If replaying an empty poll took
 * as long as making it, a follower could never catch up with a leader that keeps polling. */
static bool poll_replayed(struct transport *transport) {
    if (replicas.phase != REPLICAS_RUNNING) return false;
    require_one_thread();
    replicas.logical_time++;
    waiting.poll_was_foregone = true;
    if (replicas.blind_polls > 0) {
        if (--replicas.blind_polls == 0) replicas.last_fruitless_poll = clock_now();
        return false;
    }
    struct event events[MOST_EVENTS];
    size_t bytes = 0;
    bool leads = replica_log_await_turn();
    waiting.poll_was_foregone = !leads;
    if (leads)
        bytes = (size_t)decide_poll(events) * sizeof *events;
    else
        channels_push();
    int count = (int)(replica_log_agree(ENTRY_POLL, events, bytes, sizeof events) / sizeof *events);
    for (int i = 0; i < count; i++)
        if ((uint32_t)events[i].rank >= (uint32_t)boot.size)
            divergence_report(boot.rank, "their log is damaged");
    if (count == 0 || events[0].kind == EVENT_BLIND) {
        replicas.blind_polls = count ? events[0].count : 0;
        replicas.last_fruitless_poll = clock_now();
        return false;
    }
    /* Handlers may send, and so learn of newer room than this entry has. */
    for (int i = 0; i < count; i++)
        if (events[i].kind < EVENT_CELLS) stream_apply(&events[i]);
    for (int i = 0; i < count; i++)
        if (events[i].kind == EVENT_CELLS) stream_apply(&events[i]);
    if (events[count - 1].kind == EVENT_FALLBACK) replicas.client->start_fallback();
    replicas.wants_fallback &= events[count - 1].kind != EVENT_FALLBACK;
    replicas.has_shown_place = false;
    return true;
}

void replica_look_closely(void) { replicas.blind_polls = replicas.fruitless_polls = 0; }
void replica_ask_fallback(void) { replicas.wants_fallback = replica_log_leads(); }

/* A follower that has diverged may wait for a log entry, while its leader waits for something that only that
 * follower can cause. So a leader that is about to stall logs one more poll, which shows the follower which
 * call it is in. */
static bool is_time_to_show_place(const struct wait *wait) {
    if (replicas.has_shown_place || !wait->is_armed || clock_now() - wait->idle_since < STALL_NS / 2)
        return false;
    return replicas.has_shown_place = true;
}

bool leader_has_news(const struct wait *wait) {
    return streams_have_news() || replicas.wants_fallback || is_time_to_show_place(wait);
}

enum replica_news replica_ask_news(const struct wait *wait) {
    require_one_thread();
    bool progressed = !replica_log_has_entry() && peer_processes_serve();
    if (replica_log_has_entry()) return REPLICA_POLL_NOW;
    if (replica_log_leads() && leader_has_news(wait)) return REPLICA_POLL_NOW;
    return progressed ? REPLICA_BUSY : REPLICA_IDLE;
}

/* ---- Endpoints ---- */

static void open_endpoint(struct endpoint *endpoint) {
    if (replicas.phase != REPLICAS_FINISHED) stream_attach(endpoint);
}

static bool reserve(struct endpoint *endpoint, int64_t bytes, struct slot *slot) {
    if (replicas.phase != REPLICAS_RUNNING) return false;
    require_one_thread();
    replicas.has_shown_place = false;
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
    replicas.has_shown_place = false;
    replica_log_agree(kind, value, bytes, bytes);
}

static bool must_agree(void) {
    if (replicas.phase != REPLICAS_RUNNING || boot.is_forked) return false;
    require_one_thread();
    return true;
}

void replica_agree(void *value, size_t bytes) {
    if (!must_agree()) return;
    bool was_begun = turn_begin();
    replica_log_await_turn();
    agree(ENTRY_VALUE, value, bytes);
    turn_end(was_begun);
}

int64_t replica_logical_time(int steps) { return replicas.logical_time += steps; }

/* A follower reads its own clock some time after the leader, so the largest difference is the truest. */
int64_t replica_clock(void) {
    if (!must_agree()) return max64(clock_now() + replicas.clock.offset, replicas.clock.latest);
    bool leads = replica_log_await_turn();
    int64_t own = clock_now(), now = max64(own + replicas.clock.offset, replicas.clock.latest);
    agree(ENTRY_CLOCK, &now, sizeof now);
    if (!leads && boot.map->shape.nodes > 1) {
        replicas.clock.offset =
            replicas.clock.has_offset ? max64(replicas.clock.offset, now - own) : now - own;
        replicas.clock.has_offset = true;
    }
    return replicas.clock.latest = now;
}
