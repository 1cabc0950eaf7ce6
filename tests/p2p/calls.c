// Each way to send and to receive, between neighbours in a ring.
// run: -n 2
// run: -n 1
// run: -n 3
#include "support/job.h"

enum { LARGE = 100000 };

static int left, right;
static int out[LARGE], in[LARGE];

static void prepare(int count) {
    for (int i = 0; i < count; i++) {
        out[i] = world_rank * LARGE + i;
        in[i] = -1;
    }
}

static void expect_from_left(const int *values, int count, const MPI_Status *status, int tag) {
    int received, wrong = 0;
    MPI_Get_count(status, MPI_INT, &received);
    EXPECT_EQ(received, count);
    EXPECT_EQ(status->MPI_SOURCE, left);
    EXPECT_EQ(status->MPI_TAG, tag);
    for (int i = 0; i < count; i++) wrong += values[i] != left * LARGE + i;
    EXPECT_EQ(wrong, 0);
}

/* The receive is posted before any rank sends, as ready sends require. */
#define EXPECT_DELIVERY(count, ...)                                                                          \
    do {                                                                                                     \
        MPI_Request receive, request = MPI_REQUEST_NULL;                                                     \
        MPI_Status status;                                                                                   \
        prepare(count);                                                                                      \
        MPI_Irecv_c(in, LARGE, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);                       \
        MPI_Barrier(WORLD);                                                                                  \
        __VA_ARGS__;                                                                                         \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                               \
        MPI_Wait(&receive, &status);                                                                         \
        if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);                                         \
        expect_from_left(in, count, &status, 7);                                                             \
    } while (0)

#define EXPECT_MODE(n, blocking, nonblocking, persistent)                                                    \
    EXPECT_DELIVERY(n, blocking(out, n, MPI_INT, right, 7, WORLD));                                          \
    EXPECT_DELIVERY(n, nonblocking(out, n, MPI_INT, right, 7, WORLD, &request));                             \
    EXPECT_DELIVERY(n, persistent(out, n, MPI_INT, right, 7, WORLD, &request), MPI_Start(&request))

static void test_modes(int n) {
    EXPECT_MODE(n, MPI_Send, MPI_Isend, MPI_Send_init);
    EXPECT_MODE(n, MPI_Ssend, MPI_Issend, MPI_Ssend_init);
    EXPECT_MODE(n, MPI_Rsend, MPI_Irsend, MPI_Rsend_init);
    EXPECT_MODE(n, MPI_Bsend, MPI_Ibsend, MPI_Bsend_init);
    EXPECT_MODE(n, MPI_Send_c, MPI_Isend_c, MPI_Send_init_c);
    EXPECT_MODE(n, MPI_Ssend_c, MPI_Issend_c, MPI_Ssend_init_c);
    EXPECT_MODE(n, MPI_Rsend_c, MPI_Irsend_c, MPI_Rsend_init_c);
    EXPECT_MODE(n, MPI_Bsend_c, MPI_Ibsend_c, MPI_Bsend_init_c);
}

#define EXPECT_EXCHANGE(n, where, ...)                                                                       \
    do {                                                                                                     \
        MPI_Request request;                                                                                 \
        MPI_Status status;                                                                                   \
        prepare(n);                                                                                          \
        request = MPI_REQUEST_NULL;                                                                          \
        __VA_ARGS__;                                                                                         \
        if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);                                        \
        expect_from_left(where, n, &status, 3);                                                              \
    } while (0)

static void test_exchanges(int n) {
    EXPECT_EXCHANGE(n, in,
                    MPI_Sendrecv(out, n, MPI_INT, right, 3, in, LARGE, MPI_INT, left, 3, WORLD, &status));
    EXPECT_EXCHANGE(n, in,
                    MPI_Sendrecv_c(out, n, MPI_INT, right, 3, in, n, MPI_INT, left, 3, WORLD, &status));
    EXPECT_EXCHANGE(n, in,
                    MPI_Isendrecv(out, n, MPI_INT, right, 3, in, n, MPI_INT, left, 3, WORLD, &request));
    EXPECT_EXCHANGE(n, in,
                    MPI_Isendrecv_c(out, n, MPI_INT, right, 3, in, n, MPI_INT, left, 3, WORLD, &request));
    EXPECT_EXCHANGE(n, out, MPI_Sendrecv_replace(out, n, MPI_INT, right, 3, left, 3, WORLD, &status));
    EXPECT_EXCHANGE(n, out, MPI_Sendrecv_replace_c(out, n, MPI_INT, right, 3, left, 3, WORLD, &status));
    EXPECT_EXCHANGE(n, out, MPI_Isendrecv_replace(out, n, MPI_INT, right, 3, left, 3, WORLD, &request));
    EXPECT_EXCHANGE(n, out, MPI_Isendrecv_replace_c(out, n, MPI_INT, right, 3, left, 3, WORLD, &request));
}

#define SEND_BUFFERED(n) MPI_Bsend(out, n, MPI_INT, right, 3, WORLD)

static void test_receives(int n) {
    MPI_Message message;
    int found = 0;
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n), MPI_Recv_c(in, n, MPI_INT, left, MPI_ANY_TAG, WORLD, &status));
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n), MPI_Probe(left, 3, WORLD, &status),
                    MPI_Recv(in, n, MPI_INT, left, 3, WORLD, MPI_STATUS_IGNORE));
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n);
                    while (!found) MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &found, &status);
                    MPI_Recv(in, n, MPI_INT, left, 3, WORLD, MPI_STATUS_IGNORE));
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n), MPI_Mprobe(left, 3, WORLD, &message, &status),
                    MPI_Mrecv(in, n, MPI_INT, &message, MPI_STATUS_IGNORE));
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n), MPI_Mprobe(left, 3, WORLD, &message, MPI_STATUS_IGNORE),
                    MPI_Mrecv_c(in, n, MPI_INT, &message, &status));
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n), MPI_Mprobe(left, 3, WORLD, &message, MPI_STATUS_IGNORE),
                    MPI_Imrecv_c(in, n, MPI_INT, &message, &request));
    EXPECT_EXCHANGE(n, in, SEND_BUFFERED(n), found = 0;
                    while (!found) MPI_Improbe(left, 3, WORLD, &found, &message, MPI_STATUS_IGNORE);
                    MPI_Imrecv(in, n, MPI_INT, &message, &request));
    EXPECT(message == MPI_MESSAGE_NULL);
}

static void test_persistent_pairs(int n) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init_c(in, n, MPI_INT, left, 5, WORLD, &requests[0]);
    MPI_Send_init(out, n, MPI_INT, right, 5, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        prepare(n);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        expect_from_left(in, n, &statuses[0], 5);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

static void expect_null_status(const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    EXPECT(status->MPI_SOURCE == MPI_PROC_NULL && status->MPI_TAG == MPI_ANY_TAG && count == 0);
}

static void test_null_process(void) {
    MPI_Status statuses[4] = {{0}};
    MPI_Message message;
    MPI_Request request;
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Sendrecv_replace(in, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[1]);
    EXPECT(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &message, &statuses[2]);
    MPI_Recv_init(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, &statuses[3]);
    MPI_Request_free(&request);
    for (int i = 0; i < COUNT_OF(statuses); i++) expect_null_status(&statuses[i]);
}

/* A large message takes up its share of the buffer until it has been received. */
static void test_attached_buffers(void) {
    static char space[sizeof out + MPI_BSEND_OVERHEAD];
    MPI_Request flush;
    MPI_Count large_size;
    void *address;
    int size, done;
    MPI_Comm self = MPI_COMM_SELF;
    EXPECT_ERROR(MPI_Bsend(out, 1, MPI_INT, 0, 0, self), MPI_ERR_BUFFER);
    MPI_Comm_attach_buffer(self, space, sizeof space);
    EXPECT_ERROR(MPI_Comm_attach_buffer_c(self, space, sizeof space), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Bsend(out, LARGE, MPI_INT, 0, 0, self), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Bsend(out, 1, MPI_INT, 0, 0, self), MPI_ERR_BUFFER);
    MPI_Comm_iflush_buffer(self, &flush);
    MPI_Test(&flush, &done, MPI_STATUS_IGNORE);
    EXPECT(!done);
    MPI_Recv(in, LARGE, MPI_INT, 0, 0, self, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_flush_buffer(self);
    MPI_Comm_detach_buffer(self, &address, &size);
    EXPECT(address == space && size == sizeof space);
    MPI_Comm_detach_buffer_c(self, &address, &large_size);
    EXPECT(address == NULL && large_size == 0);

    MPI_Buffer_attach_c(space, sizeof space);
    MPI_Buffer_flush();
    MPI_Buffer_iflush(&flush);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Buffer_detach_c(&address, &large_size);
    EXPECT(address == space && large_size == sizeof space);
}

static void test_truncation(int n) {
    MPI_Request request;
    prepare(n);
    MPI_Isend(out, n, MPI_INT, right, 9, WORLD, &request);
    EXPECT_ERROR(MPI_Recv(in, n / 2, MPI_INT, left, 9, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(in[n / 2], -1);
}

static void test_odd_types(void) {
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    EXPECT_ERROR(MPI_Sendrecv(out, 3, MPI_CHAR, right, 0, in, 1, spaced, left, 0, WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, right, 0, NULL, 0, MPI_DATATYPE_NULL, left, 0,
                              WORLD, MPI_STATUS_IGNORE),
                 MPI_SUCCESS);
    MPI_Type_free(&spaced);
}

static void test_bad_arguments(void) {
    EXPECT_ERROR(MPI_Send(out, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, world_size, 0, WORLD), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Send_c(out, INT64_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
}

int main(void) {
    static const int sizes[] = {0, 1, 9, 3000, LARGE};
    void *address;
    int size;
    start_job();
    left = (world_rank + world_size - 1) % world_size;
    right = (world_rank + 1) % world_size;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        test_modes(sizes[i]);
        test_exchanges(sizes[i]);
        test_receives(sizes[i]);
        test_persistent_pairs(sizes[i]);
    }
    MPI_Buffer_detach(&address, &size);
    EXPECT(address == MPI_BUFFER_AUTOMATIC);
    test_null_process();
    return_errors();
    test_attached_buffers();
    for (int i = 1; i < COUNT_OF(sizes); i++) test_truncation(sizes[i]);
    test_odd_types();
    test_bad_arguments();
    return MPI_Finalize();
}
