#include "dynamic/jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/system.h"
#include "dynamic/dynamic.h"
#include "dynamic/monitor.h"
#include "p2p/quiesce.h"
#include "transport/deaths.h"
#include "transport/shm/shm.h"

struct other_job {
    struct list link;
    struct shared_node node;
    struct segment *segment;
    bool shows_life; /* false where the system keeps no locks */
    bool is_over;
    uint32_t last_cell; /* once it is over: nothing of it lies in the inbox from here on */
};

/* It is kept for good, as are the routes to its processes. */
struct remote_job {
    struct remote_job *next;
    struct card card;
    struct net_job state;
};

static struct list others = LIST_EMPTY(others);
static struct remote_job *remote_jobs;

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

/* A job's launcher marks each death, but not the last, nor any once it has been killed itself. Returns false
 * if the job has aborted, which is no death. */
static bool note_deaths(const struct other_job *other) {
    const struct shared_node *job = &other->node;
    bool is_over = has_no_process(other), has_news = false;
    for (int rank = 0; rank < job->size; rank++)
        if (job->control->ranks[rank].state == RANK_ABORTED) return false;
    for (int rank = 0; rank < job->size; rank++) {
        peer_id peer = job->first_peer + (peer_id)rank;
        atomic_bool *is_dead = &map_process(job_map(job->control), peer)->is_dead;
        if (is_over && job->control->ranks[rank].state != RANK_FINALIZED) *is_dead = true;
        if (*is_dead) has_news |= deaths_add(peer);
    }
    if (has_news) wait_wake_all();
    return true;
}

void jobs_check_alive(void) {
    for (struct list *link = others.next; link != &others; link = link->next) {
        const struct other_job *other = other_of(link);
        if (job_shows_deaths() && note_deaths(other)) continue;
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

/* ---- Cards ---- */

struct machine machine_own(void) {
    static uint64_t sockets;
    if (!sockets) sockets = system_kernel_identity() + system_namespace("net");
    return (struct machine){sockets, geteuid()};
}

static struct card own_card(void) {
    struct card card = {.first_peer = boot.map->shape.first_peer, .size = boot.size};
    if (boot.map->shape.nodes > 1) return card;
    card.machine = machine_own();
    card.inode = system_inode_of(boot.node.memory_fd);
    return card;
}

static bool is_on_one_machine(const struct card *card) { return card->machine.sockets; }

static bool is_same_job(const struct card *one, const struct card *other) {
    return one->first_peer == other->first_peer && one->size == other->size && one->inode == other->inode;
}

bool cards_are_local(const struct card *one, const struct card *other) {
    return is_same_job(one, other) ||
           (is_on_one_machine(one) && memcmp(&one->machine, &other->machine, sizeof one->machine) == 0);
}

int job_offer(struct card *card) {
    *card = own_card();
    TRY(monitor_start());
    if (!is_on_one_machine(card)) return MPI_SUCCESS;
    TRY(address_draw("job", &card->handout));
    int cause = handout_offer(&card->handout, &card->inode, sizeof card->inode, boot.node.memory_fd);
    return cause ? fail(MPI_ERR_OTHER, "cannot open a socket: %s", strerror(cause)) : MPI_SUCCESS;
}

static int compare_jobs(const struct card *known, const struct card *card, bool *is_known) {
    if (!card_has(known, card->first_peer) && !card_has(card, known->first_peer)) return MPI_SUCCESS;
    *is_known = is_same_job(known, card);
    if (*is_known) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "two jobs have by chance drawn overlapping process numbers (%d from %u, and %d from "
                "%u), so they cannot be connected; start one of them again",
                known->size, known->first_peer, card->size, card->first_peer);
}

static int find_known(const struct card *card, bool *is_known) {
    struct card known = own_card();
    *is_known = false;
    TRY(compare_jobs(&known, card, is_known));
    for (const struct segment *segment = own_segment.next; segment; segment = segment->next) {
        const struct shared_node *job = &segment->node;
        known = (struct card){job->first_peer, job->size, .inode = system_inode_of(job->memory_fd)};
        TRY(compare_jobs(&known, card, is_known));
    }
    for (const struct remote_job *job = remote_jobs; job; job = job->next)
        TRY(compare_jobs(&job->card, card, is_known));
    return MPI_SUCCESS;
}

/* ---- Learning of a job ---- */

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
    monitor_lock();
    list_append(&others, &other->link);
    monitor_unlock();
    return MPI_SUCCESS;
}

static int job_attach(const struct card *card) {
    bool is_attached;
    uint64_t inode;
    struct shared_node job = {0};
    int cause = socket_fetch(&card->handout, &inode, sizeof inode, &job.memory_fd);
    if (cause) return fail(MPI_ERR_OTHER, "cannot get another job's shared memory: %s", strerror(cause));
    /* Another thread may have fetched it meanwhile. */
    int error = find_known(card, &is_attached);
    if (!error && !is_attached) error = map_control(card, job.memory_fd, &job);
    if (!error && !is_attached) error = job_register(&job);
    if (error || is_attached) job_close(&job);
    return error;
}

int job_learn(const struct card *card) {
    int most = is_on_one_machine(card) ? NODE_MAX_RANKS : JOB_MAX_RANKS;
    if (card->size < 1 || card->size > most || card->first_peer < JOB_MAX_RANKS ||
        card->first_peer > (1u << PEER_BITS) - card->size)
        return fail(MPI_ERR_OTHER, "the other side describes a job that cannot exist");
    bool is_known;
    TRY(find_known(card, &is_known));
    if (is_known) return MPI_SUCCESS;
    struct card own = own_card();
    if (cards_are_local(&own, card)) return job_attach(card);
    struct remote_job *job = malloc(sizeof *job);
    if (!job) return fail_no_memory("another job");
    *job = (struct remote_job){.next = remote_jobs, .card = *card};
    remote_jobs = job;
    return MPI_SUCCESS;
}

struct net_job *job_find_remote(const struct card *card) {
    for (struct remote_job *job = remote_jobs; job; job = job->next)
        if (is_same_job(&job->card, card)) return &job->state;
    return NULL;
}

bool job_is_met(peer_id first_peer) {
    for (const struct remote_job *job = remote_jobs; job; job = job->next)
        if (job->card.first_peer == first_peer) return true;
    return segment_of(first_peer);
}

/* ---- Forgetting ---- */

static bool can_forget(struct other_job *other) {
    if (other->segment->connections > 0) return false;
    if (!other->is_over && has_no_process(other)) {
        other->is_over = true;
        other->last_cell = position_of(MAIN_VCI->shm.inbox.queue->claimed).cell;
    }
    return other->is_over &&
           other->last_cell - MAIN_VCI->shm.inbox.at.cell - 1 >= MAIN_VCI->shm.inbox.size.cells;
}

static void remove_jobs(bool all) {
    for (struct list *link = others.next, *next; link != &others; link = next) {
        struct other_job *other = other_of(link);
        next = link->next;
        if (!all && !can_forget(other)) continue;
        monitor_lock();
        list_remove(link);
        monitor_unlock();
        if (!all) p2p_forget_job(other->segment);
        job_close(&other->node);
        free(other);
    }
}

void jobs_forget_ended(void) {
    progress_sweep(MAIN_VCI);
    remove_jobs(false);
}

void dynamic_finish(void) {
    remove_jobs(true);
    deaths_finish();
    for (struct remote_job *job; (job = remote_jobs); free(job)) remote_jobs = job->next;
}
