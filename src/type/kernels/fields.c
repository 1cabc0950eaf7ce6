/* Moving records with the loads and stores that a compiler would emit for them.
 *
 * The plan lists those moves, sorted by size so that no branch depends on one. Each is made for several
 * records at once, which leaves little of the cost of reading the list. */
#include "type/kernels/plan.h"

enum { SIZES = 5, LARGEST_MOVE = 1 << (SIZES - 1), TOGETHER = 16 };

struct move {
    int64_t memory_at, packed_at;
};

struct fields {
    struct plan plan;
    int64_t stride, bytes;
    const struct move *starts[SIZES + 1]; /* of the moves of 1, 2, 4, ... bytes, and lastly their end */
    struct move moves[];
};

/* Makes the moves of 2^power bytes for TOGETHER records. */
static ALWAYS_INLINE void move_size(const struct fields *fields, int power, char *memory,
                                    const int32_t *picks, int64_t stride, char *packed, int64_t bytes,
                                    enum direction direction) {
    for (const struct move *move = fields->starts[power], *end = fields->starts[power + 1]; move < end;
         move++) {
        char *first = memory + move->memory_at, *tight = packed + move->packed_at;
        /* Unrolled any further, this would need more registers than there are. */
#pragma GCC unroll 1
        for (int four = 0; four < TOGETHER; four += 4, first += picks ? 0 : 4 * stride, tight += 4 * bytes)
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                char *field = first + (picks ? picks[four + i] : i * stride), *place = tight + i * bytes;
                memcpy(direction == PACK ? place : field, direction == PACK ? field : place, 1 << power);
            }
    }
}

static ALWAYS_INLINE int64_t move_fields(const struct fields *fields, char *memory, const int32_t *picks,
                                         char *packed, int64_t count, enum direction direction) {
    const int64_t stride = fields->stride, bytes = fields->bytes;
    if (count < TOGETHER) return 0;
    for (int64_t done = 0; done < count; done += TOGETHER) {
        /* The last group overlaps the one before, and moves some records again. */
        int64_t first = min64(done, count - TOGETHER);
#pragma GCC unroll 5
        for (int power = 0; power < SIZES; power++)
            move_size(fields, power, memory + first * stride, picks ? picks + first : NULL, stride,
                      packed + first * bytes, bytes, direction);
    }
    return count;
}

static int64_t pack_fields(const struct plan *plan, char *memory, const int32_t *picks, char *packed,
                           int64_t count) {
    const struct fields *fields = (const struct fields *)plan;
    return picks ? move_fields(fields, memory, picks, packed, count, PACK)
                 : move_fields(fields, memory, NULL, packed, count, PACK);
}

static int64_t unpack_fields(const struct plan *plan, char *memory, const int32_t *picks, char *packed,
                             int64_t count) {
    const struct fields *fields = (const struct fields *)plan;
    return picks ? move_fields(fields, memory, picks, packed, count, UNPACK)
                 : move_fields(fields, memory, NULL, packed, count, UNPACK);
}

/* Lists those moves of a run that have `size` bytes. Its last move may overlap the one before. */
static struct move *list_moves(struct move *next, struct run run, int64_t packed_at, int size) {
    int chunk = LARGEST_MOVE;
    for (int64_t done = 0; done < run.bytes; done += chunk) {
        while (chunk > run.bytes || chunk / 2 >= run.bytes - done) chunk /= 2;
        int64_t at = min64(done, run.bytes - chunk);
        if (chunk == size) *next++ = (struct move){run.offset + at, packed_at + at};
    }
    return next;
}

struct plan *plan_fields(const struct record *record) {
    int64_t bytes = 0;
    for (int i = 0; i < record->count; i++) bytes += record->runs[i].bytes;
    struct fields *fields =
        malloc(sizeof *fields + (bytes / LARGEST_MOVE + 2 * record->count) * sizeof(struct move));
    if (!fields) return NULL;
    *fields = (struct fields){
        {record->direction == PACK ? pack_fields : unpack_fields}, record->stride, .bytes = bytes};
    struct move *next = fields->moves;
    fields->starts[0] = next;
    for (int power = 0; power < SIZES; power++) {
        int64_t packed_at = 0;
        for (int i = 0; i < record->count; packed_at += record->runs[i++].bytes)
            next = list_moves(next, record->runs[i], packed_at, 1 << power);
        fields->starts[power + 1] = next;
    }
    return &fields->plan;
}
