/* Jobs that meet across hosts, for test_hosts.py and the test cluster. The arguments are a story, and two
 * lists of hosts to spawn on, where "-" is the root's own. */
#include <arpa/inet.h>
#include <unistd.h>

#include "dynamic/family.h"
#include "support/network.h"

static char *story, *hosts[2];

static int is(const char *name) { return strcmp(story, name) == 0; }

static MPI_Info info_for(const char *list) {
    MPI_Info info;
    MPI_Info_create(&info);
    if (strcmp(list, "-") != 0) MPI_Info_set(info, strchr(list, '/') ? "hostfile" : "host", list);
    return info;
}

static MPI_Comm spawn_on(const char *list, char *role, int ranks, MPI_Comm parents) {
    MPI_Info info = info_for(list);
    MPI_Comm children;
    MPI_Comm_spawn(own_program, (char *[]){role, NULL}, ranks, info, 0, parents, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return children;
}

/* Windows and splits work only if all members agree on who shares memory. */
static void expect_whole(MPI_Comm inter, int high) {
    MPI_Comm all, node;
    MPI_Win window;
    int rank, size, remote_size, node_rank, nodes, *slot;
    MPI_Comm_size(inter, &size);
    MPI_Comm_remote_size(inter, &remote_size);
    MPI_Intercomm_merge(inter, high, &all);
    expect_working(all, size += remote_size);
    MPI_Comm_rank(all, &rank);
    MPI_Win_allocate(sizeof *slot, sizeof *slot, MPI_INFO_NULL, all, &slot, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    EXPECT_EQ(*slot, (rank + size - 1) % size);
    MPI_Win_free(&window);
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    MPI_Allreduce(&(int){node_rank == 0}, &nodes, 1, MPI_INT, MPI_SUM, all);
    if (rank == 0) printf("%d processes on %d nodes\n", size, nodes);
    MPI_Comm_free(&node);
    MPI_Comm_disconnect(&all);
}

/* ---- Cousins: two jobs that meet through their parent, and then at a port ---- */

static void meet_cousins(MPI_Comm local, MPI_Comm bridge, int high) {
    MPI_Comm inter;
    MPI_Intercomm_create(local, 0, bridge, 0, 7, &inter);
    expect_whole(inter, high);
    MPI_Comm_disconnect(&inter);
}

static void be_elder(MPI_Comm inter, int is_parent) {
    MPI_Comm elders, second = MPI_COMM_NULL, caller;
    char port[MPI_MAX_PORT_NAME] = "";
    int rank, size;
    MPI_Intercomm_merge(inter, !is_parent, &elders);
    MPI_Comm_rank(elders, &rank);
    MPI_Comm_size(elders, &size);
    if (rank == 0) second = spawn_on(hosts[1], "second", 2, MPI_COMM_SELF);
    meet_cousins(elders, second, 0);
    if (rank == size - 1) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, size - 1, elders);
    if (rank == 0) MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, second);
    MPI_Comm_accept(port, MPI_INFO_NULL, size - 1, elders, &caller);
    MPI_Barrier(caller);
    /* Only this side lets go, so the other waits in MPI_Finalize for a job that no longer knows it. */
    MPI_Comm_free(&caller);
    MPI_Comm_free(&elders);
}

static void be_second(MPI_Comm parent) {
    MPI_Comm server;
    char port[MPI_MAX_PORT_NAME] = "";
    meet_cousins(WORLD, parent, 1);
    if (world_rank == 0) MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, parent, MPI_STATUS_IGNORE);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &server);
    MPI_Barrier(server);
}

/* ---- One job of two programs ---- */

static void spawn_two_programs(void) {
    MPI_Info infos[] = {info_for(hosts[0]), info_for(hosts[1])};
    MPI_Comm children;
    char *arguments[] = {"plain", NULL};
    MPI_Comm_spawn_multiple(2, (char *[]){own_program, own_program}, (char **[]){arguments, arguments},
                            (int[]){2, 1}, infos, 0, WORLD, &children, MPI_ERRCODES_IGNORE);
    for (int i = 0; i < 2; i++) MPI_Info_free(&infos[i]);
    expect_whole(children, 0);
    MPI_Comm_disconnect(&children);
}

/* ---- Strangers. The server prints its port, which the client finds in its environment. ---- */

static void be_stranger(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other = MPI_COMM_NULL;
    if (is("server")) {
        if (world_rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
        if (world_rank == 0) puts(port);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other);
    } else {
        MPI_Comm_connect(getenv("TEST_PORT"), MPI_INFO_NULL, 0, WORLD, &other);
    }
    expect_whole(other, is("client"));
}

/* The last rank of each job has an end of one socket, on the loopback interface. */
static void join(MPI_Comm parent) {
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof place;
    int is_child = parent != MPI_COMM_NULL;
    MPI_Comm relatives = is_child ? parent : spawn_on(hosts[0], story, 1, WORLD), other;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (is_child) {
        EXPECT(bind(fd, (struct sockaddr *)&place, length) == 0 && listen(fd, 1) == 0 &&
               getsockname(fd, (struct sockaddr *)&place, &length) == 0);
    }
    MPI_Bcast(&place, sizeof place, MPI_BYTE, is_child ? MPI_ROOT : 0, relatives);
    MPI_Comm_disconnect(&relatives);
    if (world_rank != world_size - 1) return;
    if (!is_child) EXPECT_EQ(connect(fd, (struct sockaddr *)&place, length), 0);
    MPI_Comm_join(is_child ? accept(fd, NULL, NULL) : fd, &other);
    expect_whole(other, is_child);
}

static void be_parent(void) {
    MPI_Comm children = spawn_on(hosts[0], story, 2, WORLD);
    if (is("cousins")) {
        be_elder(children, 1);
        return;
    }
    expect_whole(children, 0);
    if (is("at_home")) EXPECT(!listens_on_network());
    if (is("linger")) pause();
    MPI_Comm_disconnect(&children);
}

int main(int argc, char **argv) {
    own_program = argv[0];
    story = argv[1];
    for (int i = 0; i < 2; i++) hosts[i] = argc > 2 + i ? argv[2 + i] : "-";
    start_job();
    MPI_Comm parent = parent_comm();
    if (is("server") || is("client")) {
        be_stranger();
    } else if (is("join")) {
        join(parent);
    } else if (is("two_programs")) {
        spawn_two_programs();
    } else if (parent == MPI_COMM_NULL) {
        be_parent();
    } else if (is("cousins")) {
        be_elder(parent, 0);
    } else if (is("second")) {
        be_second(parent);
    } else {
        expect_whole(parent, 1);
        MPI_Comm_disconnect(&parent);
    }
    return MPI_Finalize();
}
