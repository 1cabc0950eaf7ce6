// A rank is not deadlocked while its progress thread waits for the disk.
// run: --split-nodes 2 -n 2
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/scenario.h"

static pthread_t main_thread;
static atomic_bool is_in_background;

/* This takes the place of the C library's. A deadlock would be proved in less time. */
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
    if (!pthread_equal(pthread_self(), main_thread) && !atomic_exchange(&is_in_background, true)) nap(900);
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int main(void) {
    MPI_File file;
    MPI_Request request;
    char name[64];
    int id = getpid(), value = 0;
    main_thread = pthread_self();
    start_job();
    MPI_Bcast(&id, 1, MPI_INT, 0, WORLD);
    snprintf(name, sizeof name, "weft-test-%d.data", id);
    EXPECT_EQ(MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file),
              0);

    /* Rank 1 joins only once rank 0 has left its call. */
    if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at_all(file, 0, &id, world_rank == 0, MPI_INT, &request);
    if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    while (world_rank == 0 && !is_in_background) nap(1);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), 0);
    MPI_Barrier(WORLD);
    if (world_rank == 0) MPI_File_read_at(file, 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT(world_rank != 0 || value == id);
    MPI_File_close(&file);
    return MPI_Finalize();
}
