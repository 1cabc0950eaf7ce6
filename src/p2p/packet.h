/* What the cells between two processes say.
 *
 * A message travels in one of three ways, and its first packet is the one that is matched:
 *
 *     INLINE                           up to 32 bytes, in the cell itself
 *     EAGER, MORE, MORE ...            in pieces, so that the receiver copies out while the sender copies in
 *     ANNOUNCE; then, once matched:    large or synchronous, or the receiver is congested
 *         <- ASK, DATA ... ->, <- DONE     (rendezvous.c)
 */
#pragma once

#include "p2p/match.h"
#include "shm/shm.h"

enum packet_kind {
    PACKET_INLINE = CELL_FIRST_FREE_KIND,
    PACKET_EAGER,
    PACKET_ANNOUNCE,
    PACKET_MORE,
    PACKET_ASK,
    PACKET_DATA,
    PACKET_DONE,
    PACKET_CANCEL,
    PACKET_CANCEL_ANSWER,
};

enum { INLINE_LIMIT = 32 };

/* What a receiver must know of a message that is not inline. */
struct description {
    int64_t total;
    uint32_t piece;     /* the bytes of data with this cell */
    uint32_t sender_id; /* of an announced message's transfer; 0 if its data comes unasked */
    union {
        int64_t offset; /* of the piece */
        char *address;  /* of an announced message's data, if that is dense */
    };
    bool is_synchronous;
};

/* Every packet that is neither matched nor MORE. */
struct control {
    uint32_t to_id, from_id;
    int64_t from, to;
    char *address;
    uint64_t ticket;
    uint32_t serial;
    uint8_t method;
    bool yes; /* ASK: this is all; DATA: this is the last; CANCEL_ANSWER: it was cancelled */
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

/* ---- The data of EAGER, MORE and DATA packets, which is the bytes from `offset` on ---- */

/* A piece in a shuttle claims no lines of the queue. */
static inline char *piece_place(const struct slot *slot, shuttle_id shuttle, int64_t offset) {
    return shuttle ? shuttle_data(shuttle) + offset : slot->data;
}

static inline char *piece_data(const struct queue_end *reader, const struct packet *packet, int64_t offset) {
    return packet->cell.shuttle ? shuttle_data(packet->cell.shuttle) + offset
                                : queue_peek_data(reader, &packet->cell);
}

static inline void piece_release(const struct queue_end *reader, const struct packet *packet, int64_t end,
                                 bool is_last) {
    if (!packet->cell.shuttle)
        lines_make_easy_to_take(queue_peek_data(reader, &packet->cell), packet->cell.lines);
    else if (is_last)
        shuttle_keep(packet->cell.shuttle, end);
}
