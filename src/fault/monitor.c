/* The failure monitor: it detects deaths, and says which operations can no longer complete.
 *
 * It is a poller of the main VCI in a job that shows deaths, and of a communicator's VCI while that is
 * revoked. So no other job pays for it. A job that shows deaths has only the main VCI.
 *
 * A collective that needs a dead member fails at once, and leaves living members waiting. Those cannot tell
 * whether it has left or is merely late, as it may be in a collective that the dead member had finished. So
 * they wait a little, until the death is overdue, and then fail too. Only the choice between success and
 * error depends on time; no result does. */
#include <stdio.h>

#include "coll/collective.h"
#include "fault/parts.h"

enum {
    OVERDUE_NS = 100 * MILLISECOND,
    /* The news of a death may overtake the last messages on the network. */
    NETWORK_DELAY_NS = 20 * MILLISECOND,
};

/* A delay that the deaths pass through, in batches. */
struct death_delay {
    int entered, passed;
    int64_t until;
};

struct vci_monitor {
    struct poller poller;
    struct list alerted; /* fault states */
};

static struct {
    struct vci_monitor vcis[MOST_VCIS];
    bool is_alert, is_timing;
    struct death_delay known, overdue;
    struct table dead; /* the known ones, by peer */
    int revoked;
    int (*next_inspector)(const struct collective *, struct team *, const struct coll_form *);
} monitor;

int deaths_known(void) { return monitor.known.passed; }

bool death_is_known(peer_id peer) { return table_find(&monitor.dead, peer); }

struct process_title process_title(peer_id peer) {
    struct process_title title = {"a process of another job"};
    if (boot_rank_of(peer) >= 0) snprintf(title.text, sizeof title.text, "world rank %d", boot_rank_of(peer));
    return title;
}

bool fault_has_happened(void) { return hooks.fault || (job_shows_deaths() && deaths_count()); }

void *fault_allocate(void *old, size_t bytes) {
    void *memory = realloc(old, bytes);
    if (!memory) boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
    return memory;
}

/* ---- Errors ---- */

/* Where nobody dies, a communicator that has no state yet has no trouble either. So this then only reads, as
 * it must under the lock of one VCI. */
static struct fault_state *state_behind(const struct team *team) {
    struct comm *comm = (struct comm *)team->owner;
    if (!comm || !comm->object.class || comm->object.class->kind != HANDLE_COMM) return NULL;
    return job_shows_deaths() ? fault_state_of(comm) : comm->fault_state;
}

static int fail_dead(int error, const struct team *team, const struct fault_state *state, peer_id peer,
                     const char *consequence) {
    const struct comm *comm = state ? state->comm : NULL;
    int rank = comm ? group_rank_of(comm->remote ? comm->remote : comm->group, peer) : MPI_UNDEFINED;
    if (rank == MPI_UNDEFINED) return fail(error, "%s has died%s", process_title(peer).text, consequence);
    return fail(error, "rank %d of %s has died%s", rank, team_label(team), consequence);
}

static int fail_revoked(const struct team *team) {
    return fail(MPIX_ERR_REVOKED, "%s has been revoked; MPIX_Comm_shrink gives a new one", team_label(team));
}

static int fail_collective(const struct team *team, const struct fault_state *state) {
    if (state->failed_count == 0)
        return fail(MPIX_ERR_PROC_FAILED, "the whole remote group of %s has died", team_label(team));
    return fail_dead(MPIX_ERR_PROC_FAILED, team, state, state->failed[0],
                     "; collectives need a communicator without it, which MPIX_Comm_shrink gives");
}

static int error_for_collectives(const struct team *team) {
    const struct fault_state *state = state_behind(team);
    if (state && state->is_revoked) return fail_revoked(team);
    return state && state->is_broken ? fail_collective(team, state) : MPI_SUCCESS;
}

static int error_for_wildcard(const struct team *team, const struct fault_state *state) {
    const struct group *remote = state->comm->remote;
    for (int i = state->acknowledged; i < state->failed_count; i++)
        if (!remote || group_rank_of(remote, state->failed[i]) != MPI_UNDEFINED)
            return fail_dead(MPIX_ERR_PROC_FAILED_PENDING, team, state, state->failed[i],
                             ", and might have been the sender; to wait for the others, call "
                             "MPIX_Comm_ack_failed");
    return MPI_SUCCESS;
}

static int error_for(const struct team *team, int rank, int tag) {
    struct fault_state *state = state_behind(team);
    if (state && state->is_revoked) return fail_revoked(team);
    bool is_dead = rank >= 0 && death_is_known(peer_at(&team->peers, rank));
    if (state && tag <= TAG_LAST_JOINT) {
        bool is_overdue = state->failed_count && state->first_death < monitor.overdue.passed;
        if (!state->is_broken && (is_dead || is_overdue)) {
            state->is_broken = true;
            failure_monitor_alert(state);
        }
        return error_for_collectives(team);
    }
    if (is_dead) return fail_dead(MPIX_ERR_PROC_FAILED, team, state, peer_at(&team->peers, rank), "");
    return state && rank == MPI_ANY_SOURCE && tag > TAG_INTERNAL ? error_for_wildcard(team, state)
                                                                 : MPI_SUCCESS;
}

static struct fault_hooks fault_hooks = {error_for, error_for_collectives, .is_dead = death_is_known};

/* The other forms report through their requests; see schedule_store. */
static int inspect_collective(const struct collective *call, struct team *team,
                              const struct coll_form *form) {
    int error = error_for_collectives(team);
    if (error) return form->mode == COLL_BLOCKING ? error : MPI_SUCCESS;
    if (monitor.next_inspector) TRY(monitor.next_inspector(call, team, form));
    return form->mode == COLL_BLOCKING ? error_for_collectives(team) : MPI_SUCCESS;
}

/* ---- The failure monitor ---- */

/* Returns whether a batch has passed. */
static bool delay_advance(struct death_delay *delay, int arrived, int64_t duration) {
    if (delay->entered == arrived && delay->passed == arrived) return false;
    if (delay->passed == delay->entered) {
        delay->entered = arrived;
        delay->until = clock_now() + duration;
    }
    if (clock_now() < delay->until) return false;
    delay->passed = delay->entered;
    return true;
}

static void bury(int first) {
    for (int i = first; i < deaths_known(); i++)
        if (!table_add(&monitor.dead, death_at(i), &monitor))
            boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
    failure_monitor_alert(NULL);
    for (int i = first; i < deaths_known(); i++) failure_drop_peer(MAIN_VCI, death_at(i));
    revocations_note_deaths();
    agreements_note_deaths();
}

static bool follow_deaths(void) {
    bool progressed = shm_forget_dead(&MAIN_VCI->shm);
    int known = deaths_known();
    if (delay_advance(&monitor.known, MAIN_VCI->shm.deaths.forgotten,
                      boot.map->shape.nodes > 1 ? NETWORK_DELAY_NS : 0))
        bury(known);
    if (delay_advance(&monitor.overdue, deaths_known(), OVERDUE_NS)) failure_monitor_alert(NULL);
    /* A wait that time alone will end is no deadlock. */
    bool is_timing = monitor.overdue.passed < MAIN_VCI->shm.deaths.noticed;
    wait_outsiders += is_timing - monitor.is_timing;
    monitor.is_timing = is_timing;
    return progressed;
}

static bool poll_failures(struct poller *poller) {
    struct vci_monitor *own = CONTAINER_OF(poller, struct vci_monitor, poller);
    struct vci *vci = &vcis[own - monitor.vcis];
    bool progressed = false;
    if (job_shows_deaths() && monitor.overdue.passed < deaths_count()) progressed = follow_deaths();
    bool is_alert = monitor.is_alert;
    if (is_alert) monitor.is_alert = false;
    if (hooks.fault) progressed |= failure_review(vci, is_alert);
    for (; !list_is_empty(&own->alerted); progressed = true) {
        struct fault_state *state = CONTAINER_OF(own->alerted.next, struct fault_state, alerted);
        list_remove(&state->alerted);
        list_init(&state->alerted);
        failure_review_team(&state->comm->team);
    }
    if (!job_shows_deaths() && !monitor.revoked) poller_remove(poller);
    return progressed;
}

void failure_monitor_alert(struct fault_state *state) {
    struct vci *vci = state ? state->comm->team.vci : MAIN_VCI;
    struct vci_monitor *own = &monitor.vcis[vci->index];
    if (!hooks.fault) {
        hooks.fault = &fault_hooks;
        monitor.next_inspector = hooks.collective;
        hooks.collective = inspect_collective;
    }
    monitor.is_alert |= !state;
    if (state && list_is_empty(&state->alerted)) list_append(&own->alerted, &state->alerted);
    poller_add(vci, &own->poller);
    /* This thread may leave MPI before the next poll. */
    wait_wake_all();
}

void failure_monitor_count_revoked(int change) {
    monitor.revoked += change;
    fault_hooks.has_revoked = monitor.revoked > 0;
}

/* ---- Starting and finishing ---- */

noreturn void fault_message_reject(void) {
    boot_abort(EXIT_FAILURE,
               "a message about a failure is damaged; do all hosts have the same version of Weft?");
}

static void message_has_come(peer_id from, void *memory, size_t bytes) {
    struct fault_message *message = memory;
    if (bytes < sizeof *message || bytes != message_bytes(message)) fault_message_reject();
    struct lock *widened = locks_widen(); /* from the main lock, which is kept meanwhile */
    if (message->kind >= MESSAGE_VOTE) {
        agreement_arrived(fault_state_of_context(message->context), from, message);
    } else {
        revocation_arrived(from, message);
        free(message);
    }
    locks_narrow(widened);
}

static void message_is_too_late(peer_id from, void *message, size_t bytes) { free(message); }

void fault_start(void) {
    hooks.control_message = message_has_come;
    for (int i = 0; i < MOST_VCIS; i++) {
        monitor.vcis[i].poller.poll = poll_failures;
        list_init(&monitor.vcis[i].alerted);
    }
    if (job_shows_deaths()) poller_add(MAIN_VCI, &monitor.vcis[0].poller);
}

void fault_finish(void) {
    for (int i = 0; i < MOST_VCIS; i++) poller_remove(&monitor.vcis[i].poller);
    hooks.fault = NULL;
    hooks.control_message = message_is_too_late;
    control_finish();
    fault_states_finish();
    table_clear(&monitor.dead);
}
