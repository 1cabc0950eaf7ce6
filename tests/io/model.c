/* Random views, representations, buffers and forms of access, against an array of bytes.
 *
 * What a trial writes depends only on where it lands, so the ranks' views may overlap or leave holes. */
// run: -n 3
// run: -n 1
// run: -n 2
// run: -n 5
// run: --split-nodes 2 -n 3
#include <linux/magic.h>
#include <stdbool.h>
#include <sys/vfs.h>

#include "scratch.h"
#include "support/random.h"

enum { TRIALS = 300, MOST_ELEMENTS = 4096, LARGEST_FILE = 1 << 22, FILLER = 0xee };
enum representation { NATIVE, EXTERNAL32, HALVED };
enum form { AT, OWN, LATER, AT_ALL, ALL, LATER_ALL, SPLIT, FORMS };

static const char *const representation_names[] = {"native", "external32", "halved"};

static struct element {
    MPI_Datatype type;
    enum representation representation;
    int width, file_width;
    int spacing; /* of the elements in memory, in widths */
} element;

/* ---- Representations. "halved" keeps the low half of an integer, inverted. ---- */

static void decode(const unsigned char *in_file, unsigned char *value) {
    bool negative = element.representation == EXTERNAL32 && in_file[0] & 0x80;
    memset(value, negative ? 0xff : 0, element.width);
    for (int i = 0; i < element.file_width; i++)
        value[i] = element.representation == NATIVE   ? in_file[i]
                   : element.representation == HALVED ? ~in_file[i]
                                                      : in_file[element.file_width - 1 - i];
}

static unsigned char *value_at(void *buffer, MPI_Offset index) {
    return (unsigned char *)buffer + index * element.width * element.spacing;
}

static int halved_read(void *user, MPI_Datatype type, int count, void *file, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++)
        decode((unsigned char *)file + i * element.file_width, value_at(user, first + i));
    return MPI_SUCCESS;
}

static int halved_write(void *user, MPI_Datatype type, int count, void *file, MPI_Offset first, void *state) {
    for (int i = 0; i < count * element.file_width; i++)
        ((unsigned char *)file)[i] = ~value_at(user, first + i / element.file_width)[i % element.file_width];
    return MPI_SUCCESS;
}

static int halved_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    int size;
    MPI_Type_size(type, &size);
    *extent = size / 2;
    return MPI_SUCCESS;
}

static void choose_element(struct random *random) {
    const struct element choices[] = {{MPI_BYTE, NATIVE, 1, 1, 0},     {MPI_INT, NATIVE, 4, 4, 0},
                                      {MPI_LONG, NATIVE, 8, 8, 0},     {MPI_SHORT, EXTERNAL32, 2, 2, 0},
                                      {MPI_LONG, EXTERNAL32, 8, 4, 0}, {MPI_INT64_T, EXTERNAL32, 8, 8, 0},
                                      {MPI_INT, HALVED, 4, 2, 0}};
    element = choices[random_in(random, 0, COUNT_OF(choices) - 1)];
    element.spacing = random_in(random, 1, 2);
}

/* ---- Filetypes, each with the offsets of its elements in the file ---- */

struct shape {
    MPI_Datatype type;
    int count;
    MPI_Aint extent, offsets[MOST_ELEMENTS]; /* the lower bound is always 0 */
};

static void add_copies(struct shape *shape, const struct shape *old, MPI_Aint at, int copies) {
    for (int copy = 0; copy < copies; copy++)
        for (int i = 0; i < old->count; i++)
            shape->offsets[shape->count++] = at + copy * old->extent + old->offsets[i];
    shape->extent = at + copies * old->extent;
}

static void make_indexed(struct shape *shape, const struct shape *old, struct random *random, int kind) {
    int lengths[4], starts[4], next = 0;
    MPI_Aint bytes[4];
    for (int i = 0; i < 4; i++) {
        lengths[i] = kind == 3 ? 2 : random_in(random, 1, 3);
        starts[i] = next;
        next += lengths[i] + random_in(random, 0, 3);
        bytes[i] = kind == 0 || kind == 3 ? starts[i] * old->extent
                   : i                    ? shape->extent + random_in(random, 0, 9)
                                          : 0;
        add_copies(shape, old, bytes[i], lengths[i]);
    }
    MPI_Datatype types[] = {old->type, old->type, old->type, old->type}, unpadded;
    if (kind == 0) MPI_Type_indexed(4, lengths, starts, old->type, &shape->type);
    if (kind == 3) MPI_Type_create_indexed_block(4, 2, starts, old->type, &shape->type);
    if (kind == 0 || kind == 3) return;
    if (kind == 1) MPI_Type_create_hindexed(4, lengths, bytes, old->type, &unpadded);
    if (kind == 2) MPI_Type_create_struct(4, lengths, bytes, types, &unpadded);
    shape->extent += random_in(random, 0, 5);
    MPI_Type_create_resized(unpadded, 0, shape->extent, &shape->type);
    MPI_Type_free(&unpadded);
}

static void make_array(struct shape *shape, const struct shape *old, struct random *random, bool large) {
    int size = random_in(random, 6, 12), block = random_in(random, 1, 3), which = random_in(random, 0, 1);
    if (random_in(random, 0, 1)) {
        for (int i = 0; i < size; i++)
            if (i / block % 2 == which) add_copies(shape, old, i * old->extent, 1);
        int cyclic = MPI_DISTRIBUTE_CYCLIC, two = 2;
        if (large)
            MPI_Type_create_darray_c(2, which, 1, &(MPI_Count){size}, &cyclic, &block, &two, MPI_ORDER_C,
                                     old->type, &shape->type);
        else
            MPI_Type_create_darray(2, which, 1, &size, &cyclic, &block, &two, MPI_ORDER_C, old->type,
                                   &shape->type);
    } else {
        add_copies(shape, old, which * old->extent, block);
        if (large)
            MPI_Type_create_subarray_c(1, &(MPI_Count){size}, &(MPI_Count){block}, &(MPI_Count){which},
                                       MPI_ORDER_FORTRAN, old->type, &shape->type);
        else
            MPI_Type_create_subarray(1, &size, &block, &which, MPI_ORDER_FORTRAN, old->type, &shape->type);
    }
    shape->extent = size * old->extent;
}

static void make_shape(struct shape *shape, struct random *random, int depth) {
    shape->count = 0;
    if (depth == 0) {
        shape->offsets[shape->count++] = 0;
        shape->extent = element.file_width;
        MPI_Type_dup(element.type, &shape->type);
        return;
    }
    struct shape *old = allocate(1, sizeof *old);
    make_shape(old, random, depth - 1);
    int kind = random_in(random, 0, 7), length = random_in(random, 1, 4),
        stride = length + random_in(random, 0, 4);
    if (kind < 4) {
        make_indexed(shape, old, random, kind);
    } else if (kind < 6) {
        make_array(shape, old, random, kind == 5);
    } else if (kind == 6) {
        for (int i = 0; i < 3; i++) add_copies(shape, old, i * stride * old->extent, length);
        MPI_Type_vector(3, length, stride, old->type, &shape->type);
    } else {
        add_copies(shape, old, 0, 3 * length);
        MPI_Type_contiguous(3 * length, old->type, &shape->type);
    }
    MPI_Type_free(&old->type);
    free(old);
}

/* ---- Trials ---- */

struct part {
    struct shape shape;
    int displacement, first, count; /* the last two in elements */
};

static MPI_Aint offset_in(const struct part *part, int i) {
    const struct shape *shape = &part->shape;
    return part->displacement + (part->first + i) / shape->count * shape->extent +
           shape->offsets[(part->first + i) % shape->count];
}

static void make_part(struct part *part, int trial, int rank) {
    struct random random = {(uint64_t)trial << 8 | rank};
    make_shape(&part->shape, &random, random_in(&random, 0, 3));
    part->displacement = random_in(&random, 0, 100);
    part->first = random_in(&random, 0, 20);
    /* A few are long enough to pass through the library's buffers in several pieces. */
    part->count = random_in(&random, 0, 9) == 0 ? 0 : random_in(&random, 1, trial % 50 == 0 ? 200000 : 1000);
    while (offset_in(part, part->count) >= LARGEST_FILE - 8) part->count /= 2;
}

static unsigned char byte_for(int trial, MPI_Aint offset) {
    return (unsigned char)random_bits(&(struct random){(uint64_t)trial << 32 | offset});
}

/* The buffer as many small items or as one large one. */
static MPI_Datatype memory_type(int *count, bool as_one) {
    MPI_Datatype type;
    if (as_one)
        MPI_Type_vector(*count, 1, element.spacing, element.type, &type);
    else
        MPI_Type_create_resized(element.type, 0, element.width * element.spacing, &type);
    MPI_Type_commit(&type);
    if (as_one) *count = 1;
    return type;
}

#define TRANSFER(verb)                                                                                       \
    switch (form) {                                                                                          \
    case AT: MPI_File_##verb##_at(file, part->first, buffer, count, type, &status); break;                   \
    case OWN: MPI_File_##verb(file, buffer, count, type, &status); break;                                    \
    case LATER: MPI_File_i##verb(file, buffer, count, type, &request); break;                                \
    case AT_ALL: MPI_File_##verb##_at_all(file, part->first, buffer, count, type, &status); break;           \
    case ALL: MPI_File_##verb##_all(file, buffer, count, type, &status); break;                              \
    case LATER_ALL: MPI_File_i##verb##_all(file, buffer, count, type, &request); break;                      \
    default:                                                                                                 \
        MPI_File_##verb##_all_begin(file, buffer, count, type);                                              \
        MPI_File_##verb##_all_end(file, buffer, &status);                                                    \
    }

/* Returns how many elements were moved. */
static MPI_Count transfer(MPI_File file, bool writing, const struct part *part, void *buffer,
                          struct random *random) {
    enum form form =
        random_in(random, 0, 1) ? random_in(random, 0, FORMS - 1) : random_in(random, AT_ALL, SPLIT);
    int count = part->count;
    MPI_Datatype type = memory_type(&count, random_in(random, 0, 1));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_File_seek(file, part->first, MPI_SEEK_SET);
    if (writing) {
        TRANSFER(write)
    } else {
        TRANSFER(read)
    }
    MPI_Type_free(&type);
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, part->first + (form == AT || form == AT_ALL ? 0 : part->count));
    return elements_in(&status, element.type);
}

static unsigned char model[LARGEST_FILE];
static MPI_Aint model_size;

static void write_model(int trial) {
    static struct part part;
    for (int rank = 0; rank < world_size; rank++) {
        make_part(&part, trial, rank);
        for (int i = 0; i < part.count; i++) {
            MPI_Aint offset = offset_in(&part, i), end = offset + element.file_width;
            for (; model_size < end; model_size++) model[model_size] = 0;
            for (; offset < end; offset++) model[offset] = byte_for(trial, offset);
        }
        MPI_Type_free(&part.shape.type);
    }
}

static void check_positions(MPI_File file, const struct part *part) {
    MPI_Offset offset;
    MPI_File_get_byte_offset(file, part->first + part->count, &offset);
    EXPECT_EQ(offset, offset_in(part, part->count));
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &offset);
    EXPECT(offset_in(part, (int)offset - part->first) >= model_size);
    EXPECT(offset == 0 || offset_in(part, (int)offset - 1 - part->first) < model_size);
    MPI_Aint extent;
    MPI_File_get_type_extent(file, part->shape.type, &extent);
    EXPECT_EQ(extent, part->shape.extent);
}

static void check_reading(MPI_File file, const struct part *part, unsigned char *buffer,
                          struct random *random) {
    size_t bytes = value_at(buffer, part->count) - buffer;
    unsigned char *wanted = memset(allocate(bytes, 1), FILLER, bytes);
    int whole = 0;
    for (; whole < part->count && offset_in(part, whole) + element.file_width <= model_size; whole++)
        decode(model + offset_in(part, whole), value_at(wanted, whole));
    EXPECT_EQ(transfer(file, false, part, memset(buffer, FILLER, bytes), random), whole);
    EXPECT_EQ(memcmp(buffer, wanted, bytes), 0);
    free(wanted);
}

/* Native data would be read up to the very end, so then the file must not end inside an element. */
static void shorten(MPI_File file, const struct part *part, struct random *random) {
    model_size = random_in(random, 0, (int)model_size);
    for (int inside = element.representation == NATIVE; inside;) {
        inside = 0;
        for (int i = 0; i < part->count; i++)
            inside |= offset_in(part, i) < model_size && model_size < offset_in(part, i) + element.file_width;
        MPI_Allreduce(MPI_IN_PLACE, &inside, 1, MPI_INT, MPI_LOR, WORLD);
        model_size -= inside;
    }
    MPI_File_set_size(file, model_size);
}

static void run_trial(MPI_File file, int trial) {
    static struct part part;
    struct random random = {trial};
    choose_element(&random);
    set_hint(file, "cb_nodes", random_in(&random, 1, world_size));
    set_hint(file, "cb_buffer_size", trial % 50 == 0 ? 100000 : 1 << random_in(&random, 8, 16));
    MPI_File_set_atomicity(file, random_in(&random, 0, 7) == 0);
    make_part(&part, trial, world_rank);
    MPI_Type_commit(&part.shape.type);
    MPI_File_set_view(file, part.displacement, element.type, part.shape.type,
                      representation_names[element.representation], MPI_INFO_NULL);

    model_size = random_in(&random, 0, 20000);
    store_scratch(memset(model, FILLER, model_size), model_size);
    write_model(trial);
    unsigned char *buffer = allocate(part.count, 16);
    for (int i = 0; i < part.count; i++) decode(model + offset_in(&part, i), value_at(buffer, i));
    EXPECT_EQ(transfer(file, true, &part, buffer, &random), part.count);
    expect_scratch(model, model_size);

    if (random_in(&random, 0, 2) == 0) shorten(file, &part, &random);
    check_positions(file, &part);
    check_reading(file, &part, buffer, &random);
    MPI_Type_free(&part.shape.type);
    free(buffer);
}

int main(void) {
    start_job();
    name_scratch();
    EXPECT_OK(MPI_Register_datarep("halved", halved_read, halved_write, halved_extent, NULL));
    MPI_File file = open_scratch(NEW_FILE);
    int *on_one_node, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL, &on_one_node, &found);
    int trials = TRIALS / (!*on_one_node ? 10 : world_size > 3 ? 3 : 1);
    /* On NFS every piece is a round trip, so the first trial, which is a long one, would take minutes. */
    struct statfs here;
    bool is_on_nfs = statfs(".", &here) == 0 && here.f_type == NFS_SUPER_MAGIC;
    for (int trial = is_on_nfs; trial < trials; trial++) run_trial(file, 1000 * world_size + trial);
    MPI_File_close(&file);
    MPI_Finalize();
}
