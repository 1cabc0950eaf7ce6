/* Programs that each lose their time in one way. They sleep in place of working, so that they need no cores.
 */
// sanitizers: none, since only Python tests run it
#include "support/scenario.h"

static double value;

static void alternating(void) {
    for (int step = 0; step < 4 * world_size; step++) {
        nap(step % world_size == world_rank ? 20 : 2);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, WORLD); /* uneven sum */
    }
}

static void uneven_halo(void) {
    for (int step = 0; step < 16; step++) {
        nap((step + world_rank) % 2 ? 20 : 2);
        MPI_Sendrecv_replace(&value, 1, MPI_DOUBLE, 1 - world_rank, 0, 1 - world_rank, 0, WORLD,
                             MPI_STATUS_IGNORE);
    }
}

/* The barrier has more of the waiting than the receive that causes it. */
static void late_sender(void) {
    MPI_Request request;
    for (int step = 0; step < 10; step++) {
        if (world_rank == 2) nap(25);
        if (world_rank == 2) MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, WORLD); /* late send */
        if (world_rank == 1) MPI_Irecv(&value, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, &request);
        if (world_rank == 1) MPI_Wait(&request, MPI_STATUS_IGNORE); /* early wait */
        if (world_rank == 1) nap(2);
        MPI_Barrier(WORLD);
    }
}

static void late_receiver(void) {
    for (int step = 0; step < 10; step++) {
        if (world_rank == 0) MPI_Ssend(&value, 1, MPI_DOUBLE, 1, 0, WORLD); /* early send */
        if (world_rank == 1) nap(20);
        if (world_rank == 1) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void chain(void) {
    for (int step = 0; step < 5; step++) {
        if (world_rank > 0)
            MPI_Recv(&value, 1, MPI_DOUBLE, world_rank - 1, 0, WORLD, MPI_STATUS_IGNORE); /* turn */
        nap(15);
        if (world_rank + 1 < world_size) MPI_Send(&value, 1, MPI_DOUBLE, world_rank + 1, 0, WORLD);
        MPI_Barrier(WORLD);
    }
}

static void tiny_messages(void) {
    for (int i = 0; i < 200000; i++) {
        if (world_rank % 2 == 0) MPI_Send(&value, 1, MPI_DOUBLE, world_rank + 1, 0, WORLD); /* tiny */
        if (world_rank % 2) MPI_Recv(&value, 1, MPI_DOUBLE, world_rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* Each rank sends the next one messages whose tags and sizes tell them apart. */
static void ring(void) {
    static char out[3000], in[3][3000];
    MPI_Comm comm;
    MPI_Request requests[3];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "\"</script>\\ \xff\xc3\xa9");
    for (int i = 0; i < 3; i++) MPI_Irecv(in[i], 3000, MPI_CHAR, MPI_ANY_SOURCE, i / 2, comm, &requests[i]);
    for (int i = 0; i < 3; i++)
        MPI_Send(out, 1000 + i, MPI_CHAR, (world_rank + 1) % world_size, i / 2, comm); /* ring */
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {
        SCENARIO(alternating), SCENARIO(uneven_halo),   SCENARIO(late_sender), SCENARIO(late_receiver),
        SCENARIO(chain),       SCENARIO(tiny_messages), SCENARIO(ring)};
    return run_scenario(all, COUNT_OF(all), argc, argv);
}
