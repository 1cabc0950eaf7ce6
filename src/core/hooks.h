/* Every way in which a layer calls one above it. Each hook is NULL until the layer that owns it has a use for
 * it, and changes only under all the locks. The inline paths of small messages test none of them. */
#pragma once

#include "base/sync/wait.h"
#include "boot/map.h"

struct coll_form;
struct collective;
struct comm;
struct request;
struct team;
struct transfer;
struct unexpected;
struct vci;

/* Which operations can no longer succeed, after a death or a revocation. */
struct fault_hooks {
    /* For an operation that would have to wait: the error that ends it, or 0. The rank may be MPI_ANY_SOURCE,
     * or MPI_PROC_NULL for no rank in particular. */
    int (*error_for)(const struct team *team, int rank, int tag);

    /* The error that every further collective of the team gets, or 0. */
    int (*error_for_collectives)(const struct team *team);

    bool (*is_dead)(peer_id peer);
    bool has_revoked; /* a communicator is revoked, so every send to its members must be checked */
};

/* Where --check looks in on messages. While these are set, no send takes the inline path. */
struct check_hooks {
    /* For each send that starts. It may set `type_hash` and `is_unbuffered`. */
    void (*inspect)(struct transfer *send);

    /* For a receive that has been matched with a message that has a type hash. */
    void (*compare)(const struct request *receive, uint32_t type_hash);

    /* For a message that is dropped with its communicator. */
    void (*lost)(const struct unexpected *message);
};

enum { FAILED_TESTS_PER_HOOK = 16 };

struct hooks {
    /* Those of src/fault. The first is set at the first sign of trouble. */
    const struct fault_hooks *fault;
    void (*control_message)(peer_id from, void *message,
                            size_t bytes); /* frees it; may send, but never polls */
    void (*comm_begun)(struct comm *comm); /* it has got its context */
    void (*comm_ending)(struct comm *comm);

    /* Those of src/diagnose. The first is set before p2p_start, if at all. */
    const struct check_hooks *check;
    void (*fallback_used)(
        void); /* the program has received a message that the buffering fallback had fetched */

    /* Takes the place of each sleep of a stalled wait. It may call wait_sleep, or return at once. */
    void (*stall)(struct wait *wait, int64_t nanoseconds);

    /* Set while a stalled wait describes itself, which calls it with the rank that it needs, if it knows one.
     */
    void (*awaited)(const struct team *team, int rank);

    /* For every FAILED_TESTS_PER_HOOK tests or probes that have found nothing. It may release the locks. */
    void (*failed_tests)(struct vci *vci);

    /* Sees each collective before it runs, and may fail it. Both layers use it, and the later calls the
     * earlier. */
    int (*collective)(const struct collective *call, struct team *team, const struct coll_form *form);
};

extern INTERNAL struct hooks hooks;
