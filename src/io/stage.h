/* The stage: shared memory in which the ranks put together, or take apart, a stretch of a file.
 *
 * It has two sheets, so that one round's can be filled while the last one's is emptied. A sheet has a mark
 * for each byte, which says that some rank has put data there; only marked bytes go to the file. Between
 * accesses no mark is set. */
#pragma once

#include "transport/shm/region.h"
#include "type/type.h"

enum {
    STAGE_GRAIN = 64, /* the marks of so many bytes are one word */
    STAGE_LARGEST_ROUND = 32 * MIB,
};

struct stage {
    struct region_address address;
    char *memory; /* NULL until an access needs it */
    int64_t room; /* of each sheet */
    bool is_created_here;
};

struct sheet {
    char *bytes;
    _Atomic uint64_t *marks;
};

/* One rank creates the memory, and all of them attach to it. `room` is a multiple of STAGE_GRAIN. */
int stage_create(struct stage *stage, int64_t room);
int stage_attach(struct stage *stage, const struct region_address *address, int64_t room);
void stage_drop(struct stage *stage);

struct sheet stage_sheet(const struct stage *stage, int64_t round);

/* The sheet holds the offsets [start, end). These take ascending runs, none of which begins before `start`,
 * and move what lies before `end` from or to consecutive memory. They return how many bytes that was. */
int64_t sheet_put(struct sheet sheet, int64_t start, int64_t end, const struct run *runs, int count,
                  const char *memory);
int64_t sheet_take(struct sheet sheet, int64_t start, int64_t end, const struct run *runs, int count,
                   char *memory);

/* The first marked run among the sheet's bytes [from, to); it is empty if there is none. `to` is a multiple
 * of STAGE_GRAIN, and so is `from` for sheet_clear. */
struct run sheet_next_marked(struct sheet sheet, int64_t from, int64_t to);
void sheet_clear(struct sheet sheet, int64_t from, int64_t to);
