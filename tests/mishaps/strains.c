/* Programs that must run to their end: slow ones, large ones, and ones in tight places. */
// sanitizers: none, since only Python tests run it
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/sandbox.h"
#include "support/scenario.h"

enum { MIB = 1024 * 1024 };

static int left(void) { return (world_rank + world_size - 1) % world_size; }
static int right(void) { return (world_rank + 1) % world_size; }

static void send_rank(int to) { MPI_Send(&world_rank, 1, MPI_INT, to, 0, WORLD); }

static void receive_rank(int from) {
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, from);
}

static void fill(double *data, long count, int seed) {
    for (long i = 0; i < count; i++) data[i] = 1e9 * seed + (double)i;
}

static void verify(const double *data, long count, int seed) {
    for (long i = 0; i < count; i++) EXPECT(data[i] == 1e9 * seed + (double)i);
}

static void count_ranks(MPI_Comm comm) {
    int total = 1;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm);
    EXPECT_EQ(total, world_size);
}

static void all_to_all(long count) {
    double *out = allocate(count * world_size, sizeof *out), *in = allocate(count * world_size, sizeof *in);
    for (int peer = 0; peer < world_size; peer++)
        fill(out + count * peer, count, world_rank * world_size + peer);
    MPI_Alltoall(out, (int)count, MPI_DOUBLE, in, (int)count, MPI_DOUBLE, WORLD);
    for (int peer = 0; peer < world_size; peer++)
        verify(in + count * peer, count, peer * world_size + world_rank);
    free(out);
    free(in);
}

static void ring(int count, void (*meanwhile)(void)) {
    double *out = allocate(count, sizeof *out), *in = allocate(count, sizeof *in);
    MPI_Request requests[2];
    fill(out, count, world_rank);
    MPI_Irecv(in, count, MPI_DOUBLE, left(), 0, WORLD, &requests[0]);
    MPI_Isend(out, count, MPI_DOUBLE, right(), 0, WORLD, &requests[1]);
    if (meanwhile) meanwhile();
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    verify(in, count, left());
    free(out);
    free(in);
}

static struct rusage usage(void) {
    struct rusage now;
    getrusage(RUSAGE_SELF, &now);
    return now;
}

/* ---- Slow, but not stuck. The number is milliseconds. ---- */

static void slow_compute(void) {
    for (double end = MPI_Wtime() + 1e-3 * (double)scenario_number; world_rank == 0 && MPI_Wtime() < end;)
        continue;
    count_ranks(WORLD);
}

static void slow_sleep(void) {
    if (world_rank == world_size - 1) nap(scenario_number);
    if (world_rank < world_size - 1) receive_rank(world_rank + 1);
    if (world_rank > 0) send_rank(world_rank - 1);
}

/* Rank 1 is stopped inside its wait, so that it looks stalled while its message is there. */
static void stopped_rank(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (world_rank == 1) {
        receive_rank(0);
        send_rank(0);
        return;
    }
    nap(400);
    kill(pid, SIGSTOP);
    pid_t waker = fork();
    if (waker == 0) {
        nap(scenario_number);
        _exit(kill(pid, SIGCONT));
    }
    send_rank(1);
    receive_rank(1);
    EXPECT_EQ(waitpid(waker, NULL, 0), waker);
}

static void *send_late(void *unused) {
    nap(scenario_number);
    send_rank(1);
    return NULL;
}

static void late_thread(void) {
    pthread_t thread;
    if (world_rank == 0) EXPECT_EQ(pthread_create(&thread, NULL, send_late, NULL), 0);
    receive_rank(right());
    if (world_rank == 0) pthread_join(thread, NULL);
    if (world_rank == 1) send_rank(0);
}

static void *receive_in_vain(void *unused) {
    MPI_Probe(MPI_ANY_SOURCE, 9, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

/* This one is stuck, since every thread is. */
static void stuck_threads(void) {
    pthread_t thread;
    EXPECT_EQ(pthread_create(&thread, NULL, receive_in_vain, NULL), 0);
    receive_rank(right());
}

static void *receive_on(void *comm) {
    MPI_Recv(NULL, 0, MPI_INT, right(), 3, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    return NULL;
}

/* Each duplicate has a VCI of its own, and several threads wait there. */
static void stuck_on_duplicates(void) {
    enum { COMMS = 3, THREADS = 2 * COMMS };
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        MPI_Comm_set_name(comms[i], (char[]){(char)('a' + i), 0});
    }
    if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 5, comms[2]);
    pthread_t thread;
    for (int i = 1; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&thread, NULL, receive_on, &comms[i % COMMS]), 0);
    receive_on(&comms[0]);
}

/* Each wait lasts about as long as it takes to be called a stall, so inquiries race with messages. */
static void near_stalls(void) {
    for (int round = 0; round < scenario_number; round++) {
        if (world_rank != round % world_size) receive_rank(left());
        if (world_rank == round % world_size) nap(120 + round * 7 % 30);
        send_rank(right());
        if (world_rank == round % world_size) receive_rank(left());
    }
}

static void idle_wait(void) {
    long before = usage().ru_nvcsw;
    if (world_rank == 0) nap(scenario_number);
    MPI_Barrier(WORLD);
    long sleeps = usage().ru_nvcsw - before;
    EXPECT(sleeps > 0 && sleeps < 50);
}

/* ---- Counting on buffering. The number is doubles, or messages. ---- */

static void send_head_to_head(MPI_Comm comm) {
    int count = (int)scenario_number;
    double *data = allocate(count, sizeof *data);
    for (int round = 0; round < 3; round++) {
        fill(data, count, world_rank + round);
        MPI_Send(data, count, MPI_DOUBLE, right(), 0, comm); /* send first */
        MPI_Recv(data, count, MPI_DOUBLE, left(), 0, comm, MPI_STATUS_IGNORE);
        verify(data, count, left() + round);
    }
    free(data);
}

static void head_to_head(void) { send_head_to_head(WORLD); }

static void head_to_head_on_duplicate(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    send_head_to_head(comm);
    MPI_Comm_free(&comm);
}

static void send_many(int to) {
    double data[128];
    for (int i = 0; i < scenario_number; i++) {
        fill(data, COUNT_OF(data), i);
        MPI_Send(data, COUNT_OF(data), MPI_DOUBLE, to, 1, WORLD);
    }
}

static void receive_many(int from) {
    double data[128];
    for (int i = 0; i < scenario_number; i++) {
        MPI_Recv(data, COUNT_OF(data), MPI_DOUBLE, from, 1, WORLD, MPI_STATUS_IGNORE);
        verify(data, COUNT_OF(data), i);
    }
}

static void flood_each_other(void) {
    send_many(right());
    receive_many(left());
}

/* ---- Load ---- */

/* The receiver waits for a rank that merely sleeps, so the sender must be held back. */
static void flood(void) {
    if (world_rank == 0) send_many(1);
    if (world_rank == 2) nap(1200), send_rank(1);
    if (world_rank != 1) return;
    receive_rank(2);
    receive_many(0);
    EXPECT(usage().ru_maxrss < 128 * 1024);
}

static void many_comms(void) {
    int count = (int)scenario_number;
    MPI_Comm *comms = allocate(count, sizeof *comms);
    for (int i = 0; i < count; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = count - 1; i >= 0; i -= 1000) count_ranks(comms[i]);
    for (int i = 0; i < count; i++) MPI_Comm_free(&comms[i]);
    free(comms);
}

static void huge_message(void) {
    int count = (int)(scenario_number * MIB / sizeof(double)), received;
    double *data = allocate(count, sizeof *data);
    MPI_Status status;
    if (world_rank == 0) {
        fill(data, count, 1);
        MPI_Send(data, count, MPI_DOUBLE, 1, 0, WORLD);
    } else {
        MPI_Recv(data, count, MPI_DOUBLE, 0, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &received);
        EXPECT_EQ(received, count);
        verify(data, count, 1);
    }
    free(data);
}

static void huge_type(void) {
    long before = usage().ru_maxrss;
    MPI_Datatype row, all;
    MPI_Count bytes;
    MPI_Type_vector(1000000, 1, 2, MPI_DOUBLE, &row);
    MPI_Type_contiguous(1000000, row, &all);
    MPI_Type_commit(&all);
    MPI_Type_size_c(all, &bytes);
    EXPECT_EQ(bytes, 8000000000000);
    EXPECT(usage().ru_maxrss - before < 10 * 1024);
    MPI_Type_free(&all);
    MPI_Type_free(&row);
}

static void many_ranks(void) { all_to_all(16); }

static void short_job(void) {
    ring(1 << scenario_number % 16, NULL);
    count_ranks(WORLD);
}

static void output_lines(void) {
    char letters[200];
    memset(letters, 'a' + world_rank, sizeof letters);
    for (int i = 0; i < 2000; i++) printf("%d %d %.*s\n", world_rank, i, 1 + i % 200, letters);
}

static void read_stdin(void) {
    int expected = 0;
    for (int value; scanf("%d", &value) == 1;) EXPECT_EQ(value, expected++);
    EXPECT_EQ(expected, world_rank == 0 ? scenario_number : 0);
}

/* The child finalises and exits, as it would through the program's exit handlers. */
static void run_children(void) {
    int status = system("exit 7");
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    pid_t child = fork();
    if (child == 0) exit(MPI_Finalize());
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

static void fork_system(void) {
    ring(MIB / 8, run_children);
    ring(MIB / 8, NULL);
}

/* ---- Tight places ---- */

static void large_messages(void) {
    ring(MIB / 2, NULL);
    all_to_all(MIB / 16);
}

static void without_dev_shm(void) {
    char line[512];
    large_messages();
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    while (fgets(line, sizeof line, maps)) EXPECT(!strstr(line, "/dev/shm") && !strstr(line, "/SYSV"));
    fclose(maps);
}

static void no_process_vm(void) { large_messages(); }

static void limit(int resource, rlim_t most) {
    struct rlimit before;
    EXPECT_EQ(getrlimit(resource, &before), 0);
    EXPECT_EQ(setrlimit(resource, &(struct rlimit){most, before.rlim_max}), 0);
}
static void limit_memory(void) { limit(RLIMIT_AS, MIB); }
static void limit_descriptors(void) { limit(RLIMIT_NOFILE, 3); }
static void no_memory(void) {}
static void no_descriptors(void) {}

int main(int argc, char **argv) {
    static const struct scenario all[] = {SCENARIO(slow_compute),
                                          SCENARIO(slow_sleep),
                                          SCENARIO(stopped_rank),
                                          SCENARIO(late_thread, .has_threads = true),
                                          SCENARIO(stuck_threads, .has_threads = true),
                                          SCENARIO(stuck_on_duplicates, .has_threads = true),
                                          SCENARIO(head_to_head_on_duplicate, .has_threads = true),
                                          SCENARIO(near_stalls),
                                          SCENARIO(idle_wait),
                                          SCENARIO(head_to_head),
                                          SCENARIO(flood_each_other),
                                          SCENARIO(flood),
                                          SCENARIO(many_comms),
                                          SCENARIO(huge_message),
                                          SCENARIO(huge_type),
                                          SCENARIO(many_ranks),
                                          SCENARIO(short_job),
                                          SCENARIO(output_lines),
                                          SCENARIO(read_stdin),
                                          SCENARIO(fork_system),
                                          SCENARIO(without_dev_shm),
                                          SCENARIO(no_process_vm, .before_init = deny_copies),
                                          SCENARIO(no_memory, .before_init = limit_memory),
                                          SCENARIO(no_descriptors, .before_init = limit_descriptors)};
    return run_scenario(all, COUNT_OF(all), argc, argv);
}
