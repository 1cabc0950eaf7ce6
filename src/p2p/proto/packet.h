/* What the cells between two processes say.
 *
 * A message's first packet is the one that is matched. It starts one of these:
 *
 *     INLINE                           up to 32 bytes, in the cell itself (eager.h)
 *     EAGER, MORE, MORE ...            in pieces, so that the receiver copies out while the sender copies in
 *     EAGER and a tagged payload       (eager_zero_copy.c)
 *     RTS; then, once matched:         large or synchronous, or the receiver is congested (rendezvous.c)
 *         <- CTS, DATA ... ->, <- FIN
 *
 * A short synchronous message is enclosed in its RTS, and is answered with FIN alone. So is one that the
 * receiver reads by RDMA (rdma_read.c). */
#pragma once

#include "core/match.h"
#include "transport/cell.h"

enum packet_kind {
    PACKET_INLINE = CELL_FIRST_FREE_KIND,
    PACKET_EAGER,
    PACKET_CHECKED, /* as EAGER, but no fast path takes it */
    PACKET_RTS,
    PACKET_MORE,
    PACKET_CTS,
    PACKET_DATA,
    PACKET_FIN,
    PACKET_CANCEL,
    PACKET_CANCEL_ANSWER,
    PACKET_CONTROL,
};

enum { INLINE_LIMIT = 32 };

/* What a receiver must know of a message that is not inline. */
struct description {
    int64_t total;
    uint32_t piece;     /* the bytes of data with this cell */
    uint32_t sender_id; /* in an RTS, of the sender's transfer; 0 in an eager message */
    char *address;      /* in an RTS, of the data if that is contiguous */
    bool is_synchronous;
    bool has_key;       /* in an RTS: its data is a struct remote_key, and none of the message's */
    uint32_t type_hash; /* for --check, or 0 */
};

/* A control packet: any that is neither matched nor MORE. */
struct control {
    uint32_t to_id, from_id;
    int64_t from, to;
    char *address;
    uint64_t token;
    uint32_t serial;
    uint8_t protocol;
    bool yes; /* CTS: this is all;  CANCEL_ANSWER: it was cancelled */
};

struct packet {
    struct cell cell;
    uint32_t serial;
    union {
        struct {
            struct envelope envelope;
            union {
                char payload[INLINE_LIMIT];
                struct description description;
            };
        };
        struct control control;
    };
};

_Static_assert(sizeof(struct packet) == CACHE_LINE, "a packet fills one cell");
