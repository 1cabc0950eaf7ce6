/* A VCI (virtual communication interface) owns all the state of some communicators' messages: a lock, match
 * queues, a pool of requests, endpoints, and an inbox in shared memory. Threads that use different VCIs share
 * nothing that is often written.
 *
 * A communicator's VCI is named by some bits of its context, so its ranks agree with no message. It is the
 * main one, number 0, unless the rank that drew the context runs under MPI_THREAD_MULTIPLE and all members
 * are processes of one job on one node. So only the main VCI has other transports, windows, files and
 * connected jobs, and a program without threads opens no other. base/sync/lock.h says which calls take which
 * locks. */
#pragma once

#include "base/free_list.h"
#include "base/ranges.h"
#include "base/table.h"
#include "core/hooks.h"
#include "core/match.h"
#include "transport/shm/shm.h"

enum { MOST_VCIS = MOST_LOCKS };

struct vci;

/* What a poll needs from src/p2p, besides the delivery of cells. Those that return a bool say whether
 * anything happened. */
struct protocol_ops {
    void (*start)(struct vci *vci);
    bool (*push)(struct vci *vci);                /* while `blocked` has entries */
    bool (*steal)(struct vci *vci);               /* while `stealable` has, and nothing else happens */
    bool (*fetch)(struct vci *vci);               /* the same, while `is_fetching` */
    void (*summon)(struct vci *vci, int64_t now); /* the peers that have yet to answer; see summons.h */
};

/* What bounds the messages that have come before their receives. */
struct flow_control {
    int64_t held_bytes, limit;
    struct free_list buffers;
    struct ranges closed; /* the contexts in which nothing can be received any more */
};

struct vci {
    /* The last of the program's threads to poll it, until another thread looks and clears this. */
    _Alignas(CACHE_PAIR) _Atomic(void *) poller;
    _Atomic int64_t cleared_at;

    _Alignas(CACHE_PAIR) struct lock *lock;
    int index;
    uint32_t doorbell_bits;
    struct activity *activity;
    uint32_t serial; /* of the latest send */
    uint32_t polls;
    uint64_t completions, completions_before_poll;
    struct request *free_requests;
    int free_request_count;

    struct list blocked;      /* peers for which something waits for room */
    struct list tasks;        /* see progress.h */
    struct list pollers;      /* likewise */
    struct list stealable;    /* receives whose sender has yet to take its claim token */
    struct list rts_sent;     /* sends that wait to be matched */
    struct list fetchable;    /* unexpected RTS packets of the program's standard sends */
    struct transport *remote; /* to the peers that share no memory; NULL while there are none */
    struct shm shm;
    struct match_queue posted, unexpected;

    struct transport_client client;
    const struct protocol_ops *protocols;
    struct table peers;     /* those that `shm.endpoints` does not have */
    struct table transfers; /* by id */
    uint32_t last_id;
    int schedules, cancels;       /* the collectives and the cancellations that are under way */
    int64_t last_look;            /* by a test; see summons.h */
    int queued_controls;          /* in all backlogs */
    struct request *packed_ahead; /* the send whose first piece is in the transport's borrowed buffer */
    const struct peer *last_large_source; /* only compared; see p2p/proto/select.c */
    struct flow_control flow;
    bool is_fetching;      /* see p2p/match/fallback.c */
    bool is_polling;       /* in passing */
    uint32_t calls_passed; /* likewise */
    uint32_t failed_tests; /* see hooks.h */
    uint64_t troubles;     /* grows when a request fails after a death or a revocation, or may be hindered */
    uint64_t reviewed_age; /* the receives posted before this have been checked for faults */
};

extern INTERNAL struct vci vcis[MOST_VCIS];
#define MAIN_VCI (&vcis[0])

/* Needs all the locks, or else only reads what never changes. */
#define FOR_EACH_VCI(vci)                                                                                    \
    for (struct vci *vci = MAIN_VCI; vci < vcis + MOST_VCIS; vci++) /* NOLINT(bugprone-macro-parentheses) */ \
        if (locks_in_use >> ((vci)-vcis) & 1)

/* Gives the main VCI its empty state, which requests need. vci_start then connects it to shared memory. */
void vci_prepare(const struct protocol_ops *protocols);
int vci_start(void);

/* Call after p2p has emptied it. */
void vci_finish(struct vci *vci);

/* Lets communicators have VCIs of their own. All processes of the job must do the same. */
void vcis_allow(void);

/* Opens the VCI if need be, under all the locks. Gives the main one where no other is to be had, and then
 * does so in every process of this node. */
struct vci *vci_numbered(int index);

static inline void vci_assert_held(const struct vci *vci) { ASSERT(lock_is_held(vci->lock)); }

/* Call after doing what another thread of this process may be waiting for. */
static inline void vci_notify(struct vci *vci) { wait_notify(vci->lock, vci->doorbell_bits); }

static inline bool vci_is_sending(const struct vci *vci) {
    return !list_is_empty(&vci->rts_sent) || !list_is_empty(&vci->blocked);
}

/* Whether no other thread of the program has polled it for so long. It needs no lock. */
bool vci_has_stood_still(struct vci *vci, int64_t nanoseconds);
