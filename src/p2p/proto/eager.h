/* The eager protocol: the data goes with the message's first packet, and any MORE packets after it. A message
 * of one packet needs no request at either end, and that path is inline. */
#pragma once

#include "p2p/proto/protocols.h"
#include "transport/piece.h"

_Static_assert((int)INLINE_LIMIT <= FEW_BYTES, "copy_few moves a cell's payload");

/* ---- Sending ---- */

static inline bool may_send_eagerly(const struct peer *peer, int64_t bytes, int64_t limit) {
    return bytes <= limit && !atomic_load_explicit(peer->endpoint.congested, memory_order_relaxed);
}

static inline struct packet *address_packet(const struct slot *slot, const struct team *team, int tag,
                                            uint32_t serial) {
    struct packet *packet = (struct packet *)slot->cell;
    packet->serial = serial;
    packet->envelope = (struct envelope){team->context, team->rank, tag};
    return packet;
}

static ALWAYS_INLINE bool eager_send_inline(struct peer *peer, const struct buffer *data, int64_t bytes,
                                            int tag, const struct team *team, uint32_t serial) {
    struct slot slot;
    if (unlikely(!endpoint_reserve_plain(&peer->endpoint, 0, &slot))) return false;
    if (likely(buffer_is_contiguous_host(data)))
        copy_few(((struct packet *)slot.cell)->payload, buffer_start(data), bytes);
    else
        buffer_pack(data, 0, bytes, ((struct packet *)slot.cell)->payload);
    address_packet(&slot, team, tag, serial);
    slot.inline_bytes = bytes;
    endpoint_commit(&peer->endpoint, &slot, PACKET_INLINE);
    return true;
}

/* For a message that is not inline. Returns false unless it is one piece and there is room. */
bool eager_send_one_piece(struct peer *peer, const struct buffer *data, int tag, const struct team *team,
                          uint32_t serial);

/* Sends the whole message in one packet, or does nothing. */
static ALWAYS_INLINE bool eager_send_whole(struct peer *peer, const struct buffer *data, int tag,
                                           const struct team *team, uint32_t serial) {
    int64_t bytes = buffer_bytes(data);
    vci_assert_held(team->vci);
    if (unlikely(!list_is_empty(&peer->backlog) || !may_send_eagerly(peer, bytes, peer->at_once_limit)))
        return false;
    return bytes <= INLINE_LIMIT ? eager_send_inline(peer, data, bytes, tag, team, serial)
                                 : eager_send_one_piece(peer, data, tag, team, serial);
}

/* Sends as much of a request's message as there is room for. Returns whether that was all. */
bool eager_push(struct transfer *send);

/* ---- Receiving ---- */

void eager_on_more(struct vci *vci, const struct packet *packet, const char *data);

/* As the `deliver_run` of a transport's client: takes inline messages while each is for the oldest receive.
 */
int eager_take_run(struct transport_client *client, struct queue_end *reader, int most);

/* Copies out a message that is whole in the first packet of a queue, if it matches, no posted receive does,
 * and it has from `least` bytes to the buffer's size. */
static ALWAYS_INLINE bool eager_take_whole(struct vci *vci, struct queue_end *reader,
                                           const struct packet *packet, const struct envelope *wanted,
                                           const struct buffer *data, int64_t least, MPI_Status *status) {
    bool is_inline = packet->cell.label.kind == PACKET_INLINE;
    if (!is_inline &&
        (packet->cell.label.kind != PACKET_EAGER || packet->description.piece != packet->description.total))
        return false;
    int64_t bytes = is_inline ? packet->cell.label.inline_bytes : packet->description.total;
    if (unlikely(bytes < least || !recv_ends_plainly(data, bytes) ||
                 !envelope_matches(wanted, &packet->envelope) ||
                 match_receive(&vci->posted, &packet->envelope)))
        return false;
    piece_unpack(data, 0, bytes, is_inline ? packet->payload : shm_data(&vci->shm, reader, &packet->cell),
                 bytes);
    status_fill(status, packet->envelope.source, packet->envelope.tag, bytes, false);
    shm_consume(&vci->shm, reader, &packet->cell);
    return true;
}
