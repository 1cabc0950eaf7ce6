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

/* As multiples of the winner's cost. Even a trial of an equal loses something, and a single bad measurement
 * must not bar a method for long. */
static const float LEAST_LOSS = 0.1F, MOST_LOSS = 3;
static const float WINNING_COST = 0.95F, PROMISING_COST = 0.8F;

static float clamp(float value, float least, float most) {
    return value < least ? least : value > most ? most : value;
}

void contest_inherit(struct contest *contest, const struct contest *neighbour) {
    for (int method = 0; method < neighbour->choices; method++) {
        contest->cost[method] = neighbour->cost[method];
        contest->waited[method] = neighbour->waited[method] / 2;
    }
    contest->method = contest->winner = neighbour->winner;
}

static bool has_earned_trial(const struct contest *contest, int method) {
    float ratio = contest->cost[method] / contest->cost[contest->winner];
    float length =
        (float)max64(contest->in_flight ? contest->block.left : contest->block.most_in_flight, TRIAL_BLOCK);
    float loss = clamp(ratio - 1, LEAST_LOSS, MOST_LOSS) * length + SWITCHING_LOSS;
    return ratio < PROMISING_COST ||
           (float)contest->waited[method] >= clamp(loss * WINS_PER_LOSS, 0, LONGEST_WAIT);
}

/* The winner's cost follows cheaper blocks more quickly, since a late sender or a busy core only ever adds to
 * one. A long block says more than a short one. The first blocks pay for page faults, so no trial follows
 * until the cost has stopped falling. */
static void judge_winner(struct contest *contest, float cost) {
    float *usual = &contest->cost[contest->winner];
    if (*usual == 0 || cost < *usual * PROMISING_COST) {
        *usual = cost;
        return;
    }
    float weight = cost < *usual || contest->block.left > 4 * WINNER_BLOCK ? 0.5F : 0.125F;
    *usual += (clamp(cost, 0, 3 * *usual) - *usual) * weight;
    for (int method = 0, longest = 0; method < contest->choices; method++) {
        if (method == contest->winner) continue;
        contest->waited[method] += contest->block.left;
        if (contest->waited[method] <= longest || !has_earned_trial(contest, method)) continue;
        longest = contest->waited[method];
        contest->method = (uint8_t)method;
    }
}

/* The former winner may only have had a bad moment, so it counts as an equal, and gets an early trial. */
static void judge_trial(struct contest *contest, float cost) {
    contest->cost[contest->method] = cost;
    contest->waited[contest->method] = 0;
    if (cost < contest->cost[contest->winner] * WINNING_COST) {
        contest->cost[contest->winner] = cost;
        contest->winner = contest->method;
    }
    contest->method = contest->winner;
}

/* Messages in flight together share the time between them, so a block ends with none, if that ever happens.
 */
static bool has_block_ended(const struct contest *contest, bool fits_in_cache) {
    int length = !fits_in_cache ? 1 : contest->method == contest->winner ? WINNER_BLOCK : TRIAL_BLOCK;
    return contest->block.entered &&
           contest->block.left >=
               (contest->in_flight ? WINDOWS_PER_BLOCK * contest->block.most_in_flight : length);
}

int contest_enter(struct contest *contest, bool fits_in_cache) {
    if (has_block_ended(contest, fits_in_cache)) {
        if (contest->block.bytes)
            (contest->method == contest->winner ? judge_winner : judge_trial)(
                contest, (float)contest->block.nanoseconds / (float)contest->block.bytes);
        memset(&contest->block, 0, sizeof contest->block);
    }
    contest->block.is_cold = contest->block.entered++ == 0 && fits_in_cache;
    contest->block.most_in_flight = (int)max64(contest->block.most_in_flight, ++contest->in_flight);
    return contest->method;
}

void contest_leave(struct contest *contest, int method, int64_t bytes, int64_t nanoseconds) {
    contest->in_flight--;
    contest->block.left++;
    if (contest->block.is_cold || nanoseconds <= 0 || method != contest->method) return;
    contest->block.bytes += bytes;
    contest->block.nanoseconds += nanoseconds;
}
