/* MPI files.
 *
 * Every rank has its own descriptor, and uses it only with explicit offsets; storage.h opens it. What the
 * ranks must share is in shared.h. An access (access.h) pairs two sequences of bytes: a stream, which is the
 * program's data in the file's representation, and the runs of the file that the view shows (both in data/).
 * A rank moves its bytes by itself (independent.c), or in a collective access through aggregators
 * (two_phase/). No byte outside those runs is ever written, not even with its old value.
 *
 * A collective call ends with the ranks agreeing on its outcome, so it fails on all of them or on none. */
#pragma once

#include "comm/comm.h"
#include "io/data/view.h"
#include "io/shared.h"
#include "io/storage.h"
#include "io/two_phase/buffer.h"

struct file_hints {
    bool aggregate, sync_on_close;
    int aggregators;
    int64_t stripe;  /* the most that one aggregator moves at a time */
    int permissions; /* for a new file, or -1 */
};

/* What an access starts from. */
enum origin { FROM_OFFSET, FROM_OWN_POINTER, FROM_SHARED_POINTER };

struct file {
    struct object object;
    struct comm *comm; /* a private duplicate */
    char *name;        /* as the program gave it */
    char *doomed;      /* the absolute path to delete on closing, or NULL */
    struct storage storage;
    int mode;
    bool atomic;
    bool dirty; /* this process has changed the file since the last sync */
    struct file_hints hints;
    struct view view;
    int64_t pointer; /* in etypes */

    struct file_shared shared;
    struct collective_buffer buffer;

    struct list collectives; /* the accesses under way; they run one at a time, oldest first */
    struct {
        struct request *request; /* NULL if none has begun */
        enum transfer_direction direction;
        enum origin origin;
    } split;
};

static inline struct team *file_team(const struct file *file) { return &file->comm->team; }
static inline bool file_is_first_rank(const struct file *file) { return file_team(file)->rank == 0; }

/* ---- Whole files (file.c) ---- */

/* Stands for MPI_FILE_NULL, whose handler new files inherit and which gets the errors that concern no open
 * file. */
struct object *file_null(void);
static inline struct object *file_or_null(struct file *file) { return file ? &file->object : file_null(); }

/* Forgets that handler and the registered representations. */
void files_finish(void);

/* Also sends the errors of this call to MPI_FILE_NULL's handler rather than to the communicator's. */
int check_file_communicator(const char *name, const struct comm *comm);

int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **file);
int file_close(struct file **closing);
int file_delete(const char *name);
int file_get_size(struct file *file, int64_t *size);
int file_set_size(struct file *file, int64_t size);
int file_preallocate(struct file *file, int64_t size);
int file_sync(struct file *file);
int file_set_atomicity(struct file *file, bool atomic);

/* Whether the file's mode allows this direction, and positions other than the shared pointer's. */
int file_check_direction(const struct file *file, enum transfer_direction direction);
int file_check_seekable(const struct file *file);

/* ---- Hints (hints.c) ---- */

/* `info` may be NULL. Unknown keys and unusable values are ignored. */
void file_hints_init(struct file *file, const struct info *info);
void file_hints_update(struct file *file, const struct info *info);
int file_set_info(struct file *file, const struct info *info);
int file_get_info(const struct file *file, struct info **info);

/* ---- Views and pointers (position.c) ---- */

int file_set_view(struct file *file, int64_t displacement, struct type *etype, struct type *filetype,
                  const char *name, const struct info *info);
int file_get_view(const struct file *file, int64_t *displacement, struct type **etype, struct type **filetype,
                  char *representation);
int file_get_type_extent(const struct file *file, struct type *type, int64_t *extent);
int file_get_byte_offset(const struct file *file, int64_t offset, int64_t *byte);
int file_get_position(const struct file *file, int64_t *offset);
int file_get_shared_position(struct file *file, int64_t *offset);
int file_seek(struct file *file, int64_t offset, int whence);
int file_seek_shared(struct file *file, int64_t offset, int whence);

/* ---- Reading and writing (access.c) ---- */

struct file_call {
    enum transfer_direction direction;
    enum origin origin;
    int64_t offset; /* in etypes, with FROM_OFFSET */
    const struct buffer *data;
};

#define FILE_CALL(direction, origin, offset, base, count, type)                                              \
    (&(struct file_call){FILE_##direction, FROM_##origin, (offset), BUFFER(base, count, type)})

int file_access(struct file *file, const struct file_call *call, MPI_Status *status);
int file_access_start(struct file *file, const struct file_call *call, struct request **request);

/* From the shared pointer, these are the ordered calls. Only those wait for other ranks when they start. */
int file_access_all(struct file *file, const struct file_call *call, MPI_Status *status);
int file_access_all_start(struct file *file, const struct file_call *call, struct request **request);
int file_split_begin(struct file *file, const struct file_call *call);
int file_split_end(struct file *file, enum transfer_direction direction, enum origin origin,
                   MPI_Status *status);
