/* A hash table of pointers by nonzero 32-bit keys, from which nothing is removed. Zeroed, it is empty. */
#pragma once

#include "base/base.h"

struct table {
    struct table_entry {
        uint32_t key;
        void *item;
    } * entries; /* a power of two of them, at most half in use */
    uint32_t room, count;
};

static inline struct table_entry *table_entry(const struct table *table, uint32_t key) {
    for (uint32_t index = key * 2654435761u >> 8;; index++) {
        struct table_entry *entry = &table->entries[index & (table->room - 1)];
        if (!entry->key || entry->key == key) return entry;
    }
}

static inline void *table_find(const struct table *table, uint32_t key) {
    return table->count ? table_entry(table, key)->item : NULL;
}

/* For a key that is not there. Returns false when memory has run out. */
static inline bool table_add(struct table *table, uint32_t key, void *item) {
    if (2 * (table->count + 1) > table->room) {
        struct table grown = {.room = table->room ? 2 * table->room : 16, .count = table->count};
        if (!(grown.entries = calloc(grown.room, sizeof *grown.entries))) return false;
        for (uint32_t i = 0; i < table->room; i++)
            if (table->entries[i].key) *table_entry(&grown, table->entries[i].key) = table->entries[i];
        free(table->entries);
        *table = grown;
    }
    *table_entry(table, key) = (struct table_entry){key, item};
    table->count++;
    return true;
}

/* for (uint32_t i = 0; (item = table_next(table, &i));), during which nothing may be added. */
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
