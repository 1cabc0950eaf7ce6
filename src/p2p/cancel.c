/* Cancelling. Only the receiver knows whether a message has been matched, so a sender asks. The question
 * follows the message down the same ordered path, and the request stays active until the answer is back. */
#include "p2p/match/unexpected.h"
#include "p2p/proto/protocols.h"

int cancel_receive(struct request *request) {
    if (request->transfer.state != TRANSFER_POSTED) return MPI_SUCCESS;
    match_remove(&request->vci->posted, &request->transfer.posted);
    transfer_set_state(&request->transfer, TRANSFER_IDLE);
    request->cancelled = true;
    request_complete(request, MPI_SUCCESS);
    return MPI_SUCCESS;
}

int cancel_send(struct request *request) {
    struct transfer *send = &request->transfer;
    bool has_failed = request->error && !request_is_pending(request);
    if (send->rank == MPI_PROC_NULL || has_failed || request->being_cancelled || request->cancelled ||
        send->state == TRANSFER_MATCHED)
        return MPI_SUCCESS;
    if (send->state == TRANSFER_QUEUED && send->moved == 0) {
        list_remove(&send->queued);
        request->cancelled = true;
        send_finish(request);
        return MPI_SUCCESS;
    }
    if (!request_is_pending(request)) request_activate(request);
    request->being_cancelled = true;
    request->vci->cancels++;
    backlog_send_control(send->peer, PACKET_CANCEL,
                         &(struct control){.from_id = transfer_id(request), .serial = send->serial});
    return MPI_SUCCESS;
}

void cancel_on_question(struct peer *peer, const struct control *question) {
    uint32_t sender_id = 0;
    bool is_cancelled = unexpected_cancel(peer, question->serial, &sender_id);
    backlog_send_control(peer, PACKET_CANCEL_ANSWER,
                         &(struct control){.to_id = question->from_id, .yes = is_cancelled});
    if (sender_id) backlog_send_control(peer, PACKET_FIN, &(struct control){.to_id = sender_id});
}

/* After a revocation the receiver may have dropped the message, so a "no" does not show that it was
 * delivered. */
void cancel_on_answer(struct vci *vci, const struct control *answer) {
    struct request *request = transfer_find(vci, answer->to_id);
    request->being_cancelled = false;
    vci->cancels--;
    request->cancelled = answer->yes;
    if (request->transfer.state != TRANSFER_IDLE) return;
    if (unlikely(hooks.fault) && !answer->yes && !request->error && failure_refuses_send(request)) return;
    send_finish(request);
}
