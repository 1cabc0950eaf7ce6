/* Mistakes and faults that an ordinary user meets. A comment at the end of a line names it for the test. */
// sanitizers: none, since only Python tests run it
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/scenario.h"

static int data[100];

static int next_rank(void) { return (world_rank + 1) % world_size; }

/* ---- Deadlocks ---- */

static void recv_recv(void) {
    MPI_Recv(data, 1, MPI_INT, next_rank(), 0, WORLD, MPI_STATUS_IGNORE); /* recv first */
    MPI_Send(data, 1, MPI_INT, next_rank(), 0, WORLD);
}

static void ssend_ssend(void) {
    MPI_Ssend(data, 1, MPI_INT, next_rank(), 0, WORLD); /* ssend first */
    MPI_Recv(data, 1, MPI_INT, next_rank(), 0, WORLD, MPI_STATUS_IGNORE);
}

static void wrong_tag(void) {
    int count = (int)scenario_number;
    char *bytes = allocate(count, 1);
    if (world_rank == 0) MPI_Send(bytes, count, MPI_CHAR, 1, 17, WORLD);
    if (world_rank == 1) MPI_Recv(bytes, count, MPI_CHAR, 0, 71, WORLD, MPI_STATUS_IGNORE);
    free(bytes);
}

static void wrong_communicator(void) {
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    if (world_rank == 0) MPI_Send(data, 1, MPI_INT, 1, 4, other);
    if (world_rank == 0) MPI_Send(data, 1, MPI_INT, 1, 5, other);
    if (world_rank == 1) MPI_Recv(data, 1, MPI_INT, 0, 5, WORLD, MPI_STATUS_IGNORE);
}

static void lone_partitions(void) {
    MPI_Request request;
    if (world_rank == 1) return;
    MPI_Psend_init(data, 1, 1, MPI_INT, 1, 6, WORLD, MPI_INFO_NULL, &request);
    MPI_Recv(data, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void leaders_differ_in_tag(void) {
    MPI_Comm both;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, next_rank(), 7 + world_rank, &both);
}

static void skipped_barrier(void) {
    if (world_rank != 2) MPI_Barrier(WORLD); /* barrier */
}

static void unmatched_fence(void) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    if (world_rank == 0) MPI_Win_fence(0, win);
}

/* Across nodes, each rank's progress thread holds the other's request. */
static void crossed_locks(void) {
    MPI_Win win;
    MPI_Win_create(data, sizeof *data, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, win); /* second lock */
}

static void skipped_write(void) {
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (world_rank == 0) MPI_File_write_ordered(file, data, 1, MPI_INT, MPI_STATUS_IGNORE);
}

/* ---- Bad arguments ---- */

static void short_buffer(void) {
    if (world_rank == 0) MPI_Send(data, 100, MPI_INT, 1, 7, WORLD);
    if (world_rank == 1) MPI_Recv(data, 10, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE); /* short */
}

static void bad_rank(void) {
    if (world_rank >= scenario_number) MPI_Send(data, 1, MPI_INT, world_size, 0, WORLD); /* bad rank */
}

static void returned_error(void) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    return_errors();
    int code = MPI_Send(data, -3, MPI_INT, 0, 0, WORLD); /* returned */
    MPI_Error_string(code, text, &length);
    if (world_rank == 1) puts(text);
}

static void uncommitted_type(void) {
    MPI_Datatype type;
    MPI_Type_contiguous(4, MPI_INT, &type);
    if (world_rank == 1) MPI_Send(data, 1, type, 0, 0, WORLD);
}

static void stale_type(void) {
    MPI_Datatype type;
    MPI_Type_contiguous(4, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Datatype copy = type;
    MPI_Type_free(&type);
    if (world_rank == 1) MPI_Send(data, 1, copy, 0, 0, WORLD);
}

static void stale_comm(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm copy = comm;
    MPI_Comm_free(&comm);
    if (world_rank == 1) MPI_Send(data, 1, MPI_INT, 0, 0, copy);
}

static void ask_rank(void) { MPI_Comm_rank(WORLD, &world_rank); }
static void before_init(void) {}

static void no_finalize(void) {
    if (world_rank == 1) exit(0);
}

static void child_communicates(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        ask_rank();
        MPI_Barrier(WORLD);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

/* ---- Faults ---- */

static void raise_chosen(int unused) { raise((int)scenario_number); }

static void die_in_collective(void) {
    if (world_rank == 2) {
        signal(SIGALRM, raise_chosen);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    }
    for (;;) MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
}

static void abort_code(void) {
    if (world_rank == 2) MPI_Abort(WORLD, 42); /* abort */
    MPI_Barrier(WORLD);
}

static void linger(void) {
    printf("%d\n", getpid());
    MPI_Comm_size(WORLD, &world_size); /* last call */
    if (world_rank == 0) nap(60000);
    MPI_Recv(data, 1, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE); /* linger */
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {SCENARIO(recv_recv),
                                          SCENARIO(ssend_ssend),
                                          SCENARIO(wrong_tag),
                                          SCENARIO(wrong_communicator),
                                          SCENARIO(lone_partitions),
                                          SCENARIO(skipped_barrier),
                                          SCENARIO(unmatched_fence),
                                          SCENARIO(crossed_locks),
                                          SCENARIO(skipped_write),
                                          SCENARIO(short_buffer),
                                          SCENARIO(bad_rank),
                                          SCENARIO(returned_error),
                                          SCENARIO(uncommitted_type),
                                          SCENARIO(stale_type),
                                          SCENARIO(stale_comm),
                                          SCENARIO(no_finalize),
                                          SCENARIO(before_init, .before_init = ask_rank),
                                          SCENARIO(child_communicates),
                                          SCENARIO(die_in_collective),
                                          SCENARIO(abort_code),
                                          SCENARIO(linger),
                                          SCENARIO(leaders_differ_in_tag)};
    return run_scenario(all, COUNT_OF(all), argc, argv);
}
