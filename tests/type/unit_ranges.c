/* What the library's other parts ask of a datatype, against the type-map model and on every kernel set: any
 * range of packed bytes, its runs, and its signature. Also the loops that layouts compile to. */
#include "base/settings.h"
#include "type/calls.h"
#include "type/model.h"

#define INTS(array) ((struct integers){(array), sizeof(array)[0]})

static int construct_type(const struct arguments *a, struct type *old, struct type **type) {
    switch (a->combiner) {
    case MPI_COMBINER_DUP: return type_dup(old, type);
    case MPI_COMBINER_CONTIGUOUS: return type_contiguous(a->count, old, false, type);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        return type_vector(a->combiner, a->count, a->length, a->stride, old, false, type);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
        return type_indexed(a->combiner, a->count, INTS(a->lengths), INTS(a->addresses), old, false, type);
    case MPI_COMBINER_STRUCT:
        return type_struct(a->count, INTS(a->lengths), INTS(a->addresses), a->types, false, type);
    case MPI_COMBINER_RESIZED: return type_resized(old, a->addresses[0], a->addresses[1], false, type);
    case MPI_COMBINER_SUBARRAY:
        return type_subarray(a->count, INTS(a->sizes), INTS(a->lengths), INTS(a->indices), a->order, old,
                             false, type);
    case MPI_COMBINER_DARRAY:
        return type_darray(&(struct distribution){a->processes, a->rank, a->count, INTS(a->sizes), a->methods,
                                                  a->lengths, a->grid, a->order},
                           old, false, type);
    default:
        return type_indexed_block(a->combiner, a->count, a->length, INTS(a->addresses), old, false, type);
    }
}

static MPI_Datatype construct(const struct arguments *arguments) {
    struct type *type = NULL;
    EXPECT_EQ(construct_type(arguments, type_of(arguments->types[0]), &type), MPI_SUCCESS);
    return handle_encode_type(object_export(&type->object));
}

static void release(MPI_Datatype handle) { object_free(&type_of(handle)->object); }

static void check_runs(const struct sample *sample, const struct buffer *buffer, int64_t offset, int64_t end,
                       int room) {
    struct run runs[8];
    while (offset < end) {
        int count = buffer_runs(buffer, offset, end - offset, runs, room);
        EXPECT(count >= 1 && count <= room);
        for (int i = 0; i < count; i++) {
            EXPECT(runs[i].bytes > 0 && offset + runs[i].bytes <= end);
            int64_t place = sample->origin + runs[i].offset;
            for (int64_t stop = offset + runs[i].bytes; offset < stop;)
                EXPECT_EQ(sample->places[offset++], place++);
            EXPECT(offset == end || sample->places[offset] != place);
        }
    }
}

static void check_range(struct random *random, const struct sample *sample, struct type *type, int offset,
                        int bytes, unsigned char *target) {
    unsigned char *piece = allocate(bytes + 1, 1);
    const struct buffer *source = BUFFER(sample_base(sample, sample->memory), sample->count, type);
    buffer_pack(source, offset, bytes, piece);
    EXPECT(memcmp(piece, sample->packed + offset, bytes) == 0 && piece[bytes] == 0);
    check_runs(sample, source, offset, offset + least(bytes, 2000), random_in(random, 1, 8));
    if (!sample->overlaps) {
        buffer_unpack(BUFFER(sample_base(sample, target), sample->count, type), offset, bytes, piece);
        sample_expect_unpacked(sample, target, offset, bytes);
    }
    free(piece);
}

/* A prefix has the signature of a flat struct of its elements, and not of one with an element changed. */
static void check_signature(struct random *random, const struct model *model, struct type *type) {
    struct arguments flat = {.combiner = MPI_COMBINER_STRUCT, .count = random_in(random, 1, MOST_BLOCKS)};
    int64_t bytes = 0;
    for (int i = 0; i < flat.count; i++) {
        const struct scalar *scalar = &scalars[model->entries[i % model->count].scalar];
        flat.types[i] = scalar->handle;
        flat.lengths[i] = 1;
        bytes += scalar->size;
    }
    struct signature signature = type_signature(type, bytes);
    EXPECT(signature.whole && !signature.untyped);
    EXPECT_EQ(type_elements_in(type, bytes), flat.count);
    EXPECT_EQ(type_bytes_of(type, flat.count), bytes);
    EXPECT_EQ(type_signature(type, bytes - 1).whole, flat.types[flat.count - 1] == MPI_CHAR);
    for (int changed = 0; changed < 2; changed++) {
        if (changed) flat.types[random_in(random, 0, flat.count - 1)] = MPI_BYTE;
        MPI_Datatype handle = construct(&flat);
        struct signature other = type_signature(type_of(handle), type_of(handle)->size);
        EXPECT_EQ(other.hash != signature.hash, changed);
        EXPECT_EQ(other.untyped, changed);
        release(handle);
    }
}

/* All of the model's scalars keep their sizes in external32. */
static void check_external_prefix(struct random *random, const struct sample *sample, struct type *type,
                                  unsigned char *target) {
    unsigned char *external = allocate(sample->bytes, 1);
    EXPECT_EQ(
        buffer_pack_external(BUFFER(sample_base(sample, sample->memory), sample->count, type), external),
        MPI_SUCCESS);
    int64_t given = random_in(random, 0, (int)sample->bytes), whole = given, packed = -1;
    while (!type_signature(type, whole).whole) whole--;
    EXPECT_EQ(buffer_unpack_external(BUFFER(sample_base(sample, target), sample->count, type), external,
                                     given, &packed),
              MPI_SUCCESS);
    EXPECT_EQ(packed, whole);
    sample_expect_unpacked(sample, target, 0, whole);
    free(external);
}

static void check_random_type(uint64_t seed) {
    struct random random = {seed};
    struct model model = model_draw(&random, random_in(&random, 1, 4));
    struct sample sample = sample_draw(&random, &model);
    struct type *type = type_of(model.handle);
    unsigned char *target = allocate(sample.room, 1);
    int bytes = (int)sample.bytes;
    check_range(&random, &sample, type, 0, bytes, target);
    for (int i = 0; i < 6; i++) {
        int offset = random_in(&random, 0, bytes);
        check_range(&random, &sample, type, offset,
                    random_in(&random, 0, (int)least(bytes - offset, i % 2 ? bytes : 100)), target);
    }
    for (int offset = 0; bytes < 100 && offset < bytes; offset++)
        check_range(&random, &sample, type, offset, bytes - offset, target);
    if (model.count) check_signature(&random, &model, type);
    if (!sample.overlaps) {
        const struct buffer *to = BUFFER(sample_base(&sample, target), sample.count, type);
        EXPECT(buffer_grain(to) >= 1 && buffer_grain(to) <= 64 * KIB);
        buffer_copy(to, BUFFER(sample_base(&sample, sample.memory), sample.count, type), bytes);
        sample_expect_unpacked(&sample, target, 0, bytes);
        check_external_prefix(&random, &sample, type, target);
    }
    free(target);
    sample_free(&sample);
    model_free(&model);
}

/* A face of a three-dimensional array, spelt block by block, is still two nested strides. */
static void check_spelling_is_forgotten(void) {
    struct arguments face = {
        .combiner = MPI_COMBINER_INDEXED_BLOCK, .count = 15 * 14, .length = 1, .types = {MPI_DOUBLE}};
    for (int i = 0; i < face.count; i++) face.addresses[i] = 1 + i / 14 * 256 + i % 14 * 16;
    MPI_Datatype handle = construct(&face);
    const struct node *outer = type_of(handle)->layout.node, *inner = outer->body.node;
    EXPECT(outer->kind == NODE_STRIDED && outer->count == 15 && outer->stride == 256 * 8);
    EXPECT(inner->kind == NODE_STRIDED && inner->count == 14 && inner->stride == 16 * 8 && !inner->body.node);
    release(handle);
}

/* Seeking does not walk: these 3 x 10^12 bytes are the same three over and over. */
static void check_far_offset(void) {
    const int64_t repeats = 1000000000000;
    struct type *three, *all;
    char packed[8] = "";
    struct run runs[2];
    EXPECT_EQ(type_vector(MPI_COMBINER_VECTOR, 3, 1, 2, type_byte, true, &three), MPI_SUCCESS);
    EXPECT_EQ(type_vector(MPI_COMBINER_VECTOR, repeats, 1, 0, three, true, &all), MPI_SUCCESS);
    buffer_pack(BUFFER("a.b.c", 1, all), 3 * repeats - 8, 7, packed);
    EXPECT_TEXT(packed, "bcabcab");
    EXPECT_EQ(buffer_runs(BUFFER(NULL, 2, all), 6 * repeats - 1, 1, runs, 2), 1);
    EXPECT(runs[0].offset == 9 && runs[0].bytes == 1);
    EXPECT(type_signature(all, 3 * repeats).hash == type_signature(type_byte, 3 * repeats).hash);
    EXPECT_TEXT(type_label(all), "vector(vector(MPI_BYTE))");
    object_release(three);
    object_release(all);
}

int main(int argc, char **argv) {
    static const char *const kernel_sets[] = {"baseline", "avx2", "avx512"};
    int seeds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000;
    settings_load();
    type_prepare();
    check_spelling_is_forgotten();
    check_far_offset();
    for (int set = 0; set < COUNT_OF(kernel_sets); set++) {
        EXPECT(setting_change(SETTING_KERNELS, kernel_sets[set]) == NULL);
        copy_prepare();
        for (int seed = 0; seed < seeds; seed++) check_random_type(seed * COUNT_OF(kernel_sets) + set);
        type_finish();
    }
    return 0;
}
