#include "base/ranges.h"

#include <search.h>

struct range {
    uint64_t first, last;
};

/* Ranges that overlap are equal. */
static int compare(const void *a, const void *b) {
    const struct range *left = a, *right = b;
    return (left->first > right->last) - (left->last < right->first);
}

static struct range *range_of(const struct ranges *ranges, uint64_t number) {
    struct range **found = tfind(&(struct range){number, number}, &ranges->tree, compare);
    return found ? *found : NULL;
}

bool ranges_contain(const struct ranges *ranges, uint64_t number) { return range_of(ranges, number); }

bool ranges_add(struct ranges *ranges, uint64_t number) {
    if (ranges_contain(ranges, number)) return true;
    struct range *below = range_of(ranges, number - 1), *above = range_of(ranges, number + 1);
    if (below && above) {
        tdelete(above, &ranges->tree, compare);
        below->last = above->last;
        free(above);
    } else if (below) {
        below->last = number;
    } else if (above) {
        above->first = number;
    } else {
        struct range *alone = malloc(sizeof *alone);
        if (alone) *alone = (struct range){number, number};
        if (alone && tsearch(alone, &ranges->tree, compare)) return true;
        free(alone);
        return false;
    }
    return true;
}

void ranges_clear(struct ranges *ranges) {
    tdestroy(ranges->tree, free);
    ranges->tree = NULL;
}
