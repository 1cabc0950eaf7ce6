/* Sends that fail are never reported as delivered, and what they leave at the receiver is dropped. */
// run: -n 2
// run: --with-ft ulfm -n 2
// run: --split-nodes 2 -n 2
#include <mpi-ext.h>

#include "support/job.h"

enum { LARGE = 1 << 18 };
static int large[LARGE];

static MPI_Comm copy_of_world(void) {
    MPI_Comm copy;
    EXPECT_ERROR(MPI_Comm_dup(WORLD, &copy), MPI_SUCCESS);
    return copy;
}

static long long unexpected_messages(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long messages = 0;
    int index, count;
    EXPECT_EQ(MPI_T_pvar_get_index("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    EXPECT_EQ(MPI_T_pvar_read(session, handle, &messages), MPI_SUCCESS);
    MPI_T_pvar_session_free(&session);
    return (long long)messages;
}

typedef int send_function(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* Each cancelled send follows one on another communicator, which must not be withdrawn in its place. */
static void cancel_after_revocation(send_function *send, int count, int is_started_first) {
    MPI_Comm comm = copy_of_world();
    MPI_Request bystander, request;
    MPI_Status status;
    int number = 7, is_cancelled = 0;
    if (world_rank == 0) {
        if (is_started_first) send(large, count, MPI_INT, 1, 0, comm, &request);
        MPIX_Comm_revoke(comm);
        MPI_Ibsend(&number, 1, MPI_INT, 1, 0, WORLD, &bystander);
        MPI_Wait(&bystander, MPI_STATUS_IGNORE);
        if (!is_started_first) send(large, count, MPI_INT, 1, 0, comm, &request);
        EXPECT_ERROR(MPI_Cancel(&request), MPI_SUCCESS);
        int error = MPI_Wait(&request, &status);
        if (!error) MPI_Test_cancelled(&status, &is_cancelled);
        EXPECT(is_cancelled || class_of(error) == MPIX_ERR_REVOKED);
    }
    MPI_Barrier(WORLD);
    if (world_rank == 1) EXPECT_ERROR(MPI_Recv(&number, 1, MPI_INT, 0, 0, WORLD, &status), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static int handled;
static void count_error(MPI_Comm *comm, int *code, ...) { handled += class_of(*code) == MPIX_ERR_REVOKED; }

static void buffered_message_fails_later(int detaches) {
    MPI_Comm comm = copy_of_world();
    MPI_Errhandler handler;
    void *address = NULL;
    int size;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    if (world_rank == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        EXPECT_ERROR(MPI_Bsend(large, LARGE, MPI_INT, 1, 0, comm), MPI_SUCCESS);
        MPIX_Comm_revoke(comm);
        handled = 0;
        EXPECT_ERROR(detaches ? MPI_Buffer_detach(&address, &size) : MPI_Buffer_flush(), MPIX_ERR_REVOKED);
        EXPECT_EQ(handled, 1);
        if (!detaches) EXPECT_ERROR(MPI_Buffer_detach(&address, &size), MPI_SUCCESS);
        EXPECT(address == MPI_BUFFER_AUTOMATIC);
    }
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
}

/* Rank 0 has freed the communicator when the messages come, and either rank revokes it. */
static void late_messages_are_dropped(int revoker) {
    MPI_Comm comm = copy_of_world();
    MPI_Request requests[3];
    if (world_rank == 1) {
        MPI_Isend(large, 1, MPI_INT, 0, 0, comm, &requests[0]);
        MPI_Isend(large, 7000, MPI_INT, 0, 0, comm, &requests[1]);
        MPI_Isend(large, LARGE, MPI_INT, 0, 0, comm, &requests[2]);
    }
    if (world_rank == revoker) MPIX_Comm_revoke(comm);
    MPI_Comm_free(&comm);
    for (int i = 0; world_rank == 1 && i < COUNT_OF(requests); i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    if (world_rank == 1) MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 0) EXPECT_EQ(unexpected_messages(), 0);
    MPI_Bcast(large, 1, MPI_INT, 0, WORLD);
}

int main(void) {
    send_function *const sends[] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    int provided, size;
    void *address;
    start_job();
    return_errors();
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    for (int round = 0; round < 20; round++) late_messages_are_dropped(round % 2);
    for (int detaches = 0; detaches < 2; detaches++) buffered_message_fails_later(detaches);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 4 * COUNT_OF(sends); i++)
        cancel_after_revocation(sends[i / 4], i & 1 ? LARGE : 1, i & 2);
    MPI_Buffer_detach(&address, &size);
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}
