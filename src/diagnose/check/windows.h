/* --check for one-sided communication. windows.c follows the epochs, and the buffers of the operations in
 * them. races.c records the accesses, epochs.c takes them to their targets and tests the assertions, and
 * conflicts.c says which of them conflict. */
#pragma once

#include "diagnose/check/check.h"
#include "rma/rma.h"

enum access_kind {
    ACCESS_PUT,
    ACCESS_GET,
    ACCESS_ACCUMULATE,
    ACCESS_FETCH,
    ACCESS_SWAP,
    ACCESS_SHARED_LOCK,
    ACCESS_EXCLUSIVE_LOCK
};

/* One run of an operation's bytes at its target, or a lock. It may be sent as bytes. */
struct access_record {
    int64_t start, end;
    int32_t origin, target;
    uint32_t serial;           /* of the operation, at its origin */
    uint32_t request;          /* that completes it, or 0 */
    int32_t issued, completed; /* phases; see races.c */
    uint8_t kind, reduction, element;
    bool is_passive, is_exclusive; /* the lock that it was made under */
    bool says_nocheck;
    bool returns_data, is_leaving; /* the second is for races_complete */
    bool is_alone;                 /* nothing that its origin did in its phase can have ordered it */
    char call[JOB_CALL_ROOM + 32];
};

struct access_list {
    struct access_record *records;
    int count;
};

/* What a rank has done to a target since the last fence, whether or not it has kept a record of that, and
 * how it has last locked it. */
enum { WROTE_IN_FENCE_EPOCH = 1, WROTE_IN_START_EPOCH = 2, WROTE_AT_ALL = 4, HOLDS_EXCLUSIVELY = 8 };

struct window_watch {
    struct list link;
    struct win *win;
    struct list buffers;        /* of operations that are not complete here */
    struct access_list open;    /* not complete at their targets */
    struct access_list history; /* the first passive ones that are */
    struct access_list locks;   /* the first few, open or not */
    uint8_t *wrote;             /* by target */
    uint32_t serial;
    bool talks_to_others; /* its ranks can compare their accesses */

    struct call
        first_in_fence; /* the first operation since the last fence; its name is NULL if there is none */
    struct call fence, post, start;
    int fence_assertion, post_assertion, start_assertion;
    int64_t posted_at, started_at;
    struct ranks origins; /* of the exposure epoch */

    int64_t fences;
    bool has_seen_nostore, has_checksum;
    uint64_t checksum; /* of this rank's memory, at the last fence */
};

extern struct list window_watches;

/* ---- races.c ---- */

void races_note_operation(struct window_watch *watch, const struct call_frame *frame);
void races_note_lock(struct window_watch *watch, const struct call_frame *frame);

/* The operations to `target`, or CALL_ALL_TARGETS, are complete there; with `only_reads`, just those that
 * return data. If `request` is not 0, it is that one's alone. */
void races_complete(struct window_watch *watch, int target, bool only_reads, uint32_t request);
void races_note_unlock(struct window_watch *watch, int target);

/* For each call that is no operation, lock or flush. */
void races_note_other_call(const struct call_frame *frame, int error);

/* A barrier has passed, if the team is the whole job. Returns whether it is. */
bool races_end_phase(const struct team *team);

/* Does nothing if the list is that long already, or memory has run out. */
void access_list_add(struct access_list *list, const struct access_record *access, int most);

/* ---- epochs.c ---- */

/* These talk to the other ranks: after a fence, before MPI_Win_complete, after MPI_Win_wait and before
 * MPI_Win_free. */
void epochs_check_fence(struct window_watch *watch, int assertion);
void epochs_check_complete(struct window_watch *watch);
void epochs_check_wait(struct window_watch *watch);
void epochs_check_free(struct window_watch *watch);

/* ---- conflicts.c ---- */

/* Reports two of the accesses that overlap, conflict and may happen at once. It sorts the list. */
void conflicts_find(struct access_list list, const struct win *win);

/* ---- watchpoint.c ---- */

/* A hardware watchpoint on the start of a buffer, for this thread. */
struct watchpoint {
    int fd;
    void *samples; /* NULL if there is none */
};

/* Does nothing where the system does not allow it, or the processor has none left. */
void watchpoint_set(struct watchpoint *watchpoint, const struct buffer *data);

/* Removes it. Returns the address after the program's first access, or NULL. */
const void *watchpoint_clear(struct watchpoint *watchpoint);
