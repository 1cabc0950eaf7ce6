/* The neighbourhood collectives in all their forms, on each kind of topology. */
// run: -n 2
// run: -n 1
// run: -n 6
#include <stdbool.h>

#include "coll/forms.h"

enum kind { ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, KINDS };
enum { MOST = 8, EACH = 3, UNTOUCHED = -1 };

/* Block i comes from `sources[i]`, where it is block `blocks[i]`. */
struct pattern {
    MPI_Comm comm;
    int count, sources[MOST], blocks[MOST];
};

static int datum(int rank, int block, int index) { return 1000 * rank + 10 * block + index; }

/* The v and w forms put blocks of two items in reverse order. */
static void call(enum kind kind, enum form form, bool large, const int *in, int *out, MPI_Comm comm) {
    int counts[MOST], places[MOST];
    MPI_Count large_counts[MOST];
    MPI_Aint large_places[MOST], bytes[MOST];
    MPI_Datatype types[MOST];
    for (int i = 0; i < MOST; i++) {
        large_counts[i] = counts[i] = 2;
        large_places[i] = places[i] = (MOST - 1 - i) * EACH;
        bytes[i] = places[i] * (MPI_Aint)sizeof(int);
        types[i] = MPI_INT;
    }
    MPI_Request request;
    int error;
#define CALL(Name, Iname, suffix, ...) CALL_FORM(form, &request, Name, Iname, suffix, __VA_ARGS__, comm)
#define CALL_VARIED(suffix, counts, places)                                                                  \
    (kind == ALLGATHERV  ? CALL(Neighbor_allgatherv, Ineighbor_allgatherv, suffix, in, 2, MPI_INT, out,      \
                                counts, places, MPI_INT)                                                     \
     : kind == ALLTOALLV ? CALL(Neighbor_alltoallv, Ineighbor_alltoallv, suffix, in, counts, places,         \
                                MPI_INT, out, counts, places, MPI_INT)                                       \
                         : CALL(Neighbor_alltoallw, Ineighbor_alltoallw, suffix, in, counts, bytes, types,   \
                                out, counts, bytes, types))
    if (kind == ALLGATHER)
        error = CALL_EITHER(large, form, &request, Neighbor_allgather, Ineighbor_allgather, in, EACH, MPI_INT,
                            out, EACH, MPI_INT, comm);
    else if (kind == ALLTOALL)
        error = CALL_EITHER(large, form, &request, Neighbor_alltoall, Ineighbor_alltoall, in, EACH, MPI_INT,
                            out, EACH, MPI_INT, comm);
    else
        error = large ? CALL_VARIED(_c, large_counts, large_places) : CALL_VARIED(, counts, places);
    EXPECT_EQ(finish_form(form, error, &request), MPI_SUCCESS);
}

static void try_call(const struct pattern *pattern, enum kind kind, enum form form, bool large) {
    bool varied = kind != ALLGATHER && kind != ALLTOALL, personal = kind >= ALLTOALL;
    int in[MOST][EACH], out[MOST][EACH], rank;
    MPI_Comm_rank(pattern->comm, &rank);
    for (int block = 0; block < MOST; block++)
        for (int i = 0; i < EACH; i++) {
            in[varied && personal ? MOST - 1 - block : block][i] = datum(rank, block, i);
            out[block][i] = UNTOUCHED;
        }
    call(kind, form, large, in[0], out[0], pattern->comm);
    for (int block = 0; block < MOST; block++)
        for (int i = 0; i < EACH; i++) {
            bool filled =
                block < pattern->count && pattern->sources[block] != MPI_PROC_NULL && (!varied || i < 2);
            EXPECT_EQ(out[varied ? MOST - 1 - block : block][i],
                      filled ? datum(pattern->sources[block], personal ? pattern->blocks[block] : 0, i)
                             : UNTOUCHED);
        }
}

static void try_pattern(struct pattern *pattern) {
    for (enum kind kind = ALLGATHER; kind < KINDS; kind++)
        for (int i = 0; i < 2 * FORMS; i++) try_call(pattern, kind, (enum form)(i / 2), i % 2);
    MPI_Comm_free(&pattern->comm);
}

/* Some dimensions have one rank or two, so that both neighbours are the same rank. */
static void cartesian(int periodic_bits) {
    int sizes[] = {0, 0, 1, 1}, periods[4];
    MPI_Dims_create(world_size, 4, sizes);
    for (int d = 0; d < 4; d++) periods[d] = periodic_bits >> d & 1;
    struct pattern pattern = {.count = 8};
    MPI_Cart_create(WORLD, 4, sizes, periods, 0, &pattern.comm);
    for (int d = 0; d < 4; d++)
        MPI_Cart_shift(pattern.comm, d, 1, &pattern.sources[2 * d], &pattern.sources[2 * d + 1]);
    for (int i = 0; i < 8; i++) pattern.blocks[i] = i ^ 1;
    try_pattern(&pattern);
}

/* Every rank lists all ranks, itself included, from the highest down. */
static void complete_graph(void) {
    int ends[MOST], edges[MOST * MOST];
    struct pattern pattern = {.count = world_size};
    for (int i = 0; i < world_size; i++) {
        ends[i] = (i + 1) * world_size;
        pattern.sources[i] = world_size - 1 - i;
        pattern.blocks[i] = world_size - 1 - world_rank;
    }
    for (int i = 0; i < world_size * world_size; i++) edges[i] = pattern.sources[i % world_size];
    MPI_Graph_create(WORLD, world_size, ends, edges, 0, &pattern.comm);
    try_pattern(&pattern);
}

/* Two edges lead to the next rank, so the first rank has no sources and the last no destinations. */
static void doubled_chain(void) {
    struct pattern pattern = {
        .count = world_rank ? 2 : 0, .sources = {world_rank - 1, world_rank - 1}, .blocks = {0, 1}};
    int next[] = {world_rank + 1, world_rank + 1}, weights[] = {1, 1};
    MPI_Dist_graph_create_adjacent(WORLD, pattern.count, pattern.sources, weights,
                                   world_rank + 1 < world_size ? 2 : 0, next, weights, MPI_INFO_NULL, 0,
                                   &pattern.comm);
    try_pattern(&pattern);
}

int main(void) {
    start_job();
    cartesian(0);
    cartesian(0xf);
    cartesian(0x6);
    complete_graph();
    doubled_chain();
    return MPI_Finalize();
}
