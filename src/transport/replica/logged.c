/* Logged messages, which are copies of cells with their data, and digests of that data. */
#include "base/bytes.h"
#include "transport/replica/parts.h"

_Static_assert((int)MOST_CELL_DATA <= FREE_LIST_LARGEST, "a free list holds any cell's data");

static void *require_memory(void *memory) {
    if (!memory) boot_abort(EXIT_FAILURE, "no memory is left for what replicas keep in order to recover");
    return memory;
}

void *replica_allocate(size_t bytes) { return require_memory(calloc(1, bytes)); }

struct logged_message *logged_create(int64_t bytes) {
    struct logged_message *message = require_memory(free_list_take(&replicas.free_list, bytes));
    *message = (struct logged_message){.bytes = (int32_t)bytes};
    return message;
}

void logged_free(struct logged_message *message) {
    if (message) free_list_give_back(&replicas.free_list, message, message->bytes);
}

void logged_finish(void) { free_list_free(&replicas.free_list); }

void logged_append(struct logged_queue *queue, struct logged_message *message) {
    *(queue->first ? &queue->last->next : &queue->first) = message;
    queue->last = message;
}

struct logged_message *logged_take(struct logged_queue *queue) {
    struct logged_message *message = queue->first;
    queue->first = message->next;
    return message;
}

void logged_free_all(struct logged_queue *queue) {
    while (queue->first) logged_free(logged_take(queue));
}

/* Sums, and sums of sums so that order counts, in vectors that the compiler can add at once. */
uint32_t digest_bytes(const void *data, int64_t bytes) {
    typedef uint64_t lanes __attribute__((vector_size(16)));
    lanes sums[2] = {0}, weighted[2] = {0}, block[2];
    const char *next = data;
    for (; bytes >= (int64_t)sizeof block; bytes -= (int64_t)sizeof block, next += sizeof block) {
        memcpy(&block[0], next, sizeof(lanes));
        memcpy(&block[1], next + sizeof(lanes), sizeof(lanes));
        weighted[0] += sums[0] += block[0];
        weighted[1] += sums[1] += block[1];
    }
    lanes rest[2] = {0};
    copy_bytes(rest, next, bytes);
    lanes all = (sums[0] + rest[0]) + 3 * (sums[1] + rest[1]) + 6 * weighted[0] + 10 * weighted[1];
    return digest_mix(digest_mix(0, all[0]), all[1]);
}
