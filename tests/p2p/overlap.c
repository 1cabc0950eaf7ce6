/* Once a rank has started an operation, its partner can finish without another call from it. Rank 0 starts
 * each one, and then stays outside MPI until a signal, of a kind that is queued, says that rank 1 has
 * finished. */
// run: -n 2
// run: --split-nodes 2 -n 2
// sanitizers: thread
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#include "coll/forms.h"

enum { COUNT = 600000, MANY = 3000 };
static int *in, *out, pids[2];
static sigset_t signals;
static pthread_t main_thread;
static MPI_Request request, requests[MANY];

static void keep_away(void) {
    EXPECT_EQ(sigtimedwait(&signals, NULL, &(struct timespec){.tv_sec = 30}), SIGRTMIN);
}

static void call_back(void) { EXPECT_EQ(kill(pids[!world_rank], SIGRTMIN), 0); }

/* Both ranks have started `request`. Rank 1 waits for it, or only tests. */
static void finish(bool tests) {
    int done = 0;
    if (world_rank == 0) keep_away();
    while (tests && !done) EXPECT_EQ(MPI_Test(&request, &done, MPI_STATUS_IGNORE), MPI_SUCCESS);
    if (!tests) EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    if (world_rank == 1) call_back();
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
}

static void expect_out(int count, int stride, int factor) {
    int wrong = 0;
    for (int i = 0; i < count; i++) wrong += out[i] != i * stride * factor;
    EXPECT_EQ(wrong, 0);
    memset(out, 0, COUNT * sizeof(int));
}

static void strided_message(MPI_Comm comm, int sender, bool tests) {
    MPI_Datatype strided;
    MPI_Type_vector(COUNT / 2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    if (world_rank == sender) MPI_Isend(in, 1, strided, !sender, 0, comm, &request);
    if (world_rank != sender) MPI_Irecv(out, COUNT / 2, MPI_INT, sender, 0, comm, &request);
    MPI_Type_free(&strided);
    finish(tests);
    if (world_rank != sender) expect_out(COUNT / 2, 2, 1);
}

/* They are more than the queues hold. */
static void many_small_messages(MPI_Comm comm, int sender) {
    for (int i = 0; i < MANY; i++)
        if (world_rank == sender)
            MPI_Isend(in + 100 * i, 100, MPI_INT, !sender, i, comm, &requests[i]);
        else
            MPI_Irecv(out + 100 * i, 100, MPI_INT, MPI_ANY_SOURCE, i, comm, &requests[i]);
    if (world_rank == 0) keep_away();
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    if (world_rank == 1) call_back();
    if (world_rank != sender) expect_out(100 * MANY, 1, 1);
}

static void collective(MPI_Comm comm, enum form form, int algorithm) {
    force_algorithms(comm, algorithm);
    CALL_FORM(form, &request, Allreduce, Iallreduce, , in, out, COUNT, MPI_INT, MPI_SUM, comm);
    if (form == PERSISTENT) MPI_Start(&request);
    finish(algorithm);
    expect_out(COUNT, 1, 2);
}

static void partitioned(MPI_Comm comm, int sender) {
    if (world_rank == sender)
        MPI_Psend_init(in, 4, COUNT / 4, MPI_INT, !sender, 0, comm, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(out, 2, COUNT / 2, MPI_INT, sender, 0, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    for (int i = 3; world_rank == sender && i >= 0; i--) MPI_Pready(i, request);
    finish(false);
    if (world_rank != sender) expect_out(COUNT, 1, 1);
}

/* Rank 0 has started nothing at all. */
static void cancelled(MPI_Comm comm, int count) {
    int is_cancelled;
    MPI_Status status;
    MPI_Barrier(comm);
    if (world_rank == 0) {
        keep_away();
        return;
    }
    MPI_Isend(in, count, MPI_INT, 0, 0, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    EXPECT(is_cancelled);
    call_back();
}

/* Tests for long enough that the other rank's progress thread is summoned. */
static void test_for_a_while(MPI_Request *tested) {
    for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.05;)
        MPI_Request_get_status(*tested, &(int){0}, MPI_STATUS_IGNORE);
}

static void add_in_main_thread(void *from, void *to, int *count, MPI_Datatype *type) {
    EXPECT(pthread_equal(pthread_self(), main_thread));
    *(int *)to += *(int *)from;
}

/* Rank 0 starts it before rank 1 has even made it. */
static void own_operation(MPI_Comm comm) {
    int sum = 0;
    MPI_Op add;
    MPI_Op_create(add_in_main_thread, true, &add);
    if (world_rank == 1) keep_away();
    MPI_Allreduce_init(&in[3], &sum, 1, MPI_INT, add, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (world_rank == 1) test_for_a_while(&request);
    call_back();
    if (world_rank == 0) keep_away();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(sum, 6);
    MPI_Request_free(&request);
    MPI_Op_free(&add);
}

/* Rank 0's progress thread is in the middle of a barrier when the message comes on another communicator. */
static void beside_barrier(MPI_Comm comm, MPI_Comm other) {
    if (world_rank == 0) {
        MPI_Ibarrier(other, &requests[0]);
        MPI_Irecv(out, 1, MPI_INT, 1, 0, comm, &requests[1]);
        keep_away();
        MPI_Send(NULL, 0, MPI_INT, 1, 0, other);
    } else {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, other, &requests[1]);
        test_for_a_while(&requests[1]);
        MPI_Ssend(in, 1, MPI_INT, 0, 0, comm);
        call_back();
        MPI_Ibarrier(other, &requests[0]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The send to rank 0 is the last of several, and the only one that can finish. */
static void behind_other_sends(MPI_Comm comm, MPI_Comm other, int others) {
    if (world_rank == 0) {
        MPI_Irecv(out, 1, MPI_INT, 1, 0, comm, &request);
        call_back();
        finish(false);
        return;
    }
    int index;
    keep_away();
    for (int i = 0; i < others; i++) MPI_Issend(in, 1, MPI_INT, 1, 0, other, &requests[i]);
    MPI_Issend(in, 1, MPI_INT, 0, 0, comm, &requests[others]);
    MPI_Waitany(others + 1, requests, &index, MPI_STATUS_IGNORE);
    EXPECT_EQ(index, others);
    call_back();
    for (int i = 0; i < others; i++) MPI_Recv(out, 1, MPI_INT, 1, 0, other, MPI_STATUS_IGNORE);
    MPI_Waitall(others, requests, MPI_STATUSES_IGNORE);
}

/* The ranks' integers alternate in the file, so they write it in two phases. */
static void file_access(void) {
    char name[64];
    MPI_File file;
    MPI_Datatype spaced;
    snprintf(name, sizeof name, "/tmp/weft-overlap-%d", pids[0]);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    MPI_File_set_view(file, world_rank * (MPI_Offset)sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_File_iwrite_at_all(file, 0, in, MANY, MPI_INT, &request);
    finish(false);
    MPI_File_iread_at_all(file, 0, out, MANY, MPI_INT, &request);
    finish(false);
    expect_out(MANY, 1, 1);
    MPI_File_close(&file);
    MPI_Type_free(&spaced);
}

int main(void) {
    main_thread = pthread_self();
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    start_job_with(MPI_THREAD_MULTIPLE);
    MPI_Allgather((int[]){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, WORLD);
    in = allocate(COUNT, sizeof(int)), out = allocate(COUNT, sizeof(int));
    for (int i = 0; i < COUNT; i++) in[i] = i;
    MPI_Comm comms[] = {WORLD, MPI_COMM_NULL}; /* the second has a VCI of its own */
    MPI_Comm_dup(WORLD, &comms[1]);
    for (int i = 0; i < COUNT_OF(comms); i++) {
        for (int sender = 0; sender < 2; sender++) {
            strided_message(comms[i], sender, i);
            many_small_messages(comms[i], sender);
            partitioned(comms[i], sender);
        }
        own_operation(comms[i]);
        for (int turn = 0; turn < 4; turn++)
            collective(comms[i], turn % 2 ? PERSISTENT : NONBLOCKING, turn / 2 * 4);
        cancelled(comms[i], 1);
        cancelled(comms[i], COUNT);
        beside_barrier(comms[i], comms[!i]);
        behind_other_sends(comms[i], comms[!i], 1);
        behind_other_sends(comms[i], comms[i], 100);
    }
    file_access();
    MPI_Comm_free(&comms[1]);
    free(in), free(out);
    return MPI_Finalize();
}
