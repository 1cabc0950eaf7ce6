/* Progress while a rank computes.
 *
 *     mpiexec -n 2 overlap
 *
 * In the "overlap" cases rank 0 starts an operation and computes for 2 ms. The time is how long rank 1 waits
 * for its part. The "busy" cases show what that costs a program which keeps every core busy: both ranks do a
 * fixed amount of work, rank 0 a quarter more, with a strided exchange under way meanwhile or else after it.
 */
#include "timing.h"

enum { ROWS = 256, ROW = 256, COUNT = ROWS * ROW, TURNS = 20 }; /* 512 KiB of doubles */
static const double AWAY_SECONDS = 0.002;

static double *mine, *result;
static MPI_Datatype strided;

static void start_send(MPI_Request *request) {
    if (rank == 0) MPI_Isend(mine, 1, strided, 1, 0, team, request);
    if (rank == 1) MPI_Irecv(result, COUNT, MPI_DOUBLE, 0, 0, team, request);
}

static void start_receive(MPI_Request *request) {
    if (rank == 1) MPI_Isend(mine, 1, strided, 0, 0, team, request);
    if (rank == 0) MPI_Irecv(result, COUNT, MPI_DOUBLE, 1, 0, team, request);
}

static void start_allreduce(MPI_Request *request) {
    MPI_Iallreduce(mine, result, COUNT, MPI_DOUBLE, MPI_SUM, team, request);
}

static void time_overlap(const char *name, void (*start)(MPI_Request *), int checker, int expected) {
    double seconds[BATCHES] = {0};
    for (int turn = 0; turn < BATCHES * TURNS; turn++) {
        MPI_Request request;
        result[COUNT - 1] = 0;
        double began = start_clock();
        start(&request);
        while (rank == 0 && MPI_Wtime() < began + AWAY_SECONDS) continue;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == 1) seconds[turn / TURNS] += (MPI_Wtime() - began) / TURNS;
        require(rank != checker || result[COUNT - 1] == expected, name);
    }
    report(name, seconds);
}

/* About a millisecond. */
static void work(void) {
    enum { STEPS = 400000 };
    volatile double value = 1;
    for (int i = rank ? STEPS / 5 : 0; i < STEPS; i++) value = value * 0.5 + 1;
}

static void exchange_around(void (*middle)(void)) {
    MPI_Request requests[2];
    MPI_Irecv(result, COUNT / 4, MPI_DOUBLE, !rank, 0, team, &requests[0]);
    MPI_Isend(mine, 1, strided, !rank, 0, team, &requests[1]);
    if (middle) middle();
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void overlapping(void) { exchange_around(work); }

static void one_after_other(void) {
    work();
    exchange_around(NULL);
}

static void use_rows(int rows) {
    if (strided != MPI_DATATYPE_NULL) MPI_Type_free(&strided);
    MPI_Type_vector(rows, ROW, 2 * ROW, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
}

int main(void) {
    timing_start(MPI_THREAD_SINGLE);
    require(size == 2, "there are two ranks");
    mine = allocate(2 * sizeof *mine * COUNT), result = allocate(sizeof *result * COUNT);
    for (int i = 0; i < 2 * COUNT; i++) mine[i] = rank + 1;
    strided = MPI_DATATYPE_NULL;
    use_rows(ROWS);
    time_overlap("overlap_strided_send", start_send, 1, 1);
    time_overlap("overlap_receive", start_receive, 0, 2);
    time_overlap("overlap_allreduce", start_allreduce, 1, 3);
    use_rows(ROWS / 4);
    measure("busy_overlapping", overlapping, 1);
    measure("busy_not_overlapping", one_after_other, 1);
    MPI_Type_free(&strided);
    free(mine), free(result);
    return MPI_Finalize();
}
