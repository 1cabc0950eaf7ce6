// run: WEFT_INTERFACE=lo -n 2
// run: WEFT_INTERFACE=absent -n 2
// run: --split-nodes 2 -n 2
// sanitizers: thread
#include <sys/socket.h>
#include <unistd.h>

#include "dynamic/family.h"

static char service[64];

/* The name must not clash with that of another run of this test. */
static void share_service(MPI_Comm comm, int root) {
    if (root == MPI_ROOT) snprintf(service, sizeof service, "ports test of %d", (int)getpid());
    MPI_Bcast(service, sizeof service, MPI_CHAR, root, comm);
}

static MPI_Info timeout_of(const char *seconds) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", seconds);
    return info;
}

/* ---- A server and a client from different jobs ---- */

static void test_server(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm child = spawn_role("client", 3, WORLD), client;
    share_service(child, world_rank == 1 ? MPI_ROOT : MPI_PROC_NULL);
    if (world_rank == 1) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(service, MPI_INFO_NULL, port);
    }
    MPI_Barrier(child);
    /* The client's first call, which gives up, is still in the queue when this accepts. */
    MPI_Comm_disconnect(&child);
    MPI_Comm_accept(port, MPI_INFO_NULL, 1, WORLD, &client);
    expect_working_when_merged(client, 0, world_size + 3);

    static char large[1 << 18] = "before the disconnection";
    MPI_Request request;
    MPI_Isend(large, sizeof large, MPI_CHAR, world_rank, 0, client, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&client);
    memset(large, 0, sizeof large);
    if (world_rank != 1) return;
    MPI_Unpublish_name(service, MPI_INFO_NULL, port);
    MPI_Close_port(port);
}

static void be_client(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm parent = parent_comm(), server;
    MPI_Info brief = timeout_of("0.01");
    share_service(parent, 1);
    MPI_Barrier(parent);
    MPI_Lookup_name(service, MPI_INFO_NULL, port);
    return_errors();
    EXPECT_ERROR(MPI_Comm_connect(port, brief, 2, WORLD, &server), MPI_ERR_PORT);
    MPI_Info_free(&brief);
    MPI_Comm_disconnect(&parent);
    EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 2, WORLD, &server), MPI_SUCCESS);
    expect_working_when_merged(server, 1, world_size + 2);

    static char large[1 << 18];
    MPI_Request request;
    MPI_Irecv(large, sizeof large, MPI_CHAR, world_rank < 2 ? world_rank : MPI_PROC_NULL, 0, server,
              &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&server);
    EXPECT_TEXT(large, world_rank < 2 ? "before the disconnection" : "");
}

/* ---- Within one job ---- */

static void test_own_job(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (world_rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    if (world_rank == 0)
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    else
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    expect_working_when_merged(other, world_rank, 2);
    MPI_Comm_disconnect(&other);
}

/* The kernel gives the listener an abstract name, which rank 1 is told. */
static int connected_socket(void) {
    struct sockaddr_storage name = {.ss_family = AF_UNIX};
    socklen_t length = sizeof name;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (world_rank == 0)
        EXPECT(bind(fd, (struct sockaddr *)&name, sizeof name.ss_family) == 0 && listen(fd, 1) == 0 &&
               getsockname(fd, (struct sockaddr *)&name, &length) == 0);
    MPI_Bcast(&name, sizeof name, MPI_BYTE, 0, WORLD);
    MPI_Bcast(&length, sizeof length, MPI_BYTE, 0, WORLD);
    if (world_rank == 1) {
        EXPECT_EQ(connect(fd, (struct sockaddr *)&name, length), 0);
        return fd;
    }
    int accepted = accept(fd, NULL, NULL);
    close(fd);
    return accepted;
}

static void test_join(void) {
    int fd = connected_socket();
    char after = 0;
    MPI_Comm other;
    MPI_Comm_join(fd, &other);
    EXPECT(write(fd, "!", 1) == 1 && read(fd, &after, 1) == 1 && after == '!');
    expect_working_when_merged(other, world_rank, 2);
    MPI_Comm_disconnect(&other);
    close(fd);
}

static void test_mistakes(void) {
    char port[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    MPI_Info none = MPI_INFO_NULL, soon = timeout_of("soon");
    return_errors();
    snprintf(service, sizeof service, "mistakes of %d", (int)getpid());
    MPI_Open_port(none, port);
    EXPECT_ERROR(MPI_Comm_connect(port, soon, 0, WORLD, &other), MPI_ERR_PORT);
    MPI_Info_free(&soon);
    EXPECT_ERROR(MPI_Lookup_name(service, none, found), MPI_ERR_NAME);
    EXPECT_ERROR(MPI_Publish_name(service, none, port), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Publish_name(service, none, port), MPI_ERR_SERVICE);
    EXPECT_ERROR(MPI_Unpublish_name(service, none, "another port"), MPI_ERR_SERVICE);
    EXPECT_ERROR(MPI_Lookup_name(service, none, found), MPI_SUCCESS);
    EXPECT_TEXT(found, port);
    EXPECT_ERROR(MPI_Unpublish_name(service, none, port), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Lookup_name(service, none, found), MPI_ERR_NAME);
    EXPECT_ERROR(MPI_Close_port(port), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    EXPECT_ERROR(MPI_Comm_connect(port, none, 0, WORLD, &other), MPI_ERR_PORT);
    EXPECT_ERROR(MPI_Comm_accept(port, none, 1, WORLD, &other), MPI_ERR_PORT);
    EXPECT_ERROR(MPI_Comm_connect("not a port", none, 0, WORLD, &other), MPI_ERR_PORT);
    EXPECT_ERROR(MPI_Comm_join(-1, &other), MPI_ERR_ARG);
}

int main(int argc, char **argv) {
    own_program = argv[0];
    start_job();
    if (argc > 1) {
        be_client();
    } else {
        test_server();
        test_own_job();
        test_join();
        test_mistakes();
    }
    return MPI_Finalize();
}
