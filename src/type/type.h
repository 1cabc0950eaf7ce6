/* Datatypes, and moving the data that they describe.
 *
 * Data travels packed: the bytes of its elements in the order of the type map, with nothing between them. Any
 * range of those bytes can be packed or unpacked on its own, so a transport needs to keep only an offset.
 *
 * A type has three descriptions, each made from those of its parts when it is constructed. Its contents are
 * the constructor's arguments, for MPI_Type_get_contents. Its layout says where the bytes lie, for moving
 * them. Its unit gives its signature, the sequence of its elements' types, for counting, converting and
 * checking them. */
#pragma once

#include "memory/kind.h"
#include "object/object.h"
#include "type/basic.h"
#include "type/layout.h"

/* The arguments of a constructor. */
struct contents {
    int combiner;
    bool large;        /* it was the large-count form */
    bool is_relocated; /* see type_relocate; the arguments then give only the signature */
    int64_t length;    /* of each of its arrays */
    int64_t *numbers;  /* all but the types, in the order of the parameters */
    int64_t type_count;
    struct type **types; /* references */
};

/* A polynomial hash of a sequence of elements. Those of two sequences give that of their concatenation. */
struct digest {
    uint64_t value, shift;
};

/* For a small buffer, walking the layout costs more than moving the bytes. So once a type has moved the same
 * few bytes many times in a row, it caches a flat list of their runs, and from then on one call of a kernel
 * moves them. */
struct flat_cache {
    _Atomic int64_t bytes;      /* 0 until the next two have been written, which happens only once */
    struct node *flat;          /* a reference */
    indexed_kernel *kernels[2]; /* by direction, if `flat` has indices */
    _Atomic int32_t last_bytes, streak;
    atomic_bool is_claimed; /* by the thread that fills it */
};

struct type {
    struct object object;
    int64_t size; /* of one item's data */
    int64_t lb, extent, true_lb, true_extent;
    bool committed;
    bool is_contiguous; /* any number of items is one run of bytes from true_lb, already in packed order */
    const struct basic *basic;   /* what a predefined type is; NULL for a derived one */
    const struct basic *element; /* what all of its elements are, a pair being one; NULL if they differ */
    struct layout layout;
    struct flat_cache cache;
    struct node items; /* the loop over any number of items */

    int64_t elements;      /* in one item, a pair being two */
    int64_t external_size; /* of one item in external32 */
    struct type *unit;     /* the predefined type or mixed struct of which the signature is a repetition */
    struct digest digest;  /* of a unit; zero until it is needed */
    bool untyped;          /* some element is MPI_BYTE or MPI_PACKED */
    bool lb_marked, ub_marked; /* the bound was set explicitly, and so overrides the data in derived types */
    int alignment;
    int depth; /* of a unit: how many mixed structs lie one within another in it, itself included */
    struct type *next_to_free;
    struct contents contents;
    const struct memory_kind *memory_kind; /* of its buffers, if type_movable made it; else NULL */
};

/* `count` items of a committed type. Their packed size fits in 63 bits. */
struct buffer {
    char *base;
    int64_t count;
    struct type *type;
    const struct memory_kind *kind; /* NULL for host memory; a buffer made from another must keep it */
};

/* `type` may be NULL, as for an argument that this rank's call ignores. */
COLD const struct memory_kind *buffer_detect_kind(const void *base, const struct type *type)
    __attribute__((pure));

static ALWAYS_INLINE const struct memory_kind *buffer_kind(const void *base, const struct type *type) {
    return memory_has_kinds() ? buffer_detect_kind(base, type) : NULL;
}

/* BUFFER is for the program's memory, and finds its kind. The entry points do that once for each call. The
 * other two are for memory that is known to be the host's. */
#define BUFFER(base, count, type) (&(struct buffer){(char *)(base), (count), (type), buffer_kind(base, type)})
#define HOST_BUFFER(base, count, type) (&(struct buffer){(char *)(base), (count), (type), NULL})
#define BYTES(start, bytes) HOST_BUFFER(start, bytes, type_byte)

extern struct type predefined_types[BASIC_TYPES];
extern struct type *const type_byte, *const type_int, *const type_int64;

static inline struct type *type_predefined(enum basic_number number) { return &predefined_types[number]; }

/* Predefines the datatypes and chooses the kernels. */
void type_prepare(void);

/* Frees what the predefined datatypes have gathered. They remain usable, but for Fortran's parameterised
 * ones. */
void type_finish(void);

/* For a handle that has been checked. */
static inline struct type *type_of(MPI_Datatype handle) {
    return handle_find(HANDLE_TYPE, handle_decode_type(handle));
}

/* Its name, or else how it was made, for messages. */
const char *type_label(const struct type *type);

/* Displacements from MPI_BOTTOM are added to a null pointer, so this adds integers. */
static inline char *address_add(const void *base, int64_t bytes) {
    return (char *)((uintptr_t)base + (uintptr_t)bytes);
}

static inline int64_t buffer_bytes(const struct buffer *buffer) { return buffer->count * buffer->type->size; }

/* Whether the processor may copy the packed bytes straight from buffer_start on. One comparison tests both
 * the layout and the kind, so that there is no second branch. */
static inline bool buffer_is_contiguous_host(const struct buffer *buffer) {
    return (uintptr_t)buffer->kind < (uintptr_t)buffer->type->is_contiguous;
}

/* Where all of its items lie, from its base. The node is borrowed, and is NULL if they are one run. */
static inline struct layout buffer_layout(const struct buffer *buffer) {
    struct type *type = buffer->type;
    return (struct layout){type->layout.offset, buffer_bytes(buffer),
                           type->is_contiguous ? NULL : &type->items};
}

/* Where the data of a contiguous buffer starts. */
static inline char *buffer_start(const struct buffer *buffer) {
    return address_add(buffer->base, buffer->type->true_lb);
}

/* Move the packed bytes [offset, offset + bytes) of any buffer. They write no other memory. Only a GPU's
 * driver can fail them, and that is reported later (memory/failure.h). Any lock will do: the faster ways that
 * a type learns as it is used are published only once. */
void buffer_pack(const struct buffer *from, int64_t offset, int64_t bytes, void *packed);
void buffer_unpack(const struct buffer *to, int64_t offset, int64_t bytes, const void *packed);

/* Frees what a type has learnt from being used. */
void type_forget(struct type *type);

/* Copies the first `bytes` packed bytes between two buffers that do not overlap. */
void buffer_copy(const struct buffer *to, const struct buffer *from, int64_t bytes);

/* Pieces of this many packed bytes, or a multiple, pack and unpack at full speed. At most 64 KiB; 1 if any
 * do. */
int64_t buffer_grain(const struct buffer *buffer);

/* Lists the contiguous runs of the packed bytes [offset, offset + bytes), in packed order and as offsets from
 * the buffer's base. Returns how many, at most `room`; to go on, call again with their bytes added to
 * `offset`. */
int buffer_runs(const struct buffer *buffer, int64_t offset, int64_t bytes, struct run *runs, int room);

/* ---- Signatures ---- */

/* The sequence of element types in some packed bytes. Equal sequences have equal hashes in every process. */
struct signature {
    uint64_t hash;
    bool untyped; /* MPI_BYTE or MPI_PACKED is among them */
    bool whole;   /* the bytes end where an element does; the hash leaves out the rest */
};

/* Of the first `bytes` packed bytes of any number of items, in time proportional to the description. */
struct signature type_signature(struct type *type, int64_t bytes);

/* The elements in the first `bytes` packed bytes, or MPI_UNDEFINED if those end inside one. */
int64_t type_elements_in(struct type *type, int64_t bytes);

/* The packed bytes of the first `elements` elements, or -1 if there are not so many or they overflow. */
int64_t type_bytes_of(struct type *type, int64_t elements);

/* ---- external32 ---- */

/* Never more than buffer_bytes. */
static inline int64_t buffer_external_bytes(const struct buffer *buffer) {
    return buffer->count * buffer->type->external_size;
}

/* Fails if a value does not fit in its external size. */
int buffer_pack_external(const struct buffer *from, void *external);

/* Converts the whole elements among `bytes` external bytes, and tells how many packed bytes they became. */
int buffer_unpack_external(const struct buffer *to, const void *external, int64_t bytes, int64_t *packed);
