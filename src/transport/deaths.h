/* The deaths that this process has heard of, in one order: those in its own job, which its launcher writes
 * into the map, and under ULFM those in the jobs that it has met. Any thread may call these. */
#pragma once

#include "boot/boot.h"

extern INTERNAL atomic_int deaths_in_other_jobs;

static inline int deaths_count(void) { return boot.map->death_count + deaths_in_other_jobs; }

/* `index` is below a count that deaths_count has given. */
peer_id death_at(int index);
bool deaths_include(peer_id peer);

/* For a process of another job that has stopped for good. Returns whether that is news. */
bool deaths_add(peer_id peer);
void deaths_finish(void);
