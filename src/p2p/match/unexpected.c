/* Messages that arrive before their receive, and the flow control that bounds them.
 *
 * Past WEFT_UNEXPECTED_LIMIT a VCI shows that it is congested. Its senders then send only an RTS for each
 * message, so each further one here stands for a send that is waiting there. */
#include "p2p/match/unexpected.h"

#include <inttypes.h>

#include "base/reserve.h"
#include "base/settings.h"

static uint64_t context_of(const struct match_entry *entry) { return entry->envelope.context; }

void unexpected_start(struct vci *vci) {
    match_init(&vci->unexpected, context_of);
    vci->flow = (struct flow_control){.limit = setting_number(SETTING_UNEXPECTED_LIMIT),
                                      .buffers = {sizeof(struct unexpected), .most_held = 4 * MIB}};
}

static int64_t data_bytes(const struct description *description) {
    return description->sender_id ? description->piece : description->total;
}

static int64_t footprint(const struct description *description) {
    return (int64_t)sizeof(struct unexpected) + data_bytes(description);
}

/* Rounding up a size of less than a page would cost real memory. */
static bool suits_free_list(int64_t bytes) { return bytes >= 4 * KIB && bytes <= FREE_LIST_LARGEST; }

static COLD void change_congestion(struct vci *vci, bool is_congested) {
    LOG(LOG_PROTO, "VCI %d is %s congested, with %" PRId64 " unreceived bytes", vci->index,
        is_congested ? "now" : "no longer", vci->flow.held_bytes);
    vci->client.is_congested = is_congested;
    shm_show_congestion(&vci->shm, is_congested);
}

static void account(struct vci *vci, int64_t bytes) {
    struct flow_control *flow = &vci->flow;
    bool is_congested = atomic_load_explicit(&vci->client.is_congested, memory_order_relaxed);
    flow->held_bytes += bytes;
    ASSERT(flow->held_bytes >= 0);
    if (unlikely(is_congested ? flow->held_bytes <= flow->limit / 2 : flow->held_bytes > flow->limit))
        change_congestion(vci, !is_congested);
}

void unexpected_raise_limit(struct vci *vci) {
    vci->flow.limit = max64(2 * vci->flow.held_bytes, MIB);
    account(vci, 0);
}

/* The sender may yet cancel a message that has been dropped, and must then be told that it was not received.
 * In a closed context it needs no telling, unless it waits for its RTS to be answered. */
static void note_dropped(struct peer *peer, uint64_t context, uint32_t serial, uint32_t sender_id) {
    if (!serial || (!sender_id && context_is_closed(peer->vci, context))) return;
    if (!table_add(&peer->dropped, serial, (void *)((uintptr_t)sender_id + 1)))
        boot_abort(EXIT_FAILURE, "no memory is left to remember a message that was never received");
}

void unexpected_add(struct vci *vci, const struct packet *packet, const struct description *description,
                    const char *data) {
    if (unlikely(vci->flow.closed.tree) && context_is_closed(vci, packet->envelope.context)) {
        note_dropped(peer_of(vci, packet->cell.sender), packet->envelope.context, packet->serial,
                     description->sender_id);
        return;
    }
    int64_t bytes = data_bytes(description);
    struct unexpected *message = suits_free_list(bytes) ? free_list_take(&vci->flow.buffers, bytes)
                                                        : reserve_malloc(footprint(description));
    if (!message)
        boot_abort(
            1, "no memory is left for a message that has not been received yet; lower WEFT_UNEXPECTED_LIMIT");
    message->entry.envelope = packet->envelope;
    message->peer = peer_of(vci, packet->cell.sender);
    message->serial = packet->serial;
    message->is_indexed = false;
    message->description = *description;
    message->arrived = description->piece;
    if (description->piece) copy_arrived(message->data, data, description->piece, bytes);
    if (!description->sender_id && message->arrived < description->total)
        message->peer->incoming_unexpected = message;
    message->fetch = NULL;
    list_init(&message->fetchable);
    if (description->sender_id && !description->is_synchronous && packet->envelope.tag >= 0)
        list_append(&vci->fetchable, &message->fetchable);
    match_append(&vci->unexpected, &message->entry);
    account(vci, footprint(description));
    vci_notify(vci);
}

void unexpected_note_fetch(struct unexpected *message, struct fetch *fetch) {
    list_remove(&message->fetchable);
    list_init(&message->fetchable);
    message->fetch = fetch;
    account(message->peer->vci, message->description.total);
}

void unexpected_free(struct unexpected *message) {
    list_remove(&message->fetchable);
    if (message->peer->incoming_unexpected == message) message->peer->incoming_unexpected = NULL;
    account(message->peer->vci,
            -footprint(&message->description) - (message->fetch ? message->description.total : 0));
    free(message->fetch);
    int64_t bytes = data_bytes(&message->description);
    if (suits_free_list(bytes))
        free_list_give_back(&message->peer->vci->flow.buffers, message, bytes);
    else
        free(message);
}

/* ---- Cancelling and dropping ---- */

/* Only a program that cancels pays for the index. The messages that it lacks are the newest. */
static void index_by_serial(struct vci *vci) {
    struct list *all = &vci->unexpected.order, *link = all;
    while (link->prev != all && !((struct unexpected *)match_entry_of(link->prev))->is_indexed)
        link = link->prev;
    for (; link != all; link = link->next) {
        struct unexpected *message = (struct unexpected *)match_entry_of(link);
        message->is_indexed = true;
        if (message->serial && !table_add(&message->peer->unexpected, message->serial, message))
            boot_abort(EXIT_FAILURE, "no memory is left to cancel a message");
    }
}

static void discard(struct unexpected *message) {
    unexpected_remove(message);
    unexpected_free(message);
}

bool unexpected_cancel(struct peer *peer, uint32_t serial, uint32_t *sender_id) {
    index_by_serial(peer->vci);
    struct unexpected *message = table_find(&peer->unexpected, serial);
    if (message && !message->fetch) {
        *sender_id = message->description.sender_id;
        discard(message);
        return true;
    }
    uintptr_t dropped = (uintptr_t)table_remove(&peer->dropped, serial);
    if (dropped) *sender_id = (uint32_t)(dropped - 1);
    return dropped;
}

/* One that the buffering fallback is fetching stays, since data may still arrive for it. */
static void drop(struct match_entry *entry) {
    struct unexpected *message = (struct unexpected *)entry;
    if (message->fetch) return;
    uint32_t sender_id = message->description.sender_id;
    if (hooks.check && !sender_id && entry->envelope.tag >= 0 &&
        !context_is_closed(message->peer->vci, entry->envelope.context))
        hooks.check->lost(message);
    note_dropped(message->peer, entry->envelope.context, message->serial, sender_id);
    discard(message);
}

void unexpected_discard_context(struct vci *vci, uint64_t context) {
    match_visit_owner(&vci->unexpected, context, drop);
}

bool context_is_closed(const struct vci *vci, uint64_t context) {
    return ranges_contain(&vci->flow.closed, context);
}

void context_close(struct vci *vci, uint64_t context) {
    if (!ranges_add(&vci->flow.closed, context))
        boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
    unexpected_discard_context(vci, context);
}

void unexpected_discard_peer(struct peer *peer) {
    for (struct list *all = &peer->vci->unexpected.order, *link = all->next, *next; link != all;
         link = next) {
        struct unexpected *message = (struct unexpected *)match_entry_of(link);
        next = link->next;
        if (message->peer == peer) discard(message);
    }
}

void unexpected_discard_all(struct vci *vci) {
    while (!match_is_empty(&vci->unexpected))
        discard((struct unexpected *)match_entry_of(vci->unexpected.order.next));
    free_list_free(&vci->flow.buffers);
    ranges_clear(&vci->flow.closed);
}
