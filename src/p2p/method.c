/* Which way large messages travel from each peer.
 *
 * The fastest depends on whether the two cores share a cache, which a virtual machine hides and may change at
 * any time. So the receiver measures. It keeps to one method for a spell, then gives each of the others a
 * short trial; the spell grows while the same one wins. A lasting rise in the winner's own cost ends a spell
 * early. */
#include "base/settings.h"
#include "p2p/engine.h"

enum {
    SIZE_CLASSES = 10, /* powers of two, from 64 KiB */
    /* A block is the run of messages that one measurement covers. Its first only warms the caches. */
    TRIAL_BLOCK = 3,
    SPELL_BLOCK = 8,
    /* When many come at once, those past this many bytes and SPELL_BLOCK messages are no part of a trial. */
    LONGEST_TRIAL = 16 * MIB,
    /* In messages. A trial of a poor method may cost as much as ten of them. */
    FIRST_SPELL = 256, /* or fewer, if they add up to FIRST_SPELL_BYTES */
    FIRST_SPELL_BYTES = 1024 * MIB,
    SHORTEST_SPELL = 512,
    LONGEST_SPELL = 4096,
    SLOW_BLOCKS_TO_END_SPELL = 4,
};

struct contest {
    float cost[METHODS];    /* nanoseconds for a byte */
    uint8_t method, winner; /* they differ during a trial */
    uint8_t slow_blocks;
    bool is_huge; /* its messages fit in no cache, so that one is trial enough */
    int spell, spell_used;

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

/* A challenger must win clearly, since its trial was short. */
static void name_winner(struct contest *contest, int choices) {
    uint8_t best = contest->winner;
    contest->cost[best] *= 0.95F;
    for (int method = 0; method < choices; method++)
        if (contest->cost[method] < contest->cost[best]) best = (uint8_t)method;
    contest->spell = best == contest->winner
                         ? (int)min64(max64(2 * contest->spell, SHORTEST_SPELL), LONGEST_SPELL)
                         : SHORTEST_SPELL;
    contest->method = contest->winner = best;
    contest->spell_used = contest->slow_blocks = 0;
}

/* Returns whether the spell goes on. The winner's cost follows the cheaper blocks quickly, since a late
 * sender or a busy core only ever adds to one. */
static bool continue_spell(struct contest *contest, float cost) {
    float *usual = &contest->cost[contest->winner];
    contest->slow_blocks = *usual > 0 && cost > *usual * 1.3F ? contest->slow_blocks + 1 : 0;
    contest->spell_used += contest->chosen;
    if (*usual == 0 || contest->slow_blocks == SLOW_BLOCKS_TO_END_SPELL)
        *usual = cost;
    else if (!contest->slow_blocks)
        *usual += (cost - *usual) / (cost < *usual ? 2.0F : 8.0F);
    return contest->spell_used < contest->spell && contest->slow_blocks < SLOW_BLOCKS_TO_END_SPELL;
}

static void end_block(struct contest *contest, int choices) {
    float cost = (float)contest->nanoseconds / (float)contest->bytes;
    if (contest->method != contest->winner)
        contest->cost[contest->method] = cost;
    else if (continue_spell(contest, cost))
        return;
    contest->method = (uint8_t)((contest->method + 1) % choices);
    if (contest->method == contest->winner) name_winner(contest, choices);
}

/* A block ends only when none of its messages is in flight, since they share the time between them. */
static void end_block_if_due(struct contest *contest, int choices) {
    int length = contest->method == contest->winner ? SPELL_BLOCK : contest->is_huge ? 1 : TRIAL_BLOCK;
    if (contest->ended < contest->chosen || contest->chosen < length) return;
    if (contest->bytes) end_block(contest, choices);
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
    if (!contest->spell) contest->spell = (int)min64(FIRST_SPELL_BYTES / bytes + 1, FIRST_SPELL);
    contest->is_huge = bytes >= BEYOND_ALL_CACHES;
    end_block_if_due(contest, choices);
    bool has_enough = contest->chosen >= SPELL_BLOCK && bytes >= LONGEST_TRIAL / contest->chosen;
    contest->chosen++;
    state->method = has_enough ? contest->winner : contest->method;
}

void method_observe(struct transfer *receive, int64_t bytes) {
    struct rendezvous *state = &receive->rendezvous;
    struct contest *contest = state->contest;
    if (!contest) return;
    int64_t now = clock_now(), *last_end = &receive->peer->methods->last_end;
    bool warms_caches = contest->ended++ == 0 && contest->chosen == 1 && !contest->is_huge;
    if (!warms_caches && state->began && state->method == contest->method) {
        contest->nanoseconds += now - max64(state->began, *last_end);
        contest->bytes += bytes;
    }
    *last_end = now;
}
