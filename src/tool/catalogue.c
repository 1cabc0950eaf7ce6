/* Starting and stopping, handles, names, enumerations and categories. */
#include "tool/catalogue.h"

#include "base/settings.h"

/* The table of handles serves these kinds too, under numbers that no enum handle_kind has. */
enum { FIRST_HANDLE_KIND = 64 };

struct list tool_items[ITEM_KINDS];
static int users;

int tool_init(int required, int *provided) {
    if (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
        required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE)
        return MPI_T_ERR_INVALID;
    if (users++ == 0)
        for (int kind = 0; kind < ITEM_KINDS; kind++) list_init(&tool_items[kind]);
    GIVE(provided, required);
    return MPI_SUCCESS;
}

int tool_finalize(void) {
    TRY(tool_check(true));
    if (--users > 0) return MPI_SUCCESS;
    for (struct list *items = tool_items; items < tool_items + ITEM_KINDS; items++)
        for (struct list *link = items->next, *next; link != items; link = next) {
            next = link->next;
            item_destroy(item_of(link));
        }
    return MPI_SUCCESS;
}

int tool_check(bool are_valid) {
    return users == 0 ? MPI_T_ERR_NOT_INITIALIZED : are_valid ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

/* ---- Handles ---- */

static enum handle_kind handle_kind_of(enum item_kind kind) {
    return (enum handle_kind)(FIRST_HANDLE_KIND + kind);
}

void *item_create(enum item_kind kind, size_t size, int index) {
    struct item *item = calloc(1, size);
    if (!item || !(item->handle = handle_create(0, item))) {
        free(item);
        return NULL;
    }
    item->index = index;
    handle_publish(handle_slot_of(item->handle), handle_kind_of(kind), item->handle);
    list_append(&tool_items[kind], &item->link);
    return item;
}

void item_destroy(struct item *item) {
    list_remove(&item->link);
    handle_destroy(0, item->handle);
    free(item);
}

int item_find(enum item_kind kind, const void *handle, void *item) {
    TRY(tool_check(true));
    struct item *found = handle_find(handle_kind_of(kind), handle_decode_tool(handle));
    if (!found || item_handle(found) != handle)
        return kind == ITEM_SESSION ? MPI_T_ERR_INVALID_SESSION : MPI_T_ERR_INVALID_HANDLE;
    memcpy(item, &(void *){found}, sizeof(void *));
    return MPI_SUCCESS;
}

/* ---- Answers ---- */

/* The length always counts the terminator. It is that of the whole text only if nothing is stored. */
void tool_give_text(struct text_place place, const char *text) {
    if (!place.room) return;
    bool stores = place.text && *place.room > 0;
    *place.room = 1 + (stores ? text_copy(place.text, (size_t)*place.room, text) : (int)strlen(text));
}

void tool_give_answer(const struct tool_answer *answer, const char *name, const char *meaning,
                      const struct enumeration *enumeration) {
    tool_give_text(answer->name, name);
    tool_give_text(answer->meaning, meaning);
    GIVE(answer->verbosity, MPI_T_VERBOSITY_USER_BASIC);
    GIVE(answer->bind, MPI_T_BIND_NO_OBJECT);
    GIVE(answer->enumeration, (MPI_T_enum)(void *)enumeration);
}

int tool_give_empty_info(MPI_Info *info) {
    struct info *empty;
    if (!info) return MPI_SUCCESS;
    if (info_create(&empty)) return MPI_T_ERR_MEMORY;
    *info = handle_encode_info(object_export((struct object *)empty));
    return MPI_SUCCESS;
}

/* ---- Tables ---- */

/* A category holds every entry of the tables that it names, by a bit for each. */
static const struct category {
    const char *name, *meaning;
    unsigned tables;
} categories[] = {
    {"settings", "The WEFT_* settings, and their changes", 1 << TOOL_CONTROLS | 1 << TOOL_EVENTS},
    {"messages", "The state of this process's point-to-point messages", 1 << TOOL_MEASURES},
};

static int table_length(enum tool_table table) {
    switch (table) {
    case TOOL_CONTROLS: return SETTING_COUNT;
    case TOOL_MEASURES: return measure_count;
    case TOOL_EVENTS: return EVENT_COUNT;
    case TOOL_CATEGORIES: return LENGTH(categories);
    default: return 1;
    }
}

static const char *entry_name(enum tool_table table, int index) {
    switch (table) {
    case TOOL_CONTROLS: return cvar_name(index);
    case TOOL_MEASURES: return pvar_name(index);
    case TOOL_EVENTS: return event_name(index);
    default: return categories[index].name;
    }
}

int tool_count(enum tool_table table, int *count) {
    TRY(tool_check(count));
    *count = table_length(table);
    return MPI_SUCCESS;
}

int tool_check_index(enum tool_table table, int index) {
    TRY(tool_check(true));
    return index >= 0 && index < table_length(table) ? MPI_SUCCESS : MPI_T_ERR_INVALID_INDEX;
}

int tool_find(enum tool_table table, const char *name, int *index) {
    TRY(tool_check(name && index));
    for (int i = 0; i < table_length(table); i++) {
        if (strcmp(name, entry_name(table, i)) != 0) continue;
        *index = i;
        return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID_NAME;
}

/* ---- Enumerations ---- */

static int enumeration_find(MPI_T_enum handle, const struct enumeration **enumeration) {
    TRY(tool_check(true));
    *enumeration = (const void *)handle;
    bool is_known = *enumeration == &flow_states || *enumeration == &event_elements;
    return is_known ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int enumeration_describe(MPI_T_enum handle, int *count, struct text_place name) {
    const struct enumeration *enumeration;
    TRY(enumeration_find(handle, &enumeration));
    GIVE(count, enumeration->count);
    tool_give_text(name, enumeration->name);
    return MPI_SUCCESS;
}

int enumeration_describe_item(MPI_T_enum handle, int index, int *value, struct text_place name) {
    const struct enumeration *enumeration;
    TRY(enumeration_find(handle, &enumeration));
    if (index < 0 || index >= enumeration->count) return MPI_T_ERR_INVALID_INDEX;
    GIVE(value, index);
    tool_give_text(name, enumeration->items[index]);
    return MPI_SUCCESS;
}

/* ---- Categories ---- */

static int member_count(int category, enum tool_table table) {
    return categories[category].tables >> table & 1 ? table_length(table) : 0;
}

int category_describe(int index, struct text_place name, struct text_place meaning, int *controls,
                      int *measures, int *subcategories) {
    TRY(tool_check_index(TOOL_CATEGORIES, index));
    tool_give_text(name, categories[index].name);
    tool_give_text(meaning, categories[index].meaning);
    GIVE(controls, member_count(index, TOOL_CONTROLS));
    GIVE(measures, member_count(index, TOOL_MEASURES));
    GIVE(subcategories, member_count(index, TOOL_CATEGORIES));
    return MPI_SUCCESS;
}

int category_count_events(int index, int *count) {
    TRY(tool_check(count));
    TRY(tool_check_index(TOOL_CATEGORIES, index));
    *count = member_count(index, TOOL_EVENTS);
    return MPI_SUCCESS;
}

int category_list(int index, enum tool_table table, int room, int *members) {
    TRY(tool_check(room == 0 || (room > 0 && members)));
    TRY(tool_check_index(TOOL_CATEGORIES, index));
    for (int i = 0; i < room && i < member_count(index, table); i++) members[i] = i;
    return MPI_SUCCESS;
}

int category_version(int *version) {
    TRY(tool_check(version));
    *version = 0;
    return MPI_SUCCESS;
}
