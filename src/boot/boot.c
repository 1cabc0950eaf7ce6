#include "boot/boot.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/sync/wait.h"
#include "boot/external.h"

struct boot boot;

const char *boot_explain(const char *problem) { return complain("%s: %s", problem, strerror(errno)); }

/* stdio would hold back output to the launcher's pipe, and lose it if the job were ended. */
static void buffer_stdout_by_line(void) {
    static char buffer[BUFSIZ];
    struct stat about;
    bool is_unbuffered = __fbufsize(stdout) == 1;
    if (is_unbuffered || fstat(STDOUT_FILENO, &about) != 0 || !S_ISFIFO(about.st_mode)) return;
    fflush(stdout);
    setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
}

static void leave_forked_child(void) {
    boot.is_forked = true;
    boot.starter = STARTER_NONE;
    place_close_files();
    external_drop_in_child();
}

static void read_identity(void) {
    const struct job_control *control = boot.node.control;
    boot.node.first_peer = control->first_peer;
    boot.node.size = control->size;
    boot.node.cores = control->cores;
    boot.node.memory_start = control->bytes;
    boot.map = job_map(control);
    boot.process = control->first_peer + (peer_id)boot.place;
    boot.rank = boot_rank_of(boot.process);
    boot.size = boot.map->shape.ranks;
    boot.self = map_peer_of_rank(boot.map, boot.rank);
    boot.app_number = boot_own_place()->app_number;
}

const char *boot_reach_launcher(void) {
    static bool has_tried;
    if (has_tried) return NULL;
    has_tried = true;
    const char *job = getenv(JOB_VARIABLE);
    if (job && *job) return place_claim();
    PASS_ON(external_connect());
    return boot.starter == STARTER_NONE && detect_has_no_variables() ? stray_find_place() : NULL;
}

static const char *start_alone(void) {
    struct job_plan plan = {.shape = {.ranks = 1, .replicas = 1, .nodes = 1}};
    shape_draw(&plan.shape);
    boot.node.control = job_create(&plan, &boot.node.memory_fd);
    if (!boot.node.control) return boot_explain("cannot create shared memory");
    boot_own_place()->pid = getpid();
    boot_own_place()->shares_pids = true;
    return NULL;
}

const char *boot_join(void) {
    PASS_ON(boot_reach_launcher());
    if (boot.starter != STARTER_MPIEXEC && boot.rank == 0) settings_warn_of_unknown();
    switch (boot.starter) {
    case STARTER_NONE: PASS_ON(start_alone()); break;
    case STARTER_MPIEXEC: place_spread_out(); break;
    case STARTER_OTHER: PASS_ON(external_join()); break;
    }
    if (boot.starter != STARTER_NONE) {
        fingerprint_mark_taken();
        buffer_stdout_by_line();
    }
    pthread_atfork(NULL, NULL, leave_forked_child);
    boot_own_place()->locks = locks;
    boot_own_place()->resting_threads = &wait_resting_threads;
    read_identity();
    /* A line on the stderr of one replica alone would count as a difference between them. */
    if (job_has_replicas()) say_elsewhere = place_remark;

    /* The launcher sets `must_notify_on_join` and then reads the states, so one of the two sees the other. */
    boot_own_place()->state = RANK_RUNNING;
    if (boot_own_place()->is_wrapped || boot.node.control->must_notify_on_join) place_notify_launcher();
    return settings_load();
}

/* When it is notified, Weft's launcher passes new addresses to the other nodes, and writes theirs into the
 * map. */
const char *boot_publish_address(const void *address, size_t bytes) {
    if (bytes == 0 || bytes > NET_LONG_ADDRESS_ROOM)
        return "the network's addresses are longer than Weft allows";
    struct net_address *own = &map_process(boot.map, boot.process)->address;
    memcpy(map_address_data(boot.map, own, bytes), address, bytes);
    own->bytes = (uint32_t)bytes;
    place_notify_launcher();
    return boot.starter == STARTER_OTHER ? external_publish_address(own) : NULL;
}

const struct net_address *boot_find_address(peer_id process) {
    const struct net_address *address = &map_process(boot.map, process)->address;
    if (!address->bytes && boot.starter == STARTER_OTHER) external_fetch_address(process);
    return address->bytes ? address : NULL;
}

void boot_send_name_request(const struct name_request *request) {
    *job_name_request(boot.node.control, boot.place) = *request;
    boot_own_place()->name_phase = NAME_ASKED;
    place_notify_launcher();
}

void boot_announce_finalize(void) {
    boot_own_place()->state = RANK_FINALIZING;
    boot_own_place()->is_finalizing = true;
    if (++boot.node.control->finalizing < boot.node.size && !boot.map->shape.survives_deaths) return;
    for (int place = 0; place < boot.node.size; place++) doorbell_ring(boot_doorbell(place));
}

/* A process may die before, after or halfway through its announcement, so the count tells nothing then. */
bool boot_all_finalizing(void) {
    if (!boot.map->shape.survives_deaths) return boot.node.control->finalizing == boot.node.size;
    for (int place = 0; place < boot.node.size; place++)
        if (!boot.node.control->ranks[place].is_finalizing &&
            !map_process(boot.map, boot.node.first_peer + (peer_id)place)->is_dead)
            return false;
    return true;
}

/* A session that follows may have to ask for addresses, and no launcher takes a process back. */
void boot_rest(void) {
    if (boot.map->shape.nodes == 1) external_finish();
}

/* The control block stays mapped: doorbells may still be rung, and a later error reported. */
void boot_leave(void) {
    boot_own_place()->state = RANK_FINALIZED;
    boot_own_place()->has_left = true;
    place_close_files();
    external_finish();
}
