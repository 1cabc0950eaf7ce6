// Tables and sets of ranges hold what a plain array does, through any order of changes.
#include "base/ranges.h"
#include "base/table.h"
#include "support/expect.h"
#include "support/random.h"

enum { KEYS = 300 };

static void table_follows_model(struct random *random, uint64_t spacing) {
    static char items[KEYS + 1];
    void *model[KEYS + 1] = {0};
    struct table table = {0};
    for (int step = 0; step < 20000; step++) {
        int key = random_in(random, 1, KEYS), other = random_in(random, 1, KEYS);
        if (random_in(random, 0, 9) < (step / 2000 % 2 ? 2 : 8)) {
            EXPECT(table_add(&table, key * spacing, model[key] = &items[key]));
        } else {
            EXPECT(table_remove(&table, key * spacing) == model[key]);
            model[key] = NULL;
        }
        EXPECT(table_find(&table, other * spacing) == model[other]);
    }
    for (int key = 1; key <= KEYS; key++) EXPECT(table_add(&table, key * spacing, &items[key]));
    char *item;
    for (uint32_t i = 0; (item = table_next(&table, &i));)
        if ((item - items) % 3 && table_remove(&table, (item - items) * spacing)) i--;
    EXPECT_EQ(table.count, KEYS / 3);
    table_clear(&table);
}

static void ranges_follow_model(struct random *random) {
    bool model[KEYS + 2] = {0};
    struct ranges ranges = {0};
    for (int step = 0; step < 3 * KEYS; step++) {
        int number = random_in(random, 1, KEYS);
        EXPECT(model[number] = ranges_add(&ranges, number));
        for (int other = 0; other < COUNT_OF(model); other++)
            EXPECT_EQ(ranges_contain(&ranges, other), model[other]);
    }
    ranges_clear(&ranges);
}

int main(void) {
    struct random random = {1};
    for (int shift = 0; shift < 50; shift += 7) table_follows_model(&random, UINT64_C(1) << shift);
    ranges_follow_model(&random);
    return 0;
}
