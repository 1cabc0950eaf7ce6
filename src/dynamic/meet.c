/* Connecting two groups of processes, and disconnecting them.
 *
 * The leaders trade a summary and then a roster, and broadcast what they get. Every member then fetches the
 * memory of the local jobs that it lacks, from one of their own members. If any jobs are remote from each
 * other, all members start the network and their cards for it are traded too. Meanwhile no message goes
 * between the groups except the leaders' own. */
#include "dynamic/meet.h"

#include <unistd.h>

#include "dynamic/jobs.h"
#include "dynamic/monitor.h"
#include "object/error.h"
#include "p2p/p2p.h"
#include "p2p/quiesce.h"

enum { LARGEST_GROUP = 1 << 24 };

/* Error classes differ between the ABIs, so only the explanation travels. */
struct outcome {
    int32_t has_failed;
    char explanation[252];
};

struct summary {
    struct outcome outcome;
    uint64_t context; /* each leader offers one, and the lower is used */
    int32_t job_count, size;
    int32_t needs_network; /* each leader works it out alike, once it has both rosters */
};

/* A roster is the cards of a group's jobs, followed by its peers. */
struct side {
    struct summary summary;
    struct card *roster;
};

struct job_meeting {
    struct team *team;
    int leader;
    bool leads;
    int fd; /* to the other leader; with -1, `bridge` is the way */
    const struct bridge *bridge;
    struct side own, other; /* only the leader fills in its own */
    struct card offered;    /* by the first member from each job; its size is 0 in the others */
};

static peer_id *side_peers(const struct side *side) {
    return (peer_id *)(side->roster + side->summary.job_count);
}

static size_t roster_bytes(int job_count, int size) {
    return (size_t)job_count * sizeof(struct card) + (size_t)size * sizeof(peer_id);
}

static size_t side_bytes(const struct side *side) {
    return roster_bytes(side->summary.job_count, side->summary.size);
}

static void outcome_note(struct outcome *outcome, int error) {
    if (!error || outcome->has_failed) return;
    outcome->has_failed = true;
    text_copy(outcome->explanation, sizeof outcome->explanation, error_detail(error));
}

static int outcome_error(const struct outcome *outcome) {
    if (!outcome->has_failed) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "%.*s", (int)sizeof outcome->explanation, outcome->explanation);
}

/* ---- The leaders ---- */

static int swap(const struct job_meeting *meeting, const void *mine, size_t my_bytes, void *theirs,
                size_t their_bytes) {
    const struct bridge *bridge = meeting->bridge;
    if (bridge) return bridge_swap(bridge, mine, my_bytes, theirs, their_bytes);
    int cause = socket_swap(meeting->fd, mine, my_bytes, theirs, their_bytes, NO_DEADLINE);
    return cause ? fail(MPI_ERR_OTHER, "the other job went away while connecting: %s", strerror(cause))
                 : MPI_SUCCESS;
}

/* The roster starts as every member's card. */
static int write_roster(const struct team *team, struct side *side) {
    for (int rank = 0; rank < team->size; rank++)
        if (side->roster[rank].size) side->roster[side->summary.job_count++] = side->roster[rank];
    for (int rank = 0; rank < team->size; rank++) side_peers(side)[rank] = peer_at(&team->peers, rank);
    side->summary.size = team->size;
    return context_create(COMM_CONTEXTS, &side->summary.context);
}

static bool is_all_local(const struct side *side, const struct card *card) {
    for (int i = 0; i < side->summary.job_count; i++)
        if (!cards_are_local(&side->roster[i], card)) return false;
    return true;
}

static int allocate_roster(struct side *side) {
    const struct summary *summary = &side->summary;
    if (summary->job_count < 1 || summary->job_count > summary->size || summary->size > LARGEST_GROUP)
        return fail(MPI_ERR_OTHER, "the other side describes a group of %d processes from %d jobs",
                    summary->size, summary->job_count);
    side->roster = coll_allocate_vital(side_bytes(side), "the description of a group");
    return MPI_SUCCESS;
}

static int trade(struct job_meeting *meeting) {
    struct side *own = &meeting->own, *other = &meeting->other;
    outcome_note(&own->summary.outcome, write_roster(meeting->team, own));
    TRY(swap(meeting, &own->summary, sizeof own->summary, &other->summary, sizeof other->summary));
    TRY(outcome_error(&own->summary.outcome));
    TRY(outcome_error(&other->summary.outcome));
    if (own->summary.context < other->summary.context) other->summary.context = own->summary.context;
    TRY(allocate_roster(other));
    TRY(swap(meeting, own->roster, side_bytes(own), other->roster, side_bytes(other)));
    other->summary.needs_network = !is_all_local(own, own->roster) || !is_all_local(other, own->roster);
    return MPI_SUCCESS;
}

/* ---- All members ---- */

static int gather_to_leader(const struct job_meeting *meeting, const void *mine, int64_t bytes, void *all) {
    return coll_vital(coll_gather(BYTES(mine, bytes), BLOCKS(all, bytes, type_byte), meeting->leader,
                                  meeting->team, COLL_NOW));
}

static bool is_first_of_job(const struct team *team) {
    for (int rank = team->rank - 1; rank >= 0; rank--)
        if (boot_rank_of(peer_at(&team->peers, rank)) >= 0) return false;
    return true;
}

static int gather_jobs(struct job_meeting *meeting) {
    struct team *team = meeting->team;
    if (meeting->leads)
        meeting->own.roster =
            coll_allocate_vital(roster_bytes(team->size, team->size), "the description of a group");
    return gather_to_leader(meeting, &meeting->offered, sizeof meeting->offered, meeting->own.roster);
}

static const struct card *job_of(const struct side *side, peer_id peer) {
    for (int i = 0; i < side->summary.job_count; i++)
        if (card_has(&side->roster[i], peer)) return &side->roster[i];
    return NULL;
}

static int learn_jobs(const struct side *side) {
    jobs_forget_ended();
    for (int i = 0; i < side->summary.job_count; i++) TRY(job_learn(&side->roster[i]));
    for (int rank = 0; rank < side->summary.size; rank++)
        if (!job_of(side, side_peers(side)[rank]))
            return fail(MPI_ERR_OTHER, "rank %d of the other group belongs to none of its jobs", rank);
    return side->summary.needs_network ? p2p_start_network() : MPI_SUCCESS;
}

/* Gives both groups the same outcome. It is also the barrier after which they may send to each other. */
static int agree(const struct job_meeting *meeting, int error) {
    struct outcome outcome = {0}, other = {0};
    outcome_note(&outcome, error);
    int64_t last_failed = error ? meeting->team->rank : -1;
    TRY(coll_allreduce_int64(&last_failed, 1, MPI_MAX, meeting->team));
    if (last_failed >= 0) TRY(coll_bcast_bytes(&outcome, sizeof outcome, (int)last_failed, meeting->team));
    if (meeting->leads) {
        outcome_note(&outcome, swap(meeting, &outcome, sizeof outcome, &other, sizeof other));
        outcome_note(&outcome, outcome_error(&other));
    }
    TRY(coll_bcast_bytes(&outcome, sizeof outcome, meeting->leader, meeting->team));
    return outcome_error(&outcome);
}

/* Each member starts at another place, so that not all choose the same contact. */
static int introduce_all(const struct job_meeting *meeting, const struct net_card *cards) {
    const struct side *other = &meeting->other;
    for (int i = 0; i < other->summary.size; i++) {
        int rank = (meeting->team->rank + i) % other->summary.size;
        if (cards[rank].peer != side_peers(other)[rank])
            return fail(MPI_ERR_OTHER, "the other job has sent a damaged description of its processes");
        struct net_job *job = job_find_remote(job_of(other, cards[rank].peer));
        if (job) TRY(net_introduce(&cards[rank], job));
    }
    return MPI_SUCCESS;
}

/* Only the leader has room for `ours`. */
static int trade_net_cards(const struct job_meeting *meeting, struct net_card *ours,
                           struct net_card *theirs) {
    struct team *team = meeting->team;
    struct net_card own;
    size_t bytes = (size_t)meeting->other.summary.size * sizeof own;
    net_own_card(&own);
    TRY(gather_to_leader(meeting, &own, sizeof own, ours));
    TRY(agree(meeting, meeting->leads ? swap(meeting, ours, (size_t)team->size * sizeof own, theirs, bytes)
                                      : MPI_SUCCESS));
    TRY(coll_bcast_bytes(theirs, (int64_t)bytes, meeting->leader, team));
    return agree(meeting, introduce_all(meeting, theirs));
}

static int reach_contacts(const struct side *side) {
    for (int i = 0; i < side->summary.job_count; i++) {
        const struct net_job *job = job_find_remote(&side->roster[i]);
        if (!job) continue;
        if (!job->contact) return fail(MPI_ERR_OTHER, "the other group names a job that has no rank in it");
        net_greet(job);
        struct wait wait = SOCKET_WAIT("an answer from the other job");
        for (int64_t start = clock_now();;) {
            bool has_answered;
            TRY(net_check_answer(job, clock_now() - start, &has_answered));
            if (has_answered) break;
            TRY(socket_wait(-1, 0, &wait));
        }
    }
    return MPI_SUCCESS;
}

static int meet_on_network(const struct job_meeting *meeting) {
    int theirs = meeting->other.summary.size, ours = meeting->leads ? meeting->team->size : 0;
    struct net_card *cards = calloc((size_t)theirs + (size_t)ours, sizeof *cards);
    int error = agree(meeting, cards ? MPI_SUCCESS : fail_no_memory("the addresses of a group"));
    if (!error && cards) error = trade_net_cards(meeting, cards + theirs, cards);
    free(cards);
    return error ? error : agree(meeting, reach_contacts(&meeting->other));
}

static int meeting_hold(struct job_meeting *meeting, int error) {
    struct side *other = &meeting->other;
    struct outcome brought = {0}, prepared = {0};
    outcome_note(&brought, error);
    outcome_note(&prepared, is_first_of_job(meeting->team) ? job_offer(&meeting->offered) : monitor_start());
    TRY(gather_jobs(meeting));
    if (meeting->leads)
        outcome_note(&other->summary.outcome, error ? outcome_error(&brought) : trade(meeting));
    TRY(coll_bcast_bytes(&other->summary, sizeof other->summary, meeting->leader, meeting->team));
    TRY(outcome_error(&other->summary.outcome));
    if (!meeting->leads) TRY(allocate_roster(other));
    TRY(coll_bcast_bytes(other->roster, (int64_t)side_bytes(other), meeting->leader, meeting->team));
    TRY(agree(meeting, prepared.has_failed ? outcome_error(&prepared) : learn_jobs(other)));
    return other->summary.needs_network ? meet_on_network(meeting) : MPI_SUCCESS;
}

static void meeting_end(struct job_meeting *meeting) {
    handout_withdraw(&meeting->offered.handout);
    free(meeting->own.roster);
    free(meeting->other.roster);
    if (meeting->fd >= 0) close(meeting->fd);
}

static int reclassify(int error, int error_class) {
    if (error_is_fault(error)) return error;
    struct outcome outcome = {0};
    outcome_note(&outcome, error);
    return error ? fail(error_class, "%s", outcome.explanation) : MPI_SUCCESS;
}

static int meeting_conclude(const struct job_meeting *meeting, struct comm *comm, struct comm **joined) {
    const struct side *other = &meeting->other;
    struct group *remote = NULL;
    *joined = NULL;
    int error = group_of_peers(side_peers(other), other->summary.size, &remote);
    if (!error) error = comm_derive(comm, comm->group, remote, other->summary.context, joined);
    object_release(remote);
    return object_release_on(agree(meeting, error), joined);
}

int meet_by_socket(struct comm *comm, int root, int fd, int error, int error_class, struct comm **joined) {
    struct job_meeting meeting = {&comm->team, root, comm->team.rank == root, .fd = fd};
    error = meeting_hold(&meeting, error);
    error = reclassify(error ? error : meeting_conclude(&meeting, comm, joined), error_class);
    meeting_end(&meeting);
    return error;
}

static bool is_within_own_job(const struct group *group) {
    for (int rank = 0; rank < group->size; rank++)
        if (boot_rank_of(group_peer(group, rank)) < 0) return false;
    return true;
}

int meet_strangers(struct comm *local, int leader, const struct bridge *bridge, const struct group *remote) {
    /* If this holds for one member of either group, it does for all. */
    if (is_within_own_job(local->group) && is_within_own_job(remote)) return MPI_SUCCESS;
    struct job_meeting meeting = {&local->team, leader, local->team.rank == leader, .fd = -1,
                                  .bridge = bridge};
    int error = meeting_hold(&meeting, MPI_SUCCESS);
    meeting_end(&meeting);
    return error;
}

/* ---- Parting ---- */

int comm_disconnect(struct comm **comm) {
    if (!(*comm)->object.predefined) {
        TRY(p2p_quiesce(&(*comm)->team));
        TRY(coll_barrier(&(*comm)->team, COLL_NOW));
        /* What the others sent before the barrier may have matched receives whose requests were freed. */
        TRY(p2p_quiesce(&(*comm)->team));
    }
    TRY(comm_free(comm));
    if (!net_is_started()) return MPI_SUCCESS;
    struct wait wait = SOCKET_WAIT("the other job to take the last messages");
    net_begin_parting();
    while (!net_has_parted()) TRY(socket_wait(-1, 0, &wait));
    return MPI_SUCCESS;
}
