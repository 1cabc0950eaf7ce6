/* Queues of posted receives and of unexpected messages, searched in MPI's order.
 *
 * A search walks the queue from its oldest entry, which nearly always ends at once. Only entries that a long
 * walk passes over are put in a hash index, so short queues pay nothing and long ones O(1) for each entry. */
#pragma once

#include "abi/abi.h"
#include "base/list.h"

/* In a receive, the source and the tag may be wildcards. */
struct envelope {
    uint64_t context;
    int32_t source, tag;
};

/* The forms of a receive: with neither wildcard, with either, or with both. */
enum { MATCH_ANY_SOURCE = 1, MATCH_ANY_TAG = 2, MATCH_FORMS = 4 };

/* One more index finds all the entries of a communicator, when that is freed or revoked. */
enum { MATCH_BY_OWNER = MATCH_FORMS, MATCH_INDEXES };

struct match_entry {
    struct envelope envelope;
    struct list order;
    uint64_t age;
    struct list indexed[MATCH_INDEXES];
};

/* Holds the oldest `count` entries of a queue, up to and including `last`. */
struct match_index {
    struct list *buckets;
    size_t bucket_count, count;
    struct match_entry *last;
};

/* The number that stands for an entry's communicator. It must not change while the entry is in a queue. */
typedef uint64_t match_owner(const struct match_entry *entry);

/* Messages are indexed once for each form of receive that looks for them, under the key of that form.
 * Receives are indexed once, in the first index, under their own envelope. */
struct match_queue {
    struct list order;
    uint64_t next_age;
    size_t indexed;       /* in all indexes together */
    unsigned forms_known; /* of the receives in the index, a bit for each */
    struct match_index index[MATCH_INDEXES];
    match_owner *owner_of;
};

static inline bool envelope_matches(const struct envelope *receive, const struct envelope *message) {
    return receive->context == message->context &&
           (receive->source == message->source || receive->source == MPI_ANY_SOURCE) &&
           (receive->tag == message->tag || (receive->tag == MPI_ANY_TAG && message->tag >= 0));
}

void match_init(struct match_queue *queue, match_owner *owner_of);
void match_destroy(struct match_queue *queue);

static inline bool match_is_empty(const struct match_queue *queue) { return list_is_empty(&queue->order); }
static inline struct match_entry *match_entry_of(struct list *order) {
    return CONTAINER_OF(order, struct match_entry, order);
}

static inline void match_append(struct match_queue *queue, struct match_entry *entry) {
    entry->age = queue->next_age++;
    list_append(&queue->order, &entry->order);
}

void match_unindex(struct match_queue *queue, struct match_entry *entry);

static inline void match_remove(struct match_queue *queue, struct match_entry *entry) {
    if (unlikely(queue->indexed)) match_unindex(queue, entry);
    list_remove(&entry->order);
}

struct match_entry *match_search_receives(struct match_queue *receives, const struct envelope *message);
struct match_entry *match_search_messages(struct match_queue *messages, const struct envelope *receive);

/* Calls `visit` for each entry of an owner, oldest first. It may remove that entry, but must change nothing
 * else in the queue. */
void match_visit_owner(struct match_queue *queue, uint64_t owner, void (*visit)(struct match_entry *entry));

/* Each gives the oldest entry that matches, or NULL, and leaves it in the queue. */
static inline struct match_entry *match_receive(struct match_queue *receives,
                                                const struct envelope *message) {
    if (match_is_empty(receives)) return NULL;
    struct match_entry *oldest = match_entry_of(receives->order.next);
    return likely(envelope_matches(&oldest->envelope, message)) ? oldest
                                                                : match_search_receives(receives, message);
}

static inline struct match_entry *match_message(struct match_queue *messages,
                                                const struct envelope *receive) {
    return likely(match_is_empty(messages)) ? NULL : match_search_messages(messages, receive);
}
