/* In any order of receiving and cancelling, a send is cancelled exactly if it has not been received. That
 * holds when the receiver has freed the communicator, too. */
// run: -n 2
// run: --split-nodes 2 -n 2
#include "support/job.h"
#include "support/random.h"

enum { SENDS = 300, LONGEST = 40000 };

static int data[LONGEST];

static void cancel_in_random_order(struct random *random, MPI_Request *requests, const int *is_received) {
    int order[SENDS];
    for (int i = 0; i < SENDS; i++) {
        int other = random_in(random, 0, order[i] = i);
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; world_rank == 0 && i < SENDS; i++) MPI_Cancel(&requests[order[i]]);
    for (int i = 0, is_cancelled; world_rank == 0 && i < SENDS; i++) {
        MPI_Status status;
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        EXPECT_EQ(is_cancelled, !is_received[i]);
    }
}

static void play(struct random *random, int frees_first) {
    static const int counts[] = {0, 1, 100, LONGEST};
    MPI_Request requests[SENDS];
    MPI_Comm comm;
    int is_received[SENDS], is_left;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < SENDS; i++) {
        int count = counts[random_in(random, 0, 3)], mode = random_in(random, 0, 2);
        is_received[i] = random_in(random, 0, 2) == 0;
        if (world_rank == 0)
            (mode == 0   ? MPI_Isend
             : mode == 1 ? MPI_Issend
                         : MPI_Ibsend)(data, count, MPI_INT, 1, i, comm, &requests[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; world_rank == 1 && i < SENDS; i++)
        if (is_received[i]) MPI_Recv(data, LONGEST, MPI_INT, 0, i, comm, MPI_STATUS_IGNORE);
    if (world_rank == 1 && frees_first) MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    cancel_in_random_order(random, requests, is_received);
    MPI_Barrier(WORLD);
    if (comm == MPI_COMM_NULL) return;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &is_left, MPI_STATUS_IGNORE);
    EXPECT(!is_left);
    MPI_Comm_free(&comm);
}

int main(void) {
    struct random random = {1};
    void *address;
    int size;
    start_job();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < 4; round++) play(&random, round % 2);
    MPI_Buffer_detach(&address, &size);
    MPI_Finalize();
    return 0;
}
