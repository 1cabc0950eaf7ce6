// The program's own operations, predefined ones on derived types, and what is refused.
// run: -n 3
#include <limits.h>
#include <stddef.h>

#include "support/job.h"

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static void subtract(void *in, void *inout, int *length, MPI_Datatype *type) {
    EXPECT(*type == MPI_INT);
    for (int i = 0; i < *length; i++) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void test_lifetime_and_order(void) {
    for (int commutative = 0; commutative < 3; commutative++) {
        MPI_Op op, stale;
        int flag, in[2] = {10, 20}, inout[2] = {1, 2};
        MPI_Op_create(subtract, commutative, &op);
        MPI_Op_commutative(op, &flag);
        EXPECT_EQ(flag, commutative != 0);
        MPI_Reduce_local(in, inout, 2, MPI_INT, op);
        EXPECT(inout[0] == 9 && inout[1] == 18);
        stale = op;
        MPI_Op_free(&op);
        EXPECT(op == MPI_OP_NULL);
        EXPECT_ERROR(MPI_Reduce_local(in, inout, 2, MPI_INT, stale), MPI_ERR_OP);
    }
}

/* These two touch no data, so that the buffers need not exist. */
static char in_start, inout_start;
static MPI_Count covered;
static int pieces;

static void note_large(void *in, void *inout, MPI_Count *length, MPI_Datatype *type) {
    EXPECT_EQ((uintptr_t)in - (uintptr_t)&in_start, covered * sizeof(short));
    EXPECT_EQ((uintptr_t)inout - (uintptr_t)&inout_start, covered * sizeof(short));
    EXPECT(*type == MPI_SHORT && *length > 0);
    covered += *length;
    pieces++;
}

static void note(void *in, void *inout, int *length, MPI_Datatype *type) {
    note_large(in, inout, &(MPI_Count){*length}, type);
    *length = 0;
    *type = MPI_DATATYPE_NULL;
}

static void test_large_counts(void) {
    MPI_Op ops[2];
    MPI_Op_create(note, 1, &ops[0]);
    MPI_Op_create_c(note_large, 1, &ops[1]);
    for (int large = 0; large < 2; large++) {
        covered = pieces = 0;
        MPI_Reduce_local_c(&in_start, &inout_start, 2LL * INT_MAX + 5, MPI_SHORT, ops[large]);
        EXPECT_EQ(covered, 2LL * INT_MAX + 5);
        EXPECT_EQ(pieces, large ? 1 : 3);
        MPI_Op_free(&ops[large]);
    }
}

static MPI_Datatype pair_handle;

static void add_pairs(void *in, void *inout, int *length, MPI_Datatype *type) {
    int size = 0;
    EXPECT(*type == pair_handle);
    EXPECT_EQ(MPI_Type_size(*type, &size), MPI_SUCCESS);
    EXPECT_EQ(size, 2 * sizeof(int));
    MPI_Reduce_local(in, inout, 2 * *length, MPI_INT, MPI_SUM);
}

static void test_handles_freed_meanwhile(void) {
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request request;
    int mine[2] = {1, world_rank}, total[2];
    MPI_Type_contiguous(2, MPI_INT, &pair);
    pair_handle = committed(pair);
    MPI_Op_create(add_pairs, 0, &op);
    MPI_Allreduce_init(mine, total, 1, pair, op, WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(total[0] == 3 && total[1] == 3);
    EXPECT_ERROR(MPI_Type_size(pair_handle, &(int){0}), MPI_ERR_TYPE);
    MPI_Request_free(&request);
}

static void test_derived_types(void) {
    enum { CELLS = 30000 };
    static double in[CELLS], inout[CELLS];
    MPI_Datatype strided, shifted;
    MPI_Type_vector(CELLS / 6, 2, 3, MPI_DOUBLE, &strided);
    MPI_Type_create_indexed_block(1, 5, (int[]){CELLS / 2 + 1}, MPI_DOUBLE, &shifted);
    for (int i = 0; i < CELLS; i++) inout[i] = 2 * (in[i] = i);
    MPI_Reduce_local(in, inout, 1, committed(strided), MPI_SUM);
    MPI_Reduce_local(in, inout, 3, committed(shifted), MPI_MIN);
    for (int i = 0; i < CELLS; i++) {
        int factor = i < CELLS / 2 && i % 3 < 2 ? 3 : i > CELLS / 2 && i <= CELLS / 2 + 15 ? 1 : 2;
        EXPECT_EQ(inout[i], factor * i);
    }
    MPI_Type_free(&strided);
    MPI_Type_free(&shifted);
}

static void test_refusals(void) {
    int in[4] = {0}, inout[4] = {0};
    MPI_Datatype mixed;
    MPI_Op op = MPI_SUM;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT},
                           &mixed);
    EXPECT_ERROR(MPI_Reduce_local(in, inout, 1, mixed, MPI_SUM), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Reduce_local(in, inout, 1, committed(mixed), MPI_SUM), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_NO_OP), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_OP_NULL), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Reduce_local(in, inout, -1, MPI_INT, MPI_SUM), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Reduce_local(inout, inout, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Reduce_local(MPI_IN_PLACE, inout, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    EXPECT_ERROR(MPI_Reduce_local(NULL, NULL, 0, MPI_INT, MPI_SUM), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Op_free(&op), MPI_ERR_OP);
    EXPECT(op == MPI_SUM);
    EXPECT_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG);
    MPI_Type_free(&mixed);
}

int main(void) {
    start_job();
    return_errors();
    test_lifetime_and_order();
    test_large_counts();
    test_handles_freed_meanwhile();
    test_derived_types();
    test_refusals();
    MPI_Finalize();
    return 0;
}
