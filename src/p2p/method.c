/* Which way large messages travel from each peer.
 *
 * The fastest depends on the message's size, and on whether the two cores share a cache, which a virtual
 * machine hides and may change at any time. So the receiver measures, in a contest for each size.
 *
 * A message that comes alone is judged by how long it takes. One that is part of an exchange would be charged
 * for all the others that it waits behind, and the method that jumps the queue would always win. So there the
 * measure is the processor time that it uses. Those have contests of their own, in which streaming has no
 * part: it uses the most. */
#include "base/settings.h"
#include "p2p/contest.h"
#include "p2p/engine.h"

enum { SIZE_CLASSES = 10 /* powers of two, from 64 KiB */, SMALLEST_MEASURED = 16 * KIB };

_Static_assert((int)METHODS <= MOST_CONTESTANTS, "every method has a place in a contest");

struct method_record {
    int64_t last_end;
    struct contest lone[METHODS - 1][SIZE_CLASSES]; /* by the number of choices, from two */
    struct contest exchanged[SIZE_CLASSES];
};

static struct contest *contest_for(struct contest by_size[SIZE_CLASSES], int64_t bytes, int choices) {
    int size_class = (int)min64(63 - __builtin_clzll((uint64_t)bytes / (64 * KIB) | 1), SIZE_CLASSES - 1);
    struct contest *contest = &by_size[size_class];
    if (contest->choices) return contest;
    contest->choices = (uint8_t)choices;
    if (size_class > 0 && contest[-1].choices)
        contest_inherit(contest, contest - 1);
    else if (size_class + 1 < SIZE_CLASSES && contest[1].choices)
        contest_inherit(contest, contest + 1);
    return contest;
}

void method_choose(struct transfer *receive, int64_t bytes, int choices) {
    struct rendezvous *state = &receive->rendezvous;
    struct peer *peer = receive->peer;
    int64_t forced = setting_number(SETTING_LARGE_MESSAGES) - 1;
    state->method = forced >= 0 && forced < choices ? forced : METHOD_CACHED;
    if (forced >= 0 || choices == 1 || bytes < SMALLEST_MEASURED) return;
    if (!peer->methods && !(peer->methods = calloc(1, sizeof *peer->methods))) return;
    state->contest = state->is_exchanged ? contest_for(peer->methods->exchanged, bytes, 2)
                                         : contest_for(peer->methods->lone[choices - 2], bytes, choices);
    int contestant = contest_enter(state->contest, bytes < BEYOND_ALL_CACHES);
    state->method = (uint8_t)(state->is_exchanged && contestant ? METHOD_DIRECT : contestant);
}

static int contestant_of(const struct rendezvous *state) {
    return state->is_exchanged ? state->method == METHOD_DIRECT : state->method;
}

/* The sender has spent about as long on putting the piece in. */
void method_observe_piece(struct transfer *receive, int64_t bytes, int64_t began) {
    struct rendezvous *state = &receive->rendezvous;
    contest_leave(state->contest, contestant_of(state), bytes, 2 * (clock_now() - began));
    state->contest = NULL;
}

void method_observe(struct transfer *receive, int64_t bytes) {
    const struct rendezvous *state = &receive->rendezvous;
    if (!state->contest) return;
    int64_t now = clock_now(), *last_end = &receive->peer->methods->last_end;
    contest_leave(state->contest, contestant_of(state), bytes,
                  state->began ? now - max64(state->began, *last_end) : 0);
    *last_end = now;
}
