/* Datatypes, and moving the data that they describe.
 *
 * Data travels packed: the bytes of its elements in the order of the type map, with nothing between them. Any
 * range of those bytes can be packed or unpacked on its own, so a transport needs to keep only an offset. */
#pragma once

#include "object/object.h"
#include "type/basic.h"

struct type {
    struct object object;
    int64_t size; /* of one item's data */
    int64_t lb, extent, true_lb, true_extent;
    bool committed;
    bool dense; /* any number of items is one run of bytes from true_lb, already in packed order */
    const struct basic *basic;   /* what a predefined type is; NULL for a derived one */
    const struct basic *element; /* what all of its elements are, a pair being one; NULL if they differ */
};

/* `count` items of a committed type. Their packed size fits in 63 bits. */
struct buffer {
    char *base;
    int64_t count;
    struct type *type;
};

#define BUFFER(base, count, type) (&(struct buffer){(char *)(base), (count), (type)})

extern struct type predefined_types[BASIC_TYPES];
extern struct type *const type_byte, *const type_int, *const type_int64, *const type_uint64;

static inline struct type *type_predefined(enum basic_number number) { return &predefined_types[number]; }

/* Predefines the datatypes and chooses the kernels. */
void type_prepare(void);

/* For a handle that has been checked. */
static inline struct type *type_of(MPI_Datatype handle) {
    return handle_find(HANDLE_TYPE, HANDLE_BITS(handle));
}

/* Its name, or else how it was made, for messages. */
const char *type_label(const struct type *type);

/* Displacements from MPI_BOTTOM are added to a null pointer, so this adds integers. */
static inline char *address_add(const void *base, int64_t bytes) {
    return (char *)((uintptr_t)base + (uintptr_t)bytes);
}

static inline int64_t buffer_bytes(const struct buffer *buffer) { return buffer->count * buffer->type->size; }

/* Where the data of a dense buffer starts. */
static inline char *buffer_start(const struct buffer *buffer) {
    return address_add(buffer->base, buffer->type->true_lb);
}

/* Move the packed bytes [offset, offset + bytes) of any buffer. They touch no other memory, and cannot fail.
 */
void buffer_pack(const struct buffer *from, int64_t offset, int64_t bytes, void *packed);
void buffer_unpack(const struct buffer *to, int64_t offset, int64_t bytes, const void *packed);

/* Copies the first `bytes` packed bytes between two buffers that do not overlap. */
void buffer_copy(const struct buffer *to, const struct buffer *from, int64_t bytes);

/* Pieces of this many packed bytes, or a multiple, pack and unpack at full speed. At most 64 KiB; 1 if any
 * do. */
int64_t buffer_grain(const struct buffer *buffer);
