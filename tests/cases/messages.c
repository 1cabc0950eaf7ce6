// Corners of point-to-point requests and statuses that implementations have got wrong.
// run: -n 2
#include <sys/mman.h>
#include <unistd.h>

#include "support/job.h"

static int wait_is_cancelled(MPI_Request *request, MPI_Status *status) {
    int flag;
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &flag);
    return flag;
}

/* A cancelled wildcard receive takes no later message, and a persistent one can start again. */
static void test_cancelled_wildcards(void) {
    int dead = -1, live, other = 1 - world_rank;
    MPI_Request plain, persistent;
    MPI_Status status;
    MPI_Recv_init(&live, 1, MPI_INT, MPI_ANY_SOURCE, 6, WORLD, &persistent);
    for (int round = 0; round < 3; round++) {
        live = -1;
        MPI_Irecv(&dead, 1, MPI_INT, MPI_ANY_SOURCE, 6, WORLD, &plain);
        MPI_Start(&persistent);
        MPI_Cancel(&plain);
        MPI_Cancel(&persistent);
        EXPECT(wait_is_cancelled(&plain, &status));
        EXPECT(wait_is_cancelled(&persistent, &status));
        EXPECT_EQ(live, -1);
        MPI_Barrier(WORLD);

        MPI_Start(&persistent);
        MPI_Send(&(int){10 * round + world_rank}, 1, MPI_INT, other, 6, WORLD);
        EXPECT(!wait_is_cancelled(&persistent, &status));
        EXPECT_EQ(status.MPI_SOURCE, other);
        EXPECT_EQ(live, 10 * round + other);
        EXPECT_EQ(dead, -1);
    }
    MPI_Request_free(&persistent);
}

static void expect_null_status(MPI_Request *request, int by_waitall) {
    MPI_Status status;
    int count;
    memset(&status, 0x11, sizeof status);
    if (by_waitall)
        MPI_Waitall(1, request, &status);
    else
        MPI_Wait(request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
    EXPECT_EQ(status.MPI_TAG, MPI_ANY_TAG);
    EXPECT_EQ(count, 0);
}

static void test_null_process(void) {
    int value = 31, unsent = 8;
    MPI_Request plain, receive, send;
    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, &receive);
    MPI_Send_init(&unsent, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, &send);
    for (int by_waitall = 0; by_waitall < 2; by_waitall++) {
        MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, &plain);
        expect_null_status(&plain, by_waitall);
        MPI_Start(&receive);
        expect_null_status(&receive, by_waitall);
        MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    EXPECT_EQ(value, 31);
    MPI_Request_free(&receive);
    MPI_Request_free(&send);
}

enum { CHUNK = 1 << 22, CHUNKS = 513, PER_CHUNK = CHUNK / sizeof(long long) };

/* Only these chunks have pages of their own. The rest carry zeros and share one chunk, to save time. */
static int is_checked(int chunk) { return chunk % 128 == 0 || chunk == CHUNKS - 2; }

static long long *map_chunks(void) {
    int file = memfd_create("filler", 0), access = PROT_READ | PROT_WRITE;
    char *base = mmap(NULL, (size_t)CHUNKS * CHUNK, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(base != MAP_FAILED && file >= 0 && ftruncate(file, CHUNK) == 0);
    for (int chunk = 0; chunk < CHUNKS; chunk++)
        if (!is_checked(chunk))
            EXPECT(mmap(base + (size_t)chunk * CHUNK, CHUNK, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                        file, 0) != MAP_FAILED);
    close(file);
    return (long long *)base;
}

static void test_message_beyond_2_gib(void) {
    const int length = CHUNKS * PER_CHUNK;
    long long *data = map_chunks();
    for (int c = 0; c < CHUNKS; c++)
        for (int i = c * PER_CHUNK; is_checked(c) && i < (c + 1) * PER_CHUNK; i++)
            data[i] = world_rank ? i : -1;
    if (world_rank == 1) {
        MPI_Send(data, length, MPI_LONG_LONG, 0, 0, WORLD);
    } else {
        MPI_Status status;
        int count, elements;
        MPI_Recv(data, length, MPI_LONG_LONG, 1, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_LONG_LONG, &count);
        MPI_Get_elements(&status, MPI_LONG_LONG, &elements);
        EXPECT_EQ(count, length);
        EXPECT_EQ(elements, length);
        for (int c = 0; c < CHUNKS; c++)
            for (int i = c * PER_CHUNK; is_checked(c) && i < (c + 1) * PER_CHUNK; i++) EXPECT_EQ(data[i], i);
    }
    munmap(data, (size_t)CHUNKS * CHUNK);
}

int main(void) {
    start_job();
    test_cancelled_wildcards();
    test_null_process();
    test_message_beyond_2_gib();
    MPI_Finalize();
    return 0;
}
