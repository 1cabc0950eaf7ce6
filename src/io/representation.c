#include "io/representation.h"

#include <inttypes.h>
#include <limits.h>

#include "type/calls.h"
#include "type/derive.h"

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

static MPI_Datatype handle_of(const struct type *type) {
    return HANDLE_AS(MPI_Datatype, type->object.handle);
}

static int scalar_width(const struct representation *representation, const struct type *scalar,
                        int64_t *width) {
    if (representation->form != AS_REGISTERED) {
        *width = representation->form == AS_EXTERNAL32 ? scalar->external_size : scalar->size;
        return MPI_SUCCESS;
    }
    MPI_Aint extent = 0;
    struct call paused = call_pause();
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

int representation_measure(const struct representation *representation, const struct type *type,
                           int64_t count, struct measure *measure) {
    if (type->size == 0) return MPI_SUCCESS;
    const struct type *unit = type->unit;
    count *= type->size / unit->size;
    if (type_block_count(unit) == 0) {
        int64_t width;
        TRY(scalar_width(representation, unit, &width));
        int64_t taken = min64(count, measure->room / width);
        *measure = (struct measure){measure->room - taken * width, measure->elements + taken, taken < count};
        return MPI_SUCCESS;
    }
    for (; count > 0 && !measure->full; count--)
        for (int64_t i = 0; i < type_block_count(unit) && !measure->full; i++)
            TRY(representation_measure(representation, unit->recipe.types[i], type_block_length(unit, i),
                                       measure));
    return MPI_SUCCESS;
}

static int call_conversion(const struct representation *representation, conversion_function *function,
                           const struct buffer *data, int64_t first, int64_t count, void *in_file) {
    if (representation->large)
        return ((MPI_Datarep_conversion_function_c *)function)(data->base, handle_of(data->type), count,
                                                               in_file, first, representation->state);
    return ((MPI_Datarep_conversion_function *)function)(data->base, handle_of(data->type), (int)count,
                                                         in_file, first, representation->state);
}

int representation_convert(const struct representation *representation, enum transfer_direction direction,
                           const struct buffer *data, int64_t first, int64_t count, void *in_file) {
    if (count > INT_MAX && !representation->large)
        return fail(MPI_ERR_VALUE_TOO_LARGE,
                    "%s has too many elements for \"%s\"; register that with MPI_Register_datarep_c",
                    type_label(data->type), representation->name);
    /* The function needs a handle, and the program may have freed its own since it started the access. */
    object_export(object_retain(data->type));
    struct call paused = call_pause();
    int code =
        call_conversion(representation, representation->convert[direction], data, first, count, in_file);
    call_resume(paused);
    object_withdraw(&data->type->object);
    object_release(data->type);
    if (!code) return MPI_SUCCESS;
    return fail(MPI_ERR_CONVERSION, "the %s conversion function of \"%s\" returned error code %d",
                direction == FILE_READ ? "read" : "write", representation->name, code);
}

/* ---- Types in a file ----
 * The type's constructors are called again, with a run of bytes for each element. Displacements that count
 * items thus scale, those that count bytes stay, and nothing is padded. */

static struct integers numbers_from(const int64_t *numbers) {
    return (struct integers){numbers, sizeof *numbers};
}

static int remake_subarray(const struct recipe *recipe, struct type *old, struct type **result) {
    const int64_t n = recipe->length, *sizes = recipe->numbers + 1;
    return type_subarray((int)n, numbers_from(sizes), numbers_from(sizes + n), numbers_from(sizes + 2 * n),
                         (int)sizes[3 * n], old, true, result);
}

static int remake_darray(const struct recipe *recipe, struct type *old, struct type **result) {
    const int64_t n = recipe->length, *numbers = recipe->numbers, *sizes = numbers + 3, *rest = sizes + n;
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

static int remake_from(const struct recipe *recipe, struct type *old, struct type **result) {
    const int64_t *n = recipe->numbers;
    int combiner = recipe->combiner;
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
    case MPI_COMBINER_SUBARRAY: return remake_subarray(recipe, old, result);
    case MPI_COMBINER_DARRAY: return remake_darray(recipe, old, result);
    case MPI_COMBINER_RESIZED: return type_resized(old, n[0], n[1], true, result);
    default: *result = object_retain(old); return MPI_SUCCESS;
    }
}

static int remake_struct(const struct representation *representation, const struct recipe *recipe,
                         struct type **result) {
    int64_t count = recipe->type_count, made = 0;
    MPI_Datatype *members = malloc((count + 1) * sizeof *members);
    if (!members) return fail_no_memory("a datatype");
    struct type *member = NULL;
    int error = MPI_SUCCESS;
    for (; made < count; made++) {
        if (made > 0 && recipe->types[made] == recipe->types[made - 1])
            object_retain(member);
        else if ((error = representation_lay_out(representation, recipe->types[made], &member)))
            break;
        members[made] = HANDLE_AS(MPI_Datatype, object_export(&member->object));
    }
    if (!error)
        error = type_struct(count, numbers_from(recipe->numbers + 1),
                            numbers_from(recipe->numbers + 1 + count), members, true, result);
    while (made > 0) object_free(&type_of(members[--made])->object);
    free(members);
    return error;
}

int representation_lay_out(const struct representation *representation, struct type *type,
                           struct type **result) {
    if (representation->form == AS_IN_MEMORY || (type->basic && type->size == 0)) {
        *result = object_retain(type);
        return MPI_SUCCESS;
    }
    if (type->basic) {
        struct measure measure = {.room = INT64_MAX};
        TRY(representation_measure(representation, type, 1, &measure));
        return type_contiguous(INT64_MAX - measure.room, type_byte, true, result);
    }
    if (type->recipe.combiner == MPI_COMBINER_STRUCT)
        return remake_struct(representation, &type->recipe, result);
    struct type *old;
    TRY(representation_lay_out(representation, type->recipe.types[0], &old));
    int error = remake_from(&type->recipe, old, result);
    object_release(old);
    return error;
}
