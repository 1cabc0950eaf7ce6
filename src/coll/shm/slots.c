/* The steps that write and read the slots of a shared collective buffer. */
#include "base/bytes.h"
#include "coll/hier/levels.h"
#include "coll/order.h"
#include "coll/shm/area.h"
#include "transport/shm/shm.h"

/* ---- Waiting and waking ---- Ringing every reader's doorbell after every slot would cost time in proportion
 * to the team. Instead a rank that is about to sleep marks the area that it waits for, and only then does the
 * area's owner ring. */

static NOINLINE bool await_word(struct schedule *schedule, int rank, _Atomic uint64_t *word, uint64_t least) {
    schedule->awaited = rank;
    if (likely(!doorbell_is_armed(waiting.doorbell, DOORBELL_VCIS))) return false;
    atomic_store(&area_of(schedule->shared, rank)->watched, true);
    return atomic_load(word) >= least;
}

/* Whether a word in the area of `rank` has reached `least`. */
static inline bool has_reached(struct schedule *schedule, int rank, _Atomic uint64_t *word, uint64_t least) {
    return atomic_load_explicit(word, memory_order_acquire) >= least ||
           await_word(schedule, rank, word, least);
}

static COLD void ring_team(const struct team *team, struct rank_area *area) {
    atomic_store(&area->watched, false);
    for (int rank = 0; rank < team->size; rank++)
        doorbell_ring_bits(peer_doorbell(peer_at(&team->peers, rank)), team->vci->doorbell_bits);
}

static inline void publish_word(const struct shared_buffer *shared, struct rank_area *area,
                                _Atomic uint64_t *word, uint64_t value) {
    atomic_store_explicit(word, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&area->watched, memory_order_relaxed))) ring_team(shared->team, area);
}

bool step_await_turn(struct schedule *schedule, const struct step *step) {
    (void)step;
    if (schedule->mode == COLL_BLOCKING) return list_is_empty(&schedule->shared->queue);
    return shared_buffer_is_turn_of(schedule_stored(schedule));
}

void shared_buffer_pass_turn(struct stored_schedule *stored) {
    struct list *queue = &stored->schedule.shared->queue;
    bool had_turn = shared_buffer_is_turn_of(stored);
    list_remove(&stored->turn);
    stored->turn.next = NULL;
    if (!had_turn || list_is_empty(queue)) return;
    struct stored_schedule *next = CONTAINER_OF(queue->next, struct stored_schedule, turn);
    if (next->launched) task_schedule(next->request->vci, &next->task);
}

/* ---- Writing ---- */

static NOINLINE bool have_all_left(struct schedule *schedule, uint64_t needed) {
    struct shared_buffer *shared = schedule->shared;
    uint64_t least = UINT64_MAX;
    for (int rank = 0; rank < shared->team->size; rank++) {
        _Atomic uint64_t *word = &area_of(shared, rank)->left;
        if (!has_reached(schedule, rank, word, needed)) return false;
        uint64_t left = atomic_load_explicit(word, memory_order_acquire);
        if (left < least) least = left;
    }
    shared->all_left = least;
    return true;
}

/* Where cores share a cache, ordinary stores are the fastest. Where they do not, taking each line back from
 * its readers is several times slower than bypassing the caches. A virtual machine hides which is the case
 * and may change it, so now and then a writer times both kinds on a segment that it is about to reuse. */
enum { TRIAL_BYTES = 8 * KIB, TRIAL_RUN = KIB, SEGMENTS_BETWEEN_TRIALS = 15, NON_TEMPORAL_LEAST_BYTES = 512 };

static int64_t clock_after_stores(void) {
    static atomic_int fence;
    atomic_exchange(&fence, 0);
    return clock_now();
}

static NOINLINE void try_stores(struct shared_buffer *shared, char *segment) {
    /* Different parts of a slot have had different readers. */
    static const char zeros[TRIAL_BYTES];
    int stride = shared->segment_bytes / (TRIAL_BYTES / TRIAL_RUN);
    int64_t start = clock_after_stores();
    for (int at = 0; at < shared->segment_bytes; at += stride) memcpy(segment + at, zeros, TRIAL_RUN);
    int64_t middle = clock_after_stores();
    copy_non_temporal(segment + TRIAL_RUN, zeros, TRIAL_BYTES);
    int64_t end = clock_after_stores();
    /* An interrupt can spoil one trial, so a change takes two in a row. */
    bool differs = (middle - start > 2 * (end - middle)) != shared->is_non_temporal;
    if (differs && shared->doubts) shared->is_non_temporal = !shared->is_non_temporal;
    shared->doubts = differs && !shared->doubts;
    shared->segments_to_trial = shared->doubts ? 0 : SEGMENTS_BETWEEN_TRIALS;
}

/* Only the cache lines that this core has just read are cheap for it to write. So the best segment is a free
 * one whose last data had about as many lines. Failing that, it is the oldest. */
static int segment_to_trade(const struct shared_buffer *shared, uint32_t lines) {
    int oldest = (shared->segment + 1) % SHARED_SEGMENTS;
    for (int step = 1; step <= SHARED_SEGMENTS; step++) {
        int i = (shared->segment + step) % SHARED_SEGMENTS;
        if (shared->segments[i].free_at == 0 && lines_are_alike(shared->segments[i].lines, lines)) return i;
        if (shared->segments[i].free_at < shared->segments[oldest].free_at) oldest = i;
    }
    return oldest;
}

static bool open_in_segment(struct schedule *schedule, uint64_t round, int64_t bytes) {
    struct shared_buffer *shared = schedule->shared;
    if (unlikely(!shared->is_populated)) shared_buffer_populate(shared);
    if (schedule->trades || shared->segment_used + schedule->slot_bytes > shared->segment_bytes) {
        uint32_t lines = schedule->trades ? lines_for(bytes) : 0;
        int next =
            schedule->trades ? segment_to_trade(shared, lines) : (shared->segment + 1) % SHARED_SEGMENTS;
        uint64_t needed = shared->segments[next].free_at;
        if (shared->all_left < needed && !have_all_left(schedule, needed)) return false;
        shared->segment = next;
        shared->segment_used = 0;
        if (schedule->trades)
            lines_give_up_beyond(shared->segments[next].start, lines, shared->segments[next].lines);
        shared->segments[next].lines = lines;
        if (needed && !schedule->trades && shared->segment_bytes >= 2 * TRIAL_BYTES &&
            shared->segments_to_trial-- == 0)
            try_stores(shared, shared->segments[next].start);
    }
    schedule->draft = shared->segments[shared->segment].start + shared->segment_used;
    shared->segment_used +=
        schedule->trades ? shared->segment_bytes : (int)round_up(schedule->slot_bytes, CACHE_PAIR);
    shared->segments[shared->segment].free_at = round + 1;
    return true;
}

bool step_open(struct schedule *schedule, const struct step *step) {
    struct shared_buffer *shared = schedule->shared;
    if (unlikely(step->round >= shared->all_left + SHARED_SLOTS) &&
        !have_all_left(schedule, step->round - SHARED_SLOTS + 1))
        return false;
    struct shared_slot *slot = slot_of(shared, shared->team->rank, step->round);
    if (schedule->slot_bytes > SLOT_INLINE_BYTES) return open_in_segment(schedule, step->round, step->bytes);
    schedule->draft = slot->data;
    return true;
}

static NOINLINE void put_non_temporal(char *to, const struct buffer *data, int64_t offset, int64_t bytes) {
    char packed[16 * KIB];
    int64_t done = (int64_t)(-(uintptr_t)to % CACHE_LINE),
            most = buffer_is_contiguous_host(data) ? bytes : (int64_t)sizeof packed;
    if (done) buffer_pack(data, offset, done, to);
    for (; done < bytes; done += most) {
        int64_t part = min64(most, bytes - done);
        if (!buffer_is_contiguous_host(data)) buffer_pack(data, offset + done, part, packed);
        copy_non_temporal(
            to + done, buffer_is_contiguous_host(data) ? buffer_start(data) + offset + done : packed, part);
    }
}

bool step_put(struct schedule *schedule, const struct step *step) {
    char *to = schedule->draft + step->at;
    if (step->bytes >= NON_TEMPORAL_LEAST_BYTES && !schedule->trades && schedule->shared->is_non_temporal)
        put_non_temporal(to, &step->data, step->offset, step->bytes);
    else if (buffer_is_contiguous_host(&step->data))
        copy_bytes(to, buffer_start(&step->data) + step->offset, step->bytes);
    else
        buffer_pack(&step->data, step->offset, step->bytes, to);
    return true;
}

static inline uint64_t label_for(const struct schedule *schedule, int64_t whole) {
    return schedule->label | ((uint64_t)whole & (((uint64_t)1 << LABEL_SIZE_BITS) - 1));
}

bool step_publish(struct schedule *schedule, const struct step *step) {
    const struct shared_buffer *shared = schedule->shared;
    struct rank_area *area = area_of(shared, shared->team->rank);
    struct shared_slot *slot = &area->slots[step->round % SHARED_SLOTS];
    if (schedule->slot_bytes > SLOT_INLINE_BYTES) slot->position = schedule->draft - shared->areas;
    /* After an error the slot may be wrong, and its readers should fail too. */
    slot->label = label_for(schedule, schedule->error ? 0 : step->bytes);
    publish_word(shared, area, &slot->round, step->round);
    return true;
}

/* Taking a cache line back from its last reader costs as much as reading it. So two ranks that have read each
 * other's data swap the segments that hold it, and each then writes lines that are already in its own cache.
 * Both see the same two labels, so either both trade or neither does. */
static void trade_segments(struct shared_buffer *shared, uint64_t round) {
    const struct shared_slot *theirs = slot_of(shared, !shared->team->rank, round);
    if (theirs->label != slot_of(shared, shared->team->rank, round)->label) return;
    for (struct shared_segment *segment = shared->segments; segment < shared->segments + SHARED_SEGMENTS;
         segment++)
        if (segment->free_at == round + 1)
            *segment = (struct shared_segment){shared->areas + theirs->position, 0, segment->lines};
}

bool step_leave(struct schedule *schedule, const struct step *step) {
    struct shared_buffer *shared = schedule->shared;
    struct rank_area *area = area_of(shared, shared->team->rank);
    if (schedule->trades) trade_segments(shared, step->round - 1);
    if ((uint64_t)step->offset > shared->all_left && !schedule->error)
        shared->all_left = (uint64_t)step->offset;
    publish_word(shared, area, &area->left, step->round);
    return true;
}

/* ---- Reading ---- */

static COLD void fail_label(struct schedule *schedule, int rank, uint64_t label, int64_t expected) {
    rank = level_rank(schedule->level, rank);
    uint64_t call = label >> LABEL_SIZE_BITS << LABEL_SIZE_BITS;
    if (call == schedule->label) {
        schedule_fail_size(schedule, rank, (int64_t)(label - call), expected);
        return;
    }

    schedule_fail(schedule, fail(MPI_ERR_NOT_SAME,
                                 "rank %d of %s is in another collective (%s); all ranks must call the same "
                                 "collectives in the same order, with matching sizes",
                                 rank, team_label(schedule->team), collective_name(label_kind(label))));
}

/* Whether the slot has been published. One of the wrong collective or size fails the schedule. */
static inline bool has_slot(struct schedule *schedule, int rank, uint64_t round, int64_t whole) {
    struct shared_slot *slot = slot_of(schedule->shared, rank, round);
    if (!has_reached(schedule, rank, &slot->round, round)) return false;
    if (unlikely(slot->label != label_for(schedule, whole))) fail_label(schedule, rank, slot->label, whole);
    return true;
}

static inline const char *slot_data(const struct schedule *schedule, int rank, uint64_t round) {
    const struct shared_buffer *shared = schedule->shared;
    const struct shared_slot *slot = slot_of(shared, rank, round);
    if (schedule->slot_bytes <= SLOT_INLINE_BYTES) return slot->data;
    /* A mismatch that the label misses must still not lead outside the shared buffer. */
    uint64_t last = (uint64_t)(shared->team->size * shared->area_bytes - schedule->slot_bytes);
    return shared->areas + ((uint64_t)slot->position < last ? (uint64_t)slot->position : last);
}

static inline void take_contiguous(const struct schedule *schedule, char *to, const char *from, int64_t bytes,
                                   int64_t whole) {
    if (shared_result_is_uncached(schedule, whole) && bytes >= NON_TEMPORAL_LEAST_BYTES)
        put_non_temporal(to, BYTES(from, bytes), 0, bytes);
    else if (whole <= EVICTED_BYTES && bytes >= FETCHED_LEAST_BYTES)
        copy_arrived(to, from, bytes, whole);
    else
        copy_bytes(to, from, bytes);
}

bool step_take(struct schedule *schedule, const struct step *step) {
    int64_t whole = buffer_bytes(&step->data);
    if (!has_slot(schedule, step->rank, step->round, whole)) return false;
    if (schedule->error || step->bytes <= 0) return true;
    const char *from = slot_data(schedule, step->rank, step->round) + step->at;
    if (buffer_is_contiguous_host(&step->data))
        take_contiguous(schedule, buffer_start(&step->data) + step->offset, from, step->bytes, whole);
    else
        buffer_unpack(&step->data, step->offset, step->bytes, from);
    return true;
}

bool step_keep_uncached(struct schedule *schedule, const struct step *step) {
    (void)schedule;
    copy_non_temporal(step->data.base, step->mine, step->bytes);
    return true;
}

/* A reduction goes tile by tile, so that its partial results stay in the first-level cache. */
enum { TILE_SPACE = 16 * KIB };

struct tile {
    struct schedule *schedule;
    const struct step *step;
    struct reduction_order order;
    int64_t offset, bytes;
};

static inline const char *tile_operand(const struct tile *tile, int rank) {
    const struct step *step = tile->step;
    if (rank == tile->schedule->team->rank) return step->mine + tile->offset;
    return slot_data(tile->schedule, rank, step->round) + step->at + tile->offset;
}

static const char *combine_leaves(const struct tile *tile, int first, int leaves, char *out, char *spare);

/* The value of some leaves: where it already is, or else worked out in `spare`, which has room for a tile at
 * each level below. */
static inline const char *value_of(const struct tile *tile, int first, int leaves, char *spare) {
    int span = tile->step->span;
    if (leaves == span || (leaves == 1 && first >= tile->order.pairs))
        return tile_operand(tile, order_rank(tile->order, first));
    return combine_leaves(tile, first, leaves, spare, spare);
}

static const char *combine_leaves(const struct tile *tile, int first, int leaves, char *out, char *spare) {
    int half = leaves / 2;
    const char *left = half ? value_of(tile, first, half, spare) : tile_operand(tile, 2 * first);
    const char *right = half ? value_of(tile, first + half, half, spare + round_up(tile->bytes, CACHE_LINE))
                             : tile_operand(tile, 2 * first + 1);
    reduce_packed(tile->schedule, out, left, right, tile->bytes);
    return out;
}

static void combine_slots(struct schedule *schedule, const struct step *step, struct reduction_order order) {
    _Alignas(CACHE_LINE) char spare[TILE_SPACE];
    int64_t most = step->bytes;
    if (most > SHARED_LARGEST_ELEMENT && schedule->team->size > 2) {
        int64_t room = TILE_SPACE / (__builtin_ctz((unsigned)step->leaves) + 1) / CACHE_LINE * CACHE_LINE;
        most = room - room % schedule->reducer.element_bytes;
    }
    for (struct tile tile = {schedule, step, order, 0, 0}; tile.offset < step->bytes; tile.offset += most) {
        tile.bytes = min64(most, step->bytes - tile.offset);
        combine_leaves(&tile, step->rank, step->leaves, step->data.base + tile.offset, spare);
    }
}

bool step_combine(struct schedule *schedule, const struct step *step) {
    struct reduction_order order = order_of(schedule->team->size);
    int first = order_rank(order, step->rank), span = step->span;
    int slots = span ? step->leaves / span : order_rank(order, step->rank + step->leaves) - first;
    for (int i = schedule->ready; i < slots; i++) {
        int rank = span ? order_rank(order, step->rank + i * span) : first + i;
        if (rank == schedule->team->rank || has_slot(schedule, rank, step->round, step->data.count)) continue;
        schedule->ready = i;
        return false;
    }
    schedule->ready = 0;
    if (step->bytes > 0 && !schedule->error) combine_slots(schedule, step, order);
    return true;
}
