/* Tells what every rank of a job is doing, in a few lines however many ranks there are. */
#include <sys/uio.h>
#include <unistd.h>

#include "base/os/site.h"
#include "base/text.h"
#include "boot/job.h"

/* Ranks in the same call at the same place get a line for each of the first few sets of arguments. */
enum { MOST_LINES = 16, MOST_VARIANTS = 4, MOST_HINTS = 3, MOST_RANGES = 8, MOST_PIDS = 8 };

/* Once unwinding has taken this long, the remaining ranks are shown without their stacks. */
#define UNWINDING_TIME SECOND
#define INDENT "\n    "

enum doing { NOT_STARTED, WAITING, POLLING, INSIDE, OUTSIDE, RUNNING, THREAD, FINALIZED, ABORTED, DEAD };

/* For one rank, and for several. */
static const char *const verbs[][2] = {
    [NOT_STARTED] = {"has not called MPI_Init", "have not called MPI_Init"},
    [WAITING] = {"waits in ", "wait in "},
    [POLLING] = {"polls with ", "poll with "},
    [INSIDE] = {"is in ", "are in "},
    [OUTSIDE] = {"runs outside MPI, after ", "run outside MPI, after "},
    [RUNNING] = {"is running", "are running"},
    [THREAD] = {"has another thread", "have another thread"},
    [FINALIZED] = {"has finalized", "have finalized"},
    [ABORTED] = {"has aborted", "have aborted"},
    [DEAD] = {"has died", "have died"},
};

struct line {
    enum doing doing;
    char call[JOB_CALL_ROOM], arguments[JOB_TEXT_ROOM], place[SITE_ROOM];
    char stack[768];     /* lines, each after INDENT */
    bool has_other_tops; /* its ranks are in one function, but at different lines */
    pid_t pids[MOST_PIDS];
    int ranks, range_count;
    int ranges[MOST_RANGES][2];
    int unlisted, latest;
};

struct overview {
    struct line lines[MOST_LINES], rest;
    int line_count;
    int64_t unwinds_until;
};

static void line_add_rank(struct line *line, int rank, pid_t pid) {
    if (line->ranks && line->latest == rank) return;
    if (line->ranks < MOST_PIDS) line->pids[line->ranks] = pid;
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

/* The place of the innermost frame that has one, or else the end. */
static const char *first_place(const char *stack) {
    const char *place = strstr(stack, " at ");
    return place ? place : stack + strlen(stack);
}

/* Ranks in one loop are caught at different lines of it, or in different library functions. So only the
 * innermost function of the program counts, and its callers. */
static bool are_alike(const char *one, const char *other) {
    const char *places[] = {first_place(one), first_place(other)}, *starts[2];
    if (!*places[0] || !*places[1]) return false;
    for (int i = 0; i < 2; i++)
        starts[i] = memrchr(i ? other : one, '\n', (size_t)(places[i] - (i ? other : one)));
    return strncmp(starts[0], starts[1], (size_t)(places[0] + 1 - starts[0])) == 0 &&
           strcmp(strchrnul(places[0], '\n'), strchrnul(places[1], '\n')) == 0;
}

static struct line *line_like(struct overview *overview, struct line *wanted) {
    int variants = 0;
    for (struct line *line = overview->lines; line < overview->lines + overview->line_count; line++) {
        if (line->doing != wanted->doing || strcmp(line->call, wanted->call) != 0 ||
            strcmp(line->place, wanted->place) != 0)
            continue;
        bool is_same = strcmp(line->stack, wanted->stack) == 0;
        if (!is_same &&
            (line->doing == WAITING || line->doing == POLLING || !are_alike(line->stack, wanted->stack)))
            continue;
        line->has_other_tops |= !is_same;
        if (strcmp(line->arguments, wanted->arguments) == 0) return line;
        if (++variants == MOST_VARIANTS) strcpy(wanted->arguments, "...");
    }
    if (overview->line_count == MOST_LINES) return &overview->rest;
    overview->lines[overview->line_count] = *wanted;
    return &overview->lines[overview->line_count++];
}

static void write_pids(const struct line *line, char *text, size_t room) {
    char host[NODE_NAME_ROOM] = "";
    gethostname(host, sizeof host - 1);
    text_append(text, room, INDENT "pid%s", line->ranks > 1 ? "s" : "");
    for (int i = 0; i < min64(line->ranks, MOST_PIDS); i++) text_append(text, room, " %d", line->pids[i]);
    text_append(text, room, "%s on %s", line->ranks > MOST_PIDS ? " ..." : "", host);
}

static void line_write(const struct line *line, unsigned details, char *text, size_t room) {
    text_append(text, room, "\n  rank%s", line->ranks > 1 ? "s" : "");
    for (int i = 0; i < line->range_count; i++) {
        text_append(text, room, "%s %d", i ? "," : "", line->ranges[i][0]);
        if (line->ranges[i][1] > line->ranges[i][0]) text_append(text, room, "-%d", line->ranges[i][1]);
    }
    if (line->unlisted) text_append(text, room, " and %d more", line->unlisted);
    text_append(text, room, " %s%s", verbs[line->doing][line->ranks > 1], line->call);
    if (*line->arguments) text_append(text, room, "(%s)", line->arguments);
    const char *rest = strchrnul(first_place(line->stack), '\n');
    text_append(text, room, "%s%.*s%s%s", line->place, (int)(rest - line->stack), line->stack,
                line->has_other_tops ? " and other lines" : "", rest);
    if ((details & OVERVIEW_PIDS) && line->pids[0] && line->doing != THREAD) write_pids(line, text, room);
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
    /* The progress thread has no site. */
    if (!copies[shown].call.site) return;
    if (!peek(place->pid, copies[shown].call.name, line->call, sizeof line->call - 1)) return;
    line->doing = seems_held(&copies[shown]) || resting ? INSIDE : OUTSIDE;
    site_describe(place->pid, (uintptr_t)copies[shown].call.site, line->place);
}

/* 0 if the rank has no process, or one that has another number here. */
static pid_t pid_of(const struct job_rank *place) {
    return place->has_left ? 0 : !place->pid ? place->first_child : place->shares_pids ? place->pid : 0;
}

static void observe_waits(struct overview *overview, const struct job_rank *place, int rank) {
    for (int i = 0; i < min64(place->wait_count, JOB_SHOWN_WAITS); i++) {
        struct job_wait wait = place->waits[i];
        struct line line = {.doing = place->polls_until ? POLLING : WAITING};
        char callers[CALLERS_ROOM] = "";
        memcpy(line.call, wait.call, sizeof line.call - 1);
        memcpy(line.arguments, wait.arguments, sizeof line.arguments - 1);
        wait.stack.depth = (int)min64(wait.stack.depth, STACK_DEPTH);
        if (pid_of(place)) site_describe_stack(place->pid, &wait.stack, line.place, callers);
        if (*callers) snprintf(line.stack, sizeof line.stack, INDENT "%s", callers);
        line_add_rank(line_like(overview, &line), rank, pid_of(place));
    }
}

/* A stack with no lines is shown only for the main thread of a rank that uses MPI. The others are mostly
 * those of shells and of libraries' idle threads. */
static void observe(struct overview *overview, const struct job_rank *place, int rank) {
    enum rank_state state = place->state;
    struct line line = {.doing = state == RANK_FINALIZED ? FINALIZED
                                 : state == RANK_ABORTED ? ABORTED
                                                         : NOT_STARTED};
    bool uses_mpi = state == RANK_RUNNING || state == RANK_FINALIZING;
    if (uses_mpi) observe_running(place, &line);
    struct stack stacks[STACK_MOST_THREADS] = {0};
    pid_t pid = pid_of(place);
    int threads = pid && clock_now() < overview->unwinds_until ? stacks_of_process(pid, stacks) : 0;
    if (!site_list_frames(pid, stacks, INDENT, line.stack, sizeof line.stack) && !uses_mpi)
        *line.stack = '\0';
    /* The stack is of a later moment than the call, and tells more. */
    bool is_inside = text_starts_with(line.stack, INDENT "in MPI");
    if (uses_mpi && *line.stack && (is_inside || line.doing == INSIDE)) {
        line.doing = RUNNING;
        *line.call = *line.place = '\0';
    }
    line_add_rank(line_like(overview, &line), rank, pid);
    for (int i = 1; i < threads; i++) {
        line = (struct line){.doing = THREAD};
        if (site_list_frames(pid, &stacks[i], INDENT, line.stack, sizeof line.stack))
            line_add_rank(line_like(overview, &line), rank, pid);
    }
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

/* A stalled rank wakes for a moment now and then. */
static bool is_waiting(const struct job_rank *place, unsigned details) {
    return place->wait_count > 0 &&
           (details & OVERVIEW_STUCK ? !place->has_left : place->sleepers > 0 || job_rank_polls(place));
}

void job_overview(const struct job_control *control, unsigned details, char *text, size_t room) {
    struct overview overview = {.unwinds_until = details & OVERVIEW_STUCK ? 0 : clock_now() + UNWINDING_TIME};
    for (int index = 0; index < control->size; index++) {
        const struct job_rank *place = &control->ranks[index];
        int rank = job_rank_at(control, index);
        if (is_stood_for(control, index)) continue;
        if (!has_died(control, index))
            (is_waiting(place, details) ? observe_waits : observe)(&overview, place, rank);
        else if (job_map(control)->shape.replicas == 1) /* otherwise the rank lives on */
            line_add_rank(line_like(&overview, &(struct line){.doing = DEAD}), rank, 0);
    }
    for (int i = 0; i < overview.line_count; i++) line_write(&overview.lines[i], details, text, room);
    if (overview.rest.ranks) text_append(text, room, "\n  %d more ranks are elsewhere", overview.rest.ranks);

    for (int index = 0, hints = 0; index < control->size && hints < MOST_HINTS; index++) {
        const struct job_rank *place = &control->ranks[index];
        if (!*place->hint || has_died(control, index) || !is_waiting(place, details) ||
            is_stood_for(control, index))
            continue;
        text_append(text, room, "\n  hint: rank %d %.*s", job_rank_at(control, index), JOB_TEXT_ROOM - 1,
                    place->hint);
        hints++;
    }
}
