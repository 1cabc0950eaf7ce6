/* Keepalives, which detect that a peer cannot be reached.
 *
 * A peer that has been quiet for a while gets a keepalive, which its progress thread answers whatever the
 * program is doing. Silence may be a link that will come back, so it is allowed for a long time, and it does
 * not count at all while the peer's host says that the peer is paused (liveness.c). A failed operation, or a
 * peer that has exited, is final. The job then ends after a short delay, which lets the launcher give its
 * better report first. Time counts only while this process runs, so a job may be suspended as a whole. */

#include <inttypes.h>

#include "base/settings.h"
#include "base/text.h"
#include "object/object.h"
#include "transport/deaths.h"
#include "transport/net/state.h"

#define LONGEST_KEEPALIVE_DELAY (2 * SECOND)
#define REPORT_DELAY (2 * SECOND)
/* Under another launcher a peer closes its port as it exits, and may take 2 s to say why, and the launcher
 * one more to end the job. That report is the better one. */
#define EXTERNAL_REPORT_DELAY (4 * SECOND)

int keepalive_setup(void) {
    const char *text = setting_text(SETTING_HOST_TIMEOUT);
    double seconds = text_seconds(text);
    if (seconds < 0)
        return fail(
            MPI_ERR_OTHER,
            "WEFT_HOST_TIMEOUT is \"%.40s\", but must be a number of seconds up to %d, or 0 for no limit",
            text, MOST_SECONDS);
    /* In a job that survives deaths, the launcher needs time to report one before this gives up. */
    net.keepalive.timeout =
        round_up((int64_t)(seconds * SECOND), MILLISECOND) * (boot.map->shape.survives_deaths ? 2 : 1);
    net.keepalive.delay = net.keepalive.timeout ? min64(net.keepalive.timeout / 4, LONGEST_KEEPALIVE_DELAY)
                                                : LONGEST_KEEPALIVE_DELAY;
    return MPI_SUCCESS;
}

int64_t keepalive_period(void) {
    return min64(KEEPALIVE_PERIOD, max64(net.keepalive.delay / 4, MILLISECOND));
}

noreturn void net_abort(const char *problem, const struct route *route, const char *detail) {
    char report[1024] = "";
    text_append(report, sizeof report, "rank %d on host %s %s%s", boot.rank, net.card.host, problem,
                route ? " " : "");
    if (route) route_describe(route, report, sizeof report);
    text_append(report, sizeof report, ": %s\n  it uses the provider %s", detail, net.description);
    boot_abort(EXIT_FAILURE, report);
}

void keepalive_note_error(struct route *route, int error) {
    if (route->error) return;
    LOG_ROUTE(route, "an operation has failed: %s", net.driver->strerror(error));
    route->error = error;
    route->silence = 0;
}

/* The driver may never give back what it holds for the peer. */
static void give_up(struct route *route) {
    if (route->is_gone) return;
    LOG_ROUTE(route, "is gone; what is sent to it is dropped");
    liveness_stop_asking(route);
    outgoing_discard(route);
    net.driver->give_up(route);
    net.held_bytes -= route->held_bytes;
    route->is_gone = true;
    route->is_congested = false;
    if (route->endpoint) route->endpoint->is_congested = false;
    doorbell_ring(waiting.doorbell);
}

void keepalive_note_hang_up(struct route *route, int error) {
    keepalive_note_error(route, error);
    if (route->is_resting) give_up(route);
}

void keepalive_note_deaths(void) {
    for (int32_t count = boot.map->death_count; net.deaths_seen < count; net.deaths_seen++) {
        struct route *route = route_find(map_deaths(boot.map)[net.deaths_seen]);
        if (route) give_up(route);
    }
}

static void lose(struct route *route) {
    LOG_ROUTE(route, "lost after %" PRId64 " ms of silence", route->silence / MILLISECOND);
    if (!route->is_watched) {
        outgoing_discard(route);
        return;
    }
    /* The last frame of a peer that has exited may be lost, so its silence is no fault. If this process is
     * the one that rests, a peer that has had a frame from it is watching it, and will report whatever it
     * misses. */
    bool is_left_to_peer = net.is_resting && route->delivered > 0;
    /* No launcher of this job's reports a death in another. */
    bool has_died = route->job && job_shows_deaths() && !route->is_resting && !net.is_resting;
    if (has_died && deaths_add(route->peer)) wait_wake_all();
    if (has_died || route->is_resting || is_left_to_peer || !route_matters(route)) {
        give_up(route);
        return;
    }
    char detail[256];
    snprintf(detail, sizeof detail,
             "no answer for %g s\n  check the host, the link and any firewall; WEFT_INTERFACE chooses "
             "the link, and WEFT_HOST_TIMEOUT the time",
             (double)net.keepalive.timeout / SECOND);
    const char *problem = route->job
                              ? "cannot go on, since a connected job has failed or is cut off: it has lost"
                          : route->received ? "has lost its connection to"
                                            : "cannot reach";
    net_abort(problem, route,
              route->has_exited ? "that process has ended"
              : route->error    ? net.driver->strerror(route->error)
                                : detail);
}

/* Where the job survives deaths, the launcher has the whole timeout in which to report one. */
static bool is_out_of_time(const struct route *route) {
    bool is_final = (route->error || route->has_exited) && (!boot.map->shape.survives_deaths || route->job);
    if (job_shows_deaths() && net.traits.is_tcp) is_final &= route->has_exited; /* it must be certain */
    int64_t delay = boot.starter == STARTER_OTHER && !route->job ? EXTERNAL_REPORT_DELAY : REPORT_DELAY;
    return (is_final && route->silence >= delay) ||
           (net.keepalive.timeout && route->silence >= net.keepalive.timeout);
}

/* Keepalives grow rarer as the silence lasts, since the provider may have to hold all of them. */
static bool is_keepalive_due(int64_t before, int64_t silence) {
    int64_t due = net.keepalive.delay;
    while (due <= before) due *= 2;
    return silence >= due;
}

static void check_route(struct route *route, int64_t elapsed) {
    bool is_of_concern = route_has_undelivered(route) ||
                         (route->is_watched && route_matters(route) && !route->is_resting && !net.is_resting);
    if (route->is_gone || !route->is_resolved || !is_of_concern) {
        liveness_stop_asking(route);
        return;
    }
    int64_t before = route->silence, overdue = net.keepalive.delay + net.keepalive.delay / 4;
    enum liveness liveness =
        route->has_exited ? LIVENESS_EXITED : liveness_of(route, before >= overdue || route->error);
    route->has_exited = liveness == LIVENESS_EXITED;
    /* Frames behind a gap show that the peer runs, and that the network has lost one. */
    bool is_excused = liveness == LIVENESS_PAUSED && !route->error && list_is_empty(&route->early);
    route->silence = is_excused ? min64(before + elapsed, overdue) : before + elapsed;
    if (is_excused && !route->was_paused) LOG_ROUTE(route, "is paused, so its silence does not count");
    route->was_paused = is_excused;
    if (is_out_of_time(route)) {
        lose(route);
    } else if (is_keepalive_due(before, route->silence)) {
        LOG_ROUTE(route, "keepalive after %" PRId64 " ms of silence", route->silence / MILLISECOND);
        outgoing_signal(route, true);
    }
}

/* A peer that talks to nobody could vanish unseen, so each process makes itself known on the next node. */
static void greet_next_node(void) {
    const struct map_node *next = map_node(boot.map, (boot.map->node + 1) % boot.map->shape.nodes);
    outgoing_signal(route_of(next->first_peer + (peer_id)(boot.place % next->size)), true);
}

void keepalive_check(int64_t elapsed) {
    net_assert_locked();
    elapsed = min64(elapsed, 2 * keepalive_period());
    boot_own_place()->keepalive_rounds++;
    bool is_time_to_greet =
        net.keepalive.age < net.keepalive.delay / 2 && net.keepalive.age + elapsed >= net.keepalive.delay / 2;
    net.keepalive.age += elapsed;
    if (is_time_to_greet && boot.map->shape.nodes > 1 && !net.is_resting) greet_next_node();
    keepalive_note_deaths();
    struct route *route;
    for (uint32_t i = 0; (route = route_next(&i));) {
        if (route->is_watched && !route->is_gone) route_resolve(route);
        check_route(route, elapsed);
    }
}

/* ---- Resting ---- */

void net_set_resting(bool is_resting) {
    net_lock();
    bool is_news = net.is_open && is_resting != net.is_resting;
    net.is_resting = is_resting;
    net.rest_began = clock_now();
    struct route *route;
    for (uint32_t i = 0; is_news && (route = route_next(&i));) {
        bool knows_this_process = route->is_watched || route->sent;
        if (!knows_this_process) outgoing_discard(route);
        if (knows_this_process && (is_resting || !route->is_resting))
            outgoing_signal(route, is_resting && !route->is_resting);
        if (!route->error) route->silence = 0;
    }
    net_unlock();
}

/* A resting peer may have exited, and so may one that has only had a first keepalive. They may also still be
 * there and need what is left to send, so they are waited for, but only briefly. */
static bool is_flushed(const struct route *route, int64_t waited) {
    if (route->is_gone) return true;
    if (!route->is_resting && route->is_watched && !route_has_parted(route))
        return !route_has_undelivered(route);
    bool has_unsent = route->held_bytes > 0 && !route->error;
    if (route->is_resting && route->credits_returned == route->credits_used)
        return !has_unsent || waited > KEEPALIVE_PERIOD / 8;
    return !route_has_undelivered(route) || waited > SECOND;
}

bool net_is_flushed(void) {
    net_lock();
    int64_t waited = clock_now() - net.rest_began;
    const struct route *route = NULL;
    for (uint32_t i = 0; net.is_open && (route = route_next(&i)) && is_flushed(route, waited);) continue;
    net_unlock();
    return !route;
}
