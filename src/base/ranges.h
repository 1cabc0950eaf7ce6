/* A set of numbers, kept as a tree of disjoint ranges, so that consecutive numbers take no further memory.
 * Zeroed, it is empty. */
#pragma once

#include "base/base.h"

struct ranges {
    void *tree;
};

bool ranges_contain(const struct ranges *ranges, uint64_t number);

/* Returns false when memory has run out. The number is neither 0 nor the largest. */
bool ranges_add(struct ranges *ranges, uint64_t number);

void ranges_clear(struct ranges *ranges);
