/* Bounce buffers, each of which holds one frame, in a few sizes. Registering memory is slow, so free ones are
 * kept for reuse, up to a limit. */
#include "base/reserve.h"
#include "transport/net/state.h"

enum { MOST_FREE_BYTES = 8 * MIB };

_Static_assert(offsetof(struct bounce_buffer, data) - offsetof(struct bounce_buffer, header) ==
                       WIRE_CELL_FRAME &&
                   offsetof(struct bounce_buffer, data) % CACHE_LINE == 0,
               "a frame is in one piece, and its data is aligned");

static int64_t data_room(uint32_t size_class) {
    return MOST_CELL_DATA >> 2 * (SIZE_CLASSES - 1 - size_class);
}

int64_t bounce_footprint(const struct bounce_buffer *bounce) {
    return (int64_t)sizeof *bounce + data_room(bounce->size_class);
}

static COLD struct bounce_buffer *bounce_create(uint32_t size_class) {
    struct bounce_buffer *bounce;
    do bounce = aligned_alloc(CACHE_LINE, sizeof *bounce + data_room(size_class));
    while (!bounce && reserve_release());
    if (!bounce) boot_abort(EXIT_FAILURE, "no memory is left for a message on the network");
    *bounce = (struct bounce_buffer){.size_class = size_class};
    int result =
        operation_register(&bounce->operation, &bounce->header, WIRE_CELL_FRAME + data_room(size_class),
                           FI_SEND | FI_RECV | (net.traits.has_rdma ? FI_READ | FI_WRITE : 0));
    if (result)
        net_abort("cannot register memory with the network (is ulimit -l too low?)", NULL,
                  net.driver->strerror(-result));
    return bounce;
}

static void bounce_destroy(struct bounce_buffer *bounce) {
    operation_unregister(&bounce->operation);
    free(bounce);
}

struct bounce_buffer *bounce_take(int64_t data_bytes) {
    net_assert_locked();
    uint32_t size_class = 0;
    while (data_room(size_class) < data_bytes) size_class++;
    if (!net.free_buffers[size_class]) return bounce_create(size_class);
    struct bounce_buffer *bounce = bounce_of(net.free_buffers[size_class]);
    net.free_buffers[size_class] = bounce->operation.link.next;
    net.free_bytes -= bounce_footprint(bounce);
    return bounce;
}

void bounce_give_back(struct bounce_buffer *bounce) {
    net_assert_locked();
    if (bounce->payload) tagged_free(bounce->payload);
    bounce->payload = NULL;
    if (net.free_bytes >= MOST_FREE_BYTES && net.free_buffers[bounce->size_class]) {
        bounce_destroy(bounce);
        return;
    }
    bounce->operation.link.next = net.free_buffers[bounce->size_class];
    net.free_buffers[bounce->size_class] = &bounce->operation.link;
    net.free_bytes += bounce_footprint(bounce);
}

void bounce_finish(void) {
    for (uint32_t size_class = 0; size_class < SIZE_CLASSES; size_class++)
        while (net.free_buffers[size_class]) bounce_destroy(bounce_take(data_room(size_class)));
}
