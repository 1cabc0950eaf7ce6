// RDMA copies nothing, needs nothing of the other rank's program, and does not use memory that is gone.
// run: WEFT_RDMA=on WEFT_PROVIDER=tcp --split-nodes 2 -n 2
// run: WEFT_RDMA=on WEFT_REGISTRATION_CACHE=all WEFT_PROVIDER=net,tcp --split-nodes 2 -n 2
#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "net/helpers/pages.h"
#include "support/scenario.h"

enum { KIB = 1024, LARGE = 1024 * KIB, WINDOW = 2 * LARGE + 24, FEW_FRAMES = 2 * KIB };
enum { FRAMED, READ, WRITTEN, REGISTERED, COUNTERS };

/* With TEST_ADAPTER, the kernel's verbs move the data. Other providers need the progress thread of both ends.
 */
static bool has_adapter;
static bool must_register, is_cached; /* this rank's buffer for a message from rank 0 to rank 1 */
static pid_t other;
static MPI_T_pvar_session session;
static MPI_T_pvar_handle counters[COUNTERS];

static void open_counters(void) {
    const char *const names[] = {"framed_bytes", "rdma_read_bytes", "rdma_written_bytes", "registrations"};
    int index, unused;
    EXPECT_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &unused), 0);
    EXPECT_EQ(MPI_T_pvar_session_create(&session), 0);
    for (int i = 0; i < COUNTERS; i++) {
        EXPECT_EQ(MPI_T_pvar_get_index(names[i], MPI_T_PVAR_CLASS_COUNTER, &index), 0);
        EXPECT_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &counters[i], &unused), 0);
        EXPECT_EQ(MPI_T_pvar_start(session, counters[i]), 0);
    }
}

/* Since it was last taken. */
static long take(int counter) {
    unsigned long long value;
    EXPECT_EQ(MPI_T_pvar_readreset(session, counters[counter], &value), 0);
    return (long)value;
}

static void fill(char *data, int bytes, int seed) {
    for (int i = 0; i < bytes; i++) data[i] = (char)(seed + i % 251);
}

static void expect_filled(const char *data, int bytes, int seed) {
    int same = 0;
    while (same < bytes && data[same] == (char)(seed + same % 251)) same++;
    EXPECT_EQ(same, bytes);
}

/* ---- A rank that takes no part ---- */

static sigset_t wake_signal;

static void step_aside(void) {
    if (has_adapter) raise(SIGSTOP);
    while (sigwaitinfo(&wake_signal, NULL) < 0) continue;
}

static bool is_other_stopped(void) {
    char path[32], line[256];
    snprintf(path, sizeof path, "/proc/%d/stat", other);
    FILE *file = fopen(path, "r");
    EXPECT(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    return strrchr(line, ')')[2] == 'T';
}

static void await_other_aside(void) {
    while (has_adapter && !is_other_stopped()) nap(1);
}

static void wake_other(void) {
    EXPECT(!has_adapter || is_other_stopped());
    kill(other, SIGUSR1);
    kill(other, SIGCONT);
}

/* ---- The kernel's view ---- */

/* Its number for this process's registration of at least so many bytes and less than two pages more, or 0. */
static long registration_of(long bytes, long *length) {
    char command[64], line[512];
    long found = 0;
    snprintf(command, sizeof command, "rdma resource show mr pid %d", getpid());
    FILE *list = popen(command, "r"); // NOLINT(cert-env33-c)
    EXPECT(list != NULL);
    while (fgets(line, sizeof line, list)) {
        const char *number = strstr(line, " mrn "), *size = strstr(line, " mrlen ");
        EXPECT(number && size);
        long own = strtol(size + strlen(" mrlen "), NULL, 10);
        if (own < bytes || own >= bytes + 8 * KIB) continue;
        EXPECT_EQ(found, 0);
        found = 1 + strtol(number + strlen(" mrn "), NULL, 10);
        *length = own;
    }
    EXPECT_EQ(pclose(list), 0);
    return found;
}

/* ---- Messages ---- */

static void pass(char *data, int seed) {
    fill(data, LARGE, world_rank == 0 ? seed : -1);
    take(FRAMED);
    if (world_rank == 0) MPI_Send(data, LARGE, MPI_BYTE, 1, 0, WORLD);
    if (world_rank == 1) MPI_Recv(data, LARGE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    expect_filled(data, LARGE, seed);
    EXPECT_EQ(take(READ), world_rank == 1 ? LARGE : 0);
    EXPECT(take(FRAMED) < FEW_FRAMES);
}

static void repeat_a_buffer(char *data) {
    long length;
    pass(data, 1);
    EXPECT_EQ(take(REGISTERED), must_register);
    long first = has_adapter ? registration_of(LARGE, &length) : 0;
    for (int seed = 2; seed < 5; seed++) pass(data, seed);
    EXPECT_EQ(take(REGISTERED), must_register && !is_cached ? 3 : 0);
    if (has_adapter) EXPECT_EQ(first > 0, is_cached);
    if (has_adapter) EXPECT_EQ(registration_of(LARGE, &length), first);
}

/* Each of these leaves other pages at an address that has been registered, or could. */
static void replace_pages(char *data) {
    for (int way = 0; way < EXCHANGES; way++) {
        exchange_pages(data + LARGE / 2, LARGE / 4, way);
        pass(data, 40 + way);
        EXPECT_EQ(take(REGISTERED), must_register);
    }
    pid_t child = fork();
    if (child == 0) _exit(pause());
    pass(data, 14);
    EXPECT(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    for (int seed = 20; seed < 24; seed++) {
        char *block = allocate(LARGE, 1);
        pass(block, seed);
        free(block);
        malloc_trim(0);
    }
}

/* The receiver makes no call between starting the read and the end of the send. */
static void send_to_an_absent_receiver(char *data) {
    fill(data, LARGE, world_rank == 0 ? 25 : -1);
    if (world_rank == 0) {
        MPI_Send(data, LARGE, MPI_BYTE, 1, 0, WORLD);
        kill(other, SIGUSR1);
        return;
    }
    MPI_Request request;
    MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(data, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
    while (sigwaitinfo(&wake_signal, NULL) < 0) continue;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled(data, LARGE, 25);
    EXPECT_EQ(take(READ), LARGE);
}

static void read_from_an_absent_sender(char *data) {
    MPI_Request request;
    fill(data, LARGE, world_rank == 0 ? 30 : -1);
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        MPI_Isend(data, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
        step_aside();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return;
    }
    MPI_Message message;
    MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    await_other_aside();
    MPI_Mrecv(data, LARGE, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    wake_other();
    expect_filled(data, LARGE, 30);
    EXPECT_EQ(take(READ), LARGE);
}

/* ---- Windows ---- */

static void put_and_get(MPI_Win win, char *data, int bytes) {
    fill(data, bytes, bytes);
    MPI_Put(data, bytes, MPI_BYTE, 1, WINDOW - bytes, bytes, MPI_BYTE, win);
    MPI_Win_flush_local(1, win);
    fill(data, bytes, -1);
    MPI_Win_flush(1, win);
    MPI_Get(data, bytes, MPI_BYTE, 1, WINDOW - bytes, bytes, MPI_BYTE, win);
    MPI_Win_flush(1, win);
    expect_filled(data, bytes, bytes);
    EXPECT_EQ(take(WRITTEN), bytes);
    EXPECT_EQ(take(READ), bytes);
}

static void access_an_absent_target(MPI_Win win, const char *base, char *data) {
    const int sizes[] = {1, 8, 4 * KIB, 4 * KIB + 1, LARGE};
    long length = 0;
    if (has_adapter) EXPECT(registration_of(WINDOW, &length) > 0 && length == WINDOW);
    if (world_rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        await_other_aside();
        take(FRAMED);
        for (int i = 0; i < COUNT_OF(sizes); i++) put_and_get(win, data, sizes[i]);
        EXPECT(take(FRAMED) < FEW_FRAMES);
        wake_other();
        MPI_Win_unlock(1, win);
    } else {
        step_aside();
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        expect_filled(base + WINDOW - LARGE, LARGE, LARGE);
        MPI_Win_unlock(1, win);
    }
    MPI_Win_free(&win);
    if (has_adapter) EXPECT_EQ(registration_of(WINDOW, &length), 0);
}

int main(void) {
    has_adapter = getenv("TEST_ADAPTER");
    sigemptyset(&wake_signal);
    sigaddset(&wake_signal, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wake_signal, NULL);
    start_job();
    open_counters();
    must_register = has_adapter || world_rank == 0;
    bool caches_all = getenv("WEFT_REGISTRATION_CACHE");
    is_cached = must_register && has_userfaultfd() && (caches_all || (world_rank == 1 && !has_guards()));
    other = getpid();
    MPI_Sendrecv_replace(&other, 1, MPI_INT, !world_rank, 0, !world_rank, 0, WORLD, MPI_STATUS_IGNORE);
    char *data = map_at(NULL, LARGE), *base;
    repeat_a_buffer(data);
    replace_pages(data);
    send_to_an_absent_receiver(data);
    read_from_an_absent_sender(data);

    MPI_Win win;
    MPI_Win_allocate(WINDOW, 1, MPI_INFO_NULL, WORLD, &base, &win);
    access_an_absent_target(win, base, data);
    base = allocate(WINDOW, 1);
    MPI_Win_create(base, WINDOW, 1, MPI_INFO_NULL, WORLD, &win);
    access_an_absent_target(win, base, data);
    free(base);
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}
