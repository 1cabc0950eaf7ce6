/* Random nested datatypes against the type-map model: bounds, decoding, packing, and messages between unlike
 * types of one signature. Half of the types are made by the large-count constructors. */
// run: -n 2
// run: WEFT_KERNELS=avx2 -n 2
// run: WEFT_KERNELS=baseline -n 2
#include "support/job.h"
#include "type/constructors.h"

enum { SEEDS = 700 };

/* What decoding gave, and how much of it has been compared. */
struct decoded {
    bool large;
    int integers[2 * MOST_BLOCKS + 1], integers_seen, addresses_seen, counts_seen;
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Count counts[2 * MOST_BLOCKS + 1];
};

static void expect_integers(struct decoded *decoded, const int *values, int length) {
    for (int i = 0; i < length; i++) EXPECT_EQ(decoded->integers[decoded->integers_seen++], values[i]);
}

static void expect_counts(struct decoded *decoded, const int *values, int length) {
    if (!decoded->large) expect_integers(decoded, values, length);
    for (int i = 0; decoded->large && i < length; i++)
        EXPECT_EQ(decoded->counts[decoded->counts_seen++], values[i]);
}

static void expect_addresses(struct decoded *decoded, const MPI_Aint *values, int length) {
    for (int i = 0; i < length; i++)
        EXPECT_EQ(decoded->large ? decoded->counts[decoded->counts_seen++]
                                 : decoded->addresses[decoded->addresses_seen++],
                  values[i]);
}

static void expect_array_arguments(struct decoded *d, const struct arguments *a) {
    if (a->combiner == MPI_COMBINER_DARRAY) expect_integers(d, (int[]){a->processes, a->rank}, 2);
    expect_integers(d, &a->count, 1);
    expect_counts(d, a->sizes, a->count);
    if (a->combiner == MPI_COMBINER_DARRAY) {
        expect_integers(d, a->methods, a->count);
        expect_integers(d, a->lengths, a->count);
        expect_integers(d, a->grid, a->count);
    } else {
        expect_counts(d, a->lengths, a->count);
        expect_counts(d, a->indices, a->count);
    }
    expect_integers(d, &a->order, 1);
}

static void expect_arguments(struct decoded *d, const struct arguments *a) {
    switch (a->combiner) {
    case MPI_COMBINER_DUP: return;
    case MPI_COMBINER_RESIZED: expect_addresses(d, a->addresses, 2); return;
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY: expect_array_arguments(d, a); return;
    case MPI_COMBINER_CONTIGUOUS: expect_counts(d, &a->count, 1); return;
    case MPI_COMBINER_VECTOR: expect_counts(d, (int[]){a->count, a->length, a->stride}, 3); return;
    case MPI_COMBINER_HVECTOR:
        expect_counts(d, (int[]){a->count, a->length}, 2);
        expect_addresses(d, &(MPI_Aint){a->stride}, 1);
        return;
    }
    bool equal = a->combiner == MPI_COMBINER_INDEXED_BLOCK || a->combiner == MPI_COMBINER_HINDEXED_BLOCK;
    expect_counts(d, &a->count, 1);
    expect_counts(d, equal ? &a->length : a->lengths, equal ? 1 : a->count);
    if (a->combiner == MPI_COMBINER_INDEXED || a->combiner == MPI_COMBINER_INDEXED_BLOCK)
        expect_counts(d, a->indices, a->count);
    else
        expect_addresses(d, a->addresses, a->count);
}

static void check_decoding(MPI_Datatype type, const struct arguments *arguments, bool large) {
    struct decoded decoded = {.large = large};
    MPI_Datatype types[MOST_BLOCKS];
    MPI_Count integers, addresses, counts, type_count, ignored;
    int combiner, small[3];
    MPI_Type_get_envelope_c(type, &integers, &addresses, &counts, &type_count, &combiner);
    if (large) {
        MPI_Type_get_contents_c(type, integers, addresses, counts, type_count, decoded.integers,
                                decoded.addresses, decoded.counts, types);
    } else {
        MPI_Type_get_envelope(type, &small[0], &small[1], &small[2], &combiner);
        EXPECT(small[0] == integers && small[1] == addresses && small[2] == type_count);
        MPI_Type_get_contents(type, small[0], small[1], small[2], decoded.integers, decoded.addresses, types);
    }
    EXPECT_EQ(combiner, arguments->combiner);
    expect_arguments(&decoded, arguments);
    EXPECT(decoded.integers_seen == integers && decoded.addresses_seen == addresses &&
           decoded.counts_seen == counts);
    EXPECT_EQ(type_count, combiner == MPI_COMBINER_STRUCT ? arguments->count : 1);
    for (int i = 0; i < type_count; i++) {
        EXPECT(types[i] == arguments->types[i]);
        MPI_Type_get_envelope_c(types[i], &ignored, &ignored, &ignored, &ignored, &combiner);
        if (combiner != MPI_COMBINER_NAMED) MPI_Type_free(&types[i]);
    }
}

static MPI_Datatype construct(const struct arguments *arguments) {
    static bool large;
    large = !large;
    MPI_Datatype type = large ? construct_large(arguments) : construct_small(arguments);
    check_decoding(type, arguments, large);
    return type;
}

static void release(MPI_Datatype handle) { MPI_Type_free(&handle); }

static void check_bounds(const struct model *model) {
    MPI_Aint lb, extent;
    int size;
    MPI_Type_size(model->handle, &size);
    EXPECT_EQ(size, model->size);
    MPI_Type_get_extent(model->handle, &lb, &extent);
    EXPECT_EQ(lb, model->lb);
    EXPECT_EQ(extent, model_extent(model));
    MPI_Type_get_true_extent(model->handle, &lb, &extent);
    EXPECT_EQ(lb, model->true_lb);
    EXPECT_EQ(extent, model->true_ub - model->true_lb);
}

static void check_packing(const struct sample *sample, MPI_Datatype type, unsigned char *target) {
    int room, position = 0;
    MPI_Pack_size(sample->count, type, WORLD, &room);
    EXPECT_EQ(room, sample->bytes);
    unsigned char *packed = allocate(room, 1);
    MPI_Pack(sample_base(sample, sample->memory), sample->count, type, packed, room, &position, WORLD);
    EXPECT(position == room && memcmp(packed, sample->packed, room) == 0);
    if (!sample->overlaps) {
        position = 0;
        MPI_Unpack(packed, room, &position, sample_base(sample, target), sample->count, type, WORLD);
        EXPECT_EQ(position, room);
        sample_expect_unpacked(sample, target, 0, room);
    }
    free(packed);
}

/* The first `elements` of the signature, in a struct that leaves a byte free before each. */
static MPI_Datatype spread_type(const struct model *model, int elements, long *bytes) {
    int *lengths = allocate(elements, sizeof(int));
    MPI_Aint *places = allocate(elements, sizeof(MPI_Aint));
    MPI_Datatype type, *types = allocate(elements, sizeof(MPI_Datatype));
    *bytes = 0;
    for (int i = 0; i < elements; i++) {
        const struct scalar *scalar = &scalars[model->entries[i % model->count].scalar];
        lengths[i] = 1, places[i] = *bytes + i + 1, types[i] = scalar->handle;
        *bytes += scalar->size;
    }
    MPI_Type_create_struct(elements, lengths, places, types, &type);
    MPI_Type_commit(&type);
    free(lengths), free(places), free(types);
    return type;
}

static void check_messages(struct random *random, const struct model *model, const struct sample *sample,
                           unsigned char *target) {
    int peer = 1 - world_rank, all = sample->count * model->count, some = random_in(random, 0, all), counted;
    long bytes;
    MPI_Status status;
    MPI_Datatype spread = spread_type(model, all, &bytes);
    unsigned char *memory = allocate(bytes + all, 1);
    MPI_Sendrecv(sample_base(sample, sample->memory), sample->count, model->handle, peer, 0, memory, 1,
                 spread, peer, 0, WORLD, &status);
    MPI_Type_free(&spread);
    for (long i = 0, at = 0; i < all; i++) {
        int size = scalars[model->entries[i % model->count].scalar].size;
        EXPECT(memory[at + i] == 0 && memcmp(memory + at + i + 1, sample->packed + at, size) == 0);
        at += size;
    }
    if (!sample->overlaps) {
        spread = spread_type(model, some, &bytes);
        MPI_Sendrecv(memory, 1, spread, peer, 0, sample_base(sample, target), sample->count, model->handle,
                     peer, 0, WORLD, &status);
        MPI_Type_free(&spread);
        sample_expect_unpacked(sample, target, 0, bytes);
        MPI_Get_elements(&status, model->handle, &counted);
        EXPECT_EQ(counted, some);
        MPI_Get_count(&status, model->handle, &counted);
        EXPECT_EQ(counted, some == 0 ? 0 : some % model->count ? MPI_UNDEFINED : some / model->count);
    }
    free(memory);
}

int main(void) {
    start_job();
    for (int seed = 0; seed < SEEDS; seed++) {
        struct random random = {1000000 + seed};
        struct model model = model_draw(&random, random_in(&random, 1, 5));
        struct sample sample = sample_draw(&random, &model);
        unsigned char *target = allocate(sample.room, 1);
        MPI_Type_commit(&model.handle);
        check_bounds(&model);
        check_packing(&sample, model.handle, target);
        check_messages(&random, &model, &sample, target);
        free(target);
        sample_free(&sample);
        model_free(&model);
    }
    return MPI_Finalize();
}
