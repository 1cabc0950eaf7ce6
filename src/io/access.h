/* One rank's part in a read or a write. */
#pragma once

#include "io/data/stream.h"
#include "io/file.h"

struct file_access {
    struct file *file; /* a reference */
    struct view view;  /* as it was when the access started */
    struct file_stream stream;
    int64_t position, bytes; /* the part of the view */
    bool atomic;
    struct request *turn; /* for the lock; see file_shared_try_lock */
    int lock_error;
};

static inline int64_t access_left(const struct file_access *access) {
    return access->bytes - access->stream.passed;
}

#define NOWHERE INT64_MAX

static inline int64_t access_next_offset(const struct file_access *access) {
    return access_left(access) ? view_offset(&access->view, access->position + access->stream.passed)
                               : NOWHERE;
}

void file_access_close(struct file_access *access);

/* Some runs of the file, whose bytes follow one another in memory. */
struct run_batch {
    char *memory;
    int count;
    struct run runs[256];
};

/* The access's next runs; it must have some left. Add the bytes that have been moved to `stream.passed`. */
static inline int access_next(struct file_access *access, struct run_batch *batch) {
    int64_t bytes;
    TRY(file_stream_next(&access->stream, &batch->memory, &bytes));
    batch->count = view_runs(&access->view, access->position + access->stream.passed, bytes, batch->runs,
                             LENGTH(batch->runs));
    return MPI_SUCCESS;
}

/* ---- independent.c ---- */

/* Moves one run, unless the file ends first, and adds to `moved`. Returns an errno or 0. Needs no lock. */
int file_descriptor_move(int fd, enum transfer_direction direction, char *memory, struct run run,
                         int64_t *moved);
COLD int fail_transfer(const struct file *file, enum transfer_direction direction, int number);

/* Takes the file's lock if the access is atomic. Returns false if another has it. */
bool file_access_try_lock(struct file_access *access);

/* Does the whole access by itself, and releases the file's lock. */
int file_access_independently(struct file_access *access);

/* ---- two_phase/collective.c ---- */

/* Takes over the access. If `error` is not 0, this rank takes part only to make the others fail. */
void two_phase_start(struct file_access *access, int error, struct request **request);
