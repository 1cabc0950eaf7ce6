/* Memos: small frames for the library itself that bypass p2p, as keepalives do. They are no cells, so they
 * neither count as traffic nor end a stall, and deadlock detection can use them without disturbing what it
 * observes. */
#include "transport/net/state.h"

static char latest[NET_MEMO_BYTES];
static bool is_waiting;

bool net_send_memo(peer_id to, const void *memo) {
    net_lock();
    struct route *route = net.is_open ? route_of(to) : NULL;
    bool has_room = route && !route->is_gone && outgoing_has_room(route, NET_MEMO_BYTES);
    if (has_room) {
        struct bounce_buffer *bounce = bounce_take(NET_MEMO_BYTES);
        bounce->bytes = WIRE_CELL_FRAME + NET_MEMO_BYTES;
        bounce->header.flags = WIRE_MEMO;
        memset(bounce->line, 0, sizeof bounce->line);
        bounce->cell.sender = boot.process;
        bounce->cell.label.swap_buffer = NO_SWAP_BUFFER;
        bounce->cell.payload_bytes = NET_MEMO_BYTES;
        memcpy(bounce->data, memo, NET_MEMO_BYTES);
        outgoing_send_bounce(route, bounce);
    }
    net_unlock();
    return has_room;
}

void memo_accept(const struct bounce_buffer *bounce) {
    if (bounce->bytes != WIRE_CELL_FRAME + NET_MEMO_BYTES || (bounce->header.flags & WIRE_EAGER_ZERO_COPY))
        incoming_reject(bounce->operation.route);
    memcpy(latest, bounce->data, sizeof latest);
    is_waiting = true;
    doorbell_ring(waiting.doorbell);
}

bool net_take_memo(void *memo) {
    net_lock();
    bool has_come = is_waiting;
    if (has_come) memcpy(memo, latest, sizeof latest);
    is_waiting = false;
    net_unlock();
    return has_come;
}
