#include "p2p/failure.h"

#include "p2p/engine.h"

const struct overseer *overseer;

/* A partitioned receive awaits its greeting from a source beyond the ranks. */
static int judge(const struct transfer *transfer) {
    return overseer->judge(transfer->team, transfer->rank % ALL_PEERS, transfer->tag);
}

/* For a wait that ends with its call, and so cannot stay pending. */
static int make_final(int error) {
    return error == MPIX_ERR_PROC_FAILED_PENDING ? fail(MPIX_ERR_PROC_FAILED, "%s", error_detail(error))
                                                 : error;
}

static void end_transfer(struct request *request, int error) {
    request->transfer.step = STEP_NONE;
    request->being_cancelled = false;
    transfer_forget(request);
    request_complete(request, error);
}

void failure_watch_sends(peer_id id) {
    struct peer *peer = peer_find(id);
    if (peer) peer->at_once_limit = -1;
}

bool failure_refuses_send(struct request *request) {
    struct peer *peer = request->transfer.peer;
    if (!auditor && !overseer->has_revoked && !overseer->is_dead(peer->link.peer))
        peer->at_once_limit = peer->eager_limit;
    int error = judge(&request->transfer);
    if (error) end_transfer(request, error);
    return error;
}

int failure_judge_probe(const struct team *team, int source, int tag) {
    return make_final(overseer->judge(team, source, tag));
}

int failure_hindrance(const struct request *request) {
    const struct transfer *receive = &request->transfer;
    bool is_posted = request->class->cancel == cancel_receive && receive->step == STEP_POSTED;
    if (!is_posted || receive->rank != MPI_ANY_SOURCE || !request->object.exports) return MPI_SUCCESS;
    return judge(receive) == MPIX_ERR_PROC_FAILED_PENDING ? MPIX_ERR_PROC_FAILED_PENDING : MPI_SUCCESS;
}

/* ---- A dead peer ---- */

/* The judge is asked for its words, and so that it knows of a collective that has lost a message. */
static void fail_transfer(struct request *request) {
    int error = request->transfer.rank >= 0 && request->owner ? judge(&request->transfer) : MPI_SUCCESS;
    char name[JOB_TEXT_ROOM] = "";
    describe_peer(request->transfer.peer->link.peer, name, sizeof name);
    end_transfer(request, error ? error : fail(MPIX_ERR_PROC_FAILED, "%s has died during the message", name));
}

static void fail_queue(struct list *queue) {
    while (!list_is_empty(queue)) {
        struct request *request = request_of_queued(queue->next);
        list_remove(&request->transfer.queued);
        if (request->transfer.step == STEP_NOTE)
            request_release(request);
        else
            fail_transfer(request);
    }
}

static void withdraw_offers(const struct peer *peer) {
    for (struct list *link = engine.offers.next, *next; link != &engine.offers; link = next) {
        struct transfer *receive = &request_of_queued(link)->transfer;
        next = link->next;
        if (receive->peer != peer) continue;
        token_retire(receive->rendezvous.token);
        list_remove(link);
    }
}

/* What has arrived whole may still be received. */
static void discard_unfinished(const struct peer *peer) {
    for (struct list *all = &engine.unexpected.order, *link = all->next, *next; link != all; link = next) {
        struct unexpected *message = (struct unexpected *)match_entry_of(link);
        next = link->next;
        bool is_whole = !message->description.sender_id && message->arrived == message->description.total;
        if (message->peer != peer || message->fetch || is_whole) continue;
        unexpected_remove(message);
        unexpected_free(message);
    }
}

void failure_drop_peer(peer_id id) {
    struct peer *peer = peer_find(id);
    if (!peer) return;
    peer->at_once_limit = -1;
    fail_queue(&peer->backlog);
    fail_queue(&peer->streams);
    list_remove(&peer->blocked);
    list_init(&peer->blocked);
    if (peer->incoming) fail_transfer(peer->incoming);
    peer->incoming = NULL;
    withdraw_offers(peer);
    struct request *request;
    for (uint32_t i = 0; (request = table_next(&engine.transfers, &i));) {
        if (request->transfer.peer != peer) continue;
        if (request->transfer.step == STEP_ANNOUNCED) list_remove(&request->transfer.queued);
        fail_transfer(request);
        i--;
    }
    discard_unfinished(peer);
}

/* ---- Reviews ---- */

static bool review_receive(struct request *request) {
    int error = judge(&request->transfer);
    if (!error || (error == MPIX_ERR_PROC_FAILED_PENDING && request->object.exports)) return false;
    match_remove(&engine.posted, &request->transfer.posted);
    end_transfer(request, make_final(error));
    return true;
}

static bool review_receives(uint64_t least_age) {
    bool progressed = false;
    for (struct list *all = &engine.posted.order, *link = all->prev, *older;
         link != all && match_entry_of(link)->age >= least_age; link = older) {
        older = link->prev;
        progressed |= review_receive(CONTAINER_OF(link, struct request, transfer.posted.order));
    }
    return progressed;
}

/* Only the receiver knows whether it is reading an announced message, so that is cancelled, and ends with its
 * error whatever the answer. A send that is half way through its pieces goes on. */
static bool review_send(struct request *request) {
    struct transfer *send = &request->transfer;
    bool waits = send->step == STEP_ANNOUNCED || (send->step == STEP_QUEUED && !send->moved);
    if (!waits || request->error || !(request->error = judge(send))) return false;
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
static bool review_blocked(bool all) {
    bool progressed = false;
    for (struct list *link = engine.blocked.next, *next; link != &engine.blocked; link = next) {
        struct peer *peer = CONTAINER_OF(link, struct peer, blocked);
        next = link->next;
        if (overseer->is_dead(peer->link.peer)) {
            failure_drop_peer(peer->link.peer);
            progressed = true;
        } else if (all) {
            progressed |= review_sends(&peer->backlog);
        }
    }
    return progressed;
}

/* Those who wait for several requests look again, and may find one hindered. */
static void alert_waiters(void) {
    engine.completions++;
    engine.troubles++;
    wait_wake_threads();
}

bool failure_review(bool all) {
    static uint64_t reviewed_age;
    bool progressed = review_receives(all ? 0 : reviewed_age);
    reviewed_age = engine.posted.next_age;
    progressed |= review_blocked(all);
    if (!all) return progressed;
    review_sends(&engine.announced);
    alert_waiters();
    return true;
}

static void review_posted(struct match_entry *entry) {
    review_receive(CONTAINER_OF(entry, struct request, transfer.posted));
}

void failure_review_team(const struct team *team) {
    struct object *owner = object_retain(team->owner);
    match_visit_owner(&engine.posted, (uintptr_t)owner, review_posted);
    for (struct list *link = team->under_way->next, *next; link != team->under_way; link = next) {
        next = link->next;
        review_send(CONTAINER_OF(link, struct request, transfer.under_way));
    }
    alert_waiters();
    object_release(owner);
}
