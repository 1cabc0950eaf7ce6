// Cancels race with matches, probes and restarts on several threads. Each message is either cancelled or
// received, whole and in order, whatever is freed meanwhile.
// run: -n 2
// run: WEFT_UNEXPECTED_LIMIT=2K WEFT_LARGE_MESSAGES=direct -n 4
// run: WEFT_PROVIDER=tcp --split-nodes 2 -n 2
// sanitizers: thread
#include <pthread.h>
#include <stdbool.h>

#include "support/job.h"
#include "support/random.h"

enum { THREADS = 3, MESSAGES = 40, MOST_INTS = 50000, DATA_TAG = 0, END_TAG };

static int rounds = 6;

struct channel {
    MPI_Comm comm;
    struct random random;
    int partner;
    int *values; /* room for MESSAGES */
};

static int count_of(int number) {
    const int counts[] = {1, 8, 9, 1000, 1, 5000, 16000, 3, MOST_INTS};
    return counts[number % COUNT_OF(counts)];
}

static bool by_chance(struct channel *channel) { return random_in(&channel->random, 0, 2) == 0; }

static bool was_cancelled(MPI_Request *request, MPI_Status *status) {
    int cancelled;
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

/* Ends with a message that lists those that were not cancelled. */
static void send_round(struct channel *channel) {
    __typeof__(MPI_Isend) *const modes[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init, MPI_Ssend_init};
    MPI_Request requests[MESSAGES];
    int kept[MESSAGES], kept_count = 0, ignored;
    for (int number = 0; number < MESSAGES; number++) {
        int *values = channel->values + (size_t)number * MOST_INTS, mode = random_in(&channel->random, 0, 4);
        for (int i = 0; i < count_of(number); i++) values[i] = number + i;
        modes[mode](values, count_of(number), MPI_INT, channel->partner, DATA_TAG, channel->comm,
                    &requests[number]);
        if (mode >= 3) MPI_Start(&requests[number]);
        if (by_chance(channel)) MPI_Request_get_status(requests[number], &ignored, MPI_STATUS_IGNORE);
        if (by_chance(channel)) MPI_Cancel(&requests[random_in(&channel->random, number / 2, number)]);
    }
    for (int number = 0; number < MESSAGES; number++) {
        if (!was_cancelled(&requests[number], &(MPI_Status){0})) kept[kept_count++] = number;
        channel->values[(size_t)number * MOST_INTS + count_of(number) - 1] = -1;
        if (requests[number] != MPI_REQUEST_NULL) MPI_Request_free(&requests[number]);
    }
    MPI_Send(kept, kept_count, MPI_INT, channel->partner, END_TAG, channel->comm);
}

static void receive_next(struct channel *channel, MPI_Request *persistent, MPI_Status *status) {
    if (by_chance(channel)) {
        MPI_Message message;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, channel->comm, &message, status);
        MPI_Mrecv(channel->values, MOST_INTS, MPI_INT, &message, status);
    } else if (by_chance(channel)) {
        MPI_Recv(channel->values, MOST_INTS, MPI_INT, channel->partner, MPI_ANY_TAG, channel->comm, status);
    } else {
        do {
            int ignored;
            MPI_Start(persistent);
            if (by_chance(channel)) MPI_Request_get_status(*persistent, &ignored, MPI_STATUS_IGNORE);
            if (by_chance(channel)) MPI_Cancel(persistent);
        } while (was_cancelled(persistent, status));
    }
}

static void receive_round(struct channel *channel) {
    int seen[MESSAGES], seen_count = 0, count;
    MPI_Request persistent;
    MPI_Status status;
    MPI_Datatype type;
    MPI_Type_contiguous(MOST_INTS, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Recv_init(channel->values, 1, type, channel->partner, MPI_ANY_TAG, channel->comm, &persistent);
    MPI_Type_free(&type);
    for (;;) {
        receive_next(channel, &persistent, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        if (status.MPI_TAG == END_TAG) break;
        int number = seen[seen_count++] = channel->values[0], wrong = 0;
        EXPECT_EQ(count, count_of(number));
        for (int i = 0; i < count; i++) wrong += channel->values[i] != number + i;
        EXPECT_EQ(wrong, 0);
    }
    EXPECT_EQ(seen_count, count);
    EXPECT(memcmp(seen, channel->values, count * sizeof(int)) == 0);
    MPI_Request_free(&persistent);
}

/* A round's communicator is freed with a collective still under way on it. */
static void *run_thread(void *argument) {
    struct channel *channel = argument;
    MPI_Comm parent = channel->comm;
    for (int round = 0; round < rounds; round++) {
        MPI_Request request;
        int sum = 1;
        MPI_Comm_idup(parent, &channel->comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, channel->comm, &request);
        ((round + world_rank) % 2 ? send_round : receive_round)(channel);
        MPI_Comm_free(&channel->comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(sum, world_size);
    }
    MPI_Comm_free(&parent);
    free(channel->values);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    struct channel channels[THREADS];
    if (argc > 1) rounds = (int)strtol(argv[1], NULL, 10);
    start_job_with(MPI_THREAD_MULTIPLE);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < THREADS; i++) {
        channels[i] = (struct channel){.random = {(uint64_t)(world_rank * THREADS + i)},
                                       .partner = world_rank ^ 1,
                                       .values = allocate((size_t)MESSAGES * MOST_INTS, sizeof(int))};
        MPI_Comm_dup(WORLD, &channels[i].comm);
        EXPECT_EQ(pthread_create(&threads[i], NULL, run_thread, &channels[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return MPI_Finalize();
}
