/* Messages that have come before their receives. */
#pragma once

#include "p2p/proto/packet.h"
#include "p2p/transfer.h"

struct unexpected {
    struct match_entry entry;
    struct peer *peer;
    uint32_t serial;
    bool is_indexed; /* a request to cancel has passed over it */
    struct description description;
    int64_t arrived;
    struct list fetchable; /* in the VCI's list, or else empty */
    struct fetch *fetch;   /* see fallback.c */
    _Alignas(16) char data[];
};

static inline struct unexpected *unexpected_find(const struct team *team, int source, int tag) {
    return (struct unexpected *)match_message(&team->vci->unexpected,
                                              &(struct envelope){team->context, source, tag});
}

/* Takes it out of the queue. */
static inline void unexpected_remove(struct unexpected *message) {
    match_remove(&message->peer->vci->unexpected, &message->entry);
    struct table *index = &message->peer->unexpected;
    if (unlikely(message->is_indexed) && table_find(index, message->serial) == message)
        table_remove(index, message->serial);
}

/* ---- unexpected.c ---- */

void unexpected_start(struct vci *vci);
void unexpected_add(struct vci *vci, const struct packet *packet, const struct description *description,
                    const char *data);
void unexpected_free(struct unexpected *message);
void unexpected_note_fetch(struct unexpected *message, struct fetch *fetch);
void unexpected_raise_limit(struct vci *vci);

/* Frees a message that has not been matched, and gives its sender's id, or 0. Returns false if there is none.
 */
bool unexpected_cancel(struct peer *peer, uint32_t serial, uint32_t *sender_id);
void unexpected_discard_context(struct vci *vci, uint64_t context);
void unexpected_discard_peer(struct peer *peer);
void unexpected_discard_all(struct vci *vci);

/* ---- fallback.c ---- */

bool fallback_continue(struct vci *vci);
void fallback_hand_over(struct fetch *fetch, struct request *taker);

/* ---- probe.c ---- */

void probe_prepare(void);
