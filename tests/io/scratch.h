/* Scratch files for tests, and ways to reach them that do not go through MPI. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/job.h"

#define EXPECT_OK(call) EXPECT_ERROR(call, MPI_SUCCESS)

enum { NEW_FILE = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

/* The same on all ranks, and different in each job. */
static char scratch[64];

static inline void name_scratch(void) {
    snprintf(scratch, sizeof scratch, "weft-test-%d.data", (int)getpid());
    MPI_Bcast(scratch, sizeof scratch, MPI_CHAR, 0, WORLD);
}

/* All later errors on the file are fatal. */
static inline MPI_File open_scratch(int mode) {
    MPI_File file;
    EXPECT_OK(MPI_File_open(WORLD, scratch, mode, MPI_INFO_NULL, &file));
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

/* On NFS, this node's caches would hide what other nodes have done. */
static inline int open_afresh(int flags) {
    int fd = open(scratch, flags, 0666);
    EXPECT_EQ(statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &(struct statx){0}), 0);
    EXPECT_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    return fd;
}

/* Collective, as is the next. */
static inline void store_scratch(const void *bytes, size_t size) {
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        int fd = open_afresh(O_WRONLY | O_CREAT);
        EXPECT_EQ(write(fd, bytes, size), size);
        EXPECT_EQ(ftruncate(fd, (off_t)size), 0);
        close(fd);
    }
    MPI_Barrier(WORLD);
}

static inline void expect_scratch(const void *wanted, size_t size) {
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        char *bytes = allocate(size + 1, 1);
        int fd = open_afresh(O_RDONLY);
        EXPECT_EQ(read(fd, bytes, size + 1), size);
        size_t equal_bytes = 0;
        while (equal_bytes < size && bytes[equal_bytes] == ((const char *)wanted)[equal_bytes]) equal_bytes++;
        EXPECT_EQ(equal_bytes, size);
        close(fd);
        free(bytes);
    }
    MPI_Barrier(WORLD);
}

static inline MPI_Count elements_in(const MPI_Status *status, MPI_Datatype type) {
    MPI_Count count;
    MPI_Get_elements_c(status, type, &count);
    return count;
}

/* Commits the type, uses it and frees it. */
static inline void set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
                            const char *representation) {
    MPI_Type_commit(&filetype);
    EXPECT_OK(MPI_File_set_view(file, displacement, etype, filetype, representation, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* The ranks' elements take turns. */
static inline void set_cyclic_view(MPI_File file, MPI_Datatype etype, const char *representation) {
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, &world_size, (int[]){1}, &world_rank, MPI_ORDER_C, etype, &filetype);
    set_view(file, 0, etype, filetype, representation);
}

static inline void set_hint(MPI_File file, const char *key, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, text);
    MPI_File_set_info(file, info);
    MPI_Info_free(&info);
}
