/* Gathering a burst of small messages into one system call, which costs about as much as one of them alone.
 *
 * The first message to a peer always leaves at once. Another is held if it follows with no poll between, and
 * hardly any time. The next poll sends what is held, and a program that has sent usually waits soon.
 *
 * If it computes instead, a timer has the progress thread send. That is late, so such a program is then
 * spared for a number of messages, which doubles each time. Setting the timer is a system call too, so it is
 * never cancelled, and is moved only when less than half of its time is left. */
#include <sys/timerfd.h>
#include <unistd.h>

#include "transport/tcp/tcp.h"

enum {
    LONGEST_GAP = 10 * MICROSECOND,
    /* A burst that goes on is sent when it is this old or this large. */
    LONGEST_BURST = 40 * MICROSECOND,
    MOST_HELD_BYTES = 32 * KIB,
    TIMER_PERIOD = 200 * MICROSECOND,
    FIRST_PENALTY = 16,
    LARGEST_PENALTY = 4096,
};

static void release_held(void) {
    while (!list_is_empty(&tcp.held)) send_note_room(CONTAINER_OF(tcp.held.next, struct connection, unsent));
    tcp.held_since = 0;
}

static bool set_timer(int64_t now) {
    if (net.hold_deadline - now >= TIMER_PERIOD / 2) return true;
    int64_t deadline = now + TIMER_PERIOD;
    struct itimerspec when = {.it_value = {deadline / SECOND, deadline % SECOND}};
    if (timerfd_settime(tcp.timer, TFD_TIMER_ABSTIME, &when, NULL) != 0) return false;
    net.hold_deadline = deadline;
    return true;
}

void gather_offer(struct route *route, int64_t now) {
    struct connection *connection = route->connection;
    if (!connection || list_is_empty(&connection->unsent)) return;
    bool follows = connection->polls_at_send == tcp.polls && now - tcp.last_send < LONGEST_GAP;
    connection->polls_at_send = tcp.polls;
    if (tcp.held_since && now - tcp.held_since >= LONGEST_BURST) {
        release_held();
    } else if (follows && tcp.sends_to_skip > 0) {
        tcp.sends_to_skip--;
    } else if (follows && connection->queued_bytes < MOST_HELD_BYTES && (tcp.held_since || set_timer(now))) {
        list_remove(&connection->unsent);
        list_append(&tcp.held, &connection->unsent);
        if (!tcp.held_since) tcp.held_since = now;
        tcp.last_send = now;
        net.must_push = !list_is_empty(&tcp.unsent);
    }
}

void gather_end(void) {
    if (!tcp.held_since) return;
    tcp.penalty -= tcp.penalty > 0;
    release_held();
}

void gather_expire(void) {
    uint64_t expirations;
    if (read(tcp.timer, &expirations, sizeof expirations) < 0) return;
    net.hold_deadline = 0;
    if (!list_is_empty(&tcp.held)) {
        tcp.sends_to_skip = tcp.penalty = (int)min64(2 * tcp.penalty + FIRST_PENALTY, LARGEST_PENALTY);
        LOG(LOG_NET, "no poll has followed a burst, so the next %d messages are not gathered", tcp.penalty);
    }
    release_held();
}
