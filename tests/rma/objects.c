// Windows as objects: their memory, attributes, names, hints and handlers, and the progress thread's life.
// run: -n 3
// run: -n 1
#include <dirent.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

#include "rma/windows.h"
#include "support/random.h"

static int next, previous;

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    return found ? value : NULL;
}

static MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void expect_hint(MPI_Win win, const char *key, const char *wanted) {
    char value[64] = "(none)";
    int found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    MPI_Info_free(&info);
    EXPECT_TEXT(value, wanted);
}

static void set_hint(MPI_Win win, const char *key, const char *value) {
    MPI_Info info = info_of(key, value);
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
}

static void test_descriptions(enum flavour flavour) {
    const int flavours[] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_CREATE,
                            MPI_WIN_FLAVOR_DYNAMIC};
    struct window window = window_open(flavour, 24, WORLD);
    MPI_Win win = window.win;
    EXPECT(attribute(win, MPI_WIN_BASE) == (flavour == DYNAMIC ? MPI_BOTTOM : window.memory));
    EXPECT_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), flavour == DYNAMIC ? 0 : 24);
    EXPECT_EQ(*(int *)attribute(win, MPI_WIN_DISP_UNIT), 1);
    EXPECT_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), flavours[flavour]);
    EXPECT_EQ(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

    char name[MPI_MAX_OBJECT_NAME];
    int length, rank;
    MPI_Win_get_name(win, name, &length);
    EXPECT_TEXT(name, "");
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, name, &length);
    EXPECT_TEXT(name, "halo");

    MPI_Group group;
    MPI_Win_get_group(win, &group);
    MPI_Group_rank(group, &rank);
    EXPECT_EQ(rank, world_rank);
    MPI_Group_free(&group);

    expect_hint(win, "accumulate_ordering", "rar,raw,war,waw");
    set_hint(win, "accumulate_ordering", "rar,waw");
    set_hint(win, "accumulate_ordering", "rar,sideways");
    set_hint(win, "no_locks", "true");
    set_hint(win, "colour", "blue");
    expect_hint(win, "accumulate_ordering", "rar,waw");
    expect_hint(win, "no_locks", "true");
    expect_hint(win, "colour", "(none)");
    expect_hint(win, "mpi_memory_alloc_kinds",
                MPIX_Query_cuda_support() ? "mpi,system,cuda,cuda:device,cuda:host,cuda:managed"
                                          : "mpi,system");
    window_close(&window);
}

static int deletions, handled;

static int count_deletion(MPI_Win win, int key, void *value, void *state) {
    EXPECT_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), 8);
    deletions++;
    return *(int *)value;
}

static void note_error(MPI_Win *win, int *code, ...) { handled = class_of(*code); }

static void test_callbacks(void) {
    struct window window = window_open(CREATED, 8, WORLD);
    MPI_Errhandler handler, found;
    MPI_Win_get_errhandler(window.win, &found);
    EXPECT(found == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(window.win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(window.win, MPI_ERR_RMA_CONFLICT);
    EXPECT_EQ(handled, MPI_ERR_RMA_CONFLICT);

    int key, outcome = MPI_SUCCESS;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(window.win, key, &outcome);
    EXPECT(attribute(window.win, key) == &outcome);
    MPI_Win_delete_attr(window.win, key);
    EXPECT(deletions == 1 && !attribute(window.win, key));
    MPI_Win_set_attr(window.win, key, &outcome);
    MPI_Win_free_keyval(&key);
    if (world_rank == 0) {
        outcome = MPI_ERR_OTHER;
        MPI_Win_free(&window.win);
        EXPECT_EQ(handled, MPI_ERR_OTHER);
        outcome = MPI_SUCCESS;
    }
    window_close(&window);
    EXPECT_EQ(deletions, world_rank == 0 ? 3 : 2);
}

/* Rank r has r ints, with a unit of its own. */
static void test_shared_memory(const char *scattered) {
    MPI_Info info = info_of("alloc_shared_noncontig", scattered);
    MPI_Win win;
    int *mine, *theirs, *end = NULL, unit;
    MPI_Aint size, large_unit;
    MPI_Win_allocate_shared_c(world_rank * (MPI_Aint)sizeof(int), world_rank + 1, info, WORLD, &mine, &win);
    MPI_Info_free(&info);
    expect_hint(win, "alloc_shared_noncontig", scattered);
    for (int i = 0; i < world_rank; i++) mine[i] = world_rank;
    MPI_Win_fence(0, win);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Win_shared_query_c(win, rank, &size, &large_unit, &theirs);
        EXPECT(size == rank * (MPI_Aint)sizeof(int) && large_unit == rank + 1);
        if (rank > 0 && *scattered == 'f') EXPECT(theirs == end);
        if (rank == 0 && *scattered == 't') EXPECT(theirs == NULL);
        for (int i = 0; i < rank; i++) EXPECT_EQ(theirs[i], rank);
        end = rank > 0 ? theirs + rank : theirs;
    }
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &theirs);
    EXPECT_EQ(size, world_size > 1 ? sizeof(int) : 0);
    MPI_Win_free(&win);
}

static void test_alignment_and_units(const char *alignment) {
    MPI_Info info = info_of("mpi_minimum_memory_alignment", alignment);
    MPI_Win allocated, created;
    char *mine, *theirs, own[64] = {0};
    MPI_Aint size;
    int unit;
    MPI_Win_allocate_c(64, world_rank + 1, info, WORLD, &mine, &allocated);
    MPI_Win_create_c(own, 64, world_rank + 1, info, WORLD, &created);
    MPI_Info_free(&info);
    EXPECT_EQ((uintptr_t)mine % strtoul(alignment, NULL, 10), 0);
    for (MPI_Win *win = (MPI_Win[]){allocated, created, MPI_WIN_NULL}; *win != MPI_WIN_NULL; win++) {
        MPI_Win_fence(0, *win);
        MPI_Put("x", 1, MPI_CHAR, next, 5, 1, MPI_CHAR, *win);
        MPI_Win_fence(0, *win);
    }
    EXPECT(mine[5 * (world_rank + 1L)] == 'x' && own[5 * (world_rank + 1L)] == 'x');
    MPI_Win_shared_query(allocated, next, &size, &unit, &theirs);
    EXPECT(size == 64 && theirs[5L * unit] == 'x');
    MPI_Win_shared_query(created, next, &size, &unit, &theirs);
    EXPECT_EQ(size, next == world_rank ? 64 : 0);
    MPI_Win_shared_query(created, MPI_PROC_NULL, &size, &unit, &theirs);
    EXPECT(size == (world_rank == 0 ? 64 : 0) && unit == 1);
    MPI_Win_free(&created);
    MPI_Win_free(&allocated);
}

/* All ranks attach and detach the same cells, and an access must succeed exactly where they are attached. */
static void test_attachments(void) {
    enum { CELLS = 2000 };
    static int cells[CELLS + 2];
    static char is_attached[CELLS + 2];
    struct random chance = {5};
    MPI_Aint mine, theirs;
    MPI_Datatype skipping;
    MPI_Win win;
    MPI_Type_vector(2, 1, 2, MPI_INT, &skipping);
    MPI_Type_commit(&skipping);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Get_address(cells, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_ERROR(MPI_Win_attach(win, NULL, 0), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Win_detach(win, NULL), MPI_SUCCESS);
    for (int changes = 0; changes < CELLS; changes = 2 * changes + 50) {
        for (int n = 0; n < changes; n++) {
            int i = random_in(&chance, 0, CELLS - 1);
            if (is_attached[i])
                EXPECT_ERROR(MPI_Win_attach(win, (char *)&cells[i] + 1, 1), MPI_ERR_RMA_ATTACH);
            EXPECT_ERROR(MPI_Win_detach(win, &cells[i]), is_attached[i] ? MPI_SUCCESS : MPI_ERR_BASE);
            if ((is_attached[i] ^= 1)) EXPECT_ERROR(MPI_Win_attach(win, &cells[i], sizeof(int)), MPI_SUCCESS);
            cells[i] = i;
        }
        MPI_Win_fence(0, win);
        for (int i = 0; i < CELLS; i++) {
            int got[2], step = 1 + i % 2, allowed = is_attached[i] && is_attached[i + step];
            EXPECT_ERROR(MPI_Get(got, 2, MPI_INT, next, theirs + i * (MPI_Aint)sizeof(int), 3 - step,
                                 step == 1 ? MPI_INT : skipping, win),
                         allowed ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
            if (allowed) EXPECT(got[0] == i && got[1] == i + step);
        }
        MPI_Win_fence(0, win);
    }
    MPI_Win_free(&win);
    MPI_Type_free(&skipping);
}

/* A cost that grew with the square of their number would take minutes. */
static void test_many_attachments(void) {
    enum { CELLS = 1 << 18, SCATTER = 100003 };
    char *cells = allocate(CELLS, 1);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    for (long i = 0; i < CELLS; i++) MPI_Win_attach(win, cells + i * SCATTER % CELLS, 1);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (long i = 0; i < CELLS; i++)
        EXPECT_EQ(MPI_Win_detach(win, cells + i * (SCATTER + 2) % CELLS), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Win_detach(win, cells), MPI_ERR_BASE);
    MPI_Win_free(&win);
    free(cells);
}

/* The model has the start of the attachment that each cell belongs to, plus one. */
static void test_attachments_against_model(void) {
    enum { CELLS = 3000, LONGEST = 6 };
    static char cells[CELLS + LONGEST], copy[LONGEST];
    static int owners[CELLS + LONGEST];
    struct random random = {7};
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int step = 0; step < 30000; step++) {
        int start = random_in(&random, 0, CELLS - 1), length = random_in(&random, 1, LONGEST), covered = 0;
        MPI_Aint address;
        MPI_Get_address(cells + start, &address);
        for (int i = 0; i < length; i++) covered += owners[start + i] != 0;
        EXPECT_EQ(MPI_Get(copy, length, MPI_CHAR, 0, address, length, MPI_CHAR, win),
                  covered == length ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        if (step % 2) {
            EXPECT_EQ(MPI_Win_attach(win, cells + start, length), covered ? MPI_ERR_RMA_ATTACH : MPI_SUCCESS);
            for (int i = 0; !covered && i < length; i++) owners[start + i] = start + 1;
        } else {
            EXPECT_EQ(MPI_Win_detach(win, cells + start),
                      owners[start] == start + 1 ? MPI_SUCCESS : MPI_ERR_BASE);
            for (int i = 0; i < LONGEST && owners[start + i] == start + 1; i++) owners[start + i] = 0;
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* They outlive their communicator, whose ranks are in reverse order. */
static void test_many_windows(void) {
    enum { WINDOWS = 200 };
    static struct window windows[WINDOWS];
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -world_rank, &reversed);
    for (int i = 0; i < WINDOWS; i++) windows[i] = window_open(i % FLAVOURS, sizeof(int), reversed);
    MPI_Comm_free(&reversed);
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_fence(0, windows[i].win);
        MPI_Accumulate(&i, 1, MPI_INT, 0, windows[i].start[0], 1, MPI_INT, MPI_SUM, windows[i].win);
        MPI_Win_fence(0, windows[i].win);
        EXPECT_EQ(*(int *)windows[i].memory, world_rank == world_size - 1 ? i * world_size : 0);
        window_close(&windows[i]);
    }
}

static int count_threads(void) {
    DIR *folder = opendir("/proc/self/task");
    EXPECT(folder != NULL);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

/* If the progress thread took the signal, that would end the process. */
static void test_helper_takes_no_signal(void) {
    sigset_t set;
    int taken;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    sigwait(&set, &taken);
    EXPECT_EQ(taken, SIGUSR1);
}

int main(void) {
    int threads = count_threads();
    start_job();
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    test_shared_memory("false");
    test_shared_memory("true");
    EXPECT_EQ(count_threads(), threads + (world_size > 1));
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) test_descriptions(flavour);
    test_callbacks();
    test_alignment_and_units("512");
    test_alignment_and_units("1048576");
    test_attachments();
    if (world_size == 1) test_many_attachments();
    if (world_size == 1) test_attachments_against_model();
    test_many_windows();
    test_helper_takes_no_signal();
    EXPECT_EQ(count_threads(), threads + (world_size > 1));
    MPI_Finalize();
    /* The kernel lists a thread for a moment after it has been joined. */
    for (int tries = 0; tries < 1000 && count_threads() > threads; tries++) usleep(1000);
    EXPECT_EQ(count_threads(), threads);
    return 0;
}
