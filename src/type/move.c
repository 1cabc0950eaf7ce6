/* Walks layouts and hands their innermost loops to the kernels.
 *
 * A range of packed bytes is the end of one part, some whole parts, and the start of another. Only the two
 * edges descend with an offset, so seeking costs a division or a binary search at each level. */
#include "base/bytes.h"
#include "type/layout.h"

enum {
    MOST_RECORD_RUNS = 48,  /* a body with no more, and short ones, is a record */
    RUNS_BEFORE_PLAN = 256, /* moving these without a plan costs about as much as making one */
    SHORT_ROW = 32,         /* blocks; a shorter row is not worth a call of its own */
    COLUMN_BATCH = 256,     /* bytes of each row that a transposition takes at once */
    FEWEST_COLUMNS = 4,
};

static bool is_within(int64_t stride, int64_t bytes) { return -bytes <= stride && stride <= bytes; }

static bool is_row_of_blocks(const struct node *node) {
    return node->kind == NODE_STRIDED && !node->body.node;
}

/* Whether strided copies of `body` lie side by side, while the blocks of each lie cache lines apart. */
static bool are_columns(const struct node *body, int64_t stride) {
    if (stride == 0 || !is_within(stride, CACHE_LINE / 2)) return false;
    while (body->kind == NODE_STRIDED && body->body.node) body = body->body.node;
    return body->kind == NODE_STRIDED && body->count >= 8 && !is_within(body->stride, CACHE_LINE - 1);
}

static enum node_method method_for(const struct node *node) {
    const struct node *body = node->body.node;
    if (!body) return node->indices ? METHOD_BY_INDEX : METHOD_BY_BLOCK;
    if (node->indices) return METHOD_BY_PART;
    if (are_columns(body, node->stride)) return METHOD_BY_COLUMN;
    return is_row_of_blocks(body) && body->count < SHORT_ROW ? METHOD_BY_ROW : METHOD_BY_PART;
}

void node_choose_method(struct node *node) {
    int64_t runs = layout_run_count(node->body);
    node->method = method_for(node);
    int64_t widest = node->method == METHOD_BY_PART ? 2 * CACHE_LINE : CACHE_LINE;
    bool record =
        runs <= MOST_RECORD_RUNS && node->body.size <= runs * widest && node->method != METHOD_BY_COLUMN;
    for (enum direction direction = PACK; direction <= UNPACK; direction++) {
        atomic_init(&node->runs_before_plan[direction], record ? RUNS_BEFORE_PLAN : 0);
        atomic_init(&node->plans[direction], NULL);
    }
}

void node_forget_plans(struct node *node) {
    for (enum direction direction = PACK; direction <= UNPACK; direction++) {
        if (!node->plans[direction]) continue;
        free(node->plans[direction]);
        node->plans[direction] = NULL;
        node->runs_before_plan[direction] = RUNS_BEFORE_PLAN;
    }
}

int64_t node_column_batch(const struct node *node) { return COLUMN_BATCH / llabs(node->stride); }

/* ---- Whole parts ----
 * Each of these moves parts [first, first + count) of a node, to or from `packed`. */

static void move_run(char *memory, char *packed, int64_t bytes, enum direction direction) {
    copy_bytes(direction == PACK ? packed : memory, direction == PACK ? memory : packed, bytes);
}

static NOINLINE void move_by_part(const struct node *node, char *memory, char *packed, int64_t first,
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

static NOINLINE void move_by_index(const struct node *node, char *memory, char *packed, int64_t first,
                                   int64_t count, enum direction direction) {
    indexed_kernel_for(node->body.size, direction)(memory, packed, node->indices + first, count,
                                                   node->body.size);
}

static NOINLINE void move_by_row(const struct node *node, char *memory, char *packed, int64_t first,
                                 int64_t count, enum direction direction) {
    const struct node *row = node->body.node;
    struct steps spread = {node->stride, row->stride}, tight = {node->body.size, row->body.size};
    memory += first * node->stride;
    if (direction == PACK)
        copy_grid(packed, memory, &(struct grid){row->body.size, count, row->count, tight, spread});
    else
        copy_grid(memory, packed, &(struct grid){row->body.size, count, row->count, spread, tight});
}

/* Moves `count` copies of `inner`, a nest of strides within the node's body, with its loop innermost. */
static void move_columns(const struct node *node, const struct node *inner, char *memory, char *packed,
                         int64_t count, enum direction direction) {
    int64_t width = inner->body.size, apart = node->body.size;
    if (inner->body.node)
        for (int64_t i = 0; i < inner->count; i++)
            move_columns(node, inner->body.node, memory + i * inner->stride, packed + i * width, count,
                         direction);
    else if (direction == PACK)
        copy_transposed(
            packed, memory,
            &(struct grid){width, inner->count, count, {width, apart}, {inner->stride, node->stride}});
    else
        copy_transposed(
            memory, packed,
            &(struct grid){width, count, inner->count, {node->stride, inner->stride}, {apart, width}});
}

static NOINLINE void move_by_column(const struct node *node, char *memory, char *packed, int64_t first,
                                    int64_t count, enum direction direction) {
    for (int64_t batch; count >= FEWEST_COLUMNS;
         first += batch, count -= batch, packed += batch * node->body.size) {
        batch = min64(count, node_column_batch(node));
        move_columns(node, node->body.node, memory + first * node->stride, packed, batch, direction);
    }
    move_by_part(node, memory, packed, first, count, direction);
}

static ALWAYS_INLINE void move_by_method(const struct node *node, char *memory, char *packed, int64_t first,
                                         int64_t count, enum direction direction) {
    int64_t width = node->body.size;
    if (node->method == METHOD_BY_BLOCK && direction == PACK)
        copy_strided(packed, width, memory + first * node->stride, node->stride, count, width);
    else if (node->method == METHOD_BY_BLOCK)
        copy_strided(memory + first * node->stride, node->stride, packed, width, count, width);
    else if (node->method == METHOD_BY_ROW)
        move_by_row(node, memory, packed, first, count, direction);
    else if (node->method == METHOD_BY_INDEX)
        move_by_index(node, memory, packed, first, count, direction);
    else if (node->method == METHOD_BY_RUN)
        wide_kernels.runs[direction](memory, packed, node->offsets + first, node->starts + first, count);
    else if (node->method == METHOD_BY_COLUMN)
        move_by_column(node, memory, packed, first, count, direction);
    else
        move_by_part(node, memory, packed, first, count, direction);
}

static NOINLINE struct plan *make_plan(const struct node *node, enum direction direction) {
    struct run runs[MOST_RECORD_RUNS];
    struct run_list list = {runs, 0, MOST_RECORD_RUNS};
    layout_list_runs(node->body, 0, node->body.size, &list);
    struct record record = {runs, list.count, node->stride, direction};
    struct plan *plan = plan_shuffle(&record);
    bool irregular = node->method == METHOD_BY_PART || (node->method == METHOD_BY_ROW && list.count < 4);
    return plan || !irregular ? plan : plan_fields(&record);
}

static inline int32_t runs_before_plan(const struct node *node, enum direction direction) {
    return atomic_load_explicit(&node->runs_before_plan[direction], memory_order_relaxed);
}

static inline const struct plan *plan_of(const struct node *node, enum direction direction) {
    return atomic_load_explicit(&node->plans[direction], memory_order_acquire);
}

/* Threads that count at once may lose each other's runs, which only puts the plan off. */
static void count_runs(struct node *node, int64_t runs, enum direction direction) {
    int32_t left = (int32_t)max64(0, runs_before_plan(node, direction) - runs);
    atomic_store_explicit(&node->runs_before_plan[direction], left, memory_order_relaxed);
    struct plan *none = NULL, *plan = left ? NULL : make_plan(node, direction);
    if (plan && !atomic_compare_exchange_strong(&node->plans[direction], &none, plan)) free(plan);
}

static NOINLINE void move_by_plan(struct node *node, char *memory, char *packed, int64_t first, int64_t count,
                                  enum direction direction) {
    if (runs_before_plan(node, direction)) count_runs(node, count * layout_run_count(node->body), direction);
    const struct plan *plan = plan_of(node, direction);
    int64_t done = plan ? plan->move(plan, memory + first * node->stride,
                                     node->indices ? node->indices + first : NULL, packed, count)
                        : 0;
    if (done < count)
        move_by_method(node, memory, packed + done * node->body.size, first + done, count - done, direction);
}

static ALWAYS_INLINE void move_parts(struct node *node, char *memory, char *packed, int64_t first,
                                     int64_t count, enum direction direction) {
    if (plan_of(node, direction) || runs_before_plan(node, direction))
        move_by_plan(node, memory, packed, first, count, direction);
    else
        move_by_method(node, memory, packed, first, count, direction);
}

void node_move(struct node *node, char *memory, char *packed, enum direction direction) {
    move_parts(node, memory, packed, 0, node->count, direction);
}

/* ---- Ranges ---- */

/* A packed byte: which part it is in, and how far into that. */
struct node_position {
    int64_t part, within;
};

static struct node_position node_seek(const struct node *node, int64_t offset) {
    if (offset == 0) return (struct node_position){0, 0};
    if (node->kind != NODE_LIST)
        return (struct node_position){offset / node->body.size, offset % node->body.size};
    int64_t low = 0, high = node->count;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (node->starts[middle] <= offset)
            low = middle;
        else
            high = middle - 1;
    }
    return (struct node_position){low, offset - node->starts[low]};
}

static void move_piece(const struct node *node, struct node_position at, int64_t bytes, char *memory,
                       char *packed, enum direction direction) {
    struct layout part = node_part(node, at.part);
    if (part.node)
        node_move_range(part.node, memory + part.offset, packed, at.within, bytes, direction);
    else
        move_run(memory + part.offset + at.within, packed, bytes, direction);
}

void node_move_range(struct node *node, char *memory, char *packed, int64_t offset, int64_t bytes,
                     enum direction direction) {
    struct node_position start = node_seek(node, offset), end = node_seek(node, offset + bytes);
    if (start.part == end.part) {
        move_piece(node, start, bytes, memory, packed, direction);
        return;
    }
    int64_t head = start.within ? node_part(node, start.part).size - start.within : 0,
            first = start.part + (head > 0);
    if (head) move_piece(node, start, head, memory, packed, direction);
    if (first < end.part) move_parts(node, memory, packed + head, first, end.part - first, direction);
    if (end.within)
        move_piece(node, (struct node_position){end.part, 0}, end.within, memory, packed + bytes - end.within,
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
    for (struct node_position at = node_seek(layout.node, offset); bytes > 0;
         at = (struct node_position){at.part + 1, 0}) {
        struct layout part = layout_shift(node_part(layout.node, at.part), layout.offset);
        int64_t taken = min64(bytes, part.size - at.within);
        if (!(part.node ? layout_list_runs(part, at.within, taken, list)
                        : add_run(list, part.offset + at.within, taken)))
            return false;
        bytes -= taken;
    }
    return true;
}
