/* Starting and finishing, peers, and contexts. */
#include "p2p/engine.h"

struct engine engine;
const struct auditor *auditor;

int p2p_start(void) {
    match_init(&engine.posted);
    match_init(&engine.unexpected);
    list_init(&engine.tasks);
    list_init(&engine.blocked);
    list_init(&engine.offers);
    list_init(&engine.announced);
    list_init(&engine.fetchable);
    unexpected_setup();
    probe_prepare();
    return shm_start();
}

struct peer *peer_meet(peer_id id) {
    const struct segment *segment = segment_of(id);
    struct peer *peer = segment ? (struct peer *)segment->links[id - segment->job.first_peer] : NULL;
    if (peer) return peer;
    peer = (struct peer *)link_create(id, sizeof *peer);
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->blocked);
    /* Half a ring, but never so little that programs which count on some buffering get stuck. */
    peer->eager_limit = max64(2 * link_ordered_limit(&peer->link), 16 * KIB);
    peer->at_once_limit = auditor ? -1 : peer->eager_limit;
    return peer;
}

static void abandon(struct request *request) {
    transfer_forget_id(request);
    request_complete(request, MPI_SUCCESS);
}

/* The buffers of receives that are still posted may be gone by now, so those go first. */
void p2p_finish(void) {
    engine.is_relieving = false;
    while (!match_is_empty(&engine.posted))
        cancel_receive(CONTAINER_OF(engine.posted.order.next, struct request, transfer.posted.order));
    while (progress_sweep()) continue;
    while (!list_is_empty(&engine.announced)) {
        struct request *request = request_of_queued(engine.announced.next);
        list_remove(&request->transfer.queued);
        abandon(request);
    }
    while (progress_sweep()) continue;
    buffered_finish();
    unexpected_discard_all();
    match_destroy(&engine.posted);
    request_free_spares();
    for (const struct segment *segment = &own_segment; segment; segment = segment->next)
        for (int rank = 0; rank < segment->job.size; rank++)
            if (segment->links[rank]) free(((struct peer *)segment->links[rank])->methods);
    shm_finish();
}

int context_create(int count, uint64_t *first) {
    enum { COUNTER_BITS = 64 - PEER_BITS };
    static uint64_t next = CONTEXT_FIRST_CREATED;
    if ((next + count) >> COUNTER_BITS)
        return fail(MPI_ERR_OTHER, "one process can create at most 2^%d communicators", COUNTER_BITS);
    *first = (uint64_t)boot.self << COUNTER_BITS | next;
    next += count;
    return MPI_SUCCESS;
}

void team_retire(struct team *team) {
    unexpected_discard_team(team);
    if (team->send_buffer) buffered_forget(&team->send_buffer);
}
