#include "p2p/failure.h"

#include "p2p/match/unexpected.h"
#include "p2p/proto/protocols.h"

/* A partitioned receive awaits its greeting from a source beyond the ranks. */
static int error_for(const struct transfer *transfer) {
    return hooks.fault->error_for(transfer->team, transfer->rank % ALL_PEERS, transfer->tag);
}

/* For a wait that ends with its call, and so cannot stay pending. */
static int make_final(int error) {
    return error == MPIX_ERR_PROC_FAILED_PENDING ? fail(MPIX_ERR_PROC_FAILED, "%s", error_detail(error))
                                                 : error;
}

static void end_transfer(struct request *request, int error) {
    transfer_set_state(&request->transfer, TRANSFER_IDLE);
    request->vci->cancels -= request->being_cancelled;
    request->being_cancelled = false;
    transfer_forget(request);
    request_complete(request, error);
}

void failure_watch_sends(struct vci *vci, peer_id id) {
    struct peer *peer = peer_find(vci, id);
    if (peer) peer->at_once_limit = -1;
}

bool failure_refuses_send(struct request *request) {
    struct peer *peer = request->transfer.peer;
    if (!hooks.check && !hooks.fault->has_revoked && !hooks.fault->is_dead(peer->endpoint.peer))
        peer->at_once_limit = peer->eager_limit;
    int error = error_for(&request->transfer);
    if (error) end_transfer(request, error);
    return error;
}

int failure_of_probe(const struct team *team, int source, int tag) {
    return make_final(hooks.fault->error_for(team, source, tag));
}

int failure_hindrance(const struct request *request) {
    const struct transfer *receive = &request->transfer;
    if (receive->state != TRANSFER_POSTED || receive->rank != MPI_ANY_SOURCE || !request->object.exports)
        return MPI_SUCCESS;
    return error_for(receive) == MPIX_ERR_PROC_FAILED_PENDING ? MPIX_ERR_PROC_FAILED_PENDING : MPI_SUCCESS;
}

/* ---- A dead peer ---- */

/* The hooks are asked for their words, and so that they know of a collective that has lost a message. */
static void fail_transfer(struct request *request) {
    int error = request->transfer.rank >= 0 && request->owner ? error_for(&request->transfer) : MPI_SUCCESS;
    char name[JOB_TEXT_ROOM] = "";
    describe_peer(request->transfer.peer->endpoint.peer, name, sizeof name);
    end_transfer(request, error ? error : fail(MPIX_ERR_PROC_FAILED, "%s has died during the message", name));
}

static void fail_queue(struct list *queue) {
    while (!list_is_empty(queue)) {
        struct request *request = request_of_queued(queue->next);
        list_remove(&request->transfer.queued);
        if (request->transfer.state == TRANSFER_CONTROL)
            request_release(request);
        else
            fail_transfer(request);
    }
}

static void withdraw_stealable(const struct peer *peer) {
    for (struct list *link = peer->vci->stealable.next, *next; link != &peer->vci->stealable; link = next) {
        struct transfer *receive = &request_of_queued(link)->transfer;
        next = link->next;
        if (receive->peer == peer) single_copy_withdraw(receive);
    }
}

/* What has arrived whole may still be received. */
static void discard_unfinished(const struct peer *peer) {
    for (struct list *all = &peer->vci->unexpected.order, *link = all->next, *next; link != all;
         link = next) {
        struct unexpected *message = (struct unexpected *)match_entry_of(link);
        next = link->next;
        bool is_whole = !message->description.sender_id && message->arrived == message->description.total;
        if (message->peer != peer || message->fetch || is_whole) continue;
        unexpected_remove(message);
        unexpected_free(message);
    }
}

void failure_drop_peer(struct vci *vci, peer_id id) {
    struct peer *peer = peer_find(vci, id);
    if (!peer) return;
    peer->at_once_limit = -1;
    fail_queue(&peer->backlog);
    fail_queue(&peer->streams);
    list_remove(&peer->blocked);
    list_init(&peer->blocked);
    if (peer->incoming) fail_transfer(peer->incoming);
    peer->incoming = NULL;
    withdraw_stealable(peer);
    struct request *request;
    for (uint32_t i = 0; (request = table_next(&vci->transfers, &i));) {
        if (request->transfer.peer != peer) continue;
        if (request->transfer.state == TRANSFER_RTS_SENT) list_remove(&request->transfer.queued);
        fail_transfer(request);
        i--;
    }
    discard_unfinished(peer);
}

/* ---- Reviews ---- */

static bool review_receive(struct request *request) {
    int error = error_for(&request->transfer);
    if (!error || (error == MPIX_ERR_PROC_FAILED_PENDING && request->object.exports)) return false;
    match_remove(&request->vci->posted, &request->transfer.posted);
    end_transfer(request, make_final(error));
    return true;
}

static bool review_receives(struct vci *vci, uint64_t least_age) {
    bool progressed = false;
    for (struct list *all = &vci->posted.order, *link = all->prev, *older;
         link != all && match_entry_of(link)->age >= least_age; link = older) {
        older = link->prev;
        progressed |= review_receive(CONTAINER_OF(link, struct request, transfer.posted.order));
    }
    return progressed;
}

/* Only the receiver knows whether it is reading the data of an RTS, so that is cancelled, and ends with its
 * error whatever the answer. A send that is half way through its pieces goes on. */
static bool review_send(struct request *request) {
    struct transfer *send = &request->transfer;
    bool waits = send->state == TRANSFER_RTS_SENT || (send->state == TRANSFER_QUEUED && !send->moved);
    if (!waits || request->error || !(request->error = error_for(send))) return false;
    free(request->error_detail);
    request->error_detail = strdup(error_detail(request->error));
    cancel_send(request);
    return true;
}

static bool review_sends(struct list *queue) {
    bool progressed = false;
    for (struct list *link = queue->next, *next; link != queue; link = next) {
        next = link->next;
        progressed |= review_send(request_of_queued(link));
    }
    return progressed;
}

/* Cancelling a send that has gone, or receiving what a probe has set aside, may still address a dead peer. */
static bool review_blocked(struct vci *vci, bool all) {
    bool progressed = false;
    for (struct list *link = vci->blocked.next, *next; link != &vci->blocked; link = next) {
        struct peer *peer = CONTAINER_OF(link, struct peer, blocked);
        next = link->next;
        if (hooks.fault->is_dead(peer->endpoint.peer)) {
            failure_drop_peer(vci, peer->endpoint.peer);
            progressed = true;
        } else if (all) {
            progressed |= review_sends(&peer->backlog);
        }
    }
    return progressed;
}

/* Those who wait for several requests look again, and may find one hindered. */
static void alert_waiters(struct vci *vci) {
    vci->completions++;
    vci->troubles++;
    wait_wake_all();
}

bool failure_review(struct vci *vci, bool all) {
    bool progressed = review_receives(vci, all ? 0 : vci->reviewed_age);
    vci->reviewed_age = vci->posted.next_age;
    progressed |= review_blocked(vci, all);
    if (!all) return progressed;
    review_sends(&vci->rts_sent);
    alert_waiters(vci);
    return true;
}

static void review_posted(struct match_entry *entry) {
    review_receive(CONTAINER_OF(entry, struct request, transfer.posted));
}

void failure_review_team(const struct team *team) {
    struct object *owner = object_retain(team->owner);
    match_visit_owner(&team->vci->posted, (uintptr_t)owner, review_posted);
    for (struct list *link = team->under_way->next, *next; link != team->under_way; link = next) {
        next = link->next;
        review_send(CONTAINER_OF(link, struct request, transfer.under_way));
    }
    alert_waiters(team->vci);
    object_release(owner);
}
