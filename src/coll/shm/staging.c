/* Staging segments, which hold the data that is too large for a slot.
 *
 * Each VCI of a rank has a pool of them, for all its teams. A segment has one user at a time, which fills it
 * with one slot's data after another. Any buffer may take it over once all that has been read.
 *
 * A buffer never waits for another buffer's segment, since that one's readers may be waiting for this
 * collective. If the pool cannot give it the two segments that it needs, it takes them from the overflow: a
 * region with two for each area, which takes memory only while they are in use. */
#include <sys/mman.h>

#include "base/os/system.h"
#include "coll/shm/area.h"
#include "object/error.h"

enum { OVERFLOW_AREA_BYTES = 2 * SEGMENT_BYTES };

static struct staging_pool {
    _Alignas(CACHE_PAIR) struct staging_segment pool[POOL_SEGMENTS];
    int last;                     /* the one most lately taken */
    bool is_non_temporal, doubts; /* for large data; the last trial said otherwise */
    int segments_to_trial;
    struct overflow_mapping {
        struct region_address address;
        void *memory;
    } * overflows; /* by place on the node; NULL until one is needed */
} stagings[MOST_VCIS];

static struct staging_pool *staging_of(const struct shared_buffer *shared) {
    struct staging_pool *staging = &stagings[shared->vci->index];
    for (int i = 0; unlikely(!staging->pool[POOL_SEGMENTS - 1].start); i++)
        staging->pool[i].start = rank_memory_of(shared->vci, boot.process)->segments[i];
    return staging;
}

static bool is_overflow(const struct shared_buffer *shared, const struct staging_segment *segment) {
    return segment == &shared->overflow[0] || segment == &shared->overflow[1];
}

/* ---- The overflow ---- */

static int map_overflow(const struct shared_buffer *shared, peer_id peer, char **memory) {
    struct staging_pool *staging = staging_of(shared);
    if (!staging->overflows && !(staging->overflows = calloc(boot.node.size, sizeof *staging->overflows)))
        return fail_no_memory("a collective's staging memory");
    struct overflow_mapping *mapping = &staging->overflows[peer - boot.node.first_peer];
    struct region_address *address = &rank_memory_of(shared->vci, peer)->overflow;
    /* With a segment to spare, for a reader that expects more than a slot has. */
    if (peer == boot.process && !address->bytes)
        TRY(region_reserve((int64_t)SHARED_AREAS * OVERFLOW_AREA_BYTES + SEGMENT_BYTES, address));
    mapping->address = *address;
    if (!mapping->memory) TRY(region_map(address, &mapping->memory));
    *memory = mapping->memory;
    return MPI_SUCCESS;
}

/* The other ranks would wait for this one for ever. */
static char *overflow_of(const struct shared_buffer *shared, peer_id peer) {
    char *memory = NULL;
    int error = map_overflow(shared, peer, &memory);
    if (error) error_abort(error);
    return memory;
}

const char *staging_find_overflow(const struct shared_buffer *shared, int rank, int64_t position) {
    return overflow_of(shared, shared->members[rank].peer) + ~position;
}

static COLD struct staging_segment *take_overflow(struct shared_buffer *shared) {
    int which = shared->overflow[0].start != NULL;
    shared->overflow[which].start = overflow_of(shared, boot.process) +
                                    (int64_t)shared->area * OVERFLOW_AREA_BYTES + which * SEGMENT_BYTES;
    LOG(LOG_COLL, "other communicators hold the staging segments, so area %d takes one more", shared->area);
    return &shared->overflow[which];
}

static void release_overflow(struct shared_buffer *shared) {
    for (struct staging_segment *segment = shared->overflow; segment < shared->overflow + 2; segment++) {
        if (segment->start) madvise(segment->start, SEGMENT_BYTES, MADV_REMOVE);
        *segment = (struct staging_segment){0};
    }
}

int64_t staging_position(const struct shared_buffer *shared, const char *data) {
    if (likely(!is_overflow(shared, shared->segment))) return data - shared->vci->shm.segment->memory;
    return ~(data - (char *)stagings[shared->vci->index].overflows[boot.place].memory);
}

/* A segment that was for trade when its collective was abandoned may be the other rank's now, and is lost. */
void staging_release(struct shared_buffer *shared) {
    struct staging_pool *staging = &stagings[shared->vci->index];
    for (struct staging_segment *segment = staging->pool; segment < staging->pool + POOL_SEGMENTS; segment++)
        if (segment->user == shared) segment->user = NULL;
    release_overflow(shared);
}

void staging_finish(void) {
    for (struct staging_pool *staging = stagings; staging < stagings + MOST_VCIS; staging++) {
        for (int place = 0; staging->overflows && place < boot.node.size; place++)
            if (staging->overflows[place].memory)
                region_unmap(&staging->overflows[place].address, staging->overflows[place].memory);
        free(staging->overflows);
        staging->overflows = NULL;
    }
}

/* ---- Stores ----
 * Where cores share a cache, ordinary stores are the fastest. Where they do not, taking each line back from
 * its readers is several times slower than bypassing the caches. A virtual machine hides which is the case
 * and may change it, so now and then a writer times both kinds on a segment that it is about to reuse. */

enum { TRIAL_BYTES = 8 * KIB, TRIAL_RUN = KIB, BYTES_BETWEEN_TRIALS = 4 * MIB };

static int64_t clock_after_stores(void) {
    static _Thread_local atomic_int fence;
    atomic_exchange(&fence, 0);
    return clock_now();
}

static NOINLINE void try_stores(struct staging_pool *staging, char *segment, int length) {
    /* Different parts of a slot have had different readers. */
    static const char zeros[TRIAL_BYTES];
    int stride = length / (TRIAL_BYTES / TRIAL_RUN);
    int64_t start = clock_after_stores();
    for (int at = 0; at + stride <= length; at += stride) memcpy(segment + at, zeros, TRIAL_RUN);
    int64_t middle = clock_after_stores();
    copy_non_temporal(segment + TRIAL_RUN, zeros, TRIAL_BYTES);
    int64_t end = clock_after_stores();
    /* An interrupt can spoil one trial, so a change takes two in a row. */
    bool differs = (middle - start > 2 * (end - middle)) != staging->is_non_temporal;
    if (differs && staging->doubts) staging->is_non_temporal = !staging->is_non_temporal;
    staging->doubts = differs && !staging->doubts;
    staging->segments_to_trial = staging->doubts ? 0 : BYTES_BETWEEN_TRIALS / length;
}

bool staging_bypasses_caches(const struct shared_buffer *shared) {
    return stagings[shared->vci->index].is_non_temporal;
}

/* ---- Choosing a segment ---- */

static bool is_known_free(const struct staging_segment *segment) {
    return !segment->is_for_trade && (!segment->user || segment->user->all_left >= segment->free_at);
}

/* In rotation. But only the cache lines that this core has just read are cheap for it to write, so the best
 * segment to trade is one whose last data had about as many `lines`. */
static struct staging_segment *find_known_free(struct staging_pool *staging, uint32_t lines) {
    struct staging_segment *found = NULL;
    for (int step = 1; step <= POOL_SEGMENTS; step++) {
        struct staging_segment *segment = &staging->pool[(staging->last + step) % POOL_SEGMENTS];
        if (!is_known_free(segment)) continue;
        if (!lines || (!segment->user && lines_are_alike(segment->lines, lines))) return segment;
        if (!found) found = segment;
    }
    return found;
}

/* For large slots, keeping few segments in the caches is worth asking the other ranks. */
static struct staging_segment *find_own_drained(struct shared_buffer *shared, struct staging_pool *staging) {
    struct staging_segment *newest = NULL;
    for (struct staging_segment *segment = staging->pool; segment < staging->pool + POOL_SEGMENTS; segment++)
        if (segment->user == shared && !segment->is_for_trade &&
            (!newest || segment->free_at > newest->free_at) &&
            shared_buffer_is_drained(shared, segment->free_at))
            newest = segment;
    return newest;
}

static NOINLINE struct staging_segment *find_by_asking(struct schedule *schedule,
                                                       struct staging_pool *staging) {
    struct shared_buffer *shared = schedule->shared;
    struct staging_segment *oldest = NULL;
    int held = 0;
    for (int i = 0; i < POOL_SEGMENTS + 2; i++) {
        struct staging_segment *segment =
            i < POOL_SEGMENTS ? &staging->pool[i] : &shared->overflow[i - POOL_SEGMENTS];
        if (segment->user != shared) continue;
        held++;
        if (!oldest || segment->free_at < oldest->free_at) oldest = segment;
    }
    if (held >= 2 && !is_overflow(shared, oldest) && slots_are_left(schedule, oldest->free_at)) return oldest;
    for (struct staging_segment *segment = staging->pool; segment < staging->pool + POOL_SEGMENTS; segment++)
        if (segment->user && !segment->is_for_trade &&
            shared_buffer_is_drained(segment->user, segment->free_at))
            return segment;
    if (held < 2) return take_overflow(shared);
    return slots_are_left(schedule, oldest->free_at) ? oldest : NULL;
}

/* Once the pool serves again, the overflow's memory goes back to the system. */
static void leave_overflow(struct shared_buffer *shared) {
    if (is_known_free(&shared->overflow[0]) && is_known_free(&shared->overflow[1])) release_overflow(shared);
}

static NOINLINE bool take_segment(struct schedule *schedule, int length, uint32_t lines) {
    struct shared_buffer *shared = schedule->shared;
    struct staging_pool *staging = staging_of(shared);
    struct staging_segment *segment =
        length == SEGMENT_BYTES && !lines ? find_own_drained(shared, staging) : NULL;
    if (!segment) segment = find_known_free(staging, lines);
    if (!segment && !(segment = find_by_asking(schedule, staging))) return false;
    if (!is_overflow(shared, segment)) {
        staging->last = (int)(segment - staging->pool);
        if (unlikely(shared->overflow[0].start)) leave_overflow(shared);
    }
    if (lines) {
        lines_give_up_beyond(segment->start, lines, segment->lines);
    } else if (segment->populated >= length && length >= 2 * TRIAL_BYTES &&
               --staging->segments_to_trial < 0) {
        try_stores(staging, segment->start, length);
    }
    segment->lines = lines;
    segment->user = shared;
    shared->segment = segment;
    shared->segment_used = 0;
    return true;
}

/* Small slots use only the start of each segment, which spares a short run the page faults of the rest. */
char *staging_allocate(struct schedule *schedule, uint64_t round, int64_t bytes, int64_t largest,
                       bool is_for_trade) {
    enum { LEAST_LENGTH = 16 * KIB };
    struct shared_buffer *shared = schedule->shared;
    int64_t needed = round_up(bytes, CACHE_PAIR);
    int length =
        (int)(is_for_trade ? needed
                           : min64(max64(SLOTS_PER_SEGMENT * round_up(largest, CACHE_PAIR), LEAST_LENGTH),
                                   SEGMENT_BYTES));
    bool fits = !is_for_trade && shared->segment && shared->segment->user == shared &&
                shared->segment_used + needed <= length;
    if (!fits && !take_segment(schedule, length, is_for_trade ? lines_for(bytes) : 0)) return NULL;
    struct staging_segment *segment = shared->segment;
    if (unlikely(segment->populated < length)) {
        system_populate(segment->start + segment->populated, (size_t)(length - segment->populated));
        segment->populated = length;
    }
    char *start = segment->start + shared->segment_used;
    shared->segment_used = is_for_trade ? SEGMENT_BYTES : shared->segment_used + (int)needed;
    segment->free_at = round + 1;
    segment->is_for_trade = is_for_trade && !is_overflow(shared, segment);
    return start;
}

/* ---- Trading ---- */

bool staging_is_tradable(const struct shared_buffer *shared) { return shared->segment->is_for_trade; }

/* Taking a cache line back from its last reader costs as much as reading it. So two ranks that have read each
 * other's data swap the segments that hold it, and each then writes lines that are already in its own cache.
 * A rank offers its segment only in a round in which it reads the other's slot. So both see the same two
 * labels, and either both trade or neither does. */
void staging_trade(struct shared_buffer *shared, uint64_t round) {
    struct staging_pool *staging = &stagings[shared->vci->index];
    const struct shared_slot *theirs = slot_of(shared, !shared->rank, round);
    for (struct staging_segment *segment = staging->pool; segment < staging->pool + POOL_SEGMENTS;
         segment++) {
        if (segment->user != shared || segment->free_at != round + 1 || !segment->is_for_trade) continue;
        segment->is_for_trade = false;
        if (!(theirs->label & SLOT_IS_FOR_TRADE)) return;
        segment->start = shared->vci->shm.segment->memory + theirs->position;
        segment->user = NULL;
    }
}
