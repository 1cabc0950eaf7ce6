/* The shapes of datatypes.c. Each is a datatype, and the loop that a programmer would write instead. */
#pragma once

#include <stddef.h>

#include "timing.h"

enum { CUBE = 128, MATRIX = 512, ITEMS = 20000, STRIDED = 32768, PIXELS = 1 << 18, SMALL = 8, LATTICE = 16 };

/* Defines the two directions of a loop over `memory`, in which MOVE(place, bytes) moves the next bytes. */
#define BY_HAND(shape, item, ...)                                                                            \
    static void pack_##shape(void *base, char *restrict packed) {                                            \
        enum { PACKING = 1 };                                                                                \
        typedef item element;                                                                                \
        element *restrict memory = base;                                                                     \
        __VA_ARGS__                                                                                          \
    }                                                                                                        \
    static void unpack_##shape(void *base, char *restrict packed) {                                          \
        enum { PACKING = 0 };                                                                                \
        typedef item element;                                                                                \
        element *restrict memory = base;                                                                     \
        __VA_ARGS__                                                                                          \
    }
#define MOVE(place, bytes)                                                                                   \
    (PACKING ? memcpy(packed, place, bytes) : memcpy(place, packed, bytes), packed += (bytes))
#define EACH(i, count) for (ptrdiff_t i = 0; (i) < (count); (i)++)

static MPI_Datatype vector_of(int count, int stride, MPI_Datatype item) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, item, &type);
    return type;
}

static MPI_Datatype subarray_of(int dimensions, const int *sizes, const int *parts, const int *starts) {
    MPI_Datatype type;
    MPI_Type_create_subarray(dimensions, sizes, parts, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    return type;
}

/* Frees `item`. */
static MPI_Datatype array_of(int count, MPI_Datatype item, size_t extent) {
    MPI_Datatype resized, type;
    MPI_Type_create_resized(item, 0, (MPI_Aint)extent, &resized);
    MPI_Type_contiguous(count, resized, &type);
    MPI_Type_free(&resized);
    MPI_Type_free(&item);
    return type;
}

/* ---- Strides ---- */

BY_HAND(strided, double, EACH(i, STRIDED) MOVE(memory + 2 * i, 8);)
static MPI_Datatype make_strided(void) { return vector_of(STRIDED, 2, MPI_DOUBLE); }

BY_HAND(rgb, char, EACH(i, PIXELS) MOVE(memory + 3 * i, 1);)
static MPI_Datatype make_rgb(void) { return vector_of(PIXELS, 3, MPI_UNSIGNED_CHAR); }

BY_HAND(transpose, double, EACH(column, MATRIX) EACH(row, MATRIX) MOVE(memory + row * MATRIX + column, 8);)
static MPI_Datatype make_transpose(void) {
    return array_of(MATRIX, vector_of(MATRIX, MATRIX, MPI_DOUBLE), sizeof(double));
}

/* ---- Faces of arrays ---- */

BY_HAND(face_x, double, EACH(i, CUBE *CUBE) MOVE(memory + i * (CUBE + 2) + 1, 8);)
static MPI_Datatype make_face_x(void) {
    return subarray_of(3, (int[]){CUBE, CUBE, CUBE + 2}, (int[]){CUBE, CUBE, 1}, (int[]){0, 0, 1});
}

BY_HAND(face_y, double, EACH(i, CUBE) MOVE(memory + (i * CUBE + 1) * CUBE, CUBE * sizeof(double));)
static MPI_Datatype make_face_y(void) {
    return subarray_of(3, (int[]){CUBE, CUBE, CUBE}, (int[]){CUBE, 1, CUBE}, (int[]){0, 1, 0});
}

/* 288 bytes of a small cube, without its halo. */
BY_HAND(small_x, double,
        EACH(z, SMALL - 2) EACH(y, SMALL - 2) MOVE(memory + ((z + 1) * SMALL + y + 1) * SMALL + 1, 8);)
static MPI_Datatype make_small_x(void) {
    return subarray_of(3, (int[]){SMALL, SMALL, SMALL}, (int[]){SMALL - 2, SMALL - 2, 1}, (int[]){1, 1, 1});
}

BY_HAND(small_y, double,
        EACH(z, SMALL - 2) MOVE(memory + ((z + 1) * SMALL + 1) * SMALL + 1, (SMALL - 2) * sizeof(double));)
static MPI_Datatype make_small_y(void) {
    return subarray_of(3, (int[]){SMALL, SMALL, SMALL}, (int[]){SMALL - 2, 1, SMALL - 2}, (int[]){1, 1, 1});
}

/* A halo two deep in the innermost of four dimensions. */
BY_HAND(lattice, double,
        EACH(t, LATTICE - 4) EACH(z, LATTICE - 4) EACH(y, LATTICE - 4)
            MOVE(memory + (((t + 2) * LATTICE + z + 2) * LATTICE + y + 2) * LATTICE + 2, 16);)
static MPI_Datatype make_lattice(void) {
    return subarray_of(4, (int[]){LATTICE, LATTICE, LATTICE, LATTICE},
                       (int[]){LATTICE - 4, LATTICE - 4, LATTICE - 4, 2}, (int[]){2, 2, 2, 2});
}

/* ---- Indices ---- */

static int picks[ITEMS];

static void choose_picks(void) {
    for (unsigned i = 0, at = 0, seed = 1; i < ITEMS; i++) {
        seed = seed * 1103515245U + 12345U;
        at += 1 + (seed >> 16) % 7;
        picks[i] = (int)(3 * at);
    }
}

BY_HAND(gather, double, EACH(i, ITEMS) MOVE(memory + picks[i], 24);)
static MPI_Datatype make_gather(void) {
    MPI_Datatype type;
    MPI_Type_create_indexed_block(ITEMS, 3, picks, MPI_DOUBLE, &type);
    return type;
}

BY_HAND(triangle, double, EACH(row, MATRIX) MOVE(memory + row * MATRIX, (row + 1) * sizeof(double));)
static MPI_Datatype make_triangle(void) {
    int lengths[MATRIX], starts[MATRIX];
    for (int row = 0; row < MATRIX; row++) lengths[row] = row + 1, starts[row] = row * MATRIX;
    MPI_Datatype type;
    MPI_Type_indexed(MATRIX, lengths, starts, MPI_DOUBLE, &type);
    return type;
}

/* ---- Records ---- */

struct particle {
    char kind;
    double position[3];
    int id;
    float unsent[4];
    double mass;
};

static MPI_Datatype make_particle(void) {
    MPI_Aint offsets[] = {offsetof(struct particle, kind), offsetof(struct particle, position),
                          offsetof(struct particle, id), offsetof(struct particle, mass)};
    MPI_Datatype type, members[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT, MPI_DOUBLE};
    MPI_Type_create_struct(4, (int[]){1, 3, 1, 1}, offsets, members, &type);
    return type;
}

#define MOVE_PARTICLE(item)                                                                                  \
    (MOVE(&(item)->kind, 1), MOVE((char *)(item) + offsetof(struct particle, position), 28),                 \
     MOVE(&(item)->mass, 8))

BY_HAND(particles, struct particle, EACH(i, ITEMS) MOVE_PARTICLE(memory + i);)
static MPI_Datatype make_particles(void) { return array_of(ITEMS, make_particle(), sizeof(struct particle)); }

struct bond {
    short order;
    struct particle ends[2];
    float unsent, energy;
};

BY_HAND(
    nested, struct bond, EACH(i, ITEMS / 4) {
        MOVE(&memory[i].order, 2);
        EACH(end, 2) MOVE_PARTICLE(&memory[i].ends[end]);
        MOVE(&memory[i].energy, 4);
    })
static MPI_Datatype make_nested(void) {
    MPI_Aint offsets[] = {offsetof(struct bond, order), offsetof(struct bond, ends),
                          offsetof(struct bond, energy)};
    MPI_Datatype bond, members[] = {MPI_SHORT, make_particle(), MPI_FLOAT};
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, offsets, members, &bond);
    MPI_Type_free(&members[1]);
    return array_of(ITEMS / 4, bond, sizeof(struct bond));
}

/* The same few items of several arrays, by their addresses. */
enum { ARRAYS = 6, CHOSEN = 500 };
struct arrays {
    double values[ARRAYS][ITEMS];
    int ids[ITEMS];
};

static void *arrays_base;
static MPI_Aint arrays_origin; /* the address from which the displacements count */

BY_HAND(arrays, struct arrays, EACH(array, ARRAYS) EACH(i, CHOSEN) MOVE(&memory->values[array][picks[i]], 8);
        EACH(i, CHOSEN) MOVE(&memory->ids[picks[i]], 4);)
static MPI_Datatype make_arrays(void) {
    struct arrays *arrays = arrays_base;
    MPI_Datatype type, doubles, members[ARRAYS + 1];
    MPI_Aint addresses[ARRAYS + 1];
    int ones[ARRAYS + 1];
    MPI_Type_create_indexed_block(CHOSEN, 1, picks, MPI_DOUBLE, &doubles);
    MPI_Type_create_indexed_block(CHOSEN, 1, picks, MPI_INT, &members[ARRAYS]);
    for (int i = 0; i <= ARRAYS; i++) {
        ones[i] = 1;
        if (i < ARRAYS) members[i] = doubles;
        MPI_Get_address(i < ARRAYS ? (void *)arrays->values[i] : (void *)arrays->ids, &addresses[i]);
        addresses[i] -= arrays_origin;
    }
    MPI_Type_create_struct(ARRAYS + 1, ones, addresses, members, &type);
    MPI_Type_free(&doubles);
    MPI_Type_free(&members[ARRAYS]);
    return type;
}
