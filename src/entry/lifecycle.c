#include "entry/lifecycle.h"

#include <stdio.h>

#include "base/settings.h"
#include "comm/comm.h"
#include "entry/entry.h"
#include "io/file.h"
#include "object/error.h"
#include "p2p/p2p.h"

struct world world;

static int runtime_users;

void library_prepare(void) {
    static bool prepared;
    if (prepared) return;
    prepared = true;
    settings_load(); /* boot_join reports a bad value */
    object_prepare();
    type_prepare();
    op_prepare();
    group_prepare();
}

/* ---- The runtime ---- */

static int runtime_start(void) {
    const char *problem = boot_join();
    if (problem) return fail(MPI_ERR_OTHER, "%s", problem);
    wait_setup(boot_bell(boot.rank), boot.size, boot.cores);
    TRY(coll_start());
    return p2p_start();
}

static int runtime_stop(void) {
    int error = p2p_finish();
    files_finish();
    type_finish();
    boot_leave();
    return error;
}

int runtime_acquire(void) {
    if (runtime_users == 0) TRY(runtime_start());
    runtime_users++;
    entry_detour = false;
    return MPI_SUCCESS;
}

int runtime_release(void) {
    int error = runtime_users == 1 ? runtime_stop() : MPI_SUCCESS;
    entry_detour = --runtime_users == 0;
    return error;
}

void runtime_require(void) {
    if (runtime_users > 0) return;
    error_abort(
        fail(MPI_ERR_OTHER, world.phase == WORLD_UNBORN
                                ? "MPI_Init has not been called; call it before this function"
                                : "MPI_Finalize has already been called, so MPI cannot be used any more"));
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

int world_init(int thread_level, int *provided) {
    if (world.phase == WORLD_FINALIZED)
        return fail(MPI_ERR_OTHER, "MPI_Finalize has already been called, and MPI cannot be started again");
    if (world.phase != WORLD_UNBORN)
        return fail(MPI_ERR_OTHER, "MPI has already been initialised; ask MPI_Initialized first");
    if (!thread_level_name(thread_level))
        return fail(MPI_ERR_ARG, "required is %d, which is none of the MPI_THREAD_ levels", thread_level);
    TRY(runtime_acquire());
    TRY(comm_start_world());
    world = (struct world){WORLD_RUNNING, thread_level, __builtin_thread_pointer()};
    info_clear(info_environment); /* there is more to tell now */
    if (provided) *provided = thread_level;
    return MPI_SUCCESS;
}

int world_finalize(void) {
    if (world.phase != WORLD_RUNNING) return fail(MPI_ERR_OTHER, "MPI_Finalize has already been called");
    /* Libraries hang their own clean-up on these attributes, and it may use all of MPI. */
    world.phase = WORLD_FINALIZING;
    int error = attribute_delete_all(&comm_self.object);
    if (!error) error = attribute_delete_all(&comm_world.object);
    if (error) {
        world.phase = WORLD_RUNNING;
        return error;
    }
    error_forget_blame();
    comm_stop_world();
    error = runtime_release();
    info_clear(info_environment);
    world.phase = WORLD_FINALIZED;
    return error;
}

int world_abort(int code) {
    char report[96];
    snprintf(report, sizeof report, "rank %d: MPI_Abort: the program ended the job with code %d", boot.rank,
             code);
    /* An exit status keeps only eight bits, and a failure must not turn into success. */
    boot_abort(code != 0 && code % 256 == 0 ? EXIT_FAILURE : code & 255, report);
}
