// A rank that never has to wait still moves its other messages on, whichever calls it keeps making.
// run: -n 2
#include "turns.h"

enum { MOST_TURNS = 300, LARGE = 100000, FLOOD = 1000, STEP_TAG = 1 };

static MPI_Request persistent;
static int token;

static void call_bcast(void) { MPI_Bcast(&token, 1, MPI_INT, 1, WORLD); }

static void call_ibcast(void) {
    MPI_Request request;
    MPI_Ibcast(&token, 1, MPI_INT, 1, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void call_start(void) {
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
}

static void call_recv(void) {
    if (world_rank == 0)
        MPI_Recv(&token, 1, MPI_INT, 1, STEP_TAG, WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(&token, 1, MPI_INT, 0, STEP_TAG, WORLD);
}

static void call_iprobe(void) {
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, STEP_TAG, WORLD, &found, MPI_STATUS_IGNORE);
}

static void call_bsend(void) {
    if (world_rank == 0) MPI_Bsend(&token, 1, MPI_INT, 1, STEP_TAG, WORLD);
}

static void call_isend_and_free(void) {
    MPI_Request request;
    if (world_rank != 0) return;
    MPI_Isend(&token, 1, MPI_INT, 1, STEP_TAG, WORLD, &request);
    MPI_Request_free(&request);
}

/* Rank 1 goes first in each turn, so rank 0 finds all that it needs. Returns the number of turns. */
static int take_turns_until_complete(void (*call)(void), int count, MPI_Request *requests) {
    for (int turn = 1;; turn++) {
        int done = 0;
        EXPECT(turn < MOST_TURNS);
        if (world_rank == 1) {
            call();
            for (int i = 0; i < 20 && !done; i++) MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
            noticeboard->done = done;
        }
        meet_outside_mpi();
        done = noticeboard->done;
        if (world_rank == 0) call();
        meet_outside_mpi();
        if (done) return turn;
    }
}

/* More messages than a queue holds. */
static void test_backlog(void (*call)(void)) {
    static int values[FLOOD];
    static MPI_Request requests[FLOOD];
    for (int i = 0; i < FLOOD; i++) {
        values[i] = world_rank == 0 ? i : -1;
        if (world_rank == 0)
            MPI_Isend(&values[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
        else
            MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
    }
    meet_outside_mpi();
    int turns = take_turns_until_complete(call, FLOOD, requests);
    MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < FLOOD; i++) EXPECT_EQ(values[i], i);
    bool has_sent = call == call_bsend || call == call_isend_and_free;
    while (has_sent && world_rank == 1 && turns-- > 0)
        MPI_Recv(&token, 1, MPI_INT, 0, STEP_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

/* The data has gaps, so neither end can move it alone. */
static void test_large_message(void (*call)(void), int sender) {
    static int values[2 * LARGE];
    MPI_Request request;
    MPI_Datatype type;
    MPI_Type_vector(LARGE, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    values[2 * (LARGE - 1)] = world_rank;
    if (world_rank == sender)
        MPI_Issend(values, 1, type, !sender, 0, WORLD, &request);
    else
        MPI_Irecv(values, 1, type, sender, 0, WORLD, &request);
    MPI_Type_free(&type);
    take_turns_until_complete(call, 1, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(values[2 * (LARGE - 1)], sender);
    MPI_Barrier(WORLD);
}

int main(void) {
    void (*const calls[])(void) = {call_iprobe, call_bcast, call_ibcast, call_start, call_recv};
    start_job();
    noticeboard_open();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bcast_init(&token, 1, MPI_INT, 1, WORLD, MPI_INFO_NULL, &persistent);
    /* Regular use moves the collectives to shared memory. */
    for (int i = 0; i < 100; i++) MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT_OF(calls); i++) {
        test_backlog(calls[i]);
        test_large_message(calls[i], 0);
        test_large_message(calls[i], 1);
    }
    test_backlog(call_bsend);
    test_backlog(call_isend_and_free);
    MPI_Request_free(&persistent);
    noticeboard_close();
    return MPI_Finalize();
}
