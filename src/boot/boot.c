#include "boot/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/site.h"
#include "base/stall.h"
#include "base/text.h"

struct boot boot;

static bool has_launcher;
static int doorbell = -1;

/* One of the launcher's descriptors. */
struct shared_file {
    int fd;
    uintmax_t inode;
};

static const char *explain(const char *problem) {
    static char text[256];
    snprintf(text, sizeof text, "%s: %s", problem, strerror(errno));
    return text;
}

static void ring_doorbell(void) {
    /* If the pipe is full, the launcher is going to look anyway. */
    while (doorbell >= 0 && write(doorbell, "", 1) < 0 && errno == EINTR) continue;
}

static bool is_same_file(const struct stat *about, struct shared_file file, mode_t kind) {
    return about->st_ino == file.inode && (about->st_mode & S_IFMT) == kind;
}

/* A wrapper may have closed the inherited descriptor, or put another file in its place. The launcher's own is
 * then opened through /proc, which the kernel allows only to the same user. */
static int shared_file_open(int launcher, struct shared_file file, mode_t kind) {
    struct stat about;
    if (fstat(file.fd, &about) == 0 && is_same_file(&about, file, kind))
        return fcntl(file.fd, F_SETFD, FD_CLOEXEC) == 0 ? file.fd : -1;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", launcher, file.fd);
    if (stat(path, &about) != 0) return -1;
    errno = ESRCH;
    return is_same_file(&about, file, kind) ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
}

static const char *map_control(void) {
    struct job_control header;
    if (pread(boot.node.memory_fd, &header, sizeof header, 0) != sizeof header || header.format != JOB_FORMAT)
        return "mpiexec belongs to another version of Weft; use the one that came with this library";
    if (boot.place < 0 || boot.place >= header.size) return JOB_PLACE_VARIABLE " is not a place in this job";
    void *control = mmap(NULL, header.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, boot.node.memory_fd, 0);
    if (control == MAP_FAILED) return explain("cannot map the job's shared memory");
    boot.node.control = control;
    return NULL;
}

static void close_files(void) {
    close(boot.node.memory_fd);
    if (doorbell >= 0) close(doorbell);
    boot.node.memory_fd = doorbell = -1;
}

/* While the holder of a place lives, another process with its environment is a child of its, and runs alone.
 */
static const char *give_up_place(pid_t holder) {
    int size = shape_processes(&job_map(boot.node.control)->shape);
    munmap(boot.node.control, boot.node.control->bytes);
    close_files();
    boot = (struct boot){0};
    if (size == 1 || kill(holder, 0) == 0 || errno != ESRCH) return NULL;
    return "this rank has already run an MPI program; start each program with an mpiexec of its own";
}

/* Takes the place that the environment names, if it names one. `has_launcher` tells whether it did. */
static const char *claim_place(void) {
    const char *job = getenv(JOB_VARIABLE), *place = getenv(JOB_PLACE_VARIABLE);
    if (!job || !*job) return NULL;
    int launcher;
    struct shared_file memory, bell;
    if (!place ||
        sscanf(job, JOB_VARIABLE_FORMAT, &launcher, &memory.fd, &memory.inode, &bell.fd, &bell.inode) != 5)
        return JOB_VARIABLE " or " JOB_PLACE_VARIABLE " is not as mpiexec set it";
    boot.place = (int)strtol(place, NULL, 10);
    if ((boot.node.memory_fd = shared_file_open(launcher, memory, S_IFREG)) < 0 ||
        (doorbell = shared_file_open(launcher, bell, S_IFIFO)) < 0)
        return explain("cannot reach the mpiexec that " JOB_VARIABLE
                       " names (it must be running, as this user)");
    const char *complaint = map_control();
    if (complaint) return complaint;

    int32_t holder = 0;
    if (!atomic_compare_exchange_strong(&boot_own_place()->pid, &holder, getpid()))
        return give_up_place(holder);
    boot_own_place()->shares_pids = job_pid_namespace() == boot.node.control->pid_namespace;
    boot_own_place()->is_wrapped = getppid() != launcher && boot_own_place()->shares_pids;
    has_launcher = true;
    return NULL;
}

/* Takes one of the CPUs that the launcher has chosen, or any of them for JOB_NO_CPU. */
static int take_cpu(int wanted) {
    int size = boot.node.control->size;
    for (int i = 0; i < min64(size, CPU_SETSIZE); i++) {
        _Atomic int32_t *offer = &boot.node.control->ranks[(boot.place + i) % size].free_cpu;
        int32_t cpu = *offer;
        bool is_wanted = cpu != JOB_NO_CPU && (cpu == wanted || wanted == JOB_NO_CPU);
        if (is_wanted && atomic_compare_exchange_strong(offer, &cpu, JOB_NO_CPU)) return cpu;
    }
    return JOB_NO_CPU;
}

/* The kernel is slow to part processes that start on one core. A move takes time too, so a rank stays where
 * it is if it can. */
static void spread_out(void) {
    int cpu = take_cpu(sched_getcpu());
    cpu_move_to(cpu == JOB_NO_CPU ? take_cpu(JOB_NO_CPU) : cpu);
}

/* stdio would hold back output to the launcher's pipe, and lose it if the job were ended. */
static void buffer_stdout_by_line(void) {
    static char buffer[BUFSIZ];
    struct stat about;
    bool is_unbuffered = __fbufsize(stdout) == 1;
    if (is_unbuffered || fstat(STDOUT_FILENO, &about) != 0 || !S_ISFIFO(about.st_mode)) return;
    fflush(stdout);
    setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
}

/* Under another MPI's launcher each process would take itself for the whole job, and say nothing. */
static void warn_of_other_launcher(void) {
    static const char *const variables[][2] = {{"PMI_SIZE", "PMI_RANK"},
                                               {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                               {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};
    for (size_t i = 0; i < LENGTH(variables) && !getenv(JOB_RANK_VARIABLE); i++) {
        const char *size = getenv(variables[i][0]), *rank = getenv(variables[i][1]);
        if (!size || !rank || strtol(size, NULL, 10) < 2) continue;
        if (strtol(rank, NULL, 10) == 0)
            say("warning: another launcher has started this program (%s=%s), so its processes run as "
                "separate "
                "one-rank jobs\n  start it with Weft's mpiexec",
                variables[i][0], size);
        return;
    }
}

static void leave_forked_child(void) {
    boot.is_forked = true;
    has_launcher = false;
    close_files();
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

const char *boot_join(void) {
    const char *complaint = claim_place();
    if (complaint) return complaint;
    if (has_launcher) {
        /* An MPI program that this one starts is not the rank, whichever library it uses. */
        unsetenv(JOB_VARIABLE);
        unsetenv(JOB_PMI_VARIABLE);
        buffer_stdout_by_line();
        spread_out();
    } else {
        settings_warn_of_unknown();
        warn_of_other_launcher();
        struct job_plan plan = {.shape = {.ranks = 1, .replicas = 1, .nodes = 1}};
        shape_draw(&plan.shape);
        boot.node.control = job_create(&plan, &boot.node.memory_fd);
        if (!boot.node.control) return explain("cannot create shared memory");
        boot_own_place()->pid = getpid();
        boot_own_place()->shares_pids = true;
    }
    pthread_atfork(NULL, NULL, leave_forked_child);
    boot_own_place()->current_call = &current_call;
    boot_own_place()->library_lock = &library_lock;
    boot_own_place()->resting_threads = &wait_resting_threads;
    read_identity();

    /* The launcher sets `is_deserted` and then reads the states, so one of the two sees the other. */
    boot_own_place()->state = RANK_RUNNING;
    if (boot_own_place()->is_wrapped || boot.node.control->is_deserted) ring_doorbell();
    return settings_load();
}

/* The launcher looks for new addresses when the doorbell rings, and writes those of other nodes. */
const char *boot_publish_address(const void *address, size_t bytes) {
    if (bytes == 0 || bytes > NET_ADDRESS_ROOM) return "the network's addresses are longer than Weft allows";
    struct net_address *own = &map_process(boot.map, boot.process)->address;
    memcpy(own->data, address, bytes);
    own->bytes = (uint32_t)bytes;
    ring_doorbell();
    return NULL;
}

const struct net_address *boot_find_address(peer_id process) {
    const struct net_address *address = &map_process(boot.map, process)->address;
    return address->bytes ? address : NULL;
}

void boot_announce_finalize(void) {
    boot_own_place()->state = RANK_FINALIZING;
    boot_own_place()->is_finalizing = true;
    if (++boot.node.control->finalizing < boot.node.size && !boot.map->shape.survives_deaths) return;
    for (int place = 0; place < boot.node.size; place++) bell_ring(boot_bell(place));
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

/* The control block stays mapped: bells may still be rung, and a later error reported. */
void boot_leave(void) {
    boot_own_place()->state = RANK_FINALIZED;
    boot_own_place()->has_left = true;
    close_files();
}

static void compose(char *text, size_t room, struct call call, const char *report) {
    char place[SITE_ROOM];
    *text = '\0';
    if (call.name && boot.size > 0)
        text_append(text, room, "%srank %d: ", boot.is_forked ? "a child of " : "", boot.rank);
    if (call.name)
        text_append(text, room, "%s%s: ", call.name,
                    site_describe(SITE_THIS_PROCESS, (uintptr_t)site_in_program(call.site), place));
    text_append(text, room, "%s", report);
}

noreturn void boot_abort_call(int status, struct call call, const char *report) {
    int exit_status = job_exit_status(status);
    fflush(NULL);
    if (!boot.node.control) claim_place();
    if (!has_launcher) {
        char text[JOB_REPORT_ROOM];
        compose(text, sizeof text, call, report);
        say("%s", text);
        _exit(exit_status);
    }
    if (!atomic_exchange(&boot.node.control->has_reporter, true)) {
        compose(boot.node.control->report, sizeof boot.node.control->report, call, report);
        boot.node.control->abort_status = exit_status;
        boot.node.control->has_report = true;
    }
    boot_own_place()->state = RANK_ABORTED;
    ring_doorbell();
    _exit(exit_status);
}

noreturn void boot_abort(int status, const char *report) {
    boot_abort_call(status, (struct call){0}, report);
}

bool boot_is_first_to_say(uint64_t hash) {
    for (size_t i = 0; i < LENGTH(boot.node.control->things_said); i++) {
        uint64_t said = 0;
        if (atomic_compare_exchange_strong(&boot.node.control->things_said[i], &said, hash)) return true;
        if (said == hash) break;
    }
    return false;
}
