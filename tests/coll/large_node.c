/* For test_large_node.py: runs each collective on a new communicator, checks its result, and prints what the
 * ranks' counters add up to. The last line has the shared memory in use. */
#include <stdbool.h>
#include <sys/stat.h>

#include "coll/forms.h"
#include "support/counters.h"

enum { MOST_RANKS = 128, MOST_CALLS = 80, VECTOR = 40 * 1024, BLOCK = 384 }; /* the last two in doubles */

static const char *const names[] = {"collective_messages",  "collective_slots", "cache_crossings",
                                    "cache_crossing_bytes", "numa_crossings",   "numa_crossing_bytes"};
static MPI_T_pvar_handle counters[COUNT_OF(names)];
static double in[MOST_RANKS * BLOCK], out[MOST_RANKS * BLOCK];
static int counts[MOST_RANKS], places[MOST_RANKS], byte_places[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];
static MPI_Comm comm;
static enum form form;
static MPI_Request request;

static double datum(int rank, int index) { return 1000 * rank + index % 997; }

static struct {
    const char *name;
    int form, bytes;
} calls[MOST_CALLS];
static long readings[MOST_CALLS][COUNT_OF(names)];
static int call_count;

static void report(const char *name, int count) {
    calls[call_count].name = name, calls[call_count].form = form;
    calls[call_count].bytes = count * (int)sizeof(double);
    for (int i = 0; i < COUNT_OF(names); i++) readings[call_count][i] = counter_take(counters[i]);
    call_count++;
}

static void print_readings(void) {
    MPI_Allreduce(MPI_IN_PLACE, readings, call_count * COUNT_OF(names), MPI_LONG, MPI_SUM, WORLD);
    for (int call = 0; world_rank == 0 && call < call_count; call++) {
        printf("%s %d %d", calls[call].name, calls[call].form, calls[call].bytes);
        for (int i = 0; i < COUNT_OF(names); i++) printf(" %ld", readings[call][i]);
        puts("");
    }
}

/* The vote of a persistent collective is not counted. */
static void begin_counting(void) {
    if (form == PERSISTENT) MPI_Barrier(comm);
    for (int i = 0; i < COUNT_OF(names); i++) counter_take(counters[i]);
}

#define RUN(count, Name, Iname, ...)                                                                         \
    do {                                                                                                     \
        if (form != PERSISTENT) begin_counting();                                                            \
        int error = CALL_FORM(form, &request, Name, Iname, , __VA_ARGS__);                                   \
        if (form == PERSISTENT) begin_counting();                                                            \
        EXPECT_EQ(finish_form(form, error, &request), MPI_SUCCESS);                                          \
        report(#Name, count);                                                                                \
    } while (0)

/* `out` holds the sums over the ranks before `end`, of their data from `offset` on. */
static void expect_sums(int count, int end, int offset) {
    int wrong = 0;
    for (int i = 0; i < count; i++)
        wrong += out[i] != 500.0 * end * (end - 1) + (double)end * datum(0, offset + i);
    EXPECT_EQ(wrong, 0);
}

/* `out` holds a block from each rank. */
static void expect_blocks(int count, int offset) {
    int wrong = 0;
    for (int i = 0; i < count * world_size; i++) wrong += out[i] != datum(i / count, offset + i % count);
    EXPECT_EQ(wrong, 0);
    memset(out, 0, sizeof out);
}

static void vectors(int count, int root) {
    RUN(count, Bcast, Ibcast, world_rank == root ? in : out, count, MPI_DOUBLE, root, comm);
    EXPECT(world_rank == root || (out[0] == datum(root, 0) && out[count - 1] == datum(root, count - 1)));
    RUN(count, Reduce, Ireduce, in, out, count, MPI_DOUBLE, MPI_SUM, root, comm);
    if (world_rank == root) expect_sums(count, world_size, 0);
    RUN(count, Allreduce, Iallreduce, in, out, count, MPI_DOUBLE, MPI_SUM, comm);
    expect_sums(count, world_size, 0);
    RUN(count, Scan, Iscan, in, out, count, MPI_DOUBLE, MPI_SUM, comm);
    expect_sums(count, world_rank + 1, 0);
    RUN(count, Exscan, Iexscan, in, out, count, MPI_DOUBLE, MPI_SUM, comm);
    if (world_rank > 0) expect_sums(count, world_rank, 0);
}

static void blocks(int count, int root) {
    for (int i = 0; i < world_size; i++)
        counts[i] = count, places[i] = i * count, byte_places[i] = 8 * places[i], types[i] = MPI_DOUBLE;
    RUN(count, Gather, Igather, in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, root, comm);
    if (world_rank == root) expect_blocks(count, 0);
    RUN(count, Gatherv, Igatherv, in, count, MPI_DOUBLE, out, counts, places, MPI_DOUBLE, root, comm);
    if (world_rank == root) expect_blocks(count, 0);
    RUN(count, Scatter, Iscatter, in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, root, comm);
    EXPECT(out[count - 1] == datum(root, world_rank * count + count - 1));
    RUN(count, Scatterv, Iscatterv, in + 1, counts, places, MPI_DOUBLE, out, count, MPI_DOUBLE, root, comm);
    EXPECT(out[0] == datum(root, world_rank * count + 1));
    RUN(count, Allgather, Iallgather, in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, comm);
    expect_blocks(count, 0);
    RUN(count, Allgatherv, Iallgatherv, in, count, MPI_DOUBLE, out, counts, places, MPI_DOUBLE, comm);
    expect_blocks(count, 0);
    RUN(count, Alltoall, Ialltoall, in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, comm);
    expect_blocks(count, world_rank * count);
    RUN(count, Alltoallv, Ialltoallv, in, counts, places, MPI_DOUBLE, out, counts, places, MPI_DOUBLE, comm);
    expect_blocks(count, world_rank * count);
    RUN(count, Alltoallw, Ialltoallw, in, counts, byte_places, types, out, counts, byte_places, types, comm);
    expect_blocks(count, world_rank * count);
    RUN(count, Reduce_scatter, Ireduce_scatter, in, out, counts, MPI_DOUBLE, MPI_SUM, comm);
    expect_sums(count, world_size, world_rank * count);
    RUN(count, Neighbor_alltoall, Ineighbor_alltoall, in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, comm);
    EXPECT(out[0] == datum((world_rank + world_size - 1) % world_size, count));
}

int main(void) {
    int launcher, memory = -1;
    const char *job = getenv("WEFT_JOB");
    EXPECT(job && sscanf(job, "%d:%d", &launcher, &memory) == 2);
    start_job();
    start_counting();
    for (int i = 0; i < COUNT_OF(names); i++) counters[i] = counter_named(names[i]);
    for (int i = 0; i < COUNT_OF(in); i++) in[i] = datum(world_rank, i);
    for (form = BLOCKING; form < FORMS; form++) {
        MPI_Cart_create(WORLD, 1, &world_size, (int[]){1}, 0, &comm);
        RUN(0, Barrier, Ibarrier, comm);
        vectors(1, world_size / 3);
        blocks(1, world_size / 3);
        if (form == BLOCKING) vectors(VECTOR, world_size / 3);
        if (form == BLOCKING) blocks(BLOCK - 1, world_size / 3);
        MPI_Comm_free(&comm);
    }
    print_readings();
    struct stat about;
    EXPECT_EQ(fstat(memory, &about), 0);
    if (world_rank == 0) printf("%ld\n", (long)about.st_blocks * 512);
    MPI_T_finalize();
    return MPI_Finalize();
}
