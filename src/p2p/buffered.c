/* Buffered sends. An attached buffer serves as a budget: the copies themselves are on the heap, and only of
 * messages that cannot leave at once. So no order of sends and receives can fragment it.
 *
 * A copy may fail after its call has returned. The next flush or detach of its buffer reports that.
 *
 * The process's buffer and a session's serve every VCI, so all buffers are under all the locks. */
#include <inttypes.h>
#include <stdio.h>

#include "object/error.h"
#include "p2p/calls.h"
#include "p2p/transfer.h"

/* Of a message whose call has returned. It goes to the handler that the message's communicator had. */
struct late_error {
    int error;
    struct errhandler *handler; /* a reference */
    char detail[];
};

struct send_buffer {
    struct late_error *failure; /* the first that no flush has taken, or NULL */
    void *address;
    int64_t size, used;
    struct list entries; /* oldest first */
    bool detached;       /* its place has forgotten it, and its last message frees it */
};

/* A message on its way, or else a flush that waits for all the entries before it. */
struct entry {
    struct list link;
    struct request *flush;
    struct send_buffer *buffer;
    struct request *send;
    struct task task;
    int64_t charge;
    char data[];
};

struct send_buffer *process_send_buffer;

static void late_error_free(struct late_error *failure) {
    if (failure) object_release(failure->handler);
    free(failure);
}

static void keep_error(struct send_buffer *buffer, const struct request *send) {
    const char *detail = send->error_detail ? send->error_detail : "";
    if (!send->error || buffer->failure) return;
    if (!(buffer->failure = malloc(sizeof *buffer->failure + strlen(detail) + 1)))
        boot_abort(EXIT_FAILURE, "no memory is left to report that a buffered message has failed");
    *buffer->failure = (struct late_error){send->error, object_retain(errhandler_of(send->owner))};
    memcpy(buffer->failure->detail, detail, strlen(detail) + 1);
}

static void complete_flushes(struct send_buffer *buffer) {
    while (!list_is_empty(&buffer->entries)) {
        struct entry *oldest = CONTAINER_OF(buffer->entries.next, struct entry, link);
        if (!oldest->flush) return;
        list_remove(&oldest->link);
        oldest->flush->state = buffer->failure;
        buffer->failure = NULL;
        request_complete(oldest->flush, MPI_SUCCESS);
        free(oldest);
    }
    if (!buffer->detached) return;
    late_error_free(buffer->failure);
    free(buffer);
}

static bool retire_message(struct task *task) {
    struct entry *entry = CONTAINER_OF(task, struct entry, task);
    struct request *send = entry->send;
    struct lock *widened = locks_widen();
    keep_error(entry->buffer, send);
    entry->buffer->used -= entry->charge;
    list_remove(&entry->link);
    complete_flushes(entry->buffer);
    free(entry);
    request_release(send);
    locks_narrow(widened);
    return true;
}

static int send_copy(struct send_buffer *buffer, struct transfer *send, int64_t charge) {
    int64_t bytes = buffer_bytes(&send->data);
    struct entry *entry = malloc(sizeof *entry + bytes);
    if (!entry) return fail_no_memory("the copy of a buffered message");
    *entry = (struct entry){.buffer = buffer, .task.run = retire_message, .charge = charge};
    buffer_pack(&send->data, 0, bytes, entry->data);
    int error =
        send_start(BYTES(entry->data, bytes), send->rank, send->tag, send->team, SEND_COPIED, &entry->send);
    if (error) {
        free(entry);
        return error;
    }
    send->serial = entry->send->transfer.serial;
    buffer->used += charge;
    list_append(&buffer->entries, &entry->link);
    task_await(&entry->task, entry->send);
    if (!entry->task.awaited) retire_message(&entry->task);
    return MPI_SUCCESS;
}

static struct send_buffer *buffer_for(const struct team *team) {
    if (team->send_buffer) return team->send_buffer;
    return team->session_send_buffer && *team->session_send_buffer ? *team->session_send_buffer
                                                                   : process_send_buffer;
}

static bool has_room(const struct send_buffer *buffer, int64_t charge) {
    return buffer && (buffer->address == MPI_BUFFER_AUTOMATIC || charge <= buffer->size - buffer->used);
}

/* Another thread may have taken a message's task, and be waiting for the locks in retire_message. Returns
 * whether that has freed any room. */
static bool refund_delivered(struct send_buffer *buffer) {
    if (!buffer) return false;
    int64_t before = buffer->used;
    for (struct list *link = buffer->entries.next; link != &buffer->entries; link = link->next) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (entry->flush || request_is_pending(entry->send)) continue;
        buffer->used -= entry->charge;
        entry->charge = 0;
    }
    return buffer->used < before;
}

static int send_with_all_locks(struct request *request) {
    struct transfer *send = &request->transfer;
    if (unlikely(hooks.fault) && failure_refuses_send(request)) return MPI_SUCCESS;
    int64_t bytes = buffer_bytes(&send->data), charge = bytes + MPI_BSEND_OVERHEAD;
    const struct send_buffer *earlier = buffer_for(send->team);
    if (earlier && earlier->used) progress_in_passing(request->vci);
    while (!has_room(buffer_for(send->team), charge) &&
           (progress_sweep_all() || refund_delivered(buffer_for(send->team))))
        continue;
    struct send_buffer *buffer = buffer_for(send->team);
    if (!buffer)
        return fail(MPI_ERR_BUFFER, "no buffer is attached for buffered sends; call MPI_Buffer_attach first");
    if (!has_room(buffer, charge))
        return fail(MPI_ERR_BUFFER,
                    "the message needs %" PRId64 " bytes and MPI_BSEND_OVERHEAD (%d), but only %" PRId64
                    " of the attached buffer's %" PRId64 " are free",
                    bytes, MPI_BSEND_OVERHEAD, buffer->size - buffer->used, buffer->size);
    if (!send_transfer_at_once(send)) TRY(send_copy(buffer, send, charge));
    request_complete(request, MPI_SUCCESS);
    return MPI_SUCCESS;
}

int buffered_send(struct request *request) {
    struct lock *widened = locks_widen();
    int error = send_with_all_locks(request);
    locks_narrow(widened);
    return error;
}

int buffered_attach(struct send_buffer **place, void *address, int64_t size) {
    if (*place) return fail(MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
    if (address == MPI_BUFFER_AUTOMATIC) size = 0;
    if (size < 0) return fail(MPI_ERR_ARG, "size is %" PRId64 ", but must not be negative", size);
    if (!address && size > 0)
        return fail(MPI_ERR_BUFFER, "buffer is a null pointer, but size is %" PRId64, size);
    *place = malloc(sizeof **place);
    if (!*place) return fail_no_memory("an attached buffer");
    **place = (struct send_buffer){.address = address, .size = size};
    list_init(&(*place)->entries);
    return MPI_SUCCESS;
}

static void describe_flush(const void *subject, char *text, size_t room) {
    snprintf(text, room, "buffered messages that have not been received");
}

static int report_flush(struct request *request, MPI_Status *status) {
    const struct late_error *failure = request->state;
    status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    if (!failure) return MPI_SUCCESS;
    return error_blame_handler(
        fail(failure->error, "a buffered message was not delivered: %s", failure->detail), failure->handler,
        HANDLE_COMM);
}

static void destroy_flush(struct request *request) { late_error_free(request->state); }

static const struct request_class flush_class = {describe_flush, .report = report_flush,
                                                 .destroy = destroy_flush};

int buffered_start_flush(struct send_buffer **place, struct object *owner, struct request **request) {
    struct entry *entry = *place ? calloc(1, sizeof *entry) : NULL;
    if (*place && !entry) return fail_no_memory("a flush");
    int error = request_create(&flush_class, owner, NULL, request);
    if (error) {
        free(entry);
    } else if (entry) {
        entry->flush = *request;
        list_append(&(*place)->entries, &entry->link);
        complete_flushes(*place);
    } else {
        request_complete(*request, MPI_SUCCESS);
    }
    return error;
}

int buffered_flush(struct send_buffer **place) {
    struct request *request = NULL;
    TRY(buffered_start_flush(place, NULL, &request));
    return request_wait(request, NULL);
}

void buffered_forget(struct send_buffer **place) {
    struct send_buffer *buffer = *place;
    *place = NULL;
    buffer->detached = true;
    complete_flushes(buffer);
}

/* A message's failure does not keep the buffer attached. */
int buffered_detach(struct send_buffer **place, void **address, int64_t *size) {
    int error = buffered_flush(place);
    if (error && !error_is_fault(error)) return error;
    *address = *place ? (*place)->address : NULL;
    *size = *place ? (*place)->size : 0;
    if (*place) buffered_forget(place);
    return error;
}

void buffered_finish(void) {
    if (process_send_buffer) buffered_forget(&process_send_buffer);
}
