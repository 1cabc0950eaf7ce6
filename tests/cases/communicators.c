// Corners of attributes and collectives that implementations have got wrong.
// run: -n 4
#include "support/job.h"

enum { KEYS = 5, MIDDLE = 2 };
static int keys[KEYS];

static int count_deletion(MPI_Comm comm, int key, void *value, void *state) {
    ++*(int *)value;
    if (key == keys[MIDDLE]) {
        MPI_Comm_delete_attr(comm, keys[MIDDLE + 1]);
        MPI_Comm_delete_attr(comm, keys[MIDDLE - 1]);
    }
    return MPI_SUCCESS;
}

static void test_callback_deletes_other_attributes(void) {
    int deletions[KEYS] = {0};
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int k = 0; k < KEYS; k++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &keys[k], NULL);
        MPI_Comm_set_attr(comm, keys[k], &deletions[k]);
    }
    MPI_Comm_delete_attr(comm, keys[MIDDLE]);
    for (int k = 0; k < KEYS; k++) {
        int found, gone = abs(k - MIDDLE) <= 1;
        MPI_Comm_get_attr(comm, keys[k], &(void *){NULL}, &found);
        EXPECT_EQ(found, !gone);
        EXPECT_EQ(deletions[k], gone);
    }
    MPI_Comm_free(&comm);
    for (int k = 0; k < KEYS; k++) {
        EXPECT_EQ(deletions[k], 1);
        MPI_Comm_free_keyval(&keys[k]);
    }
}

/* Each rank describes the same n ints with another type and count. */
static void test_bcast_of_mixed_types(int n, int root, int nonblocking) {
    int gap = world_rank == 3 ? 2 : 1, group = (int[]){1, 7, n, n}[world_rank],
        *data = allocate(2 * n, sizeof *data);
    MPI_Datatype type;
    if (world_rank == 3)
        MPI_Type_vector(n, 1, gap, MPI_INT, &type);
    else
        MPI_Type_contiguous(group, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < n; i++) data[i * gap] = world_rank == root ? i : -1;
    if (nonblocking) {
        MPI_Request request;
        MPI_Ibcast(data, n / group, type, root, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Bcast(data, n / group, type, root, WORLD);
    }
    for (int i = 0; i < n; i++) EXPECT_EQ(data[i * gap], i);
    MPI_Type_free(&type);
    free(data);
}

/* The groups are unequal, and one direction carries nothing. */
static void test_one_way_alltoall_between_groups(void) {
    int side = world_rank > 0, rank, remote_size;
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, side, world_rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, !side, 9, &inter);
    MPI_Comm_rank(inter, &rank);
    MPI_Comm_remote_size(inter, &remote_size);
    EXPECT_EQ(remote_size, side ? 1 : 3);
    for (int talker = 0; talker < 2; talker++) {
        int out[6], in[6], talking = side == talker;
        for (int i = 0; i < 6; i++) {
            out[i] = 100 * rank + i;
            in[i] = -1;
        }
        MPI_Alltoall(out, talking ? 2 : 0, MPI_INT, in, talking ? 0 : 2, MPI_INT, inter);
        for (int i = 0; i < 6; i++)
            EXPECT_EQ(in[i], !talking && i < 2 * remote_size ? 100 * (i / 2) + 2 * rank + i % 2 : -1);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* A string of decimal digits, and ten to the power of its length. */
struct digits {
    int value, gap, scale;
};

static void concatenate(void *in, void *inout, int *length, MPI_Datatype *type) {
    const struct digits *left = in;
    struct digits *right = inout;
    for (int i = 0; i < *length; i++) {
        right[i].value += left[i].value * right[i].scale;
        right[i].scale *= left[i].scale;
    }
}

static int digit_of(int rank, int i) { return (rank + i) % 9 + 1; }

static void test_reduce_scatter_in_rank_order(int n, int in_place, int by_block) {
    MPI_Datatype type;
    MPI_Op op;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(concatenate, 0, &op);
    struct digits *in = allocate(4 * n, sizeof *in), *out = allocate(4 * n, sizeof *out);
    for (int i = 0; i < 4 * n; i++) in[i] = out[i] = (struct digits){digit_of(world_rank, i), -5, 10};
    const void *from = in_place ? MPI_IN_PLACE : in;
    if (by_block)
        MPI_Reduce_scatter_block(from, out, n, type, op, WORLD);
    else
        MPI_Reduce_scatter(from, out, (int[]){n, n, n, n}, type, op, WORLD);
    for (int i = 0; i < n; i++) {
        int joined = 0;
        for (int rank = 0; rank < 4; rank++) joined = 10 * joined + digit_of(rank, world_rank * n + i);
        EXPECT_EQ(out[i].value, joined);
        EXPECT_EQ(out[i].gap, -5);
    }
    free(in);
    free(out);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
}

/* Half of the ranks give a number with its top bit set. The data is little-endian. */
static void test_unsigned_order(MPI_Datatype type, size_t width) {
    enum { COUNT = 131 };
    char in[COUNT * 8], low[COUNT * 8], high[COUNT * 8];
    for (int i = 0; i < COUNT; i++)
        memcpy(in + i * width, &(uint64_t){(i + world_rank) % 2 ? UINT64_MAX - i % 50 : (uint64_t)i % 50},
               width);
    MPI_Allreduce(in, low, COUNT, type, MPI_MIN, WORLD);
    MPI_Allreduce(in, high, COUNT, type, MPI_MAX, WORLD);
    for (int i = 0; i < COUNT; i++) {
        EXPECT_EQ(memcmp(low + i * width, &(uint64_t){i % 50}, width), 0);
        EXPECT_EQ(memcmp(high + i * width, &(uint64_t){UINT64_MAX - i % 50}, width), 0);
    }
}

int main(void) {
    start_job();
    test_callback_deletes_other_attributes();
    for (int n = 21; n < 500000; n *= 27)
        for (int way = 0; way < 4; way++) test_bcast_of_mixed_types(n, way & 2, way & 1);
    test_one_way_alltoall_between_groups();
    for (int n = 1; n <= 10000; n *= 100)
        for (int way = 0; way < 4; way++) test_reduce_scatter_in_rank_order(n, way & 1, way & 2);
    const MPI_Datatype named[] = {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG};
    const MPI_Datatype sized[] = {MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
    for (int i = 0; i < 4; i++) {
        test_unsigned_order(named[i], 1 << i);
        test_unsigned_order(sized[i], 1 << i);
    }
    test_unsigned_order(MPI_UNSIGNED_LONG_LONG, 8);
    MPI_Finalize();
    return 0;
}
