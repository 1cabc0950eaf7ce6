// Messages of every size at which the network changes its ways, between ranks on the same node and on others.
// run: --split-nodes 2 -n 4
// run: WEFT_PROVIDER=tcp --split-nodes 3 -n 3
// run: --split-nodes 7 -n 7
// run: WEFT_PROVIDER=net,tcp --split-nodes 2 -n 2
// run: WEFT_PROVIDER=net,tcp LD_LIBRARY_PATH=strict --split-nodes 2 -n 3
// run: WEFT_RDMA=on WEFT_PROVIDER=tcp --split-nodes 2 -n 3
// run: WEFT_RDMA=on WEFT_PROVIDER=net,tcp LD_LIBRARY_PATH=strict --split-nodes 2 -n 2
#include "support/random.h"
#include "support/scenario.h"

enum { KIB = 1024, MIB = KIB * KIB, LARGEST = 2 * MIB + 5, GUARD = 0x5a };

static const int sizes[] = {
    0, 33, 16 * KIB, 64 * KIB, 64 * KIB + 1, 128 * KIB + 1, 512 * KIB, 512 * KIB + 1, 1200 * 1000, LARGEST};

static unsigned char *pattern; /* a message starts at an offset that depends on who sends it, and when */
static int left, right;

static const unsigned char *message_of(int rank, int number) { return pattern + rank * 61 + number % 256; }

static unsigned char *guarded(size_t bytes) { return memset(allocate(bytes + 1, 1), GUARD, bytes + 1); }

static void expect_message(unsigned char *got, int bytes, int rank, int number) {
    EXPECT(memcmp(got, message_of(rank, number), bytes) == 0);
    EXPECT_EQ(got[bytes], GUARD);
    free(got);
}

enum timing { POSTED_FIRST, ARRIVED_FIRST, WHILE_AWAY, TIMINGS };

static void pass_on(int bytes, enum timing timing) {
    unsigned char *got = guarded(bytes);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (timing == POSTED_FIRST) MPI_Irecv(got, bytes + 1, MPI_BYTE, left, 0, WORLD, &requests[0]);
    MPI_Barrier(WORLD);
    MPI_Isend(message_of(world_rank, timing), bytes, MPI_BYTE, right, 0, WORLD, &requests[1]);
    if (timing == WHILE_AWAY) nap(10);
    if (timing == ARRIVED_FIRST) MPI_Probe(left, 0, WORLD, MPI_STATUS_IGNORE);
    if (timing != POSTED_FIRST) MPI_Irecv(got, bytes + 1, MPI_BYTE, left, 0, WORLD, &requests[0]);
    MPI_Waitall(2, requests, statuses);
    int count;
    MPI_Get_count(&statuses[0], MPI_BYTE, &count);
    EXPECT_EQ(count, bytes);
    expect_message(got, bytes, left, timing);
}

/* Contiguous at one end, and every other byte at the other. */
static void pass_strided(int bytes) {
    MPI_Datatype strided;
    MPI_Type_vector(bytes, 1, 2, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    unsigned char *spread = guarded(2 * (size_t)bytes), *back = guarded(bytes);
    MPI_Sendrecv(message_of(world_rank, 0), bytes, MPI_BYTE, right, 0, spread, 1, strided, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < bytes; i += 97) EXPECT_EQ(spread[2 * i + 1], GUARD);
    MPI_Sendrecv(spread, 1, strided, left, 0, back, bytes, MPI_BYTE, right, 0, WORLD, MPI_STATUS_IGNORE);
    expect_message(back, bytes, world_rank, 0);
    free(spread);
    MPI_Type_free(&strided);
}

static void pass_truncated(int bytes) {
    unsigned char *got = guarded(bytes - 1);
    EXPECT_ERROR(MPI_Sendrecv(message_of(world_rank, 0), bytes, MPI_BYTE, right, 0, got, bytes - 1, MPI_BYTE,
                              left, 0, WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_TRUNCATE);
    expect_message(got, bytes - 1, left, 0);
}

static void cancel_unreceived(int bytes) {
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Isend(pattern, bytes, MPI_BYTE, right, 1, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled);
}

static int size_of(int rank, int number) {
    return sizes[(rank + number * number / 3) % (COUNT_OF(sizes) - 2)];
}

/* Each sender's messages are matched in order, however they travel and whichever way they come. */
static void gather_from_any_source(void) {
    enum { EACH = 40 };
    MPI_Request requests[EACH];
    for (int i = 0; i < EACH; i++)
        MPI_Isend(message_of(world_rank, i), size_of(world_rank, i), MPI_BYTE, 0, i, WORLD, &requests[i]);
    int *next = allocate(world_size, sizeof *next);
    unsigned char *got = allocate(MIB, 1);
    for (int i = 0; world_rank == 0 && i < EACH * world_size; i++) {
        MPI_Status status;
        int count;
        MPI_Recv(got, MIB, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        EXPECT_EQ(status.MPI_TAG, next[status.MPI_SOURCE]++);
        EXPECT_EQ(count, size_of(status.MPI_SOURCE, status.MPI_TAG));
        EXPECT(memcmp(got, message_of(status.MPI_SOURCE, status.MPI_TAG), count) == 0);
    }
    MPI_Waitall(EACH, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
    free(got);
    free(next);
}

int main(void) {
    start_job();
    return_errors();
    left = (world_rank + world_size - 1) % world_size;
    right = (world_rank + 1) % world_size;
    struct random random = {3};
    pattern = allocate(LARGEST + KIB, 1);
    for (int i = 0; i < LARGEST + KIB; i++) pattern[i] = (unsigned char)random_bits(&random);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        for (enum timing timing = 0; timing < TIMINGS; timing++) pass_on(sizes[i], timing);
        pass_strided(sizes[i]);
        if (sizes[i] > 0) pass_truncated(sizes[i]);
        cancel_unreceived(sizes[i]);
    }
    MPI_Barrier(WORLD);
    gather_from_any_source();
    free(pattern);
    MPI_Finalize();
    return 0;
}
