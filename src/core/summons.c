#include "core/summons.h"

#include "transport/shm/region.h"

/* Where ranks share cores, one that does not poll may only be waiting for its turn. */
enum { STILL_NS = 20 * MICROSECOND, OVERSUBSCRIBED_STILL_NS = 4 * MILLISECOND };

static bool has_stood_still(struct activity *activity, int64_t now) {
    if (!atomic_load_explicit(&activity->is_polled, memory_order_relaxed))
        return now - atomic_load_explicit(&activity->unpolled_since, memory_order_relaxed) >=
               (wait_is_oversubscribed() ? OVERSUBSCRIBED_STILL_NS : STILL_NS);
    atomic_store_explicit(&activity->unpolled_since, now, memory_order_relaxed);
    atomic_store_explicit(&activity->is_polled, false, memory_order_relaxed);
    return false;
}

/* Whoever has armed the doorbell is woken by all that arrives. But the progress thread has one bit for all
 * VCIs, and then looks only at those that it has adopted. */
static bool will_be_woken(const struct vci *vci, peer_id peer, const struct activity *activity) {
    bool is_adopted = atomic_load_explicit(&activity->is_adopted, memory_order_relaxed);
    return doorbell_is_armed(peer_doorbell(peer), is_adopted ? vci->doorbell_bits : 1u << vci->index);
}

void summons_send(const struct vci *vci, peer_id peer, enum summons reason, int64_t now) {
    const struct segment *segment = node_has(&boot.node, peer) ? vci->shm.segment : segment_of(peer);
    if (!segment || peer == boot.process) return;
    struct activity *activity = &segment_mailbox(segment, peer)->activity;
    _Atomic int64_t *next = reason == SUMMONS_ON_GUESS ? &activity->next_guess : &activity->next_summons;
    int64_t due = atomic_load_explicit(next, memory_order_relaxed);
    if (now < due || will_be_woken(vci, peer, activity) || !has_stood_still(activity, now) ||
        !atomic_compare_exchange_strong(next, &due, now + SUMMONS_PERIOD_NS))
        return;
    LOG(LOG_VCI, "the progress thread of peer %u is summoned to VCI %d", peer, vci->index);
    atomic_fetch_or(&activity->summonses, reason);
    doorbell_summon(peer_doorbell(peer));
}

/* The rank that this one waits for may in turn be waiting for any other. */
void summons_look(struct vci *home, int64_t now) {
    if (!home->shm.segment) return;
    /* A wait for any of several requests has all the locks, and may be ended by a send in any VCI. */
    FOR_EACH_VCI (vci)
        if (vci == home || home->lock->is_with_all) vci->protocols->summon(vci, now);
    FOR_EACH_VCI (vci)
        for (peer_id peer = boot.node.first_peer; node_has(&boot.node, peer); peer++)
            if (atomic_load_explicit(&segment_mailbox(vci->shm.segment, peer)->activity.has_work,
                                     memory_order_relaxed))
                summons_send(vci, peer, SUMMONS_FOR_WORK, now);
}
