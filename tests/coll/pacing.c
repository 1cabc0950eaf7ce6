/* Collectives when ranks are out of step: running ahead, asleep, with many calls outstanding, and in
 * several threads. */
// run: -n 2
// run: -n 5
// sanitizers: thread
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "coll/forms.h"
#include "support/random.h"

static void pause_for(long microseconds) { nanosleep(&(struct timespec){0, 1000 * microseconds}, NULL); }

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* No rank may leave before the last one has entered. They wait long enough to fall asleep. */
static void barrier_holds(MPI_Comm comm, enum form form, int late) {
    MPI_Request request;
    if (world_rank == late) pause_for(3000);
    int64_t entered = nanoseconds();
    EXPECT_EQ(finish_form(form, CALL_FORM(form, &request, Barrier, Ibarrier, , comm), &request), MPI_SUCCESS);
    int64_t left = nanoseconds();
    MPI_Allreduce(MPI_IN_PLACE, &entered, 1, MPI_INT64_T, MPI_MAX, WORLD);
    EXPECT(left >= entered);
}

static void barriers(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - world_rank % 2, 0, &inter);
    for (int i = 0; i < 2 * FORMS; i++) {
        if (i % FORMS == 0) force_algorithms(WORLD, i ? 0 : 2);
        barrier_holds(WORLD, (enum form)(i % FORMS), i % world_size);
        barrier_holds(inter, (enum form)(i % FORMS), i % world_size);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* Writers get so far ahead of a late reader that they have to wait for room. */
static void running_ahead(int count) {
    int *data = allocate((size_t)count, sizeof(int)), *sums = allocate((size_t)count, sizeof(int));
    if (world_rank == 1) pause_for(5000);
    for (int turn = 0; turn < 80; turn++) {
        if (world_rank == 0) data[0] = data[count - 1] = turn;
        MPI_Bcast(data, count, MPI_INT, 0, WORLD);
        EXPECT(data[0] == turn && data[count - 1] == turn);
    }
    if (world_rank == 0) pause_for(5000);
    for (int turn = 0; turn < 80; turn++) {
        data[0] = data[count - 1] = turn;
        MPI_Reduce(data, sums, count, MPI_INT, MPI_SUM, 0, WORLD);
        if (world_rank == 0) EXPECT(sums[0] == turn * world_size && sums[count - 1] == turn * world_size);
    }
    free(data);
    free(sums);
}

/* Everything that the calls were given is freed while they are outstanding. */
static void many_outstanding(void) {
    enum { CALLS = 1000 };
    static int values[CALLS][2];
    static MPI_Request requests[CALLS];
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    for (int i = 0; i < CALLS; i++) {
        values[i][1] = i + world_rank;
        if (i % 3)
            MPI_Ibcast(values[i], 1, pair, i % world_size, comm, &requests[i]);
        else
            MPI_Iallreduce(MPI_IN_PLACE, values[i], 2, MPI_INT, MPI_MAX, comm, &requests[i]);
    }
    MPI_Type_free(&pair);
    MPI_Comm_free(&comm);
    for (int i = CALLS - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        EXPECT_EQ(values[i][1], i + (i % 3 ? i % world_size : world_size - 1));
    }
}

/* A rank that waits in a receive must still do its part in the collective that the sender waits for. */
static void progress_elsewhere(void) {
    enum { COUNT = 300000 };
    int *values = allocate(COUNT, sizeof(int)), token = 0;
    MPI_Request request;
    for (int i = 0; i < COUNT; i++) values[i] = i;
    MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
    if (world_rank == 0) MPI_Recv(&token, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == 1) MPI_Send(&token, 1, MPI_INT, 0, 0, WORLD);
    for (int i = 0; i < COUNT; i++) EXPECT_EQ(values[i], i * world_size);
    free(values);
}

/* The operation runs without the library's lock, so other threads come in meanwhile. */
static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void *use_regularly(void *argument) {
    enum { COUNT = 3000 };
    MPI_Comm comm = *(MPI_Comm *)argument;
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    int *values = allocate(COUNT, sizeof(int));
    for (int turn = 0; turn < 40; turn++) {
        int count = turn % 10 ? 1 + turn : COUNT;
        enum form form = (enum form)(turn % FORMS);
        MPI_Request request;
        for (int i = 0; i < count; i++) values[i] = i + turn;
        finish_form(form,
                    CALL_FORM(form, &request, Allreduce, Iallreduce, , MPI_IN_PLACE, values, count, MPI_INT,
                              turn % 4 ? MPI_SUM : op, comm),
                    &request);
        for (int i = 0; i < count; i++) EXPECT_EQ(values[i], (i + turn) * world_size);
    }
    free(values);
    MPI_Op_free(&op);
    return NULL;
}

static void many_communicators(void) {
    enum { COMMUNICATORS = 6, THREADS = 3 };
    MPI_Comm comms[COMMUNICATORS];
    pthread_t threads[THREADS];
    for (int i = 0; i < COMMUNICATORS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, use_regularly, &comms[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = THREADS; i < COMMUNICATORS; i++) use_regularly(&comms[i]);
    for (int i = 0; i < COMMUNICATORS; i++) MPI_Comm_free(&comms[i]);
}

/* Elements of 12 packed bytes fit no power of two, in any algorithm's pieces. */
static void odd_elements(int count) {
    struct {
        double value;
        int rank;
    } *pairs = allocate((size_t)count, sizeof *pairs);
    for (int algorithm = MOST_ALGORITHMS - 1; algorithm >= 0; algorithm--) {
        force_algorithms(WORLD, algorithm);
        for (int i = 0; i < count; i++)
            pairs[i].value = i + (i % world_size == world_rank), pairs[i].rank = world_rank;
        MPI_Allreduce(MPI_IN_PLACE, pairs, count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        for (int i = 0; i < count; i++) EXPECT(pairs[i].value == i + 1 && pairs[i].rank == i % world_size);
    }
    free(pairs);
}

/* A call of mixed_sizes. Its data has a block of `count` for each rank. */
struct call {
    enum { BCAST, REDUCE, ALLREDUCE, ALLGATHER, ALLTOALL } kind;
    int count, root, salt;
    int *in, *out;
    MPI_Request request;
};

static int item(const struct call *call, int rank, int index) { return call->salt + 3 * index + rank; }

static void begin_call(struct call *call, enum form form) {
    int count = call->count, root = call->root;
    int *in = call->in = allocate((size_t)count * world_size, sizeof(int));
    int *out = call->out = allocate((size_t)count * world_size, sizeof(int));
    MPI_Request *request = &call->request;
    *request = MPI_REQUEST_NULL;
    for (int i = 0; i < count * world_size; i++) in[i] = item(call, world_rank, i);
    if (call->kind == BCAST)
        CALL_FORM(form, request, Bcast, Ibcast, , world_rank == root ? in : out, count, MPI_INT, root, WORLD);
    else if (call->kind == REDUCE)
        CALL_FORM(form, request, Reduce, Ireduce, , in, out, count, MPI_INT, MPI_MAX, root, WORLD);
    else if (call->kind == ALLREDUCE)
        CALL_FORM(form, request, Allreduce, Iallreduce, , in, out, count, MPI_INT, MPI_MAX, WORLD);
    else if (call->kind == ALLGATHER)
        CALL_FORM(form, request, Allgather, Iallgather, , in, count, MPI_INT, out, count, MPI_INT, WORLD);
    else
        CALL_FORM(form, request, Alltoall, Ialltoall, , in, count, MPI_INT, out, count, MPI_INT, WORLD);
}

static int wanted_item(const struct call *call, int block, int index) {
    if (call->kind == ALLGATHER) return item(call, block, index);
    if (call->kind == ALLTOALL) return item(call, block, world_rank * call->count + index);
    bool is_root = world_rank == call->root;
    if (block > 0 || (call->kind == BCAST && is_root) || (call->kind == REDUCE && !is_root)) return 0;
    return item(call, call->kind == BCAST ? call->root : world_size - 1, index);
}

static void end_call(struct call *call) {
    int wrong = 0;
    MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    for (int block = 0; block < world_size; block++)
        for (int i = 0; i < call->count; i++)
            wrong += call->out[block * call->count + i] != wanted_item(call, block, i);
    EXPECT_EQ(wrong, 0);
    free(call->in);
    free(call->out);
}

/* A pair trades segments for some of these, posts others without trading, and sends the rest as messages. A
 * few sizes keep coming back, so that segments are chosen out of turn. */
static void mixed_sizes(int calls) {
    static const int counts[] = {1, 29, 200, 511, 512, 513, 3000, 20000};
    struct call ring[4];
    struct random random = {1};
    for (int i = 0; i < calls + COUNT_OF(ring); i++) {
        struct call *call = &ring[i % COUNT_OF(ring)];
        if (i >= COUNT_OF(ring)) end_call(call);
        if (i >= calls) continue;
        *call = (struct call){.kind = random_in(&random, BCAST, ALLTOALL), .salt = i + 1};
        call->count = counts[random_in(&random, 0, COUNT_OF(counts) - 1)];
        call->root = random_in(&random, 0, world_size - 1);
        if (random_in(&random, 0, 30) == world_rank) pause_for(200);
        begin_call(call, (enum form)random_in(&random, BLOCKING, NONBLOCKING));
    }
}

/* Even a rank's own block is written past the caches. */
static void uncached_blocks(void) {
    struct call call = {.kind = ALLGATHER, .count = (1 << 20) + 3};
    begin_call(&call, NONBLOCKING);
    end_call(&call);
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    barriers();
    running_ahead(1);
    running_ahead(5000);
    many_outstanding();
    progress_elsewhere();
    odd_elements(150);
    odd_elements(40001);
    if (world_size == 2) {
        mixed_sizes(400);
        uncached_blocks();
    }
    many_communicators();
    return MPI_Finalize();
}
