/* The lock of MPI_Win_lock, which lies in shared memory and is granted fairly. Its state is the number of
 * readers, or LOCK_WRITER.
 *
 * A request that cannot be granted at once takes a ticket, which is the present time. On each try it writes
 * that ticket into the lock, unless an older one is there, and all others leave the lock to the oldest. There
 * is no queue, so a request can be withdrawn, or its process die, at any moment.
 *
 * Strict order would deadlock a correct program in which one reader holds the lock and waits for a second
 * reader, which has asked after a writer. So while a writer is the oldest, time alternates between periods in
 * which new readers wait and periods in which they overtake it. A period is twice as long as any overtaking
 * reader has held the lock. So readers that poll have all left before it ends, and readers that need each
 * other lose at most half their time. */
#include "rma/replicas.h"

/* The lowest bit of a ticket is set for a writer. */
static int64_t ticket_time(int64_t ticket) { return ticket / 2; }

struct lock_request lock_request_open(uint32_t share) {
    return (struct lock_request){.share = share, .ticket = 2 * lock_clock(true) + (share == LOCK_WRITER)};
}

/* Time ends a delay if nothing else does, so it is never part of a deadlock. */
static void lock_request_delay(struct lock_request *lock_request, bool is_delayed) {
    if (is_delayed != lock_request->is_delayed) wait_outsiders += is_delayed ? 1 : -1;
    lock_request->is_delayed = is_delayed;
}

/* Returns the time if this reader may pass the writer that has that ticket, and otherwise 0. */
static int64_t lock_request_overtake(struct exposure *exposure, struct lock_request *lock_request,
                                     int64_t ticket) {
    int64_t now = lock_clock(false);
    if (!lock_request->overtakes_at) {
        int64_t period = FIRST_DELAY_NS + 2 * atomic_load(&exposure->longest_hold);
        int64_t age = now - ticket_time(ticket);
        lock_request->overtakes_at = age / period % 2 ? now : now + period - age % period;
    }
    lock_request_delay(lock_request, now < lock_request->overtakes_at);
    return lock_request->is_delayed || atomic_load(&exposure->lock.state) == 0 ? 0 : now;
}

bool lock_request_try(struct exposure *exposure, struct lock_request *lock_request, bool has_died,
                      struct hold *hold) {
    int64_t oldest = atomic_load(&exposure->oldest_ticket), overtook_at = 0;
    while ((!oldest || lock_request->ticket < oldest) &&
           !atomic_compare_exchange_weak(&exposure->oldest_ticket, &oldest, lock_request->ticket))
        continue;
    bool is_behind = oldest && oldest < lock_request->ticket && !has_died;
    if (is_behind && lock_request->share == LOCK_WRITER) return false;
    if (!is_behind || oldest % 2 == 0)
        lock_request_delay(lock_request, false);
    else if (!(overtook_at = lock_request_overtake(exposure, lock_request, oldest)))
        return false;
    if (!win_lock_seize(exposure, lock_request->share)) return false;
    if (lock_request->share == LOCK_WRITER) atomic_store(&exposure->longest_hold, 0);
    *hold = (struct hold){lock_request->share, overtook_at};
    return true;
}

/* The others are woken to show their tickets. */
void lock_request_close(const struct win *win, struct exposure *exposure, struct lock_request *lock_request) {
    lock_request_delay(lock_request, false);
    if (atomic_compare_exchange_strong(&exposure->oldest_ticket, &lock_request->ticket, 0))
        wait_word_notify(win, &exposure->lock);
    lock_request->share = 0;
}

void win_lock_note_overtaker(struct exposure *exposure, struct hold *hold) {
    int64_t held = lock_clock(false) - hold->overtook_at, oldest = atomic_load(&exposure->oldest_ticket);
    if (oldest && ticket_time(oldest) <= hold->overtook_at && held > atomic_load(&exposure->longest_hold))
        atomic_store(&exposure->longest_hold, held);
    hold->overtook_at = 0;
}
