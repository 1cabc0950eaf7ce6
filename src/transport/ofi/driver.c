/* Operations and their completions. Buffers for frames are always posted, so that answers get through however
 * many cells wait for the program. */
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sys/epoll.h>

#include "transport/ofi/ofi.h"

enum {
    /* A longer frame is cheaper to lend to the provider than to have it copied. */
    MOST_INJECTED = 256,
    COMPLETIONS_PER_TURN = 16,
};

/* ---- Posting ---- */

static void *descriptor_of(const struct operation *operation) {
    return operation->region ? fi_mr_desc(operation->region) : NULL;
}

static bool connect_route(struct route *route) {
    if (!ofi.needs_handshake) return true;
    int64_t now = clock_now();
    if (now < route->next_handshake) return false;
    struct wire_header header = outgoing_handshake(route);
    ssize_t result = fi_inject(ofi.port, &header, sizeof header, route->address);
    if (result == 0) LOG_ROUTE(route, "handshake sent");
    if (result == 0) route->next_handshake = now + HANDSHAKE_PERIOD;
    if (result && result != -FI_EAGAIN) keepalive_note_error(route, (int)-result);
    return false;
}

/* A write has completed only once it is in the peer's memory. */
static ssize_t post_rdma(struct zero_copy_operation *rdma) {
    struct operation *operation = &rdma->operation;
    struct tagged_part part = tagged_part(rdma);
    void *descriptor = descriptor_of(rdma->staging ? &rdma->staging->operation : operation);
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){part.start, part.bytes},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = operation->route->address,
                                 .rma_iov = &(struct fi_rma_iov){rdma->remote.address + (uint64_t)rdma->moved,
                                                                 part.bytes, rdma->remote.key},
                                 .rma_iov_count = 1,
                                 .context = operation};
    return operation->kind == READ_DATA
               ? fi_readmsg(ofi.port, &message, FI_COMPLETION)
               : fi_writemsg(ofi.port, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static ssize_t post_data(struct zero_copy_operation *tagged) {
    struct operation *operation = &tagged->operation;
    if (operation_is_rdma(operation)) return post_rdma(tagged);
    struct tagged_part part = tagged_part(tagged);
    return operation->kind == SEND_DATA ? fi_tsend(ofi.port, part.start, part.bytes, descriptor_of(operation),
                                                   operation->route->address, part.tag, operation)
                                        : fi_trecv(ofi.port, part.start, part.bytes, descriptor_of(operation),
                                                   FI_ADDR_UNSPEC, part.tag, 0, operation);
}

static int post(struct operation *operation) {
    struct bounce_buffer *bounce = (struct bounce_buffer *)operation;
    fi_addr_t address = operation->route->address;
    /* Before it exits, a process must know that its frames have left, which only completions tell. */
    if (operation->kind == SEND_FRAME && !net.is_resting &&
        bounce->bytes <= min64(MOST_INJECTED, ofi.max_inject)) {
        TRY((int)fi_inject(ofi.port, &bounce->header, bounce->bytes, address));
        incoming_complete(operation, 0);
        return 0;
    }
    TRY((int)(operation->kind == SEND_FRAME ? fi_send(ofi.port, &bounce->header, bounce->bytes,
                                                      descriptor_of(operation), address, operation)
                                            : post_data((struct zero_copy_operation *)operation)));
    list_append(&ofi.posted, &operation->link);
    return 0;
}

static void cancel(struct operation *operation) { fi_cancel(&ofi.port->fid, operation); }

/* The provider may never give back a buffer that the peer was filling. */
static void give_up(struct route *route) {
    if (ofi.receives_wanted < ofi.receive_slots / 2) ofi.receives_wanted++;
}

static void post_receives(void) {
    size_t room = (size_t)min64(WIRE_LARGEST_FRAME, ofi.max_message);
    for (; ofi.receives_posted < ofi.receives_wanted; ofi.receives_posted++) {
        struct bounce_buffer *bounce = bounce_take(MOST_CELL_DATA);
        struct operation *operation = &bounce->operation;
        operation->kind = RECEIVE_FRAME;
        ssize_t result =
            fi_recv(ofi.port, &bounce->header, room, descriptor_of(operation), FI_ADDR_UNSPEC, operation);
        if (result) {
            bounce_give_back(bounce);
            if (result == -FI_EAGAIN) return;
            net_abort("cannot receive from the network", NULL, libfabric.strerror((int)-result));
        }
        list_append(&ofi.posted, &operation->link);
    }
}

/* ---- Completions ---- */

static struct operation *take_back(struct operation *operation) {
    list_remove(&operation->link);
    ofi.receives_posted -= operation->kind == RECEIVE_FRAME;
    return operation;
}

/* A failed injection may come with no context, or with one of the provider's own. */
static COLD bool take_failure(void) {
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(ofi.completions, &failure, 0) != 1) return false;
    for (struct list *link = ofi.posted.next; link != &ofi.posted; link = link->next) {
        if (operation_of(link) != failure.op_context) continue;
        incoming_fail(take_back(operation_of(link)), failure.err ? abs(failure.err) : FI_EIO);
        break;
    }
    return true;
}

static bool poll_provider(int64_t now, bool in_background) {
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_TURN];
    if (in_background && ofi.changes >= 0 && epoll_wait(ofi.changes, &(struct epoll_event){0}, 1, 0) > 0)
        net.background.last_change = now;
    cache_sweep(); /* so that memory which the program has freed is not left pinned */
    post_receives();
    ssize_t count = fi_cq_read(ofi.completions, entries, LENGTH(entries));
    for (ssize_t i = 0; i < count; i++) incoming_complete(take_back(entries[i].op_context), entries[i].len);
    if (count == -FI_EAVAIL) return take_failure();
    if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
        net_abort("cannot read from the network", NULL, libfabric.strerror((int)-count));
    return count > 0;
}

static int try_wait(void) {
    struct fid *queue = &ofi.completions->fid;
    return ofi.changes < 0 ? -FI_ENOSYS : fi_trywait(ofi.fabric, &queue, 1);
}

static const char *explain(int error) { return libfabric.strerror(error); }

const struct driver ofi_driver = {.open = ofi_open,
                                  .stop = ofi_stop,
                                  .close = ofi_close,
                                  .add_address = ofi_add_address,
                                  .connect = connect_route,
                                  .post = post,
                                  .cancel = cancel,
                                  .give_up = give_up,
                                  .poll = poll_provider,
                                  .try_wait = try_wait,
                                  .strerror = explain,
                                  .register_memory = ofi_register,
                                  .unregister_memory = ofi_unregister,
                                  .expose = ofi_expose};
