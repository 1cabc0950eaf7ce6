/* Which way large messages travel from each peer.
 *
 * The fastest depends on whether the two cores share a cache, which a virtual machine hides and may change at
 * any time. So the receiver measures: it gives each method a short trial, and keeps to the winner for a spell
 * that grows while the same one wins. A lasting change in the winner's own speed ends the spell early. */
#include "base/settings.h"
#include "p2p/engine.h"

enum {
    SIZE_CLASSES = 10, /* powers of two, from 64 KiB */
    /* A block is the run of messages that one measurement covers, after one that warms the caches. */
    BLOCK_BYTES = 4 * MIB,
    FEWEST_IN_BLOCK = 2,
    MOST_IN_BLOCK = 8,
    /* In blocks. */
    SHORTEST_SPELL = 16,
    LONGEST_SPELL = 256,
    ODD_BLOCKS_TO_END_SPELL = 3,
};

struct contest {
    float cost[METHODS]; /* nanoseconds for a byte */
    uint8_t method, winner, odd_blocks;
    int spell, spell_left; /* no blocks left means that trials are on */

    /* The present block. */
    int chosen, ended;
    int64_t bytes, nanoseconds;
};

struct method_record {
    int64_t last_end;
    struct contest contests[SIZE_CLASSES][METHODS];
};

static struct contest *contest_for(const struct peer *peer, int64_t bytes, int choices) {
    int size_class = 63 - __builtin_clzll((uint64_t)bytes / (64 * KIB) | 1);
    return &peer->methods->contests[min64(size_class, SIZE_CLASSES - 1)][choices - 1];
}

static void end_trial(struct contest *contest, float cost, int choices) {
    contest->cost[contest->method] = cost;
    if (++contest->method < choices) return;
    uint8_t best = 0;
    for (int method = 1; method < choices; method++)
        if (contest->cost[method] < contest->cost[best]) best = (uint8_t)method;
    contest->spell = best == contest->winner
                         ? (int)min64(max64(2 * contest->spell, SHORTEST_SPELL), LONGEST_SPELL)
                         : SHORTEST_SPELL;
    contest->spell_left = contest->spell;
    contest->method = contest->winner = best;
    contest->odd_blocks = 0;
}

static void continue_spell(struct contest *contest, float cost) {
    float expected = contest->cost[contest->winner];
    contest->odd_blocks = cost > expected * 1.3F || cost < expected / 1.3F ? contest->odd_blocks + 1 : 0;
    if (--contest->spell_left > 0 && contest->odd_blocks < ODD_BLOCKS_TO_END_SPELL) return;
    contest->spell_left = contest->method = 0;
}

/* A block ends only when none of its messages is in flight, since they share the time between them. */
static void end_block_if_due(struct contest *contest, int64_t bytes, int choices) {
    if (contest->ended < contest->chosen ||
        contest->chosen < min64(max64(BLOCK_BYTES / bytes, FEWEST_IN_BLOCK), MOST_IN_BLOCK))
        return;
    if (contest->bytes) {
        float cost = (float)contest->nanoseconds / (float)contest->bytes;
        if (contest->spell_left)
            continue_spell(contest, cost);
        else
            end_trial(contest, cost, choices);
    }
    contest->chosen = contest->ended = 0;
    contest->bytes = contest->nanoseconds = 0;
}

void method_choose(struct transfer *receive, int64_t bytes, int choices) {
    struct rendezvous *state = &receive->rendezvous;
    struct peer *peer = receive->peer;
    int64_t forced = setting_number(SETTING_LARGE_MESSAGES) - 1;
    state->method = forced >= 0 && forced < choices ? forced : METHOD_CACHED;
    if (forced >= 0 || choices == 1 || bytes < 16 * KIB) return;
    if (!peer->methods && !(peer->methods = calloc(1, sizeof *peer->methods))) return;
    struct contest *contest = state->contest = contest_for(peer, bytes, choices);
    end_block_if_due(contest, bytes, choices);
    contest->chosen++;
    state->method = contest->method;
}

void method_observe(struct transfer *receive, int64_t bytes) {
    struct rendezvous *state = &receive->rendezvous;
    struct contest *contest = state->contest;
    if (!contest) return;
    int64_t now = clock_now(), *last_end = &receive->peer->methods->last_end;
    bool warms_caches = contest->ended++ == 0 && contest->chosen == 1;
    if (!warms_caches && state->began) {
        contest->nanoseconds += now - max64(state->began, *last_end);
        contest->bytes += bytes;
    }
    *last_end = now;
}
