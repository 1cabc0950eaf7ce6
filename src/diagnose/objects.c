/* Looking through the program's objects and buffers. It allocates nothing, so a signal handler may use it. */
#include "diagnose/parts.h"

void *handles_next(enum handle_kind kind, uint32_t *slot) {
    for (*slot = (uint32_t)max64(*slot, HANDLE_PREDEFINED_SLOTS); *slot < handle_slot_limit();) {
        const struct handle_slot *entry = handle_slot((*slot)++);
        if (entry && entry->key >> 32 == kind) return entry->object;
    }
    return NULL;
}

bool buffer_span(const struct buffer *buffer, struct byte_span *span) {
    const struct type *type = buffer->type;
    int64_t reach;
    if (buffer->count <= 0 || type->size == 0 ||
        __builtin_mul_overflow(buffer->count - 1, type->extent, &reach))
        return false;
    uintptr_t first = (uintptr_t)buffer_start(buffer);
    *span = (struct byte_span){first + (uintptr_t)min64(reach, 0),
                               first + (uintptr_t)max64(reach, 0) + (uintptr_t)type->true_extent};
    return true;
}

static struct collective_side side_of(const char *name, const struct buffer *whole,
                                      const struct blocks *blocks, int count, const int *ranks) {
    if (whole) return (struct collective_side){name, whole, .count = count > 0};
    return (struct collective_side){name, NULL, blocks, blocks ? count : 0, ranks};
}

bool collective_sides(const struct collective *call, const struct team *team, struct collective_side *given,
                      struct collective_side *taken) {
    const struct neighbours *around = call->neighbours;
    const struct buffer *send = call->send, *receive = call->receive;
    bool is_root = coll_is_root(team, call->root);
    if (call->kind == KIND_BCAST && is_root) send = receive, receive = NULL;
    if (call->kind == KIND_REDUCE && call->root == MPI_ROOT) send = NULL;
    if ((call->kind == KIND_REDUCE && !is_root) || (call->kind == KIND_EXSCAN && team->rank == 0))
        receive = NULL;
    *given = side_of(call->kind == KIND_BCAST ? "buffer" : "sendbuf", send, call->send_blocks,
                     around ? around->destination_count : team->size, around ? around->destinations : NULL);
    *taken = side_of(call->kind == KIND_BCAST ? "buffer" : "recvbuf", receive, call->receive_blocks,
                     around ? around->source_count : team->size, around ? around->sources : NULL);
    bool is_in_place =
        (send && call->receive && call->kind != KIND_BCAST && send->base == call->receive->base) ||
        (call->send_blocks && call->send_blocks == call->receive_blocks) ||
        (call->kind == KIND_ALLGATHER && !team->local &&
         send->base == block_at(call->receive_blocks, team->rank).base);
    if (is_in_place) given->name = "recvbuf";
    return is_in_place;
}

struct buffer side_buffer(const struct collective_side *side, int index) {
    if (side->whole) return *side->whole;
    return side->ranks && side->ranks[index] == MPI_PROC_NULL ? *BYTES(NULL, 0)
                                                              : block_at(side->blocks, index);
}
