/* The memory monitor, which learns from the kernel when the pages at an address are exchanged for others.
 * It sees system calls however they are made, and hooks nothing. All of these need the network's lock. */
#pragma once

#include <unistd.h>

#include "base/base.h"

struct address_range {
    uintptr_t start, end;
};

static inline bool ranges_meet(struct address_range one, struct address_range other) {
    return one.start < other.end && other.start < one.end;
}

static inline struct address_range range_in_pages(struct address_range range) {
    uintptr_t page = (uintptr_t)getpagesize();
    return (struct address_range){range.start & -page, (range.end + page - 1) & -page};
}

typedef void change_handler(struct address_range changed);

/* Whether the kernel has no way to exchange pages without telling the monitor. */
bool monitor_sees_all(void);

/* Starts to watch whole pages, and returns whether it can. It cannot watch what is shared or backed by a
 * file, since that changes with no call of this process's. What it has not watched until now counts as
 * changed. */
bool monitor_watch(struct address_range pages, change_handler *handler);

/* Pages are the same as when monitor_watch accepted them if the first of these says true, and the second,
 * which must come after it, has never reported them. */
bool monitor_is_watching(struct address_range pages);
void monitor_report(change_handler *handler);
