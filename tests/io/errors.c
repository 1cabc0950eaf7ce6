/* Each failure has the right class, names the file, and is the same on all ranks of a collective call. */
// run: -n 3
// run: -n 1
#include <signal.h>
#include <stdint.h>
#include <sys/fsuid.h>
#include <sys/resource.h>

#include "scratch.h"

#define EXPECT_FAILURE(call, wanted, name) (EXPECT_ERROR(call, wanted), expect_mention(wanted, name))
#define NO_INFO MPI_INFO_NULL

enum { EACH = 1000 };

static MPI_File file;
static MPI_Status status;
static MPI_Request request;
static int data[EACH];

static void expect_mention(int code, const char *name) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    if (!strstr(text, name)) EXPECT_TEXT(text, name);
}

static int is_last(void) { return world_rank == world_size - 1; }
static int try_open(const char *name, int mode) { return MPI_File_open(WORLD, name, mode, NO_INFO, &file); }

/* MPI_COMM_WORLD's errors are fatal throughout, so none of these may go there. */
static void test_opening(void) {
    EXPECT_FAILURE(try_open(scratch, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE, scratch);
    EXPECT(file == MPI_FILE_NULL);
    EXPECT_FAILURE(MPI_File_delete(scratch, NO_INFO), MPI_ERR_NO_SUCH_FILE, scratch);
    EXPECT_ERROR(try_open(NULL, MPI_MODE_RDONLY), MPI_ERR_ARG);
    EXPECT_ERROR(try_open("ufs:", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    EXPECT_ERROR(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    EXPECT_ERROR(MPI_File_open(MPI_COMM_NULL, scratch, NEW_FILE, NO_INFO, &file), MPI_ERR_COMM);
    const int bad_modes[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                             MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, NEW_FILE | MPI_MODE_NOPUT};
    for (int i = 0; i < COUNT_OF(bad_modes); i++)
        EXPECT_FAILURE(try_open(scratch, is_last() ? bad_modes[i] : NEW_FILE), MPI_ERR_AMODE, scratch);
    if (world_size > 1)
        EXPECT_ERROR(try_open(scratch, NEW_FILE | (is_last() ? MPI_MODE_APPEND : 0)), MPI_ERR_NOT_SAME);
    if (world_size > 1) {
        EXPECT_ERROR(try_open(is_last() ? "weft-test-absent" : scratch, NEW_FILE), MPI_ERR_NO_SUCH_FILE);
        if (is_last()) expect_mention(MPI_ERR_NO_SUCH_FILE, "rank 0 has opened");
    }
    MPI_Barrier(WORLD);
    EXPECT(access(scratch, F_OK) != 0);

    store_scratch("kept", 4);
    EXPECT_FAILURE(try_open(scratch, NEW_FILE), MPI_ERR_FILE_EXISTS, scratch);
    EXPECT_ERROR(try_open(is_last() ? "weft-test-absent" : scratch, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    expect_scratch("kept", 4);
}

/* Root may open anything, so it acts as another user for a moment. */
static void test_permission(void) {
    enum { NOBODY = 65534 };
    if (world_rank == 0) EXPECT_EQ(chmod(scratch, 0), 0);
    MPI_Barrier(WORLD);
    if (geteuid() == 0) setfsuid(NOBODY);
    EXPECT_FAILURE(try_open(scratch, MPI_MODE_RDONLY), MPI_ERR_ACCESS, scratch);
    setfsuid(geteuid());
    if (world_rank == 0) EXPECT_EQ(chmod(scratch, 0600), 0);
}

/* A view of two pairs of ints, of which the first is at 1. */
static int try_two_pairs(int second) {
    MPI_Datatype filetype;
    MPI_Type_create_indexed_block(2, 2, (int[]){1, second}, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    int error = MPI_File_set_view(file, 0, MPI_INT, filetype, "native", NO_INFO);
    MPI_Type_free(&filetype);
    return error;
}

static void test_forbidden_by_mode(void) {
    EXPECT_OK(try_open(scratch, MPI_MODE_RDONLY));
    EXPECT_FAILURE(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_READ_ONLY, scratch);
    EXPECT_ERROR(MPI_File_iwrite_all(file, data, 1, MPI_INT, &request), MPI_ERR_READ_ONLY);
    EXPECT_ERROR(MPI_File_write_ordered(file, data, 1, MPI_INT, &status), MPI_ERR_READ_ONLY);
    EXPECT_ERROR(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    EXPECT_ERROR(try_two_pairs(0), MPI_ERR_IO);
    EXPECT_OK(try_two_pairs(2));
    EXPECT_OK(MPI_File_close(&file));
    expect_scratch("kept", 4);

    EXPECT_OK(try_open(scratch, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE));
    EXPECT_FAILURE(MPI_File_read_shared(file, data, 1, MPI_INT, &status), MPI_ERR_ACCESS, scratch);
    EXPECT_ERROR(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", NO_INFO), MPI_ERR_ARG);
    EXPECT_OK(MPI_File_close(&file));
}

static void test_bad_views(void) {
    MPI_Datatype backwards;
    MPI_Type_create_indexed_block(1, 1, (int[]){-1}, MPI_INT, &backwards);
    EXPECT_ERROR(MPI_File_set_view(file, 8, MPI_INT, backwards, "native", NO_INFO), MPI_ERR_TYPE);
    MPI_Type_commit(&backwards);
    EXPECT_ERROR(MPI_File_set_view(file, 8, MPI_INT, is_last() ? backwards : MPI_INT, "native", NO_INFO),
                 MPI_ERR_IO);
    MPI_Type_free(&backwards);
    for (int second = 0; second < 3; second++) EXPECT_ERROR(try_two_pairs(second), MPI_ERR_IO);
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", NO_INFO), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_File_set_view(file, -4, MPI_INT, MPI_INT, "native", NO_INFO), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", NO_INFO),
                 MPI_ERR_ARG);
    EXPECT_FAILURE(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "ebcdic", NO_INFO),
                   MPI_ERR_UNSUPPORTED_DATAREP, "ebcdic");
    if (world_size > 1)
        EXPECT_ERROR(
            MPI_File_set_view(file, 0, MPI_INT, MPI_INT, is_last() ? "external32" : "native", NO_INFO),
            MPI_ERR_NOT_SAME);
}

static void test_bad_arguments(void) {
    EXPECT_OK(try_open(scratch, NEW_FILE));
    set_cyclic_view(file, MPI_INT, "native");
    test_bad_views();
    EXPECT_ERROR(MPI_File_write(file, data, 3, MPI_BYTE, &status), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_File_write(file, data, -1, MPI_INT, &status), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_File_write_at(file, INT64_MAX / 4, data, 2, MPI_INT, &status), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_write_at_all(file, -is_last(), data, EACH, MPI_INT, &status), MPI_ERR_ARG);
    int error = MPI_File_iwrite_at_all(file, -is_last(), data, EACH, MPI_INT, &request);
    EXPECT_ERROR(is_last() ? error : MPI_Wait(&request, &status), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_seek(file, 0, SEEK_SET), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_File_seek_shared(file, -1, MPI_SEEK_END), MPI_ERR_ARG);
    if (world_size > 1)
        EXPECT_FAILURE(MPI_File_seek_shared(file, 0, is_last() ? MPI_SEEK_END : MPI_SEEK_SET),
                       MPI_ERR_NOT_SAME, "whence");
    EXPECT_ERROR(MPI_File_set_size(file, -1), MPI_ERR_ARG);
    if (world_size > 1) EXPECT_ERROR(MPI_File_preallocate(file, world_rank), MPI_ERR_NOT_SAME);
    if (world_size > 1) EXPECT_ERROR(MPI_File_set_atomicity(file, world_rank), MPI_ERR_NOT_SAME);
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, 0);
    expect_scratch("", 0);

    EXPECT_ERROR(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO);
    EXPECT_OK(MPI_File_read_all_begin(file, data, 1, MPI_INT));
    EXPECT_ERROR(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO);
    EXPECT_ERROR(MPI_File_write_all_end(file, data, &status), MPI_ERR_IO);
    EXPECT_OK(MPI_File_read_all_end(file, data, &status));

    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    set_view(file, 0, MPI_INT, empty, "native");
    EXPECT_ERROR(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_ARG);
    MPI_File stale = file;
    EXPECT_OK(MPI_File_close(&file));
    EXPECT_ERROR(MPI_File_sync(stale), MPI_ERR_FILE);
    EXPECT_ERROR(MPI_File_close(&file), MPI_ERR_FILE);
}

static void test_full_disk(void) {
    EXPECT_OK(try_open("/dev/full", MPI_MODE_WRONLY));
    set_cyclic_view(file, MPI_INT, "native");
    EXPECT_FAILURE(MPI_File_write(file, data, EACH, MPI_INT, &status), MPI_ERR_NO_SPACE, "/dev/full");
    EXPECT_EQ(elements_in(&status, MPI_INT), 0);
    EXPECT_OK(MPI_File_iwrite(file, data, EACH, MPI_INT, &request));
    EXPECT_FAILURE(MPI_Wait(&request, &status), MPI_ERR_NO_SPACE, "/dev/full");
    EXPECT_FAILURE(MPI_File_write_all(file, data, EACH, MPI_INT, &status), MPI_ERR_NO_SPACE, "/dev/full");
    EXPECT_EQ(elements_in(&status, MPI_INT), 0);
    EXPECT_FAILURE(MPI_File_write_all(file, data, is_last(), MPI_INT, &status), MPI_ERR_NO_SPACE,
                   "/dev/full");
    EXPECT_OK(MPI_File_sync(file));
    EXPECT_OK(MPI_File_close(&file));
}

/* A write that fails half-way must leave nothing behind for the next one to write. */
static void test_size_limit(void) {
    enum { LIMIT = 1000 };
    struct rlimit usual;
    EXPECT_OK(try_open(scratch, NEW_FILE));
    set_hint(file, "cb_buffer_size", 256);
    set_cyclic_view(file, MPI_INT, "native");
    /* Shared memory counts as a file too, so the library must have got it before the limit is set. */
    EXPECT_OK(MPI_File_write_at_all(file, 0, data, EACH, MPI_INT, &status));
    for (int i = 0; i < 100; i++) EXPECT_OK(MPI_File_write_at_all(file, 0, data, 0, MPI_INT, &status));
    EXPECT_OK(MPI_File_set_size(file, 0));
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LIMIT, usual.rlim_max}), 0);
    EXPECT_FAILURE(MPI_File_write_at(file, 0, data, EACH, MPI_INT, &status), MPI_ERR_QUOTA, scratch);
    EXPECT_EQ(elements_in(&status, MPI_INT), (LIMIT / 4 - world_rank + world_size - 1) / world_size);
    EXPECT_FAILURE(MPI_File_write_at_all(file, 0, data, EACH, MPI_INT, &status), MPI_ERR_QUOTA, scratch);
    EXPECT_ERROR(MPI_File_preallocate(file, 2 * LIMIT), MPI_ERR_QUOTA);
    EXPECT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);

    int *wanted = memset(allocate(world_size, sizeof data), -1, world_size * sizeof data);
    store_scratch(wanted, world_size * sizeof data);
    EXPECT_OK(MPI_File_write_at_all(file, 0, data, is_last() ? 0 : EACH, MPI_INT, &status));
    for (int i = 0; i < world_size * EACH; i++) wanted[i] = -(i % world_size == world_size - 1);
    expect_scratch(wanted, world_size * sizeof data);
    free(wanted);
    EXPECT_OK(MPI_File_close(&file));
}

static int fail_on_last(void *user, MPI_Datatype type, int count, void *in_file, MPI_Offset first,
                        void *state) {
    return is_last() ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int four_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = type == MPI_FLOAT ? MPI_UNDEFINED : 4;
    return type == MPI_SHORT ? MPI_ERR_TYPE : MPI_SUCCESS;
}

static void test_conversion(void) {
    EXPECT_OK(MPI_Register_datarep("faulty", MPI_CONVERSION_FN_NULL, fail_on_last, four_bytes, NULL));
    EXPECT_ERROR(MPI_Register_datarep("faulty", NULL, NULL, four_bytes, NULL), MPI_ERR_DUP_DATAREP);
    EXPECT_ERROR(MPI_Register_datarep("native", NULL, NULL, four_bytes, NULL), MPI_ERR_DUP_DATAREP);
    EXPECT_ERROR(MPI_Register_datarep("other", NULL, NULL, NULL, NULL), MPI_ERR_ARG);
    EXPECT_OK(try_open(scratch, NEW_FILE));
    set_cyclic_view(file, MPI_INT, "faulty");
    EXPECT_ERROR(MPI_File_write_all(file, data, EACH, MPI_INT, &status), MPI_ERR_CONVERSION);
    EXPECT_ERROR(MPI_File_read(file, data, 1, MPI_DOUBLE, &status), MPI_ERR_CONVERSION);
    EXPECT_ERROR(MPI_File_get_type_extent(file, MPI_SHORT, &(MPI_Aint){0}), MPI_ERR_CONVERSION);
    EXPECT_ERROR(MPI_File_get_type_extent(file, MPI_FLOAT, &(MPI_Aint){0}), MPI_ERR_VALUE_TOO_LARGE);

    static long longs[EACH];
    longs[EACH - 1] = is_last() ? 1L << 31 : 1;
    set_cyclic_view(file, MPI_LONG, "external32");
    EXPECT_ERROR(MPI_File_write_at(file, 0, longs, EACH, MPI_LONG, &status),
                 is_last() ? MPI_ERR_CONVERSION : 0);
    EXPECT_ERROR(MPI_File_write_at_all(file, 0, longs, EACH, MPI_LONG, &status), MPI_ERR_CONVERSION);
    EXPECT_OK(MPI_File_close(&file));
}

/* ---- Handlers ---- */

static struct {
    int calls, code;
    MPI_File file;
} handled;

static void note_error(MPI_File *failed, int *code, ...) {
    handled.calls++;
    handled.code = *code;
    handled.file = *failed;
    if (class_of(*code) == MPI_ERR_ARG) *code = MPI_SUCCESS;
}

static void expect_handled(int code, MPI_File failed) {
    EXPECT_EQ(handled.calls, 1);
    EXPECT_EQ(class_of(handled.code), code);
    EXPECT(handled.file == failed);
    handled.calls = 0;
}

static void test_handlers(void) {
    MPI_Errhandler handler;
    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    EXPECT(handler == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(note_error, &handler);
    EXPECT_OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Errhandler_free(&handler);
    try_open(scratch, MPI_MODE_RDONLY);
    expect_handled(MPI_ERR_NO_SUCH_FILE, MPI_FILE_NULL);

    EXPECT_OK(try_open(scratch, NEW_FILE));
    EXPECT_OK(MPI_File_seek(file, -1, MPI_SEEK_SET)); /* the handler forgives this one */
    expect_handled(MPI_ERR_ARG, file);
    EXPECT_OK(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    expect_handled(MPI_ERR_QUOTA, file);
    MPI_File closed = file;
    if (world_rank == 0) EXPECT_EQ(unlink(scratch), 0);
    MPI_File_close(&file);
    expect_handled(MPI_ERR_NO_SUCH_FILE, closed);
    EXPECT(file == MPI_FILE_NULL);
}

int main(void) {
    start_job();
    name_scratch();
    test_opening();
    test_permission();
    test_forbidden_by_mode();
    test_bad_arguments();
    test_full_disk();
    test_size_limit();
    test_conversion();
    test_handlers();
    MPI_Finalize();
}
