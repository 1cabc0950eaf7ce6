/* A wrapper such as `env -i` takes away the variables that name a rank's place. Such a process would run as a
 * job of its own, and the mistake would show only in the results. So a process with no launcher's variables
 * looks for Weft's launcher among its ancestors, and asks it which of its children leads here.
 *
 * If that child has lost the variables too, no process can join in any other way, and this one does. If it
 * still has them, it may be a script that runs a helper alone on purpose, before or after the real rank. The
 * process then runs alone and leaves a mark, and the launcher ends the job if the real rank never comes. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/text.h"
#include "boot/parts.h"

/* Returns the nearest supervisor among the ancestors, or 0, and sets its child on the way there. */
static int find_supervisor(int *child) {
    *child = getpid();
    for (int process = getppid(), i = 0; process > 1 && i < MOST_GENERATIONS; i++) {
        char status[256];
        system_read(status, sizeof status, "/proc/%d/stat", process);
        /* The line starts "PID (NAME) STATE PARENT", and the name may hold anything. */
        const char *name = strchr(status, '('), *rest = strrchr(status, ')');
        if (!name || !rest || strlen(rest) <= strlen(") S ")) return 0;
        if (text_starts_with(name, "(" JOB_SUPERVISOR_NAME ") ")) return process;
        *child = process;
        process = (int)strtol(rest + strlen(") S "), NULL, 10);
    }
    return 0;
}

/* Maps the control block in one of the supervisor's descriptors, or returns NULL if that is something else.
 */
static struct job_control *map_job_file(int descriptors, const char *name) {
    char target[64] = "";
    if (readlinkat(descriptors, name, target, sizeof target - 1) < 0 ||
        !text_starts_with(target, "/memfd:" JOB_FILE_NAME " "))
        return NULL;
    int fd = openat(descriptors, name, O_RDWR | O_CLOEXEC);
    if (fd < 0) return NULL;
    struct job_control header, *control = MAP_FAILED;
    if (pread(fd, &header, sizeof header, 0) == sizeof header && header.format == JOB_FORMAT)
        control = mmap(NULL, header.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return control == MAP_FAILED ? NULL : control;
}

static uintmax_t inode_at(int supervisor, int fd) {
    char path[64];
    struct stat about;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", supervisor, fd);
    return stat(path, &about) == 0 ? about.st_ino : 0;
}

/* A container may hide the ancestors, and still pass on the job's file. A rank that had joined would have
 * kept that from its children. */
static bool has_inherited_job_file(void) {
    DIR *descriptors = opendir("/proc/self/fd");
    bool has = false;
    for (const struct dirent *entry; descriptors && !has && (entry = readdir(descriptors));) {
        struct job_control *control = map_job_file(dirfd(descriptors), entry->d_name);
        has = control && job_map(control)->shape.ranks > 1;
        if (control) munmap(control, control->bytes);
    }
    if (descriptors) closedir(descriptors);
    return has;
}

static const char *refuse_wrapper(const char *deed) {
    return complain(
        "mpiexec has started this process through a wrapper that has cleared the environment and %s\n"
        "  a rank needs the user of mpiexec, and in a container the WEFT_JOB* variables\n"
        "  to run it as a job of its own instead, set WEFT_LAUNCHER=none after the wrapper",
        deed);
}

const char *stray_find_place(void) {
    int child, supervisor = find_supervisor(&child), found = -1;
    if (!supervisor) return has_inherited_job_file() ? refuse_wrapper("hidden mpiexec") : NULL;
    char text[128];
    if (!inode_at(supervisor, STDERR_FILENO) && errno == EACCES) return refuse_wrapper("changed the user");
    snprintf(text, sizeof text, "/proc/%d/fd", supervisor);
    DIR *descriptors = opendir(text);
    if (!descriptors) return boot_explain("cannot look for this process's place in mpiexec's job");
    for (const struct dirent *entry; found < 0 && (entry = readdir(descriptors));) {
        struct job_control *control = map_job_file(dirfd(descriptors), entry->d_name);
        for (int place = 0, fd = text_number(entry->d_name); control && place < control->size; place++) {
            struct job_rank *rank = &control->ranks[place];
            if (rank->first_child != child || rank->pid) continue;
            if (child != getpid() && fingerprint_has_job_variable(child))
                rank->has_stray = true;
            else
                found = place;
            snprintf(text, sizeof text, JOB_VARIABLE_FORMAT, supervisor, fd, inode_at(supervisor, fd),
                     control->wakeup_fd, inode_at(supervisor, control->wakeup_fd));
        }
        if (control) munmap(control, control->bytes);
    }
    closedir(descriptors);
    return found < 0 ? NULL : place_claim_in(text, found);
}
