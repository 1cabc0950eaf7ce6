/* A link to a peer that shares no memory with this process has a carrier, which moves its cells in the place
 * of the queues. The layers above send and take the same cells either way, and links through shared memory
 * pay nothing for the choice: a carried link has no ring, and its doorbell always wants ringing. */
#pragma once

#include "transport/shm/queue.h"

struct link;

/* Acts on a cell and its data, which last only for the call. It may send, but never waits or polls. */
typedef void cell_handler(const struct cell *cell, const char *data);

/* Dense data that goes without cells. Its owner is told during a poll when all has arrived or left. */
struct cargo {
    char *start;
    int64_t bytes;
    struct cargo_owner {
        void (*landed)(void *subject);
        void *subject;
    } owner;
};

struct shipment;

/* A link's cells arrive once each, and in order. Their `sender` names the link's peer, and their `stamp` is
 * how many bytes of data have come with them. */
struct carrier {
    /* Sets a new link's limits and `route`. Ends the job if it cannot. */
    void (*open)(struct link *link);

    /* Gives room for a cell and `bytes` of data, by setting the slot's `cell` and `data`. Returns false if
     * there is none now; this process's doorbell then rings when there may be. */
    bool (*claim)(struct link *link, int64_t bytes, struct slot *slot);

    /* Sends what the last claim gave, which has been filled in. No other claim comes between the two. */
    void (*send)(struct link *link);

    /* Hands over some of the cells that have arrived. Returns whether anything happened. */
    bool (*poll)(cell_handler *handle);

    /* A carrier has all of the rest, or none. The receiver expects a cargo and passes the tag to the sender,
     * who ships as many bytes. Either may refuse, with NULL or false; if the sender does, the receiver
     * withdraws. */
    struct shipment *(*expect)(struct link *link, const struct cargo *cargo, uint64_t *tag);
    bool (*ship)(struct link *link, const struct cargo *cargo, uint64_t tag);
    void (*withdraw)(struct shipment *shipment);

    /* These two save the round trip for the tag. `tow` claims a cell whose data is a cargo, or refuses. The
     * handler may first be shown that cell with NULL for its data, and call `steer` with the place for it. If
     * it does not, or that fails, the cell comes again with the data like any other. */
    bool (*tow)(struct link *link, const struct cargo *cargo, struct slot *slot);
    bool (*steer)(const struct cargo *cargo);
};
