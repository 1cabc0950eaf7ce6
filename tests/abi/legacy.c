// run: -n 1
/* What existing programs use besides MPI 5.0. */
#include <mpi.h>

#include "support/expect.h"

static int handled;

static void note_error(MPI_Comm *comm, int *code, ...) { handled = *code; }

static void test_removed_handler_calls(void) {
    MPI_Handler_function *function = note_error;
    MPI_Errhandler made, found;
    MPI_Errhandler_create(function, &made);
    MPI_Errhandler_set(MPI_COMM_SELF, made);
    MPI_Errhandler_get(MPI_COMM_SELF, &found);
    EXPECT(found == made);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&made);
    EXPECT_EQ(MPI_Send(NULL, 0, MPI_INT, 9, 0, MPI_COMM_SELF), MPI_ERR_RANK);
    EXPECT_EQ(handled, MPI_ERR_RANK);
}

static void test_handles_round_trip(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    EXPECT(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
    EXPECT_EQ(MPI_Comm_c2f(comm), MPI_Comm_toint(comm));
    MPI_Comm_free(&comm);
    EXPECT(MPI_Errhandler_f2c(MPI_Errhandler_c2f(MPI_ERRORS_RETURN)) == MPI_ERRORS_RETURN);
    EXPECT(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    EXPECT(MPI_Group_f2c(MPI_Group_c2f(MPI_GROUP_EMPTY)) == MPI_GROUP_EMPTY);
    EXPECT(MPI_Info_f2c(MPI_Info_c2f(MPI_INFO_ENV)) == MPI_INFO_ENV);
    EXPECT(MPI_Message_f2c(MPI_Message_c2f(MPI_MESSAGE_NO_PROC)) == MPI_MESSAGE_NO_PROC);
    EXPECT(MPI_Op_f2c(MPI_Op_c2f(MPI_SUM)) == MPI_SUM);
    EXPECT(MPI_Request_f2c(MPI_Request_c2f(MPI_REQUEST_NULL)) == MPI_REQUEST_NULL);
    EXPECT(MPI_Session_f2c(MPI_Session_c2f(MPI_SESSION_NULL)) == MPI_SESSION_NULL);
    EXPECT(MPI_Type_f2c(MPI_Type_c2f(MPI_FLOAT_INT)) == MPI_FLOAT_INT);
    EXPECT(MPI_Win_f2c(MPI_Win_c2f(MPI_WIN_NULL)) == MPI_WIN_NULL);
}

static void test_statuses_round_trip(void) {
    MPI_Status first = {.MPI_SOURCE = 3, .MPI_TAG = 4}, second, last;
    MPI_Fint array[MPI_F_STATUS_SIZE], array_again[MPI_F_STATUS_SIZE];
    MPI_F08_status record, record_again;
    MPI_Status_set_elements(&first, MPI_INT, 11);
    MPI_Status_c2f(&first, array);
    MPI_Status_f2f08(array, &record);
    MPI_Status_f082c(&record, &second);
    MPI_Status_c2f08(&second, &record_again);
    MPI_Status_f082f(&record_again, array_again);
    MPI_Status_f2c(array_again, &last);
    int count;
    MPI_Get_count(&last, MPI_INT, &count);
    EXPECT(array[MPI_F_SOURCE] == 3 && record.MPI_TAG == 4 && count == 11);
    EXPECT_EQ(MPI_Status_c2f(MPI_STATUS_IGNORE, array), MPI_ERR_ARG);
}

static void test_gpu_extensions(void) {
#ifdef WEFT_MPICH_ABI
    MPI_Request request;
    int data = 0, supported = 1, refusal = MPI_ERR_UNSUPPORTED_OPERATION;
    EXPECT_EQ(MPIX_Isend_enqueue(&data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request), refusal);
    EXPECT_EQ(MPIX_Irecv_enqueue(&data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request), refusal);
    EXPECT_EQ(MPIX_Waitall_enqueue(1, &request, MPI_STATUSES_IGNORE), refusal);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
    EXPECT_EQ(supported, MPIX_Query_cuda_support());
    EXPECT_EQ(MPIX_GPU_query_support(3, &supported), MPI_ERR_ARG);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &supported);
    EXPECT(!supported && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
#endif
}

#ifdef WEFT_OPENMPI_ABI
int MPIX_Barrier_init(MPI_Comm comm, MPI_Info info, MPI_Request *request);

static void test_what_open_mpi_adds(void) {
    EXPECT(MPI_Comm_c2f(MPI_COMM_WORLD) == 0 && MPI_Comm_f2c(2) == MPI_COMM_NULL &&
           MPI_Type_f2c(39) == MPI_INT);
    MPI_Comm part;
    MPI_Request request;
    int relation;
    EXPECT_EQ(MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_HOST, 0, MPI_INFO_NULL, &part), MPI_SUCCESS);
    EXPECT_EQ(MPI_Comm_compare(MPI_COMM_WORLD, part, &relation), MPI_SUCCESS);
    EXPECT(relation == MPI_CONGRUENT);
    EXPECT_EQ(MPI_Comm_set_errhandler(part, MPI_ERRORS_RETURN), MPI_SUCCESS);
    EXPECT_EQ(MPI_Bcast(&relation, 1, NULL, 0, part), MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Bcast(&relation, 1, MPI_Type_f2c(1000), 0, part), MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Bcast(&relation, 1, MPI_2COMPLEX, 0, part), MPI_ERR_TYPE);
    EXPECT_EQ(MPIX_Barrier_init(part, MPI_INFO_NULL, &request), MPI_SUCCESS);
    EXPECT_EQ(MPI_Request_free(&request), MPI_SUCCESS);
    EXPECT_EQ(MPI_Comm_free(&part), MPI_SUCCESS);
}
#endif

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    test_removed_handler_calls();
    test_handles_round_trip();
    test_statuses_round_trip();
    test_gpu_extensions();
#ifdef WEFT_OPENMPI_ABI
    test_what_open_mpi_adds();
#endif
    return MPI_Finalize();
}
