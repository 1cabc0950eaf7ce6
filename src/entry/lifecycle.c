#include "entry/lifecycle.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/reserve.h"
#include "base/settings.h"
#include "core/progress_thread.h"
#include "dynamic/dynamic.h"
#include "entry/entry.h"
#include "fault/fault.h"
#include "io/file.h"
#include "object/error.h"
#include "p2p/p2p.h"
#include "p2p/quiesce.h"
#include "rma/rma.h"
#include "tool/tool.h"
#include "transport/replica/replica.h"

struct world world;

static atomic_int runtime_users;
static enum { RUNTIME_UNBORN, RUNTIME_STARTED, RUNTIME_GONE } runtime_phase;
static pid_t runtime_process;

void library_prepare(void) {
    static bool prepared;
    if (prepared) return;
    prepared = true;
    settings_load(); /* boot_join reports a bad value */
    object_prepare();
    type_prepare();
    op_prepare();
    group_prepare();
    p2p_prepare();
}

/* ---- The runtime ---- */

/* What another thread was changing stays half done, but a child may only ask for what does not change. */
static void continue_as_child(void) {
    locks_reset_after_fork();
    entry_take_slow_path();
}

static int runtime_start(void) {
    const char *problem = boot_join();
    if (!problem) problem = log_start(boot.rank);
    if (problem) return fail(MPI_ERR_OTHER, "%s", problem);
    cvar_settle();
    reserve_restore();
    dynamic_show_life();
    wait_setup(boot_doorbell(boot.place), &boot.node.control->sleepers, boot.node.size, boot.node.cores);
    pthread_atfork(NULL, NULL, continue_as_child);
    TRY(diagnose_start());
    TRY(coll_start());
    TRY(p2p_start());
    fault_start();
    /* Deaths, replicas and the tools of src/diagnose all need one order of the process's events. */
    if (!boot.map->shape.survives_deaths && !job_has_replicas() && !diagnose_sees_calls()) vcis_allow();
    return MPI_SUCCESS;
}

static void runtime_stop(void) {
    objects_release_deferred();
    diagnose_conclude(false);
    diagnose_stop();
    fault_finish();
    p2p_finish();
    coll_finish();
    dynamic_finish();
    files_finish();
    type_finish();
    error_finish();
    handle_finish();
    reserve_release();
    boot_leave();
}

/* The launcher takes a rank that exits in any state but RANK_FINALIZED for one that has failed. */
static void runtime_count_user(int change) {
    runtime_users += change;
    entry_is_slow = runtime_users == 0 || diagnose_sees_calls() || replica_orders_threads();
    boot_own_place()->state = runtime_users ? RANK_RUNNING : RANK_FINALIZED;
}

static int runtime_acquire(void) {
    if (runtime_phase == RUNTIME_GONE)
        return fail(MPI_ERR_OTHER, "MPI has failed to start, or the process is exiting");
    if (runtime_phase == RUNTIME_UNBORN) {
        runtime_phase = RUNTIME_GONE;
        TRY(runtime_start());
        runtime_phase = RUNTIME_STARTED;
        runtime_process = getpid();
    }
    p2p_resume();
    runtime_count_user(1);
    return MPI_SUCCESS;
}

static void runtime_release(void) {
    if (runtime_users == 1) {
        rma_finish();
        dynamic_rest();
        p2p_rest();
        progress_thread_rest();
        memory_rest();
    }
    runtime_count_user(-1);
}

static void runtime_exit(int status, void *unused) {
    /* A thread that is inside MPI may never release the lock: an exiting JVM freezes it in a callback. */
    if (runtime_users > 0) {
        boot_note_early_exit(status);
        return;
    }
    locks_acquire_all((struct call){.name = "exit"});
    runtime_phase = RUNTIME_GONE;
    runtime_stop();
    locks_release_all();
    memory_finish();
    fflush(NULL);
    int children = spawn_await_all();
    if (children && !status) _exit(children);
}

/* A handler that is registered by a destructor runs after all handlers and destructors of the program, any of
 * which may still call MPI_Finalize. A child of fork() has nothing to free. */
__attribute__((destructor)) static void runtime_prepare_exit(void) {
    if (runtime_process == getpid() && on_exit(runtime_exit, NULL) != 0) runtime_exit(EXIT_FAILURE, NULL);
}

void runtime_require(void) {
    if (runtime_users > 0) return;
    error_abort(fail(MPI_ERR_OTHER,
                     world.phase != WORLD_UNBORN
                         ? "MPI_Finalize has already been called, so MPI cannot be used any more"
                     : runtime_process ? "all sessions have been finalised; start another before this call"
                                       : "MPI_Init has not been called; call it before this function"));
}

/* ---- The world model ---- */

const char *thread_level_name(int level) {
    switch (level) {
    case MPI_THREAD_SINGLE: return "MPI_THREAD_SINGLE";
    case MPI_THREAD_FUNNELED: return "MPI_THREAD_FUNNELED";
    case MPI_THREAD_SERIALIZED: return "MPI_THREAD_SERIALIZED";
    case MPI_THREAD_MULTIPLE: return "MPI_THREAD_MULTIPLE";
    default: return NULL;
    }
}

/* Replicas must agree on the order of threads, and so see every call. */
static int level_offered(int asked) {
    if (asked != MPI_THREAD_MULTIPLE || !job_has_replicas()) return asked;
    if (!replica_allow_threads()) return MPI_THREAD_SERIALIZED;
    entry_take_slow_path();
    return asked;
}

int world_init(int thread_level, int *provided) {
    if (world.phase == WORLD_FINALIZED)
        return fail(MPI_ERR_OTHER, "MPI_Finalize has already been called, and MPI cannot be started again");
    if (world.phase != WORLD_UNBORN)
        return fail(MPI_ERR_OTHER, "MPI has already been initialised; ask MPI_Initialized first");
    if (!thread_level_name(thread_level))
        return fail(MPI_ERR_ARG, "required is %d, which is none of the MPI_THREAD_ levels", thread_level);
    TRY(runtime_acquire());
    TRY(comm_start_world());
    thread_level = level_offered(thread_level);
    world = (struct world){WORLD_RUNNING, thread_level, thread_self()};
    diagnosis.main_thread = thread_self();
    diagnosis.threads_may_call |= thread_level == MPI_THREAD_MULTIPLE;
    if (thread_level == MPI_THREAD_MULTIPLE) contexts_spread();
    info_clear(info_environment); /* there is more to tell now */
    if (provided) *provided = thread_level;
    return dynamic_join_parents();
}

int world_finalize(void) {
    if (world.phase == WORLD_UNBORN)
        return fail(MPI_ERR_OTHER, "MPI_Init has not been called; a session ends with MPI_Session_finalize");
    if (world.phase != WORLD_RUNNING) return fail(MPI_ERR_OTHER, "MPI_Finalize has already been called");
    if (boot.is_forked) {
        world.phase = WORLD_FINALIZED;
        return MPI_SUCCESS;
    }
    /* Libraries hang their own clean-up on these attributes, and it may use all of MPI. */
    world.phase = WORLD_FINALIZING;
    int error = attribute_delete_all(&comm_self.object);
    if (!error) error = attribute_delete_all(&comm_world.object);
    if (error) {
        world.phase = WORLD_RUNNING;
        return error;
    }
    error_forget_blame();
    if (runtime_users == 1) diagnose_conclude(true);
    diagnosis.is_finalizing = runtime_users == 1;
    error = p2p_await_everybody();
    diagnosis.is_finalizing = false;
    diagnosis.main_thread = NULL;
    if (!error) error = diagnose_gather();
    if (runtime_users == 1 && !fault_has_happened()) diagnose_leftovers();
    comm_stop_world();
    runtime_release();
    if (runtime_users == 0) boot_rest();
    info_clear(info_environment);
    world.phase = WORLD_FINALIZED;
    return error;
}

int world_abort(int code) {
    char report[64];
    snprintf(report, sizeof report, "the program ended the job with code %d", code);
    boot_abort_call(code, current_call(), report);
}

/* ---- Sessions ---- */

/* All levels cost the same, so a session gets what it asks for, except under replicas. */
static const char *known_thread_level(const char *name) {
    static const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                                 MPI_THREAD_MULTIPLE};
    for (size_t i = 0; i < LENGTH(levels); i++)
        if (strcmp(name, thread_level_name(levels[i])) == 0) return thread_level_name(levels[i]);
    return NULL;
}

int session_init(const struct info *info, struct errhandler *errhandler, struct session **session) {
    const char *asked = info_find(info, "thread_level");
    const char *level = asked ? known_thread_level(asked) : thread_level_name(MPI_THREAD_MULTIPLE);
    if (!level)
        return fail(MPI_ERR_INFO_VALUE,
                    "thread_level is \"%.40s\", but must name one of the MPI_THREAD_ levels", asked);
    diagnosis.threads_may_call = true; /* each session has a level of its own */
    TRY(session_create(level, errhandler, session));
    TRY(object_release_on(runtime_acquire(), session));
    if (level != thread_level_name(MPI_THREAD_MULTIPLE)) return MPI_SUCCESS;
    (*session)->thread_level = thread_level_name(level_offered(MPI_THREAD_MULTIPLE));
    if (asked) contexts_spread(); /* a session that names no level is unlikely to have threads */
    return MPI_SUCCESS;
}

int session_finalize(struct session **session) {
    int error = session_free(session);
    if (!*session) runtime_release();
    return error;
}
