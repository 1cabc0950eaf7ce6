/* How costs grow with what is pending, and with the size of the job.
 *
 *     mpiexec -n 2 scaling queues      an operation among 1,000 and 10,000 others
 *     mpiexec -n RANKS scaling idle    two ranks' latency while the rest wait for a message
 *     mpiexec -n RANKS scaling memory  shared memory after all ranks have talked, in MiB; for Weft only */
#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "timing.h"

enum { FEW = 1000, MANY = 10 * FEW };

static int pending, values[MANY];
static MPI_Request requests[MANY];
static MPI_Comm comms[MANY];

/* What tells the pending operations apart. */
static enum { BY_TAG, BY_TAG_FROM_ANY, BY_COMMUNICATOR } key;

static int tag_of(int i) { return key == BY_COMMUNICATOR ? 0 : i; }
static MPI_Comm comm_of(int i) { return key == BY_COMMUNICATOR ? comms[i] : team; }
static int sender(void) { return key == BY_TAG_FROM_ANY ? MPI_ANY_SOURCE : 0; }

static void check_values(void) {
    for (int i = 0; rank == 1 && i < pending; values[i++] = -1)
        require(values[i] == i, "each message matches");
}

/* In both of these, each match is with the newest of those that wait. */
static void match_posted(void) {
    for (int i = 0; rank == 1 && i < pending; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, sender(), tag_of(i), comm_of(i), &requests[i]);
    MPI_Barrier(team);
    for (int i = pending; rank == 0 && i--;) MPI_Send(&i, 1, MPI_INT, 1, tag_of(i), comm_of(i));
    if (rank == 1) MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE);
    check_values();
}

static void match_unexpected(void) {
    for (int i = 0; rank == 0 && i < pending; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, 1, tag_of(i), comm_of(i), &requests[i]);
    }
    for (int i = pending; rank == 1 && i--;)
        MPI_Recv(&values[i], 1, MPI_INT, sender(), tag_of(i), comm_of(i), MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE);
    check_values();
    MPI_Barrier(team);
}

static void match_synchronous(void) {
    for (int i = 0; rank == 0 && i < pending; i++) {
        values[i] = i;
        MPI_Issend(&values[i], 1, MPI_INT, 1, i, team, &requests[i]);
    }
    for (int i = pending; rank == 1 && i--;) MPI_Recv(&values[i], 1, MPI_INT, 0, i, team, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE);
    check_values();
}

static void create_communicators(void) {
    for (int i = 0; i < pending; i++) MPI_Comm_dup(team, &comms[i]);
}

static void free_communicators(void) {
    for (int i = 0; i < pending; i++) MPI_Comm_free(&comms[i]);
}

static void create_and_free(void) {
    create_communicators();
    free_communicators();
}

static void time_growth(const char *what, void (*step)(void)) {
    for (pending = FEW; pending <= MANY; pending *= 10) {
        char name[64];
        snprintf(name, sizeof name, "%s_%d", what, pending);
        if (key == BY_COMMUNICATOR) create_communicators();
        measure(name, step, pending);
        if (key == BY_COMMUNICATOR) free_communicators();
    }
}

static void time_queues(void) {
    require(size == 2, "there are two ranks");
    time_growth("posted", match_posted);
    time_growth("unexpected", match_unexpected);
    time_growth("synchronous", match_synchronous);
    time_growth("communicators", create_and_free);
    key = BY_TAG_FROM_ANY;
    time_growth("posted_any_source", match_posted);
    time_growth("unexpected_any_source", match_unexpected);
    key = BY_COMMUNICATOR;
    time_growth("posted_communicators", match_posted);
    time_growth("unexpected_communicators", match_unexpected);
}

static void bounce(void) { ping_pong(&rank, values, 1, MPI_INT, MPI_COMM_WORLD); }

static void time_beside_idle(void) {
    require(size >= 2, "there are at least two ranks");
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2 ? 0 : MPI_UNDEFINED, rank, &team);
    if (rank >= 2) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    char name[64];
    snprintf(name, sizeof name, "latency_beside_%d_idle", size - 2);
    usleep(50000); /* for the others to settle */
    measure(name, bounce, 2);
    require(values[0] == !rank, name);
    for (int other = 2; rank == 0 && other < size; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 1, MPI_COMM_WORLD);
    MPI_Comm_free(&team);
}

/* The pages in use in the anonymous files that this process has open. */
static double shared_mebibytes(void) {
    DIR *folder = opendir("/proc/self/fd");
    require(folder != NULL, "/proc is mounted");
    double bytes = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        char link[8] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1) > 0 &&
            strcmp(link, "/memfd:") == 0 && fstatat(dirfd(folder), entry->d_name, &file, 0) == 0)
            bytes += 512.0 * (double)file.st_blocks;
    }
    closedir(folder);
    require(bytes > 0, "the library keeps its shared memory open");
    return bytes / MIB;
}

/* Every pair talks, by messages of a small and a middling size and by a collective. */
static void measure_memory(void) {
    enum { MOST = 1024 };
    int *out = allocate(sizeof(int) * MOST * size), *in = allocate(sizeof(int) * MOST * size);
    MPI_Request *all = allocate(sizeof(MPI_Request) * 2 * size);
    for (int i = 0; i < MOST * size; i++) out[i] = rank;
    for (int count = 1; count <= MOST; count *= MOST) {
        for (int other = 0; other < size; other++) {
            MPI_Irecv(in + other * count, count, MPI_INT, other, 0, team, &all[other]);
            MPI_Isend(out, count, MPI_INT, other, 0, team, &all[size + other]);
        }
        MPI_Waitall(2 * size, all, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count * size; in[i++] = -1) require(in[i] == i / count, "messages arrive");
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, team);
        for (int i = 0; i < count * size; in[i++] = -1) require(in[i] == i / count, "MPI_Alltoall is right");
    }
    MPI_Barrier(team);
    if (rank == 0) printf("shared_MiB_%d_ranks\t%.2f\n", size, shared_mebibytes());
    free(out);
    free(in);
    free(all);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_SINGLE);
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "queues") == 0)
        time_queues();
    else if (strcmp(mode, "idle") == 0)
        time_beside_idle();
    else if (strcmp(mode, "memory") == 0)
        measure_memory();
    else
        require(false, "the argument is queues, idle or memory");
    return MPI_Finalize();
}
