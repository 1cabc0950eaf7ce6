/* The datatype calls on chosen cases: predefined types, bounds, counting, names, limits and errors. */
// run: -n 1
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

#include "support/job.h"

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})

#define EXPECT_SHAPE(type, size, lb, extent) expect_shape(type, size, lb, extent, __LINE__)

static void expect_shape(MPI_Datatype type, MPI_Count size, MPI_Count lb, MPI_Count extent, int line) {
    MPI_Count got[2][3];
    MPI_Type_size_c(type, &got[0][0]);
    MPI_Type_get_extent_c(type, &got[0][1], &got[0][2]);
    MPI_Type_size_x(type, &got[1][0]);
    MPI_Type_get_extent_x(type, &got[1][1], &got[1][2]);
    for (int form = 0; form < 2; form++) {
        expect_equal(got[form][0], size, "the size", __FILE__, line);
        expect_equal(got[form][1], lb, "the lower bound", __FILE__, line);
        expect_equal(got[form][2], extent, "the extent", __FILE__, line);
    }
}

static void expect_name(MPI_Datatype type, const char *wanted) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type, name, &length);
    EXPECT_TEXT(name, wanted);
    EXPECT_EQ(length, strlen(wanted));
}

/* Replaces a type with one derived from it. */
static void replace(MPI_Datatype *type, MPI_Datatype derived) {
    MPI_Type_free(type);
    *type = derived;
}

#define EXPECT_PAIR(pair, value_type, value_handle)                                                          \
    do {                                                                                                     \
        MPI_Datatype found;                                                                                  \
        EXPECT_SHAPE(pair, sizeof(value_type) + sizeof(int), 0, sizeof(struct {                              \
                         value_type v;                                                                       \
                         int i;                                                                              \
                     }));                                                                                    \
        MPI_Type_get_value_index(value_handle, MPI_INT, &found);                                             \
        EXPECT(found == (pair));                                                                             \
    } while (0)

static void test_predefined(void) {
    MPI_Datatype type;
    EXPECT_SHAPE(MPI_LONG_DOUBLE, sizeof(long double), 0, sizeof(long double));
    EXPECT_SHAPE(MPI_WCHAR, sizeof(wchar_t), 0, sizeof(wchar_t));
    EXPECT_SHAPE(MPI_2DOUBLE_PRECISION, 16, 0, 16);
    EXPECT_PAIR(MPI_FLOAT_INT, float, MPI_FLOAT);
    EXPECT_PAIR(MPI_DOUBLE_INT, double, MPI_DOUBLE);
    EXPECT_PAIR(MPI_LONG_INT, long, MPI_LONG);
    EXPECT_PAIR(MPI_2INT, int, MPI_INT);
    EXPECT_PAIR(MPI_SHORT_INT, short, MPI_SHORT);
    EXPECT_PAIR(MPI_LONG_DOUBLE_INT, long double, MPI_LONG_DOUBLE);
    MPI_Type_get_value_index(MPI_CHAR, MPI_DOUBLE, &type);
    EXPECT(type == MPI_DATATYPE_NULL);

    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
    EXPECT(type == MPI_REAL8);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 1, &type);
    EXPECT(type == MPI_INTEGER1);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 32, &type);
    EXPECT(type == MPI_COMPLEX32);
    EXPECT_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_match_size(-5, 4, &type), MPI_ERR_ARG);
}

static void test_parameterised(void) {
    MPI_Datatype type, again;
    int integers, addresses, types, combiner, parameters[2];
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    EXPECT(type == again);
    EXPECT_SHAPE(type, 8, 0, 8);
    MPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    EXPECT(integers == 2 && addresses == 0 && types == 0 && combiner == MPI_COMBINER_F90_REAL);
    MPI_Type_get_contents(type, 2, 0, 0, parameters, NULL, NULL);
    EXPECT(parameters[0] == 7 && parameters[1] == MPI_UNDEFINED);
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
    MPI_Type_create_f90_complex(6, 37, &type);
    EXPECT_SHAPE(type, 8, 0, 8);
    MPI_Type_create_f90_integer(10, &type);
    EXPECT_SHAPE(type, 8, 0, 8);
    MPI_Type_get_contents(type, 1, 0, 0, parameters, NULL, NULL);
    EXPECT_EQ(parameters[0], 10);
    EXPECT_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_f90_complex(MPI_UNDEFINED, MPI_UNDEFINED, &type), MPI_ERR_ARG);
}

/* The first two are examples from the standard. */
static void test_bounds(void) {
    MPI_Datatype type, outer;
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 8), TYPES(MPI_DOUBLE, MPI_CHAR), &type);
    EXPECT_SHAPE(type, 9, 0, 16);
    MPI_Type_vector(3, 1, -2, type, &outer);
    EXPECT_SHAPE(outer, 27, -64, 80);
    MPI_Type_free(&outer);
    MPI_Type_free(&type);

    MPI_Type_create_resized(MPI_INT, -3, 9, &type);
    MPI_Type_contiguous(2, type, &outer);
    EXPECT_SHAPE(outer, 8, -3, 18);
    MPI_Type_free(&outer);
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 100), TYPES(type, MPI_DOUBLE), &outer);
    EXPECT_SHAPE(outer, 12, -3, 9);
    MPI_Count lb, extent;
    MPI_Type_get_true_extent_c(outer, &lb, &extent);
    EXPECT(lb == 0 && extent == 108);
    MPI_Type_free(&outer);
    MPI_Type_free(&type);
}

/* The calls of MPI-1, and its markers, which only the MPICH ABI has. */
static void test_removed_calls(void) {
    MPI_Datatype type;
    MPI_Aint lb, ub, extent;
#ifdef MPI_LB
    MPI_Type_struct(3, INTS(1, 1, 1), AINTS(-3, 0, 6), TYPES(MPI_LB, MPI_INT, MPI_UB), &type);
    EXPECT_SHAPE(type, 4, -3, 9);
    MPI_Type_free(&type);
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(4, 10), TYPES(MPI_DOUBLE, MPI_UB), &type);
    EXPECT_SHAPE(type, 8, 4, 6);
    MPI_Type_free(&type);
#endif
    MPI_Type_struct(2, INTS(1, 1), AINTS(-4, 6), TYPES(MPI_INT, MPI_CHAR), &type);
    MPI_Type_lb(type, &lb);
    MPI_Type_ub(type, &ub);
    MPI_Type_extent(type, &extent);
    EXPECT(lb == -4 && ub == 8 && extent == 12);
    MPI_Type_free(&type);
    MPI_Type_hvector(3, 2, 20, MPI_INT, &type);
    EXPECT_SHAPE(type, 24, 0, 48);
    MPI_Type_free(&type);
    MPI_Type_hindexed(2, INTS(1, 2), AINTS(4, 16), MPI_INT, &type);
    EXPECT_SHAPE(type, 12, 4, 20);
    MPI_Type_free(&type);
    MPI_Address(&type, &lb);
    EXPECT_EQ(lb, (intptr_t)&type);
}

static void test_absolute_addresses(void) {
    static double weights[3] = {1.5, 2.5, 3.5};
    int labels[2] = {7, 8}, position = 0;
    MPI_Aint places[2], second;
    MPI_Datatype type;
    char packed[32];
    MPI_Get_address(weights, &places[0]);
    MPI_Get_address(labels, &places[1]);
    MPI_Get_address(&labels[1], &second);
    EXPECT_EQ(MPI_Aint_diff(second, places[1]), sizeof(int));
    EXPECT_EQ(MPI_Aint_add(places[1], sizeof(int)), second);
    MPI_Type_create_struct(2, INTS(3, 2), places, TYPES(MPI_DOUBLE, MPI_INT), &type);
    MPI_Type_commit(&type);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &position, WORLD);
    EXPECT(position == 32 && memcmp(packed + 24, labels, 8) == 0);
    weights[2] = labels[0] = position = 0;
    MPI_Unpack(packed, sizeof packed, &position, MPI_BOTTOM, 1, type, WORLD);
    EXPECT(weights[2] == 3.5 && labels[0] == 7);
    MPI_Type_free(&type);
}

static void test_counting(void) {
    MPI_Status status = {0};
    MPI_Datatype type;
    MPI_Count large;
    int count;
    MPI_Status_set_elements(&status, MPI_DOUBLE_INT, 5);
    MPI_Get_count(&status, MPI_BYTE, &count);
    EXPECT_EQ(count, 32);
    MPI_Get_count(&status, MPI_DOUBLE_INT, &count);
    EXPECT_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, MPI_DOUBLE_INT, &count);
    EXPECT_EQ(count, 5);
    MPI_Status_set_elements_x(&status, MPI_BYTE, 6);
    MPI_Get_elements_x(&status, MPI_INT, &large);
    EXPECT_EQ(large, MPI_UNDEFINED);

    MPI_Status_set_elements_c(&status, MPI_INT, INT64_C(1) << 40);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT_EQ(count, MPI_UNDEFINED);
    MPI_Get_count_c(&status, MPI_2INT, &large);
    EXPECT_EQ(large, INT64_C(1) << 39);
    MPI_Get_elements_c(&status, MPI_2INT, &large);
    EXPECT_EQ(large, INT64_C(1) << 40);
    EXPECT_ERROR(MPI_Status_set_elements_c(&status, MPI_INT, INT64_MAX / 2), MPI_ERR_COUNT);

    MPI_Type_contiguous(0, MPI_INT, &type);
    MPI_Status_set_elements(&status, type, 0);
    MPI_Get_count(&status, type, &count);
    EXPECT_EQ(count, 0);
    MPI_Type_free(&type);
}

static int deletions;

static int count_deletion(MPI_Datatype type, int key, void *value, void *state) {
    deletions++;
    return MPI_SUCCESS;
}

static void test_names_and_attributes(void) {
    MPI_Datatype type, copy, outer, inner;
    int key, found, count;
    void *value;
    expect_name(MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL");
    expect_name(MPI_DOUBLE_INT, "MPI_DOUBLE_INT");
    MPI_Type_set_name(MPI_CHARACTER, "letter");
    expect_name(MPI_CHARACTER, "letter");
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    expect_name(type, "");
    MPI_Type_set_name(type, "column");
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, NULL);
    MPI_Type_set_attr(type, key, &key);
    MPI_Type_dup(type, &copy);
    expect_name(type, "column");
    expect_name(copy, "");
    MPI_Type_get_attr(copy, key, &value, &found);
    EXPECT(found && value == &key);
    MPI_Type_free(&copy);
    EXPECT(deletions == 1 && copy == MPI_DATATYPE_NULL);

    /* Freeing what decoding returned leaves the program's own handle, and its attributes, alone. */
    MPI_Type_contiguous(3, type, &outer);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &inner);
    MPI_Type_free(&inner);
    EXPECT_EQ(deletions, 1);
    MPI_Type_free(&type);
    EXPECT_EQ(deletions, 2);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &inner);
    MPI_Type_free(&outer);
    EXPECT_SHAPE(inner, 8, 0, 12);
    MPI_Type_free(&inner);
    MPI_Type_free_keyval(&key);
}

static long peak_kibibytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void test_huge(void) {
    const MPI_Count million = 1000000, trillion = million * million;
    long peak = peak_kibibytes();
    MPI_Datatype type, outer;
    MPI_Count large, lb;
    MPI_Type_vector_c(million, 1, 2, MPI_DOUBLE_INT, &type);
    MPI_Type_vector_c(million, 1, 3, type, &outer);
    replace(&type, outer);
    MPI_Type_commit(&type);
    EXPECT_SHAPE(type, 12 * trillion, 0, (3 * million - 2) * (2 * million - 1) * 16);
    MPI_Type_get_true_extent_x(type, &lb, &large);
    EXPECT_EQ(large, (3 * million - 2) * (2 * million - 1) * 16 - 4);
    int small;
    MPI_Type_size(type, &small);
    EXPECT_EQ(small, MPI_UNDEFINED);
    MPI_Pack_size(1, type, WORLD, &small);
    EXPECT_EQ(small, MPI_UNDEFINED);
    MPI_Pack_size_c(2, type, WORLD, &large);
    EXPECT_EQ(large, 24 * trillion);
    MPI_Type_free(&type);

    MPI_Type_create_darray_c(2, 1, 1, COUNTS(trillion + 4), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(5), INTS(2),
                             MPI_ORDER_C, MPI_INT, &type);
    EXPECT_SHAPE(type, 2 * trillion, 0, 4 * (trillion + 4));
    MPI_Type_free(&type);

    /* Each level uses the one below twice, so expanding this would take 2^50 steps. */
    MPI_Type_dup(MPI_SHORT, &type);
    for (int level = 0; level < 50; level++) {
        MPI_Type_create_struct(3, INTS(1, 1, 1), AINTS(0, 2, (MPI_Aint)8 << level),
                               TYPES(MPI_CHAR, type, type), &outer);
        replace(&type, outer);
    }
    MPI_Type_commit(&type);
    MPI_Status status = {0};
    MPI_Status_set_elements_c(&status, type, trillion);
    MPI_Get_elements_c(&status, type, &large);
    EXPECT_EQ(large, trillion);
    MPI_Type_free(&type);
    EXPECT(peak_kibibytes() - peak < 10 * 1024);
}

static void test_many_dimensions(void) {
    enum { DIMENSIONS = 5000 };
    static int sizes[DIMENSIONS], subsizes[DIMENSIONS], starts[DIMENSIONS];
    MPI_Datatype type;
    for (int d = 0; d < DIMENSIONS; d++) sizes[d] = d % 250 ? 1 : 3, subsizes[d] = d % 250 ? 1 : 2;
    MPI_Type_create_subarray(DIMENSIONS, sizes, subsizes, starts, MPI_ORDER_FORTRAN, MPI_CHAR, &type);
    EXPECT_SHAPE(type, 1 << 20, 0, 3486784401);
    MPI_Type_free(&type);
}

static void test_constructor_errors(void) {
    const int block = MPI_DISTRIBUTE_BLOCK, standard = MPI_DISTRIBUTE_DFLT_DARG;
    MPI_Datatype type;
    EXPECT_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_indexed(2, INTS(1, -1), INTS(0, 4), MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_indexed(2, INTS(1, 1), NULL, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_struct(1, INTS(1), AINTS(0), TYPES(MPI_DATATYPE_NULL), &type), MPI_ERR_TYPE);

    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(3), MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(-1), MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(0), -7, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(0, INTS(4), INTS(2), INTS(0), MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG);
    EXPECT_ERROR(
        MPI_Type_create_darray(2, 0, 1, INTS(9), &block, INTS(4), INTS(2), MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
    EXPECT_ERROR(
        MPI_Type_create_darray(3, 0, 1, INTS(9), &block, &standard, INTS(2), MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
    EXPECT_ERROR(
        MPI_Type_create_darray(2, 2, 1, INTS(9), &block, &standard, INTS(2), MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
}

static void test_overflow(void) {
    const MPI_Count huge = INT64_MAX;
    MPI_Datatype type, flat;
    EXPECT_ERROR(MPI_Type_contiguous_c(huge / 2, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_vector_c(huge, huge, huge, MPI_DOUBLE, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_hvector_c(huge, huge, INT64_MIN, MPI_DOUBLE, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_hvector(3, 1, huge / 2, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_hindexed(2, INTS(1, 1), AINTS(-huge + 8, huge - 8), MPI_INT, &type),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_indexed_c(1, COUNTS(1), COUNTS(huge / 2), MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_resized(MPI_INT, huge, 1, &type), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Type_create_subarray(3, INTS(INT_MAX, INT_MAX, 9), INTS(2, 2, 2), INTS(0, 0, 0),
                                          MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG);
    MPI_Type_create_resized(MPI_INT, 0, 0, &flat);
    EXPECT_ERROR(MPI_Type_contiguous_c(huge / 2, flat, &type), MPI_ERR_ARG);
    MPI_Type_free(&flat);

    /* What is never used cannot overflow. */
    MPI_Type_vector_c(1, 2, huge, MPI_INT, &type);
    EXPECT_SHAPE(type, 8, 0, 8);
    MPI_Type_free(&type);
    MPI_Type_indexed_c(2, COUNTS(0, 1), COUNTS(huge, 2), MPI_INT, &type);
    EXPECT_SHAPE(type, 4, 8, 4);
    MPI_Type_free(&type);
}

static void test_misuse(void) {
    MPI_Datatype type = MPI_INT, stale;
    int data[4] = {0}, packed[4], position = 0, number;
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_get_contents(MPI_2INT, 4, 0, 1, data, NULL, &type), MPI_ERR_TYPE);
    MPI_Type_contiguous_c(2, MPI_INT, &type);
    EXPECT_ERROR(MPI_Type_get_envelope(type, &number, &number, &number, &number), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_get_contents_c(type, 0, 0, 0, 1, NULL, NULL, NULL, &stale), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pack(data, 1, type, packed, 16, &position, WORLD), MPI_ERR_TYPE);
    MPI_Type_commit(&type);
    EXPECT_ERROR(MPI_Pack(data, 2, type, packed, 15, &position, WORLD), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Unpack(packed, 7, &position, data, 1, type, WORLD), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Pack(data, 1, type, NULL, 16, &position, WORLD), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pack(data, 1, type, MPI_IN_PLACE, 16, &position, WORLD), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pack(data, 1, type, packed, 16, &(int){-1}, WORLD), MPI_ERR_ARG);
    EXPECT_EQ(position, 0);
    stale = type;
    MPI_Type_free(&type);
    EXPECT_ERROR(MPI_Type_size(stale, &number), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_free(&stale), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_commit(&type), MPI_ERR_TYPE);
}

int main(void) {
    start_job();
    return_errors();
    test_huge();
    test_predefined();
    test_parameterised();
    test_bounds();
    test_removed_calls();
    test_absolute_addresses();
    test_counting();
    test_names_and_attributes();
    test_many_dimensions();
    test_constructor_errors();
    test_overflow();
    test_misuse();
    return MPI_Finalize();
}
