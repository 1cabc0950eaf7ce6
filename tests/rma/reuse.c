/* Under a limit on file sizes, the shared memory of freed windows is used again, and comes back zeroed. */
// run: -n 3
#include <sys/resource.h>

#include "support/random.h"
#include "windows.h"

enum { KIB = 1024, LIMIT = 32 * KIB * KIB, PLACES = 12, STEPS = 500, SESSIONS = 100, STRIDE = 4 * KIB };

static struct live {
    MPI_Win win;
    char *base;
    int bytes;
} windows[PLACES];

static void free_window(int place) {
    struct live *live = &windows[place];
    for (int at = 0; at < live->bytes; at += STRIDE)
        EXPECT_EQ(live->base[at], 1 + place + PLACES * world_rank);
    MPI_Win_free(&live->win);
    live->bytes = 0;
}

/* Half of the places have windows of one rank each, so that all ranks create and destroy regions at once. */
static void test_churn(void) {
    struct random common = {1}, own = {2 + (uint64_t)world_rank};
    for (int step = 0; step < STEPS; step++) {
        int place = random_in(&common, 0, PLACES - 1);
        struct live *live = &windows[place];
        if (live->bytes) free_window(place);
        live->bytes = random_in(&own, 1, KIB << random_in(&common, 0, 9));
        EXPECT_ERROR(MPI_Win_allocate(live->bytes, 1, MPI_INFO_NULL, place % 2 ? WORLD : MPI_COMM_SELF,
                                      &live->base, &live->win),
                     MPI_SUCCESS);
        for (int at = 0; at < live->bytes; at += STRIDE) {
            EXPECT_EQ(live->base[at], 0);
            live->base[at] = (char)(1 + place + PLACES * world_rank);
        }
    }
    for (int place = 0; place < PLACES; place++) free_window(place);
}

/* The largest window that there is room for, in MiB. Those that are refused leave nothing behind. */
static int largest_window(void) {
    MPI_Barrier(WORLD);
    for (int size = LIMIT / KIB / KIB;; size--) {
        char *base, text[MPI_MAX_ERROR_STRING];
        MPI_Win win;
        int length,
            error = MPI_Win_allocate(world_rank ? 0 : size * KIB * KIB, 1, MPI_INFO_NULL, WORLD, &base, &win);
        if (!error) MPI_Win_free(&win);
        if (!error) return size;
        EXPECT_EQ(error, MPI_ERR_NO_MEM);
        MPI_Error_string(error, text, &length);
        if (world_rank == 0) EXPECT(strstr(text, "ulimit -f"));
    }
}

/* Each time that MPI starts, a window over the program's own memory needs a region for the whole process. */
static void test_sessions(void) {
    for (int round = 0; round < SESSIONS; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Win win;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "reuse", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Win_create(&round, sizeof round, 1, MPI_INFO_NULL, comm, &win);
        MPI_Win_free(&win);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
}

int main(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = LIMIT;
    EXPECT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    test_sessions();
    start_job();
    return_errors();
    for (int i = 0; i < 100; i++) MPI_Barrier(WORLD); /* its shared buffer stays */
    int before = largest_window();
    test_churn();
    EXPECT_EQ(largest_window(), before);
    return MPI_Finalize();
}
