// Random datatypes on the GPU against the type-map model, and how many copies the usual shapes take.
// run: -n 1
#include "gpu/gpu.h"
#include "support/job.h"
#include "type/constructors.h"

enum { SEEDS = 250 };

static MPI_Datatype construct(const struct arguments *arguments) { return construct_small(arguments); }
static void release(MPI_Datatype handle) { MPI_Type_free(&handle); }

/* The allocation is exactly as large as the data's extent, so the driver refuses any copy beyond it. */
static void test_sample(const struct sample *sample, MPI_Datatype type) {
    void *memory = gpu_allocate(SORT_DEVICE, sample->room), *base = sample_base(sample, memory);
    unsigned char *packed = allocate(sample->bytes, 1), *host = allocate(sample->room, 1);
    gpu_copy(memory, sample->memory, sample->room);
    MPI_Sendrecv(base, sample->count, type, 0, 0, packed, (int)sample->bytes, MPI_PACKED, 0, 0, WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT(memcmp(packed, sample->packed, sample->bytes) == 0);
    if (!sample->overlaps) {
        gpu_copy(memory, host, sample->room);
        MPI_Unpack(packed, (int)sample->bytes, &(int){0}, base, sample->count, type, WORLD);
        gpu_copy(host, memory, sample->room);
        sample_expect_unpacked(sample, host, 0, sample->bytes);
    }
    free(packed), free(host);
    gpu_free(SORT_DEVICE, memory, sample->room);
}

static void test_random_types(void) {
    for (int seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        struct model model = model_draw(&random, 1 + seed % 4);
        MPI_Type_commit(&model.handle);
        struct sample sample = sample_draw(&random, &model);
        if (sample.bytes > 0) test_sample(&sample, model.handle);
        sample_free(&sample);
        model_free(&model);
    }
}

/* ---- Shapes. The host's own packing is the model. ---- */

enum { ROOM = 2 * GPU_GRANULE, MIDDLE = ROOM / 2 };

static long copies(void) { return stand_in ? stand_in->copies : 0; }

static void test_shape(const char *name, MPI_Datatype type, int count, int start, long most_reads,
                       long most_writes) {
    int size;
    MPI_Type_commit(&type);
    MPI_Pack_size(count, type, WORLD, &size);
    char *memory = gpu_allocate(SORT_DEVICE, ROOM), *host = allocate(ROOM, 1), *seen = allocate(ROOM, 1);
    char *packed = allocate(size, 1), *expected = allocate(size, 1);
    gpu_fill((int *)memory, ROOM / sizeof(int), 1, 1);
    gpu_copy(host, memory, ROOM);
    MPI_Pack(host + start, count, type, expected, size, &(int){0}, WORLD);
    long before = copies();
    MPI_Pack(memory + start, count, type, packed, size, &(int){0}, WORLD);
    long reads = copies() - before;
    EXPECT(memcmp(packed, expected, size) == 0);

    for (int i = 0; i < size; i++) packed[i] = (char)~packed[i];
    MPI_Unpack(packed, size, &(int){0}, host + start, count, type, WORLD);
    MPI_Unpack(packed, size, &(int){0}, memory + start, count, type, WORLD);
    long writes = copies() - before - reads;
    gpu_copy(seen, memory, ROOM);
    EXPECT(memcmp(seen, host, ROOM) == 0);
    if (reads > most_reads || writes > most_writes) {
        fprintf(stderr, "%s takes %ld copies to read and %ld to write\n", name, reads, writes);
        _Exit(1);
    }
    free(host), free(seen), free(packed), free(expected);
    gpu_free(SORT_DEVICE, memory, ROOM);
    MPI_Type_free(&type);
}

static MPI_Datatype vector(int count, int length, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, MPI_DOUBLE, &type);
    return type;
}

static MPI_Datatype resized(MPI_Datatype old, MPI_Aint extent) {
    MPI_Datatype type;
    MPI_Type_create_resized(old, 0, extent, &type);
    MPI_Type_free(&old);
    return type;
}

static MPI_Datatype box(int planes, int rows, int columns) {
    MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){66, 66, 66}, (int[]){planes, rows, columns}, (int[]){1, 1, 1},
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    return type;
}

static void test_shapes(void) {
    enum { PICKS = 20000 };
    MPI_Datatype type;
    test_shape("a vector", vector(20000, 1, 3), 1, 0, 1, 1);
    test_shape("a vector of three blocks", vector(90000, 1, 2), 1, 0, 3, 3);
    test_shape("a backward vector", vector(20000, 1, -3), 1, MIDDLE, 1, 1);
    test_shape("a vector beyond the largest pitch", vector(3, 5, 150000), 1, 0, 3, 3);
    test_shape("a face of single elements", box(64, 64, 1), 1, 0, 1, 1);
    test_shape("a face of rows", box(64, 1, 64), 1, 0, 1, 1);
    test_shape("a face two rows deep", box(64, 2, 64), 1, 0, 2, 2);
    test_shape("a box", box(20, 30, 40), 1, 0, 1, 1);
    test_shape("a transposition", resized(vector(150, 1, 150), sizeof(double)), 150, 0, 150, 150);
    test_shape("a transposition of few rows", resized(vector(5, 1, 4000), sizeof(double)), 4000, 0, 5, 5);

    MPI_Type_create_struct(3, (int[]){3, 1, 1}, (MPI_Aint[]){0, 32, 44},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR}, &type);
    test_shape("an array of structures", resized(type, 56), 8000, 0, 3, 3);

    static int picks[PICKS];
    struct random random = {1};
    for (int i = 1; i < PICKS; i++) picks[i] = picks[i - 1] + random_in(&random, 2, 20);
    MPI_Type_create_indexed_block(PICKS, 1, picks, MPI_DOUBLE, &type);
    test_shape("an irregular list", type, 1, 0, 2, PICKS / 2);
    for (int i = 0; i < PICKS; i++) picks[i] = (int)(i * 7919L % PICKS);
    MPI_Type_create_indexed_block(PICKS, 1, picks, MPI_DOUBLE, &type);
    test_shape("a permutation", type, 1, 0, 1, 1);
}

/* A vector steps over reserved addresses that have no mapping. */
static void test_hole(void) {
    cuda_address start;
    int packed[8], *parts[2];
    MPI_Datatype type;
    CU(cuMemAddressReserve, &start, 3 * GPU_GRANULE, 0, 0, 0);
    for (int i = 0; i < 2; i++) {
        parts[i] = (int *)(start + i * 2 * GPU_GRANULE);
        gpu_map_granule((uintptr_t)parts[i], 0);
        gpu_fill(parts[i], 4, 4 * i, 1);
    }
    MPI_Type_create_hvector(2, 4, 2 * GPU_GRANULE, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Pack(parts[0], 1, type, packed, sizeof packed, &(int){0}, WORLD);
    GPU_EXPECT(packed, 8, 0, 1);
    MPI_Type_free(&type);
}

/* More allocations than one list of copies can name. */
static void test_many_allocations(void) {
    enum { PARTS = 150 };
    MPI_Aint places[PARTS];
    int packed[PARTS];
    MPI_Datatype type;
    for (int i = 0; i < PARTS; i++) places[i] = (MPI_Aint)gpu_allocate(i % 3, sizeof(int)), packed[i] = i;
    MPI_Type_create_hindexed_block(PARTS, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Unpack(packed, sizeof packed, &(int){0}, MPI_BOTTOM, 1, type, WORLD);
    for (int i = 0; i < PARTS; i++) GPU_EXPECT((int *)places[i], 1, i, 0);
    MPI_Type_free(&type);
}

int main(void) {
    gpu_start();
    start_job();
    test_random_types();
    test_shapes();
    test_hole();
    test_many_allocations();
    MPI_Finalize();
}
