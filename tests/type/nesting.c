/* Deeply nested types work in every operation, on a thread with a small stack. */
// run: -n 2
// run: --split-nodes 2 -n 2
#include <pthread.h>

#include "io/scratch.h"
#include "support/random.h"

#ifdef __SANITIZE_ADDRESS__
enum { STACK_BYTES = 256 * 1024 };
#else
enum { STACK_BYTES = 128 * 1024 }; /* the least that aarch64 allows */
#endif

enum { DEPTH = 20000, MOST_BYTES = 4 * DEPTH };

/* Where each level puts its own bytes. A level may also add nothing, or name the inner type twice. */
enum growth { BEFORE, AFTER, AT_RANDOM, WRAPPED, SHARED, GROWTHS };

/* The model: the place of each element, all of which are single bytes, from the first one to the last. */
static int places[2 * MOST_BYTES], first, last;
static unsigned char memory[2 * MOST_BYTES], packed[MOST_BYTES], other[2 * MOST_BYTES];

static int count_of(void) { return last - first + 1; }

static MPI_Datatype wrap(MPI_Datatype inner, int level) {
    MPI_Datatype outer;
    if (level % 3 == 0) MPI_Type_dup(inner, &outer);
    if (level % 3 == 1) MPI_Type_contiguous(1, inner, &outer);
    if (level % 3 == 2) MPI_Type_create_indexed_block(1, 1, (int[]){0}, inner, &outer);
    return outer;
}

static MPI_Datatype add_level(MPI_Datatype inner, enum growth growth, int level, struct random *random) {
    if (growth == AT_RANDOM) growth = random_in(random, BEFORE, SHARED);
    if (growth == AT_RANDOM || growth == WRAPPED) return wrap(inner, level);
    MPI_Datatype outer, own = level % 2 ? MPI_SIGNED_CHAR : MPI_UNSIGNED_CHAR;
    int gap = random_in(random, 1, 3);
    if (growth == BEFORE) {
        places[first - 1] = places[first] - gap;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){places[--first], 0},
                               (MPI_Datatype[]){own, inner}, &outer);
        return outer;
    }
    places[last + 1] = places[last] + gap;
    MPI_Type_create_struct(growth == SHARED ? 3 : 2, (int[]){1, 1, 0}, (MPI_Aint[]){0, places[++last], 0},
                           (MPI_Datatype[]){inner, own, inner}, &outer);
    return outer;
}

static MPI_Datatype make_type(enum growth growth) {
    struct random random = {growth};
    MPI_Datatype type;
    first = last = MOST_BYTES;
    places[first] = MOST_BYTES;
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){MOST_BYTES}, MPI_CHAR, &type);
    for (int level = 0; level < DEPTH; level++) {
        MPI_Datatype outer = add_level(type, growth, level, &random);
        MPI_Type_free(&type);
        type = outer;
    }
    MPI_Type_commit(&type);
    return type;
}

static void *blank(void) { return memset(other, 0, sizeof other); }

static void expect_packed(void) {
    for (int i = 0; i < count_of(); i++) EXPECT_EQ(packed[i], memory[places[first + i]]);
    memset(packed, 0, sizeof packed);
}

/* Empties `other`. */
static void expect_unpacked(void) {
    for (int i = first; i <= last; other[places[i++]] = 0) EXPECT_EQ(other[places[i]], memory[places[i]]);
    for (size_t i = 0; i < sizeof other; i++) EXPECT_EQ(other[i], 0);
}

static void check_messages(MPI_Datatype type) {
    MPI_Status status;
    MPI_Pack(memory, 1, type, packed, MOST_BYTES, &(int){0}, WORLD);
    MPI_Unpack(packed, MOST_BYTES, &(int){0}, blank(), 1, type, WORLD);
    expect_packed();
    expect_unpacked();
    MPI_Pack_external("external32", memory, 1, type, packed, MOST_BYTES, &(MPI_Aint){0});
    MPI_Unpack_external("external32", packed, MOST_BYTES, &(MPI_Aint){0}, other, 1, type);
    expect_packed();
    expect_unpacked();
    MPI_Sendrecv(memory, 1, type, 1 - world_rank, 0, other, 1, type, 1 - world_rank, 0, WORLD, &status);
    expect_unpacked();
    EXPECT_EQ(elements_in(&status, type), count_of());
    MPI_Status_set_elements(&status, type, count_of() - 1);
    EXPECT_EQ(elements_in(&status, MPI_BYTE), count_of() - 1);
}

static void check_window(MPI_Datatype type) {
    MPI_Win win;
    MPI_Win_create(blank(), sizeof other, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(memory, 1, type, 1 - world_rank, 0, 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Get(packed, count_of(), MPI_BYTE, 1 - world_rank, 0, 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    expect_packed();
    expect_unpacked();
}

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 1;
    return MPI_SUCCESS;
}

static void check_file(MPI_Datatype type, const char *representation) {
    MPI_File file = open_scratch(NEW_FILE);
    MPI_File_set_view(file, 0, MPI_BYTE, type, representation, MPI_INFO_NULL);
    MPI_File_write_all(file, memory, world_rank, type, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(file, blank(), sizeof other, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_unpacked();
}

static void *check_all(void *unused) {
    for (enum growth growth = 0; growth < GROWTHS; growth++) {
        MPI_Datatype type = make_type(growth);
        check_messages(type);
        check_window(type);
        if (growth >= AT_RANDOM) check_file(type, growth == SHARED ? "registered" : "external32");
        MPI_Type_free(&type);
    }
    return NULL;
}

int main(void) {
    start_job_with(MPI_THREAD_SERIALIZED);
    name_scratch();
    MPI_Register_datarep("registered", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, one_byte, NULL);
    for (size_t i = 0; i < sizeof memory; i++) memory[i] = (unsigned char)(1 + i % 251);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    EXPECT_EQ(pthread_attr_setstacksize(&attributes, STACK_BYTES), 0);
    EXPECT_EQ(pthread_create(&thread, &attributes, check_all, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return MPI_Finalize();
}
