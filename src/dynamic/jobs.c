#include "dynamic/jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dynamic/dynamic.h"
#include "dynamic/sentry.h"
#include "p2p/settle.h"
#include "shm/shm.h"

struct other_job {
    struct list link;
    struct shared_node node;
    struct segment *segment;
    bool shows_life; /* false where the system keeps no locks */
    bool is_over;
    uint32_t last_cell; /* once it is over: nothing of it lies in the inbox from here on */
};

static struct list others = LIST_EMPTY(others);

static struct other_job *other_of(struct list *link) { return CONTAINER_OF(link, struct other_job, link); }

/* ---- Life ---- */

/* Closing any descriptor of the file would drop the lock, so a process never fetches its own job. */
void dynamic_show_life(void) {
    fcntl(boot.node.memory_fd, F_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1});
}

static bool is_unlocked(const struct shared_node *job) {
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    return fcntl(job->memory_fd, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

static bool has_no_process(const struct other_job *other) {
    return other->shows_life && is_unlocked(&other->node);
}

static bool has_unfinished_rank(const struct shared_node *job) {
    for (int rank = 0; rank < job->size; rank++) {
        enum rank_state state = job->control->ranks[rank].state;
        if (state != RANK_FINALIZED && state != RANK_NOT_STARTED) return true;
    }
    return false;
}

void jobs_patrol(void) {
    for (struct list *link = others.next; link != &others; link = link->next) {
        const struct other_job *other = other_of(link);
        if (!other->segment->connections || !has_no_process(other) || !has_unfinished_rank(&other->node))
            continue;
        char report[256];
        snprintf(report, sizeof report,
                 "rank %d: a connected job has failed (its rank 0 was process %d), so this one cannot go on\n"
                 "  jobs are independent only after MPI_Comm_disconnect",
                 boot.rank, (int)other->node.control->ranks[0].pid);
        boot_abort(EXIT_FAILURE, report);
    }
}

/* ---- Attaching ---- */

static uint64_t inode_of(int fd) {
    struct stat about;
    return fstat(fd, &about) == 0 ? about.st_ino : 0;
}

int job_offer(const struct segment *segment, struct card *card) {
    const struct shared_node *job = &segment->node;
    *card =
        (struct card){.inode = inode_of(job->memory_fd), .first_peer = job->first_peer, .size = job->size};
    TRY(address_draw("job", &card->handout));
    int cause = handout_offer(&card->handout, &card->inode, sizeof card->inode, job->memory_fd);
    return cause ? fail(MPI_ERR_OTHER, "cannot open a socket: %s", strerror(cause)) : MPI_SUCCESS;
}

static int find_attached(const struct card *card, bool *is_attached) {
    *is_attached = false;
    for (const struct segment *segment = &own_segment; segment; segment = segment->next) {
        const struct shared_node *job = &segment->node;
        if (card->first_peer >= job->first_peer + (peer_id)job->size ||
            job->first_peer >= card->first_peer + (peer_id)card->size)
            continue;
        *is_attached = inode_of(job->memory_fd) == card->inode;
        if (!*is_attached)
            return fail(MPI_ERR_OTHER,
                        "two jobs have by chance drawn overlapping process numbers (%d from %u, and %d from "
                        "%u), so they cannot be connected; start one of them again",
                        job->size, job->first_peer, card->size, card->first_peer);
    }
    return MPI_SUCCESS;
}

static int map_control(const struct card *card, int fd, struct shared_node *job) {
    struct job_control header;
    struct stat about;
    if (fstat(fd, &about) != 0 || about.st_ino != card->inode ||
        pread(fd, &header, sizeof header, 0) != sizeof header || header.format != JOB_FORMAT ||
        about.st_size < header.bytes || header.size != card->size || header.first_peer != card->first_peer)
        return fail(MPI_ERR_OTHER,
                    "the other job's memory is not as expected; both need one version of Weft");
    void *control = mmap(NULL, header.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map another job's shared memory: %s", strerror(errno));
    *job = (struct shared_node){.first_peer = card->first_peer,
                                .size = card->size,
                                .cores = header.cores,
                                .memory_fd = fd,
                                .memory_start = header.bytes,
                                .control = control};
    return MPI_SUCCESS;
}

static void job_close(const struct shared_node *job) {
    if (job->control) munmap(job->control, job->memory_start);
    close(job->memory_fd);
}

static int job_register(const struct shared_node *job) {
    struct other_job *other = malloc(sizeof *other);
    int error = other ? segment_attach(job) : fail_no_memory("another job");
    if (error || !other) {
        free(other);
        return error;
    }
    *other = (struct other_job){
        .node = *job, .segment = segment_of(job->first_peer), .shows_life = !is_unlocked(job)};
    sentry_lock();
    list_append(&others, &other->link);
    sentry_unlock();
    return MPI_SUCCESS;
}

int job_attach(const struct card *card) {
    bool is_attached;
    if (card->size < 1 || card->size > NODE_MAX_RANKS || card->first_peer > (1u << PEER_BITS) - card->size)
        return fail(MPI_ERR_OTHER, "the other side describes a job that cannot exist");
    TRY(find_attached(card, &is_attached));
    if (is_attached) return MPI_SUCCESS;
    uint64_t inode;
    struct shared_node job = {0};
    int cause = socket_fetch(&card->handout, &inode, sizeof inode, &job.memory_fd);
    if (cause) return fail(MPI_ERR_OTHER, "cannot get another job's shared memory: %s", strerror(cause));
    /* Another thread may have fetched it meanwhile. */
    int error = find_attached(card, &is_attached);
    if (!error && !is_attached) error = map_control(card, job.memory_fd, &job);
    if (!error && !is_attached) error = job_register(&job);
    if (error || is_attached) job_close(&job);
    return error;
}

/* ---- Forgetting ---- */

static bool can_forget(struct other_job *other) {
    if (other->segment->connections > 0) return false;
    if (!other->is_over && has_no_process(other)) {
        other->is_over = true;
        other->last_cell = position_of(shm.inbox.queue->claimed).cell;
    }
    return other->is_over && other->last_cell - shm.inbox.at.cell - 1 >= shm.inbox.size.cells;
}

static void remove_jobs(bool all) {
    for (struct list *link = others.next, *next; link != &others; link = next) {
        struct other_job *other = other_of(link);
        next = link->next;
        if (!all && !can_forget(other)) continue;
        sentry_lock();
        list_remove(link);
        sentry_unlock();
        if (!all) p2p_forget_job(other->segment);
        job_close(&other->node);
        free(other);
    }
}

void jobs_forget_ended(void) {
    progress_sweep();
    remove_jobs(false);
}

void dynamic_finish(void) { remove_jobs(true); }
