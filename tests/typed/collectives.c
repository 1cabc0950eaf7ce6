// weft/typed.h: the collectives, and partitions.
// run: -n 3
#include <weft/typed.h>

#include "typed/refusal.h"

#define EXPECT_INTS(got, ...) EXPECT_EQ(memcmp(got, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})), 0)

static void test_equal_shares(void) {
    int r = world_rank, mine[2] = {r, 10 + r}, all[6] = {0}, back[2] = {0}, value = r, three[3];
    weft_bcast(WEFT_BUFFER_MUT(value), 2, WORLD);
    EXPECT_EQ(value, 2);
    weft_gather(WEFT_BUFFER(mine), r == 1 ? WEFT_BUFFER_MUT(all) : WEFT_NOTHING_MUT, 1, WORLD);
    if (r == 1) EXPECT_INTS(all, 0, 10, 1, 11, 2, 12);
    weft_scatter(r == 1 ? WEFT_BUFFER(all) : WEFT_NOTHING, WEFT_BUFFER_MUT(back), 1, WORLD);
    EXPECT_INTS(back, r, 10 + r);
    weft_allgather(WEFT_BUFFER(mine), WEFT_BUFFER_MUT(all), WORLD);
    EXPECT_INTS(all, 0, 10, 1, 11, 2, 12);
    weft_alltoall(WEFT_BUFFER((int[]){r, 10 + r, 20 + r}), WEFT_BUFFER_MUT(three), WORLD);
    EXPECT_INTS(three, 10 * r, 10 * r + 1, 10 * r + 2);

    weft_alltoall(WEFT_IN_PLACE, WEFT_BUFFER_MUT(three), WORLD);
    EXPECT_INTS(three, r, 10 + r, 20 + r);
    weft_allgather(WEFT_IN_PLACE, WEFT_BUFFER_MUT(three), WORLD);
    EXPECT_INTS(three, 0, 11, 22);
    weft_scatter(WEFT_BUFFER(three), r == 0 ? WEFT_IN_PLACE_MUT : WEFT_BUFFER_MUT(value), 0, WORLD);
    EXPECT_EQ(value, r == 0 ? 2 : 11 * r);
}

static void test_gather_into_columns(void) {
    int grid[2][3] = {{0}};
    MPI_Datatype resized;
    weft_datatype column = weft_vector(2, 1, 3, MPI_INT);
    MPI_Type_create_resized(weft_borrow(column), 0, sizeof(int), &resized);
    weft_datatype narrow = weft_own(resized);
    weft_allgather(WEFT_BUFFER((int[]){world_rank, 5}),
                   weft_view_mut(WEFT_BUFFER_MUT(grid), 0, 3, weft_borrow(narrow)), WORLD);
    EXPECT_INTS(grid, 0, 1, 2, 5, 5, 5);
    weft_datatype_free(&narrow);
    weft_datatype_free(&column);
}

static void test_partitions(void) {
    const int r = world_rank, counts[3] = {0, 1, 2}, starts[3] = {99, 3, 0}, mine[2] = {r, -r};
    int all[4] = {7, 7, 7, 7}, back[2] = {0, 0}, from_each[3];
    weft_partition_mut parts = weft_parts_mut(WEFT_BUFFER_MUT(all), 3, counts, starts);
    weft_gatherv(WEFT_SPAN(mine, r), r == 0 ? parts : weft_parts_mut(WEFT_NOTHING_MUT, 0, NULL, NULL), 0,
                 WORLD);
    if (r == 0) EXPECT_INTS(all, 2, -2, 7, 1);
    weft_scatterv(parts.readable, WEFT_SPAN_MUT(back, r), 0, WORLD);
    EXPECT_INTS(back, r, r == 2 ? -2 : 0);
    weft_allgatherv(WEFT_SPAN(mine, r), parts, WORLD);
    EXPECT_INTS(all, 2, -2, 7, 1);

    /* Parts that are only read may overlap. */
    const int ones[3] = {1, 1, 1}, same[3] = {1, 1, 1}, backwards[3] = {2, 1, 0};
    weft_partition_mut reversed = weft_parts_mut(WEFT_BUFFER_MUT(from_each), 3, ones, backwards);
    weft_alltoallv(weft_parts(WEFT_BUFFER(mine), 3, ones, same), reversed, WORLD);
    EXPECT_INTS(from_each, -2, -1, 0);
    weft_alltoallv(weft_parts(WEFT_IN_PLACE, 0, NULL, NULL), reversed, WORLD);
    EXPECT_INTS(from_each, -r, -r, -r);
}

static void test_reductions(void) {
    const int r = world_rank, mine[3] = {1, r, 2 * r};
    int result[3] = {0}, share = 0;
    weft_reduce(WEFT_BUFFER(mine), r == 2 ? WEFT_BUFFER_MUT(result) : WEFT_NOTHING_MUT, MPI_SUM, 2, WORLD);
    if (r == 2) EXPECT_INTS(result, 3, 3, 6);
    weft_allreduce(WEFT_BUFFER(mine), WEFT_BUFFER_MUT(result), MPI_MAX, WORLD);
    EXPECT_INTS(result, 1, 2, 4);
    weft_allreduce(WEFT_IN_PLACE, WEFT_BUFFER_MUT(result), MPI_SUM, WORLD);
    EXPECT_INTS(result, 3, 6, 12);
    weft_reduce_scatter_block(WEFT_IN_PLACE, WEFT_BUFFER_MUT(result), MPI_SUM, WORLD);
    EXPECT_EQ(result[0], 9 << r);
    weft_scan(WEFT_BUFFER(mine[0]), WEFT_BUFFER_MUT(share), MPI_SUM, WORLD);
    EXPECT_EQ(share, r + 1);
    weft_exscan(WEFT_BUFFER(mine[0]), WEFT_BUFFER_MUT(share), MPI_SUM, WORLD);
    if (r > 0) EXPECT_EQ(share, r);
    weft_reduce_scatter_block(WEFT_BUFFER(mine), WEFT_BUFFER_MUT(share), MPI_SUM, WORLD);
    EXPECT_EQ(share, r == 2 ? 6 : 3);
    weft_reduce_scatter(WEFT_BUFFER(mine), WEFT_SPAN_MUT(result, r), 3, (int[]){0, 1, 2}, MPI_SUM, WORLD);
    if (r == 1) EXPECT_INTS(result, 3);
    if (r == 2) EXPECT_INTS(result, 3, 6);
}

/* Rank 0 faces ranks 1 and 2, so shares go by the size of the remote group. */
static void test_intercommunicator(void) {
    MPI_Comm half, inter;
    int alone = world_rank == 0, remote[2] = {0, 0}, root = alone ? MPI_ROOT : 0, total = 0;
    MPI_Comm_split(WORLD, alone, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, alone, 0, &inter);
    weft_gather(alone ? WEFT_NOTHING : WEFT_BUFFER(world_rank), WEFT_BUFFER_MUT(remote), root, inter);
    weft_reduce(alone ? WEFT_NOTHING : WEFT_BUFFER(world_rank),
                alone ? WEFT_BUFFER_MUT(total) : WEFT_NOTHING_MUT, MPI_SUM, root, inter);
    if (alone) EXPECT(remote[0] == 1 && remote[1] == 2 && total == 3);
    weft_allgather(alone ? WEFT_BUFFER((int[]){8, 9}) : WEFT_BUFFER((int){-world_rank}),
                   WEFT_BUFFER_MUT(remote), inter);
    EXPECT_INTS(remote, alone ? -1 : 8, alone ? -2 : 9);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* Every rank is refused before it communicates, so each may name itself as the root. */
static void test_refusals(void) {
    int data[6] = {0}, one = 0, self = world_rank;
    const int ones[3] = {1, 1, 1}, twos[3] = {2, 2, 2}, apart[3] = {0, 2, 4};
    float wrong = 0;
    weft_buffer single = WEFT_BUFFER(one);
    weft_buffer_mut six = WEFT_BUFFER_MUT(data), four = WEFT_SPAN_MUT(data, 4),
                    three = WEFT_SPAN_MUT(data, 3);
    const char *uneven = "4 items cannot be shared equally among 3 ranks";
    EXPECT_REFUSAL(weft_bcast(weft_view_mut(four, 0, 3, MPI_DOUBLE), 0, WORLD), MPI_ERR_BUFFER, "0 to 24");
    EXPECT_REFUSAL(weft_gather(single, four, self, WORLD), MPI_ERR_COUNT, uneven);
    EXPECT_REFUSAL(weft_scatter(four.readable, WEFT_BUFFER_MUT(one), self, WORLD), MPI_ERR_COUNT, uneven);
    EXPECT_REFUSAL(weft_alltoall(four.readable, six, WORLD), MPI_ERR_COUNT, uneven);
    EXPECT_REFUSAL(weft_allgather(single, six, WORLD), MPI_ERR_COUNT,
                   "sends 1 items, but the receive buffer takes 2");
    EXPECT_REFUSAL(weft_allgather(WEFT_BUFFER(wrong), three, WORLD), MPI_ERR_TYPE,
                   "holds float, but the receive buffer holds int");

    EXPECT_REFUSAL(weft_gatherv(single, weft_parts_mut(six, 2, ones, apart), self, WORLD), MPI_ERR_COUNT,
                   "2 parts, but needs one for each of 3");
    EXPECT_REFUSAL(
        weft_scatterv(weft_parts(four.readable, 3, ones, apart), WEFT_BUFFER_MUT(one), self, WORLD),
        MPI_ERR_BUFFER, "part 2 is 1 items from 4, but the buffer has 4");
    EXPECT_REFUSAL(weft_allgatherv(single, weft_parts_mut(six, 3, ones, (int[]){0, -1, 2}), WORLD),
                   MPI_ERR_BUFFER, "part 1 is 1 items from -1");
    EXPECT_REFUSAL(weft_allgatherv(single, weft_parts_mut(six, 3, twos, apart), WORLD), MPI_ERR_COUNT,
                   "takes 2");
    EXPECT_REFUSAL(weft_alltoallv(weft_parts(six.readable, 3, twos, apart),
                                  weft_parts_mut(six, 3, twos, (int[]){4, 0, 3}), WORLD),
                   MPI_ERR_BUFFER, "part 2 (2 items from 3) overlaps part 0 (2 items from 4)");

    EXPECT_REFUSAL(weft_reduce(single, four, MPI_SUM, self, WORLD), MPI_ERR_COUNT,
                   "has 1 items, but this reduction takes 4");
    EXPECT_REFUSAL(weft_allreduce(WEFT_BUFFER(wrong), WEFT_BUFFER_MUT(one), MPI_SUM, WORLD), MPI_ERR_TYPE,
                   "one datatype");
    EXPECT_REFUSAL(weft_scan(single, four, MPI_SUM, WORLD), MPI_ERR_COUNT, "takes 4");
    EXPECT_REFUSAL(weft_exscan(single, four, MPI_SUM, WORLD), MPI_ERR_COUNT, "takes 4");
    EXPECT_REFUSAL(weft_reduce_scatter_block(four.readable, WEFT_BUFFER_MUT(one), MPI_SUM, WORLD),
                   MPI_ERR_COUNT, "takes 3");
    EXPECT_REFUSAL(weft_reduce_scatter(six.readable, WEFT_BUFFER_MUT(one), 3, twos, MPI_SUM, WORLD),
                   MPI_ERR_COUNT, "has 1 items, but needs 2");
    EXPECT_REFUSAL(weft_reduce_scatter(single, six, 3, ones, MPI_SUM, WORLD), MPI_ERR_COUNT, "takes 3");
}

int main(void) {
    start_job();
    count_errors();
    test_refusals();
    test_equal_shares();
    test_gather_into_columns();
    test_partitions();
    test_reductions();
    test_intercommunicator();
    EXPECT_EQ(errors_handled, 0);
    MPI_Finalize();
    return 0;
}
