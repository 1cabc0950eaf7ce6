/* Messages that arrive before their receive, and the flow control that bounds them.
 *
 * Past WEFT_UNEXPECTED_LIMIT this process shows that it is congested. Its senders then only announce their
 * messages, so each further one here stands for a send that is waiting there. */
#include "base/settings.h"
#include "base/spares.h"
#include "p2p/engine.h"

static int64_t held_bytes, limit;
static bool congested;
static struct spares spares = {sizeof(struct unexpected), .most_held = 4 * MIB};

/* Announcements for communicators that are gone. Their senders may still cancel them. */
static struct list orphans = LIST_EMPTY(orphans);

void unexpected_setup(void) { limit = setting_number(SETTING_UNEXPECTED_LIMIT); }

static int64_t data_bytes(const struct description *description) {
    return description->sender_id ? description->piece : description->total;
}

static int64_t footprint(const struct description *description) {
    return (int64_t)sizeof(struct unexpected) + data_bytes(description);
}

/* Rounding up a size of less than a page would cost real memory. */
static bool suits_spares(int64_t bytes) { return bytes >= 4 * KIB && bytes <= LARGEST_SPARE; }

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

void unexpected_add(const struct packet *packet, const struct description *description, const char *data) {
    int64_t bytes = data_bytes(description);
    struct unexpected *message =
        suits_spares(bytes) ? spares_take(&spares, bytes) : malloc(footprint(description));
    if (!message)
        boot_abort(
            1, "no memory is left for a message that has not been received yet; lower WEFT_UNEXPECTED_LIMIT");
    message->entry.envelope = packet->envelope;
    message->peer = peer_of(packet->cell.sender);
    message->serial = packet->serial;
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
    if (suits_spares(bytes))
        spares_give_back(&spares, message, bytes);
    else
        free(message);
}

/* From both ends at once, since programs cancel their sends oldest first or newest first. */
static struct unexpected *find_sent(struct list *list, const struct peer *peer, uint32_t serial) {
    struct list *ends[] = {list->prev, list->next};
    for (; ends[0] != list; ends[0] = ends[0]->prev, ends[1] = ends[1]->next) {
        for (size_t i = 0; i < LENGTH(ends); i++) {
            struct unexpected *message = (struct unexpected *)match_entry_of(ends[i]);
            if (message->peer == peer && message->serial == serial && !message->fetch) return message;
        }
        if (ends[0] == ends[1] || ends[0]->prev == ends[1]) break;
    }
    return NULL;
}

struct unexpected *unexpected_withdraw(const struct peer *peer, uint32_t serial) {
    struct unexpected *message = find_sent(&engine.unexpected.order, peer, serial);
    if (message)
        match_remove(&engine.unexpected, &message->entry);
    else if ((message = find_sent(&orphans, peer, serial)))
        list_remove(&message->entry.order);
    return message;
}

void unexpected_discard_team(const struct team *team) {
    for (struct unexpected *message; (message = unexpected_find(team, MPI_ANY_SOURCE, MPI_ANY_TAG));) {
        match_remove(&engine.unexpected, &message->entry);
        if (auditor && !message->description.sender_id) auditor->lost(message);
        if (message->description.sender_id)
            list_append(&orphans, &message->entry.order);
        else
            unexpected_free(message);
    }
}

void unexpected_discard_peer(const struct peer *peer) {
    struct list *lists[] = {&engine.unexpected.order, &orphans};
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (struct list *link = lists[i]->next, *next; link != lists[i]; link = next) {
            struct unexpected *message = (struct unexpected *)match_entry_of(link);
            next = link->next;
            if (message->peer != peer) continue;
            if (lists[i] == &orphans)
                list_remove(link);
            else
                match_remove(&engine.unexpected, &message->entry);
            unexpected_free(message);
        }
}

static void discard_list(struct list *list) {
    for (struct list *link = list->next, *next; link != list; link = next) {
        next = link->next;
        unexpected_free((struct unexpected *)match_entry_of(link));
    }
    list_init(list);
}

void unexpected_discard_all(void) {
    discard_list(&orphans);
    discard_list(&engine.unexpected.order);
    match_destroy(&engine.unexpected);
    spares_free(&spares);
}
