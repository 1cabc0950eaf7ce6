// Corners of datatypes that implementations have got wrong.
// run: -n 2
#include <stddef.h>
#include <stdint.h>

#include "support/job.h"

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

#define EXPECT_BOUNDS(query, type, wanted_lb, wanted_extent)                                                 \
    do {                                                                                                     \
        MPI_Aint got_lb, got_extent;                                                                         \
        query(type, &got_lb, &got_extent);                                                                   \
        EXPECT_EQ(got_lb, wanted_lb);                                                                        \
        EXPECT_EQ(got_extent, wanted_extent);                                                                \
    } while (0)

enum { ROWS = 11, COLUMNS = 7, CELLS = ROWS * COLUMNS, GRID_ROWS = 2, GRID_COLUMNS = 3, CHUNK = 3 };

static int owner_along(int how, int index, int length, int ranks) {
    return how == MPI_DISTRIBUTE_CYCLIC ? index / CHUNK % ranks : index / ((length + ranks - 1) / ranks);
}

static void check_darray(int row_how, int column_how, int order, int owner) {
    int cells[CELLS], got[CELLS] = {0}, owned = 0, count, how[2] = {row_how, column_how}, arguments[2];
    MPI_Datatype part;
    MPI_Status status;
    for (int d = 0; d < 2; d++)
        arguments[d] = how[d] == MPI_DISTRIBUTE_CYCLIC ? CHUNK : MPI_DISTRIBUTE_DFLT_DARG;
    for (int i = 0; i < CELLS; i++) cells[i] = i;
    MPI_Type_create_darray(GRID_ROWS * GRID_COLUMNS, owner, 2, (int[]){ROWS, COLUMNS}, how, arguments,
                           (int[]){GRID_ROWS, GRID_COLUMNS}, order, MPI_INT, &part);
    EXPECT_BOUNDS(MPI_Type_get_extent, committed(part), 0, sizeof cells);
    MPI_Sendrecv(cells, 1, part, 0, 0, got, CELLS, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
    for (int i = 0; i < CELLS; i++) {
        int row = order == MPI_ORDER_C ? i / COLUMNS : i % ROWS,
            column = order == MPI_ORDER_C ? i % COLUMNS : i / ROWS;
        int grid_row = owner_along(row_how, row, ROWS, GRID_ROWS);
        if (grid_row * GRID_COLUMNS + owner_along(column_how, column, COLUMNS, GRID_COLUMNS) == owner)
            EXPECT_EQ(got[owned++], i);
    }
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT_EQ(count, owned);
    MPI_Type_free(&part);
}

static void test_darray_of_cyclic_and_block_axes(int order) {
    for (int owner = 0; owner < GRID_ROWS * GRID_COLUMNS; owner++) {
        check_darray(MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK, order, owner);
        check_darray(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, order, owner);
    }
}

static void test_external32_long_is_four_bytes(void) {
    long in[4] = {0x0a0b0c0d, -2, INT32_MAX, INT32_MIN}, out[4] = {0};
    unsigned char wire[64] = {0};
    MPI_Aint bytes, position = 0;
    MPI_Pack_external_size("external32", 4, MPI_LONG, &bytes);
    EXPECT_EQ(bytes, 16);
    MPI_Pack_external("external32", in, 4, MPI_LONG, wire, sizeof wire, &position);
    EXPECT_EQ(position, 16);
    for (int i = 0; i < 16; i++) EXPECT_EQ(wire[i], (unsigned long)in[i / 4] >> (24 - i % 4 * 8) & 255);
    position = 0;
    MPI_Unpack_external("external32", wire, sizeof wire, &position, out, 4, MPI_LONG);
    EXPECT_EQ(position, 16);
    for (int i = 0; i < 4; i++) EXPECT_EQ(out[i], in[i]);
}

struct record {
    short s;
    double d;
    int i;
};
enum { RECORDS = 3, FIELDS = 3 * RECORDS };

/* The first `fields` fields of an array of records. */
static MPI_Datatype leading_fields(int fields) {
    const size_t offsets[3] = {offsetof(struct record, s), offsetof(struct record, d),
                               offsetof(struct record, i)};
    int ones[FIELDS] = {0};
    MPI_Aint places[FIELDS] = {0};
    MPI_Datatype types[FIELDS] = {0}, type;
    for (int f = 0; f < fields; f++) {
        ones[f] = 1;
        places[f] = (MPI_Aint)(f / 3 * sizeof(struct record) + offsets[f % 3]);
        types[f] = (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE, MPI_INT}[f % 3];
    }
    MPI_Type_create_struct(fields, ones, places, types, &type);
    return committed(type);
}

static void test_message_ends_inside_struct(int fields) {
    struct record records[RECORDS];
    MPI_Datatype type = leading_fields(world_rank == 1 ? fields : 3);
    for (int k = 0; k < RECORDS; k++)
        records[k] =
            world_rank ? (struct record){(short)(3 * k), 3 * k + 1, 3 * k + 2} : (struct record){-1, -1, -1};
    if (world_rank == 1) {
        MPI_Send(records, 1, type, 0, fields, WORLD);
    } else {
        MPI_Status status;
        int count, elements;
        MPI_Recv(records, RECORDS, type, 1, fields, WORLD, &status);
        MPI_Get_count(&status, type, &count);
        MPI_Get_elements(&status, type, &elements);
        EXPECT_EQ(count, fields % 3 ? MPI_UNDEFINED : fields / 3);
        EXPECT_EQ(elements, fields);
        for (int f = 0; f < FIELDS; f++) {
            int values[3] = {records[f / 3].s, (int)records[f / 3].d, records[f / 3].i};
            EXPECT_EQ(values[f % 3], f < fields ? f : -1);
        }
    }
    MPI_Type_free(&type);
}

static void test_negative_stride_reverses(int n) {
    int *in = allocate(n, sizeof *in), *out = allocate(n, sizeof *out), other = 1 - world_rank, room,
        used = 0;
    MPI_Datatype backwards;
    for (int i = 0; i < n; i++) in[i] = 3 * i + world_rank;
    MPI_Type_vector(n, 1, -1, MPI_INT, &backwards);
    EXPECT_BOUNDS(MPI_Type_get_extent, committed(backwards), (1 - n) * (MPI_Aint)sizeof(int),
                  n * sizeof(int));

    MPI_Pack_size(1, backwards, WORLD, &room);
    char *packed = allocate(room, 1);
    MPI_Pack(in + n - 1, 1, backwards, packed, room, &used, WORLD);
    MPI_Unpack(packed, used, &(int){0}, out, n, MPI_INT, WORLD);
    for (int i = 0; i < n; i++) EXPECT_EQ(out[i], in[n - 1 - i]);

    MPI_Sendrecv(in, n, MPI_INT, other, 0, out + n - 1, 1, backwards, other, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < n; i++) EXPECT_EQ(out[i], 3 * (n - 1 - i) + other);
    MPI_Type_free(&backwards);
    free(packed);
    free(in);
    free(out);
}

static void test_odd_extent_is_not_realigned(int n) {
    char raw[64] = {0};
    double got[4] = {0};
    MPI_Datatype odd, outer;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 11, &odd);
    MPI_Type_contiguous(n, odd, &outer);
    EXPECT_BOUNDS(MPI_Type_get_extent, committed(outer), 0, 11 * n);
    EXPECT_BOUNDS(MPI_Type_get_true_extent, outer, 0, 11 * (n - 1) + 8);
    for (int i = 0; i < n; i++) memcpy(raw + 11 * i, &(double){70 + i}, sizeof(double));
    MPI_Sendrecv(raw, 1, outer, 0, 0, got, n, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < n; i++) EXPECT(got[i] == 70 + i);
    MPI_Type_free(&outer);
    MPI_Type_free(&odd);
}

static void check_huge(MPI_Datatype type, MPI_Count wanted) {
    MPI_Count size, lb, extent;
    int narrow;
    MPI_Type_size_x(committed(type), &size);
    EXPECT_EQ(size, wanted);
    MPI_Type_get_extent_x(type, &lb, &extent);
    EXPECT(lb == 0 && extent == wanted);
    MPI_Type_get_true_extent_x(type, &lb, &extent);
    EXPECT(lb == 0 && extent == wanted);
    MPI_Type_size(type, &narrow);
    EXPECT_EQ(narrow, MPI_UNDEFINED);
    MPI_Type_free(&type);
}

static void test_sizes_beyond_4_gib(void) {
    const int big = 2000000011, lengths[3] = {big, big, big};
    const MPI_Aint places[3] = {0, big, 2 * (MPI_Aint)big};
    MPI_Datatype type;
    MPI_Type_vector(5, big, big, MPI_CHAR, &type);
    check_huge(type, 5LL * big);
    MPI_Type_create_hindexed(3, lengths, places, MPI_CHAR, &type);
    check_huge(type, 3LL * big);
    MPI_Type_create_struct(3, lengths, places, (MPI_Datatype[]){MPI_CHAR, MPI_CHAR, MPI_CHAR}, &type);
    check_huge(type, 3LL * big);
}

static void test_empty_blocks_leave_bounds_alone(void) {
    int cells[32], got[6] = {0}, size, count;
    MPI_Datatype none, some;
    MPI_Status status;
    for (int i = 0; i < 32; i++) cells[i] = i;
    MPI_Type_indexed(2, (int[]){0, 0}, (int[]){0, 0}, MPI_INT, &none);
    MPI_Type_indexed(5, (int[]){0, 2, 0, 1, 0}, (int[]){-9, 3, 1, 7, 50}, MPI_INT, &some);
    EXPECT_BOUNDS(MPI_Type_get_extent, committed(none), 0, 0);
    EXPECT_BOUNDS(MPI_Type_get_extent, committed(some), 3 * sizeof(int), 5 * sizeof(int));
    MPI_Type_size(none, &size);
    EXPECT_EQ(size, 0);
    MPI_Type_size(some, &size);
    EXPECT_EQ(size, 3 * sizeof(int));
    MPI_Sendrecv(cells, 2, some, 0, 0, got, 6, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
    EXPECT_EQ(memcmp(got, (int[]){3, 4, 7, 8, 9, 12}, sizeof got), 0);
    MPI_Sendrecv(cells, 4, none, 0, 0, got, 4, none, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_count(&status, none, &count);
    EXPECT_EQ(count, 0);
    MPI_Type_free(&none);
    MPI_Type_free(&some);
}

int main(void) {
    start_job();
    test_darray_of_cyclic_and_block_axes(MPI_ORDER_C);
    test_darray_of_cyclic_and_block_axes(MPI_ORDER_FORTRAN);
    test_external32_long_is_four_bytes();
    for (int fields = 0; fields <= FIELDS; fields++) test_message_ends_inside_struct(fields);
    test_negative_stride_reverses(7);
    test_negative_stride_reverses(200003);
    for (int n = 1; n <= 4; n++) test_odd_extent_is_not_realigned(n);
    test_sizes_beyond_4_gib();
    test_empty_blocks_leave_bounds_alone();
    MPI_Finalize();
    return 0;
}
