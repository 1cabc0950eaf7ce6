#include "boot/job.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int places_in(const struct job_plan *plan) {
    int places = 0;
    for (int number = 0; number < shape_processes(&plan->shape); number++)
        places += !plan->nodes || plan->nodes[number] == plan->node;
    return places;
}

struct job_control *job_create(const struct job_plan *plan, int *fd) {
    int size = places_in(plan);
    size_t before_map = sizeof(struct job_control) + (size_t)size * sizeof(struct job_rank);
    size_t after_map = plan->shape.nodes > 1 ? (size_t)size * sizeof(struct name_request) : 0;
    after_map += (size_t)map_long_address_bytes(&plan->shape);
    int64_t bytes =
        round_up((int64_t)(before_map + after_map) + map_bytes(&plan->shape), sysconf(_SC_PAGESIZE));
    *fd = memfd_create(JOB_FILE_NAME, MFD_CLOEXEC);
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
    control->bytes = bytes;
    map_build(job_map(control), plan);
    control->first_peer = map_node(job_map(control), plan->node)->first_peer;
    return control;
}

void job_wake_all(struct job_control *control) {
    for (int place = 0; place < control->size; place++)
        doorbell_wake(&control->ranks[place].doorbell, DOORBELL_ANY);
}

void job_announce_death(struct job_control *control, peer_id peer) {
    if (map_note_death(job_map(control), peer)) job_wake_all(control);
}
