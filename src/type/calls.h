/* The calls of the standard's chapter on datatypes. `large` says that the large-count form was called. */
#pragma once

#include "type/type.h"

/* ---- construct.c ---- */

int type_contiguous(int64_t count, struct type *old, bool large, struct type **result);

/* For MPI_COMBINER_VECTOR and MPI_COMBINER_HVECTOR. */
int type_vector(int combiner, int64_t count, int64_t length, int64_t stride, struct type *old, bool large,
                struct type **result);

/* For MPI_COMBINER_INDEXED and MPI_COMBINER_HINDEXED. */
int type_indexed(int combiner, int64_t count, struct integers lengths, struct integers displacements,
                 struct type *old, bool large, struct type **result);

/* For MPI_COMBINER_INDEXED_BLOCK and MPI_COMBINER_HINDEXED_BLOCK. */
int type_indexed_block(int combiner, int64_t count, int64_t length, struct integers displacements,
                       struct type *old, bool large, struct type **result);

int type_struct(int64_t count, struct integers lengths, struct integers displacements,
                const MPI_Datatype *members, bool large, struct type **result);
int type_resized(struct type *old, int64_t lb, int64_t extent, bool large, struct type **result);
int type_dup(struct type *old, struct type **result);

/* A committed type like `old`, whose buffers are of this kind of memory. Their base is a token that only the
 * kind understands, so the type is only for two-sided messages and packing, and is part of no other. */
int type_movable(struct type *old, const struct memory_kind *kind, struct type **result);

/* A committed type of `count` items of `old`, whose displacements count the packed bytes of `section`. */
int type_relocate(int64_t count, struct type *old, struct type *section, struct type **result);

int type_free(struct type **type);

static inline int type_commit(struct type **type) {
    (*type)->committed = true;
    return MPI_SUCCESS;
}

/* ---- array.c ---- */

int type_subarray(int dimensions, struct integers sizes, struct integers subsizes, struct integers starts,
                  int order, struct type *old, bool large, struct type **result);

/* How an array is dealt out to a grid of processes. */
struct distribution {
    int processes, rank, dimensions;
    struct integers sizes;
    const int *methods, *blocks, *grid;
    int order;
};

int type_darray(const struct distribution *distribution, struct type *old, bool large, struct type **result);

/* ---- predefined.c ---- */

/* For the three MPI_COMBINER_F90_ combiners. */
int type_parameterised(int combiner, int precision, int range, struct type **result);
int type_match_size(int typeclass, int size, struct type **result);
int type_value_index(const struct type *value, const struct type *index, struct type **result);

/* ---- decode.c ---- */

int type_get_name(const struct type *type, char *name, int *length);
int type_envelope(const struct type *type, int *integers, int *addresses, int *types, int *combiner);
int type_envelope_large(const struct type *type, int64_t *integers, int64_t *addresses, int64_t *large_counts,
                        int64_t *types, int *combiner);

/* The program's arrays, and their lengths. */
struct contents_arrays {
    int64_t integer_room, address_room, large_count_room, type_room;
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *large_counts;
    MPI_Datatype *types;
};

int type_contents(const struct type *type, bool large, const struct contents_arrays *arrays);

static inline int store_bounds(int64_t lb, int64_t extent, int64_t *lb_result, int64_t *extent_result) {
    *lb_result = lb;
    *extent_result = extent;
    return MPI_SUCCESS;
}

/* ---- signature.c ---- */

static inline int64_t type_items_in(const struct type *type, int64_t bytes) {
    if (bytes == 0) return 0;
    return type->size > 0 && bytes % type->size == 0 ? bytes / type->size : MPI_UNDEFINED;
}

int status_set_elements(MPI_Status *status, struct type *type, int64_t elements);

/* ---- pack.c ---- */

COLD int fail_pack_room(const struct buffer *buffer, int64_t bytes, const void *packed, int64_t size,
                        int64_t position);

/* Moves the position past `bytes` bytes, if the packed buffer has them. */
static ALWAYS_INLINE int pack_advance(const struct buffer *buffer, int64_t bytes, const void *packed,
                                      int64_t size, int64_t *position) {
    if (unlikely(*position < 0 || bytes > size - *position ||
                 ((!packed || packed == MPI_IN_PLACE) && bytes > 0)))
        return fail_pack_room(buffer, bytes, packed, size, *position);
    *position += bytes;
    return MPI_SUCCESS;
}

/* For packed bytes that are in GPU memory. */
void pack_on_gpu(const struct buffer *buffer, char *packed, enum direction direction);

static ALWAYS_INLINE bool packed_is_on_gpu(const char *packed) {
    return memory_has_kinds() && memory_is_on_gpu(packed);
}

static ALWAYS_INLINE int pack_next(const struct buffer *buffer, const void *packed, int64_t size,
                                   int64_t *position, enum direction direction) {
    int64_t bytes = buffer_bytes(buffer);
    char *start = address_add(packed, *position);
    bool is_on_gpu = packed_is_on_gpu(start);
    TRY(pack_advance(buffer, bytes, packed, size, position));
    if (is_on_gpu)
        pack_on_gpu(buffer, start, direction);
    else if (direction == PACK)
        buffer_pack(buffer, 0, bytes, start);
    else
        buffer_unpack(buffer, 0, bytes, start);
    return MPI_SUCCESS;
}

int pack_external_next(const char *representation, const struct buffer *buffer, const void *packed,
                       int64_t size, int64_t *position, enum direction direction);

/* `representation` is the name that the program gave, or NULL for the native one. */
int pack_size(const char *representation, int64_t count, const struct type *type, int64_t *size);
