#include "abi/abi.h"

#include <assert.h>

/* The table starts in static memory, so that predefining a handle cannot fail. */
static struct handle_slot first_slots[2 * HANDLE_PREDEFINED_SLOTS];

struct handle_table handle_table = {
    .slots = first_slots, .used = HANDLE_PREDEFINED_SLOTS, .capacity = LENGTH(first_slots)};

static bool grow_table(void) {
    if (handle_table.capacity > HANDLE_SLOT_MASK) return false;
    size_t bytes = handle_table.capacity * sizeof *handle_table.slots;
    bool is_static = handle_table.slots == first_slots;
    struct handle_slot *slots = realloc(is_static ? NULL : handle_table.slots, 2 * bytes);
    if (!slots) return false;
    if (is_static) {
        memcpy(slots, first_slots, bytes);
        memset(first_slots, 0, bytes);
    }
    handle_table.slots = slots;
    handle_table.capacity *= 2;
    return true;
}

uint32_t handle_create(void *object) {
    uint32_t number = handle_table.first_free, handle;
    if (number) {
        handle_table.first_free = handle_table.slots[number].next_free;
        handle = handle_successor((uint32_t)handle_table.slots[number].key);
    } else {
        if (handle_table.used == handle_table.capacity && !grow_table()) return 0;
        number = handle_table.used++;
        handle = HANDLE_DYNAMIC | number;
    }
    handle_table.slots[number] = (struct handle_slot){.key = handle, .object = object};
    return handle;
}

void handle_destroy(uint32_t handle) {
    uint32_t number = handle & HANDLE_SLOT_MASK;
    handle_table.slots[number] = (struct handle_slot){.key = handle, .next_free = handle_table.first_free};
    handle_table.first_free = number;
}

void handle_finish(void) {
    struct handle_slot *slots = handle_table.slots;
    if (slots == first_slots) return;
    uint32_t live = handle_table.used - HANDLE_PREDEFINED_SLOTS;
    for (uint32_t number = handle_table.first_free; number; number = slots[number].next_free) live--;
    if (live > 0) return;
    memcpy(first_slots, slots, HANDLE_PREDEFINED_SLOTS * sizeof *slots);
    free(slots);
    handle_table = (struct handle_table){first_slots, HANDLE_PREDEFINED_SLOTS, LENGTH(first_slots), 0};
}

void handle_predefine(enum handle_kind kind, uint32_t handle, void *object) {
    struct handle_slot *slot = &handle_table.slots[handle_slot_number(handle)];
    assert(object && (!slot->key || slot->key == handle_key(kind, handle)));
    *slot = (struct handle_slot){.key = handle_key(kind, handle), .object = object};
}

void handle_undefine(uint32_t handle) {
    handle_table.slots[handle_slot_number(handle)] = (struct handle_slot){0};
}

uint32_t handle_null(enum handle_kind kind) {
    switch (kind) {
    case HANDLE_COMM: return HANDLE_BITS(MPI_COMM_NULL);
    case HANDLE_TYPE: return HANDLE_BITS(MPI_DATATYPE_NULL);
    case HANDLE_GROUP: return HANDLE_BITS(MPI_GROUP_NULL);
    case HANDLE_OP: return HANDLE_BITS(MPI_OP_NULL);
    case HANDLE_INFO: return HANDLE_BITS(MPI_INFO_NULL);
    case HANDLE_ERRHANDLER: return HANDLE_BITS(MPI_ERRHANDLER_NULL);
    case HANDLE_REQUEST: return HANDLE_BITS(MPI_REQUEST_NULL);
    case HANDLE_WIN: return HANDLE_BITS(MPI_WIN_NULL);
    case HANDLE_MESSAGE: return HANDLE_BITS(MPI_MESSAGE_NULL);
    case HANDLE_FILE: return HANDLE_BITS(MPI_FILE_NULL);
    case HANDLE_SESSION: return HANDLE_BITS(MPI_SESSION_NULL);
    default: return HANDLE_BITS(MPI_KEYVAL_INVALID);
    }
}
