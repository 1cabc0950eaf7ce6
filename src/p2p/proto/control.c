/* A control message travels in control packets: its bytes in the place of their first fields, and the number
 * of bytes that are left, these included, as the serial. */
#include "p2p/proto/control.h"

#include "p2p/engine.h"

enum { PIECE_BYTES = offsetof(struct control, serial), LONGEST_MESSAGE = 16 * MIB };

struct arrival {
    struct list link;
    peer_id from;
    uint32_t bytes, arrived;
    char *message;
};

static struct list arrivals = LIST_EMPTY(arrivals);

void (*control_handler)(peer_id from, void *message, size_t bytes);

bool control_send(peer_id to, const void *message, size_t bytes) {
    struct peer *peer = peer_of(to);
    for (size_t sent = 0; sent < bytes; sent += PIECE_BYTES) {
        struct control piece = {.serial = (uint32_t)(bytes - sent)};
        memcpy(&piece, (const char *)message + sent, min64(piece.serial, PIECE_BYTES));
        backlog_send_control(peer, PACKET_CONTROL, &piece);
    }
    return !peer->link.carrier && list_is_empty(&peer->backlog);
}

static struct arrival *arrival_from(peer_id from) {
    for (struct list *link = arrivals.prev; link != &arrivals; link = link->prev)
        if (((struct arrival *)link)->from == from) return (struct arrival *)link;
    return NULL;
}

static struct arrival *arrival_begin(peer_id from, uint32_t bytes) {
    struct arrival *arrival = malloc(sizeof *arrival);
    char *message = malloc(bytes);
    if (!arrival || !message) boot_abort(EXIT_FAILURE, "no memory is left for a notice from another rank");
    *arrival = (struct arrival){.from = from, .bytes = bytes, .message = message};
    list_append(&arrivals, &arrival->link);
    return arrival;
}

bool control_piece_fits(peer_id from, const struct control *piece) {
    const struct arrival *arrival = arrival_from(from);
    return arrival ? piece->serial == arrival->bytes - arrival->arrived
                   : piece->serial > 0 && piece->serial <= LONGEST_MESSAGE;
}

void control_take_piece(peer_id from, const struct control *piece) {
    struct arrival *arrival = arrival_from(from);
    if (!arrival) arrival = arrival_begin(from, piece->serial);
    uint32_t bytes = (uint32_t)min64(piece->serial, PIECE_BYTES);
    memcpy(arrival->message + arrival->arrived, piece, bytes);
    if ((arrival->arrived += bytes) < arrival->bytes) return;
    list_remove(&arrival->link);
    control_handler(from, arrival->message, arrival->bytes);
    free(arrival);
}

void control_finish(void) {
    for (struct list *link = arrivals.next, *next; link != &arrivals; link = next) {
        next = link->next;
        free(((struct arrival *)link)->message);
        free(link);
    }
    list_init(&arrivals);
}
