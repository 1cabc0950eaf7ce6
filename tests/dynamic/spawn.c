// run: -n 2
// sanitizers: thread
#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#include "dynamic/family.h"

static char *awkward_arguments[] = {"arguments", ":", "", "-n", "a b", "$HOME;'\"*", "--", NULL};

static MPI_Info info_with(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* ---- Several programs, with arguments and keys ---- */

static void test_multiple(void) {
    char folder[PATH_MAX];
    EXPECT(realpath(own_program, folder));
    *strrchr(folder, '/') = '\0';
    MPI_Info infos[] = {info_with("path", folder), info_with("wdir", "/")};
    MPI_Info_set(infos[1], "host", "localhost");
    int codes[3] = {-1, -1, -1}, root = world_size - 1;
    MPI_Comm children;
    if (world_rank == root)
        MPI_Comm_spawn_multiple(2, (char *[]){basename(own_program), own_program},
                                (char **[]){awkward_arguments, (char *[]){"folder", NULL}}, (int[]){2, 1},
                                infos, root, WORLD, &children, codes);
    else
        MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, root, WORLD, &children, codes);
    for (int i = 0; i < 3; i++) EXPECT_EQ(codes[i], MPI_SUCCESS);
    MPI_Bcast(&world_size, 1, MPI_INT, world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
    expect_working_when_merged(children, 0, world_size + 3);
    MPI_Comm_disconnect(&children);
    for (int i = 0; i < 2; i++) MPI_Info_free(&infos[i]);
}

static void be_one_of_multiple(int argc, char **argv) {
    int *app, found, parents, length;
    char text[PATH_MAX];
    MPI_Comm parent = parent_comm();
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &app, &found);
    EXPECT(found && *app == world_rank / 2 && parent_comm() == parent);
    if (*app == 1) EXPECT_TEXT(getcwd(text, sizeof text), "/");
    if (*app == 0) EXPECT_EQ(argc, COUNT_OF(awkward_arguments));
    for (int i = 1; *app == 0 && i < argc; i++) EXPECT_TEXT(argv[i], awkward_arguments[i - 1]);
    MPI_Comm_get_name(parent, text, &length);
    EXPECT_TEXT(text, "MPI_COMM_PARENT");
    MPI_Bcast(&parents, 1, MPI_INT, 0, parent);
    int *universe;
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
    EXPECT(!found || *universe >= parents + 3);
    expect_working_when_merged(parent, 1, parents + 3);
    MPI_Comm_disconnect(&parent);
    EXPECT(parent_comm() == MPI_COMM_NULL);
}

/* ---- Two jobs that know only their parent ---- */

static void meet_cousins(MPI_Comm local, MPI_Comm bridge, int remote_leader, int high) {
    MPI_Comm inter;
    int size, remote_size;
    MPI_Intercomm_create(local, 0, bridge, remote_leader, 7, &inter);
    MPI_Comm_size(inter, &size);
    MPI_Comm_remote_size(inter, &remote_size);
    EXPECT_EQ(high ? size : remote_size, 2);
    expect_working_when_merged(inter, high, size + remote_size);
    MPI_Comm_free(&inter);
}

/* Only rank 0 knows the second job, and nothing is disconnected, so MPI_Finalize spans all three. */
static void test_cousins(void) {
    MPI_Comm first = spawn_role("first", 2, WORLD), with_first, second = MPI_COMM_NULL;
    MPI_Intercomm_merge(first, 0, &with_first);
    if (world_rank == 0) second = spawn_role("second", 2, MPI_COMM_SELF);
    meet_cousins(with_first, second, 0, 0);
    MPI_Comm_free(&with_first);
}

static void be_first_cousin(void) {
    MPI_Comm with_parents;
    MPI_Intercomm_merge(parent_comm(), 1, &with_parents);
    meet_cousins(with_parents, MPI_COMM_NULL, 0, 0);
    MPI_Comm_free(&with_parents);
}

/* ---- Many jobs, one after the other ---- */

static int open_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

/* Enough messages for both sides to lend a ring, which must come back when the job has gone. */
static void play(MPI_Comm other) {
    for (int i = 0, got; i < 50; i++) {
        MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        EXPECT_EQ(got, i);
    }
    MPI_Comm_disconnect(&other);
}

static void *employ_workers(void *comm) {
    for (int i = 0; i < 12; i++) play(spawn_role("worker", 1, *(MPI_Comm *)comm));
    return NULL;
}

static void test_many_workers(void) {
    pthread_t threads[2];
    MPI_Comm selves[2];
    int before = open_descriptors();
    for (int i = 0; i < 2; i++) MPI_Comm_dup(MPI_COMM_SELF, &selves[i]);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, employ_workers, &selves[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_free(&selves[i]);
    /* Workers are let go of at the first meeting after they have exited, whenever that is. */
    for (int tries = 0; open_descriptors() > before + 4; tries++) {
        EXPECT(tries < 100);
        play(spawn_role("worker", 1, MPI_COMM_SELF));
    }
}

/* ---- Failures ---- */

static void expect_refusal(const char *program, const char *key, const char *value, const char *mention) {
    MPI_Info info = info_with(key, value);
    MPI_Comm children = WORLD;
    int codes[2] = {0}, length;
    char text[MPI_MAX_ERROR_STRING];
    int code = MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, info, 0, WORLD, &children, codes);
    MPI_Error_string(code, text, &length);
    EXPECT(class_of(code) == MPI_ERR_SPAWN && class_of(codes[1]) == MPI_ERR_SPAWN &&
           children == MPI_COMM_NULL);
    EXPECT_TEXT(strstr(text, mention) ? mention : text, mention);
    MPI_Info_free(&info);
}

static void test_refusals(void) {
    MPI_Comm comm = WORLD;
    return_errors();
    expect_refusal("no-such-program", "path", "/:/tmp", "no-such-program");
    expect_refusal(own_program, "wdir", "/no/such/folder", "/no/such/folder");
    expect_refusal("true", "unknown", "key", "MPI_Init");
    EXPECT_ERROR(MPI_Comm_disconnect(&comm), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Comm_spawn(own_program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm,
                                MPI_ERRCODES_IGNORE),
                 MPI_ERR_ARG);
}

int main(int argc, char **argv) {
    own_program = argv[0];
    start_job_with(MPI_THREAD_MULTIPLE);
    if (argc == 1) {
        EXPECT(parent_comm() == MPI_COMM_NULL);
        test_multiple();
        if (world_rank == 0) test_many_workers();
        test_cousins();
        test_refusals();
    } else if (strcmp(argv[1], "worker") == 0) {
        play(parent_comm());
    } else if (strcmp(argv[1], "first") == 0) {
        be_first_cousin();
    } else if (strcmp(argv[1], "second") == 0) {
        meet_cousins(WORLD, parent_comm(), 0, 1);
    } else {
        be_one_of_multiple(argc, argv);
    }
    return MPI_Finalize();
}
