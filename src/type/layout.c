/* Builds layouts in their simplest form. */
#include "type/layout.h"

enum {
    MOST_FLATTENED_RUNS = 8,
    /* Unequal runs are cut into equal blocks if that makes at most so many times more of them. */
    MOST_BLOCKS_PER_RUN = 2,
    /* Beyond these, the time that a flat loop saves in starting is lost to better loops. */
    MOST_FLAT_INDICES = 160,
    MOST_FLAT_RUNS = 16,
    /* A layout may be this much deeper than a balanced one, so that rebalancing is rare. */
    SPARE_DEPTH = 8,
};

static const struct layout empty_layout = {0}, failed_layout = {.size = LAYOUT_FAILED};

void node_release(struct node *node) {
    if (--node->references > 0) return;
    layout_release(node->body);
    for (int64_t i = 0; node->nodes && i < node->count; i++) layout_release(node_part(node, i));
    node_forget_plans(node);
    free(node);
}

static void release_all(const struct layout *parts, int64_t count) {
    for (int64_t i = 0; i < count; i++) layout_release(parts[i]);
}

/* With room behind it for `words` numbers or pointers. */
static struct node *node_allocate(int64_t words) {
    return malloc(sizeof(struct node) + words * sizeof(int64_t));
}

static int layout_depth(struct layout layout) { return layout.node ? layout.node->depth + 1 : 0; }

static ALWAYS_INLINE void node_init_loop(struct node *node, struct layout body, int64_t count, int64_t stride,
                                         int32_t *indices) {
    node->kind = indices ? NODE_INDEXED : NODE_STRIDED;
    node->depth = layout_depth(body);
    node->references = 1;
    node->count = count;
    node->runs = count * layout_run_count(body);
    node->body = (struct layout){0, body.size, body.node};
    node->stride = stride;
    node->indices = indices;
    node->offsets = NULL;
    node->starts = NULL;
    node->nodes = NULL;
    node_choose_method(node);
}

/* Whether copies of `body` that lie `stride` apart only carry on the body's own loop. */
static bool continues_loop(struct layout body, int64_t stride) {
    int64_t reach;
    return body.node && body.node->kind == NODE_STRIDED &&
           !__builtin_mul_overflow(body.node->count, body.node->stride, &reach) && reach == stride;
}

struct layout layout_repeat_by_loop(const struct layout *body, int64_t count, int64_t stride) {
    struct node *node = count > 0 ? node_allocate(0) : NULL;
    bool merged = node && continues_loop(*body, stride);
    if (merged)
        node_init_loop(node, layout_share(body->node->body), count * body->node->count, body->node->stride,
                       NULL);
    else if (node)
        node_init_loop(node, *body, count, stride, NULL);
    if (merged || !node) layout_release(*body);
    if (!node) return count > 0 ? failed_layout : empty_layout;
    return (struct layout){body->offset, count * body->size, node};
}

void node_init_items(struct node *node, struct layout item, int64_t extent) {
    if (continues_loop(item, extent))
        node_init_loop(node, item.node->body, 0, item.node->stride, NULL);
    else
        node_init_loop(node, item, 0, extent, NULL);
}

/* ---- Sequences ---- */

void sequence_reserve(struct sequence *sequence, int64_t room) {
    struct layout *parts = room > sequence->room ? realloc(sequence->parts, room * sizeof *parts) : NULL;
    if (!parts) return;
    sequence->parts = parts;
    sequence->room = room;
}

void sequence_append(struct sequence *sequence, struct layout part) {
    if (sequence->count == sequence->room && !sequence->failed)
        sequence_reserve(sequence, 2 * sequence->room + 2);
    if (part.size != LAYOUT_FAILED && sequence->count < sequence->room) {
        sequence->parts[sequence->count++] = part;
    } else {
        sequence->failed = true;
        layout_release(part);
    }
}

void sequence_add_flattened(struct sequence *sequence, struct layout part) {
    if (part.node->runs > MOST_FLATTENED_RUNS) {
        sequence_append(sequence, part);
        return;
    }
    struct run runs[MOST_FLATTENED_RUNS];
    struct run_list list = {runs, 0, MOST_FLATTENED_RUNS};
    layout_list_runs(part, 0, part.size, &list);
    for (int i = 0; i < list.count; i++) sequence_add_run(sequence, runs[i].offset, runs[i].bytes);
    layout_release(part);
}

static bool are_alike(struct layout a, struct layout b) { return a.size == b.size && a.node == b.node; }

/* Whether the items are the first `period` of them over and over, at a constant stride. */
typedef bool period_test(const void *items, int64_t count, int64_t period);

static bool indices_have_period(const void *items, int64_t count, int64_t period) {
    const int32_t *indices = items;
    for (int64_t i = period; i < count; i++)
        if ((int64_t)indices[i] - indices[i - period] != indices[period]) return false;
    return true;
}

static bool parts_have_period(const void *items, int64_t count, int64_t period) {
    const struct layout *parts = items;
    int64_t stride = parts[period].offset - parts[0].offset;
    for (int64_t i = period; i < count; i++)
        if (!are_alike(parts[i], parts[i - period]) || parts[i].offset - parts[i - period].offset != stride)
            return false;
    return true;
}

/* The longest period that divides the count, or 0. Trying prime numbers of repetitions is enough. */
static int64_t find_period(const void *items, int64_t count, period_test *has_period) {
    for (int64_t rest = count, prime = 2; rest > 1; prime++) {
        if (prime * prime > rest) prime = rest;
        if (rest % prime != 0) continue;
        if (has_period(items, count, count / prime)) return count / prime;
        while (rest % prime == 0) rest /= prime;
    }
    return 0;
}

/* The layout of which every part is one copy or, for runs, a few adjoining ones. Its size is 0 if there is
 * none, or indices cannot reach them all. Equal blocks are worth having: their loop does not branch on each
 * one's width. */
static struct layout common_block(const struct layout *parts, int64_t count, int64_t size) {
    struct layout block = parts[0];
    for (int64_t i = 1; i < count; i++)
        if (parts[i].size < block.size) block = parts[i];
    if (size / block.size > MOST_BLOCKS_PER_RUN * count) return empty_layout;
    for (int64_t i = 0; i < count; i++) {
        int64_t at = parts[i].offset - parts[0].offset;
        if (at < INT32_MIN || at > INT32_MAX - (parts[i].size - block.size)) return empty_layout;
        if (are_alike(parts[i], block)) continue;
        if (parts[i].node || block.node || block.size > CACHE_LINE || parts[i].size % block.size != 0)
            return empty_layout;
    }
    return block;
}

static struct node *make_indexed(const struct layout *parts, int64_t count, struct layout block,
                                 int64_t blocks) {
    struct node *node = node_allocate((blocks + 1) / 2);
    if (!node) return NULL;
    int32_t *indices = (int32_t *)(node + 1), *next = indices;
    for (int64_t i = 0; i < count; i++)
        for (int64_t at = 0; at < parts[i].size; at += block.size)
            *next++ = (int32_t)(parts[i].offset - parts[0].offset + at);
    node_init_loop(node, layout_share(block), blocks, 0, indices);
    return node;
}

static struct node *make_list(const struct layout *parts, int64_t count) {
    int64_t runs = 0;
    for (int64_t i = 0; i < count; i++) runs += layout_run_count(parts[i]);
    bool nested = runs > count;
    struct node *node = node_allocate((2 + nested) * count + 1);
    if (!node) return NULL;
    int64_t *words = (int64_t *)(node + 1);
    *node = (struct node){.kind = NODE_LIST,
                          .references = 1,
                          .count = count,
                          .runs = runs,
                          .offsets = words,
                          .starts = words + count,
                          .nodes = nested ? (struct node **)(words + 2 * count + 1) : NULL};
    node->starts[0] = 0;
    node->method = nested ? METHOD_BY_PART : METHOD_BY_RUN;
    for (int64_t i = 0; i < count; i++) {
        node->offsets[i] = parts[i].offset - parts[0].offset;
        node->starts[i + 1] = node->starts[i] + parts[i].size;
        if (!nested) continue;
        node->nodes[i] = layout_share(parts[i]).node;
        node->depth = (int)max64(node->depth, layout_depth(parts[i]));
    }
    return node;
}

/* Both of these borrow the parts. This one looks for no period, and needs at least two. */
static struct layout enumerate(const struct layout *parts, int64_t count) {
    int64_t size = 0;
    for (int64_t i = 0; i < count; i++) size += parts[i].size;
    struct layout block = common_block(parts, count, size);
    struct node *node =
        block.size ? make_indexed(parts, count, block, size / block.size) : make_list(parts, count);
    return node ? (struct layout){parts[0].offset, size, node} : failed_layout;
}

static struct layout combine(const struct layout *parts, int64_t count) {
    if (count == 1) return layout_share(parts[0]);
    int64_t period = find_period(parts, count, parts_have_period);
    if (!period) return enumerate(parts, count);
    return layout_repeat(combine(parts, period), count / period, parts[period].offset - parts[0].offset);
}

typedef struct layout combiner(const struct layout *parts, int64_t count);

static struct layout sequence_combine(struct sequence *sequence, combiner *join) {
    struct layout result = sequence->failed ? failed_layout : empty_layout;
    if (!sequence->failed && sequence->count > 0) result = join(sequence->parts, sequence->count);
    release_all(sequence->parts, sequence->count);
    free(sequence->parts);
    return result;
}

/* ---- Balance ----
 * As in a rope, a list that has grown too deep is taken apart as far as its balanced pieces, and those are
 * joined again with the larger ones nearer the top. */

static int excess_depth(struct layout layout) {
    return layout.node ? layout_depth(layout) - 2 * (63 - __builtin_clzll((uint64_t)layout.size)) : 0;
}

static void add_balanced_pieces(struct sequence *pieces, struct layout layout) {
    if (excess_depth(layout) <= 0 || layout.node->kind != NODE_LIST)
        sequence_add(pieces, layout_share(layout));
    else
        for (int64_t i = 0; i < layout.node->count; i++)
            add_balanced_pieces(pieces, layout_shift(node_part(layout.node, i), layout.offset));
}

/* The part that holds the middle byte goes between two lists, each of at most half the size. */
static struct layout join_by_halves(const struct layout *parts, int64_t count) {
    int64_t size = 0, middle = 0;
    bool nested = false;
    for (int64_t i = 0; i < count; i++) size += parts[i].size, nested |= parts[i].node != NULL;
    if (count == 1) return layout_share(parts[0]);
    if (!nested) return enumerate(parts, count);
    for (int64_t before = 0; (before += parts[middle].size) <= size / 2;) middle++;
    struct sequence three = {0};
    if (middle > 0) sequence_append(&three, join_by_halves(parts, middle));
    sequence_append(&three, layout_share(parts[middle]));
    if (middle < count - 1) sequence_append(&three, join_by_halves(parts + middle + 1, count - middle - 1));
    return sequence_combine(&three, enumerate);
}

struct layout sequence_finish(struct sequence *sequence) {
    struct layout whole = sequence_combine(sequence, combine);
    if (likely(excess_depth(whole) <= SPARE_DEPTH)) return whole;
    struct sequence pieces = {0};
    add_balanced_pieces(&pieces, whole);
    layout_release(whole);
    return sequence_combine(&pieces, join_by_halves);
}

/* ---- Short cuts ---- */

struct layout layout_from_indices(struct layout body, struct integers places, int64_t count, int64_t unit) {
    struct node *node = count > 1 ? node_allocate((count + 1) / 2) : NULL;
    if (!node) return empty_layout;
    int32_t *indices = (int32_t *)(node + 1);
    int64_t first = integer_at(places, 0) * unit, adjoining = 0;
    for (int64_t i = 0, previous = 0; i < count; i++) {
        int64_t at = integer_at(places, i) * unit - first;
        adjoining += at - previous == body.size;
        indices[i] = (int32_t)(previous = at);
    }
    /* With fewer that adjoin, common_block would only cut the merged runs apart again. */
    bool worth_merging =
        !body.node && adjoining > (body.size > CACHE_LINE ? 0 : count - count / MOST_BLOCKS_PER_RUN);
    if (worth_merging || find_period(indices, count, indices_have_period)) {
        free(node);
        return empty_layout;
    }
    node_init_loop(node, layout_share(body), count, 0, indices);
    return (struct layout){body.offset + first, count * body.size, node};
}

struct node *layout_flatten(struct layout layout, int64_t bytes) {
    struct run runs[MOST_FLAT_INDICES];
    struct layout parts[MOST_FLAT_INDICES];
    struct run_list list = {runs, 0, MOST_FLAT_INDICES};
    if (!layout_list_runs(layout, 0, bytes, &list) || list.count < 2) return NULL;
    for (int i = 0; i < list.count; i++) parts[i] = (struct layout){runs[i].offset, runs[i].bytes, NULL};
    struct node *node = enumerate(parts, list.count).node;
    if (!node || node->count <= (node->indices ? MOST_FLAT_INDICES : MOST_FLAT_RUNS)) return node;
    node_release(node);
    return NULL;
}
