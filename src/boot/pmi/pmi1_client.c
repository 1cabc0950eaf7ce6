/* The client of PMI-1 (base/pmi_wire.h), as Hydra and srun --mpi=pmi2 serve it.
 *
 * Slurm takes whatever one read returns for one request, so each is written whole, and only after the reply
 * to the one before. Servers differ in which words a reply has, and in their order. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/pmi_wire.h"
#include "base/text.h"
#include "boot/external.h"
#include "boot/pmi/mapping.h"

/* Only the mapping makes a reply long. Slurm's takes up to 14 bytes for each rank. */
enum { LONGEST_REPLY = 16 * MIB };

/* A launcher answers the first requests and the last by itself. Other replies may depend on the slowest rank.
 */
enum { GREETING_MS = 300 * 1000, ABORT_MS = 1000, NO_LIMIT = -1 };

static struct client {
    int fd, timeout_ms;
    char store[PMI_NAME_ROOM];
    char *input, *mapping;
    size_t room, filled, consumed;
    struct pmi_request reply; /* points into `input` */
} client = {.fd = -1};

/* ---- Lines ---- */

static bool await(short event) {
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){client.fd, event, 0}, 1, client.timeout_ms)) > 0;
}

static const char *hung_up(void) {
    return "the launcher has closed its PMI connection; it may be ending the job, or this rank has already "
           "run an MPI program";
}

static const char *send_line(const char *line, size_t length) {
    for (ssize_t sent; length > 0; line += sent, length -= sent) {
        sent = TEMP_FAILURE_RETRY(send(client.fd, line, length, MSG_NOSIGNAL));
        if (sent < 0 && !(errno == EAGAIN && await(POLLOUT))) return hung_up();
        sent = max64(sent, 0);
    }
    return NULL;
}

static const char *receive_more(void) {
    if (client.filled == client.room) {
        if (client.room == LONGEST_REPLY) return "the launcher's PMI reply has no end";
        size_t room = client.room ? 2 * client.room : PMI_LINE_ROOM;
        char *input = realloc(client.input, room);
        if (!input) return "no memory is left for the launcher's PMI reply";
        client.input = input;
        client.room = room;
    }
    if (!await(POLLIN))
        return complain("the launcher has not answered on its PMI connection for %d s",
                        client.timeout_ms / 1000);
    ssize_t got = recv(client.fd, client.input + client.filled, client.room - client.filled, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return hung_up();
    client.filled += max64(got, 0);
    return NULL;
}

static const char *word(const char *name) { return pmi_word(&client.reply, name, LONGEST_REPLY); }

static const char *receive(const char *expected) {
    client.filled -= client.consumed;
    if (client.filled) memmove(client.input, client.input + client.consumed, client.filled);
    client.consumed = client.reply.count = 0;
    size_t length = 0;
    for (;; length++) {
        while (length == client.filled) PASS_ON(receive_more());
        if (client.input[length] == '\n') break;
    }
    client.consumed = length + 1;
    const char *command = pmi_parse(client.input, length, &client.reply) ? word("cmd") : NULL;
    if (!command) return complain("the launcher has sent something other than the PMI reply '%s'", expected);
    if (strcmp(command, expected) == 0) return NULL;
    return complain("the launcher has sent the PMI reply '%.40s' instead of '%s'", command, expected);
}

static bool is_refusal(void) { return word("rc") && strcmp(word("rc"), "0") != 0; }

/* Sends a request, and reads its reply unless none is expected. That may be a refusal. */
PRINTF_LIKE(2) static const char *ask(const char *expected, const char *format, ...) {
    char line[PMI_LINE_ROOM];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    line[length++] = '\n';
    PASS_ON(send_line(line, length));
    return expected ? receive(expected) : NULL;
}

static const char *require_success(const char *deed) {
    if (!is_refusal()) return NULL;
    return complain("the launcher has refused to %s (rc=%.20s %.80s)", deed, word("rc"),
                    word("msg") ? word("msg") : "with no reason");
}

/* ---- Connecting ---- */

static int connect_to_one_of(const struct addrinfo *choice) {
    for (; choice; choice = choice->ai_next) {
        int fd = socket(choice->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0) continue;
        if (TEMP_FAILURE_RETRY(connect(fd, choice->ai_addr, choice->ai_addrlen)) == 0) return fd;
        int cause = errno;
        close(fd);
        errno = cause;
    }
    return -1;
}

static const char *dial(const char *place) {
    char host[NI_MAXHOST];
    const char *colon = strrchr(place, ':');
    if (!colon || text_number(colon + 1) < 0) return "it is not HOST:PORT";
    snprintf(host, sizeof host, "%.*s", (int)(colon - place), place);
    struct addrinfo *choices, wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(host, colon + 1, &wanted, &choices);
    if (error) return gai_strerror(error);
    client.fd = connect_to_one_of(choices);
    const char *cause = client.fd < 0 ? strerror(errno) : NULL;
    freeaddrinfo(choices);
    return cause;
}

/* On a port, the launcher goes on to tell the size, the rank and a debugging flag, in a line each. */
static const char *connect_by_port(const char *place) {
    const char *cause = dial(place);
    if (cause) return complain("cannot reach the launcher at PMI_PORT=%.200s: %s", place, cause);
    PASS_ON(ask("initack", "cmd=initack pmiid=%d", text_number(getenv("PMI_ID"))));
    for (int line = 0; line < 3; line++) {
        PASS_ON(receive("set"));
        if (word("size")) boot.size = text_number(word("size"));
        if (word("rank")) boot.rank = text_number(word("rank"));
    }
    return NULL;
}

static const char *open_connection(void) {
    const char *port = getenv("PMI_PORT");
    int fd = detect_pmi_socket();
    if (fd < 0 && port) return connect_by_port(port);
    boot.rank = text_number(getenv("PMI_RANK"));
    boot.size = text_number(getenv("PMI_SIZE"));
    if (boot.rank < 0 || boot.size < 0) return "PMI_FD is set, but PMI_RANK or PMI_SIZE is not a number";
    client.fd = fd;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return NULL;
}

static const char *greet(void) {
    PASS_ON(open_connection());
    PASS_ON(ask("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1"));
    PASS_ON(require_success("speak PMI-1"));
    PASS_ON(ask("maxes", "cmd=get_maxes"));
    if (text_number(word("vallen_max")) <= 2 * STORE_VALUE_ROOM ||
        text_number(word("keylen_max")) < 2 * STORE_KEY_ROOM)
        return complain("the launcher's PMI store must take keys of %d bytes and values of %d",
                        2 * STORE_KEY_ROOM, 2 * STORE_VALUE_ROOM + 1);
    PASS_ON(ask("my_kvsname", "cmd=get_my_kvsname"));
    const char *store = pmi_word(&client.reply, "kvsname", sizeof client.store);
    if (!store) return "the launcher has not named its PMI store";
    snprintf(client.store, sizeof client.store, "%s", store);
    /* -1 stands for "unknown" in both. */
    PASS_ON(ask("appnum", "cmd=get_appnum"));
    boot.app_number = (int)max64(0, text_number(word("appnum")));
    PASS_ON(ask("universe_size", "cmd=get_universe_size"));
    boot.universe_size = (int)max64(0, text_number(word("size")));
    return NULL;
}

static void pmi1_forget(void) {
    if (client.fd >= 0) close(client.fd);
    free(client.input);
    free(client.mapping);
    client = (struct client){.fd = -1};
}

static const char *pmi1_connect(void) {
    client.timeout_ms = GREETING_MS;
    const char *complaint = greet();
    client.timeout_ms = NO_LIMIT;
    if (complaint) pmi1_forget();
    return complaint;
}

/* ---- The store ---- */

/* A mapping that is missing, or in a form that is not known here, leaves it to the ranks to find out. */
static const char *pmi1_find_leader(int *leader) {
    /* For this layout Slurm 22.05 pretends that each rank has a node of its own. */
    const char *layout = getenv("SLURM_DISTRIBUTION");
    if (layout && text_starts_with(layout, "arbitrary")) return NULL;
    PASS_ON(ask("get_result", "cmd=get kvsname=%s key=PMI_process_mapping", client.store));
    if (is_refusal() || !word("value")) return NULL;
    client.mapping = strndup(word("value"), strcspn(word("value"), " "));
    if (!client.mapping) return "no memory is left for the launcher's table of ranks";
    *leader = mapping_leader(client.mapping, boot.rank);
    return NULL;
}

static const char *pmi1_label_nodes(uint64_t *labels) {
    mapping_expand(client.mapping, boot.size, labels);
    return NULL;
}

static const char *pmi1_put(const char *key, const void *value, size_t bytes) {
    char text[2 * STORE_VALUE_ROOM + 1];
    hex_encode(text, value, bytes);
    PASS_ON(
        ask("put_result", "cmd=put kvsname=%s key=weft-%s-%d value=%s", client.store, key, boot.rank, text));
    return require_success("store a value");
}

static const char *pmi1_fence(void) {
    PASS_ON(ask("barrier_out", "cmd=barrier_in"));
    return require_success("let the ranks meet");
}

static const char *pmi1_get(int rank, const char *key, void *value, size_t bytes) {
    PASS_ON(ask("get_result", "cmd=get kvsname=%s key=weft-%s-%d", client.store, key, rank));
    const char *text = is_refusal() ? NULL : word("value");
    return text && hex_decode(text, value, bytes) ? NULL
                                                  : store_lacks(rank, key, text ? "garbled" : "not found");
}

/* ---- Names ---- */

/* Slurm tells of a failure only in this word. */
static bool has_failed(void) { return is_refusal() || (word("info") && strcmp(word("info"), "ok") != 0); }

static const char *pmi1_publish(const char *key, const char *value, bool *is_accepted) {
    PASS_ON(ask("publish_result", "cmd=publish_name service=%s port=%s", key, value));
    *is_accepted = !has_failed();
    return NULL;
}

static const char *pmi1_look_up(const char *key, char value[NAME_VALUE_ROOM]) {
    PASS_ON(ask("lookup_result", "cmd=lookup_name service=%s", key));
    if (!has_failed() && word("port")) snprintf(value, NAME_VALUE_ROOM, "%s", word("port"));
    return NULL;
}

static const char *pmi1_unpublish(const char *key) {
    return ask("unpublish_result", "cmd=unpublish_name service=%s", key);
}

/* ---- Leaving ---- */

static void pmi1_finish(void) {
    client.timeout_ms = GREETING_MS;
    ask("finalize_ack", "cmd=finalize");
    pmi1_forget();
}

/* No reply comes. Hydra would report a rank that ends first as a failure of its own. */
static void pmi1_abort(int status) {
    client.timeout_ms = ABORT_MS;
    if (!ask(NULL, "cmd=abort exitcode=%d", status)) await(POLLIN);
}

const struct pmi_protocol pmi1_protocol = {pmi1_connect, pmi1_find_leader, pmi1_label_nodes, pmi1_put,
                                           pmi1_fence,   pmi1_get,         pmi1_finish,      pmi1_abort,
                                           pmi1_forget,  pmi1_publish,     pmi1_look_up,     pmi1_unpublish};
