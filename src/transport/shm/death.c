/* Outliving a process that is killed at any instruction.
 *
 * A cell appears at once or not at all, so a ring only ends early. Swap buffers that die with their holder
 * are not missed, since nobody waits for one. The danger is a hole: a cell of an inbox that is claimed and
 * never published, behind which all other writers' cells wait. So before it claims a cell, a writer shows
 * which one it is after, and records where that cell starts. The reader steps over an unpublished cell that
 * no living writer is after, to the start of the next. Nobody holds a lock or waits for a slow writer's
 * claim. */
#include "transport/deaths.h"
#include "transport/shm/parts.h"

static uint64_t intent_word(peer_id reader, uint32_t cell) { return (uint64_t)reader << 32 | cell; }

/* All who compete for a cell record the same. One that has fallen a lap behind must change nothing. */
static void record_start(struct mailbox *reader, struct position at) {
    _Atomic uint64_t *start = &reader->starts[at.cell % MOST_INBOX_CELLS];
    uint64_t old = atomic_load(start);
    if (count_is_before(position_of(old).cell, at.cell))
        atomic_compare_exchange_strong(start, &old, position_word(at));
}

bool shm_claim_openly(struct endpoint *endpoint, uint32_t lines, struct slot *slot) {
    struct shm *shm = shm_of(endpoint);
    struct queue_end *inbox = &shm_state(endpoint)->inbox;
    while (!endpoint_is_dead(endpoint)) {
        uint64_t word = atomic_load(&inbox->queue->claimed);
        struct position at = position_of(word), after = queue_after(inbox, at, lines);
        if (!queue_reaches_now(inbox, after)) {
            if (word == atomic_load(&inbox->queue->claimed)) break;
            continue;
        }
        record_start(shm_state(endpoint)->mailbox, at);
        atomic_store(&shm->mailbox->intent, intent_word(endpoint->peer, at.cell));
        if (atomic_compare_exchange_strong(&inbox->queue->claimed, &word, position_word(after))) {
            queue_slot(inbox, after, lines, slot);
            return true;
        }
    }
    atomic_store(&shm->mailbox->intent, 0);
    return false;
}

static bool has_living_writer(uint32_t cell) {
    for (const struct segment *segment = &own_segment; segment; segment = segment->next)
        for (peer_id peer = segment->node.first_peer; node_has(&segment->node, peer); peer++)
            if (atomic_load(&segment_mailbox(segment, peer)->intent) == intent_word(boot.process, cell) &&
                !map_process(job_map(segment->node.control), peer)->is_dead)
                return true;
    return false;
}

/* A writer changes its intent only after it has published, hence the second look at the cell. */
static bool skip_hole(struct shm *shm) {
    struct queue_end *inbox = &shm->inbox;
    struct position claimed = position_of(atomic_load(&inbox->queue->claimed));
    uint32_t cell = inbox->at.cell;
    if (claimed.cell == cell || queue_peek(inbox) || has_living_writer(cell) || queue_peek(inbox))
        return false;
    inbox->at = claimed.cell == cell + 1
                    ? claimed
                    : position_of(atomic_load(&shm->mailbox->starts[(cell + 1) % MOST_INBOX_CELLS]));
    shm_return_room(shm, inbox);
    return true;
}

/* Returns false while the peer's ring has cells left. */
static bool forget(struct shm *shm, peer_id peer) {
    struct endpoint *endpoint =
        node_has(&boot.node, peer) ? shm->endpoints[peer - boot.node.first_peer] : NULL;
    if (!endpoint) return true;
    if (endpoint->from != &shm->inbox && queue_peek(endpoint->from)) return false;
    rings_withdraw(endpoint);
    return true;
}

bool shm_forget_dead(struct shm *shm) {
    struct shm_deaths *deaths = &shm->deaths;
    if (deaths->forgotten == deaths->noticed) {
        deaths->noticed = deaths_count();
        if (deaths->forgotten == deaths->noticed) return false;
        deaths->horizon = position_of(atomic_load(&shm->inbox.queue->claimed)).cell;
    }
    bool progressed = false;
    while (count_is_before(shm->inbox.at.cell, deaths->horizon)) {
        if (!skip_hole(shm)) return progressed;
        progressed = true;
    }
    for (; deaths->forgotten < deaths->noticed && forget(shm, death_at(deaths->forgotten));
         deaths->forgotten++)
        progressed = true;
    return progressed;
}
