/* Every call that reads or writes, shared pointers, atomic mode, and threads. */
// run: -n 4
// run: -n 1
// run: --split-nodes 3 -n 4
// sanitizers: thread
#include <pthread.h>

#include "scratch.h"

enum { EACH = 40, MOST_RANKS = 4 };

static MPI_File file;
static int out[EACH], in[EACH];
static MPI_Status status;
static MPI_Request request;

/* ---- Every form ---- */

static void prepare_form(void) {
    for (int i = 0; i < EACH; i++) out[i] += 1000;
    memset(in, 0, sizeof in);
    memset(&status, 0, sizeof status);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
}

static void turn_round(void) {
    EXPECT_EQ(elements_in(&status, MPI_INT), EACH);
    memset(&status, 0, sizeof status);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
}

static void check_form(void) {
    EXPECT_EQ(elements_in(&status, MPI_INT), EACH);
    EXPECT_EQ(memcmp(in, out, sizeof in), 0);
}

/* Each takes a verb, the rest of the name, "_c" or nothing, and the arguments. */
#define NOW(verb, name, c, ...) MPI_File_##verb##name##c(file, __VA_ARGS__, EACH, MPI_INT, &status)
#define LATER(verb, name, c, ...)                                                                            \
    MPI_File_i##verb##name##c(file, __VA_ARGS__, EACH, MPI_INT, &request), MPI_Wait(&request, &status)
#define SPLIT(verb, name, c, ...)                                                                            \
    MPI_File_##verb##name##_begin##c(file, __VA_ARGS__, EACH, MPI_INT),                                      \
        MPI_File_##verb##name##_end(file, in, &status)

#define ROUND_TRIP(HOW, name, c, ...)                                                                        \
    prepare_form(), HOW(write, name, c, __VA_ARGS__ out), turn_round(), HOW(read, name, c, __VA_ARGS__ in),  \
        check_form()
#define BOTH_WIDTHS(HOW, name, ...)                                                                          \
    ROUND_TRIP(HOW, name, , __VA_ARGS__), ROUND_TRIP(HOW, name, _c, __VA_ARGS__)

static void test_every_form(void) {
    for (int i = 0; i < EACH; i++) out[i] = i * world_size + world_rank;
    file = open_scratch(NEW_FILE);
    set_cyclic_view(file, MPI_INT, "native");
    BOTH_WIDTHS(NOW, _at, 3, );
    BOTH_WIDTHS(LATER, _at, 3, );
    BOTH_WIDTHS(NOW, _at_all, 3, );
    BOTH_WIDTHS(LATER, _at_all, 3, );
    BOTH_WIDTHS(SPLIT, _at_all, 3, );
    BOTH_WIDTHS(NOW, , );
    BOTH_WIDTHS(LATER, , );
    BOTH_WIDTHS(NOW, _all, );
    BOTH_WIDTHS(LATER, _all, );
    BOTH_WIDTHS(SPLIT, _all, );

    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    BOTH_WIDTHS(NOW, _ordered, );
    BOTH_WIDTHS(SPLIT, _ordered, );
    /* It is not known who gets which record, so all are alike. */
    for (int i = 0; i < EACH; i++) out[i] = i;
    BOTH_WIDTHS(NOW, _shared, );
    BOTH_WIDTHS(LATER, _shared, );
    MPI_File_close(&file);
}

/* ---- The shared pointer ---- */

static MPI_Offset shared_position(void) {
    MPI_Offset position;
    MPI_Barrier(WORLD);
    MPI_File_get_position_shared(file, &position);
    MPI_Barrier(WORLD);
    return position;
}

static void test_ordered(void) {
    file = open_scratch(NEW_FILE);
    MPI_File_write_ordered(file, &"..aabbbccc"[2 * world_rank], world_rank, MPI_CHAR, &status);
    int total = world_size * (world_size - 1) / 2;
    expect_scratch("abbbcc", total);
    EXPECT_EQ(shared_position(), total);
    MPI_File_seek_shared(file, 5, MPI_SEEK_CUR);
    EXPECT_EQ(shared_position(), total + 5);
    MPI_File_seek_shared(file, 2, MPI_SEEK_END);
    EXPECT_EQ(shared_position(), total + 2);
    MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
    EXPECT_EQ(shared_position(), 0);
    MPI_File_close(&file);
}

static void test_sequential(void) {
    file = open_scratch(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE);
    if (world_rank == world_size - 1) MPI_File_write_shared(file, "abc", 3, MPI_CHAR, &status);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT, "external32", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &(short){(short)('0' + world_rank)}, 1, MPI_SHORT, &status);
    expect_scratch("abc\0000\0001\0002\0003", 3 + 2 * world_size);
    MPI_File_close(&file);
}

/* ---- Nonblocking collectives ---- */

/* Rank 0 starts all its accesses before any other starts one, and they finish the two files in any order. */
static void test_starting_does_not_wait(void) {
    enum { CALLS = 4, PART = EACH / CALLS };
    MPI_File files[2];
    MPI_Request requests[2 * CALLS];
    files[0] = open_scratch(NEW_FILE);
    files[1] = open_scratch(MPI_MODE_WRONLY);
    for (int f = 0; f < 2; f++) set_cyclic_view(files[f], MPI_INT, "native");
    MPI_File_seek(files[1], EACH, MPI_SEEK_SET);
    for (int i = 0; i < EACH; i++) out[i] = i * world_size + world_rank;

    if (world_rank > 0) MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2 * CALLS; i++)
        MPI_File_iwrite_all(files[(i / CALLS + world_rank) % 2], out + i % CALLS * PART, PART, MPI_INT,
                            &requests[i]);
    if (world_rank + 1 < world_size) MPI_Ssend(NULL, 0, MPI_INT, world_rank + 1, 0, WORLD);
    for (int done = 0; !done;) MPI_Testall(2 * CALLS, requests, &done, MPI_STATUSES_IGNORE);

    int wanted[2 * EACH * MOST_RANKS];
    for (int i = 0; i < 2 * EACH * world_size; i++) wanted[i] = i % (EACH * world_size);
    expect_scratch(wanted, sizeof out * 2 * world_size);
    MPI_File_close(&files[1]);
    MPI_File_close(&files[0]);
}

/* ---- Atomic mode and threads ---- */

enum { THREADS = 2, TURNS = 40 };

static void run_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    int ids[THREADS];
    for (int t = 0; t < THREADS; t++) {
        ids[t] = world_rank * THREADS + t;
        EXPECT_EQ(pthread_create(&threads[t], NULL, work, &ids[t]), 0);
    }
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
}

static void *overwrite(void *id) {
    for (int turn = 0; turn < TURNS; turn++) {
        int values[EACH];
        for (int i = 0; i < EACH; i++) values[i] = *(int *)id * TURNS + turn;
        if (*(int *)id % THREADS == 0 && turn % 4 == 0)
            MPI_File_write_at_all(file, 0, values, EACH, MPI_INT, MPI_STATUS_IGNORE);
        else
            MPI_File_write_at(file, 0, values, EACH, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, values, EACH, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 1; i < EACH; i++) EXPECT_EQ(values[i], values[0]);
    }
    return NULL;
}

static void test_atomic_mode(void) {
    file = open_scratch(NEW_FILE);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 8, &spaced);
    set_view(file, 0, MPI_INT, spaced, "native");
    int atomic;
    MPI_File_get_atomicity(file, &atomic);
    EXPECT(!atomic);
    MPI_File_set_atomicity(file, 1 + world_rank);
    MPI_File_get_atomicity(file, &atomic);
    EXPECT_EQ(atomic, 1);
    run_threads(overwrite);
    MPI_File_close(&file);
}

static void *append(void *id) {
    for (int turn = 0; turn < TURNS; turn++)
        MPI_File_write_shared(file, (int[]){*(int *)id, turn}, 2, MPI_INT, MPI_STATUS_IGNORE);
    return NULL;
}

static void test_shared_log(void) {
    file = open_scratch(NEW_FILE);
    run_threads(append);
    MPI_File_sync(file);
    int records = world_size * THREADS * TURNS, log[MOST_RANKS * THREADS * TURNS][2],
        seen[MOST_RANKS * THREADS] = {0};
    EXPECT_EQ(shared_position(), records * sizeof log[0]);
    MPI_File_read_at_all(file, 0, log, 2 * records, MPI_INT, &status);
    for (int i = 0; i < records; i++) EXPECT_EQ(log[i][1], seen[log[i][0]]++);
    MPI_File_close(&file);
}

static MPI_File thread_files[THREADS];

static void *write_together(void *id) {
    int t = *(int *)id % THREADS;
    for (int turn = 0; turn < TURNS / 4; turn++) {
        int values[EACH], back[EACH];
        for (int i = 0; i < EACH; i++) values[i] = (*(int *)id * TURNS + turn) * EACH + i;
        MPI_File_write_at_all(thread_files[t], t * EACH, values, EACH, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at_all(thread_files[t], t * EACH, back, EACH, MPI_INT, MPI_STATUS_IGNORE);
        EXPECT_EQ(memcmp(back, values, sizeof back), 0);
    }
    return NULL;
}

static void test_collectives_in_threads(void) {
    for (int t = 0; t < THREADS; t++) {
        thread_files[t] = open_scratch(t ? MPI_MODE_RDWR : NEW_FILE);
        set_cyclic_view(thread_files[t], MPI_INT, "external32");
        set_hint(thread_files[t], "cb_buffer_size", 128);
    }
    run_threads(write_together);
    for (int t = 0; t < THREADS; t++) MPI_File_close(&thread_files[t]);
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    EXPECT(world_size <= MOST_RANKS);
    name_scratch();
    test_every_form();
    test_ordered();
    test_sequential();
    test_starting_does_not_wait();
    test_atomic_mode();
    test_shared_log();
    test_collectives_in_threads();
    MPI_Finalize();
}
