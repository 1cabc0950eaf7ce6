// Blocks of random sizes never overlap, are used again, and what is kept stays within its limit.
#include "base/free_list.h"
#include "support/expect.h"
#include "support/random.h"

enum { HEADER = 100, PLACES = 200, MOST_HELD = 512 * KIB };

static void mix_sizes(struct free_list *free_list) {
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
            free_list_give_back(free_list, block, places[at].bytes);
            places[at].block = NULL;
        } else if (step < 5000 - PLACES) {
            places[at].bytes = random_in(&random, 0, FREE_LIST_LARGEST >> random_in(&random, 0, 12));
            places[at].block = block = free_list_take(free_list, places[at].bytes);
            EXPECT(block && (uintptr_t)block % CACHE_LINE == 0);
            memset(block, at, HEADER + places[at].bytes);
        }
        EXPECT(free_list->held <= MOST_HELD + FREE_LIST_LARGEST + 2 * CACHE_LINE);
    }
}

static void make_way_for_a_new_size(struct free_list *free_list) {
    void *large[8], *small = free_list_take(free_list, 1000);
    for (int i = 0; i < COUNT_OF(large); i++) large[i] = free_list_take(free_list, FREE_LIST_LARGEST);
    for (int i = 0; i < COUNT_OF(large); i++) free_list_give_back(free_list, large[i], FREE_LIST_LARGEST);
    free_list_give_back(free_list, small, 1000);
    EXPECT(free_list_take(free_list, 1024) == small && free_list->held == 0);
    free_list_give_back(free_list, small, 1024);
}

int main(void) {
    struct free_list free_list = {HEADER, .most_held = MOST_HELD};
    mix_sizes(&free_list);
    free_list_free(&free_list);
    make_way_for_a_new_size(&free_list);
    free_list_free(&free_list);
    return 0;
}
