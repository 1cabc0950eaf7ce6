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

/* A rank greets as soon as it has connected. A process that does not may hold up the leader for this long. */
enum { GREETING_SECONDS = 300 };

struct greeting {
    uint64_t password[2];
    int32_t format, rank, pid, cpu;
    cpu_set_t allowed;
};

struct welcome {
    int32_t place, cpu;
};

static socklen_t address_of(const struct door *door, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "weft-node-%016" PRIx64 "%016" PRIx64, door->name[0], door->name[1]);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static bool is_same_user(int connection) {
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 && peer.uid == geteuid();
}

static struct greeting own_greeting(const struct door *door) {
    struct greeting greeting = {.password = {door->password[0], door->password[1]},
                                .format = JOB_FORMAT,
                                .rank = boot.rank,
                                .pid = getpid(),
                                .cpu = sched_getcpu()};
    sched_getaffinity(0, sizeof greeting.allowed, &greeting.allowed);
    return greeting;
}

/* ---- The leader ---- */

const char *handover_open(struct door *door, int *listener) {
    if (getrandom(door->name, sizeof door->name, 0) != sizeof door->name ||
        getrandom(door->password, sizeof door->password, 0) != sizeof door->password)
        return boot_explain("cannot choose a password for the node's shared memory");
    struct sockaddr_un address;
    socklen_t length = address_of(door, &address);
    *listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (*listener < 0 || bind(*listener, (struct sockaddr *)&address, length) != 0 ||
        listen(*listener, SOMAXCONN) != 0)
        return boot_explain("cannot open a socket to hand out the node's shared memory");
    return NULL;
}

struct cpus {
    cpu_set_t allowed, taken;
};

/* A rank stays where it is, unless another is there and it may use a CPU that is free. */
static int seat(struct cpus *cpus, const struct greeting *greeting) {
    CPU_OR(&cpus->allowed, &cpus->allowed, &greeting->allowed);
    for (unsigned i = 0; i < CPU_SETSIZE; i++) {
        unsigned cpu = ((unsigned)greeting->cpu + i) % CPU_SETSIZE;
        if (!CPU_ISSET(cpu, &greeting->allowed) || CPU_ISSET(cpu, &cpus->taken)) continue;
        CPU_SET(cpu, &cpus->taken);
        return (int)cpu;
    }
    return JOB_NO_CPU;
}

/* The place that a greeting has a right to, or -1. */
static int claim_for(const struct door *door, const struct greeting *greeting) {
    struct job_control *control = boot.node.control;
    uint64_t wrong =
        (greeting->password[0] ^ door->password[0]) | (greeting->password[1] ^ door->password[1]);
    if (wrong || greeting->format != JOB_FORMAT || greeting->rank < 0 || greeting->rank >= boot.size)
        return -1;
    peer_id place = map_peers(job_map(control))[greeting->rank] - control->first_peer;
    if (place >= (peer_id)control->size || control->ranks[place].pid || greeting->pid <= 0) return -1;
    control->ranks[place].pid = greeting->pid;
    return (int)place;
}

/* Returns whether the caller was a rank. One that does not get its answer says so itself. */
static bool answer(const struct door *door, int caller, struct cpus *cpus) {
    struct greeting greeting;
    setsockopt(caller, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){GREETING_SECONDS, 0},
               sizeof(struct timeval));
    if (!is_same_user(caller) ||
        TEMP_FAILURE_RETRY(recv(caller, &greeting, sizeof greeting, 0)) != sizeof greeting)
        return false;
    struct welcome welcome = {.place = claim_for(door, &greeting)};
    if (welcome.place < 0) return false;
    welcome.cpu = seat(cpus, &greeting);
    TEMP_FAILURE_RETRY(descriptor_send(caller, &welcome, sizeof welcome, boot.node.memory_fd));
    return true;
}

const char *handover_serve(const struct door *door, int listener) {
    struct job_control *control = boot.node.control;
    struct greeting own = own_greeting(door);
    struct cpus cpus = {0};
    boot.place = claim_for(door, &own);
    int cpu = seat(&cpus, &own);
    for (int missing = control->size - 1; missing > 0;) {
        int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (caller < 0 && (errno == EINTR || errno == ECONNABORTED)) continue;
        if (caller < 0) return boot_explain("cannot hand out the node's shared memory");
        missing -= answer(door, caller, &cpus);
        close(caller);
    }
    control->cores = (int32_t)max64(control->cores, min64(CPU_COUNT(&cpus.allowed), job_own_quota()));
    boot_own_place()->state = RANK_RUNNING;
    futex_wake(&boot_own_place()->state, FUTEX_EVERYONE);
    cpu_move_to(cpu);
    return NULL;
}

/* ---- The others ---- */

static const char *call(const struct door *door, int leader, int connection, struct welcome *welcome) {
    struct sockaddr_un address;
    socklen_t length = address_of(door, &address);
    if (TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, length)) != 0 ||
        !is_same_user(connection))
        return boot_complain(
            "cannot share memory with rank %d on %s, which the launcher counts as this node\n"
            "  that rank has ended, or it runs as another user or in a container with a network "
            "of its own\n  set WEFT_PLACEMENT=exchange to count such ranks as different nodes",
            leader, door->host);
    struct greeting greeting = own_greeting(door);
    int file;
    if (TEMP_FAILURE_RETRY(send(connection, &greeting, sizeof greeting, MSG_NOSIGNAL)) != sizeof greeting ||
        TEMP_FAILURE_RETRY(descriptor_receive(connection, welcome, sizeof *welcome, &file)) !=
            sizeof *welcome)
        return boot_complain(
            "rank %d has not handed over the node's shared memory; it may have ended, or use "
            "another version of Weft",
            leader);
    if (file == NO_DESCRIPTOR)
        return "cannot receive the node's shared memory; the process may have too many open files";
    boot.node.memory_fd = file;
    return NULL;
}

const char *handover_fetch(const struct door *door, int leader) {
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0) return boot_explain("cannot open a socket to fetch the node's shared memory");
    struct welcome welcome = {0};
    const char *complaint = call(door, leader, connection, &welcome);
    close(connection);
    if (complaint) return complaint;
    boot.place = welcome.place;
    PASS_ON(place_map_control());
    _Atomic uint32_t *state = &boot.node.control->ranks[0].state;
    while (*state == RANK_NOT_STARTED) futex_sleep(state, RANK_NOT_STARTED, FUTEX_NO_LIMIT);
    cpu_move_to(welcome.cpu);
    return NULL;
}
