/* RDMA: exposing memory to peers, and reading and writing theirs. A read or a write is a zero-copy operation
 * like a tagged one, and goes in parts and ends as those do (tagged.c). */
#include "transport/net/state.h"

/* An adapter has only so many keys, and a program may have any number of sends that wait. */
enum { MOST_EXPOSED_MESSAGES = 1024 };

struct exposed_memory {
    struct operation operation; /* for its region, and its place in `net.exposed` */
    int64_t bytes;
    bool is_window;
};

bool rdma_is_available(void) { return net.is_open && net.traits.has_rdma; }

struct exposed_memory *rdma_expose(void *start, int64_t bytes, bool is_window, struct remote_key *key) {
    *key = (struct remote_key){0};
    struct exposed_memory *exposed = malloc(sizeof *exposed);
    if (!exposed) return NULL;
    *exposed = (struct exposed_memory){.bytes = bytes, .is_window = is_window};
    net_lock();
    bool is_exposed = net.is_open && bytes > 0 && bytes <= net.traits.most_exposed - net.exposed_bytes &&
                      (is_window || net.exposed_messages < MOST_EXPOSED_MESSAGES) &&
                      net.driver->expose(&exposed->operation, start, (size_t)bytes, is_window, key) == 0;
    if (is_exposed) {
        list_append(&net.exposed, &exposed->operation.link);
        net.exposed_bytes += bytes;
        net.exposed_messages += !is_window;
    }
    net_unlock();
    if (is_exposed) return exposed;
    free(exposed);
    return NULL;
}

/* An adapter that has stayed open is left alone, since libfabric may have been unloaded. */
void rdma_conceal(struct exposed_memory *exposed) {
    net_lock();
    if (net.is_open) operation_unregister(&exposed->operation);
    list_remove(&exposed->operation.link);
    net.exposed_bytes -= exposed->bytes;
    net.exposed_messages -= !exposed->is_window;
    net_unlock();
    free(exposed);
}

void rdma_finish(void) {
    for (struct list *link = net.exposed.next; link != &net.exposed; link = link->next)
        operation_unregister(operation_of(link));
}

/* Copying a little costs less than finding its registration. */
static bool prepare(struct zero_copy_operation *rdma) {
    bool is_read = rdma->operation.kind == READ_DATA;
    if (rdma->bytes > RDMA_STAGED_BYTES) return tagged_register(rdma, is_read ? FI_READ : FI_WRITE);
    rdma->staging = bounce_take(rdma->bytes);
    if (!is_read) memcpy(rdma->staging->data, rdma->start, (size_t)rdma->bytes);
    return true;
}

bool rdma_start(struct endpoint *endpoint, enum rdma_direction direction,
                const struct zero_copy_buffer *buffer, const struct remote_key *key, int64_t offset) {
    ASSERT(offset >= 0 && buffer->bytes > 0 && buffer->bytes <= key->bytes - offset);
    struct route *route = endpoint->state;
    struct zero_copy_operation *rdma = malloc(sizeof *rdma);
    if (!rdma) return false;
    *rdma = (struct zero_copy_operation){
        .operation = {.kind = direction == RDMA_READ ? READ_DATA : WRITE_DATA, .route = route},
        .start = buffer->start,
        .bytes = buffer->bytes,
        .owner = buffer->completion,
        .remote = {key->address + (uint64_t)offset, key->key, buffer->bytes}};
    net_lock();
    bool is_started = net.is_open && !route->is_gone && prepare(rdma);
    if (is_started) {
        route->is_watched = true;
        net.tagged_count++;
        net.rdma_started++;
        outgoing_submit(&rdma->operation);
        note_time(&net.last_traffic, clock_now());
    }
    net_unlock();
    if (!is_started) free(rdma);
    return is_started;
}

void rdma_land(struct zero_copy_operation *rdma) {
    bool is_read = rdma->operation.kind == READ_DATA;
    if (is_read && rdma->staging) memcpy(rdma->start, rdma->staging->data, (size_t)rdma->bytes);
    count_bytes(is_read ? &net.rdma_read_bytes : &net.rdma_written_bytes, rdma->bytes);
}
