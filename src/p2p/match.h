/* Queues of posted receives and of unexpected messages, searched in MPI's order.
 *
 * A search walks the queue from its oldest entry, which nearly always ends at once. Only entries that a long
 * walk passes over are put in a hash index, so short queues pay nothing and long ones O(1) for each entry. */
#pragma once

#include "abi/abi.h"
#include "base/list.h"

/* In a receive, the source and the tag may be wildcards. */
struct envelope {
    uint64_t context;
    int32_t source, tag;
};

/* The forms of a receive: with neither wildcard, with either, or with both. */
enum { MATCH_ANY_SOURCE = 1, MATCH_ANY_TAG = 2, MATCH_FORMS = 4 };

struct match_entry {
    struct envelope envelope;
    struct list order;
    uint64_t age;
    struct list indexed; /* a posted receive is indexed once; next is NULL until then */
};
