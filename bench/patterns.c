/* MPI as applications use it: halo exchanges, the v forms, scans, and short-lived objects.
 *
 *     mpiexec -n RANKS patterns [crowd]
 *
 * The "crowd" cases are meant for more ranks than cores. */
#include "timing.h"

enum { FACES = 6, LONGEST = 512 * KIB };

static double *mine, *result;
static int count, left, right, *counts, *places;
static MPI_Comm ring;
static MPI_Request held[2 * FACES];

/* A solver writes its faces anew for each exchange, and reads what has come. */
static void refill(int blocks) {
    for (int i = 0; i < blocks * count; i++) mine[i] = rank + 1;
}

static void consume(int blocks) {
    double sum = 0;
    for (int i = 0; i < blocks * count; i += 8) sum += result[i];
    require(sum > 0, "data has come");
}

static void halo(void) {
    MPI_Request requests[2 * FACES];
    for (int i = 0; i < FACES; i++)
        MPI_Irecv(result + i * count, count, MPI_DOUBLE, i % 2 ? right : left, i, team, &requests[i]);
    refill(FACES);
    for (int i = 0; i < FACES; i++)
        MPI_Isend(mine + i * count, count, MPI_DOUBLE, i % 2 ? left : right, i, team, &requests[FACES + i]);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    consume(FACES);
}

static void neighbours(void) {
    refill(FACES);
    MPI_Neighbor_alltoall(mine, count, MPI_DOUBLE, result, count, MPI_DOUBLE, ring);
    consume(FACES);
}

static int held_count;

static void persistent(void) {
    refill(FACES);
    MPI_Startall(held_count, held);
    MPI_Waitall(held_count, held, MPI_STATUSES_IGNORE);
    consume(FACES);
}

static void to_self(void) {
    MPI_Sendrecv(mine, count, MPI_DOUBLE, rank, 0, result, count, MPI_DOUBLE, rank, 0, team,
                 MPI_STATUS_IGNORE);
}

static void alltoallv(void) {
    refill(size);
    MPI_Alltoallv(mine, counts, places, MPI_DOUBLE, result, counts, places, MPI_DOUBLE, team);
}

static void allgatherv(void) {
    MPI_Allgatherv(mine, count, MPI_DOUBLE, result, counts, places, MPI_DOUBLE, team);
}
static void scan(void) { MPI_Scan(mine, result, count, MPI_DOUBLE, MPI_SUM, team); }

static void short_lived_communicator(void) {
    MPI_Comm comm;
    MPI_Comm_split(team, 0, rank, &comm);
    for (int i = 0; i < 20; i++) MPI_Allreduce(mine, result, count, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Comm_free(&comm);
}

static void short_lived_window(void) {
    MPI_Win win;
    MPI_Win_create(result, LONGEST, 1, MPI_INFO_NULL, team, &win);
    MPI_Win_free(&win);
}

static void set_blocks(int bytes) {
    count = bytes / (int)sizeof(double);
    for (int i = 0; i < size; i++) counts[i] = count, places[i] = i * count;
    refill(FACES > size ? FACES : size);
    memset(result, 0, bytes);
}

/* Every rank gives its number plus 1, and the first block of the result must be `expected`. */
static void time_case(const char *name, void (*step)(void), int bytes, int expected) {
    set_blocks(bytes);
    measure(name, step, 1);
    for (int i = 0; i < count; i++) require(result[i] == expected, name);
}

static void time_persistent(const char *name, int bytes) {
    time_case(name, persistent, bytes, left + 1);
    while (held_count > 0) MPI_Request_free(&held[--held_count]);
}

/* One exchange, written in four ways. */
static void time_halos(int bytes) {
    int sources[FACES], destinations[FACES];
    for (int i = 0; i < FACES; i++) sources[i] = i % 2 ? right : left, destinations[i] = i % 2 ? left : right;
    MPI_Dist_graph_create_adjacent(team, FACES, sources, MPI_UNWEIGHTED, FACES, destinations, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &ring);
    time_case("halo_2KiB", halo, bytes, left + 1);
    time_case("halo_2KiB_neighbours", neighbours, bytes, left + 1);
    for (int i = 0; i < FACES; i++)
        MPI_Recv_init(result + i * count, count, MPI_DOUBLE, sources[i], i, team, &held[held_count++]);
    for (int i = 0; i < FACES; i++)
        MPI_Send_init(mine + i * count, count, MPI_DOUBLE, destinations[i], i, team, &held[held_count++]);
    time_persistent("halo_2KiB_persistent", bytes);
#if MPI_VERSION >= 4
    MPI_Neighbor_alltoall_init(mine, count, MPI_DOUBLE, result, count, MPI_DOUBLE, ring, MPI_INFO_NULL,
                               &held[held_count++]);
    time_persistent("halo_2KiB_persistent_neighbours", bytes);
#endif
    MPI_Comm_free(&ring);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_SINGLE);
    require(size > 1, "there are at least two ranks");
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    mine = allocate((size_t)(FACES + size) * LONGEST), result = allocate((size_t)(FACES + size) * LONGEST);
    counts = allocate(size * sizeof *counts), places = allocate(size * sizeof *places);
    if (argc > 1 && strcmp(argv[1], "crowd") == 0) {
        time_case("crowd_halo_24KiB", halo, 24 * KIB, left + 1);
        time_case("crowd_alltoallv_48KiB", alltoallv, 48 * KIB, 1);
        time_case("crowd_scan_512KiB", scan, 512 * KIB, (rank + 1) * (rank + 2) / 2);
    } else {
        time_halos(2 * KIB);
        time_case("halo_40KiB", halo, 40 * KIB, left + 1);
        time_case("halo_400KiB", halo, 400 * KIB, left + 1);
        time_case("self_32KiB", to_self, 32 * KIB, rank + 1);
        time_case("alltoallv_256B", alltoallv, 256, 1);
        time_case("alltoallv_512KiB", alltoallv, 512 * KIB, 1);
        time_case("allgatherv_200KiB", allgatherv, 200 * KIB, 1);
        time_case("scan_256KiB", scan, 256 * KIB, (rank + 1) * (rank + 2) / 2);
        time_case("short_lived_communicator", short_lived_communicator, 32, size * (size + 1) / 2);
        measure("short_lived_window", short_lived_window, 1);
    }
    free(mine), free(result), free(counts), free(places);
    return MPI_Finalize();
}
