/* The buffering fallback, for programs that count on standard sends being buffered.
 *
 * Such a program is wrong, but runs elsewhere by luck. When it is stuck, each receiver fetches the data of
 * the RTS packets that it holds into memory of its own, which lets their senders go on. From then on it does
 * so whenever it has nothing better to do, within the limit on unexpected data. */
#include "p2p/match/unexpected.h"
#include "p2p/proto/protocols.h"

struct fetch {
    struct task task;
    struct unexpected *message;
    struct request *receive; /* NULL once the data is here */
    struct request *taker;   /* the program's receive, if it has come first */
    int error;               /* the sender has died */
    char data[];
};

static void deliver(struct fetch *fetch) {
    struct request *taker = fetch->taker;
    if (fetch->error) {
        transfer_set_state(&taker->transfer, TRANSFER_IDLE);
        request_complete(taker, fail(fetch->error, "rank %d has died during the message", taker->source));
        unexpected_free(fetch->message);
        return;
    }
    if (hooks.check && fetch->message->description.type_hash)
        hooks.check->compare(taker, fetch->message->description.type_hash);
    if (hooks.fallback_used) hooks.fallback_used();
    recv_store(taker, 0, fetch->message->description.total, fetch->data);
    unexpected_free(fetch->message);
    recv_finish(taker);
}

static bool finish_fetch(struct task *task) {
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
    fetch->error = fetch->receive->error;
    request_release(fetch->receive);
    fetch->receive = NULL;
    if (fetch->taker) deliver(fetch);
    return true;
}

void fallback_hand_over(struct fetch *fetch, struct request *taker) {
    fetch->taker = taker;
    if (!fetch->receive) deliver(fetch);
}

static bool start_fetch(struct unexpected *message) {
    static struct team no_teams[MOST_VCIS];
    struct team *no_team = &no_teams[message->peer->vci->index];
    no_team->vci = message->peer->vci;
    int64_t bytes = message->description.total;
    struct fetch *fetch = malloc(sizeof *fetch + bytes);
    struct request *receive =
        fetch ? transfer_create(&recv_class, BYTES(fetch->data, bytes), 0, 0, no_team) : NULL;
    if (!receive) {
        free(fetch);
        return false;
    }
    *fetch = (struct fetch){.task.run = finish_fetch, .message = message, .receive = receive};
    unexpected_note_fetch(message, fetch);
    request_activate(receive);
    task_await(&fetch->task, receive);
    receive->bytes = receive->transfer.total = bytes;
    receive->transfer.peer = message->peer;
    rendezvous_accept(receive, &message->description, message->data);
    return true;
}

static struct unexpected *oldest_fetchable(struct vci *vci) {
    return CONTAINER_OF(vci->fetchable.next, struct unexpected, fetchable);
}

bool fallback_continue(struct vci *vci) {
    return !list_is_empty(&vci->fetchable) && !vci->client.is_congested && start_fetch(oldest_fetchable(vci));
}

bool fallback_start(struct vci *vci) {
    LOG(LOG_PROTO, "VCI %d starts to buffer standard sends", vci->index);
    vci->is_fetching = true;
    if (list_is_empty(&vci->fetchable)) return true;
    while (vci->client.is_congested) unexpected_raise_limit(vci);
    return start_fetch(oldest_fetchable(vci));
}
