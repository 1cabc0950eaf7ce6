/* The order of every reduction.
 *
 * Floating-point results depend on the brackets, so all algorithms use the same ones. The ranks form a power
 * of two of leaves: the first few leaves are pairs of ranks, and the rest single ranks. A perfect binary tree
 * joins the leaves. For six ranks that is
 *
 *     ((0 + 1) + (2 + 3)) + (4 + 5)
 *
 * Operands stay in rank order, so no algorithm asks whether the operation commutes. */
#pragma once

#include "base/base.h"

struct reduction_order {
    int leaves, pairs;
};

static inline struct reduction_order order_of(int ranks) {
    int leaves = 1 << (31 - __builtin_clz((unsigned)ranks));
    return (struct reduction_order){leaves, ranks - leaves};
}

static inline int order_leaf(struct reduction_order order, int rank) {
    return rank < 2 * order.pairs ? rank / 2 : rank - order.pairs;
}

/* The lowest rank of a leaf. For the leaf after the last, the number of ranks. */
static inline int order_rank(struct reduction_order order, int leaf) {
    return leaf < order.pairs ? 2 * leaf : leaf + order.pairs;
}
