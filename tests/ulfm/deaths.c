/* Deaths at chosen moments, for test_deaths.py. Rank 1 is the victim unless a scenario says otherwise. */
#include <mpi-ext.h>
#include <signal.h>
#include <sys/mman.h>

#include "support/scenario.h"

enum { VICTIM = 1, LARGE = 1 << 20 };
static int large[LARGE], number;

static void die_if(bool is_victim) {
    return_errors();
    if (is_victim) raise(SIGKILL);
}

static int size_of(MPI_Group group) {
    int size;
    MPI_Group_size(group, &size);
    MPI_Group_free(&group);
    return size;
}

static void await_deaths(MPI_Comm comm, int count) {
    MPI_Group failed;
    do MPIX_Comm_get_failed(comm, &failed);
    while (size_of(failed) < count);
}

static void dead_peer(void) {
    int flag, *has_flag;
    MPI_Request request;
    MPI_Comm_get_attr(WORLD, MPIX_FT, &has_flag, &flag);
    EXPECT(flag && *has_flag);
    if (world_rank == VICTIM) MPI_Send(&world_rank, 1, MPI_INT, 0, 1, WORLD);
    die_if(world_rank == VICTIM);
    EXPECT_ERROR(MPI_Ssend(&number, 1, MPI_INT, VICTIM, 0, WORLD), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Send(&number, 1, MPI_INT, VICTIM, 0, WORLD), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Recv(&number, 1, MPI_INT, VICTIM, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Probe(VICTIM, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Iprobe(VICTIM, 0, WORLD, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Isend(large, LARGE, MPI_INT, VICTIM, 0, WORLD, &request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED);
    if (world_rank == 0) {
        EXPECT_ERROR(MPI_Recv(&number, 1, MPI_INT, VICTIM, 1, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
        EXPECT_EQ(number, VICTIM);
    }
    int other = 2 - world_rank;
    EXPECT_ERROR(MPI_Sendrecv_replace(large, LARGE, MPI_INT, other, 0, other, 0, WORLD, MPI_STATUS_IGNORE),
                 MPI_SUCCESS);
}

static void die(int signal_number) { raise(SIGKILL); }

/* The victim dies as it reads its buffer, after it has claimed a cell and lines of rank 0's inbox. Its
 * earlier messages have used up its swap buffers. Rank 2's message lies behind that hole when rank 0 looks.
 */
static void hole_in_inbox(void) {
    enum { COUNT = 100, SWAP_BUFFERS = 16 };
    return_errors();
    if (world_rank == VICTIM) {
        signal(SIGSEGV, die);
        for (int i = 0; i < SWAP_BUFFERS; i++) MPI_Send(large, COUNT, MPI_INT, 2, 1, WORLD);
        MPI_Send(mmap(NULL, sizeof large, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), COUNT, MPI_INT, 0,
                 0, WORLD);
    } else if (world_rank == 2) {
        for (int i = 0; i < COUNT; i++) large[i] = i;
        for (int i = 0; i < SWAP_BUFFERS; i++) MPI_Send(large, COUNT, MPI_INT, 2, 1, WORLD);
        nap(100);
        MPI_Send(large, COUNT, MPI_INT, 0, 0, WORLD);
    } else {
        nap(250);
        EXPECT_ERROR(MPI_Recv(large, COUNT, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
        for (int i = 0; i < COUNT; i++) EXPECT_EQ(large[i], i);
        EXPECT_ERROR(MPI_Recv(large, COUNT, MPI_INT, VICTIM, 0, WORLD, MPI_STATUS_IGNORE),
                     MPIX_ERR_PROC_FAILED);
    }
}

static void probed_and_lost(void) {
    MPI_Request requests[2];
    MPI_Message rendezvous, enclosed;
    if (world_rank == VICTIM) {
        MPI_Isend(large, LARGE, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Issend(&world_rank, 1, MPI_INT, 0, 0, WORLD, &requests[1]);
    } else if (world_rank == 0) {
        MPI_Mprobe(VICTIM, 0, WORLD, &rendezvous, MPI_STATUS_IGNORE);
        MPI_Mprobe(VICTIM, 0, WORLD, &enclosed, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    die_if(world_rank == VICTIM);
    await_deaths(WORLD, 1);
    if (world_rank != 0) return;
    EXPECT_ERROR(MPI_Mrecv(large, LARGE, MPI_INT, &rendezvous, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Mrecv(&number, 1, MPI_INT, &enclosed, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(number, VICTIM);
}

static void hindered_by_every_call(MPI_Request requests[2]) {
    MPI_Status statuses[2];
    int flag = 1, index, indices[2];
    EXPECT_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Test(&requests[1], &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_EQ(flag, 0);
    EXPECT_ERROR(MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_EQ(index, 1);
    EXPECT_ERROR(MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_EQ(flag, 0);
    EXPECT_ERROR(MPI_Waitsome(2, requests, &index, indices, statuses), MPI_ERR_IN_STATUS);
    EXPECT(index == 1 && indices[0] == 1 && statuses[0].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT(statuses[0].MPI_ERROR == MPI_ERR_PENDING && statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_ERROR(MPI_Testall(2, requests, &flag, statuses), MPI_ERR_IN_STATUS);
    EXPECT(!flag && requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
}

static void wildcards(void) {
    die_if(world_rank == VICTIM);
    if (world_rank == 2) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int tag = 0; tag < 3; tag++) MPI_Send(&tag, 1, MPI_INT, 0, tag, WORLD);
        return;
    }
    MPI_Request requests[2];
    MPI_Group acknowledged;
    int numbers[2], count;
    MPI_Irecv(&numbers[0], 1, MPI_INT, 2, 0, WORLD, &requests[0]);
    MPI_Irecv(&numbers[1], 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[1]);
    hindered_by_every_call(requests);
    EXPECT_ERROR(MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE),
                 MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_ack_failed(WORLD, 0, &count);
    EXPECT_EQ(count, 0);
    MPIX_Comm_failure_ack(WORLD);
    MPIX_Comm_failure_get_acked(WORLD, &acknowledged);
    EXPECT_EQ(size_of(acknowledged), 1);
    MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    EXPECT_ERROR(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(numbers[0] == 0 && numbers[1] == 1 && number == 2);
}

static void acknowledgements(void) {
    int flag = ~(1 << world_rank), count;
    die_if(world_rank == VICTIM);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(flag, ~5);
    if (world_rank == 0) MPIX_Comm_failure_ack(WORLD);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_ack_failed(WORLD, world_size, &count);
    EXPECT_EQ(count, 1);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, &flag), MPI_SUCCESS);
}

/* Rank 1 has returned, and freed the communicator, when it becomes the coordinator. Rank 2's inbox was full,
 * so the decision for it has died with rank 0. */
static void coordinator_dies_after_deciding(void) {
    MPI_Comm comm;
    MPI_Request request;
    int flag = ~(1 << world_rank);
    return_errors();
    MPI_Comm_dup(WORLD, &comm);
    if (world_rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2000; i++) MPI_Isend(NULL, 0, MPI_INT, 2, 0, WORLD, &request);
    }
    MPIX_Comm_iagree(comm, &flag, &request);
    if (world_rank == 2) {
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        nap(300);
    }
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    die_if(world_rank == 0);
    EXPECT_EQ(flag, ~7);
    MPI_Comm_free(&comm);
}

/* In the same way, rank 2 can hear of the revocation only from rank 0. */
static void revoker_dies(void) {
    MPI_Request request;
    return_errors();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    if (world_rank == VICTIM) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2000; i++) MPI_Isend(NULL, 0, MPI_INT, 2, 0, WORLD, &request);
        MPIX_Comm_revoke(comm);
    }
    die_if(world_rank == VICTIM);
    if (world_rank == 2) {
        MPI_Send(NULL, 0, MPI_INT, VICTIM, 0, WORLD);
        nap(300);
    }
    EXPECT_ERROR(MPI_Recv(NULL, 0, MPI_INT, 2 - world_rank, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

/* Rank 2 never comes, and the others must not wait for it for ever. */
static void collective_is_deserted(void) {
    die_if(world_rank == VICTIM);
    if (world_rank != 2) EXPECT_ERROR(MPI_Bcast(&number, 1, MPI_INT, 2, WORLD), MPIX_ERR_PROC_FAILED);
}

/* The victim has done its part, so a rank that comes late still succeeds. */
static void collective_was_finished(void) {
    number = world_rank;
    if (world_rank != VICTIM) nap(200);
    MPI_Bcast(&number, 1, MPI_INT, VICTIM, WORLD);
    die_if(world_rank == VICTIM);
    EXPECT_EQ(number, VICTIM);
}

static void between_groups(void) {
    MPI_Comm half, inter, shrunk, lonely;
    int flag = ~(1 << world_rank), size;
    return_errors();
    MPI_Comm_split(WORLD, world_rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, world_rank == 0, 0, &inter);
    MPIX_Comm_agree(WORLD, &number);
    die_if(world_rank == VICTIM);
    EXPECT_ERROR(MPI_Barrier(inter), MPIX_ERR_PROC_FAILED);
    EXPECT_ERROR(MPIX_Comm_agree(inter, &flag), MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(flag, ~(1 << (2 - world_rank)));
    MPIX_Comm_shrink(inter, &shrunk);
    EXPECT_ERROR(MPI_Allreduce(&world_rank, &number, 1, MPI_INT, MPI_SUM, shrunk), MPI_SUCCESS);
    EXPECT_EQ(number, 2 - world_rank);
    MPIX_Comm_agree(shrunk, &flag);
    die_if(world_rank == 0);
    EXPECT_ERROR(MPIX_Comm_shrink(shrunk, &lonely), MPI_SUCCESS);
    MPI_Comm_remote_size(lonely, &size);
    EXPECT_EQ(size, 0);
    EXPECT_ERROR(MPI_Barrier(lonely), MPIX_ERR_PROC_FAILED);
}

static void default_handler(void) {
    if (world_rank == VICTIM) raise(SIGKILL);
    if (world_rank == 0) MPI_Recv(&number, 1, MPI_INT, VICTIM, 0, WORLD, MPI_STATUS_IGNORE); /* fatal */
}

/* The first rank would have been the coordinator. */
static void deadlock_of_survivors(void) {
    die_if(world_rank == 0);
    MPI_Recv(&number, 1, MPI_INT, 3 - world_rank, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The others have stalled by the time of the death. */
static void late_death(void) {
    if (world_rank == 0) nap(400);
    die_if(world_rank == 0);
    EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, WORLD), MPIX_ERR_PROC_FAILED);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(dead_peer),      SCENARIO(hole_in_inbox),          SCENARIO(probed_and_lost),
        SCENARIO(wildcards),      SCENARIO(acknowledgements),       SCENARIO(coordinator_dies_after_deciding),
        SCENARIO(revoker_dies),   SCENARIO(collective_is_deserted), SCENARIO(collective_was_finished),
        SCENARIO(between_groups), SCENARIO(default_handler),        SCENARIO(deadlock_of_survivors),
        SCENARIO(late_death),
    };
    return run_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
}
