/* What the cells between two processes say.
 *
 * A message travels in one of three ways, and its first packet is the one that is matched:
 *
 *     INLINE                           up to 32 bytes, in the cell itself
 *     EAGER, MORE, MORE ...            in pieces, so that the receiver copies out while the sender copies in
 *     ANNOUNCE; then, once matched:    large or synchronous, or the receiver is congested
 *         <- ASK, DATA ... ->, <- DONE     (rendezvous.c)
 *
 * A short synchronous message is enclosed in its ANNOUNCE, and is answered with DONE alone. */
#pragma once

#include "core/match.h"
#include "transport/shm/shm.h"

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
    uint32_t sender_id; /* of an announced message's transfer; 0 if its data comes unasked */
    char *address;      /* of an announced message's data, if that is dense */
    bool is_synchronous;
    uint32_t stamp; /* see audit.h */
};

/* Every packet that is neither matched nor MORE. */
struct control {
    uint32_t to_id, from_id;
    int64_t from, to;
    char *address;
    uint64_t token;
    uint32_t serial;
    uint8_t method;
    bool yes; /* ASK: this is all;  CANCEL_ANSWER: it was cancelled */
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
