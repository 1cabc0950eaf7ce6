/* Once a buffered message has been received its room is free again, whichever thread has seen it off. */
// run: -n 2
// sanitizers: thread
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "support/job.h"

enum { ROUNDS = 1000, BYTES = 100000 };

static MPI_Comm comm;
static atomic_bool must_stop;

static void *keep_probing(void *unused) {
    for (int found; !must_stop;) MPI_Iprobe(MPI_ANY_SOURCE, 1, comm, &found, MPI_STATUS_IGNORE);
    return NULL;
}

int main(void) {
    static char message[BYTES], buffer[BYTES + MPI_BSEND_OVERHEAD];
    pthread_t thread;
    start_job_with(MPI_THREAD_MULTIPLE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Buffer_attach(buffer, sizeof buffer);
    if (world_rank == 0) EXPECT_EQ(pthread_create(&thread, NULL, keep_probing, NULL), 0);
    for (int round = 0; round < ROUNDS; round++) {
        if (world_rank == 0) {
            MPI_Bsend(message, BYTES, MPI_CHAR, 1, 0, comm);
            MPI_Recv(NULL, 0, MPI_CHAR, 1, 0, comm, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(message, BYTES, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
            MPI_Send(NULL, 0, MPI_CHAR, 0, 0, comm);
        }
    }
    must_stop = true;
    if (world_rank == 0) pthread_join(thread, NULL);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
