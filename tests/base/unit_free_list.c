// Blocks of random sizes never overlap, are used again, and what is kept stays within its limit.
#include "base/free_list.h"
#include "support/expect.h"
#include "support/random.h"

enum { HEADER = 100, PLACES = 200, MOST_HELD = 512 * KIB };

static void mix_sizes(struct spares *spares) {
    struct random random = {1};
    struct {
        unsigned char *block;
        int bytes;
    } places[PLACES] = {0};
    for (int step = 0; step < 5000; step++) {
        int at = step < 5000 - PLACES ? random_in(&random, 0, PLACES - 1) : step % PLACES;
        unsigned char *block = places[at].block;
        if (block) {
            EXPECT(block[0] == at && memcmp(block, block + 1, HEADER + places[at].bytes - 1) == 0);
            spares_give_back(spares, block, places[at].bytes);
            places[at].block = NULL;
        } else if (step < 5000 - PLACES) {
            places[at].bytes = random_in(&random, 0, LARGEST_SPARE >> random_in(&random, 0, 12));
            places[at].block = block = spares_take(spares, places[at].bytes);
            EXPECT(block && (uintptr_t)block % CACHE_LINE == 0);
            memset(block, at, HEADER + places[at].bytes);
        }
        EXPECT(spares->held <= MOST_HELD + LARGEST_SPARE + 2 * CACHE_LINE);
    }
}

static void make_way_for_a_new_size(struct spares *spares) {
    void *large[8], *small = spares_take(spares, 1000);
    for (int i = 0; i < COUNT_OF(large); i++) large[i] = spares_take(spares, LARGEST_SPARE);
    for (int i = 0; i < COUNT_OF(large); i++) spares_give_back(spares, large[i], LARGEST_SPARE);
    spares_give_back(spares, small, 1000);
    EXPECT(spares_take(spares, 1024) == small && spares->held == 0);
    spares_give_back(spares, small, 1024);
}

int main(void) {
    struct spares spares = {HEADER, .most_held = MOST_HELD};
    mix_sizes(&spares);
    spares_free(&spares);
    make_way_for_a_new_size(&spares);
    spares_free(&spares);
    return 0;
}
