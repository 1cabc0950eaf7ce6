/* Requests: operations that finish later. Sends and receives are one class; collectives, files and the
 * program's generalised requests bring their own.
 *
 * A request belongs to a VCI, which is that of its communicator if it has one. An active request holds a
 * reference to itself, so whoever started it may let go at any time. */
#pragma once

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

    /* After a death: MPIX_ERR_PROC_FAILED_PENDING if a wait for it must return although it is active, or 0.
     */
    int (*hindrance)(const struct request *request);
};

/* Two classes of src/p2p are so common that completing them has a path of its own. */
enum request_shortcut {
    SHORTCUT_NONE,
    SHORTCUT_SENT,    /* it holds nothing but its owner */
    SHORTCUT_RECEIVE, /* it holds its datatype too */
};

enum request_phase { REQUEST_INACTIVE, REQUEST_ACTIVE, REQUEST_COMPLETE };

/* ---- The part that only src/p2p uses ---- */

/* SEND_COPIED is the standard send of the copy that a buffered one makes. */
enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS, SEND_BUFFERED, SEND_COPIED };

/* Takes the packed bytes [offset, offset + bytes) of a message in place of buffer_unpack. The pieces come in
 * order, and all but the last are multiples of 64 bytes. It must not release the lock. */
typedef void receive_sink(void *state, int64_t offset, int64_t bytes, const void *packed);

/* A message that is not sent eagerly, at either end; see p2p/proto/rendezvous.c. */
struct rendezvous {
    uint32_t partner; /* the other end's id */
    uint8_t protocol; /* an enum protocol */
    bool covers_all;  /* the sender has been asked for every byte, so it needs no FIN */
    int64_t from, to; /* the bytes that the sender has been asked for, and not yet delivered */
    int64_t missing;  /* this many bytes at the start are still to be asked for */
    union {
        char *remote;                       /* the other end's data, if that is contiguous */
        struct zero_copy_operation *posted; /* of a receive that uses tagged zero-copy */
        struct exposed_memory *exposed;     /* of a send whose RTS has had no answer, or NULL */
    };
    uint64_t token;
    int64_t began; /* 0 if the time taken says nothing of the protocol */
    struct tuner *tuner;
};

/* A send or a receive. */
struct transfer {
    struct buffer data;
    struct team *team;
    int rank, tag;       /* as the caller gave them */
    uint8_t mode, state; /* an enum send_mode, and an enum transfer_state */
    bool is_unbuffered;  /* --check wants this send to wait for its receive */
    uint32_t serial;     /* tells this VCI's messages apart, for cancelling */
    uint32_t id;         /* by which the other end refers to it, or 0 */
    uint32_t type_hash;  /* what --check says of a send's datatype, or 0 */
    struct peer *peer;
    int64_t total, moved; /* the message's bytes */
    receive_sink *sink;
    union {
        struct match_entry posted;
        struct {
            struct list queued;
            struct rendezvous rendezvous;
        };
    };
    struct list under_way; /* in its team's list; next is NULL otherwise */
};

/* ---- Requests ---- */

struct request {
    struct object object;
    const struct request_class *class;
    struct vci *vci;
    struct object *owner; /* a reference, or NULL; errors go to its handler */
    struct task *waiter;
    uint8_t phase;    /* an enum request_phase */
    uint8_t shortcut; /* an enum request_shortcut; whoever changes the class clears it */

    /* The outcome. */
    bool cancelled;
    bool being_cancelled; /* holds up completion until the other end has answered */
    int error, source, tag;
    int64_t bytes;
    char *error_detail;

    void *state; /* the class's own */
    struct transfer transfer;
    struct memory_use
        memory_use; /* of the program's buffers, if those may be on a GPU; see entry/buffers.h */
};

/* A request of its owner's VCI, with one reference for the caller and an empty outcome. It is active unless
 * the class has `start`. The owner may be NULL. */
int request_create(const struct request_class *class, struct object *owner, void *state,
                   struct request **request);

/* Ends an active request. If `error` is not 0, the request keeps the explanation that fail() just gave. */
void request_complete(struct request *request, int error);

static inline bool request_is_pending(const struct request *request) {
    return request->phase == REQUEST_ACTIVE;
}

/* Waits for a request, gives its status (or NULL) and error, and releases the caller's reference. */
int request_wait(struct request *request, MPI_Status *status);

/* The two halves of that. The first continues a wait that may have begun earlier. */
int request_await(struct request *request, struct wait *wait);
int request_report(struct request *request, MPI_Status *status);

/* As the `is_over` of a wait. */
bool request_has_ended(const void *request);

/* The task is scheduled when the last request that it awaits completes; then request_wait returns at once.
 * They must all be of one VCI. Does nothing if the request has completed already. */
static inline void task_await(struct task *task, struct request *request) {
    if (!request_is_pending(request)) return;
    request->waiter = task;
    task->awaited++;
}

/* For a handle that has been checked; NULL for MPI_REQUEST_NULL. */
static inline struct request *request_of(MPI_Request handle) {
    return handle_find(HANDLE_REQUEST, handle_decode_request(handle));
}

/* Sends an error to the handler of the request's owner, and returns it. */
static inline int request_blame(const struct request *request, int error) {
    if (unlikely(error) && request->owner) error_blame(request->owner);
    return error;
}

static inline bool error_is_fault(int error) {
    return error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED;
}

static inline void status_fill(MPI_Status *status, int source, int tag, int64_t bytes, bool cancelled) {
    if (!status) return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    status_set_outcome(status, bytes, cancelled);
}

/* ---- The steps of a request's life, inline for sends and receives ----
 * A VCI's pool keeps the memory and the handle's slot of a request that has ended, for the next one. */

enum { MOST_FREE_REQUESTS = 8192 };

struct request *request_allocate_new(struct vci *vci);
void request_recycle(struct request *request);
void requests_free_pool(struct vci *vci);

/* The request is inactive. Returns NULL when memory has run out. */
static inline struct request *request_allocate(struct vci *vci, const struct request_class *class,
                                               struct object *owner) {
    vci_assert_held(vci);
    struct request *request = vci->free_requests;
    if (likely(request)) {
        vci->free_requests = request->state;
        vci->free_request_count--;
    } else if (!(request = request_allocate_new(vci))) {
        return NULL;
    }
    request->object.references = 1;
    request->class = class;
    request->owner = owner_retain(owner);
    request->phase = REQUEST_INACTIVE;
    request->shortcut = SHORTCUT_NONE;
    return request;
}

static inline void request_clear_outcome(struct request *request) {
    request->cancelled = false;
    request->error = MPI_SUCCESS;
    request->source = MPI_ANY_SOURCE;
    request->tag = MPI_ANY_TAG;
    request->bytes = 0;
}

static inline void request_activate(struct request *request) {
    ASSERT(!request_is_pending(request));
    request_clear_outcome(request);
    request->phase = REQUEST_ACTIVE;
    request->object.references++;
}

static inline void request_return_to_pool(struct request *request) {
    struct vci *vci = request->vci;
    request->object.handle = handle_successor(request->object.handle);
    request->state = vci->free_requests;
    vci->free_requests = request;
    vci->free_request_count++;
}

/* As object_release, but through the pool. */
static inline void request_release(struct request *request) {
    vci_assert_held(request->vci);
    if (--request->object.references == 0) request_recycle(request);
}

static inline void request_succeed(struct request *request) {
    struct vci *vci = request->vci;
    ASSERT(request_is_pending(request));
    request->phase = REQUEST_COMPLETE;
    vci->completions++;
    struct task *waiter = request->waiter;
    if (unlikely(waiter)) {
        request->waiter = NULL;
        if (--waiter->awaited == 0) task_schedule(vci, waiter);
    }
    vci_notify(vci);
    request_release(request);
}
