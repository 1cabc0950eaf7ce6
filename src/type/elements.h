/* A walk over the elements of some items, in the order of their signature.
 *
 * Structs may be nested to any depth, so the walk keeps a stack of its own and does not recurse. */
#pragma once

#include "type/type.h"

/* Gets `count` consecutive elements of a predefined type that is no pair. Returns whether to go on. */
typedef bool elements_visitor(void *state, const struct type *scalar, int64_t count);

/* Fails only for lack of memory, and then before the first visit. */
int elements_walk(const struct type *type, int64_t count, elements_visitor *visit, void *state);
