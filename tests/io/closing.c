/* MPI_File_close syncs what could otherwise be lost, and reports a write that fails only then. */
// run: -n 2
#include <errno.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "scratch.h"

enum { KEPT_FILE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static int syncs, sync_error;

/* Takes the place of the C library's. */
__attribute__((visibility("default"))) int fdatasync(int fildes) {
    syncs++;
    errno = sync_error;
    return sync_error ? -1 : 0;
}

static MPI_File written_by_last(int mode) {
    MPI_File file = open_scratch(mode);
    if (world_rank == world_size - 1) MPI_File_write_at(file, 0, "data", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    return file;
}

static int syncs_in_closing(MPI_File file) {
    syncs = 0;
    EXPECT_OK(MPI_File_close(&file));
    return syncs;
}

static void test_on_disk(void) {
    EXPECT_EQ(syncs_in_closing(written_by_last(KEPT_FILE)), world_rank == world_size - 1);
    MPI_File file = open_scratch(KEPT_FILE);
    MPI_File_set_size(file, 1);
    EXPECT_EQ(syncs_in_closing(file), world_rank == 0);

    file = written_by_last(KEPT_FILE);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    sync_error = EDQUOT;
    EXPECT_ERROR(MPI_File_close(&file), MPI_ERR_QUOTA);
    EXPECT(file == MPI_FILE_NULL);
    sync_error = 0;
}

static void test_nothing_to_lose(void) {
    EXPECT_EQ(syncs_in_closing(open_scratch(KEPT_FILE)), 0);
    EXPECT_EQ(syncs_in_closing(open_scratch(MPI_MODE_RDONLY)), 0);
    MPI_File file = written_by_last(KEPT_FILE);
    MPI_File_sync(file);
    EXPECT_EQ(syncs_in_closing(file), 0);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_sync_on_close", "false");
    file = written_by_last(KEPT_FILE);
    MPI_File_set_info(file, info);
    EXPECT_EQ(syncs_in_closing(file), 0);
    MPI_Info_free(&info);

    char in_memory[32];
    int fd = memfd_create("scratch", 0);
    snprintf(in_memory, sizeof in_memory, "/proc/self/fd/%d", fd);
    EXPECT_OK(MPI_File_open(MPI_COMM_SELF, in_memory, MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    EXPECT_OK(MPI_File_write(file, "data", 4, MPI_CHAR, MPI_STATUS_IGNORE));
    EXPECT_EQ(syncs_in_closing(file), 0);
    close(fd);

    EXPECT_EQ(syncs_in_closing(written_by_last(KEPT_FILE | MPI_MODE_DELETE_ON_CLOSE)), 0);
}

int main(void) {
    start_job();
    name_scratch();
    struct statfs here;
    EXPECT_EQ(statfs(".", &here), 0);
    if (here.f_type != TMPFS_MAGIC && here.f_type != RAMFS_MAGIC) test_on_disk();
    test_nothing_to_lose();
    MPI_Finalize();
}
