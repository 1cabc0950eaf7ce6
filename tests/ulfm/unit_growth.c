// After trouble, the work of revoking and of waiting grows in proportion to the operations. The measure is
// how often an operation is checked for failure.
#include "entry/lifecycle.h"
#include "fault/fault.h"
#include "p2p/calls.h"
#include "p2p/failure.h"
#include "support/expect.h"

enum { COUNT = 1000, CHECKS_FOR_EACH = 6 };

static const struct fault_hooks *real;
static int checks;

static int count_check(const struct team *team, int rank, int tag) {
    checks++;
    return real->error_for(team, rank, tag);
}

static struct comm *copy_of_world(void) {
    struct comm *copy = NULL;
    EXPECT_EQ(comm_conclude(&comm_world, comm_assemble_bare(comm_world.group, NULL, &copy), &copy),
              MPI_SUCCESS);
    return copy;
}

static void revoke_each(void) {
    static struct comm *comms[COUNT];
    static struct request *receives[COUNT];
    for (int i = 0; i < COUNT; i++)
        recv_start(BYTES(NULL, 0), 0, 0, &(comms[i] = copy_of_world())->team, &receives[i]);
    checks = 0;
    for (int i = 0; i < COUNT; i++) {
        EXPECT_EQ(fault_revoke(comms[i]), MPI_SUCCESS);
        EXPECT_EQ(request_wait(receives[i], NULL), MPIX_ERR_REVOKED);
        object_release(comms[i]);
    }
    EXPECT(checks >= COUNT && checks <= CHECKS_FOR_EACH * COUNT);
}

/* The messages come one by one, with polls in vain between them. */
static bool trickle(struct task *task) {
    enum { POLLS_BETWEEN = 4 };
    static int polls;
    if (++polls % POLLS_BETWEEN == 0) send_blocking(BYTES(NULL, 0), 0, 0, &comm_world.team, SEND_STANDARD);
    if (polls < POLLS_BETWEEN * COUNT) task_schedule(MAIN_VCI, task);
    return false;
}

static void wait_for_all(void) {
    static MPI_Request handles[COUNT];
    static struct task sender = {.run = trickle};
    for (int i = 0; i < COUNT; i++) {
        struct request *receive = NULL;
        EXPECT_EQ(recv_start(BYTES(NULL, 0), MPI_ANY_SOURCE, 0, &comm_world.team, &receive), MPI_SUCCESS);
        handles[i] = handle_encode_request(object_export(&receive->object));
    }
    checks = 0;
    task_schedule(MAIN_VCI, &sender);
    EXPECT_EQ(complete_all(COMPLETION_WAIT, COUNT, handles, NULL, NULL), MPI_SUCCESS);
    EXPECT(checks >= COUNT && checks <= CHECKS_FOR_EACH * COUNT);
}

int main(void) {
    locks_acquire_all((struct call){.name = "main"});
    library_prepare();
    EXPECT_EQ(world_init(MPI_THREAD_SINGLE, NULL), MPI_SUCCESS);
    struct comm *revoked = copy_of_world();
    EXPECT_EQ(fault_revoke(revoked), MPI_SUCCESS);
    static struct fault_hooks counting;
    counting = *(real = hooks.fault);
    counting.error_for = count_check;
    hooks.fault = &counting;
    revoke_each();
    wait_for_all();
    object_release(revoked);
    EXPECT_EQ(world_finalize(), MPI_SUCCESS);
    locks_release_all();
    return 0;
}
