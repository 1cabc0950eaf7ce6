/* Sends and receives as requests, in their nonblocking and persistent forms. */
#include <stdio.h>

#include "base/text.h"
#include "core/summons.h"
#include "p2p/calls.h"
#include "p2p/transfer.h"

bool transfer_may_change(enum transfer_state from, enum transfer_state to) {
    static const bool is_legal[TRANSFER_STATES][TRANSFER_STATES] = {
        [TRANSFER_IDLE] = {[TRANSFER_POSTED] = true, [TRANSFER_QUEUED] = true, [TRANSFER_MATCHED] = true},
        [TRANSFER_POSTED] = {[TRANSFER_MATCHED] = true},
        [TRANSFER_QUEUED] = {[TRANSFER_RTS_SENT] = true, [TRANSFER_ZERO_COPY] = true},
        [TRANSFER_RTS_SENT] = {[TRANSFER_MATCHED] = true},
        [TRANSFER_MATCHED] = {[TRANSFER_MATCHED] = true}}; /* a second CTS, or a FIN after the first */
    return to == TRANSFER_IDLE ? from != TRANSFER_CONTROL : is_legal[from][to];
}

void describe_peer(peer_id peer, char *text, size_t room) {
    if (boot_rank_of(peer) >= 0)
        text_append(text, room, "world rank %d", boot_rank_of(peer));
    else
        text_append(text, room, "a process of another job");
}

void describe_envelope(const char *role, int rank, int tag, const struct team *team, char *text,
                       size_t room) {
    if (rank >= 0 && hooks.awaited) hooks.awaited(team, rank);
    if (team->size == ALL_PEERS) {
        text_copy(text, room, "waiting for ");
        describe_peer((peer_id)rank, text, room);
        return;
    }
    char rank_text[16] = "MPI_ANY_SOURCE", tag_text[24] = "tag=MPI_ANY_TAG, ";
    if (rank != MPI_ANY_SOURCE) snprintf(rank_text, sizeof rank_text, "%d", rank);
    if (tag != MPI_ANY_TAG) snprintf(tag_text, sizeof tag_text, "tag=%d, ", tag);
    snprintf(text, room, "%s=%s, %s%s", role, rank_text, tag <= TAG_INTERNAL ? "" : tag_text,
             team_label(team));
}

static void describe_send(const void *subject, char *text, size_t room) {
    const struct transfer *send = &((const struct request *)subject)->transfer;
    describe_envelope("dest", send->rank, send->tag, send->team, text, room);
}

static void describe_receive(const void *subject, char *text, size_t room) {
    const struct transfer *receive = &((const struct request *)subject)->transfer;
    describe_envelope("source", receive->rank, receive->tag, receive->team, text, room);
}

static void transfer_destroy(struct request *request) { object_release(request->transfer.data.type); }

static int restart_receive(struct request *request) {
    recv_launch(request);
    return MPI_SUCCESS;
}

const struct request_class send_class = {describe_send, .cancel = cancel_send, .destroy = transfer_destroy};
const struct request_class sent_class = {describe_send, .cancel = cancel_send};
const struct request_class recv_class = {describe_receive, .cancel = cancel_receive,
                                         .hindrance = failure_hindrance, .destroy = transfer_destroy};
static const struct request_class persistent_send_class = {
    describe_send, .start = send_launch, .cancel = cancel_send, .destroy = transfer_destroy};
static const struct request_class persistent_recv_class = {
    describe_receive, .start = restart_receive, .cancel = cancel_receive, .hindrance = failure_hindrance,
    .destroy = transfer_destroy};

int send_prepare(const struct buffer *data, int dest, int tag, struct team *team, enum send_mode mode,
                 struct request **request) {
    *request = transfer_create(&persistent_send_class, data, dest, tag, team);
    if (!*request) return fail_no_memory("a request");
    (*request)->transfer.mode = mode;
    return MPI_SUCCESS;
}

int recv_prepare(const struct buffer *data, int source, int tag, struct team *team,
                 struct request **request) {
    *request = transfer_create(&persistent_recv_class, data, source, tag, team);
    return *request ? MPI_SUCCESS : fail_no_memory("a request");
}

void transfer_note_under_way(struct request *request) {
    struct transfer *transfer = &request->transfer;
    if (transfer->team->under_way && !transfer->under_way.next)
        list_append(transfer->team->under_way, &transfer->under_way);
}

/* Ids are counted, so they are the same in all replicas, and a late packet does not find another transfer. */
uint32_t transfer_id(struct request *request) {
    struct transfer *transfer = &request->transfer;
    struct vci *vci = request->vci;
    if (transfer->id) return transfer->id;
    while (++vci->last_id == 0 || transfer_find(vci, vci->last_id)) continue;
    if (!table_add(&vci->transfers, vci->last_id, request))
        boot_abort(EXIT_FAILURE, "no memory is left to keep track of a large message");
    transfer_note_under_way(request);
    summons_show_work(vci);
    return transfer->id = vci->last_id;
}

void transfer_forget(struct request *request) {
    struct transfer *transfer = &request->transfer;
    if (transfer->under_way.next) list_remove(&transfer->under_way);
    if (transfer->id) table_remove(&request->vci->transfers, transfer->id);
    summons_show_work(request->vci);
    transfer->under_way.next = NULL;
    transfer->id = 0;
}
