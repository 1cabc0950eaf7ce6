/* Driving the provider from the progress thread, while the program is not polling.
 *
 * While the program polls, the thread only stands by, because waiting on the provider's descriptor would wake
 * it for every message. Otherwise it blocks on that descriptor, and rings this process's doorbell when
 * anything has happened. Not every provider has a descriptor, and some have timers that the descriptor does
 * not show, so the wait also has a time limit. The limit grows while nothing happens. */
#include <errno.h>

#include "transport/net/state.h"

enum {
    STANDBY = 4 * MILLISECOND,
    TIME_TO_PLACE = MILLISECOND, /* for a program that is asleep to wake */
    SHORTEST_NAP = 500 * MICROSECOND,
    SHORTEST_BLIND_NAP = 50 * MICROSECOND,
    LONGEST_BLIND_NAP = 10 * MILLISECOND,
    LONGEST_POLLING_NAP = MILLISECOND, /* with no descriptor at all, a nap delays every arrival */
};

void background_take_over(void) {
    if (net.background.is_standing_by && atomic_exchange(&net.background.is_standing_by, false))
        doorbell_summon(waiting.doorbell);
}

void background_hurry(void) {
    if (net.background.is_deep_asleep && atomic_exchange(&net.background.is_deep_asleep, false))
        doorbell_summon(waiting.doorbell);
}

/* The program arms its doorbell and then reads the flag, and this does the reverse, so one of the two sees
 * the other. */
static bool may_stand_by(int64_t now) {
    net.background.is_standing_by = true;
    if (now - net.last_own_poll < STANDBY && !doorbell_is_armed(waiting.doorbell, DOORBELL_MAIN)) return true;
    net.background.is_standing_by = false;
    return false;
}

/* Needs the lock. Returns the nap's length, which is 0 if the provider must be driven again first. */
static int64_t plan_nap(int64_t now) {
    int verdict = net.driver->try_wait();
    int64_t quiet = now - max64(net.last_traffic, net.background.last_change);
    if (verdict == 0 && list_is_empty(&net.stalled) && !net.unplaced)
        return min64(max64(2 * quiet, SHORTEST_NAP), keepalive_period());
    if (verdict == -EAGAIN && quiet < SHORTEST_BLIND_NAP) return 0;
    if (net.traits.wait_fd < 0) return min64(max64(quiet / 32, SHORTEST_BLIND_NAP), LONGEST_POLLING_NAP);
    return min64(max64(quiet / 4, SHORTEST_BLIND_NAP), LONGEST_BLIND_NAP);
}

/* Needs the lock. Returns the nap's length, or -1 if something has happened. A sleeper's last look takes the
 * lock too, so it either sees that or has armed the doorbell by now. */
static int64_t stand_in(int64_t now) {
    bool progressed = incoming_drive(now, true);
    /* Until an eager zero-copy payload has a receive posted, the provider may hold up all that is behind
     * it. */
    if (net.unplaced && now - net.unplaced_since >= TIME_TO_PLACE) {
        tagged_buffer_all();
        progressed = true;
    }
    int64_t length = progressed ? 0 : plan_nap(now);
    net.background.is_deep_asleep = length > MILLISECOND;
    return progressed ? -1 : length;
}

static enum neglect neglect;

enum neglect net_neglect(void) { return neglect; }

int64_t background_poll(struct transport *transport, int *fd) {
    int64_t now = clock_now(), length = STANDBY;
    net.background.is_deep_asleep = false;
    bool stands_by = may_stand_by(now), checks = now - net.background.last_check >= keepalive_period();
    bool expires = net.hold_deadline && now >= net.hold_deadline;
    *fd = net.traits.timer_fd;
    neglect = NEGLECT_NONE;
    if (stands_by && !checks && !expires && net.is_open) return STANDBY;
    net_lock();
    if (net.is_open && expires) net.driver->expire();
    if (net.is_open && checks) keepalive_check(now - net.background.last_check);
    if (net.is_open && !stands_by) length = stand_in(now);
    if (!stands_by) *fd = net.traits.wait_fd;
    if (!net.is_open) *fd = -1;
    if (!net.is_open) length = SECOND;
    net_unlock();
    if (checks) net.background.last_check = now;
    bool has_news = length < 0 || net.has_news;
    if (has_news) doorbell_ring(waiting.doorbell);
    if (!stands_by) neglect = has_news ? NEGLECT_NEWS : NEGLECT_QUIET;
    return max64(length, 0);
}
