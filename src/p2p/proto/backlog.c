/* What could not be sent for lack of room. Each peer has its own queues, so a slow one holds up no other. */
#include "core/summons.h"
#include "p2p/proto/protocols.h"

/* A control packet that waits in a backlog is the `state` of a request of this class. */
struct queued_control {
    enum packet_kind kind;
    struct control control;
};

static void destroy_control(struct request *request) {
    request->vci->queued_controls--;
    free(request->state);
}

static const struct request_class control_class = {.destroy = destroy_control};

void backlog_queue(struct peer *peer, struct list *queue, struct request *request) {
    if (list_is_empty(&peer->blocked)) list_append(&peer->vci->blocked, &peer->blocked);
    list_append(queue, &request->transfer.queued);
    summons_show_work(peer->vci);
    /* A thread that sleeps now must take over when room comes, should this one leave MPI. */
    vci_notify(peer->vci);
}

static bool try_control(struct peer *peer, enum packet_kind kind, const struct control *control) {
    struct slot slot;
    if (!endpoint_reserve_plain(&peer->endpoint, 0, &slot)) return false;
    ((struct packet *)slot.cell)->control = *control;
    endpoint_commit(&peer->endpoint, &slot, kind);
    return true;
}

void backlog_send_control(struct peer *peer, enum packet_kind kind, const struct control *control) {
    if (list_is_empty(&peer->backlog) && try_control(peer, kind, control)) return;
    struct queued_control *queued = malloc(sizeof *queued);
    struct request *request = queued ? request_allocate(peer->vci, &control_class, NULL) : NULL;
    if (!request) boot_abort(EXIT_FAILURE, "no memory is left to answer another rank");
    *queued = (struct queued_control){kind, *control};
    request->state = queued;
    peer->vci->queued_controls++;
    request->transfer.state = TRANSFER_CONTROL;
    backlog_queue(peer, &peer->backlog, request);
}

static bool push_backlog(struct peer *peer) {
    bool progressed = false;
    for (; !list_is_empty(&peer->backlog); progressed = true) {
        struct request *request = request_of_queued(peer->backlog.next);
        if (request->transfer.state != TRANSFER_CONTROL) {
            int64_t moved = request->transfer.moved;
            if (!send_push(request)) return progressed || request->transfer.moved != moved;
            continue;
        }
        const struct queued_control *queued = request->state;
        if (!try_control(peer, queued->kind, &queued->control)) break;
        list_remove(&request->transfer.queued);
        request_release(request);
    }
    return progressed;
}

/* A stream gets one piece in each turn, so that two processes that exchange data both keep reading. */
bool backlog_push(struct vci *vci) {
    bool progressed = false;
    for (struct list *link = vci->blocked.next, *next; link != &vci->blocked; link = next) {
        struct peer *peer = CONTAINER_OF(link, struct peer, blocked);
        progressed |= push_backlog(peer);
        if (!list_is_empty(&peer->streams))
            progressed |= pipeline_push(request_of_queued(peer->streams.next));
        next = link->next;
        if (list_is_empty(&peer->backlog) && list_is_empty(&peer->streams)) {
            list_remove(link);
            list_init(link);
            summons_show_work(vci);
        }
    }
    return progressed;
}

/* Each look takes only the oldest few, so that its time does not grow with the number of requests. The rest
 * may be for any rank on the node. */
void backlog_summon(struct vci *vci, int64_t now) {
    enum { MOST_GUESSES = 32 };
    int guesses = 0;
    for (struct list *link = vci->rts_sent.next; link != &vci->rts_sent && guesses++ < MOST_GUESSES;
         link = link->next)
        summons_send(vci, request_of_queued(link)->transfer.peer->endpoint.peer, SUMMONS_ON_GUESS, now);
    for (peer_id peer = boot.node.first_peer; guesses > MOST_GUESSES && node_has(&boot.node, peer); peer++)
        if (peer_find(vci, peer)) summons_send(vci, peer, SUMMONS_ON_GUESS, now);
    for (struct list *link = vci->blocked.next; link != &vci->blocked; link = link->next)
        summons_send(vci, CONTAINER_OF(link, struct peer, blocked)->endpoint.peer,
                     vci->cancels ? SUMMONS_FOR_ANSWER : SUMMONS_ON_GUESS, now);
    const struct request *request;
    for (uint32_t i = 0; vci->cancels && (request = table_next(&vci->transfers, &i));)
        if (request->being_cancelled)
            summons_send(vci, request->transfer.peer->endpoint.peer, SUMMONS_FOR_ANSWER, now);
}
