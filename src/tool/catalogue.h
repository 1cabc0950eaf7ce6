/* What the files of src/tool offer each other. */
#pragma once

#include "base/list.h"
#include "tool/tool.h"

/* Stores a result unless the program has declined it. */
#define GIVE(place, value)                                                                                   \
    do {                                                                                                     \
        if (place) *(place) = (value);                                                                       \
    } while (0)

/* MPI_T must be initialised, and the arguments `are_valid`. */
int tool_check(bool are_valid);
int tool_check_index(enum tool_table table, int index);

/* Its handle is its address. The items' values count from 0. */
struct enumeration {
    const char *name;
    int count;
    const char *const *items;
};

void tool_give_text(struct text_place place, const char *text);
void tool_give_answer(const struct tool_answer *answer, const char *name, const char *meaning,
                      const struct enumeration *enumeration);
int tool_give_empty_info(MPI_Info *info);

/* ---- Handles ---- */

enum item_kind { ITEM_CONTROL, ITEM_SESSION, ITEM_MEASURE, ITEM_REGISTRATION, ITEM_INSTANCE, ITEM_KINDS };

/* The start of whatever the program has a handle for. The last MPI_T_finalize frees all that are left. */
struct item {
    struct list link;
    uint32_t handle;
    int index; /* in its table */
};

extern struct list tool_items[ITEM_KINDS];

/* The rest of the `size` bytes are zero. NULL if memory has run out. */
void *item_create(enum item_kind kind, size_t size, int index);
void item_destroy(struct item *item);

/* `item` is the address of a pointer. */
int item_find(enum item_kind kind, const void *handle, void *item);

static inline struct item *item_of(struct list *link) { return CONTAINER_OF(link, struct item, link); }
static inline void *item_handle(const struct item *item) { return handle_encode_tool(item->handle); }

/* ---- The tables ---- */

const char *cvar_name(int index);

extern const int measure_count;
extern const struct enumeration flow_states;
const char *pvar_name(int index);

enum { EVENT_SETTING_CHANGED, EVENT_COUNT };
extern const struct enumeration event_elements;
const char *event_name(int index);

/* Releases the lock while it runs callbacks. */
void event_raise_setting_changed(int setting);
