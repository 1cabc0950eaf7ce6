/* A desk is where origins leave orders to read or change a process's private memory, one order at a time.
 *
 * If the owner is waiting in an MPI call, it finds the order by itself in a fraction of a microsecond.
 * Otherwise the origin wakes the owner's progress thread. Serving touches none of the library's state and
 * needs neither its locks nor any other rank. So an origin waits for an order as for a system call, keeping
 * the main lock, and is never taken for a rank that cannot continue. */
#pragma once

#include "rma/rma.h"
#include "rma/series.h"
#include "transport/shm/shm.h"

enum { DESK_SERIES = KIB, DESK_BYTES = 96 * KIB };

enum order_action {
    ORDER_READ,
    ORDER_WRITE,
    ORDER_UPDATE, /* of one run; the data is the operand, then any value to compare with, then any result */
};

/* A small order and its data share the cache line of the desk's state. */
struct order {
    uintptr_t base;
    int32_t bytes;
    int16_t series_count; /* 0 for one run at `base` */
    uint8_t action;
    uint8_t reduction, element; /* an op's and a basic type's number */
    bool compares, fetches;
    uint8_t half; /* 1 if its data and series start in the middle of theirs */
};

struct desk {
    _Alignas(CACHE_PAIR) _Atomic uint32_t seat; /* a mutex for origins */
    _Alignas(CACHE_PAIR) _Atomic uint32_t
        server;                 /* a mutex for the owner, its progress thread, and an origin that withdraws */
    _Atomic uint32_t summonses; /* counts the origins that have woken the progress thread */
    _Alignas(CACHE_PAIR) _Atomic uint32_t looks; /* changes whenever the owner looks at the desk */
    atomic_bool nudged;                          /* asks the owner to stay awake */
    _Alignas(CACHE_PAIR) struct series series[DESK_SERIES];
    _Alignas(CACHE_PAIR) _Atomic uint32_t state;
    struct order order;
    char data[DESK_BYTES];
};

static inline char *desk_data(struct desk *desk, int half) { return &desk->data[half ? DESK_BYTES / 2 : 0]; }
static inline struct series *desk_series(struct desk *desk, int half) {
    return &desk->series[half ? DESK_SERIES / 2 : 0];
}

/* ---- The owner ---- */

/* Each window with private memory brackets its life with these. The first one has the progress thread serve
 * the desk. */
int desk_open(struct region_address *address);
void desk_close(void);

/* Ends that service. */
void desk_finish(void);

/* ---- Origins ---- */

/* Another process's desk, as this one knows it. All the windows that need it share one. */
struct visit {
    struct desk *desk;
    bool was_prompt; /* the owner itself served the last order */
    uint32_t looks;  /* when last seen */
    int32_t spins;   /* that the last order is worth */
    uint32_t streams;
    enum stores stores;
    int64_t stream_costs[2]; /* nanoseconds for a MiB, by the kind of stores, when last tried */
    struct region_address region;
    int references;
    struct list link;
};

/* The first gives a reference, and the second takes one or NULL. */
int visit_find(const struct region_address *address, struct visit **visit);
void visit_release(struct visit *visit);

/* Whether the owner seems to be waiting in an MPI call now. */
bool visit_finds_owner(struct visit *visit);

/* The order, the series and the data belong to an origin between these two calls. */
void desk_sit(struct desk *desk);
void desk_leave(struct desk *desk);

enum order_outcome {
    ORDER_SERVED,
    ORDER_WITHDRAWN,
    ORDER_REFUSED /* the owner has left MPI for good, or died */
};

/* Has the order served. An origin that `has_other_way` takes it back rather than wake the progress thread. */
enum order_outcome visit_order(struct visit *visit, bool has_other_way);

/* The same in two steps. The first returns false if the order is refused. */
bool visit_place_order(struct visit *visit);
enum order_outcome visit_await_order(struct visit *visit, bool has_other_way);
