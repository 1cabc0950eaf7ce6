/* Entries are found by key in a tree, and by number in an array of slots. Deleting one leaves its slot empty,
 * so the slots also form a Fenwick tree that counts the full ones. */
#include "object/info.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

struct info_entry {
    char *value;
    int slot;
    char key[];
};

struct info_slot {
    struct info_entry *entry; /* or NULL */
    int full;                 /* how many are, of the span_of() slots that end with this one */
};

struct info {
    struct object object;
    int count, slot_count;
    struct info_slot *slots;
    void *keys; /* a tree of the entries' keys */
};

static int span_of(int slot) { return (slot + 1) & ~slot; }

static void slot_append(struct info *info, struct info_entry *entry) {
    int slot = entry->slot = info->slot_count++, full = 1;
    for (int inner = slot - 1; inner > slot - span_of(slot); inner -= span_of(inner))
        full += info->slots[inner].full;
    info->slots[slot] = (struct info_slot){entry, full};
}

/* Once most slots are empty, the entries move together. */
static void slot_vacate(struct info *info, int slot) {
    int end = info->slot_count;
    info->slots[slot].entry = NULL;
    for (; slot < end; slot += span_of(slot)) info->slots[slot].full--;
    if (--info->count > end / 2) return;
    info->slot_count = 0;
    for (slot = 0; slot < end; slot++)
        if (info->slots[slot].entry) slot_append(info, info->slots[slot].entry);
}

static struct info_entry *entry_at(const struct info *info, int n) {
    int slot = 0;
    for (int span = 1 << 30; span > 0; span /= 2) {
        if (span > info->slot_count - slot || info->slots[slot + span - 1].full > n) continue;
        slot += span;
        n -= info->slots[slot - 1].full;
    }
    return info->slots[slot].entry;
}

static int compare_keys(const void *a, const void *b) { return strcmp(a, b); }

static void entry_free(void *key) {
    struct info_entry *entry = CONTAINER_OF(key, struct info_entry, key);
    free(entry->value);
    free(entry);
}

void info_clear(struct info *info) {
    tdestroy(info->keys, entry_free);
    free(info->slots);
    *info = (struct info){.object = info->object};
}

static void info_destroy(struct object *object) {
    info_clear((struct info *)object);
    free(object);
}

static const struct object_class info_class = {HANDLE_INFO, info_destroy};
static struct info environment;
struct info *const info_environment = &environment;

void info_prepare(void) {
    object_predefine(&environment.object, &info_class, handle_decode_info(MPI_INFO_ENV));
}

int info_create(struct info **info) {
    *info = object_create(&info_class, sizeof **info);
    return *info ? MPI_SUCCESS : fail_no_memory("an info object");
}

int info_free(struct info **info) {
    if (*info == &environment) return fail(MPI_ERR_INFO, "MPI_INFO_ENV is predefined, and cannot be freed");
    object_free(&(*info)->object);
    *info = NULL;
    return MPI_SUCCESS;
}

int info_count(const struct info *info) { return info ? info->count : 0; }

static struct info_entry *entry_find(const struct info *info, const char *key) {
    char **found = info ? tfind(key, &info->keys, compare_keys) : NULL;
    return found ? CONTAINER_OF(*found, struct info_entry, key) : NULL;
}

const char *info_find(const struct info *info, const char *key) {
    const struct info_entry *entry = entry_find(info, key);
    return entry ? entry->value : NULL;
}

bool info_flag(const struct info *info, const char *key, bool fallback) {
    const char *value = info_find(info, key);
    return value && strcmp(value, fallback ? "false" : "true") == 0 ? !fallback : fallback;
}

static int entry_append(struct info *info, const char *key, const char *value) {
    struct info_slot *slots = array_extend(info->slots, (size_t)info->slot_count, sizeof *slots);
    if (slots) info->slots = slots;
    size_t key_bytes = strlen(key) + 1;
    struct info_entry *entry = slots ? malloc(sizeof *entry + key_bytes) : NULL;
    if (!entry) return fail_no_memory("an info entry");
    memcpy(entry->key, key, key_bytes);
    entry->value = strdup(value);
    if (!entry->value || !tsearch(entry->key, &info->keys, compare_keys)) {
        entry_free(entry->key);
        return fail_no_memory("an info entry");
    }
    slot_append(info, entry);
    info->count++;
    return MPI_SUCCESS;
}

int info_set(struct info *info, const char *key, const char *value) {
    if (strnlen(value, MPI_MAX_INFO_VAL + 1) > MPI_MAX_INFO_VAL)
        return fail(MPI_ERR_INFO_VALUE, "the value for \"%s\" is longer than MPI_MAX_INFO_VAL (%d)", key,
                    MPI_MAX_INFO_VAL);
    struct info_entry *entry = entry_find(info, key);
    if (!entry) return entry_append(info, key, value);
    char *copy = strdup(value);
    if (!copy) return fail_no_memory("an info entry");
    free(entry->value);
    entry->value = copy;
    return MPI_SUCCESS;
}

int info_set_number(struct info *info, const char *key, int64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return info_set(info, key, text);
}

int info_dup(const struct info *info, struct info **copy) {
    int error = info_create(copy);
    for (int slot = 0; !error && info && slot < info->slot_count; slot++) {
        const struct info_entry *entry = info->slots[slot].entry;
        if (entry) error = entry_append(*copy, entry->key, entry->value);
    }
    return object_release_on(error, copy);
}

int info_delete(struct info *info, const char *key) {
    struct info_entry *entry = entry_find(info, key);
    if (!entry) return fail(MPI_ERR_INFO_NOKEY, "the info object has no key \"%s\"", key);
    tdelete(key, &info->keys, compare_keys);
    slot_vacate(info, entry->slot);
    entry_free(entry->key);
    return MPI_SUCCESS;
}

int check_info_key(const char *name, const char *key) {
    if (!*key) return fail(MPI_ERR_INFO_KEY, "%s is empty", name);
    if (strnlen(key, MPI_MAX_INFO_KEY) < MPI_MAX_INFO_KEY) return MPI_SUCCESS;
    return fail(MPI_ERR_INFO_KEY, "%s (\"%.20s...\") does not fit in MPI_MAX_INFO_KEY (%d) bytes", name, key,
                MPI_MAX_INFO_KEY);
}

int info_get(const struct info *info, const char *key, int longest, char *value, int *found) {
    const char *text = info_find(info, key);
    if (text) text_copy(value, (size_t)longest + 1, text);
    *found = text != NULL;
    return MPI_SUCCESS;
}

int info_get_length(const struct info *info, const char *key, int *length, int *found) {
    const char *text = info_find(info, key);
    if (text) *length = (int)strlen(text);
    *found = text != NULL;
    return MPI_SUCCESS;
}

int info_get_string(const struct info *info, const char *key, int *room, char *value, int *found) {
    const char *text = info_find(info, key);
    if (text && *room > 0) text_copy(value, (size_t)*room, text);
    if (text) *room = (int)strlen(text) + 1;
    *found = text != NULL;
    return MPI_SUCCESS;
}

int info_get_key(const struct info *info, int n, char *key) {
    if (n >= info->count)
        return fail(MPI_ERR_ARG, "n is %d, but the info object has %d keys", n, info->count);
    text_copy(key, MPI_MAX_INFO_KEY, entry_at(info, n)->key);
    return MPI_SUCCESS;
}
