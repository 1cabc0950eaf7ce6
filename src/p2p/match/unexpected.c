/* Messages that arrive before their receive, and the flow control that bounds them.
 *
 * Past WEFT_UNEXPECTED_LIMIT this process shows that it is congested. Its senders then only announce their
 * messages, so each further one here stands for a send that is waiting there. */
#include "base/free_list.h"
#include "base/ranges.h"
#include "base/reserve.h"
#include "base/settings.h"
#include "p2p/engine.h"

static int64_t held_bytes, limit;
static bool congested;
static struct free_list free_list = {sizeof(struct unexpected), .most_held = 4 * MIB};

/* The contexts in which nothing can be received any more, after a revocation or a death. */
static struct ranges closed;

void unexpected_setup(void) { limit = setting_number(SETTING_UNEXPECTED_LIMIT); }

static int64_t data_bytes(const struct description *description) {
    return description->sender_id ? description->piece : description->total;
}

static int64_t footprint(const struct description *description) {
    return (int64_t)sizeof(struct unexpected) + data_bytes(description);
}

/* Rounding up a size of less than a page would cost real memory. */
static bool suits_free_list(int64_t bytes) { return bytes >= 4 * KIB && bytes <= FREE_LIST_LARGEST; }

bool unexpected_is_congested(void) { return congested; }

static void account(int64_t bytes) {
    held_bytes += bytes;
    if (likely(congested ? held_bytes > limit / 2 : held_bytes <= limit)) return;
    congested = !congested;
    atomic_store_explicit(&shm.mailbox->congested, congested, memory_order_relaxed);
}

void unexpected_raise_limit(void) {
    limit = max64(2 * held_bytes, MIB);
    account(0);
}

/* The sender may yet cancel a message that has been dropped, and must then be told that it was not received.
 * In a closed context it needs no telling, unless it waits for its announcement to be answered. */
static void note_dropped(struct peer *peer, uint64_t context, uint32_t serial, uint32_t sender_id) {
    if (!serial || (!sender_id && context_is_closed(context))) return;
    if (!table_add(&peer->dropped, serial, (void *)((uintptr_t)sender_id + 1)))
        boot_abort(EXIT_FAILURE, "no memory is left to remember a message that was never received");
}

void unexpected_add(const struct packet *packet, const struct description *description, const char *data) {
    if (unlikely(closed.tree) && context_is_closed(packet->envelope.context)) {
        note_dropped(peer_of(packet->cell.sender), packet->envelope.context, packet->serial,
                     description->sender_id);
        return;
    }
    int64_t bytes = data_bytes(description);
    struct unexpected *message =
        suits_free_list(bytes) ? free_list_take(&free_list, bytes) : reserve_malloc(footprint(description));
    if (!message)
        boot_abort(
            1, "no memory is left for a message that has not been received yet; lower WEFT_UNEXPECTED_LIMIT");
    message->entry.envelope = packet->envelope;
    message->peer = peer_of(packet->cell.sender);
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
        list_append(&engine.fetchable, &message->fetchable);
    match_append(&engine.unexpected, &message->entry);
    account(footprint(description));
    wait_wake_threads();
}

void unexpected_note_fetch(struct unexpected *message, struct fetch *fetch) {
    list_remove(&message->fetchable);
    list_init(&message->fetchable);
    message->fetch = fetch;
    account(message->description.total);
}

void unexpected_free(struct unexpected *message) {
    list_remove(&message->fetchable);
    if (message->peer->incoming_unexpected == message) message->peer->incoming_unexpected = NULL;
    account(-footprint(&message->description) - (message->fetch ? message->description.total : 0));
    free(message->fetch);
    int64_t bytes = data_bytes(&message->description);
    if (suits_free_list(bytes))
        free_list_give_back(&free_list, message, bytes);
    else
        free(message);
}

/* ---- Cancelling and dropping ---- */

/* Only a program that cancels pays for the index. The messages that it lacks are the newest. */
static void index_by_serial(void) {
    struct list *all = &engine.unexpected.order, *link = all;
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
    index_by_serial();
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

/* One that relief is fetching stays, since data may still arrive for it. */
static void drop(struct match_entry *entry) {
    struct unexpected *message = (struct unexpected *)entry;
    if (message->fetch) return;
    uint32_t sender_id = message->description.sender_id;
    if (auditor && !sender_id && entry->envelope.tag >= 0 && !context_is_closed(entry->envelope.context))
        auditor->lost(message);
    note_dropped(message->peer, entry->envelope.context, message->serial, sender_id);
    discard(message);
}

void unexpected_discard_context(uint64_t context) { match_visit_owner(&engine.unexpected, context, drop); }

bool context_is_closed(uint64_t context) { return ranges_contain(&closed, context); }

void context_close(uint64_t context) {
    if (!ranges_add(&closed, context)) boot_abort(EXIT_FAILURE, "no memory is left to handle a failure");
    unexpected_discard_context(context);
}

void unexpected_discard_peer(struct peer *peer) {
    for (struct list *all = &engine.unexpected.order, *link = all->next, *next; link != all; link = next) {
        struct unexpected *message = (struct unexpected *)match_entry_of(link);
        next = link->next;
        if (message->peer == peer) discard(message);
    }
}

void unexpected_discard_all(void) {
    while (!match_is_empty(&engine.unexpected))
        discard((struct unexpected *)match_entry_of(engine.unexpected.order.next));
    match_destroy(&engine.unexpected);
    free_list_free(&free_list);
    ranges_clear(&closed);
}
