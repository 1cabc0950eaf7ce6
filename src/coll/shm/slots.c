/* The steps that write and read the slots of a shared collective buffer. */
#include "base/bytes.h"
#include "coll/collective.h"
#include "coll/shm/area.h"

enum { NON_TEMPORAL_LEAST_BYTES = 512 };

/* ---- Waiting and waking ---- Ringing every reader's doorbell after every slot would cost time in proportion
 * to the team. Instead a rank that is about to sleep marks the area that it waits for, and only then does the
 * area's owner ring. */

static int rank_in_team(const struct shared_buffer *shared, int rank) {
    return shared->ranks ? shared->ranks[rank] : rank;
}

/* Returns whether the caller must look again. */
static bool watch(struct schedule *schedule, int rank) {
    schedule->awaited = rank_in_team(schedule->shared, rank);
    if (likely(!doorbell_is_armed(waiting.doorbell, DOORBELL_ANY))) return false;
    atomic_store(&area_of(schedule->shared, rank)->watched, true);
    return true;
}

bool slot_await(struct schedule *schedule, int rank, uint64_t round) {
    return watch(schedule, rank) && atomic_load(&slot_of(schedule->shared, rank, round)->round) == round;
}

bool slots_are_left(struct schedule *schedule, uint64_t round) {
    struct shared_buffer *shared = schedule->shared;
    if (shared->all_left >= round) return true;
    uint64_t least = UINT64_MAX;
    for (int rank = 0; rank < shared->size; rank++) {
        _Atomic uint64_t *word = &area_of(shared, rank)->left;
        uint64_t left = atomic_load_explicit(word, memory_order_acquire);
        if (left < round && (!watch(schedule, rank) || (left = atomic_load(word)) < round)) return false;
        if (left < least) least = left;
    }
    shared->all_left = least;
    return true;
}

static COLD void ring_members(const struct shared_buffer *shared, struct rank_area *area) {
    atomic_store(&area->watched, false);
    for (int rank = 0; rank < shared->size; rank++)
        doorbell_ring_bits(peer_doorbell(shared->members[rank].peer), shared->vci->doorbell_bits);
}

static inline void publish_word(const struct shared_buffer *shared, struct rank_area *area,
                                _Atomic uint64_t *word, uint64_t value) {
    atomic_store_explicit(word, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(&area->watched, memory_order_relaxed))) ring_members(shared, area);
}

/* ---- Writing ---- */

inline bool slot_open(struct schedule *schedule, uint64_t round, int64_t bytes, int64_t largest,
                      bool is_for_trade) {
    struct shared_buffer *shared = schedule->shared;
    uint64_t before = shared->published[round % SHARED_SLOTS];
    if (unlikely(before >= shared->all_left) && !slots_are_left(schedule, before + 1)) return false;
    if (bytes <= SLOT_INLINE_BYTES) {
        schedule->draft = slot_of(shared, shared->rank, round)->data;
        schedule->draft_flags = 0;
        return true;
    }
    if (!(schedule->draft = staging_allocate(schedule, round, bytes, largest, is_for_trade))) return false;
    schedule->draft_flags = SLOT_IS_STAGED | (staging_is_tradable(shared) ? SLOT_IS_FOR_TRADE : 0);
    return true;
}

bool step_open(struct schedule *schedule, const struct step *step) {
    return slot_open(schedule, step_round(schedule, step), step->bytes, step->at, step->trades);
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

inline void slot_write(const struct schedule *schedule, int64_t at, const struct buffer *data, int64_t offset,
                       int64_t bytes) {
    char *to = schedule->draft + at;
    if (bytes >= NON_TEMPORAL_LEAST_BYTES && !(schedule->draft_flags & SLOT_IS_FOR_TRADE) && !data->kind &&
        staging_bypasses_caches(schedule->shared))
        put_non_temporal(to, data, offset, bytes);
    else if (buffer_is_contiguous_host(data))
        copy_bytes(to, buffer_start(data) + offset, bytes);
    else
        buffer_pack(data, offset, bytes, to);
}

bool step_put(struct schedule *schedule, const struct step *step) {
    slot_write(schedule, step->at, &step->data, step->offset, step->bytes);
    return true;
}

inline void slot_publish(struct schedule *schedule, uint64_t round, int64_t whole) {
    struct shared_buffer *shared = schedule->shared;
    struct rank_area *area = area_of(shared, shared->rank);
    struct shared_slot *slot = &area->slots[round % SHARED_SLOTS];
    if (schedule->draft_flags) slot->position = staging_position(shared, schedule->draft);
    /* After an error the slot may be wrong, and its readers should fail too. */
    slot->label = label_for(schedule, schedule->error ? 0 : whole) | schedule->draft_flags;
    publish_word(shared, area, &slot->round, round);
    shared->published[round % SHARED_SLOTS] = round;
    shared->counters->slots++;
}

bool step_publish(struct schedule *schedule, const struct step *step) {
    slot_publish(schedule, step_round(schedule, step), step->bytes);
    return true;
}

inline void slots_leave(struct schedule *schedule, uint64_t next) {
    struct shared_buffer *shared = schedule->shared;
    struct rank_area *area = area_of(shared, shared->rank);
    publish_word(shared, area, &area->left, next);
}

bool step_leave(struct schedule *schedule, const struct step *step) {
    struct shared_buffer *shared = schedule->shared;
    uint64_t all_left = step->offset ? schedule->round_base + (uint64_t)step->offset : 0;
    if (all_left > shared->all_left && !schedule->error) shared->all_left = all_left;
    if (step->trades) staging_trade(shared, step_round(schedule, step) - 1);
    slots_leave(schedule, step_round(schedule, step));
    return true;
}

/* ---- Reading ---- */

void slot_fail_label(struct schedule *schedule, int rank, uint64_t label, int64_t expected) {
    rank = rank_in_team(schedule->shared, rank);
    uint64_t call = label >> LABEL_CALL_SHIFT << LABEL_CALL_SHIFT;
    if (call == schedule->label) {
        schedule_fail_size(schedule, rank, (int64_t)(label - call) >> LABEL_FLAG_BITS, expected);
        return;
    }
    schedule_fail(schedule, fail(MPI_ERR_NOT_SAME,
                                 "rank %d of %s is in another collective (%s); all ranks must call the same "
                                 "collectives in the same order, with matching sizes",
                                 rank, team_label(schedule->team), collective_name(label_kind(label))));
}

inline void slot_read(const struct schedule *schedule, const struct buffer *data, int64_t offset,
                      int64_t bytes, const char *from) {
    int64_t whole = buffer_bytes(data);
    if (!buffer_is_contiguous_host(data))
        buffer_unpack(data, offset, bytes, from);
    else if (bytes >= NON_TEMPORAL_LEAST_BYTES && shared_result_is_uncached(schedule->shared, whole))
        put_non_temporal(buffer_start(data) + offset, BYTES(from, bytes), 0, bytes);
    else if (whole <= EVICTED_BYTES && bytes >= FETCHED_LEAST_BYTES)
        copy_arrived(buffer_start(data) + offset, from, bytes, whole);
    else
        copy_bytes(buffer_start(data) + offset, from, bytes);
}

bool step_take(struct schedule *schedule, const struct step *step) {
    uint64_t round = step_round(schedule, step);
    if (!slot_has_come(schedule, step->rank, round, step->whole)) return false;
    domains_note_read(schedule->shared, step->rank, step->bytes);
    if (!schedule->error && step->bytes > 0)
        slot_read(schedule, &step->data, step->offset, step->bytes,
                  slot_data(schedule->shared, step->rank, round) + step->at);
    return true;
}

bool step_keep_uncached(struct schedule *schedule, const struct step *step) {
    copy_non_temporal(step->data.base, step->mine, step->bytes);
    return true;
}
