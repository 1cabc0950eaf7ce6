/* Weft's own driver for TCP, which needs only libc. Two processes that talk have one connection, made on
 * first use. record.h has its format. All of this is under the network's lock.
 *
 * Sockets never block, and are watched by one epoll set that reports only changes. So a connection stays in
 * `readable` until a read has emptied it, and is full until the set says that it has room. */
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include "transport/net/state.h"
#include "transport/tcp/record.h"

enum connection_state {
    CONNECTION_DIALLING,   /* made by this process, whose handshake has yet to leave */
    CONNECTION_OFFERED,    /* that has left, and the peer's has yet to come */
    CONNECTION_ANONYMOUS,  /* accepted from anybody */
    CONNECTION_UNANSWERED, /* it has proved the secret, but this process does not know the other job's yet */
    CONNECTION_OPEN,
};

struct connection {
    int fd;
    enum connection_state state;
    struct route *route;   /* NULL while it is anonymous */
    struct list anonymous; /* in tcp.anonymous, or empty */
    struct wire_header handshake;
    uint32_t handshake_bytes; /* of the peer's, so far */

    /* Sending. */
    struct list queue;  /* operations, of which the first may have left in part */
    struct list unsent; /* in tcp.unsent or tcp.held, or empty */
    int64_t queued_bytes;
    uint64_t polls_at_send; /* `tcp.polls` at its last cell */
    bool is_full;

    /* Receiving. */
    struct list readable; /* in tcp.readable, or empty */
    struct list expected; /* tagged receives */
    struct {
        struct operation *operation; /* NULL between records */
        char *at;
        size_t left, total;
    } filling;
    char *spill; /* on the heap: bytes that have been read and not used yet, or NULL */
    size_t spill_bytes;
    bool awaits_payload; /* the last record was the frame of an eager payload, which has `payload_tag` */
    uint64_t payload_tag;
    bool is_paused; /* the spill starts with that payload, which has no receive yet */
    bool has_hung_up;
};

/* A read takes this much at most. More would be copied once more, if it belongs to a large message. */
enum { TCP_INPUT_ROOM = 16 * KIB + 512 };

struct tcp {
    int listener, events, timer; /* descriptors, or -1 */
    struct sockaddr_storage address;
    socklen_t address_bytes;
    struct table connections; /* by descriptor plus one */
    struct list anonymous;    /* oldest first */
    int anonymous_count, full_count;
    struct list unsent, held, readable;
    struct list
        abandoned; /* tagged receives whose connection has ended; their owners may still cancel them */
    uint64_t polls;
    int64_t last_asking; /* of the epoll set */

    /* The connection that the last `streak` reads have all come from. */
    struct connection *busiest;
    int streak;
    struct connection *unwatched; /* see driver.c */

    /* See gather.c. */
    int64_t last_send, held_since;
    int penalty, sends_to_skip;

    char input[TCP_INPUT_ROOM];
};

extern INTERNAL struct tcp tcp;

static inline struct connection *connection_find(int fd) {
    return table_find(&tcp.connections, (uint64_t)fd + 1);
}

/* For the links that are empty while they are in no list. */
static inline void link_leave(struct list *link) {
    list_remove(link);
    list_init(link);
}

static inline void connection_note_readable(struct connection *connection) {
    if (list_is_empty(&connection->readable)) list_append(&tcp.readable, &connection->readable);
}

/* ---- listener.c ---- */

int listener_open(const struct fi_info *offer);
void listener_accept(void);

/* Frees a descriptor, if an anonymous connection has one. */
bool listener_drop_oldest(void);

/* ---- connection.c ---- */

/* For a socket that is about to connect or listen. */
void socket_avoid_pacing(int fd);

/* Takes over the socket. Ends the job if it cannot. */
struct connection *connection_create(int fd, enum connection_state state, struct route *route);

/* Adds it to the epoll set, which then reports its present state too. Ends the job if it cannot. */
void connection_watch(struct connection *connection);

/* Frees it. `error` is why an open one has ended, or 0 if that is nobody's fault. */
void connection_close(struct connection *connection, int error);

bool connection_open_route(struct route *route);

/* For one that is not open, when its socket has changed. May close it. */
void connection_shake_hands(struct connection *connection);

/* ---- send.c ---- */

int send_post(struct operation *operation);
void send_push_unsent(void);
void send_note_room(struct connection *connection);
void send_discard(struct connection *connection, int error);

/* ---- gather.c ---- */

void gather_offer(struct route *route, int64_t now);
void gather_expire(void);

/* The program has polled, so its burst is over. */
void gather_end(void);

/* ---- receive.c ---- */

int receive_post(struct operation *operation);

/* Reads once. Returns whether anything happened. May close the connection. */
bool receive_read(struct connection *connection);
