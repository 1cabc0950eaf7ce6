/* Revoking, agreeing and shrinking while nobody dies, which needs no flag. */
// run: -n 4
// run: -n 1
// run: --with-ft ulfm -n 5
// run: --check -n 3
#include <mpi-ext.h>

#include "support/job.h"

#if !OMPI_HAVE_MPI_EXT_FTMPI
#error "programs test this macro"
#endif

enum { LARGE = 1 << 18 };
static int large[LARGE], other_large[LARGE];

static MPI_Comm copy_of(MPI_Comm comm) {
    MPI_Comm copy;
    int flag = 1;
    EXPECT_ERROR(MPI_Comm_dup(comm, &copy), MPI_SUCCESS);
    EXPECT_ERROR(MPIX_Comm_agree(comm, &flag), MPI_SUCCESS);
    return copy;
}

static void await_revocation(MPI_Comm comm) {
    for (int is_revoked = 0; !is_revoked;) MPIX_Comm_is_revoked(comm, &is_revoked);
}

static void error_classes(void) {
    static const struct {
        int code;
        const char *name;
    } classes[] = {{MPIX_ERR_PROC_FAILED, "(MPIX_ERR_PROC_FAILED)"},
                   {MPIX_ERR_PROC_FAILED_PENDING, "(MPIX_ERR_PROC_FAILED_PENDING)"},
                   {MPIX_ERR_REVOKED, "(MPIX_ERR_REVOKED)"}};
    for (int i = 0, length; i < COUNT_OF(classes); i++) {
        char text[MPI_MAX_ERROR_STRING];
        EXPECT_EQ(class_of(classes[i].code), classes[i].code);
        MPI_Error_string(classes[i].code, text, &length);
        EXPECT(strstr(text, classes[i].name) != NULL);
    }
}

static void nobody_has_failed(void) {
    MPI_Group groups[2];
    int count = -1;
    EXPECT_ERROR(MPIX_Comm_ack_failed(WORLD, -1, &count), MPI_ERR_ARG);
    EXPECT_ERROR(MPIX_Comm_ack_failed(WORLD, world_size, &count), MPI_SUCCESS);
    EXPECT_EQ(count, 0);
    EXPECT_ERROR(MPIX_Comm_failure_ack(WORLD), MPI_SUCCESS);
    MPIX_Comm_get_failed(WORLD, &groups[0]);
    MPIX_Comm_failure_get_acked(WORLD, &groups[1]);
    for (int i = 0; i < 2; i++) {
        EXPECT(groups[i] == MPI_GROUP_EMPTY);
        MPI_Group_free(&groups[i]);
    }
}

static void agreements_overlap(void) {
    enum { COUNT = 20 };
    int flags[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        flags[i] = ~(1 << (world_rank + i));
        MPIX_Comm_iagree(WORLD, &flags[i], &requests[i]);
    }
    EXPECT_ERROR(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    for (int i = 0; i < COUNT; i++) EXPECT_EQ(flags[i], ~(((1 << world_size) - 1) << i));
}

static void waiting_operations_are_revoked(void) {
    MPI_Comm comm = copy_of(WORLD);
    MPI_Request requests[5];
    int next = (world_rank + 1) % world_size, count = 0, number;
    for (int i = 0; i < 200; i++) MPI_Barrier(comm); /* gets a shared buffer */
    MPI_Irecv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[count++]);
    MPI_Issend(&world_rank, 1, MPI_INT, next, 2, comm, &requests[count++]);
    MPI_Isend(large, LARGE, MPI_INT, next, 3, comm, &requests[count++]);
    MPI_Precv_init(other_large, 2, 10, MPI_INT, next, 4, comm, MPI_INFO_NULL, &requests[count]);
    MPI_Start(&requests[count++]);
    if (world_rank > 0) MPI_Ibarrier(comm, &requests[count++]);
    MPI_Barrier(WORLD);
    if (world_rank == 0) EXPECT_ERROR(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Probe(0, 5, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    for (int i = 0; i < count; i++) EXPECT_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Request_free(&requests[3]);
    MPI_Comm_free(&comm);
}

/* A call that only starts something succeeds, and leaves the error to the one that completes it. */
#define EXPECT_REVOKED_LATER(start)                                                                          \
    do {                                                                                                     \
        EXPECT_ERROR(start, MPI_SUCCESS);                                                                    \
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);                               \
    } while (0)

static void new_operations_are_revoked(void) {
    MPI_Comm comm = copy_of(WORLD), copy;
    MPI_Request request, early;
    int number = 0, flag;
    MPI_Isend(&number, 1, MPI_INT, world_rank, 0, comm, &early);
    MPI_Barrier_init(comm, MPI_INFO_NULL, &request);
    MPI_Barrier(WORLD);
    if (world_rank == world_size - 1) MPIX_Comm_revoke(comm);
    await_revocation(comm);
    int outcome = MPI_Wait(&early, MPI_STATUS_IGNORE); /* --check buffers no send */
    EXPECT(outcome == MPI_SUCCESS || outcome == MPIX_ERR_REVOKED);
    for (int i = 0; i < 2; i++) EXPECT_REVOKED_LATER(MPI_Start(&request));
    MPI_Request_free(&request);
    EXPECT_ERROR(MPI_Recv(&number, 1, MPI_INT, world_rank, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    for (int rank = 0; rank < world_size; rank++)
        EXPECT_ERROR(MPI_Send(&number, 1, MPI_INT, rank, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Bsend(&number, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Bcast(&number, 1, MPI_INT, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Comm_dup(comm, &copy), MPIX_ERR_REVOKED);
    EXPECT_REVOKED_LATER(MPI_Isend(&number, 1, MPI_INT, 0, 0, comm, &request));
    EXPECT_REVOKED_LATER(MPI_Ibcast(&number, 1, MPI_INT, 0, comm, &request));
    EXPECT_REVOKED_LATER(MPI_Comm_idup(comm, &copy, &request));
    MPI_Comm_free(&copy);

    EXPECT_ERROR(MPIX_Comm_ishrink(comm, &copy, &request), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Comm_compare(comm, copy, &flag);
    EXPECT_EQ(flag, MPI_CONGRUENT);
    MPIX_Comm_is_revoked(copy, &flag);
    EXPECT_EQ(flag, 0);
    EXPECT_ERROR(MPI_Allreduce(&world_rank, &number, 1, MPI_INT, MPI_MAX, copy), MPI_SUCCESS);
    EXPECT_EQ(number, world_size - 1);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

/* The first rank revokes its duplicate at once, often before the others have theirs. */
static void revocation_comes_first(void) {
    MPI_Comm parent = copy_of(WORLD), first = copy_of(parent), second;
    EXPECT_ERROR(MPI_Comm_dup(parent, &second), MPI_SUCCESS);
    if (world_rank == 0) MPIX_Comm_revoke(second);
    await_revocation(second);
    EXPECT_ERROR(MPI_Barrier(first), MPI_SUCCESS);
    MPI_Comm_free(&second);
    MPI_Comm_free(&first);
    MPI_Comm_free(&parent);
}

static void between_groups(void) {
    MPI_Comm half, inter, shrunk;
    int side = world_rank % 2, flag = ~(1 << world_rank), remote_bits = 0, likeness;
    MPI_Comm_split(WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !side, 0, &inter);
    MPI_Barrier(WORLD);
    if (world_rank == 1) MPIX_Comm_revoke(inter);
    await_revocation(inter);
    EXPECT_ERROR(MPI_Barrier(inter), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPIX_Comm_agree(inter, &flag), MPI_SUCCESS);
    for (int rank = !side; rank < world_size; rank += 2) remote_bits |= 1 << rank;
    EXPECT_EQ(flag, ~remote_bits);
    EXPECT_ERROR(MPIX_Comm_shrink(inter, &shrunk), MPI_SUCCESS);
    MPI_Comm_compare(inter, shrunk, &likeness);
    EXPECT_EQ(likeness, MPI_CONGRUENT);
    EXPECT_ERROR(MPI_Barrier(shrunk), MPI_SUCCESS);
    MPI_Comm_free(&shrunk);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(void) {
    start_job();
    return_errors();
    error_classes();
    nobody_has_failed();
    agreements_overlap();
    waiting_operations_are_revoked();
    new_operations_are_revoked();
    for (int i = 0; i < 20; i++) revocation_comes_first();
    if (world_size > 1) between_groups();
    MPI_Finalize();
    return 0;
}
