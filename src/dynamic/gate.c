#include "dynamic/gate.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/reserve.h"
#include "base/settings.h"
#include "base/text.h"
#include "object/object.h"
#include "transport/net/choice.h"
#include "transport/net/net.h"

#define PREFIX "weft-gate:"

enum { HALF_KEY = RANDOM_DIGITS, PROOF_SECONDS = 1, DEFERRAL_SECONDS = 60, MOST_SILENT_SECONDS = 30000 };

static int64_t deadline_in(int seconds) { return clock_now() + seconds * SECOND; }

/* ---- Names ---- */

struct whereabouts {
    char host[PORT_NAME_ROOM];
    const char *number, *key;
};

bool gate_is_named(const char *name) { return text_starts_with(name, PREFIX); }

int port_shown_length(const char *name) {
    return (int)min64((int64_t)(strstr(name, PREFIX) ? strcspn(name, "/") : strlen(name)), 80);
}

static bool name_parse(const char *name, struct whereabouts *gate) {
    text_copy(gate->host, sizeof gate->host, name + strlen(PREFIX));
    char *slash = strchr(gate->host, '/');
    if (!slash || strlen(slash + 1) != 2 * (size_t)HALF_KEY) return false;
    *slash = '\0';
    char *colon = strrchr(gate->host, ':');
    if (!colon) return false;
    *colon = '\0';
    gate->number = colon + 1;
    gate->key = slash + 1;
    return text_is_digits(gate->number);
}

/* ---- Connections ---- */

static void set_option(int fd, int level, int option, int value) {
    setsockopt(fd, level, option, &value, sizeof value);
}

/* 0 for no limit. */
static int silent_seconds(void) {
    int64_t limit = (int64_t)(text_seconds(setting_text(SETTING_HOST_TIMEOUT)) * SECOND);
    return (int)min64(round_up(max64(limit, 0), SECOND) / SECOND, MOST_SILENT_SECONDS);
}

/* The other leader may take any time to speak, but its host must keep answering. */
static void tune(int fd) {
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, silent_seconds() > 0);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, silent_seconds() * 1000);
}

/* The comparison takes as long wherever the two differ. */
static int demand_proof(int fd, const char *expected, int64_t deadline) {
    char shown[HALF_KEY];
    TRY(socket_swap(fd, NULL, 0, shown, sizeof shown, deadline));
    int difference = 0;
    for (int i = 0; i < HALF_KEY; i++) difference |= shown[i] ^ expected[i];
    return difference ? ECONNREFUSED : 0;
}

/* ---- The owner ---- */

static int listen_at(const struct addrinfo *place, char number[NI_MAXSERV]) {
    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    int fd = socket(place->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd < 0) return -1;
    /* The kernel then keeps a caller that says nothing out of the way of the others. */
    set_option(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, DEFERRAL_SECONDS);
    bool listens =
        bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)&bound, &length) == 0 &&
        getnameinfo((struct sockaddr *)&bound, length, NULL, 0, number, NI_MAXSERV, NI_NUMERICSERV) == 0;
    return listens ? fd : socket_give_up(fd, errno);
}

/* The address of the interface that Weft's own TCP would choose. Returns false if there is none. */
static bool choose_host(char host[NODE_NAME_ROOM]) {
    char own_name[NODE_NAME_ROOM] = "", problem[KIB];
    gethostname(own_name, sizeof own_name - 1);
    struct offer_wishes wishes = {"", setting_text(SETTING_INTERFACE), own_name};
    struct offers offers;
    offers_list(&offers, false);
    const struct fi_info *best = offer_choose(offers.first, &wishes, problem, sizeof problem);
    bool is_found = best && getnameinfo(best->src_addr, (socklen_t)best->src_addrlen, host, NODE_NAME_ROOM,
                                        NULL, 0, NI_NUMERICHOST) == 0;
    offers_free(&offers);
    return is_found;
}

int gate_open(char name[PORT_NAME_ROOM], int *listener) {
    char host[NODE_NAME_ROOM], number[NI_MAXSERV], key[2][HALF_KEY + 1];
    TRY(digits_draw(key[0]));
    TRY(digits_draw(key[1]));
    if (!net_is_started() && !choose_host(host))
        return fail(MPI_ERR_PORT, "no interface leads to other hosts");
    bool is_address = !net_is_started() || net_own_host(host);
    struct addrinfo *place, wishes = {.ai_flags = AI_PASSIVE | AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    int problem = getaddrinfo(is_address ? host : NULL, "0", &wishes, &place);
    if (problem) return fail(MPI_ERR_PORT, "cannot listen at %s: %s", host, gai_strerror(problem));
    *listener = listen_at(place, number);
    int cause = errno;
    freeaddrinfo(place);
    if (*listener < 0) return fail(MPI_ERR_PORT, "cannot listen at %s: %s", host, strerror(cause));
    snprintf(name, PORT_NAME_ROOM, PREFIX "%s:%s/%s%s", host, number, key[0], key[1]);
    return MPI_SUCCESS;
}

int gate_accept(const char *name, int listener) {
    /* Another thread may close the port during the wait. */
    char key[2 * HALF_KEY];
    memcpy(key, strchr(name, '/') + 1, sizeof key);
    int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);
    if (fd < 0) return -1;
    tune(fd);
    if (demand_proof(fd, key, deadline_in(PROOF_SECONDS)) ||
        socket_swap(fd, key + HALF_KEY, HALF_KEY, NULL, 0, NO_DEADLINE))
        return socket_give_up(fd, EACCES);
    return fd;
}

/* ---- The caller ---- */

/* Sending waits until the connection has formed, and gives the reason if it does not. */
static int try_connecting(const struct addrinfo *place, const char *key, int64_t deadline, int *fd) {
    *fd = socket(place->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (*fd < 0) return errno;
    tune(*fd);
    if (silent_seconds()) deadline = min64(deadline, deadline_in(silent_seconds()));
    int cause = connect(*fd, place->ai_addr, place->ai_addrlen) == 0 || errno == EINPROGRESS
                    ? socket_swap(*fd, key, HALF_KEY, NULL, 0, deadline)
                    : errno;
    if (cause) *fd = socket_give_up(*fd, cause);
    return cause == ETIMEDOUT ? EHOSTUNREACH : cause;
}

int gate_call(const char *name, int64_t deadline, int *fd) {
    struct whereabouts gate;
    struct addrinfo *places, wishes = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    if (!name_parse(name, &gate)) return EINVAL;
    /* An error from here would not reach the owner, who would go on waiting. */
    int problem;
    do problem = getaddrinfo(gate.host, gate.number, &wishes, &places);
    while (problem == EAI_MEMORY && reserve_release());
    if (problem) return problem == EAI_MEMORY ? ENOMEM : ENXIO;
    int cause = ENXIO;
    for (const struct addrinfo *place = places; place && cause; place = place->ai_next)
        cause = try_connecting(place, gate.key, deadline, fd);
    freeaddrinfo(places);
    return cause ? cause : demand_proof(*fd, gate.key + HALF_KEY, deadline);
}
