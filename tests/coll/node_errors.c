/* Where blocks are aggregated by node or a vector is pipelined, mismatched sizes still give an error to the
 * ranks that lack their data, and nothing is written outside a buffer. */
// run: --split-nodes 3 -n 5
#include "coll/forms.h"

enum { LARGE = 1 << 17 }; /* ints in the least vector that is pipelined */
static int in[2 * LARGE], out[2 * LARGE + 1];
static MPI_Request request = MPI_REQUEST_NULL;

#define FAILS(Name, Iname, ...)                                                                              \
    (finish_form(form, CALL_FORM(form, &request, Name, Iname, , __VA_ARGS__, WORLD), &request) != MPI_SUCCESS)

static void small_blocks(enum form form, int root, int count) {
    out[count] = -1;
    EXPECT_EQ(FAILS(Scatter, Iscatter, in, count, MPI_INT, out, count, MPI_INT, root), world_rank != root);
    EXPECT_EQ(out[count], -1);
    out[count * world_size] = -1;
    EXPECT_EQ(FAILS(Gather, Igather, in, count, MPI_INT, out, count, MPI_INT, root), world_rank == root);
    EXPECT(FAILS(Alltoall, Ialltoall, in, count, MPI_INT, out, count, MPI_INT));
    EXPECT_EQ(out[count * world_size], -1);
}

static void large_vectors(enum form form, int root, int count) {
    out[count] = -1;
    EXPECT_EQ(FAILS(Bcast, Ibcast, out, count, MPI_INT, root), world_rank != root);
    EXPECT(FAILS(Allreduce, Iallreduce, in, out, count, MPI_INT, MPI_SUM));
    EXPECT_EQ(out[count], -1);
}

/* The root gives twice as much as the others, or half as much. */
int main(void) {
    start_job();
    return_errors();
    for (int turn = 0; turn < 4; turn++) {
        int root = turn % 2, factor = (world_rank == root) == (turn == 0 || turn == 3) ? 2 : 1;
        for (enum form form = BLOCKING; form < FORMS; form++) {
            small_blocks(form, root, 5 * factor);
            large_vectors(form, root, LARGE * factor);
        }
    }
    int sum = 1;
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    EXPECT_EQ(sum, world_size);
    return MPI_Finalize();
}
