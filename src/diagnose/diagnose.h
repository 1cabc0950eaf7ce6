/* Explaining programs: why a job is stuck, which rules it breaks, and where its time goes.
 *
 * Nothing here is on a fast path. Stalled waits come to stall.c instead of sleeping, and deadlock.c looks for
 * a deadlock in what they publish. With --check, --profile or --trace, entry points take their slow path
 * through calls.c. */
#pragma once

#include "boot/boot.h"
#include "object/object.h"

struct diagnosis {
    bool checks, profiles, traces; /* the same on all ranks */
    bool threads_may_call;         /* while another thread of this process is inside MPI */
    void *main_thread;             /* which has called MPI_Init; NULL before that and after MPI_Finalize */
    bool is_finalizing;            /* in MPI_Finalize, with no session open */
};

extern struct diagnosis diagnosis;

static inline bool diagnose_sees_calls(void) {
    return diagnosis.checks || diagnosis.profiles || diagnosis.traces;
}

/* Call before p2p_start. */
int diagnose_start(void);

/* The program is done with MPI: checks its handles, and hands in its profile and trace. Acts only once. */
void diagnose_conclude(bool will_gather);

/* For MPI_Finalize, once all ranks have come: adds up the nodes' profiles. Without it each prints its own. */
int diagnose_gather(void);

/* All ranks are done: checks for messages that were never received. */
void diagnose_leftovers(void);

void diagnose_stop(void);

enum call_trait {
    CALL_ANYTIME = 1,    /* it may be made while MPI is not running */
    CALL_QUERY = 2,      /* it only reads this process's own state */
    CALL_COLLECTIVE = 4, /* and not persistent */
    CALL_RECEIVES = 8,   /* it is a blocking receive into `buffer` */
};

/* What the generator tells of a call. The arguments have not been checked yet. */
struct call_facts {
    unsigned traits;
    uint32_t type; /* with `count` and `buffer`, the data that it moves, if that is one buffer */
    int64_t count;
    const void *buffer;
    const void *result; /* where it will put a new handle, or NULL */
    enum handle_kind result_kind;
};

/* These bracket each call, while diagnose_sees_calls. The program's callbacks may nest others within. */
void diagnose_enter(const struct call_facts *facts);
void diagnose_leave(int error);
