/* The control block: the start of the anonymous file that a job's processes on one node share with their
 * launcher. A process's place is its index among those.
 *
 * Nothing here depends on the ABI. A rank joins by mapping the block and claiming its place, with no answer
 * from the launcher. The launcher reads a rank's state when the rank ends, or when a rank notifies it by
 * writing to the wake-up pipe. */
#pragma once

#include <strings.h>

#include "base/os/stack.h"
#include "base/sync/wait.h"
#include "boot/map.h"
#include "boot/topology.h"

enum { JOB_FORMAT = 7, JOB_REPORT_ROOM = 8 * KIB, JOB_CRASH_ROOM = 3 * KIB };

#define JOB_FILE_NAME "weft"
/* As ps shows the process that makes the file, and is the parent of the ranks. */
#define JOB_SUPERVISOR_NAME "weft-job"

/* The first holds the launcher's pid, then the descriptor and inode of the file and of the wake-up pipe.
 */
#define JOB_VARIABLE "WEFT_JOB"
#define JOB_VARIABLE_FORMAT "%d:%d:%ju:%d:%ju"
#define JOB_PLACE_VARIABLE "WEFT_JOB_PLACE"
/* These two are for scripts. */
#define JOB_RANK_VARIABLE "WEFT_JOB_RANK"
#define JOB_SIZE_VARIABLE "WEFT_JOB_SIZE"
/* MPI_UNIVERSE_SIZE, or 0 for none. Without it, that is the node's cores. */
#define JOB_UNIVERSE_VARIABLE "WEFT_JOB_UNIVERSE"
/* The name of the program's initial error handler. */
#define JOB_ERRHANDLER_VARIABLE "WEFT_JOB_ERRHANDLER"
/* Set if a debugger has started the job. Ranks then wait in MPI_Init for `is_released`. */
#define JOB_DEBUGGER_VARIABLE "WEFT_JOB_DEBUGGER"
/* The descriptor on which the launcher serves other MPI libraries. */
#define JOB_PMI_VARIABLE "PMI_FD"
/* With a second one that ends in _file, makes Open MPI tell the launcher that it has been started. */
#define JOB_OPEN_MPI_VARIABLE "OMPI_MCA_mpi_show_mca_params"

enum rank_state { RANK_NOT_STARTED, RANK_RUNNING, RANK_FINALIZING, RANK_FINALIZED, RANK_ABORTED };

enum { NO_RANK = -1 };
enum { JOB_CALL_ROOM = 40, JOB_TEXT_ROOM = 128, JOB_SHOWN_WAITS = 3, JOB_LEDGER_ROOM = 128 };

/* What a stalled thread waits for. */
struct job_wait {
    char call[JOB_CALL_ROOM], arguments[JOB_TEXT_ROOM];
    struct stack stack;
};

/* What is known of a fault signal. The rank that has set the first member writes the text, before it dies. */
struct job_crash {
    _Atomic int32_t place_plus_one;
    char text[JOB_CRASH_ROOM];
};

/* A stalled rank's answer in a round of deadlock detection; see deadlock.h. */
struct job_answer {
    _Alignas(uint64_t) uint32_t activity; /* grows whenever the rank does anything */
    uint16_t round;
    bool has_free_thread; /* which is not stalled, and may call MPI */
    bool can_buffer;
};

struct job_detection {
    _Atomic uint16_t round;
    _Atomic uint32_t buffering_requests;
    atomic_bool has_been_stuck, has_warned_of_buffering;
    char before_buffering[JOB_REPORT_ROOM - 256]; /* the overview, once `has_been_stuck` */
};

/* In a job of several nodes, mpiexec keeps the published names. A rank fills in its request, marks it as
 * asked and notifies its agent, which writes the answer over it and marks it as idle again. */
enum name_action { NAME_PUBLISH, NAME_UNPUBLISH, NAME_UNPUBLISH_ALL, NAME_LOOK_UP };
enum name_phase { NAME_IDLE, NAME_ASKED, NAME_FORWARDED };

/* It may be sent as bytes. */
struct name_request {
    int32_t action, has_succeeded;
    char service[KIB], port[KIB];
};

struct job_rank {
    _Alignas(CACHE_PAIR) struct doorbell doorbell;
    _Alignas(CACHE_PAIR) _Atomic int32_t pid; /* setting it claims the place */
    _Atomic uint32_t state;
    int32_t app_number;
    int32_t first_child;   /* the launcher's child for this place, which may be a wrapper */
    atomic_bool has_stray; /* an MPI program under that child has run alone, having lost its variables */
    bool is_wrapped;       /* the launcher is not its parent, but can watch it by `pid`; set before `state` */
    /* A CPU for one rank to start on, not necessarily this one. NO_CPU once it is taken. */
    _Atomic int32_t free_cpu;
    bool shares_pids;          /* with the launcher, so `pid` means the same to both; set before `state` */
    atomic_bool has_left;      /* for good; a rank that is only RANK_FINALIZED may start a session */
    atomic_bool is_finalizing; /* has announced MPI_Finalize, whatever `state` has become since */
    _Atomic uint8_t name_phase;
    _Atomic uint32_t keepalive_rounds; /* grows for as long as the process runs and can answer its peers */

    /* What it is doing. The addresses are in its own memory. */
    const struct lock *locks;
    const atomic_int *resting_threads;
    _Atomic int32_t sleepers; /* its stalled threads, but for any that are taking a look */
    _Atomic struct job_answer answer;
    _Atomic int64_t cell_balance; /* sent to the network less taken from it; set before `answer` */
    _Atomic int32_t awaited_rank; /* the only one that can end its main thread's wait, or NO_RANK; likewise */
    _Atomic int64_t polls_until;  /* it does nothing but poll, and will say so again by this time; or 0 */
    atomic_bool sends_no_more;    /* it waits in MPI_Finalize, and has no session */
    _Atomic int32_t deadlock_policy;
    int32_t wait_count; /* `sleepers` when `waits` was written */
    struct job_wait waits[JOB_SHOWN_WAITS];
    char hint[JOB_TEXT_ROOM];

    /* Where its part of the profile lies in the job's file. */
    int64_t record_offset, record_bytes;
};

/* A node's processes spread over no more network adapters than this. */
enum { MOST_ADAPTERS = 32 };

struct job_control {
    uint32_t format;     /* stays first in every format */
    int32_t size, cores; /* of this node */
    peer_id first_peer;
    int64_t bytes;          /* of the whole block, with what follows `ranks`; a multiple of the page size */
    uint64_t pid_namespace; /* the launcher's; processes in another disagree on what a pid means */
    atomic_bool must_notify_on_join; /* set once a rank has ended without MPI_Init, or uses another MPI */
    _Atomic int32_t finalizing;
    _Atomic uint32_t adapter_turns[MOST_ADAPTERS]; /* see transport/net/nearest.h */
    int32_t wakeup_fd; /* the launcher's descriptor for writing to the wake-up pipe */

    /* Only the first rank to abort reports. It takes `has_reporter`, writes, and then sets `has_report`. */
    atomic_bool has_reporter, has_report;
    int32_t abort_status;
    char report[JOB_REPORT_ROOM];

    struct job_crash crash;
    atomic_bool is_released; /* by the debugger */

    _Atomic uint64_t things_said[128];
    struct job_detection detection;
    _Alignas(CACHE_PAIR) atomic_int sleepers;          /* see base/sync/wait.h */
    _Alignas(CACHE_PAIR) char ledger[JOB_LEDGER_ROOM]; /* belongs to src/diagnose, and is zero at first */

    struct job_rank ranks[];
};

/* Only the low byte of an abort's code reaches the shell, and a failure must not look like success. */
static inline int job_exit_status(int code) { return (code & 0xff) || !code ? code & 0xff : 1; }

static inline struct job_map *job_map(const struct job_control *control) {
    return (struct job_map *)(void *)&control->ranks[control->size];
}

/* The requests lie at the end of the block, where they cost no memory until they are used. A job of one node
 * has none. */
static inline struct name_request *job_name_request(const struct job_control *control, int place) {
    return (struct name_request *)(void *)((char *)control + control->bytes) - 1 - place;
}

/* `given` is the value of JOB_UNIVERSE_VARIABLE, or NULL. */
static inline int job_universe_size(const struct job_control *control, const char *given) {
    return given ? (int)strtol(given, NULL, 10) : (int)max64(control->cores, job_map(control)->shape.ranks);
}

/* The rank in MPI_COMM_WORLD of the process at a place. */
static inline int job_rank_at(const struct job_control *control, int place) {
    return map_rank_of_peer(job_map(control), control->first_peer + (peer_id)place);
}

/* Makes the file, close-on-exec, and maps its block. Returns NULL and sets errno if it cannot. */
struct job_control *job_create(const struct job_plan *plan, int *fd);

void job_wake_all(struct job_control *control);

/* Tells this node's processes that one has died, on whatever node; see map_note_death. */
void job_announce_death(struct job_control *control, peer_id peer);

enum overview_detail {
    OVERVIEW_STUCK = 1, /* all ranks that have not left are known to be stalled */
    OVERVIEW_PIDS = 2,  /* the job stays, so a debugger can be attached */
};

/* Appends a line for each group of ranks that are doing the same, with their stack, and hints. */
void job_overview(const struct job_control *control, unsigned details, char *text, size_t room);

static inline bool job_rank_polls(const struct job_rank *rank) {
    return rank->polls_until && clock_now() < rank->polls_until;
}

/* How many cores this process's affinity and its cgroup's quota allow. */
int job_usable_cores(void);

/* How many the quota alone allows. INT_MAX if there is none. */
int job_own_quota(void);

/* The cores allowed by the tightest quota among the cgroups listed in the file `membership` and their
 * ancestors, which are mounted under `root`. INT_MAX if there is none. */
int job_quota_cores(const char *membership, const char *root);

enum job_errhandler { JOB_ERRORS_ARE_FATAL, JOB_ERRORS_ABORT, JOB_ERRORS_RETURN, JOB_ERRHANDLERS };

static inline const char *job_errhandler_name(enum job_errhandler errhandler) {
    return (const char *const[]){"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"}[errhandler];
}

/* JOB_ERRHANDLERS for a name that is none of those, in upper or lower case. */
static inline enum job_errhandler job_errhandler_named(const char *name) {
    enum job_errhandler errhandler = 0;
    while (errhandler < JOB_ERRHANDLERS && strcasecmp(name, job_errhandler_name(errhandler)) != 0)
        errhandler++;
    return errhandler;
}
