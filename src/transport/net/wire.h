/* What travels on the network. A frame is a header, alone or followed by a cell and its data. Numbers are in
 * the hosts' own byte order, which must be the same; counters wrap around. */
#pragma once

#include "transport/shm/queue.h"

enum wire_flag {
    WIRE_WANTS_ANSWER = 1,     /* as soon as this frame arrives */
    WIRE_WANTS_CREDIT = 2,     /* an answer once its cell has been taken */
    WIRE_CONGESTED = 4,        /* the sender holds too much unreceived data */
    WIRE_RESTING = 8,          /* the sender may exit without another word */
    WIRE_EAGER_ZERO_COPY = 16, /* most of the cell's data follows as a tagged message; see wire_eager */
    WIRE_FINALIZING = 32,      /* all ranks of the sender's job are in MPI_Finalize */
    WIRE_HANDSHAKE = 64, /* outside the sequence, and may be lost; `received` says if the peer's has come */
    WIRE_MEMO = 128,     /* the data is for memo.c, and the cell is blank */
    WIRE_ALL_FLAGS = 255,
};

struct wire_header {
    uint8_t secret[JOB_SECRET_BYTES]; /* of the receiver's job */
    peer_id sender, receiver;
    uint32_t sequence; /* how many frames the sender has sent to the receiver before this one */
    uint32_t received; /* how many it has had from the receiver, with no gap */
    uint32_t taken;    /* the bytes of those whose cells it has handed on */
    uint32_t flags;
};

/* What an eager zero-copy frame has in place of data. Messages are often a power of two long, and so are the
 * largest packets. Sending the head of the message here leaves room in the rest for the lower layers'
 * headers, which saves a packet. */
struct wire_eager {
    uint64_t tag;
    char head[4 * KIB];
};

enum {
    WIRE_LARGEST_EAGER = 512 * KIB,
    WIRE_CELL_FRAME = sizeof(struct wire_header) + CACHE_LINE, /* without data */
    WIRE_LARGEST_FRAME = WIRE_CELL_FRAME + MOST_CELL_DATA,
};

enum wire_verdict {
    WIRE_FOREIGN,   /* not from a peer, or not for this process */
    WIRE_MALFORMED, /* has the secret, but no version of this code would send it */
    WIRE_SIGNAL,    /* a header alone */
    WIRE_CELL,
};

/* Checks any bytes, at any alignment, by themselves. Unless they are foreign, fills `header`. */
enum wire_verdict wire_parse(const void *frame, size_t bytes, const uint8_t secret[JOB_SECRET_BYTES],
                             peer_id receiver, struct wire_header *header);
