/* Walks layouts and hands their innermost loops to the kernels.
 *
 * A range of packed bytes is the end of one part, some whole parts, and the start of another. Only the two
 * edges descend with an offset, so seeking costs a division or a binary search at each level. */
#include "type/layout.h"

enum {
    MOST_RECORD_RUNS = 48,  /* a body with no more, and short ones, is a record */
    RECORD_BATCH = 4 * KIB, /* records go field by field in batches that stay in the first-level cache */
    COLUMN_BATCH = 256,     /* bytes of each row that a transposition takes at once */
    FEWEST_ABREAST = 4,
    RUNS_BEFORE_SHUFFLE = 512, /* moving these plainly costs about as much as making a plan */
    SHORT_ROW = 32,            /* blocks; a shorter row is not worth a call of its own */
};

static bool is_record(struct layout body) {
    int64_t runs = layout_run_count(body);
    return runs <= MOST_RECORD_RUNS && body.size <= runs * CACHE_LINE;
}

static bool is_within(int64_t stride, int64_t bytes) { return -bytes <= stride && stride <= bytes; }

bool node_is_transposing(const struct node *node) {
    if (node->kind != NODE_STRIDED || node->stride == 0 || !is_within(node->stride, CACHE_LINE / 2))
        return false;
    const struct node *inner = node->body.node;
    while (inner && inner->kind == NODE_STRIDED && inner->body.node) inner = inner->body.node;
    return inner && inner->kind == NODE_STRIDED && inner->count >= 8 &&
           !is_within(inner->stride, CACHE_LINE - 1);
}

void node_choose_method(struct node *node) {
    const struct node *inner = node->body.node;
    bool record = is_record(node->body);
    node->shuffle = NULL;
    node->patience = record ? RUNS_BEFORE_SHUFFLE : 0;
    node->abreast = 0;
    if (!inner) return;
    if (node_is_transposing(node)) {
        node->abreast = (int32_t)(COLUMN_BATCH / llabs(node->stride));
        node->patience = 0;
    } else if (record && (inner->kind != NODE_STRIDED || inner->body.node || inner->count < 4)) {
        int64_t spacing = is_within(node->stride, RECORD_BATCH) ? llabs(node->stride) : RECORD_BATCH;
        node->abreast = (int32_t)max64(8, RECORD_BATCH / max64(spacing, node->body.size));
    }
}

/* ---- Whole parts ---- */

static void move_run(char *memory, char *packed, int64_t bytes, enum direction direction) {
    memcpy(direction == PACK ? packed : memory, direction == PACK ? memory : packed, bytes);
}

/* Some copies of one layout. They lie at `offsets`, or else `stride` apart; packed, they are `step` apart. */
struct copies {
    int64_t count, stride, step;
    const int64_t *offsets;
    enum direction direction;
};

static ALWAYS_INLINE void move_blocks(const struct copies *copies, char *memory, char *packed,
                                      int64_t width) {
    if (copies->offsets)
        copy_picks(memory, packed, &(struct picks){copies->offsets, copies->count, width, copies->step},
                   copies->direction);
    else if (copies->direction == PACK)
        copy_strided(packed, copies->step, memory, copies->stride, copies->count, width);
    else
        copy_strided(memory, copies->stride, packed, copies->step, copies->count, width);
}

static bool is_row_of_blocks(const struct node *node) {
    return node->kind == NODE_STRIDED && !node->body.node;
}

static ALWAYS_INLINE void move_rows(const struct copies *copies, const struct node *row, char *memory,
                                    char *packed) {
    int64_t width = row->body.size;
    struct steps spread = {copies->stride, row->stride}, tight = {copies->step, width};
    if (copies->direction == PACK)
        copy_grid(packed, memory, &(struct grid){width, copies->count, row->count, tight, spread});
    else
        copy_grid(memory, packed, &(struct grid){width, copies->count, row->count, spread, tight});
}

static NOINLINE void move_columns(const struct copies *copies, const struct node *column, char *memory,
                                  char *packed) {
    int64_t width = column->body.size;
    if (copies->direction == PACK)
        copy_transposed(packed, memory,
                        &(struct grid){width,
                                       column->count,
                                       copies->count,
                                       {width, copies->step},
                                       {column->stride, copies->stride}});
    else
        copy_transposed(memory, packed,
                        &(struct grid){width,
                                       copies->count,
                                       column->count,
                                       {copies->stride, column->stride},
                                       {copies->step, width}});
}

/* Turns the loops inside out: each run of the node is moved for all of the copies before the next. */
static void move_abreast(const struct copies *copies, const struct node *node, char *memory, char *packed) {
    if (is_row_of_blocks(node) && node->count >= 8 && !copies->offsets) {
        move_columns(copies, node, memory, packed);
        return;
    }
    for (int64_t i = 0; i < node->count; i++) {
        struct layout part = node_part(node, i);
        if (part.node)
            move_abreast(copies, part.node, memory + part.offset, packed);
        else
            move_blocks(copies, memory + part.offset, packed, part.size);
        packed += part.size;
    }
}

static COLD void plan_shuffle(struct node *node) {
    struct run runs[MOST_RECORD_RUNS];
    struct run_list list = {runs, 0, MOST_RECORD_RUNS};
    layout_list_runs(node->body, 0, node->body.size, &list);
    node->patience = 0;
    if (node->offsets || is_within(node->stride, INT64_MAX / 2))
        node->shuffle = shuffle_plan(runs, list.count, node->stride);
}

static ALWAYS_INLINE void skip_copies(struct copies *copies, char **memory, char **packed, int64_t count) {
    copies->count -= count;
    *packed += count * copies->step;
    if (copies->offsets)
        copies->offsets += count;
    else
        *memory += count * copies->stride;
}

/* Copies of a body that is more than one run. */
static NOINLINE void move_bodies(const struct node *node, struct copies *copies, char *memory, char *packed) {
    struct node *inner = node->body.node;
    while (node->abreast && copies->count >= FEWEST_ABREAST) {
        struct copies batch = *copies;
        batch.count = min64(copies->count, node->abreast);
        move_abreast(&batch, inner, memory, packed);
        skip_copies(copies, &memory, &packed, batch.count);
    }
    if (!copies->offsets && is_row_of_blocks(inner) && inner->count < SHORT_ROW) {
        move_rows(copies, inner, memory, packed);
        return;
    }
    for (int64_t i = 0; i < copies->count; i++, packed += copies->step)
        node_move(inner, memory + (copies->offsets ? copies->offsets[i] : i * copies->stride), packed,
                  copies->direction);
}

static ALWAYS_INLINE void move_loop(struct node *node, char *memory, char *packed, int64_t first,
                                    int64_t count, enum direction direction) {
    struct copies copies = {count, node->stride, node->body.size,
                            node->offsets ? node->offsets + first : NULL, direction};
    memory += first * node->stride;
    if (unlikely(node->patience)) {
        int64_t runs = count * layout_run_count(node->body);
        if (runs >= node->patience)
            plan_shuffle(node);
        else
            node->patience -= (int32_t)runs;
    }
    if (node->shuffle) {
        skip_copies(&copies, &memory, &packed,
                    shuffle_move(node->shuffle, memory, copies.offsets, packed, count, direction));
        if (copies.count == 0) return;
    }
    if (node->body.node) {
        struct copies rest = copies;
        move_bodies(node, &rest, memory, packed);
    } else {
        move_blocks(&copies, memory, packed, copies.step);
    }
}

static NOINLINE void move_nested_list(const struct node *node, char *memory, char *packed, int64_t first,
                                      int64_t count, enum direction direction) {
    for (int64_t i = first; i < first + count; i++) {
        struct layout part = node_part(node, i);
        if (part.node)
            node_move(part.node, memory + part.offset, packed, direction);
        else
            move_run(memory + part.offset, packed, part.size, direction);
        packed += part.size;
    }
}

static ALWAYS_INLINE void move_parts(struct node *node, char *memory, char *packed, int64_t first,
                                     int64_t count, enum direction direction) {
    if (node->kind != NODE_LIST)
        move_loop(node, memory, packed, first, count, direction);
    else if (node->nodes)
        move_nested_list(node, memory, packed, first, count, direction);
    else
        copy_uneven[direction](memory, packed, node->offsets + first, node->starts + first, count);
}

void node_move(struct node *node, char *memory, char *packed, enum direction direction) {
    move_parts(node, memory, packed, 0, node->count, direction);
}

/* ---- Ranges ---- */

/* A packed byte: which part it is in, and how far into that. */
struct position {
    int64_t part, within;
};

static struct position node_seek(const struct node *node, int64_t offset) {
    if (offset == 0) return (struct position){0, 0};
    if (node->kind != NODE_LIST) return (struct position){offset / node->body.size, offset % node->body.size};
    int64_t low = 0, high = node->count;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (node->starts[middle] <= offset)
            low = middle;
        else
            high = middle - 1;
    }
    return (struct position){low, offset - node->starts[low]};
}

static void move_piece(const struct node *node, struct position at, int64_t bytes, char *memory, char *packed,
                       enum direction direction) {
    struct layout part = node_part(node, at.part);
    if (part.node)
        node_move_range(part.node, memory + part.offset, packed, at.within, bytes, direction);
    else
        move_run(memory + part.offset + at.within, packed, bytes, direction);
}

void node_move_range(struct node *node, char *memory, char *packed, int64_t offset, int64_t bytes,
                     enum direction direction) {
    struct position start = node_seek(node, offset), end = node_seek(node, offset + bytes);
    if (start.part == end.part) {
        move_piece(node, start, bytes, memory, packed, direction);
        return;
    }
    int64_t head = start.within ? node_part(node, start.part).size - start.within : 0,
            first = start.part + (head > 0);
    if (head) move_piece(node, start, head, memory, packed, direction);
    if (first < end.part) move_parts(node, memory, packed + head, first, end.part - first, direction);
    if (end.within)
        move_piece(node, (struct position){end.part, 0}, end.within, memory, packed + bytes - end.within,
                   direction);
}

static bool add_run(struct run_list *list, int64_t offset, int64_t bytes) {
    struct run *next = &list->runs[list->count];
    if (list->count > 0 && next[-1].offset + next[-1].bytes == offset) {
        next[-1].bytes += bytes;
        return true;
    }
    if (list->count == list->room) return false;
    *next = (struct run){offset, bytes};
    list->count++;
    return true;
}

bool layout_list_runs(struct layout layout, int64_t offset, int64_t bytes, struct run_list *list) {
    if (!layout.node) return add_run(list, layout.offset + offset, bytes);
    for (struct position at = node_seek(layout.node, offset); bytes > 0;
         at = (struct position){at.part + 1, 0}) {
        struct layout part = layout_shift(node_part(layout.node, at.part), layout.offset);
        int64_t taken = min64(bytes, part.size - at.within);
        if (!(part.node ? layout_list_runs(part, at.within, taken, list)
                        : add_run(list, part.offset + at.within, taken)))
            return false;
        bytes -= taken;
    }
    return true;
}
