/* external32: big-endian, with the sizes that the standard fixes and IEEE's 16-byte format for long double.
 *
 * Data passes through a staging buffer in packed native form, so the layout's kernels deal with places and
 * this file only with the signature. */
#include <float.h>
#include <inttypes.h>

#include "type/elements.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "external32 conversion assumes a little-endian machine");

static ALWAYS_INLINE void reverse_words(char *to, const char *from, int64_t count, int width) {
    for (int64_t i = 0; i < count; i++, to += width, from += width) {
        uint64_t word = 0;
        memcpy(&word, from, width);
        word = __builtin_bswap64(word) >> (64 - 8 * width);
        memcpy(to, &word, width);
    }
}

static void reverse_each(char *to, const char *from, int64_t count, int width) {
    switch (width) {
    case 1: memcpy(to, from, count); break;
    case 2: reverse_words(to, from, count, 2); break;
    case 4: reverse_words(to, from, count, 4); break;
    case 8: reverse_words(to, from, count, 8); break;
    default:
        for (int64_t at = 0; at < 16 * count; at += 16) {
            reverse_words(to + at, from + at + 8, 1, 8);
            reverse_words(to + at + 8, from + at, 1, 8);
        }
    }
}

/* Only `long`, `unsigned long` and `wchar_t` are narrower outside. */
static int check_fits(const char *native, const struct basic *basic) {
    uint64_t value = 0, range = UINT64_C(1) << 8 * basic->external_width;
    memcpy(&value, native, basic->width);
    bool is_signed = basic->class == CLASS_SIGNED, is_negative = is_signed && (int64_t)value < 0;
    if (value + (is_signed ? range / 2 : 0) < range) return MPI_SUCCESS;
    return fail(MPI_ERR_CONVERSION,
                "the value %s%" PRIu64 " does not fit in the %d bytes that %s has in external32",
                is_negative ? "-" : "", is_negative ? -value : value, basic->external_width, basic->name);
}

static int resize_each(char *native, char *external, int64_t count, const struct basic *basic,
                       enum direction direction) {
    int width = basic->external_width;
    for (int64_t i = 0; i < count; i++, native += basic->width, external += width) {
        if (direction == PACK) {
            TRY(check_fits(native, basic));
            reverse_each(external, native, 1, width);
        } else {
            memset(native, basic->class == CLASS_SIGNED && (external[0] & 0x80) ? 0xff : 0, basic->width);
            reverse_each(native, external, 1, width);
        }
    }
    return MPI_SUCCESS;
}

static void convert_long_doubles(char *native, char *external, int64_t count, enum direction direction) {
#if LDBL_MANT_DIG == 64
    for (int64_t i = 0; i < count; i++, native += sizeof(long double), external += 16) {
        enum { X87_BYTES = 10 };
        long double value = 0;
        __float128 quad;
        if (direction == PACK) {
            memcpy(&value, native, X87_BYTES);
            quad = value;
            reverse_each(external, (char *)&quad, 1, 16);
        } else {
            reverse_each((char *)&quad, external, 1, 16);
            value = (long double)quad;
            memset(native, 0, sizeof value);
            memcpy(native, &value, X87_BYTES);
        }
    }
#else
    _Static_assert(LDBL_MANT_DIG == 113, "long double must be x87's or IEEE's 16-byte format");
    reverse_each(direction == PACK ? external : native, direction == PACK ? native : external, count, 16);
#endif
}

static int convert_elements(char *native, char *external, int64_t count, const struct basic *basic,
                            enum direction direction) {
    int parts = basic->class == CLASS_COMPLEX || basic->class == CLASS_LONG_COMPLEX ? 2 : 1;
    if (basic->class == CLASS_LONG_DOUBLE || basic->class == CLASS_LONG_COMPLEX)
        convert_long_doubles(native, external, count * parts, direction);
    else if (basic->width != basic->external_width)
        return resize_each(native, external, count, basic, direction);
    else
        reverse_each(direction == PACK ? external : native, direction == PACK ? native : external,
                     count * parts, basic->width / parts);
    return MPI_SUCCESS;
}

struct conversion {
    const struct buffer *buffer;
    enum direction direction;
    char *external;
    int64_t external_left;
    int64_t offset; /* of the staging buffer among the packed bytes */
    int64_t used, room;
    int error;
    char staging[8 * KIB];
};

/* Finishes with the bytes that have been used, and moves the staging buffer on past them. */
static void advance_staging(struct conversion *conversion) {
    const struct buffer *buffer = conversion->buffer;
    if (conversion->direction == UNPACK)
        buffer_unpack(buffer, conversion->offset, conversion->used, conversion->staging);
    conversion->offset += conversion->used;
    conversion->used = 0;
    conversion->room = min64(sizeof conversion->staging, buffer_bytes(buffer) - conversion->offset);
    if (conversion->direction == PACK)
        buffer_pack(buffer, conversion->offset, conversion->room, conversion->staging);
}

/* Stops once the external bytes have run out. */
static bool convert_scalars(void *state, const struct type *scalar, int64_t count) {
    struct conversion *conversion = state;
    const struct basic *basic = scalar->basic;
    while (count > 0) {
        if (conversion->external_left < basic->external_width) return false;
        if (conversion->room - conversion->used < basic->width) advance_staging(conversion);
        int64_t now = count;
        if (now * basic->width > conversion->room - conversion->used)
            now = (conversion->room - conversion->used) / basic->width;
        if (now * basic->external_width > conversion->external_left)
            now = conversion->external_left / basic->external_width;
        conversion->error = convert_elements(conversion->staging + conversion->used, conversion->external,
                                             now, basic, conversion->direction);
        if (conversion->error) return false;
        conversion->used += now * basic->width;
        conversion->external += now * basic->external_width;
        conversion->external_left -= now * basic->external_width;
        count -= now;
    }
    return true;
}

static int convert(const struct buffer *buffer, char *external, int64_t bytes, enum direction direction,
                   int64_t *packed) {
    struct conversion conversion;
    conversion.buffer = buffer;
    conversion.direction = direction;
    conversion.external = external;
    conversion.external_left = bytes;
    conversion.offset = conversion.used = conversion.room = 0;
    conversion.error = MPI_SUCCESS;
    TRY(elements_walk(buffer->type, buffer->count, convert_scalars, &conversion));
    advance_staging(&conversion);
    *packed = conversion.offset;
    return conversion.error;
}

int buffer_pack_external(const struct buffer *from, void *external) {
    return convert(from, external, buffer_external_bytes(from), PACK, &(int64_t){0});
}

int buffer_unpack_external(const struct buffer *to, const void *external, int64_t bytes, int64_t *packed) {
    return convert(to, (char *)external, bytes, UNPACK, packed);
}
