#include "io/data/representation.h"

#include <inttypes.h>
#include <limits.h>

#include "base/table.h"
#include "type/calls.h"
#include "type/elements.h"
#include "type/gpu.h"

/* ---- Names ---- */

const struct representation representation_native = {.form = AS_IN_MEMORY, .name = "native"};
static const struct representation internal = {.form = AS_IN_MEMORY, .name = "internal"},
                                   external32 = {.form = AS_EXTERNAL32, .name = "external32"};
static struct representation *registered;

static const struct representation *look_up(const char *name) {
    const struct representation *predefined[] = {&representation_native, &internal, &external32};
    for (size_t i = 0; i < LENGTH(predefined); i++)
        if (strcasecmp(name, predefined[i]->name) == 0) return predefined[i];
    const struct representation *found = registered;
    while (found && strcmp(name, found->name) != 0) found = found->next;
    return found;
}

int representation_find(const char *name, const struct representation **found) {
    if ((*found = look_up(name))) return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_DATAREP,
                "datarep is \"%s\", but must be \"native\", \"internal\", \"external32\" or a name given to "
                "MPI_Register_datarep",
                name);
}

int representation_register(const char *name, conversion_function *read, conversion_function *write,
                            MPI_Datarep_extent_function *extent, void *state, bool large) {
    if (!*name || strnlen(name, MPI_MAX_DATAREP_STRING) == MPI_MAX_DATAREP_STRING)
        return fail(MPI_ERR_ARG, "datarep must have from 1 to %d characters", MPI_MAX_DATAREP_STRING - 1);
    if (look_up(name))
        return fail(MPI_ERR_DUP_DATAREP, "there is already a representation named \"%s\"", name);
    if (!extent) return fail(MPI_ERR_ARG, "dtype_file_extent_fn is a null pointer, but must not be");
    struct representation *made = malloc(sizeof *made);
    if (!made) return fail_no_memory("a data representation");
    *made = (struct representation){
        AS_REGISTERED, "", {[FILE_READ] = read, [FILE_WRITE] = write}, large, extent, state, registered};
    text_copy(made->name, sizeof made->name, name);
    registered = made;
    return MPI_SUCCESS;
}

void representations_forget(void) {
    while (registered) {
        struct representation *next = registered->next;
        free(registered);
        registered = next;
    }
}

/* ---- Elements ---- */

static MPI_Datatype handle_of(const struct type *type) { return handle_encode_type(type->object.handle); }

static int scalar_width(const struct representation *representation, const struct type *scalar,
                        int64_t *width) {
    if (representation->form != AS_REGISTERED) {
        *width = representation->form == AS_EXTERNAL32 ? scalar->external_size : scalar->size;
        return MPI_SUCCESS;
    }
    MPI_Aint extent = 0;
    struct paused_call paused = call_pause();
    int code = representation->extent(handle_of(scalar), &extent, representation->state);
    call_resume(paused);
    *width = extent;
    if (code)
        return fail(MPI_ERR_CONVERSION, "the extent function of \"%s\" returned error code %d for %s",
                    representation->name, code, type_label(scalar));
    if (extent > 0 && extent <= INT_MAX) return MPI_SUCCESS;
    return fail(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                "the extent function of \"%s\" gave %" PRId64 " for %s, but an extent must be from 1 to %d",
                representation->name, *width, type_label(scalar), INT_MAX);
}

struct measuring {
    const struct representation *representation;
    struct measure *measure;
    int error;
};

static bool measure_scalars(void *state, const struct type *scalar, int64_t count) {
    struct measuring *own = state;
    struct measure *measure = own->measure;
    int64_t width;
    if ((own->error = scalar_width(own->representation, scalar, &width))) return false;
    int64_t taken = min64(count, measure->room / width);
    *measure = (struct measure){measure->room - taken * width, measure->elements + taken};
    return taken == count;
}

int representation_measure(const struct representation *representation, const struct type *type,
                           int64_t count, struct measure *measure) {
    struct measuring own = {representation, measure, MPI_SUCCESS};
    TRY(elements_walk(type, count, measure_scalars, &own));
    return own.error;
}

static int call_conversion(const struct representation *representation, conversion_function *function,
                           const struct buffer *data, int64_t first, int64_t count, void *in_file) {
    if (representation->large)
        return ((MPI_Datarep_conversion_function_c *)function)(data->base, handle_of(data->type), count,
                                                               in_file, first, representation->state);
    return ((MPI_Datarep_conversion_function *)function)(data->base, handle_of(data->type), (int)count,
                                                         in_file, first, representation->state);
}

static int convert_on_host(const struct representation *representation, enum transfer_direction direction,
                           const struct buffer *data, int64_t first, int64_t count, void *in_file) {
    if (count > INT_MAX && !representation->large)
        return fail(MPI_ERR_VALUE_TOO_LARGE,
                    "%s has too many elements for \"%s\"; register that with MPI_Register_datarep_c",
                    type_label(data->type), representation->name);
    /* The function needs a handle, and the program may have freed its own since it started the access. */
    object_export(object_retain(data->type));
    struct paused_call paused = call_pause();
    int code =
        call_conversion(representation, representation->convert[direction], data, first, count, in_file);
    call_resume(paused);
    object_withdraw(&data->type->object);
    object_release(data->type);
    if (!code) return MPI_SUCCESS;
    return fail(MPI_ERR_CONVERSION, "the %s conversion function of \"%s\" returned error code %d",
                direction == FILE_READ ? "read" : "write", representation->name, code);
}

int representation_convert(const struct representation *representation, enum transfer_direction direction,
                           const struct buffer *data, int64_t first, int64_t count, void *in_file) {
    if (!buffer_is_on_gpu(data))
        return convert_on_host(representation, direction, data, first, count, in_file);
    struct host_image image;
    int64_t offset = type_bytes_of(data->type, first);
    TRY(host_image_create(&image, data, offset, type_bytes_of(data->type, first + count) - offset));
    if (direction == FILE_WRITE) host_image_load(&image);
    int error = convert_on_host(representation, direction, &image.buffer, first, count, in_file);
    if (direction == FILE_READ && !error) host_image_store(&image);
    host_image_destroy(&image);
    return error;
}

/* ---- Types in a file ----
 * The type's constructors are called again, with a run of bytes for each element. Displacements that count
 * items thus scale, those that count bytes stay, and nothing is padded. */

static struct integers numbers_from(const int64_t *numbers) {
    return (struct integers){numbers, sizeof *numbers};
}

static int remake_subarray(const struct contents *contents, struct type *old, struct type **result) {
    const int64_t n = contents->length, *sizes = contents->numbers + 1;
    return type_subarray((int)n, numbers_from(sizes), numbers_from(sizes + n), numbers_from(sizes + 2 * n),
                         (int)sizes[3 * n], old, true, result);
}

static int remake_darray(const struct contents *contents, struct type *old, struct type **result) {
    const int64_t n = contents->length, *numbers = contents->numbers, *sizes = numbers + 3, *rest = sizes + n;
    int *narrow = malloc(3 * n * sizeof *narrow);
    if (!narrow) return fail_no_memory("a datatype");
    for (int64_t i = 0; i < 3 * n; i++) narrow[i] = (int)rest[i];
    int error =
        type_darray(&(struct distribution){(int)numbers[0], (int)numbers[1], (int)n, numbers_from(sizes),
                                           narrow, narrow + n, narrow + 2 * n, (int)rest[3 * n]},
                    old, true, result);
    free(narrow);
    return error;
}

static int remake_from(const struct contents *contents, struct type *old, struct type **result) {
    const int64_t *n = contents->numbers;
    int combiner = contents->combiner;
    switch (combiner) {
    case MPI_COMBINER_CONTIGUOUS: return type_contiguous(n[0], old, true, result);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: return type_vector(combiner, n[0], n[1], n[2], old, true, result);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
        return type_indexed(combiner, n[0], numbers_from(n + 1), numbers_from(n + 1 + n[0]), old, true,
                            result);
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return type_indexed_block(combiner, n[0], n[1], numbers_from(n + 2), old, true, result);
    case MPI_COMBINER_SUBARRAY: return remake_subarray(contents, old, result);
    case MPI_COMBINER_DARRAY: return remake_darray(contents, old, result);
    case MPI_COMBINER_RESIZED: return type_resized(old, n[0], n[1], true, result);
    default: *result = object_retain(old); return MPI_SUCCESS;
    }
}

/* `remade` has a reference to each type that has been remade, by the handle of its original. */
static int remake_struct(const struct table *remade, const struct contents *contents, struct type **result) {
    int64_t count = contents->type_count;
    MPI_Datatype *members = malloc((count + 1) * sizeof *members);
    if (!members) return fail_no_memory("a datatype");
    for (int64_t i = 0; i < count; i++) {
        struct type *member = table_find(remade, contents->types[i]->object.handle);
        members[i] = handle_encode_type(object_export(&member->object));
    }
    int error = type_struct(count, numbers_from(contents->numbers + 1),
                            numbers_from(contents->numbers + 1 + count), members, true, result);
    for (int64_t i = 0; i < count; i++) object_withdraw(&type_of(members[i])->object);
    free(members);
    return error;
}

/* Its parts have been remade already. */
static int remake(const struct representation *representation, struct table *remade, struct type *type) {
    struct type *result = type;
    struct measure measure = {.room = INT64_MAX};
    if (type->basic && type->size == 0) {
        object_retain(type);
    } else if (type->basic) {
        TRY(representation_measure(representation, type, 1, &measure));
        TRY(type_contiguous(INT64_MAX - measure.room, type_byte, true, &result));
    } else if (type->contents.combiner == MPI_COMBINER_STRUCT) {
        TRY(remake_struct(remade, &type->contents, &result));
    } else {
        TRY(remake_from(&type->contents, table_find(remade, type->contents.types[0]->object.handle),
                        &result));
    }
    if (table_add(remade, type->object.handle, result)) return MPI_SUCCESS;
    object_release(result);
    return fail_no_memory("a datatype");
}

/* Remakes each type once, after its parts. Types may be nested to any depth, so the stack is on the heap. */
static int remake_all(const struct representation *representation, struct table *remade, struct type *type) {
    struct visit {
        struct type *type;
        int64_t part;
    } *stack = NULL;
    size_t depth = 0;
    int error = MPI_SUCCESS;
    do {
        if (!table_find(remade, type->object.handle)) {
            struct visit *larger = array_extend(stack, depth, sizeof *stack);
            if (!larger) {
                error = fail_no_memory("a datatype");
                break;
            }
            stack = larger;
            stack[depth++] = (struct visit){type, 0};
        }
        for (; depth > 0 && !error; depth--) {
            struct visit *top = &stack[depth - 1];
            if (!top->type->basic && top->part < top->type->contents.type_count) {
                type = top->type->contents.types[top->part++];
                break;
            }
            error = remake(representation, remade, top->type);
        }
    } while (depth > 0 && !error);
    free(stack);
    return error;
}

int representation_lay_out(const struct representation *representation, struct type *type,
                           struct type **result) {
    if (representation->form == AS_IN_MEMORY) {
        *result = object_retain(type);
        return MPI_SUCCESS;
    }
    struct table remade = {0};
    int error = remake_all(representation, &remade, type);
    if (!error) *result = object_retain(table_find(&remade, type->object.handle));
    for (uint32_t i = 0; (type = table_next(&remade, &i));) object_release(type);
    table_clear(&remade);
    return error;
}
