/* Opening, sizes, hints, unusual views, and the exact bytes of representations. */
// run: -n 2
// run: --split-nodes 2 -n 2
#include <arpa/inet.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "scratch.h"

static MPI_File file;
static MPI_Status status;

static MPI_Offset size_of_file(void) {
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    return size;
}

static void test_modes(void) {
    store_scratch("12345", 5);
    char prefixed[80];
    snprintf(prefixed, sizeof prefixed, "ufs:%s", scratch);
    int mode = MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_APPEND | MPI_MODE_UNIQUE_OPEN, got;
    EXPECT_OK(MPI_File_open(WORLD, prefixed, mode, MPI_INFO_NULL, &file));
    MPI_File_get_amode(file, &got);
    EXPECT_EQ(got, mode);
    MPI_Group group, world;
    MPI_File_get_group(file, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_compare(group, world, &got);
    EXPECT_EQ(got, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);

    MPI_Offset position;
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, 5);
    EXPECT_OK(MPI_File_write_ordered(file, &"ab"[world_rank], 1, MPI_CHAR, &status));
    EXPECT_OK(MPI_File_write_at_all(file, world_rank, "x", 1, MPI_CHAR, &status));
    EXPECT_OK(MPI_File_close(&file));
    EXPECT(file == MPI_FILE_NULL);
    expect_scratch("xx345ab", 7);
    if (world_rank == 0) EXPECT_OK(MPI_File_delete(prefixed, MPI_INFO_NULL));
    MPI_Barrier(WORLD);
    EXPECT_ERROR(MPI_File_open(WORLD, scratch, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    /* Another node's own calls may go by what it has cached. */
    if (world_rank == 0) EXPECT(access(scratch, F_OK) != 0);

    file = open_scratch(NEW_FILE);
    int here = open(".", O_RDONLY);
    EXPECT_EQ(chdir("/"), 0);
    MPI_File_close(&file);
    EXPECT_EQ(fchdir(here), 0);
    close(here);
    EXPECT(access(scratch, F_OK) != 0);
}

static void test_sizes(void) {
    file = open_scratch(NEW_FILE);
    store_scratch("abcdef", 6);
    MPI_File_preallocate(file, 0);
    MPI_File_preallocate(file, 3);
    EXPECT_EQ(size_of_file(), 6);
    MPI_File_set_size(file, 2);
    EXPECT_EQ(size_of_file(), 2);
    MPI_File_preallocate(file, 4);
    expect_scratch("ab\0\0", 4);
    MPI_File_close(&file);
}

static void expect_hint(const char *key, const char *wanted) {
    MPI_Info info;
    char value[MPI_MAX_INFO_VAL] = "(none)";
    int found;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    EXPECT_TEXT(value, wanted);
    MPI_Info_free(&info);
}

static void test_hints(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "cb_nodes", "99");
    MPI_Info_set(info, "cb_buffer_size", "1000");
    MPI_Info_set(info, "collective_buffering", "false");
    MPI_Info_set(info, "colour", "red");
    EXPECT_OK(MPI_File_open(WORLD, scratch, NEW_FILE, info, &file));
    MPI_Info_free(&info);
    struct stat about;
    EXPECT_EQ(stat(scratch, &about), 0);
    EXPECT_EQ(about.st_mode & 0777, 0600);
    set_hint(file, "cb_buffer_size", -5);
    expect_hint("filename", scratch);
    expect_hint("file_perm", "0600");
    expect_hint("cb_nodes", "2");
    expect_hint("cb_buffer_size", "1024");
    expect_hint("collective_buffering", "false");
    expect_hint("colour", "(none)");
    MPI_File_close(&file);
}

/* Linux writes less than 2 GiB in one system call. The memory is never touched. */
static void test_short_write(void) {
    const MPI_Count bytes = (MPI_Count)5 << 30;
    void *zeros = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(zeros != MAP_FAILED);
    EXPECT_OK(MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    EXPECT_OK(MPI_File_write_all_c(file, zeros, bytes, MPI_BYTE, &status));
    EXPECT_EQ(elements_in(&status, MPI_BYTE), bytes);
    MPI_File_close(&file);
    munmap(zeros, bytes);
}

static int write_calls;

/* Takes the place of the C library's. The kernel's own count would include the network's writes. */
__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
    write_calls++;
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

static void test_aggregation(void) {
    enum { EACH = 8192, STRIPE = 4096 };
    static int values[EACH];
    file = open_scratch(NEW_FILE);
    set_cyclic_view(file, MPI_INT, "native");
    set_hint(file, "cb_nodes", 2);
    set_hint(file, "cb_buffer_size", STRIPE);
    write_calls = 0;
    MPI_File_write_all(file, values, EACH, MPI_INT, &status);
    EXPECT_EQ(write_calls, sizeof values / STRIPE);
    EXPECT_EQ(size_of_file(), 2 * sizeof values);
    MPI_File_close(&file);
}

/* Each piece would have a round to itself, so rank 1, which is no aggregator, ends by writing its own. */
static void test_scattered_pieces(void) {
    enum { EACH = 200, STRIPE = 256, STEP = STRIPE / sizeof(int) };
    static int values[EACH], wanted[2 * EACH * STEP];
    for (int i = 0; i < EACH; i++) values[i] = 2 * i + world_rank;
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * STRIPE, &spaced);
    file = open_scratch(NEW_FILE);
    set_view(file, world_rank * STRIPE, MPI_INT, spaced, "external32");
    set_hint(file, "cb_nodes", 1);
    set_hint(file, "cb_buffer_size", STRIPE);
    write_calls = 0;
    MPI_File_write_all(file, values, EACH, MPI_INT, &status);
    EXPECT(write_calls > EACH / 2);
    EXPECT_EQ(elements_in(&status, MPI_INT), EACH);
    for (int i = 0; i < 2 * EACH; i++) wanted[i * STEP] = (int)htonl(i);
    expect_scratch(wanted, sizeof wanted - STRIPE + sizeof(int));
    MPI_File_close(&file);
}

/* ---- Views ---- */

static void test_get_view(void) {
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char name[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    EXPECT(displacement == 0 && etype == MPI_BYTE && filetype == MPI_BYTE);
    EXPECT_TEXT(name, "native");

    MPI_Type_vector(2, 1, 3, MPI_LONG, &filetype);
    set_view(file, 7, MPI_LONG, filetype, "external32");
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    EXPECT(displacement == 7 && etype == MPI_LONG);
    EXPECT_TEXT(name, "external32");
    MPI_Count extent;
    MPI_File_get_type_extent_c(file, filetype, &extent);
    EXPECT_EQ(extent, 16);
    MPI_File_set_view(file, 0, etype, filetype, "internal", MPI_INFO_NULL);
    MPI_File_get_type_extent_c(file, filetype, &extent);
    EXPECT_EQ(extent, 4 * sizeof(long));
    MPI_Type_free(&filetype);
}

static void test_overlapping_read(void) {
    store_scratch("abcdefghijklmnop", 16);
    MPI_Datatype pairs, filetype;
    MPI_Type_vector(2, 1, 2, MPI_CHAR, &pairs);
    MPI_Type_create_resized(pairs, 0, 1, &filetype);
    MPI_Type_free(&pairs);
    set_view(file, world_rank, MPI_CHAR, filetype, "native");
    char text[13] = "";
    MPI_File_read_all(file, text, 12, MPI_CHAR, &status);
    EXPECT_TEXT(text, world_rank ? "bdcedfegfhgi" : "acbdcedfegfh");

    MPI_File reader = open_scratch(MPI_MODE_RDONLY);
    MPI_Type_vector(6, 2, 1, MPI_CHAR, &filetype);
    set_view(reader, world_rank, MPI_CHAR, filetype, "native");
    MPI_File_read_all(reader, text, 12, MPI_CHAR, &status);
    EXPECT_TEXT(text, world_rank ? "bccddeeffggh" : "abbccddeeffg");
    MPI_Type_indexed(2, (int[]){3, 1}, (int[]){0, 1}, MPI_CHAR, &filetype);
    set_view(reader, 0, MPI_CHAR, filetype, "native");
    MPI_File_read_all(reader, text, 12, MPI_CHAR, &status);
    EXPECT_TEXT(text, "abcbdefeghih");
    MPI_File_close(&reader);
}

static void test_empty_view(void) {
    store_scratch("abcd", 4);
    MPI_Datatype filetype;
    MPI_Type_contiguous(world_rank, MPI_CHAR, &filetype);
    set_view(file, 1, MPI_CHAR, filetype, "native");
    MPI_File_write_all(file, "x", world_rank, MPI_CHAR, &status);
    expect_scratch("axcd", 4);
    char text[2];
    MPI_File_read_all(file, text, 2, MPI_CHAR, &status);
    EXPECT_EQ(elements_in(&status, MPI_CHAR), 2 * world_rank);
}

/* The time must not depend on the distance between the clusters. */
static void test_distant_clusters(void) {
    enum { EACH = 16 };
    const MPI_Aint distance = (MPI_Aint)1 << 38;
    MPI_Datatype cluster, filetype;
    MPI_Type_vector(EACH, 1, 2, MPI_CHAR, &cluster);
    MPI_Type_create_hvector(2, 1, distance, cluster, &filetype);
    MPI_Type_free(&cluster);
    set_view(file, world_rank, MPI_CHAR, filetype, "native");
    set_hint(file, "cb_buffer_size", 64);
    char out[2 * EACH], in[2 * EACH];
    for (int i = 0; i < 2 * EACH; i++) out[i] = (char)(2 * i + world_rank);
    MPI_File_write_at_all(file, 0, out, 2 * EACH, MPI_CHAR, &status);
    EXPECT_EQ(size_of_file(), distance + 2 * EACH);
    MPI_File_read_at_all(file, 0, in, 2 * EACH, MPI_CHAR, &status);
    EXPECT_EQ(memcmp(in, out, sizeof in), 0);
    MPI_File_set_view(file, distance, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(file, in, 2 * EACH, MPI_BYTE, &status);
    for (int i = 0; i < 2 * EACH; i++) EXPECT_EQ(in[i], 2 * EACH + i);
    MPI_File_set_size(file, 0);
}

/* ---- Records ---- */

struct record {
    char letter;
    long number;
    double fraction;
};

static MPI_Datatype record_type(const MPI_Aint *displacements) {
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, displacements,
                           (MPI_Datatype[]){MPI_CHAR, MPI_LONG, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    return type;
}

/* A registered representation in which each field of a record is a single byte. */
static int tiny_convert(void *user, MPI_Datatype type, MPI_Count count, void *in_file, MPI_Offset first,
                        bool reading) {
    for (MPI_Count i = 0; i < count; i++) {
        struct record *record = (struct record *)user + (first + i) / 3;
        signed char *byte = (signed char *)in_file + i;
        switch ((first + i) % 3 + 3 * reading) {
        case 0: *byte = (signed char)record->letter; break;
        case 1: *byte = (signed char)record->number; break;
        case 2: *byte = (signed char)(2 * record->fraction); break;
        case 3: record->letter = (char)*byte; break;
        case 4: record->number = (long)*byte; break;
        default: record->fraction = *byte / 2.0;
        }
    }
    return MPI_SUCCESS;
}

static int tiny_read(void *user, MPI_Datatype type, MPI_Count count, void *in_file, MPI_Offset first,
                     void *state) {
    return tiny_convert(user, type, count, in_file, first, true);
}

static int tiny_write(void *user, MPI_Datatype type, MPI_Count count, void *in_file, MPI_Offset first,
                      void *state) {
    return tiny_convert(user, type, count, in_file, first, false);
}

static int extent_from_state(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = *(int *)state;
    return MPI_SUCCESS;
}

/* The file is cut inside the last field of the second record. */
static void check_records(const char *representation, const MPI_Aint *places, const char *bytes, int each) {
    MPI_Datatype in_file = record_type(places),
                 in_memory = record_type(
                     (MPI_Aint[]){0, offsetof(struct record, number), offsetof(struct record, fraction)});
    MPI_File_set_size(file, 0);
    MPI_File_set_view(file, 0, in_file, in_file, representation, MPI_INFO_NULL);
    const struct record records[] = {{'a', -2, 1.5}, {'b', 3, -2}};
    MPI_File_write_at_all(file, world_rank, &records[world_rank], 1, in_memory, &status);
    EXPECT_EQ(elements_in(&status, in_memory), 3);
    expect_scratch(bytes, 2 * each);

    MPI_File_set_size(file, 2 * each - 1);
    struct record back[2] = {{0}};
    MPI_File_read(file, back, 2, in_memory, &status);
    EXPECT_EQ(elements_in(&status, in_memory), 5);
    EXPECT(back[0].letter == 'a' && back[0].number == -2 && back[0].fraction == 1.5);
    EXPECT(back[1].letter == 'b' && back[1].number == 3 && back[1].fraction == 0);
    MPI_Type_free(&in_file);
    MPI_Type_free(&in_memory);
}

static void test_representations(void) {
    check_records("external32", (MPI_Aint[]){0, 1, 5},
                  "a\xff\xff\xff\xfe\x3f\xf8\0\0\0\0\0\0"
                  "b\0\0\0\3\xc0\0\0\0\0\0\0\0",
                  13);
    static int one = 1, four = 4;
    EXPECT_OK(MPI_Register_datarep_c("tiny", tiny_read, tiny_write, extent_from_state, &one));
    check_records("tiny", (MPI_Aint[]){0, 1, 2}, "a\xfe\3b\3\xfc", 3);

    EXPECT_OK(MPI_Register_datarep("as is", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, extent_from_state,
                                   &four));
    set_cyclic_view(file, MPI_INT32_T, "as is");
    MPI_File_write_all(file, &(int32_t){world_rank + 5}, 1, MPI_INT32_T, &status);
    expect_scratch((int32_t[]){5, 6}, 8);
}

int main(void) {
    start_job();
    name_scratch();
    test_modes();
    test_sizes();
    test_hints();
    test_short_write();
    test_aggregation();
    test_scattered_pieces();
    file = open_scratch(NEW_FILE);
    test_get_view();
    test_overlapping_read();
    test_empty_view();
    test_distant_clusters();
    test_representations();
    MPI_File_close(&file);
    MPI_Finalize();
}
