// What one-sided accumulations may apply, and the kernels' freedom in where the result goes.
#include "support/expect.h"
#include "type/op.h"

static void ignore(void *in, void *inout, int *length, MPI_Datatype *type) {}

static void test_accumulate_check(void) {
    struct type *wide_character = type_predefined(BASIC_WCHAR), mixed = *type_int;
    struct op *own;
    mixed.element = NULL;
    EXPECT_EQ(op_create(ignore, NULL, true, &own), MPI_SUCCESS);
    for (int fetches = 0; fetches < 2; fetches++) {
        EXPECT_EQ(check_accumulate_op("op", op_sum, type_int, fetches), MPI_SUCCESS);
        EXPECT_EQ(check_accumulate_op("op", op_sum, wide_character, fetches), MPI_ERR_OP);
        EXPECT_EQ(check_accumulate_op("op", op_replace, wide_character, fetches), MPI_SUCCESS);
        EXPECT_EQ(check_accumulate_op("op", op_replace, &mixed, fetches), MPI_ERR_TYPE);
        EXPECT_EQ(check_accumulate_op("op", op_no_op, type_int, fetches), fetches ? MPI_SUCCESS : MPI_ERR_OP);
        EXPECT_EQ(check_accumulate_op("op", own, type_int, fetches), MPI_ERR_OP);
    }
    object_release(own);
}

static void test_replace_and_no_op(void) {
    int in[2] = {1, 2}, inout[2] = {3, 4};
    op_apply(op_no_op, BUFFER(in, 2, type_int), BUFFER(inout, 2, type_int));
    EXPECT(inout[0] == 3 && inout[1] == 4);
    op_apply(op_replace, BUFFER(in, 1, type_int), BUFFER(inout, 1, type_int));
    EXPECT(inout[0] == 1 && inout[1] == 4);
}

/* The data is small positive numbers in every format, and the widest element has 32 bytes. */
static void test_result_places(reduce_kernel *kernel) {
    enum { COUNT = 203, BYTES = 32 * COUNT };
    unsigned char left[BYTES], right[BYTES], apart[2][BYTES];
    for (int i = 0; i < BYTES; i++) {
        apart[0][i] = left[i] = (unsigned char)(0x20 + i % 23);
        apart[1][i] = right[i] = (unsigned char)(0x20 + i % 29);
    }
    unsigned char over_left[BYTES];
    memcpy(over_left, left, BYTES);
    kernel(apart[0], left, right, COUNT);
    kernel(apart[1], left, right, COUNT);
    kernel(over_left, over_left, right, COUNT);
    kernel(right, left, right, COUNT);
    EXPECT_EQ(memcmp(over_left, apart[0], BYTES), 0);
    EXPECT_EQ(memcmp(right, apart[1], BYTES), 0);
}

int main(void) {
    type_prepare();
    op_prepare();
    test_accumulate_check();
    test_replace_and_no_op();
    for (enum kernel_set set = KERNELS_BASELINE; set <= cpu_kernel_set(); set++)
        for (enum reduction reduction = 0; reduction < REDUCTION_COUNT; reduction++)
            for (enum number_format format = 0; format < FORMAT_COUNT; format++)
                if (reduce_kernel_find(set, reduction, format))
                    test_result_places(reduce_kernel_find(set, reduction, format));
    return 0;
}
