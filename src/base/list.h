/* Circular lists whose links live inside their items. A list is a link that belongs to no item. */
#pragma once

#include "base/base.h"

struct list {
    struct list *next, *prev;
};

#define LIST_EMPTY(list)                                                                                     \
    { &(list), &(list) }

static inline void list_init(struct list *list) { list->next = list->prev = list; }
static inline bool list_is_empty(const struct list *list) { return list->next == list; }

static inline size_t list_length(const struct list *list) {
    size_t length = 0;
    for (const struct list *link = list->next; link != list; link = link->next) length++;
    return length;
}

static inline void list_append(struct list *list, struct list *link) {
    link->next = list;
    link->prev = list->prev;
    list->prev->next = link;
    list->prev = link;
}

static inline void list_remove(struct list *link) {
    link->prev->next = link->next;
    link->next->prev = link->prev;
}
