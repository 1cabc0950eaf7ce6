#include "base/table.h"

static bool grow(struct table *table) {
    struct table grown = {.room = table->room ? 2 * table->room : 16, .count = table->count};
    if (!(grown.entries = calloc(grown.room, sizeof *grown.entries))) return false;
    for (uint32_t i = 0; i < table->room; i++)
        if (table->entries[i].key) *table_entry(&grown, table->entries[i].key) = table->entries[i];
    free(table->entries);
    *table = grown;
    return true;
}

bool table_add(struct table *table, uint64_t key, void *item) {
    if (2 * (table->count + 1) > table->room && !grow(table)) return false;
    struct table_entry *entry = table_entry(table, key);
    table->count += !entry->key;
    *entry = (struct table_entry){key, item};
    return true;
}

/* A search stops at the first empty entry, so each later entry that a search would then miss fills the gap.
 */
void *table_remove(struct table *table, uint64_t key) {
    struct table_entry *found = table->count ? table_entry(table, key) : NULL;
    if (!found || !found->key) return NULL;
    void *item = found->item;
    uint32_t mask = table->room - 1, gap = (uint32_t)(found - table->entries);
    for (uint32_t next = (gap + 1) & mask; table->entries[next].key; next = (next + 1) & mask) {
        if (((next - table_home(table, table->entries[next].key)) & mask) < ((next - gap) & mask)) continue;
        table->entries[gap] = table->entries[next];
        gap = next;
    }
    table->entries[gap] = (struct table_entry){0};
    table->count--;
    return item;
}
