/* Joining a job of Weft's own launcher, which has made the node's file and named a place in it. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/text.h"
#include "boot/parts.h"

static int wakeup_pipe = -1;

/* One of the launcher's descriptors. */
struct shared_file {
    int fd;
    uintmax_t inode;
};

bool place_remark(const char *text) {
    ssize_t written = -1;
    while (wakeup_pipe >= 0 && (written = write(wakeup_pipe, text, strlen(text) + 1)) < 0 && errno == EINTR)
        continue;
    return written > 0;
}

/* If the pipe is full, the launcher is going to look anyway. */
void place_notify_launcher(void) { place_remark(""); }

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

const char *place_map_control(void) {
    struct job_control header;
    if (pread(boot.node.memory_fd, &header, sizeof header, 0) != sizeof header || header.format != JOB_FORMAT)
        return "mpiexec belongs to another version of Weft; use the one that came with this library";
    if (boot.place < 0 || boot.place >= header.size) return JOB_PLACE_VARIABLE " is not a place in this job";
    void *control = mmap(NULL, header.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, boot.node.memory_fd, 0);
    if (control == MAP_FAILED) return boot_explain("cannot map the job's shared memory");
    boot.node.control = control;
    return NULL;
}

void place_close_files(void) {
    close(boot.node.memory_fd);
    if (wakeup_pipe >= 0) close(wakeup_pipe);
    boot.node.memory_fd = wakeup_pipe = -1;
}

/* The place is taken. If its holder lives, this process is the holder's child, and runs alone. */
static const char *give_up_place(pid_t holder) {
    int size = shape_processes(&job_map(boot.node.control)->shape);
    munmap(boot.node.control, boot.node.control->bytes);
    place_close_files();
    boot = (struct boot){0};
    if (size == 1 || kill(holder, 0) == 0 || errno != ESRCH) return NULL;
    return "this rank has already run an MPI program; start each program with an mpiexec of its own";
}

const char *place_claim(void) {
    return place_claim_in(getenv(JOB_VARIABLE), text_number(getenv(JOB_PLACE_VARIABLE)));
}

const char *place_claim_in(const char *job, int place) {
    int launcher;
    struct shared_file memory, wakeup_file;
    if (place < 0 || sscanf(job, JOB_VARIABLE_FORMAT, &launcher, &memory.fd, &memory.inode, &wakeup_file.fd,
                            &wakeup_file.inode) != 5)
        return JOB_VARIABLE " or " JOB_PLACE_VARIABLE " is not as mpiexec set it";
    boot.place = place;
    if ((boot.node.memory_fd = shared_file_open(launcher, memory, S_IFREG)) < 0 ||
        (wakeup_pipe = shared_file_open(launcher, wakeup_file, S_IFIFO)) < 0)
        return boot_explain("cannot reach the mpiexec that " JOB_VARIABLE
                            " names (it must be running, as this user)");
    PASS_ON(place_map_control());

    int32_t holder = 0;
    if (!atomic_compare_exchange_strong(&boot_own_place()->pid, &holder, getpid()))
        return give_up_place(holder);
    boot_own_place()->shares_pids = system_namespace("pid") == boot.node.control->pid_namespace;
    boot_own_place()->is_wrapped = getppid() != launcher && boot_own_place()->shares_pids;
    boot.universe_size = job_universe_size(boot.node.control, getenv(JOB_UNIVERSE_VARIABLE));
    boot.starter = STARTER_MPIEXEC;
    return NULL;
}

/* Takes one of the CPUs that the launcher has chosen, or any of them for NO_CPU. */
static int take_cpu(int wanted) {
    int size = boot.node.control->size;
    for (int i = 0; i < min64(size, CPU_SETSIZE); i++) {
        _Atomic int32_t *offer = &boot.node.control->ranks[(boot.place + i) % size].free_cpu;
        int32_t cpu = *offer;
        bool is_wanted = cpu != NO_CPU && (cpu == wanted || wanted == NO_CPU);
        if (is_wanted && atomic_compare_exchange_strong(offer, &cpu, NO_CPU)) return cpu;
    }
    return NO_CPU;
}

/* The kernel is slow to part processes that start on one core. A move takes time too, so a rank stays where
 * it is if it can. But in a node of several domains, collectives count on where the launcher has put it. */
void place_spread_out(void) {
    const struct job_control *control = boot.node.control;
    const struct map_process *processes = map_process(job_map(control), control->first_peer);
    for (int place = 0; place < control->size; place++) {
        if (!processes[place].domains[DOMAIN_CACHE]) continue;
        cpu_move_to(boot_own_place()->free_cpu);
        return;
    }
    int cpu = take_cpu(sched_getcpu());
    cpu_move_to(cpu == NO_CPU ? take_cpu(NO_CPU) : cpu);
}
