/* Ports: opening them, accepting and connecting, and MPI_Comm_join.
 *
 * A port is a listening socket: a gate (gate.h), or a Unix socket if no other host could call. Its owner
 * greets each caller and the caller greets back, so one that has given up is passed over, and neither side is
 * committed until both are there. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "dynamic/jobs.h"
#include "dynamic/meet.h"
#include "dynamic/monitor.h"
#include "object/error.h"
#include "p2p/quiesce.h"

#define PURPOSE "port"

enum { DEFAULT_TIMEOUT_SECONDS = 60 };

struct port {
    struct list link;
    char name[PORT_NAME_ROOM];
    int listener;
};

static struct list ports = LIST_EMPTY(ports);

static const struct port_greeting { char version[32]; } greeting = {"Weft " WEFT_VERSION};

static struct port *port_of(struct list *link) { return CONTAINER_OF(link, struct port, link); }

static struct port *port_find(const char *name) {
    for (struct list *link = ports.next; link != &ports; link = link->next)
        if (strcmp(port_of(link)->name, name) == 0) return port_of(link);
    return NULL;
}

static int fail_not_own(const char *name) {
    return fail(MPI_ERR_PORT, "\"%.*s\" is not a port that this process has open", port_shown_length(name),
                name);
}

static int listen_here(struct port *port) {
    struct address address;
    TRY(address_draw(PURPOSE, &address));
    text_copy(port->name, sizeof port->name, address.text);
    port->listener = socket_listen(&address);
    return port->listener < 0 ? fail(MPI_ERR_PORT, "cannot open a socket: %s", strerror(errno)) : MPI_SUCCESS;
}

int port_create(bool is_gate, char name[PORT_NAME_ROOM]) {
    TRY(monitor_start());
    struct port *port = malloc(sizeof *port);
    if (!port) return fail_no_memory("a port");
    int error = is_gate ? gate_open(port->name, &port->listener) : listen_here(port);
    if (error) {
        free(port);
        return error;
    }
    list_append(&ports, &port->link);
    text_copy(name, PORT_NAME_ROOM, port->name);
    return MPI_SUCCESS;
}

int port_open(char *name) {
    _Static_assert(PORT_NAME_ROOM <= MPI_MAX_PORT_NAME, "the program has room for any port's name");
    TRY(dynamic_refuse_replicas());
    /* Most callers are on this host, so the network is started only once one is not. But only a started
     * network can find the address of an adapter that WEFT_INTERFACE names. */
    int error = port_create(true, name);
    if (!error || net_is_started()) return error;
    return port_create(*setting_text(SETTING_INTERFACE) && p2p_start_network() == MPI_SUCCESS, name);
}

int port_close(const char *name) {
    struct port *port = port_find(name);
    if (!port) return fail_not_own(name);
    list_remove(&port->link);
    shutdown(port->listener, SHUT_RDWR);
    close(port->listener);
    free(port);
    vci_notify(MAIN_VCI);
    return MPI_SUCCESS;
}

void dynamic_rest(void) {
    while (!list_is_empty(&ports)) port_close(port_of(ports.next)->name);
    names_rest();
    monitor_stop();
}

/* ---- Accepting and connecting ---- */

static bool is_own_version(const struct port_greeting *heard) {
    return memcmp(heard, &greeting, sizeof greeting) == 0;
}

int port_take_call(const char *name, port_doubt *doubt, void *subject, int *fd) {
    struct wait wait = SOCKET_WAIT("a job to connect");
    for (const struct port *port; (port = port_find(name));) {
        int caller = gate_is_named(name) ? gate_accept(name, port->listener) : socket_accept(port->listener);
        struct port_greeting heard;
        if (caller < 0) {
            int cause = errno;
            if (cause != EAGAIN && cause != EACCES && cause != EINTR && cause != ECONNABORTED)
                return fail(MPI_ERR_PORT, "cannot accept a connection: %s", strerror(cause));
            if (doubt) TRY(doubt(subject));
            /* Turning a caller away may have taken a wait, in which the port was closed. */
            if (cause != EACCES) TRY(socket_wait(port->listener, POLLIN, &wait));
        } else if (socket_swap(caller, &greeting, sizeof greeting, &heard, sizeof heard, NO_DEADLINE) ||
                   !is_own_version(&heard)) {
            close(caller);
        } else {
            *fd = caller;
            return MPI_SUCCESS;
        }
    }
    return fail_not_own(name);
}

static const char *explain_call(const char *name, int cause) {
    switch (cause) {
    case EINVAL: return "that is not a name that MPI_Open_port gives";
    case ECONNREFUSED:
        return gate_is_named(name) ? "it is not open"
                                   : "it is not open on this machine, and its owner has found no interface "
                                     "that leads to others";
    case ECONNRESET: return "it was closed before the connection was accepted";
    case EACCES: return "it belongs to another user";
    case EPROTO: return "its job runs another version of Weft";
    case ENXIO: return "its host's name is not known here";
    case EHOSTUNREACH: return "its host does not answer; check WEFT_INTERFACE and any firewall";
    case ETIMEDOUT: return "nobody accepted in time; the info key \"timeout\" gives the seconds";
    default: return strerror(cause);
    }
}

static int dial(const char *name, int64_t deadline, int *fd) {
    struct address address;
    if (gate_is_named(name)) return gate_call(name, deadline, fd);
    return address_parse(PURPOSE, name, &address) ? socket_connect(&address, deadline, fd) : EINVAL;
}

static int return_greeting(int fd, int64_t deadline) {
    struct port_greeting heard;
    TRY(socket_swap(fd, NULL, 0, &heard, sizeof heard, deadline));
    return is_own_version(&heard) ? socket_swap(fd, &greeting, sizeof greeting, NULL, 0, NO_DEADLINE)
                                  : EPROTO;
}

int port_call(const char *name, int64_t deadline, int *fd) {
    TRY(monitor_start());
    int cause = dial(name, deadline, fd);
    if (!cause) cause = return_greeting(*fd, deadline);
    if (!cause) return MPI_SUCCESS;
    return fail(MPI_ERR_PORT, "cannot connect to the port %.*s: %s", port_shown_length(name), name,
                explain_call(name, cause));
}

int port_accept(const char *name, int root, struct comm *comm, struct comm **joined) {
    TRY(dynamic_refuse_replicas());
    int fd = -1, error = comm->team.rank == root ? port_take_call(name, NULL, NULL, &fd) : MPI_SUCCESS;
    return meet_by_socket(comm, root, fd, error, MPI_ERR_PORT, joined);
}

static int call_with_hints(const char *name, const struct info *info, int *fd) {
    const char *given = info_find(info, "timeout");
    double seconds = given ? text_seconds(given) : DEFAULT_TIMEOUT_SECONDS;
    if (seconds < 0)
        return fail(MPI_ERR_INFO_VALUE, "timeout is \"%.40s\", but must be a number of seconds from 0 to %d",
                    given, MOST_SECONDS);
    return port_call(name, clock_now() + (int64_t)(seconds * SECOND), fd);
}

int port_connect(const char *name, const struct info *info, int root, struct comm *comm,
                 struct comm **joined) {
    TRY(dynamic_refuse_replicas());
    int fd = -1, error = comm->team.rank == root ? call_with_hints(name, info, &fd) : MPI_SUCCESS;
    return meet_by_socket(comm, root, fd, error, MPI_ERR_PORT, joined);
}

/* ---- Joining ---- */

static int swap_over(int fd, const void *mine, void *theirs, size_t bytes) {
    int cause = socket_swap(fd, mine, bytes, theirs, bytes, NO_DEADLINE);
    if (!cause) return MPI_SUCCESS;
    return fail(cause == EBADF || cause == ENOTSOCK || cause == ENOTCONN ? MPI_ERR_ARG : MPI_ERR_OTHER,
                "cannot use descriptor %d, which must be a connected socket: %s", fd, strerror(cause));
}

struct caller {
    struct port_greeting greeting;
    struct machine machine;
};

/* The program vouches for its socket, so the meeting is held on that. With another version, or another user
 * of this machine, there is no communicator, and no error either. */
int port_join(int fd, struct comm **joined) {
    if (!handle_find(HANDLE_COMM, handle_decode_comm(MPI_COMM_SELF)))
        return fail(MPI_ERR_OTHER, "this call needs MPI_COMM_SELF, so MPI_Init must have been called");
    TRY(dynamic_refuse_replicas());
    TRY(monitor_start());
    struct caller own = {greeting, machine_own()}, other;
    TRY(swap_over(fd, &own, &other, sizeof other));
    if (!is_own_version(&other.greeting) ||
        (other.machine.sockets == own.machine.sockets && other.machine.user != own.machine.user))
        return MPI_SUCCESS;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int error = copy < 0 ? fail(MPI_ERR_OTHER, "cannot copy a descriptor: %s", strerror(errno)) : MPI_SUCCESS;
    return meet_by_socket(&comm_self, 0, copy, error, MPI_ERR_OTHER, joined);
}
