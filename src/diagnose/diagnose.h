/* Explaining programs: why one has crashed or is stuck, which rules it breaks, and where its time goes.
 *
 * Nothing here is on a fast path. Fault signals come to crash.c. Stalled waits come to deadlock/ instead of
 * sleeping. With --check (check/), --profile or --trace (profile/), and in a program built with mpicc --check
 * or with AddressSanitizer, entry points take their slow path through calls.c. */
#pragma once

#include "boot/boot.h"
#include "object/object.h"

struct diagnosis {
    bool checks, profiles, traces; /* the same on all ranks */
    bool has_sanitizer;            /* the program runs with AddressSanitizer */
    atomic_bool has_declarations;  /* it has made a call that mpicc --check compiled */
    bool threads_may_call;         /* while another thread of this process is inside MPI */
    void *main_thread;             /* which has called MPI_Init; NULL before that and after MPI_Finalize */
    bool is_finalizing;            /* in MPI_Finalize, with no session open */
};

extern struct diagnosis diagnosis;

static inline bool diagnose_sees_calls(void) {
    return diagnosis.checks || diagnosis.profiles || diagnosis.traces || diagnosis.has_sanitizer ||
           diagnosis.has_declarations;
}

/* Call before p2p_start. */
int diagnose_start(void);

/* The program is done with MPI: checks its handles, and hands in its profile and trace. Acts only once. */
void diagnose_conclude(bool will_gather);

/* For MPI_Finalize, once all ranks have come: joins the nodes' profiles and traces. Without it each node has
 * its own. */
int diagnose_gather(void);

/* All ranks are done: checks for messages that were never received. */
void diagnose_leftovers(void);

void diagnose_stop(void);

/* ---- What the generator tells of a call (spec/generator/facts.py) ---- */

enum call_trait {
    CALL_ANYTIME = 1, /* it may be made while MPI is not running */
    CALL_QUERY = 2,   /* it only reads this process's own state */
    CALL_COLLECTIVE = 4,
    CALL_PERSISTENT = 8,   /* it moves no data itself */
    CALL_HAS_NO_PEER = 16, /* it is for MPI_PROC_NULL */
};

/* Those from ACTION_PUT on act on a window, and those up to ACTION_SWAP are its operations. */
enum call_action {
    ACTION_OTHER,
    ACTION_RECEIVE, /* and waits for the message */
    ACTION_PROBE,
    ACTION_WAIT,
    ACTION_TEST,
    ACTION_START,
    ACTION_PSEND,
    ACTION_PRECV,
    ACTION_BARRIER,
    ACTION_WIN_CREATE,
    ACTION_PUT,
    ACTION_GET,
    ACTION_ACCUMULATE,
    ACTION_SWAP,
    ACTION_LOCK,
    ACTION_UNLOCK,
    ACTION_FLUSH,
    ACTION_FLUSH_LOCAL,
    ACTION_FENCE,
    ACTION_WIN_POST,
    ACTION_WIN_START,
    ACTION_WIN_COMPLETE,
    ACTION_WIN_WAIT,
    ACTION_WIN_FREE,
};

enum buffer_use {
    USE_READ,
    USE_WRITE,
    USE_RECEIVE, /* written, but perhaps not to its end */
    USE_ROOM,    /* bytes that the call may use, now or later */
};

struct call_buffer {
    const char *name;
    const void *base;
    int64_t count; /* 0 if this call ignores the buffer */
    uint32_t type;
    enum buffer_use use;
};

enum { CALL_ALL_TARGETS = INT32_MIN };

/* The arguments have not been checked yet. Handles are decoded. */
struct call_facts {
    /* A call that lacks these leaves them 0, and the ranks MPI_PROC_NULL. */
    unsigned traits;
    enum call_action action;
    uint32_t comm, win;
    int dest, source; /* `dest` is also a window's target */
    int lock_type;
    int buffer_count, request_count;
    const void *result; /* where it will put a new handle */

    /* These are set only by a call that has them. */
    enum handle_kind result_kind;
    int tag, assertion;
    uint32_t op, group, target_type;
    int64_t target_displacement, target_count;
    const MPI_Request *requests;
    MPI_Request only_request;
    struct call_buffer
        buffers[3]; /* none for a collective; in the order of the parameters, but USE_ROOM last */
};

/* These bracket each call, while diagnose_sees_calls. The program's callbacks may nest others within. If the
 * first returns NULL, the second is left out. */
struct call_facts *diagnose_open_call(unsigned traits);
void diagnose_enter(struct call_facts *facts);
void diagnose_leave(int error);

/* ---- mpicc --check (include/weft/declared.h) ---- */

struct declaration {
    const char *call;
    const void *buffer;
    int64_t size; /* from there to the end of its object, or -1 */
    int c_type;
};

/* Needs all the locks. */
void diagnose_expect_declarations(void);

/* For this thread's next call. It needs no lock. */
void diagnose_declare(const struct declaration *declaration);
