// Completing, cancelling and freeing requests.
// run: -n 2
// run: WEFT_LARGE_MESSAGES=direct -n 2
#include "support/job.h"

#define SELF MPI_COMM_SELF

enum { LARGE = 300000 };
static char data[LARGE];

static void send_self(int tag, int bytes) { MPI_Send(data, bytes, MPI_BYTE, 0, tag, SELF); }

static void post_three(MPI_Request requests[3]) {
    static char received[2];
    requests[0] = MPI_REQUEST_NULL;
    MPI_Irecv(&received[0], 1, MPI_BYTE, 0, 1, SELF, &requests[1]);
    MPI_Irecv(&received[1], 1, MPI_BYTE, 0, 2, SELF, &requests[2]);
}

static void test_nothing_complete(MPI_Request requests[3]) {
    int done = 1, index = 0, indices[3];
    MPI_Testall(3, requests, &done, MPI_STATUSES_IGNORE);
    EXPECT(!done);
    MPI_Request_get_status_all(3, requests, &done, MPI_STATUSES_IGNORE);
    EXPECT(!done);
    MPI_Testany(3, requests, &index, &done, MPI_STATUS_IGNORE);
    EXPECT(!done && index == MPI_UNDEFINED);
    MPI_Testsome(3, requests, &done, indices, MPI_STATUSES_IGNORE);
    EXPECT_EQ(done, 0);
}

static void test_families(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int done = 0, index, indices[3];
    post_three(requests);
    test_nothing_complete(requests);
    send_self(2, 1);
    while (!done) MPI_Request_get_status(requests[2], &done, statuses);
    MPI_Request_get_status_any(3, requests, &index, &done, statuses);
    EXPECT(done && index == 2 && statuses[0].MPI_TAG == 2);
    MPI_Request_get_status_some(3, requests, &done, indices, statuses);
    EXPECT(done == 1 && indices[0] == 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Waitany(3, requests, &index, statuses);
    EXPECT(index == 2 && requests[2] == MPI_REQUEST_NULL);
    send_self(1, 1);
    MPI_Waitsome(3, requests, &done, indices, statuses);
    EXPECT(done == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 1);

    MPI_Waitsome(3, requests, &done, indices, statuses);
    EXPECT_EQ(done, MPI_UNDEFINED);
    MPI_Testany(3, requests, &index, &done, statuses);
    EXPECT(done && index == MPI_UNDEFINED && statuses[0].MPI_SOURCE == MPI_ANY_SOURCE &&
           statuses[0].MPI_TAG == MPI_ANY_TAG);
}

static void test_errors(void) {
    MPI_Request requests[3], stale;
    MPI_Status statuses[3];
    post_three(requests);
    stale = requests[1];
    EXPECT_ERROR(MPI_Start(&requests[1]), MPI_ERR_REQUEST);
    send_self(1, 1);
    send_self(2, 2);
    statuses[1].MPI_ERROR = MPI_ERR_OTHER;
    EXPECT_ERROR(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT_EQ(statuses[1].MPI_ERROR, MPI_SUCCESS);
    EXPECT_ERROR(statuses[2].MPI_ERROR, MPI_ERR_TRUNCATE);
    post_three(requests);
    EXPECT_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    for (int i = 1; i < 3; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Request_free(&requests[i]);
    }
    EXPECT_ERROR(MPI_Request_free(&requests[0]), MPI_ERR_REQUEST);
}

static int was_cancelled(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

/* A send that nobody has matched is always cancelled, and one that has been received never is. */
static void test_cancelled_send(__typeof__(MPI_Isend) *start, int bytes) {
    MPI_Request request;
    int found;
    if (world_rank == 0) {
        start(data, bytes, MPI_BYTE, 1, 1, WORLD, &request);
        EXPECT(was_cancelled(&request));
        start(data, bytes, MPI_BYTE, 1, 2, WORLD, &request);
        MPI_Barrier(WORLD);
        EXPECT(!was_cancelled(&request));
    } else {
        MPI_Recv(data, bytes, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
        EXPECT(!found);
    }
    MPI_Barrier(WORLD);
}

/* Most of these wait for room, and the other rank may already be in MPI_Finalize. */
static void test_cancelled_backlog(void) {
    MPI_Request requests[100];
    for (int i = 0; i < COUNT_OF(requests); i++) MPI_Isend(data, 30000, MPI_BYTE, 1, 3, WORLD, &requests[i]);
    for (int i = COUNT_OF(requests); i--;) EXPECT(was_cancelled(&requests[i]));
}

struct tally {
    int queried, freed, cancelled;
};

static int on_query(void *state, MPI_Status *status) {
    ((struct tally *)state)->queried++;
    MPI_Status_set_source(status, 4);
    MPI_Status_set_tag(status, 5);
    MPI_Status_set_elements(status, MPI_INT, 6);
    return MPI_Status_set_cancelled(status, 1);
}

static int on_free(void *state) {
    return ++((struct tally *)state)->freed == 1 ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static int on_cancel(void *state, int complete) {
    ((struct tally *)state)->cancelled += !complete;
    return MPI_SUCCESS;
}

static void test_generalized(void) {
    struct tally tally = {0};
    MPI_Request request, copy;
    MPI_Status status;
    int source, tag, count, cancelled, error;
    MPI_Grequest_start(on_query, on_free, on_cancel, &tally, &request);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Status_set_error(&status, MPI_ERR_IO);
    MPI_Wait(&request, &status);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(source == 4 && tag == 5 && count == 6 && cancelled && error == MPI_ERR_IO);
    EXPECT(tally.queried == 1 && tally.freed == 1 && tally.cancelled == 1);

    MPI_Grequest_start(on_query, on_free, on_cancel, &tally, &request);
    copy = request;
    MPI_Request_free(&request);
    EXPECT_EQ(tally.freed, 1);
    EXPECT_ERROR(MPI_Grequest_complete(copy), MPI_ERR_OTHER);
    EXPECT(tally.queried == 1 && tally.freed == 2);
}

int main(void) {
    static const int sizes[] = {0, 100, 30000, LARGE};
    start_job();
    test_families();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        test_cancelled_send(MPI_Isend, sizes[i]);
        test_cancelled_send(MPI_Issend, sizes[i]);
        test_cancelled_send(MPI_Ibsend, sizes[i]);
    }
    return_errors();
    test_errors();
    test_generalized();
    if (world_rank == 0) test_cancelled_backlog();
    return MPI_Finalize();
}
