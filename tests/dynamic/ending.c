/* Jobs that end in various ways, for test_ending.py. The first argument names the story. */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "dynamic/family.h"

enum { LONG_PAUSE = 900 * 1000 };

static const char *story;

static int is(const char *name) { return strcmp(story, name) == 0; }

static void wait_for_ever(MPI_Comm comm) { MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE); }

static void say(const char *text) {
    printf("%s %d\n", text, (int)getpid());
    fflush(stdout);
}

/* Two jobs' lines reach the reader by different ways, so only the clock can order them. */
static void say_time(const char *event) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%s at %lld\n", event, now.tv_sec * 1000000000LL + now.tv_nsec);
    fflush(stdout);
}

static int be_child(MPI_Comm parent) {
    say("child");
    MPI_Barrier(parent);
    if (is("child_needs_buffering")) {
        MPI_Send(NULL, 0, MPI_INT, 1 - world_rank, 0, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 1 - world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (is("child_crashes") && world_rank == 1) raise(SIGKILL);
    if (is("child_crashes") || is("parent_crashes")) wait_for_ever(parent);
    if (is("child_finalizes_late")) {
        /* Long enough for the sleeping parents to be taken for deadlocked, if they could be. */
        usleep(LONG_PAUSE);
        say_time("finalizing");
    } else {
        MPI_Comm_disconnect(&parent);
    }
    if (is("child_fails_alone")) MPI_Abort(WORLD, 9);
    /* Longer than mpiexec waits for what its ranks leave behind. */
    if (is("child_outlasts_parent")) usleep(700 * 1000);
    say("child done");
    return MPI_Finalize();
}

static int be_parent(void) {
    MPI_Comm children = spawn_role((char *)story, 2, WORLD);
    MPI_Barrier(children);
    if (is("parent_crashes")) raise(SIGKILL);
    /* Far from MPI, so that no wait can be what notices. */
    if (is("child_crashes")) pause();
    if (!is("child_finalizes_late")) MPI_Comm_disconnect(&children);
    if (is("parent_deadlocks")) wait_for_ever(WORLD);
    if (is("child_fails_alone")) usleep(400 * 1000);
    MPI_Finalize();
    say_time("finalized");
    say("parent done");
    return 0;
}

/* The server prints its port, which the client gets as an argument. */
static int be_stranger(const char *given_port) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    if (given_port) {
        MPI_Comm_connect(given_port, MPI_INFO_NULL, 0, WORLD, &other);
    } else {
        MPI_Open_port(MPI_INFO_NULL, port);
        if (world_rank == 0) say(port);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other);
    }
    expect_working_when_merged(other, given_port != NULL, 3);
    if (is("strangers_crash") && given_port) MPI_Abort(WORLD, 5);
    if (is("strangers_crash")) wait_for_ever(other);
    return MPI_Finalize();
}

static int forget_a_partition(void) {
    int data[2] = {0};
    MPI_Request request;
    MPI_Psend_init(data, 2, 1, MPI_INT, 1 - world_rank, 3, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Pready(1, request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int use_sessions(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    if (is("session_left_open")) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    _exit(0);
}

int main(int argc, char **argv) {
    own_program = argv[0];
    story = argv[1];
    if (strstr(story, "session")) return use_sessions();
    if (is("strangers_as_nobody")) EXPECT_EQ(seteuid(65534), 0);
    start_job();
    if (is("partition_forgotten")) return forget_a_partition();
    if (strstr(story, "strangers")) return be_stranger(argv[2]);
    return parent_comm() == MPI_COMM_NULL ? be_parent() : be_child(parent_comm());
}
