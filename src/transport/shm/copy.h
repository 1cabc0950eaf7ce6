/* Copying to and from memory that another core has just written, or is about to read. */
#pragma once

#include "transport/cell.h"

/* A message of this size would only push itself out of all caches. */
enum { BEYOND_ALL_CACHES = 16 * MIB };

void copy_shared_prepare(void);
void copy_shared(char *to, const char *from, int64_t bytes, enum stores stores);

static inline void copy_non_temporal(void *to, const void *from, int64_t bytes) {
    copy_shared(to, from, bytes, STORES_NON_TEMPORAL);
}

/* Into the second-level cache, which can await more lines at once than the first. */
static inline void line_fetch_soon(const char *line) { __builtin_prefetch(line, 0, 2); }

/* Copies out what another process has just written, as part of a message of `total` bytes. It beats memcpy
 * from this size on. */
enum { FETCHED_LEAST_BYTES = 4 * KIB };
void copy_arrived(char *to, const char *from, int64_t bytes, int64_t total);

/* For data that has been read, and that another core will write next. AMD's cores hand over a line that they
 * have written several times faster than one that they have only read, so this writes a byte of each. */
static inline void lines_give_up(char *data, uint32_t lines) {
    if (!cpu_migrates_written_lines()) return;
    for (uint32_t line = 0; line < lines; line++) ((volatile char *)data)[(size_t)line * CACHE_LINE] = 0;
}

/* For a buffer that came with more lines than it will carry back. The rest would stay in this core's cache,
 * and slow down whoever next fills the buffer further. */
static inline void lines_give_up_beyond(char *data, uint32_t wanted, uint32_t brought) {
    if (brought > wanted) lines_give_up(data + (size_t)wanted * CACHE_LINE, brought - wanted);
}

/* Does copy_arrived and lines_give_up in one pass. Returns false, having done nothing, where that is no gain.
 */
bool copy_and_give_up(char *to, char *from, int64_t bytes, int64_t total);
