/* Programs that crash or hang, and ones that only seem to. */
// sanitizers: none, since only Python tests run it
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/scenario.h"

#define APART __attribute__((noinline))

static volatile int zero;
static int data[4096];

/* ---- Crashes ---- */

static APART void store(volatile int *place) {
    zero = 0;
    *place = 1; /* store */
}

static void null_pointer(void) {
    if (world_rank >= scenario_number) store((int *)(intptr_t)zero); /* store's caller */
    MPI_Barrier(WORLD);
}

static void null_function(void) {
    ((void (*)(void))(intptr_t)zero)(); /* null call */
    zero++;
}

static APART int descend(int depth) {
    volatile char frame[256] = {0};
    return zero ? 0 : descend(depth + 1) + frame[0];
}

static void endless_recursion(void) { zero = descend(0); }

static void damaged_heap(void) {
    char *volatile block = malloc(5000);
    ((volatile size_t *)(void *)block)[-1] = SIZE_MAX;
    free(block); /* damaged */
}

/* 4,096 bytes, with nothing after them. */
static int *short_buffer(void) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(mprotect(pages + page, page, PROT_NONE) == 0);
    return (int *)(void *)(pages + page - 4096);
}

static void short_receive(void) {
    MPI_Request request;
    if (world_rank == 0) MPI_Ssend(data, 4096, MPI_INT, 1, 5, WORLD);
    if (world_rank == 0) return;
    if (!scenario_number) MPI_Recv(short_buffer(), 4096, MPI_INT, 0, 5, WORLD, MPI_STATUS_IGNORE); /* short */
    MPI_Irecv(short_buffer(), 4096, MPI_INT, 0, 5, WORLD, &request);
    if (scenario_number == 2) nap(5000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void short_operand(void) {
    int *input = scenario_number ? data : short_buffer(), *output = scenario_number ? short_buffer() : data;
    MPI_Allreduce(input, output, 4096, MPI_INT, MPI_SUM, WORLD);
}

static void leave_quietly(int number) { _exit(7); }
static void handle_faults(void) { signal(SIGSEGV, leave_quietly); }
static void own_handler(void) { null_pointer(); }

static APART void send_wrapper(int rank) {
    MPI_Send(data, 1, MPI_INT, rank, 0, WORLD); /* wrapped */
    zero = 0;
}

static void wrapped_error(void) {
    if (world_rank == 0) send_wrapper(99); /* wrapper's caller */
    zero = 0;
}

/* ---- Hangs ---- */

static APART void spin(void) {
    while (!zero) continue; /* spin */
}

static void busy(void) {
    if (world_rank > 0) spin(); /* spin's caller */
    MPI_Barrier(WORLD);
}

static sem_t semaphore;

static void *park(void *unused) {
    while (sem_wait(&semaphore) != 0) continue;
    return NULL;
}

static void *doze(void *unused) {
    while (!zero) nap(50);
    return NULL;
}

static pthread_t start_thread(void *(*run)(void *)) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, run, NULL) == 0);
    return thread;
}

static void *receive(void *unused) {
    MPI_Recv(data, 1, MPI_INT, (world_rank + 1) % world_size, 0, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void *send_late(void *unused) {
    if (scenario_number) park(NULL);
    if (!scenario_number) nap(1200);
    MPI_Send(data + 1, 1, MPI_INT, (world_rank + world_size - 1) % world_size, 0, WORLD);
    return NULL;
}

static void parked_threads(void) {
    start_thread(park);
    pthread_join(start_thread(receive), NULL);
}

static void early_finalize(void) {
    start_thread(doze);
    if (world_rank == world_size - 1) return;
    if (scenario_number) receive(NULL);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
}

static void wake(int number) { sem_post(&semaphore); }

/* The thread sleeps for a time or, given a number, until a signal's handler wakes it. */
static void helpful_thread(void) {
    if (scenario_number) signal(SIGALRM, wake);
    if (scenario_number) alarm(2);
    pthread_t thread = start_thread(send_late);
    receive(NULL);
    pthread_join(thread, NULL);
}

static void *cancel_late(void *request) {
    nap(1200);
    MPI_Cancel(request);
    return NULL;
}

static void cancelling_thread(void) {
    MPI_Request request, copy;
    pthread_t thread;
    if (world_rank == 1) return;
    MPI_Irecv(data, 1, MPI_INT, 1, 0, WORLD, &request);
    copy = request;
    EXPECT(pthread_create(&thread, NULL, cancel_late, &copy) == 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

/* Rank 0 waits, and the others poll. */
static void polling(void) {
    MPI_Request request;
    if (world_rank == 0) receive(NULL);
    MPI_Irecv(data, 1, MPI_INT, 0, 4, WORLD, &request);
    for (int done = 0; !done; nap(5)) MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* test */
}

static void receive_first(void) { receive(NULL); }

static void send_first(void) {
    char *block = allocate(1 << 20, 1);
    MPI_Send(block, 1 << 20, MPI_BYTE, 1 - world_rank, 0, WORLD);
    MPI_Recv(block, 1 << 20, MPI_BYTE, 1 - world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    free(block);
}

static void slow_rank(void) {
    if (world_rank == scenario_number) nap(900);
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {SCENARIO(null_pointer),
                                          SCENARIO(null_function),
                                          SCENARIO(endless_recursion),
                                          SCENARIO(damaged_heap),
                                          SCENARIO(short_receive),
                                          SCENARIO(short_operand),
                                          SCENARIO(own_handler, .before_init = handle_faults),
                                          SCENARIO(wrapped_error),
                                          SCENARIO(busy),
                                          SCENARIO(parked_threads, .has_threads = true),
                                          SCENARIO(early_finalize, .has_threads = true),
                                          SCENARIO(helpful_thread, .has_threads = true),
                                          SCENARIO(cancelling_thread, .has_threads = true),
                                          SCENARIO(polling),
                                          SCENARIO(receive_first),
                                          SCENARIO(send_first),
                                          SCENARIO(slow_rank)};
    sem_init(&semaphore, 0, 0);
    return run_scenario(all, COUNT_OF(all), argc, argv);
}
