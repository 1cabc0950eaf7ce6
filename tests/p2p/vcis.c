/* Threads on communicators of their own and on a shared one, in a seeded mixture with wildcards, windows,
 * datatypes and the making and freeing of communicators. Every message says what it must contain. */
// run: -n 2
// run: -n 3
// run: --split-nodes 2 -n 3
// sanitizers: thread
#include <pthread.h>

#include "rma/served.h"
#include "support/job.h"
#include "support/random.h"

enum { THREADS = 4, STEPS = 120, LONGEST = 40000 };

struct worker {
    int number, next, previous;
    struct random random; /* the same on all ranks */
    MPI_Comm comm;
    MPI_Win win;
    int additions;
    int out[2 * LONGEST], in[2 * LONGEST];
};

static MPI_Comm shared;
static MPI_Datatype every_other; /* used by all threads at once */

static int value_of(const struct worker *worker, int rank, int step, int index) {
    return (rank * THREADS + worker->number) * 1000003 + step * 101 + index;
}

static int prepare(struct worker *worker, int step) {
    static const int counts[] = {1, 8, 300, 5000, LONGEST};
    int count = counts[random_in(&worker->random, 0, COUNT_OF(counts) - 1)];
    for (int i = 0; i < 2 * count; i++)
        worker->out[i] = value_of(worker, world_rank, step, i), worker->in[i] = -1;
    return count;
}

static void expect_received(const struct worker *worker, int step, int count, int stride) {
    for (int i = 0; i < count * stride; i += stride)
        EXPECT_EQ(worker->in[i], value_of(worker, worker->previous, step, i));
}

static void exchange_with_wildcards(struct worker *worker, int step) {
    int count = prepare(worker, step), stride = random_in(&worker->random, 1, 2),
        mode = random_in(&worker->random, 0, 2);
    MPI_Datatype type = stride == 1 ? MPI_INT : every_other;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(worker->in, count, type, MPI_ANY_SOURCE, MPI_ANY_TAG, worker->comm, &requests[0]);
    (mode == 0   ? MPI_Isend
     : mode == 1 ? MPI_Issend
                 : MPI_Ibsend)(worker->out, count, type, worker->next, step, worker->comm, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    EXPECT(statuses[0].MPI_SOURCE == worker->previous && statuses[0].MPI_TAG == step);
    expect_received(worker, step, count, stride);
}

/* The two requests are of different VCIs, and the type is freed while they use it. */
static void exchange_across_communicators(struct worker *worker, int step) {
    int count = prepare(worker, step), index, done = 0;
    MPI_Request requests[4];
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(worker->in, 1, type, MPI_ANY_SOURCE, worker->number, shared, &requests[0]);
    MPI_Irecv(worker->in + 1, 1, type, worker->previous, step, worker->comm, &requests[1]);
    MPI_Isend(worker->out, 1, type, worker->next, worker->number, shared, &requests[2]);
    MPI_Isend(worker->out + 1, 1, type, worker->next, step, worker->comm, &requests[3]);
    MPI_Type_free(&type);
    MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE);
    while (step % 2 && !done) MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 4; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    expect_received(worker, step, 2 * count, 1);
}

static void probe_on_world(struct worker *worker, int step) {
    int count = prepare(worker, step), found;
    MPI_Request send;
    MPI_Message message;
    MPI_Status status;
    MPI_Isend(worker->out, count, MPI_INT, worker->next, worker->number, WORLD, &send);
    MPI_Mprobe(MPI_ANY_SOURCE, worker->number, WORLD, &message, &status);
    MPI_Get_count(&status, MPI_INT, &found);
    EXPECT_EQ(found, count);
    MPI_Mrecv(worker->in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    expect_received(worker, step, count, 1);
}

static void reduce(struct worker *worker, int step) {
    int count = prepare(worker, step);
    MPI_Request request;
    if (step % 2) {
        MPI_Allreduce(worker->out, worker->in, count, MPI_INT, MPI_MAX, worker->comm);
    } else {
        MPI_Iallreduce(worker->out, worker->in, count, MPI_INT, MPI_MAX, worker->comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(worker->in[count - 1], value_of(worker, world_size - 1, step, count - 1));
}

/* The old communicator is freed with a message still under way. */
static void replace_communicator(struct worker *worker, int step) {
    int count = prepare(worker, step), way = random_in(&worker->random, 0, 2);
    MPI_Comm old = worker->comm;
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Isend(worker->out, count, MPI_INT, worker->next, step, old, &requests[0]);
    if (way == 0) MPI_Comm_dup(old, &worker->comm);
    if (way == 1) MPI_Comm_split(old, 0, world_rank, &worker->comm);
    if (way == 2) MPI_Comm_idup(old, &worker->comm, &requests[1]);
    MPI_Irecv(worker->in, count, MPI_INT, worker->previous, step, old, &requests[2]);
    MPI_Comm_free(&old);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    expect_received(worker, step, count, 1);
}

static void add_in_window(struct worker *worker, int step) {
    int one = 1, before;
    MPI_Win_lock(MPI_LOCK_SHARED, worker->next, 0, worker->win);
    MPI_Fetch_and_op(&one, &before, MPI_INT, worker->next, 0, MPI_SUM, worker->win);
    MPI_Win_unlock(worker->next, worker->win);
    EXPECT_EQ(before, worker->additions++);
}

static void make_a_mistake(struct worker *worker, int step) {
    char text[MPI_MAX_ERROR_STRING];
    int length, code = MPI_Send(NULL, 0, MPI_INT, world_size + worker->number, step, worker->comm);
    char rank[16];
    snprintf(rank, sizeof rank, "is %d", world_size + worker->number);
    MPI_Error_string(code, text, &length);
    EXPECT(class_of(code) == MPI_ERR_RANK && strstr(text, rank));
}

static void *work(void *argument) {
    static void (*const kinds[])(struct worker *,
                                 int) = {exchange_with_wildcards, exchange_across_communicators,
                                         probe_on_world,          reduce,
                                         replace_communicator,    add_in_window,
                                         make_a_mistake};
    struct worker *worker = argument;
    for (int step = 0; step < STEPS; step++)
        kinds[random_in(&worker->random, 0, COUNT_OF(kinds) - 1)](worker, step);
    return NULL;
}

int main(int argc, char **argv) {
    static struct worker workers[THREADS];
    pthread_t threads[THREADS];
    int *counters[THREADS], size;
    void *buffer;
    start_job_with(MPI_THREAD_MULTIPLE);
    return_errors();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_dup(WORLD, &shared);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    for (int i = 0; i < THREADS; i++) {
        struct worker *worker = &workers[i];
        worker->number = i;
        worker->next = (world_rank + 1) % world_size;
        worker->previous = (world_rank + world_size - 1) % world_size;
        worker->random.state = (argc > 1 ? strtoull(argv[1], NULL, 10) : 1) * THREADS + (unsigned)i;
        MPI_Comm_dup(WORLD, &worker->comm);
        counters[i] = allocate(1, sizeof(int));
        MPI_Win_create(counters[i], sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &worker->win);
    }
    for (int i = 0; i < THREADS; i++) EXPECT_EQ(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        MPI_Win_free(&workers[i].win);
        EXPECT_EQ(*counters[i], workers[i].additions);
        free(counters[i]);
        MPI_Comm_free(&workers[i].comm);
    }
    MPI_Type_free(&every_other);
    MPI_Comm_free(&shared);
    MPI_Buffer_detach(&buffer, &size);
    MPI_Finalize();
    return 0;
}
