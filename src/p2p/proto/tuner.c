#include "p2p/proto/tuner.h"

enum {
    /* In messages. */
    TRIAL_BLOCK = 3,
    WINNER_BLOCK = 8,
    WINDOWS_PER_BLOCK = 8, /* where some are always in flight */
    SWITCHING_LOSS = 4,    /* while the caches settle */
    WINS_PER_LOSS = 100,
    LONGEST_WAIT = 4096,
};

/* A protocol's first use takes page faults worth about a millisecond, which a short run never wins back. */
enum { FIRST_TRIAL_NS = 10 * MILLISECOND };

/* As multiples of the winner's cost. Even a trial of an equal loses something, and a single bad measurement
 * must not bar a protocol for long. */
static const float LEAST_LOSS = 0.1F, MOST_LOSS = 3;
static const float WINNING_COST = 0.95F, PROMISING_COST = 0.8F;

static float clamp(float value, float least, float most) {
    return value < least ? least : value > most ? most : value;
}

void tuner_inherit(struct tuner *tuner, const struct tuner *neighbour) {
    for (int protocol = 0; protocol < neighbour->choices; protocol++) {
        tuner->cost[protocol] = neighbour->cost[protocol];
        tuner->waited[protocol] = neighbour->waited[protocol] / 2;
    }
    tuner->protocol = tuner->winner = neighbour->winner;
}

static bool has_earned_trial(const struct tuner *tuner, int protocol) {
    if (tuner->cost[protocol] == 0) return tuner->nanoseconds >= FIRST_TRIAL_NS;
    float ratio = tuner->cost[protocol] / tuner->cost[tuner->winner];
    float length =
        (float)max64(tuner->in_flight ? tuner->block.left : tuner->block.most_in_flight, TRIAL_BLOCK);
    float loss = clamp(ratio - 1, LEAST_LOSS, MOST_LOSS) * length + SWITCHING_LOSS;
    return ratio < PROMISING_COST ||
           (float)tuner->waited[protocol] >= clamp(loss * WINS_PER_LOSS, 0, LONGEST_WAIT);
}

/* The winner's cost follows cheaper blocks more quickly, since a late sender or a busy core only ever adds to
 * one. A long block says more than a short one. The first blocks pay for page faults, so no trial follows
 * until the cost has stopped falling. */
static void record_winner(struct tuner *tuner, float cost) {
    float *usual = &tuner->cost[tuner->winner];
    if (*usual == 0 || cost < *usual * PROMISING_COST) {
        *usual = cost;
        return;
    }
    float weight = cost < *usual || tuner->block.left > 4 * WINNER_BLOCK ? 0.5F : 0.125F;
    *usual += (clamp(cost, 0, 3 * *usual) - *usual) * weight;
    for (int protocol = 0, longest = 0; protocol < tuner->choices; protocol++) {
        if (protocol == tuner->winner) continue;
        tuner->waited[protocol] += tuner->block.left;
        if (tuner->waited[protocol] <= longest || !has_earned_trial(tuner, protocol)) continue;
        longest = tuner->waited[protocol];
        tuner->protocol = (uint8_t)protocol;
    }
}

/* The former winner may only have had a bad moment, so it counts as an equal, and gets an early trial. */
static void record_trial(struct tuner *tuner, float cost) {
    tuner->cost[tuner->protocol] = cost;
    tuner->waited[tuner->protocol] = 0;
    if (cost < tuner->cost[tuner->winner] * WINNING_COST) {
        tuner->cost[tuner->winner] = cost;
        tuner->winner = tuner->protocol;
    }
    tuner->protocol = tuner->winner;
}

/* Messages in flight together share the time between them, so a block ends with none, if that ever happens.
 */
static bool has_block_ended(const struct tuner *tuner, bool fits_in_cache) {
    int length = !fits_in_cache ? 1 : tuner->protocol == tuner->winner ? WINNER_BLOCK : TRIAL_BLOCK;
    return tuner->block.entered &&
           tuner->block.left >= (tuner->in_flight ? WINDOWS_PER_BLOCK * tuner->block.most_in_flight : length);
}

int tuner_enter(struct tuner *tuner, bool fits_in_cache) {
    if (has_block_ended(tuner, fits_in_cache)) {
        if (tuner->block.bytes)
            (tuner->protocol == tuner->winner ? record_winner : record_trial)(
                tuner, (float)tuner->block.nanoseconds / (float)tuner->block.bytes);
        memset(&tuner->block, 0, sizeof tuner->block);
    }
    tuner->block.is_cold = tuner->block.entered++ == 0 && fits_in_cache;
    tuner->block.most_in_flight = (int)max64(tuner->block.most_in_flight, ++tuner->in_flight);
    return tuner->protocol;
}

void tuner_leave(struct tuner *tuner, int protocol, int64_t bytes, int64_t nanoseconds) {
    tuner->in_flight--;
    tuner->block.left++;
    if (tuner->block.is_cold || nanoseconds <= 0 || protocol != tuner->protocol) return;
    tuner->block.bytes += bytes;
    tuner->block.nanoseconds += nanoseconds;
    tuner->nanoseconds += nanoseconds;
}
