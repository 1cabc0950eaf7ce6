// A blocking receive from the same node needs no request, although the VCI has a poller and a remote
// transport, and it still gives both their turns.
#include "comm/comm.h"
#include "entry/lifecycle.h"
#include "p2p/p2p.h"
#include "support/expect.h"

enum { LOOKS_BEFORE_MESSAGE = 40 };

static int looks, remote_polls;

/* Stands in for another process, which the poll knows nothing of. */
static bool send_in_the_end(struct poller *poller) {
    if (++looks == LOOKS_BEFORE_MESSAGE)
        EXPECT(send_at_once(BYTES(&looks, sizeof looks), 0, 0, &comm_world.team));
    return false;
}

static bool count_poll(struct transport *transport) {
    remote_polls++;
    return false;
}

int main(void) {
    static const struct transport_ops ops = {.poll = count_poll};
    struct transport remote = {.ops = &ops};
    struct poller poller = {.poll = send_in_the_end};
    int received = 0;
    locks_acquire_all((struct call){.name = "main"});
    library_prepare();
    EXPECT_EQ(world_init(MPI_THREAD_SINGLE, NULL), MPI_SUCCESS);
    MAIN_VCI->remote = &remote;
    poller_add(MAIN_VCI, &poller);
    uint64_t completions = MAIN_VCI->completions;
    EXPECT_EQ(recv_blocking(BYTES(&received, sizeof received), 0, 0, &comm_world.team, NULL), MPI_SUCCESS);
    EXPECT_EQ(received, LOOKS_BEFORE_MESSAGE);
    EXPECT_EQ(MAIN_VCI->completions, completions);
    EXPECT(remote_polls > 0 && remote_polls < LOOKS_BEFORE_MESSAGE / 4);
    poller_remove(&poller);
    MAIN_VCI->remote = NULL;
    EXPECT_EQ(world_finalize(), MPI_SUCCESS);
    locks_release_all();
    return 0;
}
