/* A child of fork() may ask questions and finalise, whatever its parent's other threads were doing in MPI,
 * and leaves the parent's communicators alone. */
// run: -n 2
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/job.h"

enum { CHILDREN = 20, CHILD_SECONDS = 10, CALLS_FOR_SHARED_BUFFER = 2200 };

static atomic_bool must_stop;

static void expect_child_finalizes(void) {
    int status, rank;
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        MPI_Comm_rank(WORLD, &rank);
        _exit(MPI_Finalize() != MPI_SUCCESS || rank != world_rank);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

/* At rank 0 the communicator's last reference goes in MPI_Wait, which leaves its end to a later call. If the
 * child ended it too, the shared buffer would be gone before rank 1 had read the broadcast. */
static void fork_with_communicator_ending(void) {
    MPI_Comm comm;
    MPI_Request request;
    int value = world_rank == 0 ? 42 : 0, flag;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < CALLS_FOR_SHARED_BUFFER; i++) MPI_Barrier(comm);
    if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ibcast(&value, 1, MPI_INT, 0, comm, &request);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, 42);
    if (world_rank == 1) return;
    expect_child_finalizes();
    MPI_Comm_test_inter(WORLD, &flag);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
}

static void *keep_probing(void *unused) {
    for (int found; !must_stop;) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    return NULL;
}

static void fork_beside_busy_thread(void) {
    pthread_t thread;
    EXPECT_EQ(pthread_create(&thread, NULL, keep_probing, NULL), 0);
    for (int i = 0; i < CHILDREN; i++) expect_child_finalizes();
    must_stop = true;
    pthread_join(thread, NULL);
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    fork_with_communicator_ending();
    fork_beside_busy_thread();
    MPI_Finalize();
    return 0;
}
