/* The layout of a job's shared memory: for each rank a mailbox, an inbox and its rings; then each rank's
 * memory for collectives, the table of regions, the swap buffers, and the regions. Each VCI but the main one
 * has a region that is laid out in the same way. */
#pragma once

#include "transport/shm/queue.h"

enum { MAX_RINGS = 15, MOST_SWAP_BUFFERS = 32, STALLED_BITS = 1024, TOKENS = 64, MOST_INBOX_CELLS = 512 };

enum { COLLECTIVE_MEMORY_BYTES = 1600 * KIB }; /* a multiple of any page size; see coll/shm/area.h */

/* What a VCI shows to those that wait for it; see core/summons.h. */
struct activity {
    _Alignas(CACHE_PAIR) atomic_bool has_work;
    atomic_bool is_polled;
    atomic_bool is_adopted;     /* its progress thread looks at it whenever the doorbell rings */
    _Atomic uint32_t summonses; /* the reasons that its thread has yet to see */
    _Atomic int64_t unpolled_since, next_summons, next_guess;
};

/* What a process shows to those that send to it. */
struct mailbox {
    _Alignas(CACHE_PAIR) atomic_bool congested; /* it holds too much unreceived data */

    /* For reading its memory directly; pid is 0 if that must not be tried. */
    _Atomic int32_t pid;
    uint64_t proof, proof_address;

    struct activity activity;

    /* Those that found the inbox full, by peer modulo STALLED_BITS. */
    _Alignas(CACHE_PAIR) atomic_bool any_stalled;
    _Atomic uint64_t stalled[STALLED_BITS / 64];

    _Alignas(CACHE_PAIR) _Atomic uint64_t tokens[TOKENS];

    /* Only in rank 0's: where each further VCI's segment is, or 0 until one is needed. */
    _Atomic int64_t vci_offsets[MOST_LOCKS];

    /* Only where processes may die; see death.c. */
    _Atomic uint64_t intent; /* the inbox and cell that this process last tried to claim */
    _Alignas(CACHE_PAIR) _Atomic uint64_t starts[MOST_INBOX_CELLS]; /* the positions of its inbox's cells */
};

/* Which parts of the file region.c has handed out. Offsets are the file's, and zeroed it is unused. */
enum { MOST_FREE_RANGES = 32 * KIB };
struct region_table {
    int64_t end; /* all that lies beyond is free */
    int count;
    bool is_changing;
    struct free_range {
        int64_t start, end;
    } ranges[MOST_FREE_RANGES]; /* in order; none adjoins another, or `end` */
};

/* Chosen from the job's size alone, so that memory grows linearly with it. */
struct geometry {
    int most_ranks;
    struct queue_size inbox, ring;
    int rings;
    int swap_buffers; /* that one process may hold */
    int64_t swap_bytes;
};

/* One job's memory, as this process has mapped it. */
struct segment {
    struct shared_node node;
    const struct geometry *geometry;
    char *memory;
    int64_t offset; /* in the node's file */
    int64_t rank_bytes, bytes;
    atomic_int connections; /* see team_count_connections */
    struct segment *next;
};

/* This process's own job, followed by any that it has connected to. */
extern INTERNAL struct segment own_segment;

/* Maps a job's memory. The rank may send to that job's processes afterwards. */
int segment_attach(const struct shared_node *node);
void segment_detach(struct segment *other);
void segment_detach_all(void);

/* Maps a further segment of this job, which is in no list, and unmaps and frees it. */
int segment_map_another(int64_t offset, struct segment **segment);
void segment_unmap(struct segment *segment);

/* NULL if the peer's job is not attached. */
struct segment *segment_of(peer_id peer);

struct mailbox *segment_mailbox(const struct segment *segment, peer_id peer);
void *segment_collective_memory(const struct segment *segment, peer_id peer);
struct region_table *segment_region_table(const struct segment *segment);
struct queue_end segment_inbox(const struct segment *segment, peer_id peer);
struct queue_end segment_ring(const struct segment *segment, peer_id peer, int ring);

/* Extends the file to cover a range, and commits memory to it. */
int segment_commit(const struct segment *segment, int64_t offset, int64_t bytes);
