/* A hash table of pointers by nonzero keys, with linear probing. Zeroed, it is empty. */
#pragma once

#include "base/base.h"

struct table {
    struct table_entry {
        uint64_t key;
        void *item;
    } * entries; /* a power of two of them, at most half in use */
    uint32_t room, count;
};

static inline uint32_t table_home(const struct table *table, uint64_t key) {
    return (uint32_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> (33 + __builtin_clz(table->room)));
}

/* The key's entry, or else the empty one that it would take. */
static inline struct table_entry *table_entry(const struct table *table, uint64_t key) {
    for (uint32_t index = table_home(table, key);; index++) {
        struct table_entry *entry = &table->entries[index & (table->room - 1)];
        if (!entry->key || entry->key == key) return entry;
    }
}

static inline void *table_find(const struct table *table, uint64_t key) {
    return table->count ? table_entry(table, key)->item : NULL;
}

/* Replaces any item that has this key. Returns false when memory has run out. */
bool table_add(struct table *table, uint64_t key, void *item);

/* Returns the item that had this key, or NULL. */
void *table_remove(struct table *table, uint64_t key);

/* for (uint32_t i = 0; (item = table_next(table, &i));), during which nothing may be added. After removing
 * the item that it has just given, decrement `i`; some items may then be given twice. */
static inline void *table_next(const struct table *table, uint32_t *cursor) {
    while (*cursor < table->room)
        if (table->entries[(*cursor)++].key) return table->entries[*cursor - 1].item;
    return NULL;
}

/* The items are the caller's. */
static inline void table_clear(struct table *table) {
    free(table->entries);
    *table = (struct table){0};
}
