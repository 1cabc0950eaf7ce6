// Mistakes get the right class, change no memory, and leave the window usable.
// run: -n 2
// run: --split-nodes 2 -n 2
#include <stdint.h>

#include "rma/windows.h"

enum { INTS = 8, BYTES = INTS * sizeof(int) };

static int other, data[2 * INTS] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, result[2 * INTS];

static int put(const struct window *window, MPI_Aint offset, int count, MPI_Datatype type) {
    int size;
    MPI_Type_size(type, &size);
    return MPI_Put(data, count * size, MPI_BYTE, other, window->start[other] + offset, count, type,
                   window->win);
}

/* A rank on another node is the only one to know what it has attached, so then a flush brings the error. */
static int completed(const struct window *window, int error) {
    return !error && window->flavour == DYNAMIC && spans_nodes() ? MPI_Win_flush(other, window->win) : error;
}

#define OUT_OF_RANGE(call) EXPECT_ERROR(completed(window, call), MPI_ERR_RMA_RANGE)

static void test_ranges(const struct window *window) {
    MPI_Win win = window->win;
    MPI_Aint start = window->start[other];
    MPI_Datatype backwards, wide, huge;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_vector(2, 1, INTS, MPI_INT, &wide);
    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)1 << 62, &huge);
    MPI_Datatype *types[] = {&backwards, &wide, &huge};
    for (int i = 0; i < COUNT_OF(types); i++) MPI_Type_commit(types[i]);

    MPI_Win_lock_all(0, win);
    OUT_OF_RANGE(put(window, 0, INTS + 1, MPI_INT));
    OUT_OF_RANGE(put(window, BYTES - 3, 1, MPI_INT));
    EXPECT_ERROR(completed(window, put(window, -1, 1, MPI_INT)),
                 window->flavour == DYNAMIC ? MPI_ERR_RMA_RANGE : MPI_ERR_DISP);
    OUT_OF_RANGE(put(window, 0, 1, backwards));
    OUT_OF_RANGE(put(window, 0, 1, wide));
    OUT_OF_RANGE(put(window, 0, 5, huge));
    OUT_OF_RANGE(MPI_Put(data, 1, MPI_INT, other, INTPTR_MAX - 1, 1, MPI_INT, win));
    EXPECT_ERROR(MPI_Put_c(data, 1, MPI_INT, other, start, INT64_MAX / 2, MPI_INT, win), MPI_ERR_COUNT);
    OUT_OF_RANGE(MPI_Get(result, INTS + 1, MPI_INT, other, start, INTS + 1, MPI_INT, win));
    OUT_OF_RANGE(MPI_Accumulate(data, 1, MPI_INT, other, start + BYTES, 1, MPI_INT, MPI_SUM, win));
    OUT_OF_RANGE(MPI_Fetch_and_op(data, result, MPI_INT, other, start + BYTES, MPI_SUM, win));
    OUT_OF_RANGE(MPI_Compare_and_swap(data, data, result, MPI_INT, other, start + BYTES, win));
    EXPECT_ERROR(put(window, 99 * (MPI_Aint)BYTES, 0, MPI_INT), MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    for (int i = 0; i < COUNT_OF(types); i++) MPI_Type_free(types[i]);
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type) { EXPECT(0); }

static void test_arguments(const struct window *window) {
    MPI_Win win = window->win;
    MPI_Aint start = window->start[other];
    MPI_Datatype derived;
    MPI_Op own;
    MPI_Request request;
    MPI_Type_contiguous(1, MPI_INT, &derived);
    MPI_Type_commit(&derived);
    MPI_Op_create(never_called, 1, &own);

    EXPECT_ERROR(MPI_Win_lock(-1, other, 0, win), MPI_ERR_LOCKTYPE);
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, world_size, 0, win), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    EXPECT_ERROR(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT);
    MPI_Win_lock_all(0, win);
    EXPECT_ERROR(MPI_Put(data, 1, MPI_INT, -7, start, 1, MPI_INT, win), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Put(data, 2, MPI_INT, other, start, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Rget(result, 1, MPI_INT, other, start, 2, MPI_INT, win, &request), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_INT, other, start, 1, MPI_INT, own, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_INT, other, start, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_FLOAT, other, start, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_FLOAT, other, start, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Accumulate(NULL, 0, MPI_BYTE, other, start, 0, MPI_BYTE, MPI_SUM, win), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Accumulate(NULL, 0, MPI_BYTE, other, start, 0, MPI_BYTE, own, win), MPI_ERR_OP);
    EXPECT_ERROR(MPI_Fetch_and_op(data, result, derived, other, start, MPI_SUM, win), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Compare_and_swap(data, data, result, MPI_FLOAT, other, start, win), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Get_accumulate(NULL, -1, MPI_DATATYPE_NULL, result, 1, MPI_INT, other, start, 1, MPI_INT,
                                    MPI_NO_OP, win),
                 MPI_SUCCESS);
    MPI_Win_unlock_all(win);

    int wrong_flavour = window->flavour == DYNAMIC
                            ? MPI_Win_shared_query(win, 0, &start, result, &(void *){NULL})
                            : MPI_Win_attach(win, data, 4);
    EXPECT_ERROR(wrong_flavour, MPI_ERR_RMA_FLAVOR);
    MPI_Op_free(&own);
    MPI_Type_free(&derived);
}

#define REFUSED(call) EXPECT_ERROR(call, MPI_ERR_RMA_SYNC)

static void expect_no_new_epoch(MPI_Win win) {
    REFUSED(MPI_Win_fence(0, win));
    REFUSED(MPI_Win_start(MPI_GROUP_EMPTY, 0, win));
    REFUSED(MPI_Win_lock_all(0, win));
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, win));
    REFUSED(MPI_Win_free(&win));
}

static void test_epochs(const struct window *window) {
    MPI_Win win = window->win;
    MPI_Group self = group_of(1, &world_rank);
    REFUSED(put(window, 0, 1, MPI_INT));
    REFUSED(MPI_Fetch_and_op(data, result, MPI_INT, other, window->start[other], MPI_SUM, win));
    REFUSED(MPI_Win_unlock(other, win));
    REFUSED(MPI_Win_unlock_all(win));
    REFUSED(MPI_Win_flush(other, win));
    REFUSED(MPI_Win_flush_local_all(win));
    REFUSED(MPI_Win_complete(win));
    REFUSED(MPI_Win_wait(win));
    REFUSED(MPI_Win_test(win, result));
    EXPECT_ERROR(MPI_Put(data, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win), MPI_SUCCESS);

    MPI_Win_fence(0, win);
    REFUSED(MPI_Win_flush(other, win));
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, win);
    REFUSED(put(window, 0, 1, MPI_INT));
    REFUSED(MPI_Win_flush(other, win));
    REFUSED(MPI_Win_unlock_all(win));
    expect_no_new_epoch(win);
    MPI_Win_unlock(world_rank, win);
    REFUSED(put(window, 0, 1, MPI_INT));

    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    REFUSED(MPI_Win_unlock(other, win));
    expect_no_new_epoch(win);
    MPI_Win_unlock_all(win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    REFUSED(put(window, 0, 1, MPI_INT));

    MPI_Win_post(self, 0, win);
    REFUSED(MPI_Win_post(self, 0, win));
    REFUSED(MPI_Win_free(&win));
    MPI_Win_start(self, MPI_MODE_NOCHECK, win);
    REFUSED(put(window, 0, 1, MPI_INT));
    expect_no_new_epoch(win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&self);
}

static void test_outsider_in_group(void) {
    struct window window = window_open(ALLOCATED, BYTES, MPI_COMM_SELF);
    MPI_Group outsider = group_of(1, &other);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_post(outsider, 0, window.win), MPI_ERR_GROUP);
    EXPECT_ERROR(MPI_Win_start(outsider, 0, window.win), MPI_ERR_GROUP);
    MPI_Group_free(&outsider);
    window_close(&window);
}

/* What only one rank gets wrong fails on all. */
static void test_creation(void) {
    MPI_Win win = MPI_WIN_NULL;
    void *base;
    EXPECT_ERROR(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE);
    EXPECT_ERROR(MPI_Win_create(data, 4, 0, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP);
    EXPECT_ERROR(MPI_Win_create(world_rank ? data : NULL, 4, 1, MPI_INFO_NULL, WORLD, &win),
                 world_rank ? MPI_ERR_OTHER : MPI_ERR_BASE);
    EXPECT_ERROR(MPI_Win_allocate((MPI_Aint)world_rank << 50, 1, MPI_INFO_NULL, WORLD, &base, &win),
                 MPI_ERR_NO_MEM);
    EXPECT_ERROR(MPI_Win_allocate_shared(INTPTR_MAX, 1, MPI_INFO_NULL, WORLD, &base, &win),
                 spans_nodes() ? MPI_ERR_RMA_SHARED : MPI_ERR_NO_MEM);
    EXPECT(win == MPI_WIN_NULL);
    EXPECT_ERROR(MPI_Win_free(&win), MPI_ERR_WIN);
}

int main(void) {
    start_job();
    return_errors();
    other = 1 - world_rank;
    test_creation();
    test_outsider_in_group();
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        struct window window = window_open(flavour, BYTES, WORLD);
        MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
        test_ranges(&window);
        test_arguments(&window);
        test_epochs(&window);
        MPI_Barrier(WORLD);
        EXPECT_EQ(memcmp(window.memory, (char[BYTES]){0}, BYTES), 0);
        window_close(&window);
    }
    return MPI_Finalize();
}
