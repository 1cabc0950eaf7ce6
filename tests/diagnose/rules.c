/* Programs that break a rule which only --check enforces, and ones that come close without breaking any. */
// sanitizers: none, since only Python tests run it
#include "support/scenario.h"

static int data[64];

static int other(void) { return 1 - world_rank; }

/* ---- Messages ---- */

static void int_as_float(void) {
    int count = (int)scenario_number;
    void *values = allocate(count, 4);
    if (world_rank == 0) MPI_Send(values, count, MPI_INT, 1, 3, WORLD);
    if (world_rank == 1) MPI_Recv(values, count, MPI_FLOAT, 0, 3, WORLD, MPI_STATUS_IGNORE); /* as float */
    free(values);
}

/* By then sends are buffered again, and the message comes before its receive. */
static void late_mismatch(void) {
    for (int i = 0; i <= 200; i++) {
        if (world_rank == 0) MPI_Send(data, 1, MPI_INT, 1, 3, WORLD);
        if (i == 200) MPI_Barrier(WORLD);
        if (world_rank == 1) MPI_Recv(data, 1, i < 200 ? MPI_INT : MPI_FLOAT, 0, 3, WORLD, MPI_STATUS_IGNORE);
    }
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void swapped_fields(void) {
    MPI_Request request;
    if (world_rank == 1)
        MPI_Irecv(data, 2, pair_of(MPI_DOUBLE, MPI_INT), 0, 0, WORLD, &request); /* swapped */
    MPI_Barrier(WORLD);
    if (world_rank == 0) MPI_Send(data, 2, pair_of(MPI_INT, MPI_DOUBLE), 1, 0, WORLD);
    if (world_rank == 1) MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void changed_buffer(void) {
    MPI_Request request;
    int in[64];
    if (scenario_number) {
        MPI_Send_init(data, 64, MPI_INT, other(), 0, WORLD, &request);
        MPI_Start(&request);
    } else {
        MPI_Isend(data, 64, MPI_INT, other(), 0, WORLD, &request); /* in flight */
    }
    data[63] += world_rank;
    MPI_Recv(in, 64, MPI_INT, other(), 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (scenario_number) MPI_Request_free(&request);
}

static void overlapping_receives(void) {
    MPI_Request requests[2];
    MPI_Irecv(data, 10, MPI_INT, 0, 0, WORLD, &requests[0]); /* first receive */
    if (scenario_number) MPI_Recv(data + 9, 10, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(data + 9, 10, MPI_INT, 0, 1, WORLD, &requests[1]);
}

static void other_sends(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype type = world_rank ? MPI_FLOAT : MPI_INT;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (world_rank == 1 && scenario_number < 2) MPI_Recv(data, 4, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (scenario_number == 0) MPI_Bsend(data, 4, type, 1, 0, WORLD);
    if (scenario_number == 1) MPI_Bsend_init(data, 4, type, 1, 0, WORLD, &request);
    if (scenario_number == 2)
        MPI_Sendrecv_replace(data, 4, type, other(), 0, other(), 0, WORLD, MPI_STATUS_IGNORE);
    if (scenario_number == 3 && world_rank == 0)
        MPI_Psend_init(data, 1, 4, type, 1, 0, WORLD, MPI_INFO_NULL, &request);
    if (scenario_number == 3 && world_rank == 1)
        MPI_Precv_init(data, 2, 2, type, 0, 0, WORLD, MPI_INFO_NULL, &request);
    if (request != MPI_REQUEST_NULL) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

/* ---- Collectives ---- */

static void mixed_collectives(void) {
    if (world_rank == 0) MPI_Bcast(data, 1, MPI_INT, 0, WORLD);                 /* bcast */
    if (world_rank != 0) MPI_Reduce(data, NULL, 1, MPI_INT, MPI_SUM, 0, WORLD); /* reduce */
}

static void different_roots(void) { MPI_Bcast(data, 1, MPI_INT, world_rank, WORLD); }

static void different_operations(void) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, data, 1, MPI_INT, world_rank == 3 ? MPI_MAX : MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void different_roots_in_a_loop(void) {
    for (int i = 0; i < 5000; i++) MPI_Bcast(data, 0, MPI_INT, i == scenario_number ? world_rank : 0, WORLD);
}

static void different_sizes(void) { MPI_Bcast(data, 1 + world_rank, MPI_INT, 0, WORLD); }
static void different_types(void) { MPI_Bcast(data, 2, world_rank ? MPI_INT : MPI_FLOAT, 0, WORLD); }

static MPI_Comm intercomm(void) {
    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, other(), 0, &inter);
    return inter;
}

static void varied(void) {
    int in[8], two[] = {2, 2}, places[] = {0, 2}, bytes[] = {0, 8};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT}, mixed[] = {MPI_INT, MPI_FLOAT};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm ring;
    switch (scenario_number) {
    case 0:
        MPI_Gatherv(data, 2 - world_rank, MPI_INT, in, two, places, MPI_INT, 0, WORLD); /* gatherv */
        break;
    case 1: MPI_Alltoallw(data, two, bytes, ints, in, two, bytes, world_rank ? ints : mixed, WORLD); break;
    case 2: MPI_Iscatterv(data, two, places, MPI_INT, in, 2, mixed[world_rank], 0, WORLD, &request); break;
    case 3:
        MPI_Reduce_scatter(data, in, (int[]){1 + world_rank, 2 - world_rank}, MPI_INT, MPI_SUM, WORLD);
        break;
    case 4: MPI_Allgather(data, 2, MPI_FLOAT, in, 2, MPI_INT, WORLD); break;
    case 5: MPI_Bcast(data, 1, mixed[world_rank], world_rank ? 0 : MPI_ROOT, intercomm()); break;
    case 6: MPI_Bcast(data, 1, MPI_INT, 0, intercomm()); break;
    default:
        MPI_Cart_create(WORLD, 1, two, (int[]){1}, 0, &ring);
        MPI_Neighbor_alltoallv(data, (int[]){1, 2}, places, MPI_INT, in, (int[]){1, 2}, places, MPI_INT,
                               ring);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void overlap(void) {
    int in[8];
    MPI_Datatype twice;
    MPI_Type_vector(2, 2, 1, MPI_INT, &twice);
    MPI_Type_commit(&twice);
    switch (scenario_number) {
    case 0: MPI_Allreduce(data, data + 3, 4, MPI_INT, MPI_SUM, WORLD); break;
    case 1: MPI_Allgatherv(data, 2, MPI_INT, in, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, WORLD); break;
    case 2: MPI_Sendrecv(data, 4, MPI_INT, 0, 0, data + 1, 4, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); break;
    default: MPI_Recv(in, 1, twice, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* ---- What is left at the end ---- */

static void unreceived(void) {
    MPI_Comm comm = WORLD;
    if (scenario_number) MPI_Comm_dup(WORLD, &comm);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (world_rank == 0) MPI_Bsend(data, 3, MPI_INT, 1, 8, comm);
    if (world_rank == 1) MPI_Probe(0, 8, comm, MPI_STATUS_IGNORE);
    if (scenario_number) MPI_Comm_free(&comm);
}

static void unfinished(void) {
    MPI_Request request;
    if (world_rank == 1) MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, &request); /* unfinished */
}

static void leaks(void) {
    MPI_Datatype type;
    MPI_Comm comm;
    for (int i = 0; i < 3; i++) MPI_Type_contiguous(2, MPI_INT, &type); /* leaked types */
    MPI_Comm_dup(WORLD, &comm);                                         /* leaked comm */
}

/* ---- Correct programs ---- */

static void pass(int count, MPI_Datatype sent, int room, MPI_Datatype received) {
    int in[64];
    MPI_Sendrecv(data, count, sent, other(), 0, in, room, received, other(), 0, WORLD, MPI_STATUS_IGNORE);
}

static void interleave_receives(void) {
    MPI_Datatype every_other;
    MPI_Request requests[2];
    int out[4] = {0};
    MPI_Type_vector(4, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    for (int i = 0; i < 2; i++) MPI_Irecv(data + i, 1, every_other, other(), i, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++) MPI_Send(out, 4, MPI_INT, other(), i, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&every_other);
}

static void reuse_buffers(void) {
    MPI_Request requests[2];
    MPI_Recv_init(data, 1, MPI_INT, other(), 0, WORLD, &requests[0]);
    MPI_Send_init(data + 1, 1, MPI_INT, other(), 0, WORLD, &requests[1]);
    for (data[1] = 0; data[1] < 300; data[1]++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQ(data[0], data[1]);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

static void near_misses(void) {
    MPI_Datatype mixed = pair_of(MPI_INT, MPI_DOUBLE);
    pass(2, MPI_INT, 9, MPI_INT);
    pass(1, MPI_2INT, 2, MPI_INT);
    pass(1, MPI_INT, 1, mixed);
    pass(2, MPI_INT, 8, MPI_PACKED);
    pass(8, MPI_BYTE, 1, MPI_DOUBLE);
    pass(0, MPI_INT, 1, MPI_FLOAT);
    MPI_Bcast(data, 1 + world_rank, world_rank ? MPI_INT : MPI_2INT, 0, WORLD);
    MPI_Type_free(&mixed);
    interleave_receives();
    reuse_buffers();
    for (int i = 0; i < 3000; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        i % 7 ? MPI_Barrier(WORLD) : MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* Rank 0 works while the others wait. */
static void measured(void) {
    if (world_rank == 0) nap(50);
    for (int i = 0; i < scenario_number; i++) {
        if (world_rank == 0) MPI_Send(data, 10, MPI_INT, 1, 0, WORLD);
        if (world_rank == 1) MPI_Recv(data, 10, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(MPI_IN_PLACE, data, 3, MPI_INT, MPI_SUM, WORLD);
}

/* Makes the library's tables grow, and frees all that it can. */
static void tidy(void) {
    static MPI_Datatype types[3000];
    int error_class;
    for (int i = 0; i < COUNT_OF(types); i++) MPI_Type_contiguous(2, MPI_INT, &types[i]);
    for (int i = 0; i < COUNT_OF(types); i++) MPI_Type_free(&types[i]);
    MPI_Add_error_class(&error_class);
    MPI_Add_error_string(error_class, "the mesh is torn");
    near_misses();
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {SCENARIO(int_as_float),
                                          SCENARIO(late_mismatch),
                                          SCENARIO(swapped_fields),
                                          SCENARIO(changed_buffer),
                                          SCENARIO(overlapping_receives),
                                          SCENARIO(mixed_collectives),
                                          SCENARIO(different_roots),
                                          SCENARIO(different_operations),
                                          SCENARIO(different_roots_in_a_loop),
                                          SCENARIO(different_sizes),
                                          SCENARIO(different_types),
                                          SCENARIO(varied),
                                          SCENARIO(overlap),
                                          SCENARIO(other_sends),
                                          SCENARIO(unreceived),
                                          SCENARIO(unfinished),
                                          SCENARIO(leaks),
                                          SCENARIO(near_misses),
                                          SCENARIO(measured),
                                          SCENARIO(tidy)};
    return run_scenario(all, COUNT_OF(all), argc, argv);
}
