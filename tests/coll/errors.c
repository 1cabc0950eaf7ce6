/* Bad arguments and mismatched sizes give clear errors, and leave the communicator usable. */
// run: -n 2
// run: -n 4
#include "coll/forms.h"

enum { ROOM = 4096 };
static int in[ROOM], out[ROOM];
static MPI_Request request = MPI_REQUEST_NULL;

#define RUN(Name, Iname, ...)                                                                                \
    finish_form(form, CALL_FORM(form, &request, Name, Iname, , __VA_ARGS__), &request)

static void expect_text_in(int code, const char *wanted) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (!strstr(text, wanted)) EXPECT_TEXT(text, wanted);
}

static void expect_usable(MPI_Comm comm) {
    int values[100], sums[100];
    for (int turn = 0; turn < 10; turn++) {
        for (int i = 0; i < 100; i++) values[i] = world_rank + turn + i;
        EXPECT_EQ(MPI_Allreduce(values, sums, 100, MPI_INT, MPI_MAX, comm), MPI_SUCCESS);
        for (int i = 0; i < 100; i++) EXPECT_EQ(sums[i], world_size - 1 + turn + i);
    }
}

static void bad_arguments(enum form form) {
    int ones[] = {1, 1, 1, 1}, places[] = {0, 1, 2, 3}, negative[] = {1, -1, 1, 1};
    MPI_Datatype none[] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    EXPECT_ERROR(RUN(Bcast, Ibcast, in, 1, MPI_INT, world_size, WORLD), MPI_ERR_ROOT);
    EXPECT_ERROR(RUN(Bcast, Ibcast, in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    EXPECT_ERROR(RUN(Bcast, Ibcast, in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    EXPECT_ERROR(RUN(Bcast, Ibcast, MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Barrier, Ibarrier, MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_ERROR(RUN(Allreduce, Iallreduce, in, out, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    EXPECT_ERROR(RUN(Allreduce, Iallreduce, in, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Allgatherv, Iallgatherv, in, 1, MPI_INT, out, negative, places, MPI_INT, WORLD),
                 MPI_ERR_COUNT);
    EXPECT_ERROR(RUN(Allgatherv, Iallgatherv, in, 1, MPI_INT, NULL, ones, places, MPI_INT, WORLD),
                 MPI_ERR_BUFFER);
    int later[] = {4, 8, 12, 16};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    EXPECT_ERROR(RUN(Allgatherv, Iallgatherv, in, 1, MPI_INT, NULL, ones, later, MPI_INT, WORLD),
                 MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Alltoallw, Ialltoallw, NULL, ones, later, ints, out, ones, later, ints, WORLD),
                 MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Allgatherv, Iallgatherv, in, 1, MPI_INT, out, ones, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
    EXPECT_ERROR(RUN(Alltoallw, Ialltoallw, in, ones, places, none, out, ones, places, none, WORLD),
                 MPI_ERR_TYPE);
    EXPECT_ERROR(RUN(Reduce_scatter, Ireduce_scatter, NULL, out, ones, MPI_INT, MPI_SUM, WORLD),
                 MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Neighbor_allgather, Ineighbor_allgather, in, 1, MPI_INT, out, 1, MPI_INT, WORLD),
                 MPI_ERR_TOPOLOGY);
    if (world_rank == 1)
        EXPECT_ERROR(RUN(Reduce, Ireduce, MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_BUFFER);
}

static void aliased_buffers(enum form form) {
    EXPECT_ERROR(RUN(Allreduce, Iallreduce, in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Scan, Iscan, in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Reduce_scatter_block, Ireduce_scatter_block, in, in, 1, MPI_INT, MPI_SUM, WORLD),
                 MPI_ERR_BUFFER);
    EXPECT_ERROR(RUN(Allgather, Iallgather, in + world_rank, 1, MPI_INT, in, 1, MPI_INT, WORLD),
                 MPI_ERR_BUFFER);
    expect_text_in(RUN(Alltoall, Ialltoall, in, 1, MPI_INT, in, 1, MPI_INT, WORLD), "use MPI_IN_PLACE");
    if (world_rank == 0) {
        EXPECT_ERROR(RUN(Reduce, Ireduce, in, in, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_BUFFER);
        EXPECT_ERROR(RUN(Gather, Igather, in, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    }
    /* Neither empty buffers nor insignificant ones overlap. */
    EXPECT_EQ(RUN(Allreduce, Iallreduce, in, in, 0, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    EXPECT_EQ(RUN(Reduce, Ireduce, world_rank ? in : MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, 0, WORLD),
              MPI_SUCCESS);
}

/* Rank 0 gives `first` items, and the others `rest`. */
static void mismatched_sizes(MPI_Comm comm, enum form form, int first, int rest) {
    int count = world_rank ? rest : first, wanted = first > rest ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME;
    out[count] = -1;
    int error = RUN(Bcast, Ibcast, out, count, MPI_INT, 0, comm);
    EXPECT_ERROR(error, world_rank ? wanted : MPI_SUCCESS);
    if (error) expect_text_in(error, "bytes from rank 0 of");
    EXPECT_EQ(out[count], -1);
    EXPECT(RUN(Allreduce, Iallreduce, in, out, count, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
    EXPECT_EQ(out[count], -1);
    EXPECT_ERROR(RUN(Scatter, Iscatter, in, count, MPI_INT, out, count, MPI_INT, 0, comm),
                 world_rank ? wanted : MPI_SUCCESS);
    EXPECT_EQ(out[count], -1);
    out[count * world_size] = -1;
    EXPECT_EQ(RUN(Gather, Igather, in, count, MPI_INT, out, count, MPI_INT, 0, comm) != MPI_SUCCESS,
              world_rank == 0);
    EXPECT(RUN(Allgather, Iallgather, in, count, MPI_INT, out, count, MPI_INT, comm) != MPI_SUCCESS);
    EXPECT(RUN(Alltoall, Ialltoall, in, count, MPI_INT, out, count, MPI_INT, comm) != MPI_SUCCESS);
    EXPECT_EQ(out[count * world_size], -1);
    expect_usable(comm);
}

/* As in point-to-point messages, a block of a v form may be shorter than its room, but not longer. */
static void varied_blocks(void) {
    int twos[] = {2, 2, 2, 2}, places[] = {0, 2, 4, 6};
    EXPECT_EQ(MPI_Gatherv(in, 1, MPI_INT, out, twos, places, MPI_INT, 0, WORLD), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Gatherv(in, 3, MPI_INT, out, twos, places, MPI_INT, 0, WORLD),
                 world_rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
}

static void different_collectives(MPI_Comm comm) {
    int error = world_rank ? MPI_Barrier(comm) : MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comm);
    EXPECT_ERROR(error, MPI_ERR_NOT_SAME);
    expect_text_in(error, world_rank ? "another collective (allreduce)" : "another collective (barrier)");
    expect_usable(comm);
}

static void hints(MPI_Comm comm) {
    MPI_Info info, used;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_allreduce", "butterfly");
    EXPECT_EQ(MPI_Comm_set_info(comm, info), MPI_SUCCESS);
    MPI_Info_set(info, "weft_allreduce", "bruck");
    int error = MPI_Comm_set_info(comm, info);
    EXPECT_ERROR(error, MPI_ERR_INFO_VALUE);
    expect_text_in(error, "the algorithms of allreduce are auto, shared, simple, butterfly, halving");
    EXPECT_ERROR(MPI_Allreduce_init(in, out, 1, MPI_INT, MPI_SUM, comm, info, &request), MPI_ERR_INFO_VALUE);

    char value[32] = "";
    int found, length = sizeof value;
    MPI_Comm_get_info(comm, &used);
    MPI_Info_get_string(used, "weft_allreduce", &length, value, &found);
    EXPECT_TEXT(value, "butterfly");
    MPI_Info_get_string(used, "weft_bcast", &length, value, &found);
    EXPECT(!found);
    MPI_Info_free(&used);
    MPI_Info_free(&info);
}

int main(void) {
    start_job();
    return_errors();
    for (enum form form = BLOCKING; form < FORMS; form++) {
        bad_arguments(form);
        aliased_buffers(form);
        static const int counts[][2] = {{1, 10}, {10, 1}, {0, 3}, {10, 200}, {300, 200}};
        for (int i = 0; i < 2 * COUNT_OF(counts); i++) {
            MPI_Comm comm;
            MPI_Comm_dup(WORLD, &comm);
            if (i % 2) force_algorithms(comm, 2);
            mismatched_sizes(comm, form, counts[i / 2][0], counts[i / 2][1]);
            MPI_Comm_free(&comm);
        }
    }
    varied_blocks();
    different_collectives(WORLD);
    hints(MPI_COMM_SELF);
    return MPI_Finalize();
}
