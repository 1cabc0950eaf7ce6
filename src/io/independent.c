/* Accesses that a rank makes by itself. A write takes a system call for each run; a read may take many runs
 * that lie close together in one, and drop what is between them. */
#include <errno.h>
#include <unistd.h>

#include "base/bytes.h"
#include "io/access.h"
#include "io/outcome.h"

enum {
    SIEVE_BYTES = 256 * KIB,
    /* Copying this much takes about as long as a system call. */
    SIEVE_STEP = 4 * KIB,
    /* A call that goes to a server takes so much longer, and its requests overlap only within one call. */
    REMOTE_FACTOR = 16,
};

int file_descriptor_move(int fd, enum transfer_direction direction, char *memory, struct run run,
                         int64_t *moved) {
    while (run.bytes > 0) {
        ssize_t done = direction == FILE_READ ? pread(fd, memory, run.bytes, run.offset)
                                              : pwrite(fd, memory, run.bytes, run.offset);
        if (done < 0 && errno == EINTR) continue;
        if (done < 0) return errno;
        if (done == 0) return direction == FILE_READ ? 0 : ENOSPC;
        memory += done;
        *moved += done;
        run = (struct run){run.offset + done, run.bytes - done};
    }
    return 0;
}

int fail_transfer(const struct file *file, enum transfer_direction direction, int number) {
    return fail_system(number, direction == FILE_READ ? "read" : "write", file->name);
}

/* The state of an access while it runs without the library's lock. */
struct mover {
    int fd;
    enum transfer_direction direction;
    bool is_remote;
    char *sieve; /* allocated when first needed */
    int64_t moved;
    bool at_end; /* of the file */
};

static int64_t sieve_bytes(const struct mover *mover) {
    return mover->is_remote ? REMOTE_FACTOR * SIEVE_BYTES : SIEVE_BYTES;
}

/* How many of these runs are best read at once. */
static int count_neighbours(const struct mover *mover, const struct run *runs, int count) {
    int n = 1, step = mover->is_remote ? REMOTE_FACTOR * SIEVE_STEP : SIEVE_STEP;
    for (; n < count; n++) {
        int64_t previous_end = runs[n - 1].offset + runs[n - 1].bytes, end = runs[n].offset + runs[n].bytes;
        if (runs[n].offset < previous_end || end - previous_end > step ||
            end - runs[0].offset > sieve_bytes(mover))
            break;
    }
    return n;
}

static int read_sieved(struct mover *mover, char *memory, const struct run *runs, int count) {
    struct run all = {runs[0].offset, runs[count - 1].offset + runs[count - 1].bytes - runs[0].offset};
    int64_t present = 0;
    int number = file_descriptor_move(mover->fd, FILE_READ, mover->sieve, all, &present);
    for (int i = 0; i < count && runs[i].offset - all.offset < present; i++) {
        int64_t at = runs[i].offset - all.offset, bytes = min64(runs[i].bytes, present - at);
        copy_bytes(memory, mover->sieve + at, bytes);
        memory += bytes;
        mover->moved += bytes;
    }
    mover->at_end = present < all.bytes;
    return number;
}

/* An NFS client receives a reply straight into the reader's memory, with the padding that follows the file's
 * last byte. That must not reach the program's buffer. */
static int read_through_sieve(struct mover *mover, char *memory, struct run run) {
    if (!mover->sieve) return ENOMEM;
    for (int64_t done = 0; done < run.bytes && !mover->at_end; done += sieve_bytes(mover)) {
        struct run piece = {run.offset + done, min64(run.bytes - done, sieve_bytes(mover))};
        TRY(read_sieved(mover, memory + done, &piece, 1));
    }
    return 0;
}

static int move_batch(struct mover *mover, const struct run_batch *batch) {
    mover->moved = 0;
    for (int i = 0, together; i < batch->count && !mover->at_end; i += together) {
        const struct run *run = &batch->runs[i];
        int64_t before = mover->moved;
        bool reads = mover->direction == FILE_READ, needs_sieve = reads && mover->is_remote;
        together = reads ? count_neighbours(mover, run, batch->count - i) : 1;
        if ((together > 1 || needs_sieve) && !mover->sieve && !(mover->sieve = malloc(sieve_bytes(mover))))
            together = 1;
        if (together > 1) {
            TRY(read_sieved(mover, batch->memory + before, run, together));
            continue;
        }
        TRY(needs_sieve ? read_through_sieve(mover, batch->memory + before, *run)
                        : file_descriptor_move(mover->fd, mover->direction, batch->memory + before, *run,
                                               &mover->moved));
        mover->at_end = mover->moved - before < run->bytes;
    }
    return 0;
}

static int move_all(struct file_access *access, struct mover *mover) {
    struct run_batch batch;
    while (access_left(access) > 0 && !mover->at_end) {
        TRY(access_next(access, &batch));
        struct paused_call paused = call_pause();
        int number = move_batch(mover, &batch);
        call_resume(paused);
        access->stream.passed += mover->moved;
        access->file->dirty |= mover->direction == FILE_WRITE;
        if (number) return fail_transfer(access->file, mover->direction, number);
    }
    return MPI_SUCCESS;
}

bool file_access_try_lock(struct file_access *access) {
    return !access->atomic || file_shared_try_lock(access->file, &access->turn, &access->lock_error);
}

int file_access_independently(struct file_access *access) {
    TRY(access->lock_error);
    const struct storage *storage = &access->file->storage;
    struct mover mover = {storage->fd, access->stream.direction, .is_remote = storage->is_direct};
    int error = move_all(access, &mover);
    free(mover.sieve);
    int unlocked = access->atomic ? file_shared_unlock(access->file) : MPI_SUCCESS;
    return error ? error : unlocked;
}
