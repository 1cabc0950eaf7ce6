/* What could not be sent for lack of room. Each peer has its own queues, so a slow one holds up no other. */
#include "p2p/engine.h"

/* A control packet that waits in a backlog is the `state` of a request of this class. */
struct note {
    enum packet_kind kind;
    struct control control;
};

static void destroy_note(struct request *request) {
    engine.queued_notes--;
    free(request->state);
}

static const struct request_class note_class = {.destroy = destroy_note};

void backlog_queue(struct peer *peer, struct list *queue, struct request *request) {
    if (list_is_empty(&peer->blocked)) list_append(&engine.blocked, &peer->blocked);
    list_append(queue, &request->transfer.queued);
    /* A thread that sleeps now must take over when room comes, should this one leave MPI. */
    wait_wake_threads();
}

static bool try_control(struct peer *peer, enum packet_kind kind, const struct control *control) {
    struct slot slot;
    if (!link_claim(&peer->link, 0, &slot)) return false;
    ((struct packet *)slot.cell)->control = *control;
    link_send(&peer->link, &slot, kind);
    return true;
}

void backlog_send_control(struct peer *peer, enum packet_kind kind, const struct control *control) {
    if (list_is_empty(&peer->backlog) && try_control(peer, kind, control)) return;
    struct note *note = malloc(sizeof *note);
    struct request *request = note ? request_allocate(&note_class, NULL) : NULL;
    if (!request) boot_abort(EXIT_FAILURE, "no memory is left to answer another rank");
    *note = (struct note){kind, *control};
    request->state = note;
    engine.queued_notes++;
    request->transfer.step = STEP_NOTE;
    backlog_queue(peer, &peer->backlog, request);
}

static bool push_backlog(struct peer *peer) {
    bool progressed = false;
    for (; !list_is_empty(&peer->backlog); progressed = true) {
        struct request *request = request_of_queued(peer->backlog.next);
        if (request->transfer.step != STEP_NOTE) {
            int64_t moved = request->transfer.moved;
            if (!send_push(request)) return progressed || request->transfer.moved != moved;
            continue;
        }
        const struct note *note = request->state;
        if (!try_control(peer, note->kind, &note->control)) break;
        list_remove(&request->transfer.queued);
        request_release(request);
    }
    return progressed;
}

/* A stream gets one piece in each turn, so that two processes that exchange data both keep reading. */
bool backlog_push(void) {
    bool progressed = false;
    for (struct list *link = engine.blocked.next, *next; link != &engine.blocked; link = next) {
        struct peer *peer = CONTAINER_OF(link, struct peer, blocked);
        progressed |= push_backlog(peer);
        if (!list_is_empty(&peer->streams))
            progressed |= rendezvous_push(request_of_queued(peer->streams.next));
        next = link->next;
        if (list_is_empty(&peer->backlog) && list_is_empty(&peer->streams)) {
            list_remove(link);
            list_init(link);
        }
    }
    return progressed;
}
