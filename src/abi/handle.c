#include "abi/abi.h"

/* A pool takes whole pairs of cache lines, so that threads under different locks never write to the same. */
enum { SLOTS_PER_RUN = CACHE_PAIR / sizeof(struct handle_slot) };

struct handle_table handle_table;
static struct { _Alignas(CACHE_PAIR) uint32_t first_free; } pools[MOST_LOCKS];

static bool make_chunk_for(uint32_t number) {
    if (handle_slot(number)) return true;
    struct handle_slot *none = NULL, *chunk = aligned_alloc(CACHE_PAIR, sizeof handle_table.first);
    if (!chunk) return false;
    memset(chunk, 0, sizeof handle_table.first);
    if (!atomic_compare_exchange_strong(&handle_table.chunks[number / HANDLE_CHUNK_SLOTS], &none, chunk))
        free(chunk);
    return true;
}

static bool refill(int pool) {
    uint32_t used = handle_table.used;
    do {
        uint32_t number = HANDLE_PREDEFINED_SLOTS + used;
        if (number > HANDLE_SLOT_MASK || !make_chunk_for(number)) return false;
    } while (!atomic_compare_exchange_weak(&handle_table.used, &used, used + SLOTS_PER_RUN));
    for (uint32_t i = SLOTS_PER_RUN; i-- > 0;)
        handle_destroy(pool, ~(uint32_t)HANDLE_SLOT_MASK | (HANDLE_PREDEFINED_SLOTS + used + i));
    return true;
}

uint32_t handle_create(int pool, void *object) {
    if (!pools[pool].first_free && !refill(pool)) return 0;
    struct handle_slot *slot = handle_slot(pools[pool].first_free);
    uint32_t handle = handle_successor((uint32_t)slot->key);
    pools[pool].first_free = slot->next_free;
    handle_withdraw(slot, handle);
    slot->object = object;
    return handle;
}

void handle_destroy(int pool, uint32_t handle) {
    uint32_t number = handle & HANDLE_SLOT_MASK;
    struct handle_slot *slot = handle_slot(number);
    handle_withdraw(slot, handle);
    slot->object = NULL;
    slot->next_free = pools[pool].first_free;
    pools[pool].first_free = number;
}

void handle_finish(void) {
    uint32_t live = handle_table.used;
    for (int pool = 0; pool < MOST_LOCKS; pool++)
        for (uint32_t number = pools[pool].first_free; number; number = handle_slot(number)->next_free)
            live--;
    if (live > 0) return;
    for (uint32_t chunk = 1; chunk < LENGTH(handle_table.chunks) && handle_table.chunks[chunk]; chunk++)
        free(atomic_exchange(&handle_table.chunks[chunk], NULL));
    memset(pools, 0, sizeof pools);
    handle_table.used = 0;
}

void handle_predefine(enum handle_kind kind, uint32_t handle, void *object) {
    struct handle_slot *slot = &handle_table.first[handle_slot_number(handle)];
    ASSERT(object && (!slot->key || slot->key == handle_key(kind, handle)));
    slot->object = object;
    handle_publish(slot, kind, handle);
}

void handle_undefine(uint32_t handle) {
    handle_table.first[handle_slot_number(handle)] = (struct handle_slot){0};
}

uint32_t handle_null(enum handle_kind kind) {
    switch (kind) {
    case HANDLE_COMM: return handle_decode_comm(MPI_COMM_NULL);
    case HANDLE_TYPE: return handle_decode_type(MPI_DATATYPE_NULL);
    case HANDLE_GROUP: return handle_decode_group(MPI_GROUP_NULL);
    case HANDLE_OP: return handle_decode_op(MPI_OP_NULL);
    case HANDLE_INFO: return handle_decode_info(MPI_INFO_NULL);
    case HANDLE_ERRHANDLER: return handle_decode_errhandler(MPI_ERRHANDLER_NULL);
    case HANDLE_REQUEST: return handle_decode_request(MPI_REQUEST_NULL);
    case HANDLE_WIN: return handle_decode_win(MPI_WIN_NULL);
    case HANDLE_MESSAGE: return handle_decode_message(MPI_MESSAGE_NULL);
    case HANDLE_FILE: return handle_decode_file(MPI_FILE_NULL);
    case HANDLE_SESSION: return handle_decode_session(MPI_SESSION_NULL);
    default: return (uint32_t)MPI_KEYVAL_INVALID;
    }
}
