/* What the files of src/diagnose offer each other. */
#pragma once

#include "base/os/site.h"
#include "base/sync/wait.h"
#include "base/text.h"
#include "coll/collective.h"
#include "diagnose/diagnose.h"

/* What a node's ranks share. */
struct ledger {
    _Atomic uint32_t modes;
    _Atomic int32_t concluded;   /* ranks */
    atomic_bool awaits_gather;   /* all have concluded, and left their records for diagnose_gather */
    _Atomic int64_t clock_base;  /* see profile_clock; 0 until the first rank has chosen it */
    _Atomic int64_t trace_began; /* 0 until the file has been emptied */
};

_Static_assert(sizeof(struct ledger) <= JOB_LEDGER_ROOM, "the ledger fits");

static inline struct ledger *ledger(void) { return (struct ledger *)boot.node.control->ledger; }

/* ---- calls.c ---- */

/* What a trace shows of a call. A negative number is left out. */
struct trace_envelope {
    int dest, source, tag;
    char communicator[48];
};

/* A call that this thread is in. */
struct call_frame {
    struct call_facts facts;
    bool has_met;      /* it has begun a collective */
    bool ends_epoch;   /* for check/windows.c */
    struct site *site; /* NULL unless --check, --profile or --trace is on */

    /* For profile/. */
    int64_t began, bytes;
    int64_t largest;                            /* of the messages that it has waited for */
    int64_t last_match;                         /* when, or 0 */
    uint32_t collective;                        /* the key of the one that it waits for, or 0 */
    int root, awaited_sender, awaited_receiver; /* in MPI_COMM_WORLD, or NO_RANK */
    bool is_pending;                            /* it was given a request that was not complete */
    bool is_outermost;
    struct trace_envelope envelope;
};

/* NULL in the progress thread, and in callbacks that are nested too deeply. */
struct call_frame *call_innermost(void);

/* The communicator's or the window's team, or NULL. */
const struct team *call_team(const struct call_facts *facts);

/* Gives false for a buffer that holds no data, or that the call is going to refuse. */
bool call_buffer_resolve(const struct call_buffer *given, struct buffer *buffer);

/* The id in a new handle. */
uint32_t call_result(const struct call_facts *facts);

/* ---- sites.c: under the main lock ---- */

/* One function, called from one place in the program. */
struct site {
    const char *name;
    const void *address;
    int index;
    bool is_named;
    char place[SITE_ROOM]; /* " at halo.c:42", " in exchange" or "" */

    struct site_tally {
        int64_t calls, nanoseconds, bytes;
        int64_t small_calls; /* whose messages were small */
        int64_t small_sends;
        int64_t gap_nanoseconds; /* outside MPI, before these calls */
    } tally;
};

enum { MOST_SITES = 8192 };

extern struct site **sites;
extern int site_count;

/* That of the present call, whose `site` it takes out of any bindings. NULL if memory has run out. */
struct site *site_of_call(void);

/* Gives all sites their places. */
void sites_name(void);
void sites_free(void);

/* ---- objects.c ---- */

/* The program's next object of a kind, but for the predefined ones, or NULL. `slot` starts as 0. */
void *handles_next(enum handle_kind kind, uint32_t *slot);

struct byte_span {
    uintptr_t start, end;
};

/* The least range that holds all of the data. Returns false if there is none. */
bool buffer_span(const struct buffer *buffer, struct byte_span *span);

/* The data that a rank gives to a collective, or gets from it: nothing, one buffer, or a block for each peer.
 */
struct collective_side {
    const char *name;
    const struct buffer *whole;
    const struct blocks *blocks;
    int count;
    const int *ranks; /* of the blocks, if they are for neighbours */
};

/* Gives only what is significant on this rank. With MPI_IN_PLACE, `given` may lie within `taken`; the
 * function returns whether it does. */
bool collective_sides(const struct collective *call, const struct team *team, struct collective_side *given,
                      struct collective_side *taken);

/* That for MPI_PROC_NULL is empty. */
struct buffer side_buffer(const struct collective_side *side, int index);

static inline const void *side_base(const struct collective_side *side) {
    return side->whole ? side->whole->base : side->blocks->base;
}

/* ---- crash.c ---- */

/* Handles the fault signals that have no handler yet. */
void crash_start(void);

/* ---- deadlock/ ---- */

/* Appends "message from rank 0 with tag 5". */
void message_describe(const struct envelope *message, char *text, size_t room);

/* Without mpiexec, nodes can count on each other's presence only between MPI_Init and MPI_Finalize. */
static inline bool can_prove_deadlock(void) {
    return wait_outsiders == 0 &&
           (boot.map->shape.nodes == 1 || boot.starter == STARTER_MPIEXEC || diagnosis.main_thread);
}

/* These are hooks; see core/hooks.h. */
void stall_handle(struct wait *wait, int64_t nanoseconds);
void polling_note_failures(struct vci *vci);

/* A message that the buffering fallback had taken has been received. */
void deadlock_note_rescue(void);

/* The library's own messages have negative tags, or a communicator that the program does not know. */
static inline bool transfer_is_programs(const struct transfer *transfer) {
    const struct object *owner = transfer->team->owner;
    return transfer->tag >= 0 && owner && owner->class->kind == HANDLE_COMM && owner->exports > 0;
}

/* A message with this type hash is shown to hooks.check, but matches any datatype. */
enum { ANY_TYPE_HASH = 1 };
