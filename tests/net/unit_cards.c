// Two jobs of one node start the network on demand, and talk once they have each other's cards.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "p2p/p2p.h"
#include "p2p/quiesce.h"
#include "support/expect.h"
#include "transport/net/net.h"

static void start_job(void) {
    locks_acquire_all((struct call){.name = "main"});
    EXPECT(!boot_join());
    object_prepare();
    type_prepare();
    p2p_prepare();
    wait_setup(boot_doorbell(0), &boot.node.control->sleepers, 1, 1);
    EXPECT_EQ(p2p_start(), 0);
    EXPECT_EQ(p2p_start_network(), 0);
}

int main(void) {
    int ends[2], status = 0;
    setenv("WEFT_INTERFACE", "lo", 1);
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    pid_t child = fork();
    start_job();
    struct net_card own, other;
    net_own_card(&own);
    EXPECT_EQ(write(ends[!child], &own, sizeof own), sizeof own);
    EXPECT_EQ(read(ends[!child], &other, sizeof other), sizeof other);
    EXPECT(memcmp(own.secret, other.secret, sizeof own.secret) != 0);
    static struct net_job job;
    struct net_card damaged = other;
    damaged.address_bytes = NET_ADDRESS_ROOM + 1;
    EXPECT_EQ(net_introduce(&damaged, &job), MPI_ERR_OTHER);

    /* What the parent sends before it is introduced waits until then. */
    struct object owner = {.references = 1};
    struct team team = {.context = 8, .vci = MAIN_VCI, .size = 1, .peers.first = other.peer, .owner = &owner};
    peer_id heard = 0;
    if (!child) EXPECT_EQ(net_introduce(&other, &job), 0);
    EXPECT_EQ(send_blocking(BUFFER(&own.peer, sizeof heard, type_byte), 0, 0, &team, SEND_STANDARD), 0);
    if (child) EXPECT_EQ(net_introduce(&other, &job), 0);
    EXPECT_EQ(recv_blocking(BUFFER(&heard, sizeof heard, type_byte), 0, 0, &team, NULL), 0);
    EXPECT_EQ(heard, other.peer);
    p2p_rest();
    EXPECT(net_count_cells().moved == 0 && net_count_cells().balance == 0); /* those are for the own job */
    EXPECT(!child || waitpid(child, &status, 0) == child);
    _Exit(status != 0);
}
