/* What one rank does to a file reaches the others when the standard says so. On one file system that is
 * nearly free. `make test-guest` runs this on NFS, where each node has caches of its own. */
// run: --split-nodes 2 -n 2
// run: -n 3
#include "scratch.h"

enum { RECORD = 100, ROUNDS = 24, MOST_RANKS = 4, KEPT_FILE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static MPI_File file;
static MPI_Status status;

static int is_last(void) { return world_rank == world_size - 1; }

static void sync_barrier_sync(void) {
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

static void expect_size(MPI_Offset wanted) {
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    EXPECT_EQ(size, wanted);
    MPI_Barrier(WORLD);
}

static void expect_all(const char *bytes, int count, int wanted) {
    for (int i = 0; i < count; i++) EXPECT_EQ(bytes[i], wanted);
}

static void close_and_delete(void) {
    EXPECT_OK(MPI_File_close(&file));
    MPI_Barrier(WORLD);
    if (is_last()) EXPECT_OK(MPI_File_delete(scratch, MPI_INFO_NULL));
    MPI_Barrier(WORLD);
}

enum form { INDEPENDENT, NONBLOCKING, COLLECTIVE, AGGREGATED, ORDERED, SHARED, FORMS };

/* The ranks' records take turns, so every page has several writers. */
static void write_records(enum form form, int letter) {
    static char records[ROUNDS * RECORD];
    memset(records, letter + world_rank, sizeof records);
    if (form == AGGREGATED) {
        MPI_Datatype record;
        MPI_Type_contiguous(RECORD, MPI_CHAR, &record);
        MPI_Type_commit(&record);
        set_cyclic_view(file, record, "native");
        set_hint(file, "cb_buffer_size", 640);
        MPI_File_write_all(file, records, ROUNDS, record, &status);
        MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
        MPI_Type_free(&record);
        return;
    }
    if (form >= ORDERED) MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    for (MPI_Offset round = 0; round < ROUNDS; round++) {
        MPI_Offset at = (round * world_size + world_rank) * RECORD;
        MPI_Request request = MPI_REQUEST_NULL;
        if (form == INDEPENDENT) MPI_File_write_at(file, at, records, RECORD, MPI_CHAR, &status);
        if (form == NONBLOCKING) MPI_File_iwrite_at(file, at, records, RECORD, MPI_CHAR, &request);
        if (form == COLLECTIVE) MPI_File_write_at_all(file, at, records, RECORD, MPI_CHAR, &status);
        if (form == ORDERED) MPI_File_write_ordered(file, records, RECORD, MPI_CHAR, &status);
        for (int rank = 0; form == SHARED && rank < world_size; rank++) {
            if (rank == world_rank) MPI_File_write_shared(file, records, RECORD, MPI_CHAR, &status);
            MPI_Barrier(WORLD);
        }
        MPI_Wait(&request, &status);
    }
}

static void expect_records(int letter) {
    static char all[MOST_RANKS * ROUNDS][RECORD];
    MPI_File_read_at(file, 0, all, sizeof all, MPI_CHAR, &status);
    EXPECT_EQ(elements_in(&status, MPI_CHAR), world_size * ROUNDS * RECORD);
    for (int i = 0; i < world_size * ROUNDS; i++) expect_all(all[i], RECORD, letter + i % world_size);
}

/* The second pass overwrites what every rank has just read. */
static void test_records(enum form form) {
    file = open_scratch(KEPT_FILE);
    write_records(form, 'a');
    sync_barrier_sync();
    expect_size(world_size * ROUNDS * RECORD);
    expect_records('a');
    sync_barrier_sync();
    write_records(form, 'k');
    EXPECT_OK(MPI_File_close(&file));
    file = open_scratch(MPI_MODE_RDONLY);
    expect_records('k');
    close_and_delete();
}

/* The ranks also have a reader each, which stays open throughout. */
static void test_separate_opens(void) {
    MPI_File reader, writer;
    EXPECT_OK(MPI_File_open(MPI_COMM_SELF, scratch, KEPT_FILE, MPI_INFO_NULL, &writer));
    EXPECT_OK(MPI_File_open(MPI_COMM_SELF, scratch, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader));
    for (int letter = 'a'; letter <= 'b'; letter++) {
        file = writer;
        write_records(INDEPENDENT, letter);
        MPI_File_sync(writer);
        file = reader;
        sync_barrier_sync();
        expect_size(world_size * ROUNDS * RECORD);
        expect_records(letter);
        sync_barrier_sync();
    }
    EXPECT_OK(MPI_File_close(&writer));
    close_and_delete();
}

/* In atomic mode a write needs no sync to be seen, and nobody sees a part of one. */
static void test_atomic_mode(void) {
    static char block[9000];
    file = open_scratch(KEPT_FILE);
    MPI_File_set_atomicity(file, 1);
    for (int round = 1; round <= 6; round++) {
        if (round % world_size == world_rank)
            MPI_File_write_at(file, 5, memset(block, round, sizeof block), 1500 * round, MPI_CHAR, &status);
        MPI_Barrier(WORLD);
        MPI_File_read_at(file, 5, block, sizeof block, MPI_CHAR, &status);
        EXPECT_EQ(elements_in(&status, MPI_CHAR), 1500 * round);
        expect_all(block, 1500 * round, round);
        expect_size(5 + 1500 * round);
    }
    for (int round = 0; round < 10; round++) {
        MPI_File_write_at(file, 5, memset(block, 10 * world_rank + round, sizeof block), sizeof block,
                          MPI_CHAR, &status);
        MPI_File_read_at(file, 5, block, sizeof block, MPI_CHAR, &status);
        expect_all(block, sizeof block, block[0]);
    }
    close_and_delete();
}

static void append_by_last(MPI_Offset at) {
    if (is_last()) MPI_File_write_at(file, at, "xxxxx", 5, MPI_CHAR, &status);
    sync_barrier_sync();
}

/* Rank 0 makes the changes, each time with an outdated idea of the size. */
static void test_sizes(void) {
    char bytes[16];
    MPI_Offset position;
    file = open_scratch(KEPT_FILE);
    append_by_last(0);
    MPI_File_set_size(file, 0);
    expect_size(0);
    append_by_last(4093);
    MPI_File_preallocate(file, 9001);
    expect_size(9001);
    MPI_File_read_at(file, 4093, bytes, 6, MPI_CHAR, &status);
    EXPECT_TEXT(bytes, "xxxxx");
    append_by_last(9001);
    MPI_File_seek_shared(file, 0, MPI_SEEK_END);
    MPI_File_get_position_shared(file, &position);
    EXPECT_EQ(position, 9006);

    MPI_File_read_at(file, 9001, memset(bytes, '-', sizeof bytes), sizeof bytes, MPI_CHAR, &status);
    EXPECT_EQ(elements_in(&status, MPI_CHAR), 5);
    expect_all(bytes + 5, sizeof bytes - 5, '-');
    MPI_Barrier(WORLD);
    append_by_last(9006);
    EXPECT_OK(MPI_File_close(&file));
    file = open_scratch(MPI_MODE_WRONLY | MPI_MODE_APPEND);
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, 9011);
    close_and_delete();
}

/* On NFS it takes several calls, and the last meets the end of the file. */
static void test_long_read(void) {
    enum { END = (4 << 20) + 5, ASKED = 9 << 20 };
    char *bytes = memset(allocate(ASKED, 1), '-', ASKED);
    file = open_scratch(NEW_FILE);
    append_by_last(END - 5);
    MPI_File_read_at(file, 0, bytes, ASKED, MPI_CHAR, &status);
    EXPECT_EQ(elements_in(&status, MPI_CHAR), END);
    expect_all(bytes, END - 5, 0);
    expect_all(bytes + END - 5, 5, 'x');
    expect_all(bytes + END, ASKED - END, '-');
    EXPECT_OK(MPI_File_close(&file));
    free(bytes);
}

static void create_by_first(const char *name, char letter) {
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        EXPECT_OK(MPI_File_open(MPI_COMM_SELF, name, KEPT_FILE | MPI_MODE_EXCL, MPI_INFO_NULL, &file));
        EXPECT_OK(MPI_File_write(file, &letter, 1, MPI_CHAR, &status));
        EXPECT_OK(MPI_File_close(&file));
    }
    MPI_Barrier(WORLD);
}

static void expect_letter(MPI_Comm comm, const char *name, char wanted) {
    char letter = 0;
    EXPECT_OK(MPI_File_open(comm, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    EXPECT_OK(MPI_File_read(file, &letter, 1, MPI_CHAR, &status));
    EXPECT_EQ(letter, wanted);
    EXPECT_OK(MPI_File_close(&file));
    MPI_Barrier(WORLD);
}

/* Every rank has looked for each name just before it comes to be, or while it meant another file. */
static void test_names(MPI_Comm comm) {
    char folder[80], name[96], old[96];
    snprintf(folder, sizeof folder, "%s.folder", scratch);
    snprintf(name, sizeof name, "%s/new", folder);
    snprintf(old, sizeof old, "%s/old", folder);
    EXPECT_ERROR(MPI_File_open(comm, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    MPI_Barrier(WORLD);
    if (world_rank == 0) EXPECT_EQ(mkdir(folder, 0777), 0);
    create_by_first(name, 'a');
    expect_letter(comm, name, 'a');
    EXPECT(access(old, F_OK) != 0);
    MPI_Barrier(WORLD);
    if (world_rank == 0) EXPECT_EQ(rename(name, old), 0);
    create_by_first(name, 'b');
    expect_letter(comm, name, 'b');
    expect_letter(comm, old, 'a');
    if (world_rank == 0) EXPECT_EQ(unlink(name) + unlink(old), 0);
    MPI_Barrier(WORLD);
    EXPECT_ERROR(MPI_File_open(comm, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    create_by_first(name, 'c');
    if (is_last()) EXPECT_OK(MPI_File_delete(name, MPI_INFO_NULL));
    if (is_last()) EXPECT_EQ(rmdir(folder), 0);
    MPI_Barrier(WORLD);
}

static void test_creating_together(void) {
    for (int round = 0; round < 5; round++) {
        (void)access(scratch, F_OK);
        MPI_Barrier(WORLD);
        file = open_scratch(NEW_FILE);
        expect_size(0);
        append_by_last(0);
        expect_size(5);
        EXPECT_OK(MPI_File_close(&file));
    }
}

int main(void) {
    start_job();
    name_scratch();
    test_creating_together();
    test_names(WORLD);
    test_names(MPI_COMM_SELF);
    for (enum form form = 0; form < FORMS; form++) test_records(form);
    test_separate_opens();
    test_atomic_mode();
    test_sizes();
    test_long_read();
    MPI_Finalize();
}
