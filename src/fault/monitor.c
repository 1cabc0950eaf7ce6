/* Noticing deaths, and judging which operations they make hopeless.
 *
 * The patrol is a task that runs at every poll, in a job that shows deaths or while a communicator is
 * revoked. So no other job pays for it.
 *
 * A collective that needs a dead member fails at once, and leaves living members waiting. Those cannot tell
 * whether it has left or is merely late, as it may be in a collective that the dead member had finished. So
 * they wait a little, until the death is overdue, and then fail too. Only the choice between success and
 * error depends on time; no result does. */
#include "coll/collective.h"
#include "fault/parts.h"
#include "transport/shm/shm.h"

enum {
    PATIENCE_NS = 100 * MILLISECOND,
    /* The news of a death may overtake the last messages on the network. */
    NETWORK_DELAY_NS = 20 * MILLISECOND,
};

/* A stage that the deaths in map_deaths pass through in batches, each of which takes some time. */
struct stage {
    int entered, passed;
    int64_t until;
};

static struct {
    struct task task;
    bool is_scheduled, is_alert, is_timing, has_finished;
    struct stage known, overdue;
    bool *is_dead; /* by process */
    int revoked;
    struct list alerted; /* dossiers */
    int (*next_inspector)(const struct collective *, struct team *, const struct coll_form *);
} patrol;

int deaths_known(void) { return patrol.known.passed; }

bool death_is_known(peer_id peer) {
    return patrol.is_dead && map_process(boot.map, peer) && patrol.is_dead[peer - boot.map->shape.first_peer];
}

bool fault_has_happened(void) { return overseer || (job_shows_deaths() && boot.map->death_count); }

void *fault_allocate(void *old, size_t bytes) {
    void *memory = realloc(old, bytes);
    if (!memory) boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
    return memory;
}

/* ---- Verdicts ---- */

static struct dossier *dossier_behind(const struct team *team) {
    struct object *owner = team->owner;
    return owner && owner->class && owner->class->kind == HANDLE_COMM ? dossier_of((struct comm *)owner)
                                                                      : NULL;
}

static int fail_dead(int error, const struct team *team, const struct dossier *dossier, peer_id peer,
                     const char *consequence) {
    const struct comm *comm = dossier ? dossier->comm : NULL;
    int rank = comm ? group_rank_of(comm->remote ? comm->remote : comm->group, peer) : MPI_UNDEFINED;
    if (rank == MPI_UNDEFINED)
        return fail(error, "world rank %d has died%s", boot_rank_of(peer), consequence);
    return fail(error, "rank %d of %s has died%s", rank, team_label(team), consequence);
}

static int fail_revoked(const struct team *team) {
    return fail(MPIX_ERR_REVOKED, "%s has been revoked; MPIX_Comm_shrink gives a new one", team_label(team));
}

static int fail_collective(const struct team *team, const struct dossier *dossier) {
    if (dossier->failed_count == 0)
        return fail(MPIX_ERR_PROC_FAILED, "the whole remote group of %s has died", team_label(team));
    return fail_dead(MPIX_ERR_PROC_FAILED, team, dossier, dossier->failed[0],
                     "; collectives need a communicator without it, which MPIX_Comm_shrink gives");
}

static int judge_collectives(const struct team *team) {
    const struct dossier *dossier = dossier_behind(team);
    if (dossier && dossier->is_revoked) return fail_revoked(team);
    return dossier && dossier->is_broken ? fail_collective(team, dossier) : MPI_SUCCESS;
}

static int judge_wildcard(const struct team *team, const struct dossier *dossier) {
    const struct group *remote = dossier->comm->remote;
    for (int i = dossier->acknowledged; i < dossier->failed_count; i++)
        if (!remote || group_rank_of(remote, dossier->failed[i]) != MPI_UNDEFINED)
            return fail_dead(MPIX_ERR_PROC_FAILED_PENDING, team, dossier, dossier->failed[i],
                             ", and might have been the sender; to wait for the others, call "
                             "MPIX_Comm_ack_failed");
    return MPI_SUCCESS;
}

static int judge(const struct team *team, int rank, int tag) {
    struct dossier *dossier = dossier_behind(team);
    if (dossier && dossier->is_revoked) return fail_revoked(team);
    bool is_dead = rank >= 0 && death_is_known(peer_at(&team->peers, rank));
    if (dossier && tag <= TAG_LAST_JOINT) {
        bool is_overdue = dossier->failed_count && dossier->first_death < patrol.overdue.passed;
        if (!dossier->is_broken && (is_dead || is_overdue)) {
            dossier->is_broken = true;
            patrol_alert(dossier);
        }
        return judge_collectives(team);
    }
    if (is_dead) return fail_dead(MPIX_ERR_PROC_FAILED, team, dossier, peer_at(&team->peers, rank), "");
    return dossier && rank == MPI_ANY_SOURCE && tag > TAG_INTERNAL ? judge_wildcard(team, dossier)
                                                                   : MPI_SUCCESS;
}

static struct overseer appointed = {judge, judge_collectives, .is_dead = death_is_known};

/* The other forms report through their requests; see schedule_store. */
static int inspect_collective(const struct collective *call, struct team *team,
                              const struct coll_form *form) {
    int error = judge_collectives(team);
    if (error) return form->mode == COLL_BLOCKING ? error : MPI_SUCCESS;
    if (patrol.next_inspector) TRY(patrol.next_inspector(call, team, form));
    return form->mode == COLL_BLOCKING ? judge_collectives(team) : MPI_SUCCESS;
}

/* ---- The patrol ---- */

/* Returns whether a batch has passed. */
static bool stage_advance(struct stage *stage, int arrived, int64_t duration) {
    if (stage->entered == arrived && stage->passed == arrived) return false;
    if (stage->passed == stage->entered) {
        stage->entered = arrived;
        stage->until = clock_now() + duration;
    }
    if (clock_now() < stage->until) return false;
    stage->passed = stage->entered;
    return true;
}

static void bury(int first) {
    size_t processes = (size_t)shape_processes(&boot.map->shape);
    const peer_id *deaths = map_deaths(boot.map);
    if (!patrol.is_dead) patrol.is_dead = memset(fault_allocate(NULL, processes), 0, processes);
    for (int i = first; i < deaths_known(); i++)
        patrol.is_dead[deaths[i] - boot.map->shape.first_peer] = true;
    patrol_alert(NULL);
    for (int i = first; i < deaths_known(); i++) failure_drop_peer(deaths[i]);
    revocations_note_deaths();
    agreements_note_deaths();
}

static bool follow_deaths(void) {
    bool progressed = shm_forget_dead();
    int known = deaths_known();
    if (stage_advance(&patrol.known, shm.deaths.forgotten, boot.map->shape.nodes > 1 ? NETWORK_DELAY_NS : 0))
        bury(known);
    if (stage_advance(&patrol.overdue, deaths_known(), PATIENCE_NS)) patrol_alert(NULL);
    /* A wait that time alone will end is no deadlock. */
    bool is_timing = patrol.overdue.passed < shm.deaths.noticed;
    wait_outsiders += is_timing - patrol.is_timing;
    patrol.is_timing = is_timing;
    return progressed;
}

static void patrol_schedule(void) {
    if (!patrol.is_scheduled && !patrol.has_finished) task_schedule(&patrol.task);
    patrol.is_scheduled = true;
}

static bool patrol_run(struct task *task) {
    bool progressed = false;
    if (patrol.has_finished) return false;
    if (job_shows_deaths() && patrol.overdue.passed < boot.map->death_count) progressed = follow_deaths();
    bool is_alert = patrol.is_alert;
    patrol.is_alert = false;
    if (overseer) progressed |= failure_review(is_alert);
    for (; !list_is_empty(&patrol.alerted); progressed = true) {
        struct dossier *dossier = CONTAINER_OF(patrol.alerted.next, struct dossier, alerted);
        list_remove(&dossier->alerted);
        list_init(&dossier->alerted);
        failure_review_team(&dossier->comm->team);
    }
    patrol.is_scheduled = false;
    if (job_shows_deaths() || patrol.revoked) patrol_schedule();
    return progressed;
}

void patrol_alert(struct dossier *dossier) {
    if (!overseer) {
        overseer = &appointed;
        patrol.next_inspector = collective_inspector;
        collective_inspector = inspect_collective;
    }
    patrol.is_alert |= !dossier;
    if (dossier && list_is_empty(&dossier->alerted)) list_append(&patrol.alerted, &dossier->alerted);
    patrol_schedule();
    /* This thread may leave MPI before the next poll. */
    wait_wake_threads();
}

void patrol_count_revoked(int change) {
    patrol.revoked += change;
    appointed.has_revoked = patrol.revoked > 0;
}

/* ---- Starting and finishing ---- */

noreturn void notice_reject(void) {
    boot_abort(EXIT_FAILURE, "a notice of a failure is damaged; do all hosts have the same version of Weft?");
}

static void notice_has_come(peer_id from, void *memory, size_t bytes) {
    struct notice *notice = memory;
    if (bytes < sizeof *notice || bytes != notice_bytes(notice)) notice_reject();
    if (notice->kind >= NOTICE_VOTE) {
        agreement_arrived(dossier_of_context(notice->context), from, notice);
        return;
    }
    revocation_arrived(from, notice);
    free(notice);
}

static void notice_is_too_late(peer_id from, void *notice, size_t bytes) { free(notice); }

void fault_start(void) {
    notice_handler = notice_has_come;
    list_init(&patrol.alerted);
    patrol.task = (struct task){.run = patrol_run, .suits_any_thread = true};
    if (job_shows_deaths()) patrol_schedule();
}

void fault_finish(void) {
    patrol.has_finished = true;
    overseer = NULL;
    notice_handler = notice_is_too_late;
    notices_finish();
    dossiers_finish();
    free(patrol.is_dead);
    patrol.is_dead = NULL;
}
