/* Moving records with the loads and stores that a compiler would emit for them.
 *
 * The plan lists those moves in packed order, four to a pass, and there is a loop for each sequence of sizes.
 * So a record of up to four moves gets the very loop that one would write for it. A longer one takes several
 * passes over a few records at a time. Shorter passes would need fewer loops, but a processor retires stores
 * much faster when they follow one another in memory. */
#include "type/kernels/plan.h"

enum { LARGEST_MOVE = 16, PASS_MOVES = 4, TOGETHER = 32 };

/* Where a pass's moves lie on one side. The first counts from the record, and the others from the first. */
struct places {
    int64_t step; /* to the next record; 0 on a side that is indexed */
    int64_t at[PASS_MOVES];
};

struct pass {
    struct places to, from;
    int sizes[PASS_MOVES]; /* 1, 4, 8 or 16, and 0 after the record's last move */
};

struct fields {
    struct plan plan;
    enum direction direction;
    int64_t count;
    struct pass passes[];
};

/* ---- The loops ----
 * Each function makes one more size a constant. */

/* Sanitizers and line counters would take minutes to instrument so many loops, and need only one. */
#ifdef WEFT_INSTRUMENTED
#define SPECIALISED NOINLINE
#else
#define SPECIALISED ALWAYS_INLINE
#endif

enum indexed { NEITHER, SOURCE, TARGET };

/* At least one record. */
struct record_batch {
    char *to;
    const char *from;
    const int32_t *indices;
    int64_t count;
    enum indexed indexed; /* a constant */
};

static SPECIALISED void pass_loop(const struct pass *pass, struct record_batch batch, int first, int second,
                                  int third, int fourth) {
    const struct places out = pass->to, in = pass->from;
#pragma GCC unroll 1
    do {
        char *to = batch.to + (batch.indexed == TARGET ? *batch.indices++ : 0);
        const char *from = batch.from + (batch.indexed == SOURCE ? *batch.indices++ : 0);
        memcpy(to, from, first);
        memcpy(to + out.at[1], from + in.at[1], second);
        memcpy(to + out.at[2], from + in.at[2], third);
        memcpy(to + out.at[3], from + in.at[3], fourth);
        if (batch.indexed != TARGET) batch.to += out.step;
        if (batch.indexed != SOURCE) batch.from += in.step;
    } while (--batch.count);
}

#define WITH_SIZE(size, next, ...)                                                                           \
    ((size) > 4    ? (size) == 8 ? next(__VA_ARGS__, 8) : next(__VA_ARGS__, LARGEST_MOVE)                    \
        : (size) == 4 ? next(__VA_ARGS__, 4)                                                                 \
                   : next(__VA_ARGS__, 1))

static SPECIALISED void after_three(const struct pass *pass, struct record_batch batch, int first, int second,
                                    int third) {
    if (pass->sizes[3])
        WITH_SIZE(pass->sizes[3], pass_loop, pass, batch, first, second, third);
    else
        pass_loop(pass, batch, first, second, third, 0);
}

static SPECIALISED void after_two(const struct pass *pass, struct record_batch batch, int first, int second) {
    if (pass->sizes[2])
        WITH_SIZE(pass->sizes[2], after_three, pass, batch, first, second);
    else
        pass_loop(pass, batch, first, second, 0, 0);
}

static SPECIALISED void after_one(const struct pass *pass, struct record_batch batch, int first) {
    if (pass->sizes[1])
        WITH_SIZE(pass->sizes[1], after_two, pass, batch, first);
    else
        pass_loop(pass, batch, first, 0, 0, 0);
}

typedef void pass_kernel(const struct pass *pass, char *to, const char *from, const int32_t *indices,
                         int64_t count);

#define PASS_KERNEL(name, indexed)                                                                           \
    static void name(const struct pass *pass, char *to, const char *from, const int32_t *indices,            \
                     int64_t count) {                                                                        \
        struct record_batch batch = {to + pass->to.at[0], from + pass->from.at[0], indices, count, indexed}; \
        WITH_SIZE(pass->sizes[0], after_one, pass, batch);                                                   \
    }

PASS_KERNEL(pass_strided, NEITHER)
PASS_KERNEL(pass_from_indices, SOURCE)
PASS_KERNEL(pass_to_indices, TARGET)

static int64_t move_fields(const struct plan *plan, char *memory, const int32_t *indices, char *packed,
                           int64_t count) {
    const struct fields *fields = (const struct fields *)plan;
    bool packs = fields->direction == PACK;
    pass_kernel *kernel = !indices ? pass_strided : packs ? pass_from_indices : pass_to_indices;
    char *to = packs ? packed : memory, *from = packs ? memory : packed;
    int64_t together = fields->count == 1 ? count : TOGETHER;
    for (int64_t done = 0; done < count; done += together)
        for (const struct pass *pass = fields->passes; pass < fields->passes + fields->count; pass++)
            kernel(pass, to + done * pass->to.step, from + done * pass->from.step,
                   indices ? indices + done : NULL, min64(together, count - done));
    return count;
}

/* ---- Planning ---- */

/* A run's last move may overlap the one before. */
static int next_size(int64_t run_bytes, int64_t left) {
    if (run_bytes < 4 || left == 1) return 1;
    int size = LARGEST_MOVE;
    while (size > 4 && (size > run_bytes || size / 2 >= left)) size /= 2;
    return size;
}

static void add_place(struct places *places, int move, int64_t at, int64_t step) {
    places->step = step;
    places->at[move] = move ? at - places->at[0] : at;
}

struct plan *plan_fields(const struct record *record) {
    int64_t bytes = 0, moves = 0, packed_at = 0;
    for (int i = 0; i < record->count; i++) bytes += record->runs[i].bytes;
    int64_t most_moves = bytes / LARGEST_MOVE + 3 * (int64_t)record->count;
    struct fields *fields = calloc(1, sizeof *fields + (most_moves / PASS_MOVES + 1) * sizeof(struct pass));
    if (!fields) return NULL;
    bool packs = record->direction == PACK;
    for (const struct run *run = record->runs; run < record->runs + record->count; packed_at += run++->bytes)
        for (int64_t done = 0; done < run->bytes; moves++) {
            struct pass *pass = &fields->passes[moves / PASS_MOVES];
            int move = (int)(moves % PASS_MOVES), size = next_size(run->bytes, run->bytes - done);
            int64_t at = min64(done, run->bytes - size);
            add_place(packs ? &pass->from : &pass->to, move, run->offset + at, record->stride);
            add_place(packs ? &pass->to : &pass->from, move, packed_at + at, bytes);
            pass->sizes[move] = size;
            done += size;
        }
    fields->plan.move = move_fields;
    fields->direction = record->direction;
    fields->count = (moves + PASS_MOVES - 1) / PASS_MOVES;
    return &fields->plan;
}
