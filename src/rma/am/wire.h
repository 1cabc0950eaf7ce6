/* What an origin and a target on different nodes send each other, as messages in the window's own context.
 *
 *     batch:  struct batch_head, then steps. An access is followed by its series, its operand and any value
 *              to compare with. Each of these parts is padded to 8 bytes.
 *     reply:   struct refusal, then for each step that fetches a word (0 if it was refused) and the data.
 *
 * The data of a bulk step, which ends its batch, is a message of its own. So it goes straight between the
 * program's buffer and the window. */
#pragma once

#include "core/team.h"
#include "rma/series.h"

/* The most in a batch or a reply, and in a step that is not bulk. */
enum { BATCH_BYTES = 64 * KIB, STEP_BYTES = 56 * KIB, STEP_SERIES = 320 };

enum step_kind {
    STEP_ACCESS,
    STEP_LOCK_SHARED,
    STEP_LOCK_EXCLUSIVE,
    STEP_UNLOCK,
    STEP_POST,
    STEP_COMPLETE,
    STEP_KINDS,
};

enum { STEP_CHANGES = 1, STEP_FETCHES = 2, STEP_COMPARES = 4, STEP_IS_ATOMIC = 8, STEP_IS_BULK = 16 };

struct batch_head {
    int64_t reply_bytes;
};

struct batch_step {
    uint8_t kind, flags;
    uint8_t reduction, element; /* an op's and a basic type's number, if it changes the window */
    uint32_t series_count;      /* 0 for one run at `offset` */
    int64_t offset, bytes;      /* from the target's base; in a dynamic window an address */
};

enum refusal_reason { REFUSED_NOTHING, REFUSED_RANGE, REFUSED_DEATH, REFUSED_MALFORMED, REFUSED_GPU };

/* Of the first step in a batch that was not carried out. */
struct refusal {
    int64_t reason;
    int64_t start, bytes; /* the run that is out of range; for REFUSED_GPU, `start` is the driver's error */
};

static inline int64_t wire_padded(int64_t bytes) { return round_up(bytes, sizeof(int64_t)); }

/* What a step takes of its batch, and of the reply. */
static inline int64_t step_size(const struct batch_step *step) {
    int copies =
        step->flags & STEP_IS_BULK ? 0 : !!(step->flags & STEP_CHANGES) + !!(step->flags & STEP_COMPARES);
    return (int64_t)(sizeof *step + step->series_count * sizeof(struct series)) +
           (copies ? copies * wire_padded(step->bytes) : 0);
}

static inline int64_t step_reply_size(const struct batch_step *step) {
    bool is_inline = (step->flags & (STEP_FETCHES | STEP_IS_BULK)) == STEP_FETCHES;
    return is_inline ? (int64_t)sizeof(int64_t) + wire_padded(step->bytes) : 0;
}

_Static_assert(sizeof(struct batch_head) + sizeof(struct batch_step) + STEP_SERIES * sizeof(struct series) +
                       STEP_BYTES <=
                   BATCH_BYTES,
               "any step fits in an empty batch");
