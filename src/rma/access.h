/* The operations on windows. Each has a fast path here, for contiguous data of one type on both sides in
 * memory that this process has mapped. Everything else, and every error, goes to the function whose name ends
 * in _any. */
#pragma once

#include "base/bytes.h"
#include "rma/rma.h"

/* The target's side of an operation. The rank may be MPI_PROC_NULL; the rest has not been checked. */
struct place {
    struct win *win;
    int rank;
    int64_t displacement, count;
    struct type *type;
};

#define PLACE(win, rank, displacement, count, type)                                                          \
    (&(struct place){(win), (rank), (displacement), (count), (type)})

/* An operation under way. */
struct access {
    struct win *win;
    int rank;
    bool is_mapped, is_atomic;
    struct buffer there; /* its base is an address as the target's is, or for a remote one an offset */

    /* What it does: any of these may be NULL, except `op`. */
    const struct buffer *origin, *result;
    const void *compare;
    const struct op *op;
};

int access_put_any(const struct buffer *origin, const struct place *place);
int access_get_any(const struct buffer *origin, const struct place *place);

/* `result` may be NULL. With MPI_NO_OP, `origin` is not looked at. */
int access_accumulate_any(const struct buffer *origin, const struct buffer *result, const struct place *place,
                          struct op *op);

int access_compare_and_swap_any(const void *origin, const void *compare, void *result,
                                const struct place *place);

/* Unless the operation has ended in `error`, gives a request for it. */
int access_as_request(int error, struct win *win, int rank, struct request **request);

COLD int fail_not_predefined(const char *name, const struct type *type);
static inline int check_predefined(const char *name, const struct type *type) {
    return likely(type->basic) ? MPI_SUCCESS : fail_not_predefined(name, type);
}

COLD int fail_not_comparable(const char *name, const struct type *type);
static inline int check_comparable(const char *name, const struct type *type) {
    enum {
        COMPARABLE = 1 << CLASS_SIGNED | 1 << CLASS_UNSIGNED | 1 << CLASS_FORTRAN_INTEGER |
                     1 << CLASS_MULTI_LANGUAGE | 1 << CLASS_LOGICAL | 1 << CLASS_BYTE | 1 << CLASS_CHARACTER
    };
    return likely(type->basic && COMPARABLE >> type->basic->class & 1) ? MPI_SUCCESS
                                                                       : fail_not_comparable(name, type);
}

/* ---- The fast paths ---- */

enum { WIDEST_ELEMENT = 32 };

/* Copies of the arguments, made only on the way to the slow path, so that the fast one keeps them in
 * registers. */
#define BUFFER_COPY(of) (&(struct buffer){(of)->base, (of)->count, (of)->type, (of)->kind})
#define PLACE_COPY(place)                                                                                    \
    PLACE((place)->win, (place)->rank, (place)->displacement, (place)->count, (place)->type)

static ALWAYS_INLINE bool place_matches(const struct place *place, const struct buffer *buffer) {
    return likely(place->type == buffer->type) && likely(place->count == buffer->count) &&
           likely(!buffer->kind);
}

static ALWAYS_INLINE int64_t place_bytes(const struct place *place) {
    return place->count * place->type->size;
}

/* The address of contiguous data within the target's window, or else NULL. Its size must be known to fit in
 * 63 bits. */
static ALWAYS_INLINE char *place_address(const struct place *place, const struct target *target) {
    if (unlikely(!buffer_is_contiguous_host(HOST_BUFFER(NULL, place->count, place->type))) ||
        unlikely(place->type->true_lb != 0))
        return NULL;
    int64_t offset, bytes = place_bytes(place);
    if (unlikely(__builtin_mul_overflow(place->displacement, target->unit, &offset))) return NULL;
    /* Without their signs, a negative offset and the last byte of no data are out of range too. */
    if (unlikely((uint64_t)offset > (uint64_t)target->size)) return NULL;
    if (unlikely((uint64_t)(bytes - 1) >= (uint64_t)(target->size - offset))) return NULL;
    return target->base + offset;
}

/* Where the data is, or NULL if there is no fast path to it. */
static ALWAYS_INLINE char *place_memory(const struct place *place) {
    if (unlikely(place->rank < 0)) return NULL;
    const struct target *target = &place->win->targets[place->rank];
    if (unlikely(!target->is_mapped) || unlikely(!win_is_open_to(place->win, target))) return NULL;
    return place_address(place, target);
}

/* The same, with the target's accumulate lock taken. */
static ALWAYS_INLINE char *place_take(const struct place *place) {
    char *memory = place_memory(place);
    return likely(memory && accumulate_lock_try(place->win, place->win->targets[place->rank].exposure))
               ? memory
               : NULL;
}

static ALWAYS_INLINE int place_release(const struct place *place) {
    accumulate_lock_release(place->win, place->win->targets[place->rank].exposure);
    return MPI_SUCCESS;
}

static ALWAYS_INLINE void copy_words(void *to, const void *from, int64_t bytes) {
    if (likely(bytes == 8))
        memmove(to, from, 8);
    else if (bytes == 4)
        memmove(to, from, 4);
    else
        copy_bytes(to, from, bytes);
}

static ALWAYS_INLINE int access_put(const struct buffer *origin, const struct place *place) {
    char *memory = likely(place_matches(place, origin)) ? place_memory(place) : NULL;
    if (unlikely(!memory)) return access_put_any(BUFFER_COPY(origin), PLACE_COPY(place));
    copy_words(memory, origin->base, place_bytes(place));
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int access_get(const struct buffer *origin, const struct place *place) {
    const char *memory = likely(place_matches(place, origin)) ? place_memory(place) : NULL;
    if (unlikely(!memory)) return access_get_any(BUFFER_COPY(origin), PLACE_COPY(place));
    copy_words(origin->base, memory, place_bytes(place));
    return MPI_SUCCESS;
}

static ALWAYS_INLINE bool op_has_fast_path(const struct op *op, const struct type *type, bool fetches) {
    return likely(type->basic) &&
           (likely(op_reducer(op, type).kernel) || op == op_replace || (fetches && op == op_no_op));
}

/* Counters are what programs update most, and a vector kernel takes longer to start than one addition. */
static ALWAYS_INLINE bool add_to_counter(char *memory, const void *origin, const struct type *type) {
    enum { INTEGERS = 1 << CLASS_SIGNED | 1 << CLASS_UNSIGNED | 1 << CLASS_FORTRAN_INTEGER };
    typedef uint64_t wide __attribute__((aligned(1), may_alias));
    typedef uint32_t narrow __attribute__((aligned(1), may_alias));
    if (!(INTEGERS >> type->basic->class & 1)) return false;
    if (type->size == sizeof(wide)) *(wide *)memory += *(const wide *)origin;
    if (type->size == sizeof(narrow)) *(narrow *)memory += *(const narrow *)origin;
    return type->size == sizeof(wide) || type->size == sizeof(narrow);
}

/* For a predefined type. */
static ALWAYS_INLINE void place_update(const struct place *place, char *memory, const void *origin,
                                       const struct op *op) {
    if (op == op_sum && place->count == 1 && add_to_counter(memory, origin, place->type)) return;
    reduce_kernel *kernel = op_reducer(op, place->type).kernel;
    if (likely(kernel))
        kernel(memory, origin, memory, place->count);
    else if (op == op_replace)
        copy_words(memory, origin, place_bytes(place));
}

static ALWAYS_INLINE int access_accumulate(const struct buffer *origin, const struct buffer *result,
                                           const struct place *place, struct op *op) {
    bool is_simple = op_has_fast_path(op, place->type, result) && (!result || place_matches(place, result)) &&
                     (op == op_no_op || place_matches(place, origin));
    char *memory = likely(is_simple) ? place_take(place) : NULL;
    if (unlikely(!memory))
        return access_accumulate_any(BUFFER_COPY(origin), result ? BUFFER_COPY(result) : NULL,
                                     PLACE_COPY(place), op);
    if (result) copy_words(result->base, memory, place_bytes(place));
    place_update(place, memory, origin->base, op);
    return place_release(place);
}

/* Programs often give one variable as both origin and result, so the result is written last. */
static ALWAYS_INLINE int access_fetch_and_op(const void *origin, void *result, const struct place *place,
                                             struct op *op) {
    struct type *type = place->type;
    char *memory =
        likely(op_has_fast_path(op, type, true)) && !buffer_kind(origin, type) && !buffer_kind(result, type)
            ? place_take(place)
            : NULL;
    if (unlikely(!memory))
        return access_accumulate_any(BUFFER(origin, 1, type), BUFFER(result, 1, type), PLACE_COPY(place), op);
    char before[WIDEST_ELEMENT];
    int64_t bytes = type->size;
    copy_words(before, memory, bytes);
    place_update(place, memory, origin, op);
    copy_words(result, before, bytes);
    return place_release(place);
}

static ALWAYS_INLINE int access_compare_and_swap(const void *origin, const void *compare, void *result,
                                                 const struct place *place) {
    const struct type *type = place->type;
    bool is_host = !buffer_kind(origin, type) && !buffer_kind(compare, type) && !buffer_kind(result, type);
    char *memory = likely(is_host) ? place_take(place) : NULL;
    if (unlikely(!memory)) return access_compare_and_swap_any(origin, compare, result, PLACE_COPY(place));
    char before[WIDEST_ELEMENT];
    int64_t bytes = place->type->size;
    copy_words(before, memory, bytes);
    if (bytes == 8 ? !memcmp(before, compare, 8) : !memcmp(before, compare, bytes))
        copy_words(memory, origin, bytes);
    copy_words(result, before, bytes);
    return place_release(place);
}
