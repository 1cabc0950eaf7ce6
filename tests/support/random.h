/* Repeatable random numbers (SplitMix64). Ranks that use one seed draw the same sequence. */
#pragma once

#include <stdint.h>

struct random {
    uint64_t state;
};

static inline uint64_t random_bits(struct random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* From `least` to `most`, both included. */
static inline int random_in(struct random *random, int least, int most) {
    return (int)(least + (int64_t)(random_bits(random) % (uint64_t)((int64_t)most - least + 1)));
}
