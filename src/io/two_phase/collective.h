/* Collective accesses, by two-phase I/O.
 *
 * The ranks first tell each other what they will touch. If that is large pieces, or separate parts of the
 * file, each goes on by itself. Otherwise they move through the file in rounds. For a write, all put their
 * pieces in one half of the collective buffer (buffer.h), and then each aggregator writes one stripe of it; a
 * read is the reverse. Ranks on several nodes send their pieces to the aggregators instead (exchange.h), and
 * each reads by itself. If the rounds of a write turn out nearly empty, each rank writes the rest by itself.
 *
 * The work is a chain of steps. After each comes a meeting, which is an allgather of the ranks' reports. So
 * all ranks take the same decisions, and all stop at the first meeting after any has failed. The chain runs
 * as a task, and so serves the blocking, nonblocking and split forms. */
#pragma once

#include "io/two_phase/exchange.h"

struct report {
    int64_t fault;
    int64_t first; /* the rank's lowest untouched offset; in a read's round, where the file ends */

    /* Only at the first meeting. */
    int64_t end, bytes;
    int64_t pieces; /* -1 if the rank cannot use the collective buffer */
    int32_t aggregators, stripe;
};

struct file_collective;

/* A step sets `then`, unless it is the last. One that sets `meeting` takes that in place of the usual one. */
typedef int collective_step(struct file_collective *collective);

struct file_collective {
    struct task task;
    struct list link; /* in the file's list */
    struct file_access access;
    struct request *request, *meeting;
    collective_step *then; /* the step that follows the meeting; NULL after the last one */
    int error;             /* this rank's first */
    char detail[ERROR_DETAIL_ROOM];

    int aggregators;
    int64_t stripe;
    int64_t first, end;   /* of all ranks' offsets */
    double bytes, pieces; /* of all ranks; these could overflow an integer, and need not be exact */
    int64_t round, start; /* the present round, and the offset at which its buffer half starts */
    int64_t rounds_written;
    struct two_phase_exchange exchange;
    struct report mine, all[];
};

static inline struct file *file_of(const struct file_collective *collective) {
    return collective->access.file;
}
static inline struct team *team_of(const struct file_collective *collective) {
    return file_team(file_of(collective));
}
static inline bool is_writing(const struct file_collective *collective) {
    return collective->access.stream.direction == FILE_WRITE;
}

static inline int64_t lowest_reported(const struct file_collective *collective) {
    int64_t lowest = NOWHERE;
    for (int rank = 0; rank < team_of(collective)->size; rank++)
        lowest = min64(lowest, collective->all[rank].first);
    return lowest;
}

static inline int finish_stream(struct file_collective *collective) {
    return file_stream_finish(&collective->access.stream, &collective->request->bytes);
}

/* The last step of a rank that moves what is left of its data by itself. No meeting comes before it. */
collective_step two_phase_go_alone;

/* The first step of an access in rounds (rounds.c). Needs the first meeting's reports and their totals. */
collective_step two_phase_begin_rounds;
