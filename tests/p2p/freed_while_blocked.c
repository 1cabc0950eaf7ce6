/* A blocking call that fails goes to its communicator's handler, even if another thread has freed that
 * communicator during the wait. */
// run: -n 2
// run: --split-nodes 2 -n 2
// sanitizers: thread
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "support/job.h"

enum way { BY_RECV, BY_SENDRECV, BY_BCAST, WAYS };

static MPI_Comm comm;
static atomic_int errors_seen;
static atomic_bool is_inside;

static void count_error(MPI_Comm *handle, int *code, ...) { errors_seen++; }

static void note_inside(void *in, void *inout, int *count, MPI_Datatype *type) { is_inside = true; }

static void *receive_too_little(void *argument) {
    enum way way = *(enum way *)argument;
    int one = 0, other = 0, code;
    MPI_Comm own = comm;
    if (way == BY_RECV)
        code = MPI_Recv(&one, 1, MPI_INT, 1, 0, own, MPI_STATUS_IGNORE);
    else if (way == BY_SENDRECV)
        code = MPI_Sendrecv(&other, 1, MPI_INT, 1, 0, &one, 1, MPI_INT, 1, 0, own, MPI_STATUS_IGNORE);
    else
        code = MPI_Bcast(&one, 1, MPI_INT, 1, own);
    EXPECT_EQ(class_of(code), MPI_ERR_TRUNCATE);
    return NULL;
}

/* Only a wait runs the operation's function here, so that tells when the other thread has begun its call. */
static void free_during_call(enum way way, MPI_Op op) {
    pthread_t thread;
    MPI_Request requests[2];
    int in = 0, out;
    is_inside = false;
    MPI_Ireduce(&in, &out, 1, MPI_INT, op, 0, WORLD, &requests[0]);
    MPI_Isend(NULL, 0, MPI_INT, 1, 0, WORLD, &requests[1]);
    EXPECT_EQ(pthread_create(&thread, NULL, receive_too_little, &way), 0);
    while (!is_inside) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    MPI_Comm_free(&(MPI_Comm){comm});
    MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    pthread_join(thread, NULL);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQ(errors_seen, way + 1);
}

static void send_too_much(enum way way, MPI_Op op) {
    MPI_Request request;
    int two[2] = {0};
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ireduce(two, NULL, 1, MPI_INT, op, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (way == BY_SENDRECV) MPI_Recv(two, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    if (way == BY_BCAST)
        MPI_Bcast(two, 2, MPI_INT, 1, comm);
    else
        MPI_Send(two, 2, MPI_INT, 0, 0, comm);
    MPI_Comm_free(&comm);
}

int main(void) {
    MPI_Errhandler handler;
    MPI_Op op;
    start_job_with(MPI_THREAD_MULTIPLE);
    MPI_Op_create(note_inside, 1, &op);
    for (enum way way = 0; way < WAYS; way++) {
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_create_errhandler(count_error, &handler);
        MPI_Comm_set_errhandler(comm, handler);
        MPI_Errhandler_free(&handler);
        (world_rank == 0 ? free_during_call : send_too_much)(way, op);
    }
    MPI_Op_free(&op);
    MPI_Finalize();
    return 0;
}
