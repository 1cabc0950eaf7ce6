/* Layouts: where a datatype's bytes lie, with the types of its elements and the constructors that made it
 * forgotten.
 *
 * A layout is one run of bytes, or a node that loops over smaller layouts. Building one merges what adjoins
 * and finds what repeats, so a vector that was spelt as a list of indices gets the same loops as the vector.
 * Nodes are shared by reference, so a layout takes space in proportion to its description, never its data.
 *
 * Walks over a layout recurse. Its depth stays near twice the logarithm of its size, however deeply the type
 * is nested: each loop at least doubles the size, and lists within lists are rebalanced. */
#pragma once

#include "type/kernels/plan.h"

struct layout {
    int64_t offset;    /* of the first packed byte; the node's own offsets count from there */
    int64_t size;      /* packed bytes; LAYOUT_FAILED if memory ran out */
    struct node *node; /* a reference, or NULL for a single run */
};

enum { LAYOUT_FAILED = -1 };

enum node_kind {
    NODE_STRIDED, /* copies of `body`, `stride` apart */
    NODE_INDEXED, /* copies of `body` at `indices` */
    NODE_LIST,    /* parts at `offsets` that are unlike, or too far apart for `indices` */
};

/* How a node's parts are moved, where no plan does it. */
enum node_method {
    METHOD_BY_PART,
    METHOD_BY_BLOCK,  /* strided runs */
    METHOD_BY_INDEX,  /* equal runs at indices */
    METHOD_BY_RUN,    /* runs at offsets */
    METHOD_BY_ROW,    /* strided copies of a few strided runs */
    METHOD_BY_COLUMN, /* the parts are the columns of a matrix, and move much faster several at a time */
};

struct node {
    enum node_kind kind;
    int depth; /* the most nodes on a path below this one */
    int64_t references;
    int64_t count; /* of parts, at least 2 */
    int64_t runs;  /* in all of the parts */
    struct layout body;
    int64_t stride;
    int32_t *indices;
    int64_t *offsets;
    int64_t *starts;     /* of a list: the packed bytes before each part, and lastly the total */
    struct node **nodes; /* of a list: those of its parts, or NULL if all are runs */

    enum node_method method;
    /* By direction. Threads under different locks may move one node at once, so a plan is published only
     * once. */
    _Atomic int32_t runs_before_plan[2]; /* to move before a plan is worth making; 0 once that is settled */
    _Atomic(struct plan *) plans[2];     /* or NULL */
};

static inline int64_t layout_run_count(struct layout layout) { return layout.node ? layout.node->runs : 1; }

static inline struct layout node_part(const struct node *node, int64_t i) {
    if (node->kind == NODE_LIST)
        return (struct layout){node->offsets[i], node->starts[i + 1] - node->starts[i],
                               node->nodes ? node->nodes[i] : NULL};
    return (struct layout){node->indices ? node->indices[i] : i * node->stride, node->body.size,
                           node->body.node};
}

/* ---- Building (layout.c) ----
 * Each function takes over the reference in the layout that it is given, and passes LAYOUT_FAILED on. The
 * caller has checked that the result's size and bounds fit in 64 bits. */

static inline struct layout layout_share(struct layout layout) {
    if (layout.node) layout.node->references++;
    return layout;
}

static inline struct layout layout_shift(struct layout layout, int64_t bytes) {
    if (layout.size > 0) layout.offset += bytes;
    return layout;
}

void node_release(struct node *node);

static inline void layout_release(struct layout layout) {
    if (layout.node) node_release(layout.node);
}

struct layout layout_repeat_by_loop(const struct layout *body, int64_t count, int64_t stride);

static ALWAYS_INLINE struct layout layout_repeat(struct layout body, int64_t count, int64_t stride) {
    if (count == 1 || body.size <= 0) return body;
    if (!body.node && body.size == stride) return (struct layout){body.offset, count * body.size, NULL};
    return layout_repeat_by_loop(&(struct layout){body.offset, body.size, body.node}, count, stride);
}

/* Collects layouts that follow one another in packed order. Starts zeroed. */
struct sequence {
    struct layout *parts;
    int64_t count, room;
    bool failed;
};

/* Makes room for at least so many parts, if it can. */
void sequence_reserve(struct sequence *sequence, int64_t room);
void sequence_append(struct sequence *sequence, struct layout part);

static inline void sequence_add_run(struct sequence *sequence, int64_t offset, int64_t bytes) {
    int64_t count = sequence->count;
    struct layout *parts = sequence->parts;
    if (count > 0 && !parts[count - 1].node && parts[count - 1].offset + parts[count - 1].size == offset)
        parts[count - 1].size += bytes;
    else if (count < sequence->room)
        parts[sequence->count++] = (struct layout){offset, bytes, NULL};
    else
        sequence_append(sequence, (struct layout){offset, bytes, NULL});
}

static inline void sequence_add(struct sequence *sequence, struct layout part) {
    if (part.size > 0 && !part.node)
        sequence_add_run(sequence, part.offset, part.size);
    else if (part.size != 0)
        sequence_append(sequence, part);
}

/* For a part that has a node. Adds a small one run by run, so that it can merge with its neighbours. */
void sequence_add_flattened(struct sequence *sequence, struct layout part);
struct layout sequence_finish(struct sequence *sequence);

/* Copies of `body` at each of `places`, times `unit`: what a sequence would make of an irregular list, but
 * much sooner. Returns an empty layout if the list needs a sequence. The body is borrowed, and the places
 * span under 2 GiB. */
struct layout layout_from_indices(struct layout body, struct integers places, int64_t count, int64_t unit);

/* The first `bytes` packed bytes as one loop over runs, if that is the quickest way to move them; or else
 * NULL. */
struct node *layout_flatten(struct layout layout, int64_t bytes);

/* Sets up the unending loop over items that lie `extent` apart. It borrows the item's reference. */
void node_init_items(struct node *node, struct layout item, int64_t extent);

/* ---- Moving data (move.c) ----
 * `memory` is the address of the node's first packed byte. */

/* Decides how a new node moves its parts. */
void node_choose_method(struct node *node);
void node_forget_plans(struct node *node);

/* How many parts METHOD_BY_COLUMN takes at a time. */
int64_t node_column_batch(const struct node *node);

void node_move(struct node *node, char *memory, char *packed, enum direction direction);
void node_move_range(struct node *node, char *memory, char *packed, int64_t offset, int64_t bytes,
                     enum direction direction);

/* Receives runs, merging those that adjoin. */
struct run_list {
    struct run *runs;
    int count, room;
};

/* Lists the runs of packed bytes [offset, offset + bytes). Returns false if it stopped because the list is
 * full. */
bool layout_list_runs(struct layout layout, int64_t offset, int64_t bytes, struct run_list *list);
