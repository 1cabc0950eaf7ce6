/* The driver's operations, and polling. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "object/object.h"
#include "transport/tcp/tcp.h"

enum {
    EVENTS_PER_TURN = 64,
    /* Asking the epoll set first doubles the system calls of a message. So while one peer does all the
     * talking, polls only read from that one, and ask the set now and then: the longer that has lasted, the
     * more rarely. */
    STREAK_OF_BUSIEST = 4,
    ASKING_PERIOD_PER_READ = MICROSECOND / 2,
    LONGEST_ASKING_PERIOD = 32 * MICROSECOND,
    /* The kernel also spends time on each packet for a socket that is in the set. So after a long streak it
     * is taken out, and every poll reads from it. */
    STREAK_OF_UNWATCHED = 32,
};

struct tcp tcp;

static int open_driver(struct fi_info *offer, struct driver_traits *traits, char *address, size_t room) {
    tcp = (struct tcp){.listener = -1,
                       .events = epoll_create1(EPOLL_CLOEXEC),
                       .timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                       .anonymous = LIST_EMPTY(tcp.anonymous),
                       .unsent = LIST_EMPTY(tcp.unsent),
                       .abandoned = LIST_EMPTY(tcp.abandoned),
                       .held = LIST_EMPTY(tcp.held),
                       .readable = LIST_EMPTY(tcp.readable),
                       .polls = 1};
    if (tcp.events < 0 || tcp.timer < 0 ||
        epoll_ctl(tcp.events, EPOLL_CTL_ADD, tcp.timer, &(struct epoll_event){EPOLLIN, {.fd = tcp.timer}}) !=
            0)
        return fail(MPI_ERR_OTHER, "cannot watch the network: %s", strerror(errno));
    TRY(listener_open(offer));
    socklen_t bytes = (socklen_t)room;
    getsockname(tcp.listener, (void *)address, &bytes);
    *traits = (struct driver_traits){.address_bytes = tcp.address_bytes,
                                     .wait_fd = tcp.events,
                                     .timer_fd = tcp.timer,
                                     .is_tcp = true,
                                     .longest_frame = WIRE_LARGEST_FRAME,
                                     .longest_part = RECORD_LONGEST_DATA,
                                     .tag_mask = UINT64_MAX,
                                     .most_tagged = 1024, /* the receives of a connection are in a list */
                                     .most_eager_tagged = 1024};
    return MPI_SUCCESS;
}

static void stop(void) {
    struct connection *connection;
    for (uint32_t i = 0; (connection = table_next(&tcp.connections, &i)); i--)
        connection_close(connection, 0);
    table_clear(&tcp.connections);
    incoming_fail_all(&tcp.abandoned, 0);
    net.must_push = false;
}

static void close_driver(void) {
    const int descriptors[] = {tcp.listener, tcp.timer, tcp.events};
    for (size_t i = 0; i < LENGTH(descriptors); i++)
        if (descriptors[i] >= 0) close(descriptors[i]);
}

static int post(struct operation *operation) {
    if (!operation->route->connection) return -ECONNRESET;
    return operation->kind == RECEIVE_DATA ? receive_post(operation) : send_post(operation);
}

/* Its sender has refused, so none of its data should be on the way. */
static void cancel(struct operation *operation) {
    if (list_is_empty(&operation->link)) incoming_reject(NULL);
    list_remove(&operation->link);
    incoming_fail(operation, 0);
}

/* What the peer has sent before its end may still be read. */
static void give_up(struct route *route) {
    struct connection *connection = route->connection;
    if (connection && connection->state == CONNECTION_OPEN)
        send_discard(connection, 0);
    else if (connection)
        connection_close(connection, 0);
}

/* ---- Polling ---- */

/* Returns whether anything but a read has happened. An event may be about a connection that an earlier one
 * has closed. */
static bool take_event(const struct epoll_event *event) {
    struct connection *connection = connection_find(event->data.fd);
    if (event->data.fd == tcp.listener) listener_accept();
    if (event->data.fd == tcp.timer) gather_expire();
    if (!connection) return false;
    connection->has_hung_up |= (event->events & (EPOLLRDHUP | EPOLLHUP)) != 0;
    if (connection->state != CONNECTION_OPEN) {
        connection_shake_hands(connection);
        return false;
    }
    if (event->events & ~(uint32_t)EPOLLOUT && !connection->is_paused) connection_note_readable(connection);
    bool has_room = connection->is_full && event->events & (EPOLLOUT | EPOLLERR);
    if (has_room) send_note_room(connection);
    return has_room;
}

static bool take_events(void) {
    struct epoll_event events[EVENTS_PER_TURN];
    bool progressed = false;
    int count = epoll_wait(tcp.events, events, LENGTH(events), 0);
    for (int i = 0; i < count; i++) progressed |= take_event(&events[i]);
    return progressed;
}

/* The progress thread needs every socket in the set. While it stands by, it is sure to poll before it sleeps
 * there. */
static void choose_unwatched(struct connection *only_source) {
    if (tcp.unwatched && tcp.unwatched != only_source) {
        connection_watch(tcp.unwatched);
        tcp.unwatched = NULL;
        tcp.streak = (int)min64(tcp.streak, STREAK_OF_BUSIEST);
    } else if (only_source && !tcp.unwatched && tcp.streak >= STREAK_OF_UNWATCHED &&
               net.background.is_standing_by &&
               epoll_ctl(tcp.events, EPOLL_CTL_DEL, only_source->fd, NULL) == 0) {
        tcp.unwatched = only_source;
    }
}

static bool poll_sockets(int64_t now, bool in_background) {
    tcp.polls++;
    if (!in_background) gather_end();
    if (net.must_push) send_push_unsent();
    bool has_one_source = tcp.streak >= STREAK_OF_BUSIEST && !tcp.full_count && list_is_empty(&net.stalled);
    struct connection *only_source = has_one_source && !in_background ? tcp.busiest : NULL;
    choose_unwatched(only_source);
    int64_t period = min64((int64_t)tcp.streak * ASKING_PERIOD_PER_READ, LONGEST_ASKING_PERIOD);
    bool asks = !only_source || now - tcp.last_asking >= period, progressed = asks && take_events();
    if (asks) tcp.last_asking = now;
    /* An event may have closed it. */
    struct connection *read_anyway = asks ? tcp.unwatched : only_source;
    if (read_anyway && !read_anyway->is_paused) connection_note_readable(read_anyway);
    /* A read takes no other connection off the list, and leaves its own where it is. */
    for (struct list *link = tcp.readable.next, *next; link != &tcp.readable; link = next) {
        next = link->next;
        progressed |= receive_read(CONTAINER_OF(link, struct connection, readable));
    }
    return progressed;
}

static bool has_input(void) { return !list_is_empty(&tcp.readable); }
static int try_wait(void) { return has_input() ? -EAGAIN : 0; }

static const char *explain(int error) { return strerror(error); }

const struct driver tcp_driver = {.open = open_driver,
                                  .stop = stop,
                                  .close = close_driver,
                                  .connect = connection_open_route,
                                  .post = post,
                                  .cancel = cancel,
                                  .give_up = give_up,
                                  .poll = poll_sockets,
                                  .try_wait = try_wait,
                                  .strerror = explain,
                                  .has_input = has_input,
                                  .push = send_push_unsent,
                                  .gather = gather_offer,
                                  .end_burst = gather_end,
                                  .expire = gather_expire};
