/* The shapes that have kernels of their own, at every width, in memory whose gaps and surroundings cannot be
 * touched without a fault or a changed byte. */
// run: -n 1
// run: WEFT_KERNELS=avx2 -n 1
// run: WEFT_KERNELS=baseline -n 1
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/job.h"
#include "support/random.h"

enum { ROOM = 1 << 20, UNTOUCHED = 0xff };

static long page;
static unsigned char *memory_area, *packed_area;
static int places[ROOM], place_count;

/* ROOM bytes between two forbidden pages. */
static unsigned char *map_fenced(void) {
    unsigned char *area = mmap(NULL, ROOM + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(area != MAP_FAILED && mprotect(area + page, ROOM, PROT_READ | PROT_WRITE) == 0);
    return area + page;
}

static void add_block(int at, int width) {
    for (int i = 0; i < width; i++) places[place_count++] = at + i;
}

static unsigned char value_at(int i) { return (unsigned char)(i % 251); }

static void move_both_ways(MPI_Datatype type, int count, unsigned char *memory, int span,
                           unsigned char *packed) {
    memset(memory, UNTOUCHED, span);
    for (int i = 0; i < place_count; i++) packed[i] = value_at(i);
    MPI_Unpack(packed, place_count, &(int){0}, memory, count, type, WORLD);
    memset(packed, UNTOUCHED, place_count);
    MPI_Pack(memory, count, type, packed, place_count, &(int){0}, WORLD);
    for (int i = 0; i < place_count; i++) {
        if (memory[places[i]] != value_at(i) || packed[i] != value_at(i)) EXPECT_EQ(i, -1);
        memory[places[i]] = UNTOUCHED;
    }
    EXPECT(memory[0] == UNTOUCHED && memcmp(memory, memory + 1, span - 1) == 0);
}

/* Checks the type against the blocks that have been added, hard against each fence in turn. Frees it. */
static void check(MPI_Datatype type, int count) {
    int span = 0;
    for (int i = 0; i < place_count; i++) span = places[i] >= span ? places[i] + 1 : span;
    MPI_Type_commit(&type);
    move_both_ways(type, count, memory_area, span, packed_area);
    move_both_ways(type, count, memory_area + ROOM - span, span, packed_area + ROOM - place_count);
    /* A type takes a short cut for a small buffer once it has moved it often, and then only for that one. */
    for (int i = 0; i < 20 && place_count <= 4096 && span <= 16384; i++) {
        move_both_ways(type, count, memory_area, span, packed_area);
        move_both_ways(type, count, memory_area + ROOM - span, span, packed_area + ROOM - place_count);
    }
    if (count > 1) {
        place_count -= place_count / count;
        move_both_ways(type, count - 1, memory_area, span, packed_area);
    }
    MPI_Type_free(&type);
    place_count = 0;
}

static MPI_Datatype strided(int count, int width, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, width, stride, MPI_BYTE, &type);
    return type;
}

static MPI_Datatype resized(MPI_Datatype old, int extent) {
    MPI_Datatype type;
    MPI_Type_create_resized(old, 0, extent, &type);
    MPI_Type_free(&old);
    return type;
}

static void check_strided(int count, int width, int stride) {
    for (int i = 0; i < count; i++) add_block(i * stride, width);
    check(strided(count, width, stride), 1);
}

static void check_rows(int rows, int columns, int width) {
    int row = columns * (width + 3) + 5;
    for (int i = 0; i < rows * columns; i++) add_block(i / columns * row + i % columns * (width + 3), width);
    check(resized(strided(columns, width, width + 3), row), rows);
}

static void check_indexed(struct random *random, int least_width, int most_width) {
    enum { BLOCKS = 41 };
    int lengths[BLOCKS], starts[BLOCKS];
    MPI_Datatype type;
    for (int i = 0, at = 0; i < BLOCKS; at += lengths[i++] + random_in(random, 1, 9)) {
        lengths[i] = random_in(random, least_width, most_width);
        add_block(starts[i] = at, lengths[i]);
    }
    MPI_Type_indexed(BLOCKS, lengths, starts, MPI_BYTE, &type);
    check(type, 1);
}

static void check_transposed(int rows, int columns, int width) {
    int row = (columns + 3) * width;
    for (int i = 0; i < rows * columns; i++) add_block(i % rows * row + i / rows * width, width);
    check(resized(strided(rows, width, row), width), columns);
}

enum { MOST_FIELDS = 9 };

/* An array of structs: all of it, or items picked from it. */
static void check_records(struct random *random, int fields, const int *widths, const int *gaps,
                          bool picked) {
    enum { RECORDS = 333 };
    int starts[MOST_FIELDS], picks[RECORDS], extent = 0;
    for (int f = 0; f < fields; f++) {
        starts[f] = extent;
        extent += widths[f] + gaps[f];
    }
    for (int i = 0; i < RECORDS; i++) {
        picks[i] = i == 0 ? 0 : picks[i - 1] + (picked ? random_in(random, 1, 3) : 1);
        for (int f = 0; f < fields; f++) add_block(picks[i] * extent + starts[f], widths[f]);
    }
    MPI_Datatype record, type;
    MPI_Type_indexed(fields, widths, starts, MPI_BYTE, &record);
    record = resized(record, extent);
    MPI_Type_create_indexed_block(RECORDS, 1, picks, record, &type);
    MPI_Type_free(&record);
    check(type, 1);
}

static void check_random_records(struct random *random, bool picked) {
    int fields = random_in(random, 2, MOST_FIELDS), widest = random_in(random, 1, 30);
    int widths[MOST_FIELDS], gaps[MOST_FIELDS];
    for (int f = 0; f < fields; f++) {
        widths[f] = random_in(random, 1, widest);
        gaps[f] = random_in(random, 0, widest / 2 + 1);
    }
    check_records(random, fields, widths, gaps, picked);
}

/* Each sequence of up to four plain moves has a loop of its own. Here four other moves come first. */
static void check_every_sequence_of_moves(struct random *random) {
    static const int sizes[] = {1, 4, 8, 16}, gaps[] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (int moves = 1; moves <= 4; moves++)
        for (int choice = 0; choice < 1 << 2 * moves; choice++) {
            int widths[8] = {4, 1, 8, 1};
            for (int m = 0; m < moves; m++) widths[4 + m] = sizes[choice >> 2 * m & 3];
            check_records(random, 4 + moves, widths, gaps, false);
            check_records(random, 4 + moves, widths, gaps, true);
        }
}

/* Small records at both ends of pages, between which lie pages that are not there. */
static void check_unmapped_gaps(void) {
    enum { PAGES = 8, REPEATS = 100 };
    unsigned char *area = mmap(NULL, 2 * PAGES * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                  packed[PAGES * 8];
    EXPECT(area != MAP_FAILED);
    for (int i = 0; i < PAGES; i++) EXPECT(mprotect(area + 2 * i * page, page, PROT_READ | PROT_WRITE) == 0);
    MPI_Datatype type = resized(strided(8, 1, 2), 2 * (int)page);
    MPI_Type_commit(&type);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        unsigned char *memory = area + (repeat % 2 ? page - 15 : 0);
        memset(packed, repeat, sizeof packed);
        MPI_Unpack(packed, sizeof packed, &(int){0}, memory, PAGES, type, WORLD);
        memset(packed, UNTOUCHED, sizeof packed);
        MPI_Pack(memory, PAGES, type, packed, sizeof packed, &(int){0}, WORLD);
        for (int i = 0; i < COUNT_OF(packed); i++) EXPECT_EQ(packed[i], repeat);
    }
    MPI_Type_free(&type);
    munmap(area, 2 * PAGES * page);
}

/* Equal blocks whose distances from the first are on both sides of what 32 bits hold. */
static void check_far_blocks(MPI_Aint distance) {
    enum { BLOCKS = 5 };
    MPI_Aint span = labs(distance) + page, sign = distance < 0 ? -1 : 1;
    unsigned char *area =
        mmap(NULL, span + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(area != MAP_FAILED);
    unsigned char *first = area + (distance < 0 ? -distance + 64 : 64);
    MPI_Aint at[BLOCKS] = {0, 24 * sign, distance - 40 * sign, distance, distance + 8};
    for (int i = 0; i < BLOCKS; i++)
        EXPECT(mprotect(area + (first + at[i] - area) / page * page, page, PROT_READ | PROT_WRITE) == 0);
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(BLOCKS, 1, at, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    for (int64_t repeat = 0; repeat < 50; repeat++) {
        int64_t values[BLOCKS], back[BLOCKS];
        for (int i = 0; i < BLOCKS; i++) values[i] = BLOCKS * repeat + i;
        MPI_Unpack(values, sizeof values, &(int){0}, first, 1, type, WORLD);
        MPI_Pack(first, 1, type, back, sizeof back, &(int){0}, WORLD);
        for (int i = 0; i < BLOCKS; i++) {
            EXPECT_EQ(*(int64_t *)(first + at[i]), values[i]);
            EXPECT_EQ(back[i], values[i]);
        }
    }
    MPI_Type_free(&type);
    munmap(area, span + page);
}

int main(void) {
    struct random random = {7};
    start_job();
    page = sysconf(_SC_PAGESIZE);
    memory_area = map_fenced();
    packed_area = map_fenced();
    for (int width = 1; width < 2200; width += width < 140 ? 1 : width / 9) {
        check_strided(width < 40 ? 601 : 7, width, width + 1);
        check_strided(13, width, 3 * width + 64);
        check_rows(5, 6, width);
        check_indexed(&random, width, width);
        check_indexed(&random, 1, width);
    }
    for (int width = 1; width <= 8; width++)
        for (int stride = width + 1; stride <= 33; stride++)
            check_strided(random_in(&random, 600, 700), width, stride);
    for (int width = 1; width <= 32; width += width < 4 ? 1 : 4) {
        check_transposed(64, 64, width);
        check_transposed(random_in(&random, 8, 90), random_in(&random, 65, 300), width);
    }
    for (int i = 0; i < 200; i++) check_random_records(&random, i % 2);
    check_every_sequence_of_moves(&random);
    check_unmapped_gaps();
    for (MPI_Aint distance = INT32_MAX - 23; distance < INT32_MAX + 24L; distance += 8) {
        check_far_blocks(distance);
        check_far_blocks(-distance);
    }
    return MPI_Finalize();
}
