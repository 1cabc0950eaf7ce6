/* Which way large messages travel from each peer.
 *
 * The fastest depends on the message's size, and on whether the two cores share a cache, which a virtual
 * machine hides and may change at any time. So the receiver measures, in a tuner for each size.
 *
 * That works only while the two processes have nothing else to do. In an exchange, or where processes share
 * cores, a message would be charged for all that it waits behind. There the ordinary stores are used, which
 * take the least processor time. But on a large node many senders would then queue for one small inbox, so
 * there the receiver of several messages takes each by a single copy. */
#include "base/settings.h"
#include "p2p/proto/protocols.h"
#include "p2p/proto/tuner.h"

enum { SIZE_CLASSES = 10 /* powers of two, from 64 KiB */, SMALLEST_MEASURED = 16 * KIB, LARGE_NODE = 17 };

_Static_assert((int)TUNED_PROTOCOLS <= TUNER_MOST_CHOICES, "every protocol has a place in the tuner");

struct tuners {
    int64_t last_end;
    struct tuner by_size[TUNED_PROTOCOLS - 1][SIZE_CLASSES]; /* by the number of choices, from two */
};

static struct tuner *tuner_for(struct tuners *record, int64_t bytes, int choices) {
    int size_class = (int)min64(63 - __builtin_clzll((uint64_t)bytes / (64 * KIB) | 1), SIZE_CLASSES - 1);
    struct tuner *tuner = &record->by_size[choices - 2][size_class];
    if (tuner->choices) return tuner;
    tuner->choices = (uint8_t)choices;
    if (size_class > 0 && tuner[-1].choices)
        tuner_inherit(tuner, tuner - 1);
    else if (size_class + 1 < SIZE_CLASSES && tuner[1].choices)
        tuner_inherit(tuner, tuner + 1);
    return tuner;
}

static bool has_processes_to_itself(const struct vci *vci) {
    return !vci_is_sending(vci) && !wait_is_oversubscribed();
}

/* Whether this process is sending too, or expects a large message from another peer. */
static bool is_one_of_several(const struct transfer *receive) {
    const struct vci *vci = receive->peer->vci;
    return vci_is_sending(vci) || (vci->transfers.count > 0 && vci->last_large_source != receive->peer);
}

void protocol_choose(struct transfer *receive, int64_t bytes, int choices) {
    struct rendezvous *state = &receive->rendezvous;
    struct peer *peer = receive->peer;
    int64_t forced = setting_number(SETTING_LARGE_MESSAGES) - 1;
    state->protocol = forced >= 0 && forced < choices ? forced : PROTOCOL_COPY;
    if (forced >= 0 || choices == 1 || bytes < SMALLEST_MEASURED) return;
    bool is_crowded = boot.node.size >= LARGE_NODE && is_one_of_several(receive);
    peer->vci->last_large_source = peer;
    if (is_crowded && choices > PROTOCOL_SINGLE_COPY) {
        state->protocol = PROTOCOL_SINGLE_COPY;
        return;
    }
    if (!has_processes_to_itself(peer->vci)) return;
    if (!peer->tuners && !(peer->tuners = calloc(1, sizeof *peer->tuners))) return;
    state->tuner = tuner_for(peer->tuners, bytes, choices);
    state->protocol = (uint8_t)tuner_enter(state->tuner, bytes < BEYOND_ALL_CACHES);
}

/* A single copy leaves each program's buffer in the other core's cache. Taking it back costs at least as much
 * again, but is paid when the program next writes there, which no clock here sees. */
static int hidden_cost_factor(const struct rendezvous *state, int64_t bytes) {
    bool stays_cached = bytes < BEYOND_ALL_CACHES / max64(state->tuner->block.most_in_flight, 1);
    return state->protocol == PROTOCOL_SINGLE_COPY && stays_cached ? 2 : 1;
}

void protocol_observe(struct transfer *receive, int64_t bytes) {
    const struct rendezvous *state = &receive->rendezvous;
    if (!state->tuner) return;
    int64_t now = clock_now(), *last_end = &receive->peer->tuners->last_end;
    int64_t taken = state->began ? now - max64(state->began, *last_end) : 0;
    tuner_leave(state->tuner, state->protocol, bytes, taken * hidden_cost_factor(state, bytes));
    *last_end = now;
}
