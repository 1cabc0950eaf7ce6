/* Requests: operations that finish later. Sends and receives are one class; collectives, files and the
 * program's generalised requests bring their own.
 *
 * An active request holds a reference to itself, so whoever started it may let go at any time. */
#pragma once

#include "core/match.h"
#include "core/progress.h"
#include "core/team.h"
#include "type/type.h"

struct request;

/* Any member but `describe` may be NULL. */
struct request_class {
    wait_describer *describe;                                   /* its subject is the request */
    int (*start)(struct request *request);                      /* only persistent requests have this */
    int (*cancel)(struct request *request);                     /* without it, cancelling is an error */
    int (*report)(struct request *request, MPI_Status *status); /* replaces the outcome below */
    int (*let_go)(struct request *request);                     /* the program has given up its handle */
    void (*destroy)(struct request *request);                   /* frees `state` */
};

enum request_phase { REQUEST_INACTIVE, REQUEST_ACTIVE, REQUEST_COMPLETE };

/* SEND_COPIED is the standard send of the copy that a buffered one makes. */
enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS, SEND_BUFFERED, SEND_COPIED };

/* Takes the packed bytes [offset, offset + bytes) of a message in place of buffer_unpack. The pieces come in
 * order, and all but the last are multiples of 64 bytes. It must not release the lock. */
typedef void receive_sink(void *state, int64_t offset, int64_t bytes, const void *packed);

/* A message too large to send unasked, at either end. */
struct rendezvous {
    uint32_t partner; /* the other end's id */
    uint8_t method;
    bool covers_all;  /* the sender has been asked for every byte, so it needs no word of the end */
    int64_t from, to; /* the bytes that the sender has been asked for, and not yet delivered */
    int64_t missing;  /* this many bytes at the start are still to be asked for */
    union {
        char *remote;              /* the other end's data, if that is dense */
        struct shipment *shipment; /* of a receive whose carrier expects the data as a cargo */
    };
    uint64_t token;
    int64_t began; /* 0 if the time taken says nothing of the method */
    struct tuner *tuner;
};

/* A send or a receive. Private to src/p2p. */
struct transfer {
    struct buffer data;
    struct team *team;
    int rank, tag; /* as the caller gave them */
    uint8_t mode, step;
    bool is_unbuffered; /* a send that an auditor wants announced */
    uint32_t serial;    /* tells this process's messages apart, for cancelling */
    uint32_t id;        /* by which the other end refers to it, or 0 */
    uint32_t stamp;     /* what an auditor says of a send's datatype, or 0 */
    struct peer *peer;
    int64_t total, moved; /* the message's bytes */
    receive_sink *sink;
    struct list under_way; /* in its team's list; next is NULL otherwise */
    union {
        struct match_entry posted;
        struct {
            struct list queued;
            struct rendezvous rendezvous;
        };
    };
};

struct request {
    struct object object;
    const struct request_class *class;
    struct object *owner; /* a reference, or NULL; errors go to its handler */
    struct task *waiter;
    enum request_phase phase;

    /* The outcome. */
    bool cancelled;
    bool being_cancelled; /* holds up completion until the other end has answered */
    int error, source, tag;
    int64_t bytes;
    char *error_detail;

    void *state; /* the class's own */
    struct transfer transfer;
};

/* A request with one reference for the caller and an empty outcome. It is active unless the class has
 * `start`. */
int request_create(const struct request_class *class, struct object *owner, void *state,
                   struct request **request);

/* Ends an active request. If `error` is not 0, the request keeps the explanation that fail() just gave. */
void request_complete(struct request *request, int error);

static inline bool request_is_pending(const struct request *request) {
    return request->phase == REQUEST_ACTIVE;
}

/* Waits for a request, gives its status (or NULL) and error, and releases the caller's reference. */
int request_wait(struct request *request, MPI_Status *status);

/* The task is scheduled when the last request that it awaits completes; then request_wait returns at once.
 * Does nothing if the request has completed already. */
static inline void task_await(struct task *task, struct request *request) {
    if (!request_is_pending(request)) return;
    request->waiter = task;
    task->awaited++;
}

/* For a handle that has been checked; NULL for MPI_REQUEST_NULL. */
static inline struct request *request_of(MPI_Request handle) {
    return handle_find(HANDLE_REQUEST, HANDLE_BITS(handle));
}
