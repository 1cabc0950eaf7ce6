/* Setting a file's view, and moving its pointers. */
#include <inttypes.h>

#include "io/outcome.h"
#include "type/calls.h"

int file_get_byte_offset(const struct file *file, int64_t offset, int64_t *byte) {
    const struct view *view = &file->view;
    bool empty = view->tile->size == 0;
    int64_t position;
    TRY(view_locate(view, offset, !empty, &position));
    *byte = empty ? view->displacement : view_offset(view, position);
    return MPI_SUCCESS;
}

static int choose_displacement(struct file *file, int64_t *displacement) {
    bool current = *displacement == MPI_DISPLACEMENT_CURRENT;
    if (current && (file->mode & MPI_MODE_SEQUENTIAL)) {
        int64_t pointer;
        TRY(file_get_shared_position(file, &pointer));
        return file_get_byte_offset(file, pointer, displacement);
    }
    if (file->mode & MPI_MODE_SEQUENTIAL)
        return fail(MPI_ERR_ARG,
                    "disp must be MPI_DISPLACEMENT_CURRENT, as \"%s\" was opened with MPI_MODE_SEQUENTIAL",
                    file->name);
    if (*displacement >= 0) return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "disp is %" PRId64 ", but must not be negative%s", *displacement,
                current ? "; MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL" : "");
}

/* The standard allows overlaps in a file that is only read. */
static int check_order(const struct file *file, const struct view *view) {
    if (view->order == RUNS_STEP_BACK)
        return fail(
            MPI_ERR_IO,
            "the displacements in filetype %s decrease, but must not in a view of \"%s\"; sort them, and "
            "reorder the data with the buffer's datatype",
            type_label(view->filetype), file->name);
    if (view->order == RUNS_OVERLAP && !(file->mode & MPI_MODE_RDONLY))
        return fail(MPI_ERR_IO,
                    "filetype %s overlaps itself, which needs \"%s\" to be opened with MPI_MODE_RDONLY",
                    type_label(view->filetype), file->name);
    return MPI_SUCCESS;
}

/* Collective. */
static int move_shared_pointer(struct file *file, int error, int64_t to) {
    if (!error && file_is_first_rank(file)) atomic_store(&file->shared.words->pointer, to);
    return file_agree(file, error);
}

int file_set_view(struct file *file, int64_t displacement, struct type *etype, struct type *filetype,
                  const char *name, const struct info *info) {
    /* The shared pointer is current only once every rank has finished with it. */
    if (file->mode & MPI_MODE_SEQUENTIAL) TRY(file_agree(file, MPI_SUCCESS));
    const struct representation *representation = &representation_native;
    struct view view = {0};
    int error = choose_displacement(file, &displacement);
    if (!error) error = representation_find(name, &representation);
    if (!error) error = view_create(&view, displacement, etype, filetype, representation);
    if (!error) error = check_order(file, &view);
    error = file_agree_on(file, error, error ? 0 : representation->form, "datarep");
    if (error) {
        view_release(&view);
        return error;
    }
    view_release(&file->view);
    file->view = view;
    file->pointer = 0;
    file_hints_update(file, info);
    return move_shared_pointer(file, MPI_SUCCESS, 0);
}

/* The program must be able to free a derived type that it is given, without disturbing its own. */
static int copy_type(struct type *type, struct type **copy) {
    if (!type->basic) return type_dup(type, copy);
    *copy = object_retain(type);
    return MPI_SUCCESS;
}

int file_get_view(const struct file *file, int64_t *displacement, struct type **etype, struct type **filetype,
                  char *representation) {
    *displacement = file->view.displacement;
    text_copy(representation, MPI_MAX_DATAREP_STRING, file->view.representation->name);
    TRY(copy_type(file->view.etype, etype));
    return object_release_on(copy_type(file->view.filetype, filetype), etype);
}

int file_get_type_extent(const struct file *file, struct type *type, int64_t *extent) {
    struct type *in_file;
    TRY(representation_lay_out(file->view.representation, type, &in_file));
    *extent = in_file->extent;
    object_release(in_file);
    return MPI_SUCCESS;
}

int file_get_position(const struct file *file, int64_t *offset) {
    *offset = file->pointer;
    return file_check_seekable(file);
}

int file_get_shared_position(struct file *file, int64_t *offset) {
    return file_shared_pointer_add(file, 0, offset);
}

static int check_seek(const struct file *file, int whence) {
    if (whence == MPI_SEEK_SET || whence == MPI_SEEK_CUR || whence == MPI_SEEK_END)
        return file_check_seekable(file);
    return fail(MPI_ERR_ARG, "whence is %d, but must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END", whence);
}

/* Leaves `pointer` as it is if it fails. */
static int seek(struct file *file, int64_t *pointer, int64_t offset, int whence) {
    int64_t from = whence == MPI_SEEK_CUR ? *pointer : 0, to;
    if (whence == MPI_SEEK_END) {
        TRY(file_get_size(file, &from));
        from = view_etypes_before(&file->view, from);
    }
    if (__builtin_add_overflow(from, offset, &to) || to < 0)
        return fail(MPI_ERR_ARG,
                    "cannot seek %" PRId64 " etypes from position %" PRId64
                    " of \"%s\": that is outside the view",
                    offset, from, file->name);
    *pointer = to;
    return MPI_SUCCESS;
}

int file_seek(struct file *file, int64_t offset, int whence) {
    TRY(check_seek(file, whence));
    return seek(file, &file->pointer, offset, whence);
}

int file_seek_shared(struct file *file, int64_t offset, int whence) {
    TRY(file_agree_on(file, check_seek(file, whence), max64(offset, -INT64_MAX), "offset"));
    TRY(file_agree_on(file, MPI_SUCCESS,
                      whence == MPI_SEEK_SET   ? 0
                      : whence == MPI_SEEK_CUR ? 1
                                               : 2,
                      "whence"));
    bool is_first = file_is_first_rank(file);
    int64_t pointer = is_first ? atomic_load(&file->shared.words->pointer) : 0;
    int error = is_first ? seek(file, &pointer, offset, whence) : MPI_SUCCESS;
    return move_shared_pointer(file, error, pointer);
}
