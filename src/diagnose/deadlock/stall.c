/* A stalled rank's part in deadlock detection (boot/deadlock.h): it publishes what it waits for, and answers
 * each round of the coordinator's questions. It works under all the locks. */

#include "base/os/site.h"
#include "base/settings.h"
#include "base/sync/thread.h"
#include "comm/comm.h"
#include "diagnose/deadlock/deadlock.h"
#include "diagnose/profile/profile.h"
#include "p2p/match/unexpected.h"
#include "p2p/quiesce.h"
#include "p2p/replicated.h"
#include "transport/net/net.h"

enum { HINT_SEARCH = 64 };

/* A thread's latest stall. */
struct stall {
    int64_t idle_since;    /* tells it from the next */
    uint16_t polled_after; /* the round that was open before the thread's latest poll */
    int awaited;           /* see `awaited_rank` in boot/job.h */
    struct job_wait shown;
    struct list link; /* in `sleepers`, while it sleeps */
};

static struct list sleepers = LIST_EMPTY(sleepers);
static uint32_t changes;

static struct stall *stall_of(struct list *link) { return CONTAINER_OF(link, struct stall, link); }

/* ---- Hints ---- */

/* A partitioned send greets its receive with a source beyond all peers. A peer as the source is
 * creating a communicator; a string tag has become a hash, which would tell nothing. */
void message_describe(const struct envelope *message, char *text, size_t room) {
    if (message->source >= JOB_MAX_RANKS && message->source < ALL_PEERS) {
        text_append(text, room, "call to create a communicator from ");
        describe_peer((peer_id)message->source, text, room);
        if (message->context != CONTEXT_FROM_GROUPS) text_append(text, room, " with tag %d", message->tag);
        return;
    }
    text_append(text, room, "%s from rank %d with tag %d",
                message->source >> PEER_BITS ? "MPI_Psend_init" : "message",
                message->source % (1 << PEER_BITS), message->tag);
}

/* In how many of communicator, source and tag the message differs from the posted receive most like it. */
static int distance_to_receives(const struct envelope *message, bool *is_elsewhere) {
    int least = 4, searched = 0;
    FOR_EACH_VCI (vci) {
        struct list *all = &vci->posted.order;
        for (struct list *link = all->next; link != all && searched++ < HINT_SEARCH; link = link->next) {
            const struct envelope *wanted = &match_entry_of(link)->envelope;
            if (wanted->tag <= TAG_INTERNAL) continue;
            int distance = (wanted->context != message->context) +
                           (wanted->source != message->source && wanted->source != MPI_ANY_SOURCE) +
                           (wanted->tag != message->tag && wanted->tag != MPI_ANY_TAG);
            if (distance < least) *is_elsewhere = wanted->context != message->context;
            least = (int)min64(least, distance);
        }
    }
    return least;
}

/* Replaces the hint if one of the VCI's unexpected messages is nearer to a posted receive than `least`. */
static void improve_hint(const struct vci *vci, char hint[JOB_TEXT_ROOM], int *least) {
    const struct list *all = &vci->unexpected.order;
    int searched = 0;
    for (struct list *link = all->next; link != all && searched++ < HINT_SEARCH; link = link->next) {
        const struct envelope *message = &match_entry_of(link)->envelope;
        bool is_elsewhere = false;
        int distance = distance_to_receives(message, &is_elsewhere);
        if (message->tag < 0 || distance >= *least) continue;
        *least = distance;
        text_copy(hint, JOB_TEXT_ROOM, "holds an unreceived ");
        message_describe(message, hint, JOB_TEXT_ROOM);
        if (is_elsewhere) text_append(hint, JOB_TEXT_ROOM, " on another communicator");
    }
}

static void write_hint(char hint[JOB_TEXT_ROOM]) {
    int least = INT32_MAX;
    *hint = '\0';
    FOR_EACH_VCI (vci) improve_hint(vci, hint, &least);
}

/* ---- Answers ---- */

/* A program that has called MPI from two threads is not held to the level that it asked for. */
static bool has_free_thread(int stalled, uint32_t *switches) {
    if (boot_own_place()->sends_no_more || (!diagnosis.threads_may_call && locks_have_one_caller()))
        return false;
    return thread_count_unparked(stalled + 1, switches) != stalled;
}

/* Collectives in shared memory leave no other trace. */
static uint32_t collectives;
static void count_collectives(struct comm *comm) {
    collectives += comm->team.coll ? comm->team.coll->calls : 0;
}

static bool fallback_has_failed;

/* With several stalled threads, the last to fall asleep gives the answer that stands. A poller counts as
 * none. */
static void answer(uint16_t round, int stalled, int awaited) {
    static int stalled_before;
    struct job_answer answer = boot_own_place()->answer;
    if (!can_prove_deadlock() || (answer.round == round && !answer.has_free_thread)) return;
    bool spans_nodes = boot.map->shape.nodes > 1;
    if (spans_nodes && p2p_has_data_under_way()) return;
    struct net_counts cells = spans_nodes ? net_count_cells() : (struct net_counts){0};
    uint32_t switches = 0;
    boot_own_place()->sends_no_more = diagnosis.is_finalizing && boot_own_place()->is_finalizing;
    answer = (struct job_answer){.round = round,
                                 .has_free_thread = !stalled || has_free_thread(stalled, &switches)};
    collectives = 0;
    if (!stalled) comms_visit(count_collectives);
    /* A thread may have left its wait, done something and ended. */
    if (!answer.has_free_thread && stalled != stalled_before) {
        stalled_before = stalled;
        changes++;
    }
    answer.activity = changes + (uint32_t)cells.moved + collectives + (answer.has_free_thread ? 0 : switches);
    FOR_EACH_VCI (vci) {
        answer.activity += vci->serial + (uint32_t)vci->completions;
        answer.can_buffer |= !list_is_empty(&vci->fetchable) && !fallback_has_failed;
    }
    boot_own_place()->awaited_rank = awaited;
    boot_own_place()->cell_balance = cells.balance;
    boot_own_place()->deadlock_policy = (int32_t)setting_number(SETTING_DEADLOCK);
    boot_own_place()->answer = answer;
}

static void publish(uint16_t round) {
    struct job_rank *place = boot_own_place();
    int count = 0, awaited = NO_RANK;
    bool have_all_polled = true;
    for (struct list *link = sleepers.next; link != &sleepers; link = link->next, count++) {
        if (count < JOB_SHOWN_WAITS) place->waits[count] = stall_of(link)->shown;
        awaited = (int)max64(awaited, stall_of(link)->awaited);
        have_all_polled &= stall_of(link)->polled_after == round;
    }
    place->wait_count = count;
    place->polls_until = 0;
    place->sleepers = count;
    if (have_all_polled) answer(round, count, awaited);
}

/* ---- Stalls ---- */

void stall_describe(struct job_wait *shown, wait_describer *describe, const void *subject) {
    *shown = (struct job_wait){0};
    text_copy(shown->call, sizeof shown->call, current_call().name);
    site_stack(current_call().site, &shown->stack);
    if (describe) describe(subject, shown->arguments, sizeof shown->arguments);
    write_hint(boot_own_place()->hint);
    changes++;
}

static int noted_rank;

/* Ranks that meet in the team of all peers may do so in a session that is yet to start. */
static void note_awaited(const struct team *team, int rank) {
    if (team->size != ALL_PEERS && rank < team->size) noted_rank = boot_rank_of(peer_at(&team->peers, rank));
}

/* Another thread may cancel a request of the program's, mark its partitions as ready, or revoke a
 * communicator. And the job can end well with any thread but the main one still waiting. */
static bool is_beyond_help(const struct wait *wait) {
    if (thread_self() != diagnosis.main_thread || boot.map->shape.survives_deaths) return false;
    if (!text_starts_with(current_call().name, "MPI_Wait")) return true;
    const struct request *request = wait->is_over == request_has_ended ? wait->subject : NULL;
    return request && !request->class->cancel && !request->class->start;
}

static void stall_begin(struct stall *stall, const struct wait *wait) {
    *stall = (struct stall){.idle_since = wait->idle_since};
    noted_rank = NO_RANK;
    hooks.awaited = is_beyond_help(wait) ? note_awaited : NULL;
    stall_describe(&stall->shown, wait->describe, wait->subject);
    hooks.awaited = NULL;
    stall->awaited = noted_rank;
    /* The job may be ended before this rank wakes. */
    if (diagnosis.traces) trace_flush();
}

/* All ranks go on buffering from now on, or a chain of sends would get stuck anew at each of them. */
static bool buffer_if_asked(void) {
    static uint32_t buffering_requests;
    if (buffering_requests == boot.node.control->detection.buffering_requests) return false;
    buffering_requests = boot.node.control->detection.buffering_requests;
    if (job_has_replicas()) {
        replica_ask_fallback();
        return true;
    }
    fallback_has_failed = false;
    FOR_EACH_VCI (vci) fallback_has_failed |= !fallback_start(vci);
    return true;
}

/* The caller's own polls leave out the VCIs that other threads seem to attend, but the proof needs them all.
 */
static bool finds_work(void) {
    return !locks_have_one_caller() && !job_has_replicas() && progress_sweep_all();
}

/* Returns how long to sleep, having published the stall, or 0 if the wait should look again first. */
static int64_t stall_enter(struct stall *stall, struct wait *wait, int64_t nanoseconds) {
    static uint16_t latest_round;
    uint16_t round = boot.node.control->detection.round;
    /* Followers do not hear the doorbell. */
    if (round != latest_round) wait_wake_all();
    latest_round = round;
    if (buffer_if_asked() || finds_work()) {
        wait_restart(wait);
        return 0;
    }
    bool is_new = stall->idle_since != wait->idle_since;
    if (is_new) stall_begin(stall, wait);
    /* An answer needs a poll that began after the question, and the caller makes one on return. */
    if (is_new || stall->polled_after != round) {
        stall->polled_after = round;
        return 0;
    }
    list_append(&sleepers, &stall->link);
    publish(round);
    return max64(deadlock_coordinate(nanoseconds), 1);
}

void stall_handle(struct wait *wait, int64_t nanoseconds) {
    static _Thread_local struct stall stall;
    struct lock *widened = locks_widen();
    nanoseconds = stall_enter(&stall, wait, nanoseconds);
    locks_narrow(widened);
    if (!nanoseconds) return;
    wait_sleep(wait, nanoseconds);
    widened = locks_widen();
    list_remove(&stall.link);
    boot_own_place()->sleepers--;
    locks_narrow(widened);
}

void stall_answer_for_poller(const struct job_wait *shown) {
    boot_own_place()->waits[0] = *shown;
    boot_own_place()->wait_count = 1;
    buffer_if_asked();
    answer(boot.node.control->detection.round, 0, NO_RANK);
    deadlock_coordinate(0);
}
