/* A send and a receive as one operation. */
#include "p2p/calls.h"
#include "p2p/proto/protocols.h"

struct exchange {
    struct task task;
    struct request *whole, *send, *receive;
    char outgoing[]; /* a packed copy, where the receive overwrites the data to send */
};

static void describe_exchange(const void *subject, char *text, size_t room) {
    const struct exchange *exchange = ((const struct request *)subject)->state;
    const struct request *part = request_is_pending(exchange->receive) ? exchange->receive : exchange->send;
    part->class->describe(part, text, room);
}

static void destroy_exchange(struct request *request) {
    struct exchange *exchange = request->state;
    if (exchange->send) request_release(exchange->send);
    if (exchange->receive) request_release(exchange->receive);
    free(exchange);
}

static const struct request_class exchange_class = {describe_exchange, .destroy = destroy_exchange};

static bool finish_exchange(struct task *task) {
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    exchange->whole->source = exchange->receive->source;
    exchange->whole->tag = exchange->receive->tag;
    exchange->whole->bytes = exchange->receive->bytes;
    int error = request_report(exchange->receive, NULL);
    request_complete(exchange->whole, error ? error : request_report(exchange->send, NULL));
    return true;
}

int sendrecv_start(const struct buffer *out, int dest, int send_tag, const struct buffer *in, int source,
                   int receive_tag, struct team *team, struct request **request) {
    int64_t copied = out || dest == MPI_PROC_NULL ? 0 : buffer_bytes(in);
    struct exchange *exchange = malloc(sizeof *exchange + copied);
    if (!exchange) return fail_no_memory("a copy of the data to send");
    *exchange = (struct exchange){.task = {.run = finish_exchange, .suits_any_thread = true}};
    const struct buffer *copy = BYTES(exchange->outgoing, copied);
    if (copied) buffer_pack(in, 0, copied, exchange->outgoing);
    /* With all three requests in hand first, nothing can fail once one half is under way. */
    exchange->whole = request_allocate(team->vci, &exchange_class, team->owner);
    if (!exchange->whole) {
        free(exchange);
        return fail_no_memory("a request");
    }
    exchange->whole->state = exchange;
    exchange->send = transfer_create(&send_class, out ? out : copy, dest, send_tag, team);
    exchange->receive = transfer_create(&recv_class, in, source, receive_tag, team);
    if (!exchange->send || !exchange->receive) {
        request_release(exchange->whole);
        return fail_no_memory("a request");
    }
    *request = exchange->whole;
    request_activate(exchange->whole);
    request_activate(exchange->send);
    request_activate(exchange->receive);
    exchange->send->transfer.mode = SEND_STANDARD;
    /* A send to another rank has further to go. One to this rank is copied once if its receive is posted. */
    if (dest == team->rank) recv_launch(exchange->receive);
    send_launch(exchange->send);
    if (dest != team->rank) recv_launch(exchange->receive);
    task_await(&exchange->task, exchange->send);
    task_await(&exchange->task, exchange->receive);
    if (!exchange->task.awaited) finish_exchange(&exchange->task);
    return MPI_SUCCESS;
}

int sendrecv_blocking(const struct buffer *out, int dest, int send_tag, const struct buffer *in, int source,
                      int receive_tag, struct team *team, MPI_Status *status) {
    if (unlikely(dest == team->rank) && source == dest && out && !team->local &&
        self_sendrecv(out, send_tag, in, receive_tag, team, status))
        return MPI_SUCCESS;
    if (dest == MPI_PROC_NULL || send_at_once(out ? out : in, dest, send_tag, team))
        return recv_blocking(in, source, receive_tag, team, status);
    struct request *request = NULL;
    TRY(sendrecv_start(out, dest, send_tag, in, source, receive_tag, team, &request));
    return request_wait(request, status);
}
