/* Every tag and context that the library keeps for itself, so that no two of its parts pick the same. */
#pragma once

#include "base/base.h"

/* A communicator takes two consecutive contexts; see comm/comm.h. */
enum { COMM_CONTEXTS = 2 };

enum reserved_context {
    CONTEXT_NONE = 0, /* of a communicator that does not know its own yet */
    CONTEXT_WORLD = 1 * COMM_CONTEXTS,
    CONTEXT_SELF = 2 * COMM_CONTEXTS,
    CONTEXT_FROM_GROUPS = 3 * COMM_CONTEXTS, /* where the members of a communicator with no parent meet */
    CONTEXT_REVOKED = 4 * COMM_CONTEXTS,     /* replaces that of a revoked communicator */
    CONTEXT_NODES = 7 * COMM_CONTEXTS,       /* of MPI_Finalize's barrier between nodes */
    CONTEXT_FIRST_CREATED = 8 * COMM_CONTEXTS,
};

/* All lie at or below TAG_INTERNAL, and MPI_ANY_TAG matches none of them. */
enum reserved_tag {
    /* Each collective call takes one from here downwards, in its team's context and that of `team->local`. */
    TAG_COLLECTIVE = -(1 << 30),

    /* A message with a tag up to TAG_LAST_JOINT needs the whole team, and fails if any member dies. */
    TAG_CLAIM,       /* diagnose/check/collectives.c */
    TAG_BLOCK_CLAIM, /* diagnose/check/blocks.c */
    TAG_ACCESSES,    /* diagnose/check/epochs.c */
    TAG_POINTER,     /* this and the next four: io/pointer_server.c, whose rank may leave after a death */
    TAG_POINTER_ANSWER,
    TAG_LOCK,
    TAG_LOCK_ANSWER,
    TAG_UNLOCK,
    TAG_LAST_JOINT = TAG_UNLOCK,

    /* The others need only their two ends. */
    TAG_FINALIZE,   /* p2p/nodes.c */
    TAG_RUN_HEADER, /* this and the next: p2p/partitioned.c */
    TAG_RUN,
    TAG_BATCH, /* this and the next three: rma/am/wire.h */
    TAG_REPLY,
    TAG_BULK_PUT,
    TAG_BULK_GET,
    TAG_PROFILE, /* diagnose/profile/gather.c */

    TAG_INTERNAL = -16,
};
