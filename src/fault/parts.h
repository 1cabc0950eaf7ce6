/* What the files of src/fault offer each other. */
#pragma once

#include "base/table.h"
#include "fault/fault.h"
#include "p2p/failure.h"
#include "p2p/proto/control.h"
#include "transport/deaths.h"

/* What is known of a context. A control message may make one before its communicator exists here, and it
 * outlives the communicator while other members may still need this one. */
struct fault_state {
    uint64_t context;
    struct comm *comm;       /* NULL while there is none */
    struct group *groups[2]; /* references; in the same order on all members; the second may be NULL */

    /* The members among the first `deaths_seen` known deaths. */
    peer_id *failed;
    int failed_count, acknowledged, deaths_seen;
    int first_death; /* its place among all known deaths */
    bool is_broken;  /* a collective has failed here, so this process is out of step for good */

    bool is_revoked, is_heard;
    peer_id revoker;      /* the process that is to tell all members */
    struct list vigilant; /* in the list of those that take over if it dies; next is NULL otherwise */

    struct list alerted; /* among those whose operations are to be checked again, or else empty */

    struct table agreements; /* by their number plus one */
    struct list calls;       /* this process's unfinished ones, oldest first */
    uint32_t agreements_started, agreements_forgotten;
};

enum fault_message_kind { MESSAGE_REVOKED, MESSAGE_HEARD, MESSAGE_VOTE, MESSAGE_QUERY, MESSAGE_DECISION };

struct fault_message {
    uint64_t context;
    uint32_t kind;
    uint32_t number;     /* of the agreement */
    uint32_t unfinished; /* the first agreement that the voter, or any voter, had not finished */
    int32_t flags[2];    /* for each group; in a revocation, the first asks for MESSAGE_HEARD */
    uint32_t has_unacknowledged : 1, failed_count : 31;
    uint64_t new_context;
    peer_id failed[];
};

static inline size_t message_bytes(const struct fault_message *message) {
    return sizeof *message + message->failed_count * sizeof *message->failed;
}

/* ---- monitor.c ---- */

/* How many of the deaths in transport/deaths.h are known. */
int deaths_known(void);
bool death_is_known(peer_id peer);

/* Counts the revoked communicators that exist. */
void failure_monitor_count_revoked(int change);

/* Has the waiting operations of a communicator checked for faults again soon; given NULL, those of all. */
void failure_monitor_alert(struct fault_state *state);

/* As in "world rank 3". */
struct process_title {
    char text[32];
};
struct process_title process_title(peer_id peer);

/* Ends the job. */
noreturn void fault_message_reject(void);

/* Never NULL: a process that cannot keep its promises to the others must not go on. */
void *fault_allocate(void *old, size_t bytes);

/* ---- state.c ---- */

/* The first gives NULL if there is none, and the second makes one. */
struct fault_state *fault_state_find(uint64_t context);
struct fault_state *fault_state_of_context(uint64_t context);

/* Frees it if it has no communicator, and no other member can need it. */
void fault_state_drop_if_unused(struct fault_state *state);
void fault_state_close_contexts(const struct fault_state *state);

/* With `failed` up to date. */
struct fault_state *fault_state_of(struct comm *comm);

/* The members of both groups are numbered together. */
int fault_member_count(const struct fault_state *state);
peer_id fault_member_peer(const struct fault_state *state, int member);
int fault_member_number(const struct fault_state *state, peer_id peer);

/* Sends to all other members that are not known to be dead. Returns whether any is sure to get it. */
bool fault_state_broadcast(const struct fault_state *state, const struct fault_message *message);
void fault_states_finish(void);

/* ---- revoke.c ---- */

void revocation_arrived(peer_id from, const struct fault_message *message);
void revocation_note(struct fault_state *state, peer_id revoker);

/* For a revoked context that has just got its communicator. */
void revocation_apply(struct fault_state *state);
void revocations_note_deaths(void);

/* ---- agree.c ---- */

/* Takes the control message over. */
void agreement_arrived(struct fault_state *state, peer_id from, struct fault_message *message);
void agreements_note_deaths(void);
void agreements_discard(struct fault_state *state);
