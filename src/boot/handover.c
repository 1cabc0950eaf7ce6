/* A leader hands its node's file to the other ranks through an abstract socket, which leaves nothing behind.
 * Any process in the network namespace can connect to that, so each side checks the other's user, and a
 * caller must know a password from the launcher's store.
 *
 * Another launcher may have bound each rank to other cores. So the callers also tell which they may use, and
 * the leader works out what Weft's launcher would: how many the node has, and where each rank starts. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/os/descriptor.h"
#include "base/sync/futex.h"
#include "boot/external.h"
#include "boot/topology.h"

/* A rank sends its request as soon as it has connected. A process that does not holds up the leader this
 * long. */
enum { REQUEST_SECONDS = 300 };

struct handover_request {
    uint64_t password[2];
    int32_t format, rank, pid, cpu;
    struct cpu_mask allowed;
};

struct handover_reply {
    int32_t place, cpu;
};

static socklen_t address_of(const struct leader_socket *leader_socket, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "weft-node-%016" PRIx64 "%016" PRIx64,
                 leader_socket->name[0], leader_socket->name[1]);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static bool is_same_user(int connection) {
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 && peer.uid == geteuid();
}

static struct handover_request own_request(const struct leader_socket *leader_socket) {
    struct handover_request request = {.password = {leader_socket->password[0], leader_socket->password[1]},
                                       .format = JOB_FORMAT,
                                       .rank = boot.rank,
                                       .pid = getpid(),
                                       .cpu = sched_getcpu()};
    cpu_mask_of_thread(&request.allowed);
    return request;
}

/* ---- The leader ---- */

const char *handover_open(struct leader_socket *leader_socket, int *listener) {
    if (getrandom(leader_socket->name, sizeof leader_socket->name, 0) != sizeof leader_socket->name ||
        getrandom(leader_socket->password, sizeof leader_socket->password, 0) !=
            sizeof leader_socket->password)
        return boot_explain("cannot choose a password for the node's shared memory");
    struct sockaddr_un address;
    socklen_t length = address_of(leader_socket, &address);
    *listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*listener < 0 || bind(*listener, (struct sockaddr *)&address, length) != 0 ||
        listen(*listener, SOMAXCONN) != 0)
        return boot_explain("cannot open a socket to hand out the node's shared memory");
    return NULL;
}

struct cpus {
    struct cpu_mask allowed, taken;
    int *by_place;
};

/* A rank stays where it is, unless another is there and it may use a CPU that is free. */
static int choose_cpu(struct cpus *cpus, const struct handover_request *request) {
    cpu_mask_join(&cpus->allowed, &request->allowed);
    for (unsigned i = 0; i < MOST_CPUS; i++) {
        int cpu = (int)(((unsigned)request->cpu + i) % MOST_CPUS);
        if (!cpu_mask_has(&request->allowed, cpu) || cpu_mask_has(&cpus->taken, cpu)) continue;
        cpu_mask_add(&cpus->taken, cpu);
        return cpu;
    }
    return NO_CPU;
}

/* Claims the place of the rank that sent a request. Returns -1 if the request is not valid. */
static int claim_for(const struct leader_socket *leader_socket, const struct handover_request *request) {
    struct job_control *control = boot.node.control;
    uint64_t wrong = (request->password[0] ^ leader_socket->password[0]) |
                     (request->password[1] ^ leader_socket->password[1]);
    if (wrong || request->format != JOB_FORMAT || request->rank < 0 || request->rank >= boot.size) return -1;
    peer_id place = map_peers(job_map(control))[request->rank] - control->first_peer;
    if (place >= (peer_id)control->size || control->ranks[place].pid || request->pid <= 0) return -1;
    control->ranks[place].pid = request->pid;
    return (int)place;
}

/* Returns whether the caller was a rank. One that does not get its answer says so itself. */
static bool answer(const struct leader_socket *leader_socket, int caller, struct cpus *cpus) {
    struct handover_request request;
    setsockopt(caller, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REQUEST_SECONDS, 0},
               sizeof(struct timeval));
    if (!is_same_user(caller) ||
        TEMP_FAILURE_RETRY(recv(caller, &request, sizeof request, 0)) != sizeof request)
        return false;
    struct handover_reply reply = {.place = claim_for(leader_socket, &request)};
    if (reply.place < 0) return false;
    reply.cpu = cpus->by_place[reply.place] = choose_cpu(cpus, &request);
    TEMP_FAILURE_RETRY(descriptor_send(caller, &reply, sizeof reply, boot.node.memory_fd));
    return true;
}

static const char *serve(const struct leader_socket *leader_socket, int listener, int *cpus_by_place) {
    struct job_control *control = boot.node.control;
    struct handover_request own = own_request(leader_socket);
    struct cpus cpus = {.by_place = cpus_by_place};
    boot.place = claim_for(leader_socket, &own);
    int cpu = cpus.by_place[boot.place] = choose_cpu(&cpus, &own);
    for (int missing = control->size - 1; missing > 0;) {
        int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (caller < 0 && (errno == EINTR || errno == ECONNABORTED)) continue;
        if (caller < 0) return boot_explain("cannot hand out the node's shared memory");
        missing -= answer(leader_socket, caller, &cpus);
        close(caller);
    }
    control->cores = (int32_t)max64(control->cores, min64(cpu_mask_count(&cpus.allowed), job_own_quota()));
    topology_note_domains(TOPOLOGY_FOLDER, cpus.by_place, map_process(job_map(control), control->first_peer),
                          control->size);
    boot_own_place()->state = RANK_RUNNING;
    futex_wake(&boot_own_place()->state, FUTEX_EVERYONE);
    cpu_move_to(cpu);
    return NULL;
}

const char *handover_serve(const struct leader_socket *leader_socket, int listener) {
    int *cpus = calloc(boot.node.control->size, sizeof *cpus);
    const char *complaint =
        cpus ? serve(leader_socket, listener, cpus) : "no memory is left for the node's CPUs";
    free(cpus);
    return complaint;
}

/* ---- The others ---- */

static const char *call(const struct leader_socket *leader_socket, int leader, int connection,
                        struct handover_reply *reply) {
    struct sockaddr_un address;
    socklen_t length = address_of(leader_socket, &address);
    if (TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, length)) != 0 ||
        !is_same_user(connection))
        return complain("cannot share memory with rank %d on %s, which the launcher counts as this node\n"
                        "  that rank has ended, or it runs as another user or in a container with a network "
                        "of its own\n  set WEFT_PLACEMENT=exchange to count such ranks as different nodes",
                        leader, leader_socket->host);
    struct handover_request request = own_request(leader_socket);
    int file;
    if (TEMP_FAILURE_RETRY(send(connection, &request, sizeof request, MSG_NOSIGNAL)) != sizeof request ||
        TEMP_FAILURE_RETRY(descriptor_receive(connection, reply, sizeof *reply, &file)) != sizeof *reply)
        return complain("rank %d has not handed over the node's shared memory; it may have ended, or use "
                        "another version of Weft",
                        leader);
    if (file == NO_DESCRIPTOR)
        return "cannot receive the node's shared memory; the process may have too many open files";
    boot.node.memory_fd = file;
    return NULL;
}

const char *handover_fetch(const struct leader_socket *leader_socket, int leader) {
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0) return boot_explain("cannot open a socket to fetch the node's shared memory");
    struct handover_reply reply = {0};
    const char *complaint = call(leader_socket, leader, connection, &reply);
    close(connection);
    if (complaint) return complaint;
    boot.place = reply.place;
    PASS_ON(place_map_control());
    _Atomic uint32_t *state = &boot.node.control->ranks[0].state;
    while (*state == RANK_NOT_STARTED) futex_sleep(state, RANK_NOT_STARTED, FUTEX_NO_LIMIT);
    cpu_move_to(reply.cpu);
    return NULL;
}
