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

static struct job_rank *own_place(void) { return &boot.control->ranks[boot.rank]; }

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
    if (pread(boot.memory_fd, &header, sizeof header, 0) != sizeof header || header.format != JOB_FORMAT)
        return "mpiexec belongs to another version of Weft; use the one that came with this library";
    if (boot.rank < 0 || boot.rank >= header.size) return JOB_RANK_VARIABLE " is not a rank of this job";
    void *control =
        mmap(NULL, job_control_bytes(header.size), PROT_READ | PROT_WRITE, MAP_SHARED, boot.memory_fd, 0);
    if (control == MAP_FAILED) return explain("cannot map the job's shared memory");
    boot.control = control;
    return NULL;
}

static void close_files(void) {
    close(boot.memory_fd);
    if (doorbell >= 0) close(doorbell);
    boot.memory_fd = doorbell = -1;
}

/* While the holder of a place lives, another process with its environment is a child of its, and runs alone.
 */
static const char *give_up_place(pid_t holder) {
    int size = boot.control->size;
    munmap(boot.control, job_control_bytes(size));
    close_files();
    boot = (struct boot){0};
    if (size == 1 || kill(holder, 0) == 0 || errno != ESRCH) return NULL;
    return "this rank has already run an MPI program; start each program with an mpiexec of its own";
}

/* Takes the place that the environment names, if it names one. `has_launcher` tells whether it did. */
static const char *claim_place(void) {
    const char *job = getenv(JOB_VARIABLE), *rank = getenv(JOB_RANK_VARIABLE);
    if (!job || !*job) return NULL;
    int launcher;
    struct shared_file memory, bell;
    if (!rank ||
        sscanf(job, JOB_VARIABLE_FORMAT, &launcher, &memory.fd, &memory.inode, &bell.fd, &bell.inode) != 5)
        return JOB_VARIABLE " or " JOB_RANK_VARIABLE " is not as mpiexec set it";
    boot.rank = (int)strtol(rank, NULL, 10);
    if ((boot.memory_fd = shared_file_open(launcher, memory, S_IFREG)) < 0 ||
        (doorbell = shared_file_open(launcher, bell, S_IFIFO)) < 0)
        return explain("cannot reach the mpiexec that " JOB_VARIABLE
                       " names (it must be running, as this user)");
    const char *complaint = map_control();
    if (complaint) return complaint;

    int32_t holder = 0;
    if (!atomic_compare_exchange_strong(&own_place()->pid, &holder, getpid())) return give_up_place(holder);
    own_place()->shares_pids = job_pid_namespace() == boot.control->pid_namespace;
    own_place()->is_wrapped = getppid() != launcher && own_place()->shares_pids;
    has_launcher = true;
    return NULL;
}

/* Takes one of the CPUs that the launcher has chosen, or any of them for JOB_NO_CPU. */
static int take_cpu(int wanted) {
    int size = boot.control->size;
    for (int i = 0; i < min64(size, CPU_SETSIZE); i++) {
        _Atomic int32_t *offer = &boot.control->ranks[(boot.rank + i) % size].free_cpu;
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
        boot.control = job_create(1, &boot.memory_fd);
        if (!boot.control) return explain("cannot create shared memory");
        own_place()->pid = getpid();
        own_place()->shares_pids = true;
    }
    pthread_atfork(NULL, NULL, leave_forked_child);
    own_place()->current_call = &current_call;
    own_place()->library_lock = &library_lock;
    own_place()->resting_threads = &wait_resting_threads;
    boot.size = boot.control->size;
    boot.cores = boot.control->cores;
    boot.first_peer = boot.control->first_peer;
    boot.self = boot.first_peer + boot.rank;
    boot.app_number = own_place()->app_number;
    boot.memory_start = job_control_bytes(boot.size);

    /* The launcher sets `is_deserted` and then reads the states, so one of the two sees the other. */
    own_place()->state = RANK_RUNNING;
    if (own_place()->is_wrapped || boot.control->is_deserted) ring_doorbell();
    return settings_load();
}

void boot_announce_finalize(void) {
    own_place()->state = RANK_FINALIZING;
    if (++boot.control->finalizing < boot.size) return;
    for (int rank = 0; rank < boot.size; rank++) bell_ring(boot_bell(rank));
}

bool boot_all_finalizing(void) { return boot.control->finalizing == boot.size; }

/* The control block stays mapped: bells may still be rung, and a later error reported. */
void boot_leave(void) {
    own_place()->state = RANK_FINALIZED;
    own_place()->has_left = true;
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
    if (!boot.control) claim_place();
    if (!has_launcher) {
        char text[JOB_REPORT_ROOM];
        compose(text, sizeof text, call, report);
        say("%s", text);
        _exit(exit_status);
    }
    if (!atomic_exchange(&boot.control->has_reporter, true)) {
        compose(boot.control->report, sizeof boot.control->report, call, report);
        boot.control->abort_status = exit_status;
        boot.control->has_report = true;
    }
    own_place()->state = RANK_ABORTED;
    ring_doorbell();
    _exit(exit_status);
}

noreturn void boot_abort(int status, const char *report) {
    boot_abort_call(status, (struct call){0}, report);
}

bool boot_is_first_to_say(uint64_t hash) {
    for (size_t i = 0; i < LENGTH(boot.control->things_said); i++) {
        uint64_t said = 0;
        if (atomic_compare_exchange_strong(&boot.control->things_said[i], &said, hash)) return true;
        if (said == hash) break;
    }
    return false;
}
