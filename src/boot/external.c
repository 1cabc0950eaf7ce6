#include "boot/external.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/os/system.h"

/* NULL unless connected. */
static const struct pmi_protocol *launcher;

const char *external_connect(void) {
    const struct pmi_protocol *protocol = NULL;
    PASS_ON(detect_protocol(&protocol));
    if (!protocol) return NULL;
    const char *complaint = protocol->connect();
    if (!complaint && (boot.rank < 0 || boot.rank >= boot.size))
        complaint = complain("the launcher calls this process rank %d of %d", boot.rank, boot.size);
    if (complaint) {
        boot = (struct boot){0};
        return complaint;
    }
    launcher = protocol;
    boot.starter = STARTER_OTHER;
    return NULL;
}

/* ---- Joining ---- */

static void name_host(char *name) {
    if (gethostname(name, NODE_NAME_ROOM - 1) != 0) *name = '\0';
}

/* Rank 0 chooses the job's peer numbers and secret. They go into the store only if there are other nodes. */
static const char *agree_on_shape(struct job_shape *shape) {
    struct job_shape own = *shape;
    if (boot.rank == 0 && !shape_draw(shape)) return boot_explain("cannot choose the job's secret");
    if (boot.rank == 0 && own.nodes > 1) PASS_ON(launcher->put("shape", shape, sizeof *shape));
    PASS_ON(launcher->fence());
    if (boot.rank == 0) return NULL;
    PASS_ON(launcher->get(0, "shape", shape, sizeof *shape));
    if (shape->ranks == own.ranks && shape->nodes == own.nodes && shape->replicas == 1) return NULL;
    return complain("the launcher has told rank 0 of %d ranks on %d nodes, but this rank of %d on %d",
                    shape->ranks, shape->nodes, own.ranks, own.nodes);
}

static const char *create_node(const struct placement *placement, const struct leader_socket *leader_socket,
                               int listener) {
    struct job_plan plan = {.shape = {.ranks = boot.size, .replicas = 1, .nodes = placement->node_count},
                            .node = placement->nodes[boot.rank],
                            .nodes = placement->nodes};
    /* Even if nobody is to read it: Slurm's PMIx fails a fence to which some node has brought nothing. */
    PASS_ON(launcher->put("socket", leader_socket, sizeof *leader_socket));
    PASS_ON(agree_on_shape(&plan.shape));
    struct job_control *control = job_create(&plan, &boot.node.memory_fd);
    if (!control) return boot_explain("cannot create shared memory");
    boot.node.control = control;
    control->pid_namespace = system_namespace("pid");
    name_host(map_node(job_map(control), plan.node)->name);
    return handover_serve(leader_socket, listener);
}

static const char *lead(const struct placement *placement) {
    struct leader_socket leader_socket = {0};
    int listener = -1;
    name_host(leader_socket.host);
    const char *complaint = placement->local_ranks > 1 ? handover_open(&leader_socket, &listener) : NULL;
    if (!complaint) complaint = create_node(placement, &leader_socket, listener);
    if (listener >= 0) close(listener);
    return complaint;
}

static const char *follow(int leader) {
    struct leader_socket leader_socket;
    PASS_ON(launcher->fence());
    PASS_ON(launcher->get(leader, "socket", &leader_socket, sizeof leader_socket));
    leader_socket.host[sizeof leader_socket.host - 1] = '\0';
    return handover_fetch(&leader_socket, leader);
}

/* Yama lets only ancestors copy a process's memory, unless it names another process whose descendants may.
 * src/transport/shm names the parent, which is of no use if that is a wrapper. */
static void allow_single_copy(void) {
    int ancestor = boot.node.control->size > 1 ? fingerprint_find_launcher() : 0;
    boot_own_place()->is_wrapped = ancestor && ancestor != getppid();
    if (boot_own_place()->is_wrapped) prctl(PR_SET_PTRACER, (unsigned long)ancestor, 0UL, 0UL, 0UL);
}

const char *external_join(void) {
    if (boot.size > JOB_MAX_RANKS)
        return complain("the job has %d ranks, but Weft allows at most %d", boot.size, JOB_MAX_RANKS);
    struct placement placement = {0};
    const char *complaint = placement_learn(launcher, &placement);
    if (!complaint) complaint = placement.leader == boot.rank ? lead(&placement) : follow(placement.leader);
    free(placement.nodes);
    if (complaint) return complaint;
    boot_own_place()->app_number = boot.app_number;
    boot_own_place()->shares_pids = system_namespace("pid") == boot.node.control->pid_namespace;
    allow_single_copy();
    return NULL;
}

/* ---- Addresses ---- */

/* A node's name is needed only for reports about its ranks, so it travels with their addresses. A long
 * address is stored apart, in pieces. */
struct contact {
    uint32_t bytes;
    char address[NET_ADDRESS_ROOM], host[NODE_NAME_ROOM];
};

_Static_assert(sizeof(struct contact) <= STORE_VALUE_ROOM && sizeof(struct leader_socket) <= STORE_VALUE_ROOM,
               "a value must fit every launcher's store");

/* A protocol has one request under way at a time. The network's thread asks for addresses too, and may hear
 * from a peer while this rank is still at the fence. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

const struct pmi_protocol *external_take_turn(void) {
    pthread_mutex_lock(&turn);
    return launcher;
}

void external_end_turn(void) { pthread_mutex_unlock(&turn); }

static const char *move_long_address(const struct map_process *entry, size_t bytes, bool is_own) {
    char *data = map_address_data(boot.map, &entry->address, bytes), key[STORE_KEY_ROOM];
    for (size_t at = 0; at < bytes; at += STORE_VALUE_ROOM) {
        size_t piece = (size_t)min64(STORE_VALUE_ROOM, (int64_t)(bytes - at));
        snprintf(key, sizeof key, "address%d", (int)(at / STORE_VALUE_ROOM));
        PASS_ON(is_own ? launcher->put(key, data + at, piece)
                       : launcher->get(entry->number, key, data + at, piece));
    }
    return NULL;
}

const char *external_publish_address(const struct net_address *address) {
    struct contact contact = {.bytes = address->bytes};
    memcpy(contact.address, address->data, sizeof contact.address);
    name_host(contact.host);
    if (!launcher) return NULL;
    pthread_mutex_lock(&turn);
    const char *complaint = launcher->put("contact", &contact, sizeof contact);
    if (!complaint && contact.bytes > NET_ADDRESS_ROOM)
        complaint = move_long_address(map_process(boot.map, boot.process), contact.bytes, true);
    if (!complaint) complaint = launcher->fence();
    pthread_mutex_unlock(&turn);
    return complaint;
}

/* Several ranks of a node may fetch one address at once, and then write the same bytes. */
void external_fetch_address(peer_id process) {
    struct map_process *entry = map_process(boot.map, process);
    struct contact contact;
    if (!launcher) return;
    pthread_mutex_lock(&turn);
    const char *complaint = launcher->get(entry->number, "contact", &contact, sizeof contact);
    if (!complaint && (contact.bytes == 0 || contact.bytes > NET_LONG_ADDRESS_ROOM))
        complaint = "what the launcher has stored is no address";
    if (!complaint && contact.bytes > NET_ADDRESS_ROOM)
        complaint = move_long_address(entry, contact.bytes, false);
    if (complaint)
        boot_abort(EXIT_FAILURE, complain("rank %d cannot learn the address of rank %d: %s", boot.rank,
                                          entry->number, complaint));
    char *name = map_node(boot.map, entry->node)->name;
    if (!*name) memcpy(name, contact.host, NODE_NAME_ROOM - 1);
    memcpy(entry->address.data, contact.address, sizeof contact.address);
    entry->address.bytes = contact.bytes;
    pthread_mutex_unlock(&turn);
}

/* ---- Leaving ---- */

/* As under Weft's launcher, the other ranks get a moment to finish what they are saying. */
enum { LAST_WORDS_MS = 100, DRAIN_MS = 1000, FIRST_NODE_MS = 2000, REPORTER_MS = 5000 };

void external_finish(void) {
    if (launcher) launcher->finish();
    launcher = NULL;
}

void external_drop_in_child(void) {
    if (launcher) launcher->forget();
    launcher = NULL;
}

static void pause_for(int milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * MILLISECOND};
    while (nanosleep(&left, &left) != 0) continue;
}

/* Nodes have no way to agree on which of them reports a failure. All but the first node wait, so that a
 * mistake which every rank makes is reported once: the first node's report ends the job meanwhile. Open MPI's
 * launcher takes a second for that. */
void external_delay_report(void) {
    if (launcher && boot.map && boot.map->node != 0) pause_for(FIRST_NODE_MS);
}

static bool is_unread(int fd) {
    struct stat about;
    int bytes;
    return fstat(fd, &about) == 0 && S_ISFIFO(about.st_mode) && ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

/* A launcher that is told to end a job drops the output that it has not read. And it may end the job as soon
 * as any rank fails, so those that have left the report to another wait to be ended. */
void external_abort(int status, bool has_reported) {
    if (!launcher) return;
    pause_for(has_reported ? LAST_WORDS_MS : REPORTER_MS);
    for (int waited = 0; waited < DRAIN_MS && (is_unread(STDOUT_FILENO) || is_unread(STDERR_FILENO));
         waited++)
        pause_for(1);
    launcher->abort(status);
}
