/* A control message travels in control packets: its bytes in the place of their first fields, and the number
 * of bytes that are left, these included, as the serial. */
#include "p2p/proto/control.h"

#include "p2p/proto/protocols.h"

enum { PIECE_BYTES = offsetof(struct control, serial), LONGEST_MESSAGE = 16 * MIB };

struct partial_message {
    struct list link;
    peer_id from;
    uint32_t bytes, arrived;
    char *message;
};

static struct list partials = LIST_EMPTY(partials);

bool control_send(peer_id to, const void *message, size_t bytes) {
    struct peer *peer = peer_of(MAIN_VCI, to);
    for (size_t sent = 0; sent < bytes; sent += PIECE_BYTES) {
        struct control piece = {.serial = (uint32_t)(bytes - sent)};
        memcpy(&piece, (const char *)message + sent, min64(piece.serial, PIECE_BYTES));
        backlog_send_control(peer, PACKET_CONTROL, &piece);
    }
    return endpoint_has(&peer->endpoint, CAPABILITY_OUTLIVES_SENDER) && list_is_empty(&peer->backlog);
}

static struct partial_message *partial_from(peer_id from) {
    for (struct list *link = partials.prev; link != &partials; link = link->prev)
        if (((struct partial_message *)link)->from == from) return (struct partial_message *)link;
    return NULL;
}

static struct partial_message *partial_begin(peer_id from, uint32_t bytes) {
    struct partial_message *partial = malloc(sizeof *partial);
    char *message = malloc(bytes);
    if (!partial || !message)
        boot_abort(EXIT_FAILURE, "no memory is left for a control message from another rank");
    *partial = (struct partial_message){.from = from, .bytes = bytes, .message = message};
    list_append(&partials, &partial->link);
    return partial;
}

bool control_piece_fits(peer_id from, const struct control *piece) {
    const struct partial_message *partial = partial_from(from);
    return partial ? piece->serial == partial->bytes - partial->arrived
                   : piece->serial > 0 && piece->serial <= LONGEST_MESSAGE;
}

void control_take_piece(peer_id from, const struct control *piece) {
    struct partial_message *partial = partial_from(from);
    if (!partial) partial = partial_begin(from, piece->serial);
    uint32_t bytes = (uint32_t)min64(piece->serial, PIECE_BYTES);
    memcpy(partial->message + partial->arrived, piece, bytes);
    if ((partial->arrived += bytes) < partial->bytes) return;
    list_remove(&partial->link);
    hooks.control_message(from, partial->message, partial->bytes);
    free(partial);
}

void control_finish(void) {
    for (struct list *link = partials.next, *next; link != &partials; link = next) {
        next = link->next;
        free(((struct partial_message *)link)->message);
        free(link);
    }
    list_init(&partials);
}
