/* An active-message mailbox, in which origins on the same node leave requests to read or change a process's
 * private memory, one request at a time. If the owner is waiting in an MPI call, it finds the request by
 * itself in a fraction of a microsecond. Otherwise the origin wakes the owner's progress thread.
 *
 * Serving a request touches none of the library's state, and needs neither its locks nor any other rank. So
 * an origin waits for one as for a system call: it keeps the main lock, and deadlock detection never counts
 * it as blocked. */
#pragma once

#include "rma/rma.h"
#include "rma/series.h"
#include "transport/shm/shm.h"

enum { MAILBOX_SERIES = KIB, MAILBOX_BYTES = 96 * KIB };

enum mailbox_action {
    MAILBOX_READ,
    MAILBOX_WRITE,
    MAILBOX_UPDATE, /* of one run; the data is the operand, then any value to compare with, then any result */
};

/* A small request and its data share the cache line of the mailbox's state. */
struct mailbox_request {
    uintptr_t base;
    int32_t bytes;
    int16_t series_count; /* 0 for one run at `base` */
    uint8_t action;
    uint8_t reduction, element; /* an op's and a basic type's number */
    bool compares, fetches;
    uint8_t half; /* 1 if its data and series start in the middle of theirs */
};

struct am_mailbox {
    _Alignas(CACHE_PAIR) _Atomic uint32_t origin_lock; /* a mutex for origins */
    _Alignas(CACHE_PAIR) _Atomic uint32_t
        server;                 /* a mutex for the owner, its progress thread, and an origin that withdraws */
    _Atomic uint32_t summonses; /* counts the origins that have woken the progress thread */
    _Alignas(CACHE_PAIR) _Atomic uint32_t looks; /* changes whenever the owner looks at the mailbox */
    atomic_bool nudged;                          /* asks the owner to stay awake */
    _Atomic uint32_t gpu_failures;               /* counts the requests that the owner's GPU has failed */
    _Atomic int32_t gpu_result;                  /* the driver's error for the last of them */
    _Alignas(CACHE_PAIR) struct series series[MAILBOX_SERIES];
    _Alignas(CACHE_PAIR) _Atomic uint32_t state;
    struct mailbox_request request;
    char data[MAILBOX_BYTES];
};

static inline char *mailbox_data(struct am_mailbox *mailbox, int half) {
    return &mailbox->data[half ? MAILBOX_BYTES / 2 : 0];
}
static inline struct series *mailbox_series(struct am_mailbox *mailbox, int half) {
    return &mailbox->series[half ? MAILBOX_SERIES / 2 : 0];
}

/* ---- The owner ---- */

/* Each window with private memory brackets its life with these. The first one has the progress thread serve
 * the mailbox. */
int mailbox_open(struct region_address *address);
void mailbox_close(void);

/* Ends that service. */
void mailbox_finish(void);

/* ---- Origins ---- */

/* Another process's mailbox, as this one knows it. All the windows that need it share one. */
struct mailbox_client {
    struct am_mailbox *mailbox;
    bool was_prompt; /* the owner itself served the last request */
    uint32_t looks;  /* when last seen */
    int32_t spins;   /* for how long to watch for the last request to be served */
    uint32_t pipelines;
    enum stores stores;
    int64_t pipeline_costs[2]; /* nanoseconds for a MiB, by the kind of stores, when last tried */
    struct region_address region;
    int references;
    struct list link;
};

/* The first gives a reference, and the second takes one or NULL. */
int mailbox_connect(const struct region_address *address, struct mailbox_client **client);
void mailbox_disconnect(struct mailbox_client *client);

/* Whether the owner seems to be waiting in an MPI call now. */
bool mailbox_has_waiting_owner(struct mailbox_client *client);

/* The request, the series and the data belong to an origin between these two calls. */
void mailbox_lock(struct am_mailbox *mailbox);
void mailbox_unlock(struct am_mailbox *mailbox);

enum mailbox_outcome {
    MAILBOX_SERVED,
    MAILBOX_WITHDRAWN,
    MAILBOX_REFUSED /* the owner has left MPI for good, or died */
};

/* Posts the request and waits until it is served. An origin that `has_alternative` withdraws it rather than
 * wake the progress thread. */
enum mailbox_outcome mailbox_call(struct mailbox_client *client, bool has_alternative);

/* The same in two steps. The first returns false if the request is refused. */
bool mailbox_post(struct mailbox_client *client);
enum mailbox_outcome mailbox_await(struct mailbox_client *client, bool has_alternative);
