/* Collectives when ranks are out of step: running ahead, asleep, with many calls outstanding, in several
 * threads, and on more communicators than have shared memory. */
// run: -n 2
// run: -n 5
// sanitizers: thread
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#include "coll/forms.h"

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
        if (i == FORMS) make_board(WORLD);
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
    make_board(comm);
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
        if (turn == 10) make_board(comm);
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

/* Later communicators get ever less shared memory, and the last ones none. */
static void many_communicators(void) {
    enum { COMMUNICATORS = 30, THREADS = 3 };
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

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    barriers();
    running_ahead(1);
    running_ahead(5000);
    many_outstanding();
    progress_elsewhere();
    odd_elements(150);
    odd_elements(40001);
    many_communicators();
    return MPI_Finalize();
}
