/* A notice travels in control packets: its bytes in the place of their first fields, and the number of bytes
 * that are left, these included, as the serial. */
#include "p2p/proto/control.h"

#include "p2p/engine.h"

enum { PIECE_BYTES = offsetof(struct control, serial), LONGEST_NOTICE = 16 * MIB };

struct arrival {
    struct list link;
    peer_id from;
    uint32_t bytes, arrived;
    char *notice;
};

static struct list arrivals = LIST_EMPTY(arrivals);

void (*notice_handler)(peer_id from, void *notice, size_t bytes);

bool notice_send(peer_id to, const void *notice, size_t bytes) {
    struct peer *peer = peer_of(to);
    for (size_t sent = 0; sent < bytes; sent += PIECE_BYTES) {
        struct control piece = {.serial = (uint32_t)(bytes - sent)};
        memcpy(&piece, (const char *)notice + sent, min64(piece.serial, PIECE_BYTES));
        outbox_send_control(peer, PACKET_NOTICE, &piece);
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
    char *notice = malloc(bytes);
    if (!arrival || !notice) boot_abort(EXIT_FAILURE, "no memory is left for a notice from another rank");
    *arrival = (struct arrival){.from = from, .bytes = bytes, .notice = notice};
    list_append(&arrivals, &arrival->link);
    return arrival;
}

bool notice_piece_fits(peer_id from, const struct control *piece) {
    const struct arrival *arrival = arrival_from(from);
    return arrival ? piece->serial == arrival->bytes - arrival->arrived
                   : piece->serial > 0 && piece->serial <= LONGEST_NOTICE;
}

void notice_take_piece(peer_id from, const struct control *piece) {
    struct arrival *arrival = arrival_from(from);
    if (!arrival) arrival = arrival_begin(from, piece->serial);
    uint32_t bytes = (uint32_t)min64(piece->serial, PIECE_BYTES);
    memcpy(arrival->notice + arrival->arrived, piece, bytes);
    if ((arrival->arrived += bytes) < arrival->bytes) return;
    list_remove(&arrival->link);
    notice_handler(from, arrival->notice, arrival->bytes);
    free(arrival);
}

void notices_finish(void) {
    for (struct list *link = arrivals.next, *next; link != &arrivals; link = next) {
        next = link->next;
        free(((struct arrival *)link)->notice);
        free(link);
    }
    list_init(&arrivals);
}
