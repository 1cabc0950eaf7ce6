/* Tells what every rank of a job is doing, in a few lines however many ranks there are. */
#include <sys/uio.h>

#include "base/os/site.h"
#include "base/text.h"
#include "boot/job.h"

/* Ranks in the same call at the same place get a line for each of the first few sets of arguments. */
enum { MOST_LINES = 16, MOST_VARIANTS = 4, MOST_HINTS = 3, MOST_RANGES = 8 };

enum doing { NOT_STARTED, WAITING, INSIDE, OUTSIDE, RUNNING, FINALIZED, ABORTED, DEAD };

/* For one rank, and for several. */
static const char *const verbs[][2] = {
    [NOT_STARTED] = {"has not called MPI_Init", "have not called MPI_Init"},
    [WAITING] = {"waits in ", "wait in "},
    [INSIDE] = {"is in ", "are in "},
    [OUTSIDE] = {"runs outside MPI, after ", "run outside MPI, after "},
    [RUNNING] = {"is running", "are running"},
    [FINALIZED] = {"has finalized", "have finalized"},
    [ABORTED] = {"has aborted", "have aborted"},
    [DEAD] = {"has died", "have died"},
};

struct line {
    enum doing doing;
    char call[JOB_CALL_ROOM], arguments[JOB_TEXT_ROOM], place[SITE_ROOM];
    int ranks, range_count;
    int ranges[MOST_RANGES][2];
    int unlisted, latest;
};

struct overview {
    struct line lines[MOST_LINES], rest;
    int line_count;
};

static void line_add_rank(struct line *line, int rank) {
    if (line->ranks && line->latest == rank) return;
    if (line->range_count && line->ranges[line->range_count - 1][1] == rank - 1) {
        line->ranges[line->range_count - 1][1] = rank;
    } else if (line->range_count < MOST_RANGES) {
        line->ranges[line->range_count][0] = line->ranges[line->range_count][1] = rank;
        line->range_count++;
    } else {
        line->unlisted++;
    }
    line->ranks++;
    line->latest = rank;
}

static struct line *line_like(struct overview *overview, struct line *wanted) {
    int variants = 0;
    for (struct line *line = overview->lines; line < overview->lines + overview->line_count; line++) {
        if (line->doing != wanted->doing || strcmp(line->call, wanted->call) != 0 ||
            strcmp(line->place, wanted->place) != 0)
            continue;
        if (strcmp(line->arguments, wanted->arguments) == 0) return line;
        if (++variants == MOST_VARIANTS) strcpy(wanted->arguments, "...");
    }
    if (overview->line_count == MOST_LINES) return &overview->rest;
    overview->lines[overview->line_count] = *wanted;
    return &overview->lines[overview->line_count++];
}

static void line_write(const struct line *line, char *text, size_t room) {
    text_append(text, room, "\n  rank%s", line->ranks > 1 ? "s" : "");
    for (int i = 0; i < line->range_count; i++) {
        text_append(text, room, "%s %d", i ? "," : "", line->ranges[i][0]);
        if (line->ranges[i][1] > line->ranges[i][0]) text_append(text, room, "-%d", line->ranges[i][1]);
    }
    if (line->unlisted) text_append(text, room, " and %d more", line->unlisted);
    text_append(text, room, " %s%s", verbs[line->doing][line->ranks > 1], line->call);
    if (*line->arguments) text_append(text, room, "(%s)", line->arguments);
    text_append(text, room, "%s", line->place);
}

static bool peek(pid_t process, const void *remote, void *local, size_t bytes) {
    struct iovec here = {local, bytes}, there = {(void *)remote, bytes};
    return process_vm_readv(process, &here, 1, &there, 1, 0) > 0;
}

static bool seems_held(const struct lock *lock) {
    for (int i = 0; i < MOST_FAVOURITES; i++)
        if (lock->favourites[i].is_inside) return true;
    return lock->mutex;
}

/* A rank that is not stalled publishes nothing, since that would slow every call. So its memory is read. */
static void observe_running(const struct job_rank *place, struct line *line) {
    struct lock copies[MOST_LOCKS];
    int resting, shown = MOST_LOCKS - 1;
    line->doing = RUNNING;
    if (!place->shares_pids || !peek(place->pid, place->locks, copies, sizeof copies) ||
        !peek(place->pid, place->resting_threads, &resting, sizeof resting))
        return;
    while (shown > 0 && !seems_held(&copies[shown])) shown--;
    if (!peek(place->pid, copies[shown].call.name, line->call, sizeof line->call - 1)) return;
    line->doing = seems_held(&copies[shown]) || resting ? INSIDE : OUTSIDE;
    site_describe(place->pid, (uintptr_t)copies[shown].call.site, line->place);
}

static void observe(struct overview *overview, const struct job_rank *place, int rank, int waits) {
    for (int i = 0; i < min64(waits, JOB_SHOWN_WAITS); i++) {
        const struct job_wait *wait = &place->waits[i];
        struct line line = {.doing = WAITING};
        memcpy(line.call, wait->call, sizeof line.call - 1);
        memcpy(line.arguments, wait->arguments, sizeof line.arguments - 1);
        if (place->shares_pids) site_describe(place->pid, wait->site, line.place);
        line_add_rank(line_like(overview, &line), rank);
    }
    if (waits > 0) return;
    enum rank_state state = place->state;
    struct line line = {.doing = state == RANK_FINALIZED ? FINALIZED
                                 : state == RANK_ABORTED ? ABORTED
                                                         : NOT_STARTED};
    if (state == RANK_RUNNING || state == RANK_FINALIZING) observe_running(place, &line);
    line_add_rank(line_like(overview, &line), rank);
}

static bool has_died(const struct job_control *control, int place) {
    return map_process(job_map(control), control->first_peer + (peer_id)place)->is_dead &&
           control->ranks[place].state != RANK_FINALIZED;
}

/* Under replicas, the first that lives on this node stands for its rank. */
static bool is_stood_for(const struct job_control *control, int place) {
    const struct job_map *map = job_map(control);
    int number = map_process(map, control->first_peer + (peer_id)place)->number;
    for (int other = number % map->shape.ranks; other < shape_processes(&map->shape);
         other += map->shape.ranks) {
        const struct map_process *process = map_process(map, map_peers(map)[other]);
        if (process->node == map->node && !process->is_dead) return other != number;
    }
    return false;
}

void job_overview(const struct job_control *control, bool is_stuck, char *text, size_t room) {
    struct overview overview = {0};
    for (int rank = 0; rank < control->size; rank++) {
        const struct job_rank *place = &control->ranks[rank];
        if (is_stood_for(control, rank)) continue;
        /* A stalled rank wakes for a moment now and then. */
        bool is_waiting = is_stuck ? !place->has_left : place->sleepers > 0;
        if (!has_died(control, rank))
            observe(&overview, place, job_rank_at(control, rank), is_waiting ? place->wait_count : 0);
        else if (job_map(control)->shape.replicas == 1) /* otherwise the rank lives on */
            line_add_rank(line_like(&overview, &(struct line){.doing = DEAD}), job_rank_at(control, rank));
    }
    for (int i = 0; i < overview.line_count; i++) line_write(&overview.lines[i], text, room);
    if (overview.rest.ranks) text_append(text, room, "\n  %d more ranks are elsewhere", overview.rest.ranks);

    for (int rank = 0, hints = 0; rank < control->size && hints < MOST_HINTS; rank++) {
        const struct job_rank *place = &control->ranks[rank];
        if (!*place->hint || has_died(control, rank) || !(is_stuck ? !place->has_left : place->sleepers))
            continue;
        if (is_stood_for(control, rank)) continue;
        text_append(text, room, "\n  hint: rank %d %.*s", job_rank_at(control, rank), JOB_TEXT_ROOM - 1,
                    place->hint);
        hints++;
    }
}
