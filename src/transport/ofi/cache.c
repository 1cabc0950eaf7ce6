/* The registration cache. Registering pins pages, and the adapter goes on using those after the program has
 * put others at their address. So a region is kept only while the monitor vouches for its pages.
 *
 * Regions are never merged. A region's pages all hold data of the transfer that made it, so no other thread
 * may be discarding one meanwhile. That matters, since madvise is reported before it takes effect. */
#include "transport/ofi/ofi.h"

/* An adapter has only so many regions. A search of them all takes far less time than a registration. */
enum { MOST_ENTRIES = 1024 };

struct cache_entry {
    struct list link;
    struct region_scope covers;
    struct fid_mr *region;
    int users;
    bool is_stale; /* it is closed when its last user leaves */
};

static struct {
    struct list entries; /* the most lately used first */
    int count;
    int64_t bytes;
} cache = {.entries = LIST_EMPTY(cache.entries)};

static struct cache_entry *entry_of(struct list *link) {
    return CONTAINER_OF(link, struct cache_entry, link);
}

static int64_t pinned_by(const struct cache_entry *entry) {
    struct address_range pages = range_in_pages(entry->covers.range);
    return (int64_t)(pages.end - pages.start);
}

static void drop(struct cache_entry *entry) {
    entry->is_stale = true;
    if (entry->users > 0) return;
    list_remove(&entry->link);
    cache.count--;
    cache.bytes -= pinned_by(entry);
    fi_close(&entry->region->fid);
    free(entry);
}

static void drop_changed(struct address_range changed) {
    for (struct list *link = cache.entries.next, *next; link != &cache.entries; link = next) {
        next = link->next;
        if (ranges_meet(entry_of(link)->covers.range, changed)) drop(entry_of(link));
    }
}

void cache_sweep(void) { monitor_report(drop_changed); }

static bool shrink_to(int most_entries, int64_t most_bytes) {
    for (struct list *link = cache.entries.prev, *previous;; link = previous) {
        if (cache.count <= most_entries && cache.bytes <= most_bytes) return true;
        if (link == &cache.entries) return false;
        previous = link->prev;
        if (entry_of(link)->users == 0) drop(entry_of(link));
    }
}

bool cache_trim(int64_t most_bytes) { return shrink_to(MOST_ENTRIES, max64(most_bytes, 0)); }

static bool serves(const struct region_scope *made, const struct region_scope *wanted) {
    if (made->is_exact || wanted->is_exact)
        return made->access == wanted->access && made->range.start == wanted->range.start &&
               made->range.end == wanted->range.end;
    return !(wanted->access & ~made->access) && made->range.start <= wanted->range.start &&
           wanted->range.end <= made->range.end;
}

struct fid_mr *cache_find(const struct region_scope *wanted) {
    bool is_watched = cache.count > 0 && monitor_is_watching(range_in_pages(wanted->range));
    cache_sweep();
    for (struct list *link = cache.entries.next; is_watched && link != &cache.entries; link = link->next) {
        struct cache_entry *entry = entry_of(link);
        if (entry->is_stale || !serves(&entry->covers, wanted)) continue;
        list_remove(link);
        list_append(cache.entries.next, link);
        entry->users++;
        return entry->region;
    }
    return NULL;
}

bool cache_prepare(const struct region_scope *wanted) {
    return monitor_watch(range_in_pages(wanted->range), drop_changed) &&
           shrink_to(MOST_ENTRIES - 1, INT64_MAX);
}

void cache_add(const struct region_scope *made, struct fid_mr *region) {
    struct cache_entry *entry = malloc(sizeof *entry);
    if (!entry) return;
    *entry = (struct cache_entry){.covers = *made, .region = region, .users = 1};
    list_append(cache.entries.next, &entry->link);
    cache.count++;
    cache.bytes += pinned_by(entry);
}

void cache_release(struct fid_mr *region) {
    for (struct list *link = cache.entries.next; link != &cache.entries; link = link->next) {
        struct cache_entry *entry = entry_of(link);
        if (entry->region != region) continue;
        entry->users--;
        if (entry->is_stale) drop(entry);
        return;
    }
    fi_close(&region->fid);
}
