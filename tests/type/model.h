/* Random nested datatypes, each beside its type map written out as the standard defines it.
 *
 * The includer has included MPI's types, and defines `construct` and `release`. */
#pragma once

#include <stdbool.h>

#include "support/expect.h"
#include "support/random.h"

enum { MOST_BLOCKS = 300, MOST_DIMENSIONS = 4, MOST_ENTRIES = 6000, MOST_REACH = 1 << 20 };

static const struct scalar {
    MPI_Datatype handle;
    int size, alignment;
} scalars[] = {{MPI_CHAR, 1, 1},   {MPI_SHORT, 2, 2}, {MPI_INT, 4, 4},
               {MPI_DOUBLE, 8, 8}, {MPI_FLOAT, 4, 4}, {MPI_C_DOUBLE_COMPLEX, 16, 8}};
enum { SCALAR_SHORT = 1, SCALAR_INT, SCALAR_DOUBLE };

struct entry {
    long at;
    int scalar;
};

struct model {
    MPI_Datatype handle;
    bool derived, marked, bounded;
    long lb, ub, true_lb, true_ub, size, alignment;
    int count;
    struct entry *entries;
};

/* The arguments of any constructor. */
struct arguments {
    int combiner, count, length, stride, order, processes, rank;
    int lengths[MOST_BLOCKS], indices[MOST_BLOCKS];
    int sizes[MOST_DIMENSIONS], methods[MOST_DIMENSIONS], grid[MOST_DIMENSIONS];
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
};

static MPI_Datatype construct(const struct arguments *arguments);
static void release(MPI_Datatype handle);

static long least(long a, long b) { return a < b ? a : b; }
static long most(long a, long b) { return a > b ? a : b; }
static long model_extent(const struct model *model) { return model->ub - model->lb; }

static void model_free(struct model *model) {
    if (model->derived) release(model->handle);
    free(model->entries);
}

static struct model model_empty(void) {
    return (struct model){.alignment = 1, .entries = allocate(MOST_ENTRIES, sizeof(struct entry))};
}

/* Past MOST_ENTRIES it only counts, and the model is thrown away. */
static void model_add_entry(struct model *model, long at, int scalar) {
    long end = at + scalars[scalar].size;
    model->true_lb = model->count ? least(model->true_lb, at) : at;
    model->true_ub = model->count ? most(model->true_ub, end) : end;
    model->size += scalars[scalar].size;
    model->alignment = most(model->alignment, scalars[scalar].alignment);
    if (model->count < MOST_ENTRIES) model->entries[model->count] = (struct entry){at, scalar};
    model->count++;
}

static void model_add_block(struct model *model, const struct model *old, long at, long length) {
    for (long k = 0; k < length && model->count <= MOST_ENTRIES; k++, at += model_extent(old)) {
        for (int i = 0; i < old->count; i++)
            model_add_entry(model, at + old->entries[i].at, old->entries[i].scalar);
        if ((!old->count && !old->marked) || (model->marked && !old->marked)) continue;
        bool first = !model->bounded || (old->marked && !model->marked);
        model->lb = first ? at + old->lb : least(model->lb, at + old->lb);
        model->ub = first ? at + old->ub : most(model->ub, at + old->ub);
        model->bounded = true;
        model->marked = old->marked;
    }
}

static void model_mark(struct model *model, long lb, long extent) {
    model->lb = lb;
    model->ub = lb + extent;
    model->marked = true;
}

static void model_pad(struct model *model) {
    while (!model->marked && model_extent(model) % model->alignment) model->ub++;
}

static struct model model_predefined(struct random *random) {
    struct model model = model_empty();
    int scalar = random_in(random, 0, COUNT_OF(scalars) + 1);
    if (scalar < COUNT_OF(scalars)) {
        model.handle = scalars[scalar].handle;
        model_add_entry(&model, 0, scalar);
    } else {
        bool small = scalar == COUNT_OF(scalars);
        model.handle = small ? MPI_SHORT_INT : MPI_DOUBLE_INT;
        model_add_entry(&model, 0, small ? SCALAR_SHORT : SCALAR_DOUBLE);
        model_add_entry(&model, small ? 4 : 8, SCALAR_INT);
    }
    model.ub = model.true_ub;
    model_pad(&model);
    return model;
}

/* Mostly small, sometimes none, and sometimes enough for the vector kernels. */
static int draw_count(struct random *random) {
    int choice = random_in(random, 0, 24);
    return choice == 0 ? 0 : random_in(random, 1, choice < 16 ? 4 : choice < 22 ? 40 : MOST_BLOCKS);
}

static int draw_length(struct random *random) {
    return random_in(random, 0, 2) ? random_in(random, 1, 2) : draw_count(random);
}

static void draw_vector(struct random *random, struct arguments *arguments, struct model *model,
                        const struct model *old) {
    long unit = arguments->combiner == MPI_COMBINER_VECTOR ? model_extent(old) : 1;
    int block = arguments->length * (unit == 1 ? (int)model_extent(old) : 1);
    arguments->stride = block + random_in(random, 0, random_in(random, 0, 2) ? 3 : 70);
    if (random_in(random, 0, 4) == 0)
        arguments->stride = random_in(random, 0, 3) ? -arguments->stride : random_in(random, 0, 2);
    for (int i = 0; i < arguments->count; i++)
        model_add_block(model, old, unit * i * arguments->stride, arguments->length);
}

/* The blocks may be irregular, or follow a pattern that the library should find. */
static void draw_indexed(struct random *random, struct arguments *arguments, struct model *model,
                         const struct model *old) {
    int combiner = arguments->combiner,
        period = random_in(random, 0, 1) ? MOST_BLOCKS : random_in(random, 1, 3);
    bool equal = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_bytes = combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    int longest = random_in(random, 0, 2) ? 3 : 30, sign = random_in(random, 0, 5) ? 1 : -1,
        gaps[MOST_BLOCKS];
    long at = random_in(random, -3, 3), extent = model_extent(old);
    for (int i = 0; i < arguments->count; i++) {
        gaps[i] = i < period ? random_in(random, 0, 4) : gaps[i - period];
        int length = equal        ? arguments->length
                     : i < period ? random_in(random, 0, longest)
                                  : arguments->lengths[i - period];
        arguments->lengths[i] = length;
        arguments->indices[i] = (int)(arguments->addresses[i] = at);
        model_add_block(model, old, in_bytes ? at : at * extent, length);
        at += sign * (gaps[i] + length * (in_bytes ? extent : 1));
    }
}

static bool cell_is_chosen(const struct arguments *arguments, int d, int index) {
    if (arguments->combiner == MPI_COMBINER_SUBARRAY)
        return index >= arguments->indices[d] && index < arguments->indices[d] + arguments->lengths[d];
    int rank = arguments->rank, processes = arguments->grid[d], block = arguments->lengths[d];
    for (int later = arguments->count - 1; later > d; later--) rank /= arguments->grid[later];
    if (arguments->methods[d] == MPI_DISTRIBUTE_NONE) return true;
    if (block == MPI_DISTRIBUTE_DFLT_DARG)
        block = arguments->methods[d] == MPI_DISTRIBUTE_CYCLIC
                    ? 1
                    : (arguments->sizes[d] + processes - 1) / processes;
    return index / block % processes == rank % processes;
}

static void draw_array(struct random *random, struct arguments *arguments, struct model *model,
                       const struct model *old) {
    static const int methods[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int dimensions = arguments->count = random_in(random, 1, MOST_DIMENSIONS), cells = 1;
    arguments->order = random_in(random, 0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    arguments->processes = 1;
    for (int d = 0; d < dimensions; d++) {
        int size = arguments->sizes[d] = random_in(random, 1, dimensions > 2 ? 7 : 40);
        int method = arguments->methods[d] = methods[random_in(random, 0, 2)];
        arguments->processes *= arguments->grid[d] =
            method == MPI_DISTRIBUTE_NONE ? 1 : random_in(random, 1, 3);
        cells *= size;
        if (arguments->combiner == MPI_COMBINER_SUBARRAY) {
            arguments->lengths[d] = random_in(random, random_in(random, 0, 9) > 0, size);
            arguments->indices[d] = random_in(random, 0, size - arguments->lengths[d]);
        } else {
            int shortest = method == MPI_DISTRIBUTE_BLOCK ? (size - 1) / arguments->grid[d] + 1 : 1;
            arguments->lengths[d] =
                random_in(random, 0, 2) ? shortest + random_in(random, 0, 3) : MPI_DISTRIBUTE_DFLT_DARG;
        }
    }
    arguments->rank = random_in(random, 0, arguments->processes - 1);
    for (int cell = 0; cell < cells; cell++) {
        bool chosen = true;
        for (int i = 0, rest = cell; i < dimensions; i++) {
            int d = arguments->order == MPI_ORDER_C ? dimensions - 1 - i : i;
            chosen &= cell_is_chosen(arguments, d, rest % arguments->sizes[d]);
            rest /= arguments->sizes[d];
        }
        model_add_block(model, old, cell * model_extent(old), chosen);
    }
    model_mark(model, 0, cells * model_extent(old));
}

/* A small extent makes columns, which successive items interleave. */
static void draw_resized(struct random *random, struct arguments *arguments, struct model *model,
                         const struct model *old) {
    long extent = model_extent(old) + random_in(random, 0, 24);
    if (old->count && random_in(random, 0, 1))
        extent = scalars[old->entries[0].scalar].size * random_in(random, 1, 2);
    arguments->addresses[0] = random_in(random, -8, 8);
    arguments->addresses[1] = random_in(random, 0, 7) ? extent : -extent;
    model_add_block(model, old, 0, 1);
    model_mark(model, arguments->addresses[0], arguments->addresses[1]);
}

static void draw_struct(struct random *random, struct arguments *arguments, struct model *model,
                        const struct model *olds, int kinds) {
    long at = random_in(random, -8, 8);
    arguments->count = (int)least(arguments->count, 12);
    for (int i = 0; i < arguments->count; i++) {
        const struct model *old = &olds[random_in(random, 0, kinds - 1)];
        arguments->types[i] = old->handle;
        arguments->lengths[i] = draw_length(random);
        arguments->addresses[i] = random_in(random, 0, 9) ? at : -at - 64;
        model_add_block(model, old, arguments->addresses[i], arguments->lengths[i]);
        at += arguments->lengths[i] * model_extent(old) + random_in(random, 0, 1) * random_in(random, 0, 12);
    }
}

static bool model_is_small(const struct model *model) {
    return model->count <= MOST_ENTRIES &&
           most(most(labs(model->lb), labs(model->ub)), most(-model->true_lb, model->true_ub)) < MOST_REACH;
}

/* The parts are freed at once, so every test also uses types whose parts have been freed. */
static struct model model_draw(struct random *random, int depth) {
    static const int combiners[] = {
        MPI_COMBINER_DUP,      MPI_COMBINER_CONTIGUOUS,    MPI_COMBINER_VECTOR,
        MPI_COMBINER_VECTOR,   MPI_COMBINER_HVECTOR,       MPI_COMBINER_INDEXED,
        MPI_COMBINER_HINDEXED, MPI_COMBINER_INDEXED_BLOCK, MPI_COMBINER_HINDEXED_BLOCK,
        MPI_COMBINER_STRUCT,   MPI_COMBINER_STRUCT,        MPI_COMBINER_SUBARRAY,
        MPI_COMBINER_DARRAY,   MPI_COMBINER_RESIZED,       MPI_COMBINER_RESIZED};
    if (depth == 0) return model_predefined(random);
    struct arguments arguments = {.combiner = combiners[random_in(random, 0, COUNT_OF(combiners) - 1)]};
    arguments.count = draw_count(random);
    arguments.length = draw_length(random);
    int kinds = arguments.combiner == MPI_COMBINER_STRUCT ? 3 : 1;
    struct model olds[3], model = model_empty();
    for (int i = 0; i < kinds; i++)
        olds[i] = model_draw(random, i ? random_in(random, 0, depth - 1) : depth - 1);
    arguments.types[0] = olds[0].handle;
    switch (arguments.combiner) {
    case MPI_COMBINER_DUP: model_add_block(&model, olds, 0, 1); break;
    case MPI_COMBINER_CONTIGUOUS: model_add_block(&model, olds, 0, arguments.count); break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: draw_vector(random, &arguments, &model, olds); break;
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY: draw_array(random, &arguments, &model, olds); break;
    case MPI_COMBINER_RESIZED: draw_resized(random, &arguments, &model, olds); break;
    case MPI_COMBINER_STRUCT: draw_struct(random, &arguments, &model, olds, kinds); break;
    default: draw_indexed(random, &arguments, &model, olds);
    }
    model_pad(&model);
    model.derived = model_is_small(&model);
    if (model.derived) model.handle = construct(&arguments);
    for (int i = model.derived ? 0 : 1; i < kinds; i++) model_free(&olds[i]);
    if (model.derived) return model;
    model_free(&model);
    return olds[0];
}

/* Some items of a model in memory that is exactly as large as their true extent, so that a sanitizer sees any
 * access beyond it. */
struct sample {
    int count;
    long bytes, room;
    long *places; /* of each packed byte, from the start of the memory */
    long origin;  /* the buffer's address, from the start of the memory */
    bool overlaps;
    unsigned char *memory, *packed;
};

static void *sample_base(const struct sample *sample, void *memory) {
    return (void *)((uintptr_t)memory + (uintptr_t)sample->origin);
}

static struct sample sample_draw(struct random *random, const struct model *model) {
    long extent = model_extent(model), count = random_in(random, 0, 2) ? draw_count(random) : MOST_BLOCKS;
    count = least(count, most(1, least(100000 / (model->size + 1), MOST_REACH / 4 / (labs(extent) + 1))));
    struct sample sample = {(int)count, count * model->size,
                            .origin = -model->true_lb - least(0, (count - 1) * extent)};
    sample.room = sample.bytes ? model->true_ub - model->true_lb + (count - 1) * labs(extent) : 0;
    sample.places = allocate(sample.bytes, sizeof(long));
    sample.memory = allocate(sample.room, 1);
    sample.packed = allocate(sample.bytes, 1);
    long next = 0;
    for (long k = 0; k < count; k++)
        for (const struct entry *entry = model->entries; entry < model->entries + model->count; entry++)
            for (int i = 0; i < scalars[entry->scalar].size; i++, next++) {
                unsigned char *byte =
                    &sample.memory[sample.places[next] = sample.origin + k * extent + entry->at + i];
                if (*byte)
                    sample.overlaps = true;
                else
                    *byte = (unsigned char)(random_bits(random) | 1);
                sample.packed[next] = *byte;
            }
    return sample;
}

/* Memory that was zero must now hold the packed bytes [offset, offset + bytes) in their places, and no
 * others. Leaves it zero again. */
static void sample_expect_unpacked(const struct sample *sample, unsigned char *memory, long offset,
                                   long bytes) {
    for (long i = offset; i < offset + bytes; i++) {
        if (memory[sample->places[i]] != sample->packed[i]) EXPECT_EQ(i, -1);
        memory[sample->places[i]] = 0;
    }
    EXPECT(sample->room == 0 || (memory[0] == 0 && memcmp(memory, memory + 1, sample->room - 1) == 0));
}

static void sample_free(struct sample *sample) {
    free(sample->places);
    free(sample->memory);
    free(sample->packed);
}
