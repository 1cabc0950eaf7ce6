/* The collective buffer of two-phase I/O: shared memory in which the ranks put together, or take apart, a
 * range of a file.
 *
 * It has two halves, so that one round's can be filled while the last round's is emptied. A half has a mark
 * for each byte, which says that some rank has put data there; only marked bytes go to the file. Between
 * accesses no mark is set. */
#pragma once

#include "transport/shm/region.h"
#include "type/type.h"

enum {
    COLLECTIVE_BUFFER_GRAIN = 64, /* the marks of so many bytes are one word */
    COLLECTIVE_BUFFER_LARGEST_ROUND = 32 * MIB,
};

struct collective_buffer {
    struct region_address address;
    char *memory; /* NULL until an access needs it */
    int64_t room; /* of each buffer half */
    bool is_created_here;
};

struct buffer_half {
    char *bytes;
    _Atomic uint64_t *marks;
};

/* One rank creates the memory, and all of them attach to it. `room` is a multiple of
 * COLLECTIVE_BUFFER_GRAIN. */
int collective_buffer_create(struct collective_buffer *buffer, int64_t room);
int collective_buffer_attach(struct collective_buffer *buffer, const struct region_address *address,
                             int64_t room);
void collective_buffer_drop(struct collective_buffer *buffer);

struct buffer_half collective_buffer_half(const struct collective_buffer *buffer, int64_t round);

/* The buffer half holds the offsets [start, end). These take ascending runs, none of which begins before
 * `start`, and move what lies before `end` from or to consecutive memory. They return how many bytes that
 * was. */
int64_t buffer_half_put(struct buffer_half half, int64_t start, int64_t end, const struct run *runs,
                        int count, const char *memory);
int64_t buffer_half_take(struct buffer_half half, int64_t start, int64_t end, const struct run *runs,
                         int count, char *memory);

/* The first marked run among the buffer half's bytes [from, to); it is empty if there is none. `to` is a
 * multiple of COLLECTIVE_BUFFER_GRAIN, and so is `from` for buffer_half_clear. */
struct run buffer_half_next_marked(struct buffer_half half, int64_t from, int64_t to);
void buffer_half_clear(struct buffer_half half, int64_t from, int64_t to);
