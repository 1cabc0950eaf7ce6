/* A driver moves the network's frames and tagged data. There are two: libfabric (../ofi) and Weft's own TCP
 * (../tcp). Routes, credits and keepalives are the same for both.
 *
 * All of these run under the network's lock. Errors are negative numbers, which for both drivers are those of
 * errno where there is one. An operation that a driver has accepted is the driver's, until it ends that with
 * incoming_complete or incoming_fail. */
#pragma once

#include "transport/net/choice.h"

struct operation;
struct remote_key;
struct route;

/* What `open` tells. Its limits are in a range where arithmetic on them is safe. */
struct driver_traits {
    size_t address_bytes;
    int wait_fd;         /* becomes readable when a poll has something to do; -1 if there is none */
    int timer_fd;        /* becomes readable at `net.hold_deadline`; -1 if the driver never holds frames */
    bool is_tcp;         /* its addresses are those of listening TCP sockets */
    bool must_stay_open; /* closing it may crash, so that is left to the kernel */

    int64_t longest_frame, longest_part; /* the second of tagged data */
    uint64_t tag_mask;
    int most_tagged;       /* operations at once; 0 if all data must go in frames */
    int most_eager_tagged; /* with as many under way, a payload waits for its receive */

    bool has_rdma;        /* it can `expose`, and `post` reads and writes */
    int64_t most_exposed; /* bytes of the program's that may be registered at once */
};

struct driver {
    /* Starts to listen, and writes the address. Returns an MPI error, which it has explained. */
    int (*open)(struct fi_info *offer, struct driver_traits *traits, char *address, size_t room);

    /* The first fails all operations, and afterwards touches no buffer. Regions are closed between the two.
     * Both must cope with an `open` that has failed. */
    void (*stop)(void);
    void (*close)(void);

    /* May be NULL. */
    int (*add_address)(struct route *route, const char *address, size_t bytes);

    /* Sets about connecting, and is called again until it says that the route can take operations. */
    bool (*connect)(struct route *route);

    /* Accepts a frame to send, or the present part of some tagged data. -EAGAIN means "try again later". */
    int (*post)(struct operation *operation);

    /* For a tagged receive, which then fails unless it has completed. */
    void (*cancel)(struct operation *operation);

    /* The peer is gone. */
    void (*give_up)(struct route *route);

    /* Returns whether anything happened. */
    bool (*poll)(int64_t now, bool in_background);

    /* 0 if it is safe to sleep on `wait_fd`, -EAGAIN if it must be polled first, or another error. */
    int (*try_wait)(void);

    const char *(*strerror)(int error);

    /* ---- May be NULL, by groups ---- */

    /* For a driver whose memory must be registered; they set and clear the operation's `region`. */
    int (*register_memory)(struct operation *operation, void *memory, size_t bytes, uint64_t access);
    void (*unregister_memory)(struct operation *operation);

    /* As in transport.h. It sets the operation's `region`, and `unregister_memory` ends it. */
    int (*expose)(struct operation *operation, void *memory, size_t bytes, bool is_window,
                  struct remote_key *key);

    /* Whether the next poll has something to read that `wait_fd` does not show. */
    bool (*has_input)(void);

    /* For one that only queues what is posted, and sets `net.must_push`. `push` is then called before the
     * lock is released. `gather` follows the posting of a cell, and may hold that back until the next `poll`
     * or `end_burst`, or at most until `expire` is called at `net.hold_deadline`. */
    void (*push)(void);
    void (*gather)(struct route *route, int64_t now);
    void (*end_burst)(void);
    void (*expire)(void);
};

extern const struct driver ofi_driver, tcp_driver;
