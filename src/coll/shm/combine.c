/* The steps that reduce operands where they lie in the slots. */
#include "coll/order.h"
#include "coll/shm/area.h"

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
    const struct shared_buffer *shared = tile->schedule->shared;
    if (rank == shared->rank) return step->mine + tile->offset;
    return slot_data(shared, rank, step_round(tile->schedule, step)) + step->at + tile->offset;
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
    if (most > SHARED_LARGEST_ELEMENT && schedule->shared->size > 2) {
        int64_t room = TILE_SPACE / (__builtin_ctz((unsigned)step->leaves) + 1) / CACHE_LINE * CACHE_LINE;
        most = room - room % schedule->reducer.element_bytes;
    }
    for (struct tile tile = {schedule, step, order, 0, 0}; tile.offset < step->bytes; tile.offset += most) {
        tile.bytes = min64(most, step->bytes - tile.offset);
        combine_leaves(&tile, step->rank, step->leaves, step->data.base + tile.offset, spare);
    }
}

bool step_combine(struct schedule *schedule, const struct step *step) {
    const struct shared_buffer *shared = schedule->shared;
    struct reduction_order order = order_of(shared->size);
    int first = order_rank(order, step->rank), span = step->span;
    int slots = span ? step->leaves / span : order_rank(order, step->rank + step->leaves) - first;
    for (int i = schedule->ready; i < slots; i++) {
        int rank = span ? order_rank(order, step->rank + i * span) : first + i;
        if (rank == shared->rank) continue;
        if (!slot_has_come(schedule, rank, step_round(schedule, step), step->data.count)) {
            schedule->ready = i;
            return false;
        }
        domains_note_read(shared, rank, step->bytes);
    }
    schedule->ready = 0;
    if (step->bytes > 0 && !schedule->error) combine_slots(schedule, step, order);
    return true;
}
