// Messages keep their order while a sender moves its few rings from peer to peer, and while a receiver has
// more rings than it watches.
// run: -n 20
// run: -n 66
#include "support/job.h"
#include "support/random.h"

enum { PHASES = 12, BUSY_PEERS = 3, BURSTS = 40, MOST_BURST = 12, MOST_INTS = 1500 };

/* Of the messages that have passed between this rank and each other one. */
static int *sent, *received;

static int count_of(int number) { return number % 7 ? 1 + number % 11 : 1 + number * 37 % MOST_INTS; }

static void send_next(int to) {
    int values[MOST_INTS], number = sent[to]++;
    for (int i = 0; i < count_of(number); i++) values[i] = number + i;
    MPI_Bsend(values, count_of(number), MPI_INT, to, number % 5, WORLD);
}

static void receive_next(int from) {
    int values[MOST_INTS], count, wrong = 0;
    MPI_Status status;
    MPI_Recv(values, MOST_INTS, MPI_INT, from, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    int number = received[status.MPI_SOURCE]++;
    EXPECT_EQ(count, count_of(number));
    for (int i = 0; i < count; i++) wrong += values[i] != number + i;
    EXPECT_EQ(wrong, 0);
}

/* Rank 0 turns to other peers in each phase, and now and then back to earlier ones. Nothing waits for the
 * receivers, so a ring is often recalled with messages still in it. */
static void test_recalls(struct random *random) {
    int due = 0;
    for (int phase = 0; phase < PHASES; phase++) {
        int first = random_in(random, 0, 8);
        for (int burst = 0; burst < BURSTS; burst++) {
            int peer = 1 + first + random_in(random, 0, BUSY_PEERS - 1);
            for (int left = random_in(random, 1, MOST_BURST); left > 0; left--) {
                if (world_rank == 0) send_next(peer);
                due += world_rank == peer;
            }
        }
    }
    while (due-- > 0) receive_next(0);
}

static void test_many_senders(void) {
    enum { MESSAGES = 60 };
    for (int i = 0; world_rank != 0 && i < MESSAGES; i++) send_next(0);
    for (int i = 0; world_rank == 0 && i < MESSAGES * (world_size - 1); i++) receive_next(MPI_ANY_SOURCE);
}

int main(void) {
    struct random random = {3};
    start_job();
    sent = allocate(world_size, sizeof *sent);
    received = allocate(world_size, sizeof *received);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < 3; round++) {
        test_recalls(&random);
        test_many_senders();
    }
    free(sent);
    free(received);
    return MPI_Finalize();
}
