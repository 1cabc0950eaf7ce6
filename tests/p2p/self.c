/* Messages from a rank to itself keep their order, whether they are copied at once or go through the queues.
 */
// run: -n 1
// run: -n 2
#include "support/job.h"
#include "support/random.h"

enum { LONGEST = 30000, MOST = 6 };
static int in[MOST][LONGEST], out[MOST][LONGEST];

/* Sends and receives are started in a random order. The nth receive must get the nth message. */
static void batch(struct random *random) {
    static const int lengths[] = {1, 100, 512, 513, 9000, LONGEST};
    int messages = random_in(random, 1, MOST), sent = 0, posted = 0, counts[MOST];
    MPI_Request requests[2][MOST];
    MPI_Status statuses[MOST];
    for (int i = 0; i < messages; i++) {
        counts[i] = lengths[random_in(random, 0, COUNT_OF(lengths) - 1)];
        in[i][0] = in[i][counts[i] - 1] = random_in(random, 1, 1 << 30);
        requests[0][i] = requests[1][i] = MPI_REQUEST_NULL;
    }
    while (sent < messages || posted < messages) {
        int choice = random_in(random, 0, 3), source = random_in(random, 0, 1) ? world_rank : MPI_ANY_SOURCE;
        if (choice == 0 && sent == posted) {
            MPI_Sendrecv(in[sent], counts[sent], MPI_INT, world_rank, sent, out[posted], LONGEST, MPI_INT,
                         source, MPI_ANY_TAG, WORLD, &statuses[posted]);
            sent++, posted++;
        } else if (choice == 1 && sent < messages) {
            MPI_Isend(in[sent], counts[sent], MPI_INT, world_rank, sent, WORLD, &requests[0][sent]);
            sent++;
        } else if (choice > 1 && posted < messages) {
            MPI_Irecv(out[posted], LONGEST, MPI_INT, source, MPI_ANY_TAG, WORLD, &requests[1][posted]);
            posted++;
        }
    }
    for (int i = 0, count; i < messages; i++) {
        if (requests[1][i] != MPI_REQUEST_NULL) MPI_Wait(&requests[1][i], &statuses[i]);
        MPI_Get_count(&statuses[i], MPI_INT, &count);
        EXPECT(statuses[i].MPI_TAG == i && statuses[i].MPI_SOURCE == world_rank && count == counts[i]);
        EXPECT(out[i][0] == in[i][0] && out[i][count - 1] == in[i][0]);
    }
    MPI_Waitall(messages, requests[0], MPI_STATUSES_IGNORE);
}

int main(void) {
    start_job();
    return_errors();
    struct random random = {1};
    for (int turn = 0; turn < 1000; turn++) batch(&random);
    out[0][1000] = -1;
    EXPECT_ERROR(MPI_Sendrecv(in, 1001, MPI_INT, world_rank, 0, out, 1000, MPI_INT, world_rank, 0, WORLD,
                              MPI_STATUS_IGNORE),
                 MPI_ERR_TRUNCATE);
    EXPECT_EQ(out[0][1000], -1);
    return MPI_Finalize();
}
