// Large messages arrive whole however early or late the system starts to refuse copies between processes.
// While it allows them, a receive needs no help from a sender that is outside MPI.
// run: WEFT_LARGE_MESSAGES=direct -n 5
// run: -n 3
#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "support/random.h"
#include "turns.h"

enum { BYTES = 200001, ROUNDS = 4, UNTOUCHED = 0xee };

/* How many more bytes this rank may copy to and from each of the others. */
static long allowances[MOST_RANKS];
static int refusals;
static bool system_refuses;

static ssize_t copy_within_allowance(long call, pid_t pid, struct iovec here, struct iovec there) {
    int rank = 0;
    while (noticeboard->pids[rank] != pid) rank++;
    /* Gives the other end a chance to start on its own half. */
    if (call == SYS_process_vm_readv) usleep(1000);
    if (allowances[rank] == 0) {
        refusals++;
        errno = EPERM;
        return -1;
    }
    if ((long)here.iov_len > allowances[rank]) here.iov_len = there.iov_len = (size_t)allowances[rank];
    allowances[rank] -= (long)here.iov_len;
    ssize_t copied = syscall(call, pid, &here, 1UL, &there, 1UL, 0UL);
    system_refuses |= copied < 0;
    return copied;
}

/* The library finds these two before libc's. */
#define STAND_IN(name)                                                                                       \
    __attribute__((visibility("default"))) __typeof__(name) stand_in_##name __asm__(#name);                  \
    ssize_t stand_in_##name(pid_t pid, const struct iovec *here, unsigned long here_count,                   \
                            const struct iovec *there, unsigned long there_count, unsigned long flags) {     \
        EXPECT(here_count == 1 && there_count == 1 && flags == 0);                                           \
        return copy_within_allowance(SYS_##name, pid, *here, *there);                                        \
    }
STAND_IN(process_vm_readv)
STAND_IN(process_vm_writev)

static unsigned char data[BYTES + 1];

static unsigned char byte_of(int message, int at) { return (unsigned char)(message + at * 7 + at / 251); }

static void start_message(int from, int to, int room, int number, MPI_Request *request) {
    *request = MPI_REQUEST_NULL;
    if (world_rank == from) {
        for (int i = 0; i < BYTES; i++) data[i] = byte_of(number, i);
        MPI_Isend(data, BYTES, MPI_BYTE, to, 0, WORLD, request);
    } else if (world_rank == to) {
        memset(data, UNTOUCHED, sizeof data);
        MPI_Irecv(data, room, MPI_BYTE, from, 0, WORLD, request);
    }
}

static void end_message(int to, int room, int number, MPI_Request *request) {
    int wrong = 0;
    EXPECT_ERROR(MPI_Wait(request, MPI_STATUS_IGNORE),
                 world_rank == to && room < BYTES ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    for (int i = 0; world_rank == to && i <= BYTES; i++)
        wrong += data[i] != (i < room ? byte_of(number, i) : UNTOUCHED);
    EXPECT_EQ(wrong, 0);
    /* A sender that has finished too early would now send these. */
    memset(data, 0, sizeof data);
}

static void test_absent_sender(void) {
    MPI_Request request;
    allowances[0] = allowances[1] = 2 * BYTES;
    start_message(0, 1, BYTES, 0, &request);
    for (int done = 0; world_rank == 1 && !done && !system_refuses;)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    meet_outside_mpi();
    end_message(1, BYTES, 0, &request);
}

/* With `is_sender_late`, the receiver has tried to do it all before the sender looks. */
static void pass_message(int from, int to, int room, bool is_sender_late, int number) {
    MPI_Request request;
    start_message(from, to, room, number, &request);
    if (is_sender_late) {
        meet_outside_mpi();
        for (int i = 0, done; world_rank == to && i < 10; i++)
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        meet_outside_mpi();
    }
    end_message(to, room, number, &request);
}

/* A refusal is for good, so each pair of ranks tries one story. */
static void test_refusals(void) {
    const long limits[] = {0, BYTES / 4, 3 * BYTES / 4, 5 * BYTES / 4, 7 * BYTES / 4};
    struct random random = {1};
    for (int rank = 0; rank < world_size; rank++)
        allowances[rank] = limits[(world_rank + 2 * rank) % COUNT_OF(limits)];
    for (int from = 0, number = 0; from < world_size; from++)
        for (int to = 0; to < world_size; to++)
            for (int round = 0; to != from && round < ROUNDS; round++) {
                int room = random_in(&random, 0, 3) ? BYTES : random_in(&random, BYTES / 2, BYTES);
                pass_message(from, to, room, random_in(&random, 0, 1), ++number);
            }
    MPI_Allreduce(MPI_IN_PLACE, &refusals, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(refusals > 0);
}

int main(void) {
    start_job();
    return_errors();
    noticeboard_open();
    test_absent_sender();
    test_refusals();
    noticeboard_close();
    return MPI_Finalize();
}
