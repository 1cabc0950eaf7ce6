// What another node sends to an aggregator is checked before it indexes memory.
#include "io/two_phase/exchange.h"
#include "support/expect.h"

enum { START = 8192, STRIPE = 4096 };

/* One bundle: its count and bytes, a run's offset and bytes, and a word of data. */
static int unpack(int64_t count, int64_t bytes, struct run run, int64_t length) {
    static char memory[STRIPE];
    static _Atomic uint64_t marks[STRIPE / 64];
    int64_t words[] = {count, bytes, run.offset, run.bytes, 0x0101010101010101}, start = 0;
    struct two_phase_exchange exchange = {.in = {(char *)words, sizeof words, &length, &start}};
    memset(memory, 0, sizeof memory);
    int error = two_phase_unpack(&exchange, &(struct team){.size = 1}, (struct buffer_half){memory, marks},
                                 (struct run){START, STRIPE});
    for (int64_t i = 0; i < STRIPE; i++)
        EXPECT_EQ(memory[i], !error && START + i >= run.offset && START + i < run.offset + bytes);
    return error;
}

static int make_room(int64_t first, int64_t second) {
    struct two_phase_exchange exchange = {
        .in = {.bytes = (int64_t[]){first, second}, .starts = (int64_t[]){0, 0}}};
    int error = two_phase_make_room(&exchange, &(struct team){.size = 2});
    two_phase_free(&exchange);
    return error;
}

int main(void) {
    EXPECT_EQ(unpack(1, 8, (struct run){START, 8}, 40), MPI_SUCCESS);
    EXPECT_EQ(unpack(1, 3, (struct run){START + STRIPE - 3, INT64_MAX}, 40), MPI_SUCCESS);
    EXPECT_EQ(unpack(1, 8, (struct run){START - 1, 8}, 40), MPI_ERR_INTERN);
    EXPECT_EQ(unpack(1, 0, (struct run){START + STRIPE, 8}, 40), MPI_ERR_INTERN);
    EXPECT_EQ(unpack(1, 8, (struct run){START, 9}, 40), MPI_ERR_INTERN);
    EXPECT_EQ(unpack(1, 9, (struct run){START, 9}, 40), MPI_ERR_INTERN);
    EXPECT_EQ(unpack(1, -8, (struct run){START, -8}, 40), MPI_ERR_INTERN);
    EXPECT_EQ(unpack(INT64_MAX, 8, (struct run){START, 8}, 40), MPI_ERR_INTERN);
    EXPECT_EQ(unpack(1, 8, (struct run){START, 8}, 8), MPI_ERR_INTERN);
    EXPECT_EQ(make_room(40, 0), MPI_SUCCESS);
    EXPECT_EQ(make_room(40, -8), MPI_ERR_INTERN);
    EXPECT_EQ(make_room(40, INT64_MAX), MPI_ERR_INTERN);
}
