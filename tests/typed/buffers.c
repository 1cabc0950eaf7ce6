// weft/typed.h: datatypes, structs, buffers, views, and the calls between two ranks.
// run: -n 2
// sanitizers: thread
#define WEFT_STRUCTS(X) X(point) X(body) X(raced) X(wide)
#include <stdint.h>
#include <weft/typed.h>

#include "typed/refusal.h"

typedef struct {
    double x;
    char label;
} point;

typedef struct {
    char flag;
    point centre, corners[2];
    short matrix[2][3];
    int skipped;
    bool last;
} body;

typedef struct {
    point where;
    int turn;
} raced;

#define EIGHT(n) n##0, n##1, n##2, n##3, n##4, n##5, n##6, n##7
typedef struct {
    char EIGHT(a), EIGHT(b), EIGHT(c), EIGHT(d);
} wide;

WEFT_STRUCT(body, last, flag, centre, corners, matrix);
WEFT_STRUCT(point, x, label);
WEFT_STRUCT(raced, where, turn);
WEFT_STRUCT(wide, EIGHT(a), EIGHT(b), EIGHT(c), EIGHT(d));

static int other;

static void test_datatypes(void) {
    const volatile double qualified = 0;
    int unevaluated = 0;
    const MPI_Datatype pairs[][2] = {{WEFT_DATATYPE((bool)0), MPI_C_BOOL},
                                     {WEFT_DATATYPE((char)0), MPI_CHAR},
                                     {WEFT_DATATYPE((int8_t)0), MPI_SIGNED_CHAR},
                                     {WEFT_DATATYPE((uint8_t)0), MPI_UNSIGNED_CHAR},
                                     {WEFT_DATATYPE((short)0), MPI_SHORT},
                                     {WEFT_DATATYPE((uint16_t)0), MPI_UNSIGNED_SHORT},
                                     {WEFT_DATATYPE(unevaluated++), MPI_INT},
                                     {WEFT_DATATYPE(0u), MPI_UNSIGNED},
                                     {WEFT_DATATYPE(0L), MPI_LONG},
                                     {WEFT_DATATYPE(0uL), MPI_UNSIGNED_LONG},
                                     {WEFT_DATATYPE(0LL), MPI_LONG_LONG},
                                     {WEFT_DATATYPE(0uLL), MPI_UNSIGNED_LONG_LONG},
                                     {WEFT_DATATYPE(0.f), MPI_FLOAT},
                                     {WEFT_DATATYPE(qualified), MPI_DOUBLE},
                                     {WEFT_DATATYPE(0.L), MPI_LONG_DOUBLE},
                                     {WEFT_DATATYPE((float _Complex)0), MPI_C_FLOAT_COMPLEX},
                                     {WEFT_DATATYPE((double _Complex)0), MPI_C_DOUBLE_COMPLEX},
                                     {WEFT_DATATYPE((long double _Complex)0), MPI_C_LONG_DOUBLE_COMPLEX}};
    for (int i = 0; i < COUNT_OF(pairs); i++) EXPECT(pairs[i][0] == pairs[i][1]);
    EXPECT_EQ(unevaluated, 0);
}

static void expect_layout(MPI_Datatype type, size_t data, size_t whole) {
    MPI_Count size, lb, extent;
    MPI_Type_size_c(type, &size);
    MPI_Type_get_extent_c(type, &lb, &extent);
    EXPECT_EQ(size, data);
    EXPECT_EQ(lb, 0);
    EXPECT_EQ(extent, whole);
}

static void test_structs(void) {
    body out[3], in[3] = {{0}};
    expect_layout(WEFT_DATATYPE(in[0].centre), 9, sizeof(point));
    expect_layout(WEFT_DATATYPE(in[0]), 1 + 3 * 9 + 12 + 1, sizeof(body));
    expect_layout(WEFT_DATATYPE((wide){0}), 32, 32);
    for (short i = 0; i < 3; i++)
        out[i] = (body){'f', {i + 0.5, 'c'}, {{1, 'a'}, {world_rank, 'b'}}, {{1, 2, 3}, {4, 5, i}}, 99, true};
    weft_sendrecv(WEFT_BUFFER(out), other, 0, WEFT_BUFFER_MUT(in), other, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 3; i++) {
        EXPECT(in[i].flag == 'f' && in[i].centre.x == i + 0.5 && in[i].centre.label == 'c');
        EXPECT(in[i].corners[1].x == other && in[i].corners[1].label == 'b');
        EXPECT(in[i].matrix[0][1] == 2 && in[i].matrix[1][2] == i && in[i].last);
        EXPECT_EQ(in[i].skipped, 0);
    }
}

static void *ask_for_datatype(void *result) {
    *(MPI_Datatype *)result = WEFT_DATATYPE((raced){.turn = 0});
    return NULL;
}

static void test_one_commit_among_threads(void) {
    pthread_t threads[6];
    MPI_Datatype types[6];
    for (int i = 0; i < 6; i++) EXPECT_EQ(pthread_create(&threads[i], NULL, ask_for_datatype, &types[i]), 0);
    for (int i = 0; i < 6; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 6; i++) EXPECT(types[i] == types[0]);
    expect_layout(types[0], 13, sizeof(raced));
}

static void test_shapes(void) {
    const long scalar = 7, array[3] = {1, 2, 3}, matrix[2][2] = {{4, 5}, {6, 7}}, *cursor = array;
    long varying[world_size];
    varying[0] = varying[1] = 8;
    const weft_buffer buffers[] = {WEFT_BUFFER(scalar),  WEFT_BUFFER(array),
                                   WEFT_BUFFER(matrix),  WEFT_SPAN(cursor++, 2),
                                   WEFT_BUFFER(varying), WEFT_BUFFER((long[]){9, 10})};
    const long wanted[][4] = {{7}, {1, 2, 3}, {4, 5, 6, 7}, {1, 2}, {8, 8}, {9, 10}};
    EXPECT(cursor == array + 1);
    for (int i = 0; i < COUNT_OF(buffers); i++) {
        long got[4] = {0}, *pointer = got;
        MPI_Request requests[2];
        weft_irecv(WEFT_SPAN_MUT(pointer, 4), other, i, WORLD, &requests[0]);
        weft_isend(buffers[i], other, i, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQ(memcmp(got, wanted[i], sizeof got), 0);
    }
}

static void test_views(void) {
    int grid[3][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}}, line[3];
    weft_datatype column = weft_vector(3, 1, 4, MPI_INT), reversed = weft_vector(3, 1, -1, MPI_INT);
    weft_buffer_mut all = WEFT_BUFFER_MUT(grid);
    weft_sendrecv(weft_view(all.readable, 3, 1, weft_borrow(column)), other, 0,
                  weft_view_mut(WEFT_BUFFER_MUT(line), 2, 1, weft_borrow(reversed)), other, 0, WORLD,
                  MPI_STATUS_IGNORE);
    EXPECT(line[0] == 11 && line[1] == 7 && line[2] == 3);

    MPI_Request request;
    weft_buffer_mut beyond = weft_view_mut(all, 4, 1, weft_borrow(column));
    const char *text = "spans bytes 16 to 52, but the buffer has 48 bytes";
    EXPECT_REFUSAL(weft_send(beyond.readable, other, 0, WORLD), MPI_ERR_BUFFER, text);
    EXPECT_REFUSAL(weft_recv(beyond, other, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, text);
    EXPECT_REFUSAL(weft_isend(beyond.readable, other, 0, WORLD, &request), MPI_ERR_BUFFER, text);
    EXPECT_REFUSAL(weft_irecv(beyond, other, 0, WORLD, &request), MPI_ERR_BUFFER, text);
    EXPECT(request == MPI_REQUEST_NULL);
    EXPECT_REFUSAL(weft_send(weft_view(all.readable, 1, 1, weft_borrow(reversed)), other, 0, WORLD),
                   MPI_ERR_BUFFER, "bytes -4 to 8");
    EXPECT_REFUSAL(weft_send(weft_view(all.readable, 13, 0, MPI_INT), other, 0, WORLD), MPI_ERR_BUFFER,
                   "element 13, but the buffer has 12");
    EXPECT_REFUSAL(weft_send(weft_view(all.readable, 0, INT64_MAX / 2 + 2, MPI_INT), other, 0, WORLD),
                   MPI_ERR_BUFFER, "has 48 bytes");
    weft_datatype_free(&column);
    weft_datatype_free(&reversed);
}

/* Only the true extent counts: padding may hang over the end, and items may run backwards. */
static void test_view_extents(void) {
    int values[7] = {0};
    const struct {
        int extent, first, most;
    } rows[] = {{3, 0, 3}, {3, 1, 2}, {-2, 6, 4}, {-2, 5, 3}, {100, 6, 1}, {1, 7, 0}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        MPI_Datatype resized;
        MPI_Type_create_resized(MPI_INT, 0, rows[i].extent * (MPI_Aint)sizeof(int), &resized);
        weft_datatype spaced = weft_own(resized);
        weft_buffer view = weft_view(WEFT_BUFFER(values), rows[i].first, rows[i].most, weft_borrow(spaced));
        EXPECT_EQ(weft_send(view, MPI_PROC_NULL, 0, WORLD), MPI_SUCCESS);
        view.count++;
        EXPECT_REFUSAL(weft_send(view, MPI_PROC_NULL, 0, WORLD), MPI_ERR_BUFFER, "has 28 bytes");
        weft_datatype_free(&spaced);
    }
}

static void test_dynamic(void) {
    float values[5] = {0};
    point points[2] = {{0}};
    weft_buffer_mut buffer = weft_dynamic_mut(values, 5, MPI_FLOAT);
    EXPECT(WEFT_IS(buffer.readable, float) && !WEFT_IS(buffer.readable, int));
    EXPECT_EQ(weft_length(buffer.readable), 5);
    EXPECT(WEFT_DOWNCAST_MUT(buffer, float) == values && WEFT_DOWNCAST_MUT(buffer, int) == NULL);
    weft_buffer erased = WEFT_BUFFER(points);
    EXPECT_EQ(weft_length(erased), 2);
    EXPECT(WEFT_DOWNCAST(erased, point) == points && WEFT_DOWNCAST(erased, body) == NULL);
    EXPECT(WEFT_IS(weft_dynamic(points, 2, WEFT_DATATYPE(points[0])), point));
}

static void test_owned_datatypes(void) {
    weft_datatype pair = weft_contiguous(2, MPI_SHORT);
    weft_datatype picked = weft_indexed(2, (int[]){1, 2}, (int[]){0, 3}, weft_borrow(pair));
    EXPECT_EQ(weft_datatype_free(&pair), MPI_SUCCESS);
    EXPECT(weft_borrow(pair) == MPI_DATATYPE_NULL);
    EXPECT_EQ(weft_datatype_free(&pair), MPI_SUCCESS);
    expect_layout(weft_borrow(picked), 12, 20);
    weft_datatype_free(&picked);
    point where = {0};
    EXPECT_REFUSAL(weft_send(weft_view(WEFT_BUFFER(where), 0, 1, weft_borrow(pair)), other, 0, WORLD),
                   MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    EXPECT_EQ(MPI_Aint_diff(weft_address_of(&where.label), weft_address_of(&where)), offsetof(point, label));
}

static void test_unknown_length(void) {
    const point sent[3] = {{1, 'a'}, {2, 'b'}, {3, 'c'}};
    if (world_rank == 0) {
        for (int length = 0; length <= 3; length += 3) weft_send(WEFT_SPAN(sent, length), 1, length, WORLD);
        weft_send(WEFT_BUFFER("six b"), 1, 0, WORLD);
        return;
    }
    point *points;
    int *numbers;
    MPI_Count length;
    MPI_Status status;
    WEFT_RECV_NEW(&points, &length, 0, MPI_ANY_TAG, WORLD, &status);
    EXPECT(length == 0 && points == NULL);
    WEFT_RECV_NEW(&points, &length, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    EXPECT(length == 3 && points[2].x == 3 && points[2].label == 'c' && status.MPI_TAG == 3);
    free(points);
    EXPECT_REFUSAL(WEFT_RECV_NEW(&numbers, &length, 0, 0, WORLD, &status), MPI_ERR_TYPE,
                   "6 bytes are not a whole number of int");
    EXPECT(length == 1 && memcmp(numbers, "six ", 4) == 0);
    free(numbers);
}

static void test_pack(void) {
    char packed[9 + 3 * sizeof(int)];
    point where = {2.5, 'w'}, where_again = {0};
    int numbers[3] = {1, 2, 3}, numbers_again[3] = {0};
    MPI_Count position = 0;
    weft_pack(WEFT_BUFFER(where), WEFT_BUFFER_MUT(packed), &position, WORLD);
    weft_pack(WEFT_BUFFER(numbers), WEFT_BUFFER_MUT(packed), &position, WORLD);
    EXPECT_EQ(position, sizeof packed);
    EXPECT(weft_pack(WEFT_BUFFER(where), WEFT_BUFFER_MUT(packed), &position, WORLD) != MPI_SUCCESS);
    position = 0;
    weft_unpack(WEFT_BUFFER(packed), &position, WEFT_BUFFER_MUT(where_again), WORLD);
    weft_unpack(WEFT_BUFFER(packed), &position, WEFT_BUFFER_MUT(numbers_again), WORLD);
    EXPECT(where_again.x == 2.5 && where_again.label == 'w' && numbers_again[2] == 3);
    EXPECT(weft_unpack(WEFT_BUFFER(packed), &position, WEFT_BUFFER_MUT(where_again), WORLD) != MPI_SUCCESS);
    EXPECT_EQ(errors_handled, 2);
    errors_handled = 0;
}

static void test_pack_in_a_view(void) {
    char room[] = "......", letters[] = {'a', 'b'}, again[2] = {0};
    weft_buffer_mut middle = weft_view_mut(WEFT_BUFFER_MUT(room), 3, 2, MPI_CHAR);
    MPI_Count position = 0;
    weft_pack(WEFT_BUFFER(letters), middle, &position, WORLD);
    EXPECT_REFUSAL(weft_pack(WEFT_BUFFER(letters), middle, &position, WORLD), MPI_ERR_TRUNCATE, "");
    EXPECT(strcmp(room, "...ab.") == 0);
    weft_unpack(middle.readable, &(MPI_Count){0}, WEFT_BUFFER_MUT(again), WORLD);
    EXPECT(memcmp(again, letters, 2) == 0);

    weft_datatype gaps = weft_vector(2, 1, 2, MPI_CHAR);
    weft_buffer_mut spread = weft_view_mut(WEFT_BUFFER_MUT(room), 0, 1, weft_borrow(gaps));
    EXPECT_REFUSAL(weft_pack(WEFT_BUFFER(letters), spread, &(MPI_Count){0}, WORLD), MPI_ERR_TYPE, "gaps");
    weft_datatype_free(&gaps);
    weft_buffer beyond = weft_view(WEFT_BUFFER(room), 6, 2, MPI_CHAR);
    EXPECT_REFUSAL(weft_unpack(beyond, &(MPI_Count){0}, WEFT_BUFFER_MUT(again), WORLD), MPI_ERR_BUFFER,
                   "spans bytes 6 to 8");
}

/* MPI_Finalize runs this after it has freed the structs' datatypes, which were attached later. */
static int use_struct_at_finalize(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    expect_layout(WEFT_DATATYPE((point){0}), 9, sizeof(point));
    *(bool *)value = true;
    return MPI_SUCCESS;
}

int main(void) {
    int key;
    bool used = false;
    start_job_with(MPI_THREAD_MULTIPLE);
    count_errors();
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_struct_at_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &used);
    MPI_Comm_free_keyval(&key);
    other = 1 - world_rank;
    test_one_commit_among_threads();
    test_datatypes();
    test_structs();
    test_shapes();
    test_views();
    test_view_extents();
    test_dynamic();
    test_owned_datatypes();
    test_unknown_length();
    test_pack();
    test_pack_in_a_view();
    EXPECT_EQ(errors_handled, 0);
    MPI_Finalize();
    EXPECT(used);
    return 0;
}
