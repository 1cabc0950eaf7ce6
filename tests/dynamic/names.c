/* Published names against a model. test_hosts.py runs the other stories, whose arguments are the story and a
 * service. */
// run: -n 3
// run: --split-nodes 3 -n 5
// sanitizers: thread
#include <mpi-ext.h>
#include <signal.h>
#include <unistd.h>

#include "dynamic/family.h"
#include "support/random.h"

#define NONE MPI_INFO_NULL

static void expect_port(const char *service, const char *wanted) {
    char port[MPI_MAX_PORT_NAME] = "";
    EXPECT_ERROR(MPI_Lookup_name(service, NONE, port), *wanted ? MPI_SUCCESS : MPI_ERR_NAME);
    EXPECT_TEXT(port, wanted);
}

/* ---- One job ---- */

enum { SERVICES = 3, NOBODY = -1 };

/* The first two have the same FNV-1a hash, whatever follows. The end keeps other runs of this test apart. */
static void name_services(char services[SERVICES][1024]) {
    static const char *const starts[] = {"8yn0iYCKYHlIj4-BwPqk", "GReLUrM4wMqfg9yzV3KQ", "a longest\none"};
    int run = getpid();
    MPI_Bcast(&run, 1, MPI_INT, 0, WORLD);
    for (int i = 0; i < SERVICES; i++) snprintf(services[i], 1024, "%s%*d", starts[i], i < 2 ? 0 : 1010, run);
}

static void test_model(char services[SERVICES][1024]) {
    struct random random = {1};
    int owners[SERVICES] = {NOBODY, NOBODY, NOBODY};
    char ports[SERVICES][32] = {""}, port[32];
    for (int turn = 0; turn < 100; turn++) {
        int i = random_in(&random, 0, SERVICES - 1), rank = random_in(&random, 0, world_size - 1);
        int publishes = random_in(&random, 0, 1), works = owners[i] == (publishes ? NOBODY : rank);
        snprintf(port, sizeof port, "port %d", turn);
        if (rank == world_rank)
            EXPECT_ERROR(publishes ? MPI_Publish_name(services[i], NONE, port)
                                   : MPI_Unpublish_name(services[i], NONE, ports[i]),
                         works ? MPI_SUCCESS : MPI_ERR_SERVICE);
        if (works) owners[i] = publishes ? rank : NOBODY;
        if (works) snprintf(ports[i], sizeof ports[i], "%s", publishes ? port : "");
        MPI_Barrier(WORLD);
        for (i = 0; i < SERVICES; i++) expect_port(services[i], ports[i]);
        MPI_Barrier(WORLD);
    }
    for (int i = 0; i < SERVICES; i++)
        if (owners[i] == world_rank)
            EXPECT_ERROR(MPI_Unpublish_name(services[i], NONE, ports[i]), MPI_SUCCESS);
}

static void test_longest_port(const char *service) {
    char port[MPI_MAX_PORT_NAME] = "";
    for (int i = 0; i < MPI_MAX_PORT_NAME - 1; i++) port[i] = (char)(1 + i % 255);
    MPI_Barrier(WORLD);
    if (world_rank == 1) EXPECT_ERROR(MPI_Publish_name(service, NONE, port), MPI_SUCCESS);
    MPI_Barrier(WORLD);
    expect_port(service, port);
    MPI_Barrier(WORLD);
    if (world_rank == 1) EXPECT_ERROR(MPI_Unpublish_name(service, NONE, port), MPI_SUCCESS);
}

static void test_one_winner(const char *service) {
    for (int turn = 0; turn < 20; turn++) {
        MPI_Barrier(WORLD);
        int wins = MPI_Publish_name(service, NONE, "port") == MPI_SUCCESS, winners;
        MPI_Allreduce(&wins, &winners, 1, MPI_INT, MPI_SUM, WORLD);
        EXPECT_EQ(winners, 1);
        if (wins) EXPECT_ERROR(MPI_Unpublish_name(service, NONE, "port"), MPI_SUCCESS);
    }
}

/* ---- Several jobs ---- */

static void hold(const char *service) {
    MPI_Publish_name(service, NONE, "a stranger's");
    puts("published");
    fflush(stdout);
    getchar();
}

static void be_rival(char *service) {
    MPI_Comm child;
    expect_port(service, "a stranger's");
    MPI_Barrier(WORLD);
    if (world_rank == 1) MPI_Publish_name(service, NONE, "the parents'");
    MPI_Barrier(WORLD);
    expect_port(service, "the parents'");
    MPI_Comm_spawn(own_program, (char *[]){"child", service, NULL}, 1, NONE, 0, WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Barrier(child);
    expect_port(service, "the parents'");
    MPI_Comm_disconnect(&child);
}

static void be_child(const char *service) {
    MPI_Comm parent = parent_comm();
    expect_port(service, "the parents'");
    MPI_Publish_name(service, NONE, "the child's");
    expect_port(service, "the child's");
    MPI_Barrier(parent);
    MPI_Comm_disconnect(&parent);
}

/* ---- Publishers that go ---- */

static void take_over(const char *service) {
    expect_port(service, "");
    EXPECT_ERROR(MPI_Publish_name(service, NONE, "second"), MPI_SUCCESS);
    puts("taken over");
}

static void die(const char *service) {
    return_errors();
    if (world_rank == 1) MPI_Publish_name(service, NONE, "first");
    if (world_rank == 1) raise(SIGKILL);
    EXPECT_ERROR(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED);
    take_over(service);
}

/* Rank 1 ends its only session, and starts MPI again. */
static void rest(const char *service) {
    MPI_Session session;
    MPI_Session_init(NONE, MPI_ERRORS_ARE_FATAL, &session);
    if (strcmp(getenv("WEFT_JOB_RANK"), "1") == 0) MPI_Publish_name(service, NONE, "first");
    MPI_Session_finalize(&session);
    start_job();
    return_errors();
    MPI_Barrier(WORLD);
    if (world_rank == 0) take_over(service);
}

int main(int argc, char **argv) {
    const char *story = argc > 2 ? argv[1] : "";
    own_program = argv[0];
    if (strcmp(story, "rest") == 0)
        rest(argv[2]);
    else
        start_job();
    if (strcmp(story, "hold") == 0) hold(argv[2]);
    if (strcmp(story, "rival") == 0) be_rival(argv[2]);
    if (strcmp(story, "child") == 0) be_child(argv[2]);
    if (strcmp(story, "die") == 0) die(argv[2]);
    if (!*story || strcmp(story, "in_turn") == 0) {
        char services[SERVICES][1024];
        return_errors();
        name_services(services);
        test_model(services);
        test_longest_port(services[2]);
        if (!*story) test_one_winner(services[0]);
    }
    return MPI_Finalize();
}
