/* The bytes of external32, and the way back. */
// run: -n 1
#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

#include "support/job.h"

static const char EXTERNAL[] = "external32";

/* Packs one item, compares it with `hex`, and unpacks it to `back`. */
static void round_trip(MPI_Datatype type, const void *value, const char *hex, void *back) {
    unsigned char external[64];
    char text[2 * sizeof external + 1] = "";
    MPI_Aint size, position = 0;
    MPI_Pack_external_size(EXTERNAL, 1, type, &size);
    MPI_Pack_external(EXTERNAL, value, 1, type, external, size, &position);
    EXPECT_EQ(position, size);
    for (int i = 0; i < size; i++) snprintf(text + 2 * i, 3, "%02x", external[i]);
    EXPECT_TEXT(text, hex);
    position = 0;
    MPI_Unpack_external(EXTERNAL, external, size, &position, back, 1, type);
    EXPECT_EQ(position, size);
}

#define EXPECT_EXTERNAL(type, c_type, value, hex)                                                            \
    do {                                                                                                     \
        c_type given = (value), back;                                                                        \
        memset(&back, 0x55, sizeof back);                                                                    \
        round_trip(type, &given, hex, &back);                                                                \
        EXPECT(back == given);                                                                               \
    } while (0)

static void test_scalars(void) {
    EXPECT_EXTERNAL(MPI_C_BOOL, bool, true, "01");
    EXPECT_EXTERNAL(MPI_SHORT, short, -2, "fffe");
    EXPECT_EXTERNAL(MPI_INT, int, 0x01020304, "01020304");
    EXPECT_EXTERNAL(MPI_LONG, long, -2, "fffffffe");
    EXPECT_EXTERNAL(MPI_UNSIGNED_LONG, unsigned long, 0xfffffffe, "fffffffe");
    EXPECT_EXTERNAL(MPI_LONG_LONG, long long, 0x0102030405060708, "0102030405060708");
    EXPECT_EXTERNAL(MPI_AINT, MPI_Aint, -2, "fffffffffffffffe");
    EXPECT_EXTERNAL(MPI_WCHAR, wchar_t, 0xa0ac, "a0ac");
    EXPECT_EXTERNAL(MPI_FLOAT, float, -2.5F, "c0200000");
    EXPECT_EXTERNAL(MPI_DOUBLE, double, 1.0, "3ff0000000000000");
    EXPECT_EXTERNAL(MPI_C_FLOAT_COMPLEX, float complex, 1 + 2 * I, "3f80000040000000");
    EXPECT_EXTERNAL(MPI_LONG_DOUBLE, long double, -1.5L, "bfff8000000000000000000000000000");
    EXPECT_EXTERNAL(MPI_LONG_DOUBLE, long double, 1 + 0x1p-52L, "3fff0000000000001000000000000000");
    EXPECT_EXTERNAL(MPI_LONG_DOUBLE, long double, INFINITY, "7fff0000000000000000000000000000");
    EXPECT_EXTERNAL(MPI_C_LONG_DOUBLE_COMPLEX, long double complex, 1 + 2 * I,
                    "3fff0000000000000000000000000000"
                    "40000000000000000000000000000000");
    unsigned char wide[16] = {1, 2, 3, [15] = 16}, wide_back[16];
    round_trip(MPI_INTEGER16, wide, "10000000000000000000000000030201", wide_back);
    EXPECT(memcmp(wide, wide_back, sizeof wide) == 0);
    struct {
        long value;
        int index;
    } pair = {-3, 4}, pair_back;
    round_trip(MPI_LONG_INT, &pair, "fffffffd00000004", &pair_back);
    EXPECT(pair_back.value == -3 && pair_back.index == 4);
}

/* Enough records, of an odd size, for elements to straddle any internal boundary. */
static void test_records(void) {
    enum { RECORDS = 3000, EXTERNAL_BYTES = 1 + 2 * 4 + 8 };
    static struct record {
        char tag;
        long longs[2];
        int unsent;
        double real;
    } records[RECORDS], back[RECORDS];
    static unsigned char external[RECORDS * EXTERNAL_BYTES];
    MPI_Aint places[] = {offsetof(struct record, tag), offsetof(struct record, longs),
                         offsetof(struct record, real)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, places, (MPI_Datatype[]){MPI_CHAR, MPI_LONG, MPI_DOUBLE},
                           &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < RECORDS; i++) records[i] = (struct record){(char)(i % 100), {i, -i}, 9, i + 0.5};
    MPI_Count size, position = 0;
    MPI_Pack_external_size_c(EXTERNAL, RECORDS, type, &size);
    EXPECT_EQ(size, sizeof external);
    MPI_Pack_external_c(EXTERNAL, records, RECORDS, type, external, size, &position);
    position = 0;
    MPI_Unpack_external_c(EXTERNAL, external, size, &position, back, RECORDS, type);
    for (int i = 0; i < RECORDS; i++) {
        const unsigned char *bytes = external + i * EXTERNAL_BYTES;
        EXPECT(bytes[0] == i % 100 && bytes[3] == i / 256 && bytes[4] == i % 256);
        EXPECT(back[i].tag == i % 100 && back[i].longs[1] == -i && back[i].unsent == 0 &&
               back[i].real == i + 0.5);
    }
    position = 1;
    EXPECT_ERROR(MPI_Pack_external_c(EXTERNAL, records, RECORDS, type, external, size, &position),
                 MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Pack_external_size_c("native", 1, type, &size), MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_Type_free(&type);
}

/* The last value does not fit. The position stays where it was. */
static void expect_refused(MPI_Datatype type, const void *values, int count, const char *value) {
    char external[64], text[MPI_MAX_ERROR_STRING];
    MPI_Aint position = 2;
    int code = MPI_Pack_external(EXTERNAL, values, count, type, external, sizeof external, &position);
    EXPECT_ERROR(code, MPI_ERR_CONVERSION);
    EXPECT_EQ(position, 2);
    MPI_Error_string(code, text, &(int){0});
    EXPECT(strstr(text, value));
}

static void test_ranges(void) {
    EXPECT_EXTERNAL(MPI_LONG, long, 2147483647, "7fffffff");
    EXPECT_EXTERNAL(MPI_LONG, long, -2147483648, "80000000");
    EXPECT_EXTERNAL(MPI_UNSIGNED_LONG, unsigned long, 0xffffffff, "ffffffff");
    EXPECT_EXTERNAL(MPI_WCHAR, wchar_t, 0xffff, "ffff");
    expect_refused(MPI_LONG, (long[]){1, 2, 2147483648}, 3, " 2147483648 ");
    expect_refused(MPI_LONG, (long[]){1, 2, -2147483649}, 3, " -2147483649 ");
    expect_refused(MPI_LONG, (long[]){1, 2, -9223372036854775807 - 1}, 3, " -9223372036854775808 ");
    expect_refused(MPI_UNSIGNED_LONG, (unsigned long[]){1, 2, 4294967296}, 3, " 4294967296 ");
    expect_refused(MPI_UNSIGNED_LONG, (unsigned long[]){1, 2, -1UL}, 3, " 18446744073709551615 ");
    expect_refused(MPI_WCHAR, (wchar_t[]){1, 2, 0x10000}, 3, " 65536 ");
    struct {
        long value;
        int index;
    } pairs[] = {{1, 2}, {1L << 40, 3}};
    expect_refused(MPI_LONG_INT, pairs, 2, "MPI_LONG");
}

int main(void) {
    start_job();
    return_errors();
    test_scalars();
    test_records();
    test_ranges();
    return MPI_Finalize();
}
