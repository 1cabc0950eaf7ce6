/* Receiving. One read fills the rest of the present record's buffer, and then the input buffer that all
 * connections share. Records are copied out of that, so a burst takes one system call, and all but the start
 * of a large message goes straight to its place. */
#include <errno.h>

#include "base/reserve.h"
#include "transport/tcp/tcp.h"

int receive_post(struct operation *operation) {
    struct connection *connection = operation->route->connection;
    list_append(&connection->expected, &operation->link);
    if (connection->is_paused) connection_note_readable(connection);
    return 0;
}

/* ---- Records. These return how many bytes they have used, or 0 if they must wait. ---- */

static void start_filling(struct connection *connection, struct operation *operation, char *start,
                          size_t bytes, size_t total) {
    connection->filling.operation = operation;
    connection->filling.at = start;
    connection->filling.left = bytes;
    connection->filling.total = total;
}

/* The frame is rebuilt as it was sent, and is checked like any other once it is whole. */
static size_t start_frame(struct connection *connection, const union tcp_record *record, const char *cell,
                          size_t available) {
    struct route *route = connection->route;
    if (!record_is_frame(record) || connection->awaits_payload) incoming_reject(route);
    size_t cell_bytes = (size_t)record->frame.cell_words * RECORD_WORD, data_bytes = record->frame.data_bytes;
    if (available < cell_bytes) return 0;
    struct bounce_buffer *bounce = bounce_take((int64_t)data_bytes);
    bounce->operation.kind = RECEIVE_FRAME;
    bounce->header = (struct wire_header){.sender = route->peer,
                                          .receiver = boot.process,
                                          .sequence = route->received,
                                          .received = record->frame.received,
                                          .taken = record->frame.taken,
                                          .flags = record->frame.flags};
    memcpy(bounce->header.secret, net.card.secret, sizeof net.card.secret);
    memset(bounce->line, 0, sizeof bounce->line);
    memcpy(bounce->line, cell, cell_bytes);
    start_filling(connection, &bounce->operation, bounce->data, data_bytes,
                  record->frame.kind == RECORD_CELL ? WIRE_CELL_FRAME + data_bytes : sizeof bounce->header);
    return sizeof *record + cell_bytes;
}

/* An eager payload gets its receive once the frame before it has been matched, and the connection waits. All
 * other data has one already, unless its route has failed. */
static size_t start_data(struct connection *connection, const union tcp_record *record) {
    const struct route *route = connection->route;
    if (connection->awaits_payload &&
        memcmp(&connection->payload_tag, record->data.tag, sizeof connection->payload_tag) != 0)
        incoming_reject(route);
    for (struct list *link = connection->expected.next; link != &connection->expected; link = link->next) {
        struct tagged_part part = tagged_part((struct zero_copy_operation *)operation_of(link));
        if (memcmp(&part.tag, record->data.tag, sizeof part.tag) != 0) continue;
        if (part.bytes != record->data.bytes) incoming_reject(route);
        link_leave(link);
        connection->awaits_payload = false;
        start_filling(connection, operation_of(link), part.start, part.bytes, part.bytes);
        return sizeof *record;
    }
    if (!connection->awaits_payload && !route->error && !route->is_gone) incoming_reject(route);
    connection->is_paused = true;
    return 0;
}

static size_t start_record(struct connection *connection, const char *input, size_t available) {
    union tcp_record record;
    if (available < sizeof record) return 0;
    memcpy(&record, input, sizeof record);
    return record.data.kind == RECORD_DATA
               ? start_data(connection, &record)
               : start_frame(connection, &record, input + sizeof record, available - sizeof record);
}

static void note_filled(struct connection *connection, size_t bytes) {
    struct operation *operation = connection->filling.operation;
    connection->filling.at += bytes;
    if ((connection->filling.left -= bytes) > 0) return;
    connection->filling.operation = NULL;
    const struct bounce_buffer *frame = (struct bounce_buffer *)operation;
    if (operation->kind == RECEIVE_FRAME && frame->header.flags & WIRE_EAGER_ZERO_COPY) {
        connection->awaits_payload = true;
        memcpy(&connection->payload_tag, frame->data + offsetof(struct wire_eager, tag), sizeof(uint64_t));
    }
    incoming_complete(operation, connection->filling.total);
}

/* Uses the first bytes of the input buffer, and keeps what it cannot. Returns whether it used any. */
static bool take_input(struct connection *connection, size_t bytes) {
    const char *at = tcp.input, *end = at + bytes;
    while (at < end) {
        if (!connection->filling.operation) {
            size_t used = start_record(connection, at, (size_t)(end - at));
            if (!used) break;
            at += used;
        }
        size_t part = (size_t)min64(end - at, (int64_t)connection->filling.left);
        memcpy(connection->filling.at, at, part);
        at += part;
        note_filled(connection, part);
    }
    if (at < end && !(connection->spill = reserve_malloc((size_t)(end - at))))
        net_abort("cannot hold a message from", connection->route, "no memory is left");
    if (at < end) memcpy(connection->spill, at, connection->spill_bytes = (size_t)(end - at));
    return at > tcp.input;
}

static size_t take_spill(struct connection *connection) {
    size_t bytes = connection->spill_bytes;
    if (!bytes) return 0;
    memcpy(tcp.input, connection->spill, bytes);
    free(connection->spill);
    connection->spill = NULL;
    connection->spill_bytes = 0;
    return bytes;
}

/* ---- Reading ---- */

static bool resume(struct connection *connection) {
    connection->is_paused = false;
    bool progressed = take_input(connection, take_spill(connection));
    if (connection->is_paused) link_leave(&connection->readable);
    return progressed;
}

static void note_source(struct connection *connection) {
    tcp.streak = tcp.busiest == connection ? tcp.streak + (tcp.streak < INT32_MAX) : 0;
    tcp.busiest = connection;
    if (!connection->route->error) connection->route->silence = 0;
}

bool receive_read(struct connection *connection) {
    if (connection->is_paused) return resume(connection);
    size_t kept = connection->spill_bytes,
           left = connection->filling.operation ? connection->filling.left : 0;
    struct iovec parts[] = {{connection->filling.at, left}, {tcp.input + kept, sizeof tcp.input - kept}};
    ssize_t got = left ? recvmsg(connection->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
                       : recv(connection->fd, parts[1].iov_base, parts[1].iov_len, 0);
    if (got < 0 && errno == EAGAIN) {
        link_leave(&connection->readable);
        return false;
    }
    if (got <= 0) {
        connection_close(connection, got < 0 ? errno : ECONNRESET);
        return true;
    }
    /* A hang-up that has come with the last bytes is not reported again. */
    if ((size_t)got == left + parts[1].iov_len || connection->has_hung_up)
        connection_note_readable(connection);
    else
        link_leave(&connection->readable);
    note_source(connection);
    size_t filled = (size_t)min64(got, (int64_t)left);
    if (filled) note_filled(connection, filled);
    take_input(connection, take_spill(connection) + (size_t)got - filled);
    if (connection->is_paused) link_leave(&connection->readable);
    return true;
}
