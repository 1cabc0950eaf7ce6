/* An MPI program for other launchers to start. Its argument names what it does. */
// sanitizers: none, since only Python tests run it
#include <unistd.h>

#include "support/job.h"
#include "support/network.h"

static int attribute(int key) {
    int *value, is_set;
    MPI_Comm_get_attr(WORLD, key, &value, &is_set);
    return is_set ? *value : -1;
}

static int has_loaded(const char *library) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int is_found = 0;
    for (char line[1024]; fgets(line, sizeof line, maps);) is_found |= strstr(line, library) != NULL;
    fclose(maps);
    return is_found;
}

/* Every pair exchanges a message that is too large to be sent eagerly. */
static void exchange_all(MPI_Comm comm) {
    enum { COUNT = 40000 };
    int rank, size, *out = allocate(COUNT, sizeof(int)), *in = allocate(COUNT, sizeof(int));
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int i = 0; i < COUNT; i++) out[i] = rank + i;
    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size;
        MPI_Sendrecv(out, COUNT, MPI_INT, (rank + step) % size, 0, in, COUNT, MPI_INT, from, 0, comm,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++) EXPECT_EQ(in[i], from + i);
    }
    free(out);
    free(in);
}

static void describe(void) {
    MPI_Comm node;
    int leader = world_rank;
    exchange_all(WORLD);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Bcast(&leader, 1, MPI_INT, 0, node);
    MPI_Comm_free(&node);
    printf("rank=%d size=%d leader=%d app=%d universe=%d network=%d pmix=%d\n", world_rank, world_size,
           leader, attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE), listens_on_network(),
           has_loaded("/libpmix."));
}

static void use_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "worker", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    exchange_all(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

/* Says so once all have exchanged messages, and then goes on in that way or computes. */
static void run_for_ever(int is_busy) {
    exchange_all(WORLD);
    MPI_Barrier(WORLD);
    if (world_rank == 0) puts("running");
    for (;;) is_busy ? exchange_all(WORLD) : (void)pause();
}

/* The same, but it ends well when rank 0 has read a line. */
static void run_until_told(void) {
    exchange_all(WORLD);
    MPI_Barrier(WORLD);
    if (world_rank == 0) EXPECT(puts("running") != EOF && getchar() == '\n');
    exchange_all(WORLD);
}

int main(int argc, char **argv) {
    const char *deed = argc > 1 ? argv[1] : "describe";
    if (strcmp(deed, "sessions") == 0) use_session();
    start_job();
    if (strcmp(deed, "describe") == 0) describe();
    if (strcmp(deed, "busy") == 0 || strcmp(deed, "idle") == 0) run_for_ever(*deed == 'b');
    if (strcmp(deed, "wait") == 0) run_until_told();
    if (strcmp(deed, "deadlock") == 0)
        MPI_Recv(NULL, 0, MPI_INT, (world_rank + 1) % world_size, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    if (strcmp(deed, "sessions") == 0) use_session();
    if (strcmp(deed, "vanish") == 0) _exit(0);
    return 0;
}
