/* Zero-copy transfers: contiguous data goes between the program's own buffers as tagged messages.
 * The tags are random, so a stranger cannot guess them.
 *
 * In a rendezvous the receiver posts its buffer first, and tells the sender the tag. In eager zero-copy the
 * sender chooses the tag, and sends the payload right behind the frame that has the tag and the envelope. If
 * no matching receive is posted, that payload goes to a temporary buffer. */
#include <errno.h>
#include <sys/random.h>

#include "transport/net/state.h"

/* Frames pass between the parts, so that a slow link does not look like a silent peer. */
enum { LARGEST_PART = 16 * MIB };

bool tagged_draw_tags(void) {
    return getrandom(&net.next_tag, sizeof net.next_tag, 0) == sizeof net.next_tag;
}

static int64_t part_limit(void) { return min64(net.traits.longest_part, LARGEST_PART); }

struct tagged_part tagged_part(const struct zero_copy_operation *tagged) {
    return (struct tagged_part){(tagged->staging ? tagged->staging->data : tagged->start) + tagged->moved,
                                (size_t)min64(tagged->bytes - tagged->moved, part_limit()),
                                tagged->tag & net.traits.tag_mask};
}

/* A temporary buffer cannot be refused, and the credits bound those. */
bool tagged_register(struct zero_copy_operation *tagged, uint64_t access) {
    int64_t charge = net.driver->register_memory && tagged->owner.complete ? tagged->bytes : 0;
    if (charge && charge > net.traits.most_exposed - net.exposed_bytes) return false;
    if (operation_register(&tagged->operation, tagged->start, (size_t)tagged->bytes, access) != 0)
        return false;
    net.exposed_bytes += tagged->charged = charge;
    return true;
}

void tagged_free(struct zero_copy_operation *tagged) {
    net.exposed_bytes -= tagged->charged;
    if (tagged->staging) bounce_give_back(tagged->staging);
    net.rdma_ended += operation_is_rdma(&tagged->operation);
    operation_unregister(&tagged->operation);
    if (tagged->owner.complete)
        net.tagged_count--;
    else
        free(tagged->start);
    free(tagged);
}

void tagged_end(struct zero_copy_operation *tagged) {
    if (tagged->owner.complete)
        tagged_free(tagged);
    else
        operation_unregister(&tagged->operation);
}

/* The frames that were held behind a payload go to the front of `arrived`, ahead of any later ones of their
 * route. */
static void release_held(struct route *route) {
    while (!list_is_empty(&route->held)) {
        struct list *last = route->held.prev;
        list_remove(last);
        list_append(net.arrived.next, last);
    }
}

void tagged_advance(struct zero_copy_operation *tagged, size_t bytes) {
    struct route *route = tagged->operation.route;
    bool is_receive = tagged->operation.kind == RECEIVE_DATA;
    if (route && is_receive && bytes != tagged_part(tagged).bytes) keepalive_note_error(route, EMSGSIZE);
    if (!route || route->error || route->is_gone) {
        tagged_end(tagged);
        return;
    }
    if (is_receive) route->silence = 0;
    tagged->moved += (int64_t)tagged_part(tagged).bytes;
    ASSERT(tagged->moved <= tagged->bytes);
    tagged->tag++;
    if (tagged->moved < tagged->bytes) {
        outgoing_submit(&tagged->operation);
        return;
    }
    operation_unregister(&tagged->operation);
    if (operation_is_rdma(&tagged->operation)) rdma_land(tagged);
    if (tagged->owner.complete)
        list_append(&net.landed, &tagged->operation.link);
    else
        release_held(route);
    atomic_store_explicit(&net.has_news, true, memory_order_relaxed);
}

static struct zero_copy_operation *tagged_create(enum operation_kind kind, struct route *route,
                                                 const struct zero_copy_buffer *buffer, uint64_t tag) {
    net_assert_locked();
    struct zero_copy_operation *tagged = net.is_open ? malloc(sizeof *tagged) : NULL;
    if (!tagged) return NULL;
    *tagged = (struct zero_copy_operation){.operation = {.kind = kind, .route = route},
                                           .start = buffer->start,
                                           .bytes = buffer->bytes,
                                           .tag = tag,
                                           .owner = buffer->completion};
    if (buffer->completion.complete) net.tagged_count++;
    if (tagged_register(tagged, kind == SEND_DATA ? FI_SEND : FI_RECV)) return tagged;
    tagged_free(tagged);
    return NULL;
}

struct zero_copy_operation *tagged_post_receive(struct endpoint *endpoint,
                                                const struct zero_copy_buffer *buffer, uint64_t *tag) {
    net_lock();
    bool has_room = net.is_open && net.tagged_count < net.traits.most_tagged;
    struct zero_copy_operation *tagged =
        has_room ? tagged_create(RECEIVE_DATA, endpoint->state, buffer, net.next_tag) : NULL;
    if (tagged && net.driver->post(&tagged->operation) != 0) {
        tagged_free(tagged);
        tagged = NULL;
    }
    *tag = net.next_tag;
    if (tagged) net.next_tag += (uint64_t)(buffer->bytes / part_limit() + 1);
    net_unlock();
    return tagged;
}

bool tagged_send(struct endpoint *endpoint, const struct zero_copy_buffer *buffer, uint64_t tag) {
    net_lock();
    struct route *route = endpoint->state;
    struct zero_copy_operation *tagged = route->is_gone ? NULL : tagged_create(SEND_DATA, route, buffer, tag);
    if (tagged) outgoing_submit(&tagged->operation);
    net_unlock();
    return tagged;
}

/* Without a route, it is freed when the provider gives it back. */
void tagged_cancel(struct zero_copy_operation *tagged) {
    net_lock();
    if (net.is_open) {
        tagged->operation.route = NULL;
        net.driver->cancel(&tagged->operation);
    }
    net_unlock();
}

/* ---- Eager zero-copy ---- */

struct zero_copy_operation *tagged_prepare_eager(struct route *route, const struct zero_copy_buffer *buffer) {
    if (buffer->bytes <= MOST_CELL_DATA || buffer->bytes > min64(part_limit(), WIRE_LARGEST_EAGER) ||
        net.tagged_count >= net.traits.most_eager_tagged || route->is_gone ||
        !outgoing_has_room(route, buffer->bytes + (int64_t)sizeof(struct wire_eager)))
        return NULL;
    return tagged_create(SEND_DATA, route, buffer, net.next_tag++);
}

void tagged_describe_eager(struct zero_copy_operation *tagged, struct wire_eager *eager) {
    eager->tag = tagged->tag;
    memcpy(eager->head, tagged->start, sizeof eager->head);
    tagged->moved = sizeof eager->head;
}

static struct zero_copy_operation *receive_payload(const struct bounce_buffer *bounce,
                                                   const struct zero_copy_buffer *buffer) {
    const struct wire_eager *eager = (const void *)bounce->data;
    struct zero_copy_operation *tagged =
        tagged_create(RECEIVE_DATA, bounce->operation.route, buffer, eager->tag);
    if (!tagged) return NULL;
    memcpy(tagged->start, eager->head, sizeof eager->head);
    tagged->moved = sizeof eager->head;
    outgoing_submit(&tagged->operation);
    return tagged;
}

bool tagged_place(const struct bounce_buffer *bounce, const struct zero_copy_buffer *buffer) {
    return receive_payload(bounce, buffer);
}

void tagged_buffer(struct bounce_buffer *bounce) {
    struct zero_copy_buffer buffer = {.start = malloc(bounce_payload_bytes(bounce)),
                                      .bytes = bounce_payload_bytes(bounce)};
    if (!buffer.start || !(bounce->payload = receive_payload(bounce, &buffer)))
        net_abort("cannot hold a message from", bounce->operation.route,
                  "no memory is left, or none can be registered");
}

void tagged_buffer_all(void) {
    for (struct list *link = net.arrived.prev; net.unplaced > 0; link = link->prev) {
        if (!bounce_is_unplaced(bounce_of(link))) continue;
        tagged_buffer(bounce_of(link));
        net.unplaced--;
    }
}
