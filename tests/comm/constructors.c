/* Every collective constructor waits for all ranks to begin it, and fails on all ranks or on none. */
// run: -n 3
// run: --split-nodes 2 -n 3
#include "support/allocations.h"
#include "support/job.h"

static MPI_Comm parent, half, inter, grid;
static MPI_Group everybody, own_half, other_half;
static MPI_Info hints;
static int key, copies, remote_leader;

/* Whatever a constructor has made. */
static struct {
    MPI_Comm comm;
    MPI_Win win;
} made;

static int by_dup(void) { return MPI_Comm_dup_with_info(parent, hints, &made.comm); }
static int by_inter_dup(void) { return MPI_Comm_dup(inter, &made.comm); }
static int by_split(void) {
    return MPI_Comm_split(parent, world_rank ? 1 : MPI_UNDEFINED, -world_rank, &made.comm);
}
static int by_inter_split(void) { return MPI_Comm_split(inter, 0, 0, &made.comm); }
static int by_create(void) { return MPI_Comm_create(parent, own_half, &made.comm); }
static int by_create_group(void) { return MPI_Comm_create_group(parent, everybody, 5, &made.comm); }
static int by_merge(void) { return MPI_Intercomm_merge(inter, world_rank % 2, &made.comm); }
static int by_leaders(void) { return MPI_Intercomm_create(half, 0, parent, remote_leader, 5, &made.comm); }
static int by_cart(void) { return MPI_Cart_create(parent, 1, (int[]){2}, (int[]){1}, 0, &made.comm); }
static int by_cart_sub(void) { return MPI_Cart_sub(grid, (int[]){0}, &made.comm); }
static int by_graph(void) { return MPI_Graph_create(parent, 2, (int[]){1, 2}, (int[]){1, 0}, 0, &made.comm); }
static int by_dynamic_window(void) { return MPI_Win_create_dynamic(hints, parent, &made.win); }
static int by_window(void) { return MPI_Win_create(&copies, sizeof copies, 1, hints, parent, &made.win); }

static int by_allocated_window(void) {
    void *base;
    return MPI_Win_allocate(8, 1, hints, parent, &base, &made.win);
}

static int by_split_type(void) {
    return MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made.comm);
}

static int by_group(void) {
    return MPI_Comm_create_from_group(everybody, "all", hints, MPI_ERRORS_RETURN, &made.comm);
}

static int by_groups(void) {
    return MPI_Intercomm_create_from_groups(own_half, 0, other_half, 0, "halves", hints, MPI_ERRORS_RETURN,
                                            &made.comm);
}

static int by_adjacent(void) {
    return MPI_Dist_graph_create_adjacent(parent, 1, &world_rank, (int[]){1}, 1, &world_rank, (int[]){1},
                                          hints, 0, &made.comm);
}

static int by_dist_graph(void) {
    return MPI_Dist_graph_create(parent, 1, &world_rank, (int[]){1}, (int[]){0}, (int[]){1}, hints, 0,
                                 &made.comm);
}

static int idup_and_wait(MPI_Comm comm) {
    MPI_Request request;
    int error = MPI_Comm_idup(comm, &made.comm, &request);
    return error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int by_idup(void) { return idup_and_wait(parent); }
static int by_inter_idup(void) { return idup_and_wait(inter); }

static int (*const constructors[])(void) = {
    by_dup,           by_inter_dup,  by_idup,       by_inter_idup,   by_split,
    by_inter_split,   by_split_type, by_create,     by_create_group, by_group,
    by_groups,        by_merge,      by_leaders,    by_cart,         by_cart_sub,
    by_graph,         by_adjacent,   by_dist_graph, by_window,       by_allocated_window,
    by_dynamic_window};

static void free_made(void) {
    if (made.comm != MPI_COMM_NULL) MPI_Comm_free(&made.comm);
    if (made.win != MPI_WIN_NULL) MPI_Win_free(&made.win);
}

static int copy_attribute(MPI_Comm comm, int keyval, void *state, void *value, void *result, int *keep) {
    *keep = ++copies > 0;
    return MPI_SUCCESS;
}

static int delete_attribute(MPI_Comm comm, int keyval, void *value, void *state) {
    copies--;
    return MPI_SUCCESS;
}

static void make_parents(void) {
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_split(WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, remote_leader, 0, &inter);
    MPI_Cart_create(WORLD, 1, &world_size, (int[]){0}, 0, &grid);
    MPI_Comm_set_attr(parent, key, NULL);
    copies++;
}

static void free_parents(void) {
    MPI_Comm *parents[] = {&parent, &half, &inter, &grid};
    for (int i = 0; i < COUNT_OF(parents); i++) MPI_Comm_free(parents[i]);
    EXPECT_EQ(copies, 0);
}

/* A sparse exchange ends with a nonblocking barrier, which one rank may leave long before another sees it
 * end. Only the constructor then keeps the next exchange's messages from that other rank. */
static void exchange(int round, int laggard) {
    enum { EXTRA_POLLS = 30 };
    MPI_Request send, barrier = MPI_REQUEST_NULL;
    int received = 0, has_sent = 0, is_over = 0, polls_left = world_rank == laggard ? EXTRA_POLLS : 1;
    if (world_rank == laggard)
        send = MPI_REQUEST_NULL;
    else
        MPI_Issend(&round, 1, MPI_INT, laggard, 0, WORLD, &send);
    while ((polls_left -= is_over) > 0) {
        int found, theirs;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, &status);
        if (found) MPI_Recv(&theirs, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        if (found) EXPECT_EQ(theirs, round);
        received += found;
        if (has_sent) {
            MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Test(&send, &has_sent, MPI_STATUS_IGNORE);
        if (has_sent) MPI_Ibarrier(WORLD, &barrier);
    }
    EXPECT_EQ(received, world_rank == laggard ? world_size - 1 : 0);
}

static void test_keeps_exchanges_apart(int (*construct)(void)) {
    for (int laggard = 0; laggard < world_size; laggard++) {
        exchange(0, laggard);
        EXPECT_EQ(construct(), MPI_SUCCESS);
        exchange(1, laggard);
        free_made();
        MPI_Barrier(WORLD);
    }
}

/* New parents have yet to allocate what their first collective needs. */
static void test_fails_together(int (*construct)(void), int victim) {
    bool has_failed = true;
    for (long n = 1; has_failed; n++) {
        make_parents();
        if (world_rank == victim) fail_allocation(n);
        int error = construct();
        has_failed = any_allocation_failed(WORLD);
        int first_error = error;
        MPI_Bcast(&first_error, 1, MPI_INT, victim, WORLD);
        EXPECT_EQ(error, first_error);
        if (error) EXPECT(has_failed && error == MPI_ERR_NO_MEM);
        free_made();
        if (error) EXPECT_EQ(construct(), MPI_SUCCESS);
        if (made.comm != MPI_COMM_NULL) EXPECT_EQ(MPI_Barrier(made.comm), MPI_SUCCESS);
        free_made();
        free_parents();
    }
}

int main(void) {
    start_job();
    return_errors();
    made.comm = MPI_COMM_NULL;
    made.win = MPI_WIN_NULL;
    remote_leader = 1 - world_rank % 2;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "weft_bcast", "binomial");
    MPI_Comm_create_keyval(copy_attribute, delete_attribute, &key, NULL);
    make_parents();
    MPI_Comm_group(WORLD, &everybody);
    MPI_Comm_group(half, &own_half);
    MPI_Comm_remote_group(inter, &other_half);
    for (int i = 0; i < COUNT_OF(constructors); i++) test_keeps_exchanges_apart(constructors[i]);
    free_parents();
    for (int i = 0; i < COUNT_OF(constructors); i++) {
        test_fails_together(constructors[i], 0);
        test_fails_together(constructors[i], world_size - 1);
    }
    MPI_Group_free(&everybody);
    MPI_Group_free(&own_half);
    MPI_Group_free(&other_half);
    MPI_Comm_free_keyval(&key);
    MPI_Info_free(&hints);
    MPI_Finalize();
}
