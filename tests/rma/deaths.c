// No call on a window waits for ever for a rank that has died, and the survivors can go on with a new one.
// In each round the last rank dies, in another way.
// run: TEST_DENY_COPIES=1 --with-ft ulfm -n 8
// run: --with-ft ulfm --split-nodes 2 -n 6
// sanitizers: none, because a rank dies of a fault in its buffer
#include <mpi-ext.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rma/windows.h"

#define EXPECT_DEATH(call) EXPECT_ERROR(call, MPIX_ERR_PROC_FAILED)

static MPI_Comm comm;
static int rank, victim,
    neighbour; /* the neighbour is on the victim's node for as long as two are left there */

static void die(int signal_number) { raise(SIGKILL); }

static void die_soon_if_victim(void) {
    if (rank != victim) return;
    usleep(20000);
    die(0);
}

static void await_death(void) {
    EXPECT_DEATH(MPI_Recv(NULL, 0, MPI_INT, victim, 0, comm, MPI_STATUS_IGNORE));
}

static int first_error(int a, int b) { return a ? a : b; }

/* The error may come from the operation or from the call that completes it. */
static int add(const struct window *window, int target) {
    long one = 1, before;
    int error =
        MPI_Fetch_and_op(&one, &before, MPI_LONG, target, window->start[target], MPI_SUM, window->win);
    return first_error(error, MPI_Win_flush(target, window->win));
}

/* The victim adds from memory that cannot be read, and so dies inside the accumulation. */
static void die_accumulating(const struct window *window) {
    signal(SIGSEGV, die);
    void *hole = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Accumulate(hole, 1, MPI_LONG, neighbour, window->start[neighbour], 1, MPI_LONG, MPI_SUM, window->win);
    EXPECT(0);
}

static void with_guard(const struct window *window) {
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window->win);
    if (rank == victim) die_accumulating(window);
    await_death();
    EXPECT_DEATH(add(window, neighbour));
    EXPECT_ERROR(add(window, 0), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Win_unlock_all(window->win), MPI_SUCCESS);
}

static void with_lock(const struct window *window) {
    if (rank == victim) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
    MPI_Barrier(comm);
    die_soon_if_victim();
    EXPECT_DEATH(MPI_Win_lock(rank % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window->win));
    int error = MPI_Win_lock_all(0, window->win);
    if (!error) error = add(window, 0), MPI_Win_unlock_all(window->win);
    EXPECT_DEATH(error);
}

/* The target is stopped first, so that the origins are waiting for it when it dies. */
static void while_serving(const struct window *window) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, victim, comm);
    MPI_Win_lock_all(0, window->win);
    MPI_Barrier(comm);
    if (rank == 0) {
        usleep(5000);
        kill(pid, SIGSTOP);
        usleep(20000);
        kill(pid, SIGKILL);
    }
    while (rank == victim) pause();
    int error = MPI_SUCCESS;
    while (!error) error = add(window, victim);
    EXPECT_DEATH(error);
    MPI_Win_unlock_all(window->win);
}

static void in_fence(const struct window *window) {
    die_soon_if_victim();
    EXPECT_DEATH(MPI_Win_fence(0, window->win));
}

static void in_groups(const struct window *window) {
    MPI_Group all;
    MPI_Win_get_group(window->win, &all);
    die_soon_if_victim();
    MPI_Win_post(all, 0, window->win);
    MPI_Win_start(all, 0, window->win);
    EXPECT_DEATH(MPI_Put(&rank, 1, MPI_INT, victim, window->start[victim], 1, MPI_INT, window->win));
    EXPECT_DEATH(MPI_Win_complete(window->win));
    EXPECT_DEATH(MPI_Win_wait(window->win));
    MPI_Group_free(&all);
}

static void play(enum flavour flavour, void (*scene)(const struct window *)) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &victim);
    neighbour = --victim - 1;
    struct window window = window_open(flavour, sizeof(long), comm);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(comm, &(int){1});
    scene(&window);
    window_close(&window);

    MPI_Win win;
    MPI_Comm survivors;
    EXPECT_DEATH(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win));
    MPIX_Comm_shrink(comm, &survivors);
    MPI_Comm_free(&comm);
    comm = survivors;
}

/* A victim may have died holding the lock of a mailbox, which later windows use too. */
static void everyone_adds(void) {
    int size;
    MPI_Comm_size(comm, &size);
    struct window window = window_open(CREATED, sizeof(long), comm);
    MPI_Win_lock_all(0, window.win);
    for (int target = 0; target < size; target++) add(&window, target);
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(comm);
    EXPECT_EQ(*(long *)window.memory, size);
    window_close(&window);
}

int main(void) {
    deny_copies_if_asked();
    start_job();
    return_errors();
    MPI_Comm_dup(WORLD, &comm);
    int is_on_one_node = !spans_nodes();
    play(ALLOCATED, with_guard);
    play(ALLOCATED, with_lock);
    if (is_on_one_node) play(CREATED, with_guard);
    everyone_adds();
    play(CREATED, while_serving);
    if (is_on_one_node) play(DYNAMIC, in_groups);
    play(ALLOCATED, in_fence);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
