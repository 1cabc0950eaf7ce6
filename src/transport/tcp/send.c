/* Sending. An operation is turned into a record where it lies, and joins its connection's queue. A push
 * writes as much of the queue as it can with one system call. */
#include <errno.h>

#include "transport/tcp/tcp.h"

enum { MOST_PARTS = 256 };

/* What is left of an operation to write. It lives in the operation's `context`. */
struct output {
    struct iovec parts[2];
    union tcp_record record;
};

_Static_assert(sizeof(struct output) <= sizeof(struct fi_context2), "it fits there");

static struct output *output_of(struct list *link) { return (void *)&operation_of(link)->context; }

/* The record and the cell are moved up to the data, over the header, so that the frame is one part. */
static void encode_frame(struct bounce_buffer *bounce, struct output *output) {
    bool has_cell = bounce->bytes >= WIRE_CELL_FRAME;
    uint32_t cell[CACHE_LINE / RECORD_WORD], words = has_cell ? LENGTH(cell) : 0;
    if (has_cell) memcpy(cell, bounce->line, sizeof cell);
    while (words > 0 && !cell[words - 1]) words--;
    union tcp_record record = {.frame = {has_cell ? RECORD_CELL : RECORD_SIGNAL, bounce->header.flags, words,
                                         has_cell ? bounce->bytes - WIRE_CELL_FRAME : 0,
                                         bounce->header.received, bounce->header.taken}};
    size_t head = sizeof record + (size_t)words * RECORD_WORD;
    char *start = (char *)bounce + offsetof(struct bounce_buffer, data) - head;
    memcpy(start, &record, sizeof record);
    memcpy(start + sizeof record, cell, head - sizeof record);
    *output = (struct output){.parts = {{start, head + record.frame.data_bytes}}};
}

static void encode_data(const struct zero_copy_operation *tagged, struct output *output) {
    struct tagged_part part = tagged_part(tagged);
    *output = (struct output){{{&output->record, sizeof output->record}, {part.start, part.bytes}},
                              {.data = {.kind = RECORD_DATA, .bytes = part.bytes}}};
    memcpy(output->record.data.tag, &part.tag, sizeof part.tag);
}

static void note_unsent(struct connection *connection) {
    list_remove(&connection->unsent);
    list_append(&tcp.unsent, &connection->unsent);
    net.must_push = true;
}

int send_post(struct operation *operation) {
    struct connection *connection = operation->route->connection;
    struct output *output = output_of(&operation->link);
    if (operation->kind == SEND_FRAME)
        encode_frame((struct bounce_buffer *)operation, output);
    else
        encode_data((struct zero_copy_operation *)operation, output);
    list_append(&connection->queue, &operation->link);
    connection->queued_bytes += (int64_t)(output->parts[0].iov_len + output->parts[1].iov_len);
    if (!connection->is_full) note_unsent(connection);
    return 0;
}

static void set_full(struct connection *connection, bool is_full) {
    tcp.full_count += is_full - connection->is_full;
    connection->is_full = is_full;
}

void send_note_room(struct connection *connection) {
    set_full(connection, false);
    note_unsent(connection);
}

void send_discard(struct connection *connection, int error) {
    incoming_fail_all(&connection->queue, error);
    connection->queued_bytes = 0;
    set_full(connection, false);
    link_leave(&connection->unsent);
}

/* Completing an operation may post another, which joins the end of the queue. */
static void retire(struct connection *connection, size_t written) {
    connection->queued_bytes -= (int64_t)written;
    while (written > 0) {
        struct list *first = connection->queue.next;
        struct iovec *parts = output_of(first)->parts;
        for (struct iovec *part = parts; part < parts + 2; part++) {
            size_t taken = (size_t)min64((int64_t)written, (int64_t)part->iov_len);
            if (taken) *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
            written -= taken;
        }
        if (parts[0].iov_len || parts[1].iov_len) return;
        list_remove(first);
        incoming_complete(operation_of(first), 0);
    }
}

/* After an error the connection stays, since what the peer has sent may still be there to read. */
static void write_once(struct connection *connection) {
    struct iovec parts[MOST_PARTS];
    size_t count = 0, bytes = 0;
    for (struct list *link = connection->queue.next; link != &connection->queue && count + 2 <= MOST_PARTS;
         link = link->next) {
        for (const struct iovec *part = output_of(link)->parts, *end = part + 2; part < end; part++) {
            if (part->iov_len) parts[count++] = *part;
            bytes += part->iov_len;
        }
    }
    ssize_t written =
        count == 1
            ? send(connection->fd, parts[0].iov_base, bytes, MSG_NOSIGNAL)
            : sendmsg(connection->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, MSG_NOSIGNAL);
    if (written < 0 && errno != EAGAIN) {
        send_discard(connection, errno);
        return;
    }
    set_full(connection, written < (ssize_t)bytes);
    retire(connection, (size_t)max64(written, 0));
}

void send_push_unsent(void) {
    while (!list_is_empty(&tcp.unsent)) {
        struct connection *connection = CONTAINER_OF(tcp.unsent.next, struct connection, unsent);
        link_leave(&connection->unsent);
        while (!connection->is_full && !list_is_empty(&connection->queue)) write_once(connection);
    }
    net.must_push = false;
    tcp.last_send = clock_now();
}
