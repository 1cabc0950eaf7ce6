/* --profile and --trace.
 *
 * Each rank adds up its calls by site (record.c). It also notes what it was doing at evenly spaced moments,
 * which are the same for all ranks (samples.c). That takes a fixed amount of memory, and no messages. At the
 * end one process gets all the records (gather.c). For each moment it follows who was waiting for whom, until
 * it reaches a rank that was not waiting, and charges the waiting to what that one was doing (causes.c). */
#pragma once

#include "diagnose/parts.h"

/* ---- What a rank records. It may be sent as bytes. ---- */

enum sample_state {
    SAMPLE_COMPUTING,  /* outside MPI; its site is that of the next call */
    SAMPLE_MOVING,     /* in MPI, and waiting for nobody */
    SAMPLE_RECEIVING,  /* waiting for `partner` to send */
    SAMPLE_SENDING,    /* waiting for `partner` to receive, or moving the data with it */
    SAMPLE_COLLECTIVE, /* `partner` is its root, if data flows from there */
    SAMPLE_WAITING,    /* for it is not known whom */
};

enum { NEXT_COLLECTIVES = 3, TRAFFIC_COLUMNS = 128, SMALL_MESSAGE_BYTES = 512, NO_SITE = UINT16_MAX };

struct sample {
    uint8_t state;
    bool is_small;    /* the call's messages are */
    bool is_relaying; /* it computes on a message that it has had to wait for, in the call at `site_before` */
    uint16_t site, site_before;
    int32_t partner; /* in MPI_COMM_WORLD, or NO_RANK */
    float age;       /* nanoseconds since the call or the computing began */

    /* A key names one collective on all of its ranks. The second are those of the collectives that this rank
     * is to enter next, on different communicators; 0 for none. */
    uint32_t collective, next[NEXT_COLLECTIVES];
};

struct site_record {
    char name[JOB_CALL_ROOM], place[SITE_ROOM];
    struct site_tally tally;
};

/* Its sites and then its samples follow it. Times are on its node's profile_clock. */
struct rank_record {
    int64_t bytes; /* with what follows */
    int32_t rank, node;
    int32_t site_count, sample_count; /* both 0 if it has only traced */
    int32_t shift;                    /* sample i is for the time (first + i) << shift */
    int32_t last_site;                /* MPI_Finalize's */
    int64_t first, began, ended;
    int64_t clock_offset;             /* to add to its times, for the clock of whoever holds the record */
    int64_t trace_began;              /* 0 if it has no trace */
    int64_t traffic[TRAFFIC_COLUMNS]; /* bytes to each group of traffic_group_size ranks */
};

static inline struct site_record *record_sites(const struct rank_record *record) {
    return (struct site_record *)(record + 1);
}

static inline struct sample *record_samples(const struct rank_record *record) {
    return (struct sample *)(record_sites(record) + record->site_count);
}

static inline int traffic_group_size(void) { return (boot.size + TRAFFIC_COLUMNS - 1) / TRAFFIC_COLUMNS; }

/* ---- record.c ---- */

/* It runs with clock_now, but starts from the time of day, so the nodes roughly agree. */
int64_t profile_clock(void);

int profile_start(void);
void profile_stop(void);

/* A call that a callback makes is not the outermost, and only goes into the trace. */
void profile_enter(struct call_frame *frame);
void profile_leave(struct call_frame *frame, int error);
void profile_collective(struct call_frame *frame, const struct collective *call, const struct team *team,
                        bool is_programs);
void profile_send(const struct transfer *send);
void profile_match(const struct request *receive);

/* Leaves this rank's record in the node's shared memory. */
void profile_hand_in(void);

/* ---- samples.c ---- */

extern struct timeline {
    struct sample *samples;
    int count, room, shift;
    int64_t first;
    int64_t next_time; /* of the next sample; never if there is no profile */
} timeline;

bool timeline_start(int64_t now);

/* Takes the samples that are due up to `until`, for a state that began at `since`. */
void timeline_fill(int64_t since, int64_t until, struct sample sample);

/* Tells the samples so far that this collective was still to come. */
void timeline_note_collective(uint32_t key);

/* The low bits of a key are the communicator's alone. */
enum { COMMUNICATOR_MASK = 0xff };

/* ---- gather.c ---- */

/* For the last rank of a node to hand in, if the nodes will not meet. */
void profile_report_node(void);

/* For the first process of every node, once all have handed in. */
int profile_gather(void);

/* Messages between those processes. */
int profile_tell(int rank, const void *data, int64_t bytes);
int profile_hear(int rank, void *data, int64_t bytes);

/* ---- page.c ---- */

/* Fails now, and not after the run, if the page cannot be written. */
int profile_check_page(const char *path);

/* ---- trace.c ---- */

int trace_start(void);
void trace_enter(struct call_frame *frame);
void trace_call(const struct call_frame *frame, int64_t ended);

/* One end of a message's arrow. The ranks are the team's. */
void trace_message(const struct transfer *transfer, bool is_send, int rank, int tag, int64_t bytes,
                   int64_t now);

void trace_flush(void);

/* Closes the array in this node's file. */
void trace_finish(void);
void trace_stop(void);

/* A node's first rank sends its file, with its times moved by `shift`, and rank 0 appends it. */
int trace_send(int rank, int64_t shift);
int trace_receive(int rank);

/* ---- json.c ---- */

/* Writes a JSON string that is also safe within an HTML script. */
void json_write_text(FILE *file, const char *text);
