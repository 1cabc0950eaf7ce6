#include "boot/job.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

int64_t job_control_bytes(int size) {
    size_t bytes = sizeof(struct job_control) + (size_t)size * sizeof(struct job_rank);
    return round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
}

static peer_id random_first_peer(int size) {
    uint32_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        random = (uint32_t)clock_now() * 2654435761u + (uint32_t)getpid();
    return JOB_MAX_RANKS + random % ((1u << PEER_BITS) - JOB_MAX_RANKS - (uint32_t)size);
}

struct job_control *job_create(int size, int *fd) {
    int64_t bytes = job_control_bytes(size);
    *fd = memfd_create("weft", MFD_CLOEXEC);
    if (*fd < 0) return NULL;
    struct job_control *control = MAP_FAILED;
    if (fchmod(*fd, S_IRUSR | S_IWUSR) == 0 && ftruncate(*fd, bytes) == 0)
        control = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (control == MAP_FAILED) {
        int cause = errno;
        close(*fd);
        errno = cause;
        return NULL;
    }
    control->format = JOB_FORMAT;
    control->size = size;
    control->cores = job_usable_cores();
    control->first_peer = random_first_peer(size);
    return control;
}

uint64_t job_pid_namespace(void) {
    struct stat about;
    return stat("/proc/self/ns/pid", &about) == 0 ? about.st_ino : 0;
}
