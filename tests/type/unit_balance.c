/* However a layout grows, it stays shallow, and each step adds few nodes. */
#include "support/expect.h"
#include "support/random.h"
#include "type/layout.h"

enum { STEPS = 30000 };

/* Those that the previous layout, which is still held, does not share. */
static int64_t new_nodes(const struct node *node) {
    if (!node || node->references > 1) return 0;
    int64_t count = 1 + new_nodes(node->body.node);
    for (int64_t i = 0; node->nodes && i < node->count; i++) count += new_nodes(node->nodes[i]);
    return count;
}

/* Each step adds a run, before the rest with so many chances in two. Now and then it repeats the whole. */
static void grow(int chances, int steps_between_loops) {
    struct random random = {chances};
    struct layout layout = {0, 1, NULL};
    int64_t nodes = 0;
    for (int step = 1; step <= STEPS; step++) {
        struct layout previous = layout, run = {-7 * (int64_t)step, random_in(&random, 1, 3), NULL};
        bool before = random_in(&random, 0, 1) < chances;
        struct sequence sequence = {0};
        if (before) sequence_add(&sequence, run);
        sequence_add(&sequence,
                     layout_repeat(layout_share(layout), step % steps_between_loops ? 1 : 2, step));
        if (!before) sequence_add(&sequence, run);
        layout = sequence_finish(&sequence);
        EXPECT_EQ(layout.size, previous.size * (step % steps_between_loops ? 1 : 2) + run.size);
        EXPECT(!layout.node || layout.node->depth <= 2 * (63 - __builtin_clzll((uint64_t)layout.size)) + 10);
        nodes += new_nodes(layout.node);
        layout_release(previous);
    }
    EXPECT(nodes <= 10 * STEPS);
    layout_release(layout);
}

int main(void) {
    for (int chances = 0; chances <= 2; chances++) {
        grow(chances, STEPS + 1);
        grow(chances, STEPS / 40);
    }
}
