#include "core/match.h"

/* A walk passes over this many entries before it starts to index them. */
enum { SHORT_WALK = 8, FIRST_BUCKETS = 64 };

void match_init(struct match_queue *queue, match_owner *owner_of) {
    *queue = (struct match_queue){.owner_of = owner_of};
    list_init(&queue->order);
}

void match_destroy(struct match_queue *queue) {
    for (int form = 0; form < MATCH_INDEXES; form++) free(queue->index[form].buckets);
    match_init(queue, queue->owner_of);
}

static int form_of(const struct envelope *receive) {
    return (receive->source == MPI_ANY_SOURCE ? MATCH_ANY_SOURCE : 0) |
           (receive->tag == MPI_ANY_TAG ? MATCH_ANY_TAG : 0);
}

/* The receive of this form that would match a message. No wildcard stands for an internal tag. */
static struct envelope key_of(const struct envelope *message, int form) {
    return (struct envelope){message->context, form & MATCH_ANY_SOURCE ? MPI_ANY_SOURCE : message->source,
                             (form & MATCH_ANY_TAG) && message->tag >= 0 ? MPI_ANY_TAG : message->tag};
}

static struct list *bucket_of(const struct match_index *index, struct envelope key) {
    const uint64_t golden = 0x9e3779b97f4a7c15u;
    uint64_t hash =
        (key.context * golden ^ ((uint64_t)(uint32_t)key.source << 32 | (uint32_t)key.tag)) * golden;
    return &index->buckets[hash >> (__builtin_clzll(index->bucket_count) + 1)];
}

/* Entries join their bucket oldest first, so the first with the key is the oldest. */
static struct match_entry *look_up(const struct match_queue *queue, int form, struct envelope key) {
    struct list *bucket = bucket_of(&queue->index[form], key);
    for (struct list *link = bucket->next; link != bucket; link = link->next) {
        struct match_entry *entry = CONTAINER_OF(link - form, struct match_entry, indexed);
        struct envelope other = key_of(&entry->envelope, form);
        if (other.context == key.context && other.source == key.source && other.tag == key.tag) return entry;
    }
    return NULL;
}

static struct list *first_unindexed(struct match_queue *queue, int form) {
    return queue->index[form].count ? queue->index[form].last->order.next : queue->order.next;
}

/* A grown index starts empty. Without memory the old one serves on, or none. */
static void grow_index(struct match_queue *queue, struct match_index *index, size_t entries) {
    size_t bucket_count = FIRST_BUCKETS;
    while (bucket_count < 2 * entries) bucket_count *= 2;
    struct list *buckets = malloc(bucket_count * sizeof *buckets);
    if (!buckets) return;
    for (size_t i = 0; i < bucket_count; i++) list_init(&buckets[i]);
    free(index->buckets);
    queue->indexed -= index->count;
    *index = (struct match_index){.buckets = buckets, .bucket_count = bucket_count};
}

static void index_before(struct match_queue *queue, int form, const struct list *end, size_t passed) {
    struct match_index *index = &queue->index[form];
    if (index->count + passed > index->bucket_count) grow_index(queue, index, index->count + passed);
    if (!index->buckets) return;
    for (struct list *link = first_unindexed(queue, form); link != end; link = link->next) {
        struct match_entry *entry = index->last = match_entry_of(link);
        struct envelope key = form == MATCH_BY_OWNER ? (struct envelope){.context = queue->owner_of(entry)}
                                                     : key_of(&entry->envelope, form);
        list_append(bucket_of(index, key), &entry->indexed[form]);
        queue->forms_known |= 1u << form_of(&entry->envelope);
        queue->indexed++;
        index->count++;
    }
}

void match_unindex(struct match_queue *queue, struct match_entry *entry) {
    for (int form = 0; form < MATCH_INDEXES; form++) {
        struct match_index *index = &queue->index[form];
        if (!index->count || entry->age > index->last->age) continue;
        list_remove(&entry->indexed[form]);
        if (--index->count && index->last == entry) index->last = match_entry_of(entry->order.prev);
        if (--queue->indexed == 0) queue->forms_known = 0;
    }
}

static ALWAYS_INLINE struct match_entry *walk(struct match_queue *queue, int form,
                                              const struct envelope *wanted, bool is_receive) {
    struct list *link = first_unindexed(queue, form);
    size_t passed = 0;
    for (; link != &queue->order; link = link->next, passed++) {
        const struct envelope *other = &match_entry_of(link)->envelope;
        if (is_receive ? envelope_matches(wanted, other) : envelope_matches(other, wanted)) break;
    }
    if (passed > SHORT_WALK) index_before(queue, form, link, passed);
    return link == &queue->order ? NULL : match_entry_of(link);
}

struct match_entry *match_search_receives(struct match_queue *receives, const struct envelope *message) {
    struct match_entry *oldest = NULL;
    for (int form = 0; receives->index[0].count && form < MATCH_FORMS; form++) {
        struct match_entry *entry =
            receives->forms_known & 1u << form ? look_up(receives, 0, key_of(message, form)) : NULL;
        if (entry && (!oldest || entry->age < oldest->age)) oldest = entry;
    }
    return oldest ? oldest : walk(receives, 0, message, false);
}

struct match_entry *match_search_messages(struct match_queue *messages, const struct envelope *receive) {
    int form = form_of(receive);
    struct match_entry *indexed = messages->index[form].count ? look_up(messages, form, *receive) : NULL;
    return indexed ? indexed : walk(messages, form, receive, true);
}

void match_visit_owner(struct match_queue *queue, uint64_t owner, void (*visit)(struct match_entry *entry)) {
    struct list *all = &queue->order;
    size_t unindexed = 0;
    for (struct list *link = first_unindexed(queue, MATCH_BY_OWNER); link != all; link = link->next)
        unindexed++;
    if (unindexed > SHORT_WALK) index_before(queue, MATCH_BY_OWNER, all, unindexed);
    const struct match_index *index = &queue->index[MATCH_BY_OWNER];
    struct list *bucket = index->count ? bucket_of(index, (struct envelope){.context = owner}) : NULL;
    for (struct list *link = bucket ? bucket->next : NULL, *next; link != bucket; link = next) {
        struct match_entry *entry = CONTAINER_OF(link - MATCH_BY_OWNER, struct match_entry, indexed);
        next = link->next;
        if (queue->owner_of(entry) == owner) visit(entry);
    }
    for (struct list *link = first_unindexed(queue, MATCH_BY_OWNER), *next; link != all; link = next) {
        next = link->next;
        if (queue->owner_of(match_entry_of(link)) == owner) visit(match_entry_of(link));
    }
}
