/* Signatures: the sequence of a type's elements, without their places.
 *
 * A signature is a repetition of the type's unit. A unit is one element, or blocks of other types. So a
 * prefix of a signature is some whole units, some whole blocks of the next, and a prefix of one block's
 * signature. */
#include <inttypes.h>

#include "type/calls.h"
#include "type/derive.h"

__extension__ typedef __int128 wide_int;

/* ---- Digests: polynomials in BASE, modulo a prime ---- */

#define PRIME ((UINT64_C(1) << 61) - 1)
#define BASE UINT64_C(0x16a09e667f3bcc91)

static const struct digest empty_digest = {0, 1};

static uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t addend) {
    wide_int exact = (wide_int)a * b + addend;
    uint64_t folded = (uint64_t)(exact & PRIME) + (uint64_t)(exact >> 61);
    return folded >= PRIME ? folded - PRIME : folded;
}

static struct digest digest_join(struct digest a, struct digest b) {
    return (struct digest){multiply_add(a.value, b.shift, b.value), multiply_add(a.shift, b.shift, 0)};
}

static struct digest digest_append(struct digest digest, struct digest piece, int64_t times) {
    for (; times > 0; times >>= 1, piece = digest_join(piece, piece))
        if (times & 1) digest = digest_join(digest, piece);
    return digest;
}

static struct digest unit_digest(struct type *unit) {
    if (unit->digest.shift) return unit->digest;
    if (type_block_count(unit) == 0) return unit->digest = (struct digest){unit->basic->number + 1, BASE};
    struct digest digest = empty_digest;
    for (int64_t i = 0; i < type_block_count(unit); i++) {
        struct type *member = unit->contents.types[i];
        int64_t bytes = type_block_length(unit, i) * member->size;
        if (bytes > 0) digest = digest_append(digest, unit_digest(member->unit), bytes / member->unit->size);
    }
    return unit->digest = digest;
}

/* Digests are made when first needed, by a recursion that ends at a unit which has one. So deep units get
 * theirs at once. */
void unit_finish(struct type *unit) {
    enum { DEEPEST_WITHOUT_DIGEST = 8 };
    for (int64_t i = 0; i < type_block_count(unit); i++)
        unit->depth = (int)max64(unit->depth, unit->contents.types[i]->unit->depth + 1);
    if (unit->depth > DEEPEST_WITHOUT_DIGEST) unit_digest(unit);
}

/* ---- Prefixes ---- */

struct prefix {
    bool by_elements; /* whether `left` counts elements or bytes */
    bool digested;
    int64_t left;
    wide_int bytes;
    int64_t elements;
    struct digest digest;
    bool untyped;
};

/* Takes as many whole units as fit, but at most `most`. Returns whether that is all of them. */
static bool prefix_take(struct prefix *prefix, struct type *unit, int64_t most) {
    int64_t each = prefix->by_elements ? unit->elements : unit->size,
            taken = min64(most, prefix->left / each);
    if (taken == 0) return false;
    prefix->left -= taken * each;
    prefix->bytes += (wide_int)taken * unit->size;
    prefix->elements += taken * unit->elements;
    prefix->untyped |= unit->untyped;
    if (prefix->digested) prefix->digest = digest_append(prefix->digest, unit_digest(unit), taken);
    return taken == most;
}

/* Afterwards `left` is 0, unless the prefix ends inside an element or the type is empty. */
static void prefix_measure(struct prefix *prefix, struct type *type) {
    if (type->size == 0) return;
    struct type *unit = type->unit;
    prefix_take(prefix, unit, INT64_MAX);
    for (int64_t i = 0; prefix->left > 0 && i < type_block_count(unit);) {
        struct type *member = unit->contents.types[i];
        int64_t bytes = type_block_length(unit, i++) * member->size;
        if (bytes > 0 && !prefix_take(prefix, member->unit, bytes / member->unit->size))
            unit = member->unit, i = 0;
    }
}

struct signature type_signature(struct type *type, int64_t bytes) {
    struct prefix prefix = {.digested = true, .left = bytes, .digest = empty_digest};
    prefix_measure(&prefix, type);
    return (struct signature){prefix.digest.value, prefix.untyped, prefix.left == 0};
}

int64_t type_elements_in(struct type *type, int64_t bytes) {
    struct prefix prefix = {.left = bytes};
    prefix_measure(&prefix, type);
    return prefix.left == 0 ? prefix.elements : MPI_UNDEFINED;
}

int64_t type_bytes_of(struct type *type, int64_t elements) {
    struct prefix prefix = {.by_elements = true, .left = elements};
    prefix_measure(&prefix, type);
    return prefix.left == 0 && prefix.bytes <= INT64_MAX ? (int64_t)prefix.bytes : -1;
}

int status_set_elements(MPI_Status *status, struct type *type, int64_t elements) {
    int64_t bytes = type->size > 0 ? type_bytes_of(type, elements) : 0;
    if (bytes < 0)
        return fail(MPI_ERR_COUNT, "%" PRId64 " elements of %s are more than 2^63 bytes", elements,
                    type_label(type));
    status_set_outcome(status, bytes, status_is_cancelled(status));
    return MPI_SUCCESS;
}
