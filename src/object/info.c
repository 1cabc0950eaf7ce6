#include "object/info.h"

#include <inttypes.h>
#include <stdio.h>

struct entry {
    char *key, *value;
};

struct info {
    struct object object;
    int count;
    struct entry *entries;
};

void info_clear(struct info *info) {
    for (int i = 0; i < info->count; i++) {
        free(info->entries[i].key);
        free(info->entries[i].value);
    }
    free(info->entries);
    info->entries = NULL;
    info->count = 0;
}

static void info_destroy(struct object *object) {
    info_clear((struct info *)object);
    free(object);
}

static const struct object_class info_class = {HANDLE_INFO, info_destroy};
static struct info environment;
struct info *const info_environment = &environment;

void info_prepare(void) { object_predefine(&environment.object, &info_class, HANDLE_BITS(MPI_INFO_ENV)); }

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

static struct entry *entry_find(const struct info *info, const char *key) {
    for (int i = 0; i < info_count(info); i++)
        if (strcmp(info->entries[i].key, key) == 0) return &info->entries[i];
    return NULL;
}

const char *info_find(const struct info *info, const char *key) {
    const struct entry *entry = entry_find(info, key);
    return entry ? entry->value : NULL;
}

bool info_flag(const struct info *info, const char *key, bool fallback) {
    const char *value = info_find(info, key);
    return value && strcmp(value, fallback ? "false" : "true") == 0 ? !fallback : fallback;
}

static int entry_append(struct info *info, const char *key, const char *value) {
    struct entry *entries = array_extend(info->entries, (size_t)info->count, sizeof *entries);
    if (!entries) return fail_no_memory("an info entry");
    info->entries = entries;
    struct entry entry = {strdup(key), strdup(value)};
    if (!entry.key || !entry.value) {
        free(entry.key);
        free(entry.value);
        return fail_no_memory("an info entry");
    }
    info->entries[info->count++] = entry;
    return MPI_SUCCESS;
}

int info_set(struct info *info, const char *key, const char *value) {
    if (strnlen(value, MPI_MAX_INFO_VAL + 1) > MPI_MAX_INFO_VAL)
        return fail(MPI_ERR_INFO_VALUE, "the value for \"%s\" is longer than MPI_MAX_INFO_VAL (%d)", key,
                    MPI_MAX_INFO_VAL);
    struct entry *entry = entry_find(info, key);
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

int info_set_memory_kinds(struct info *info) {
    return info_set(info, "mpi_memory_alloc_kinds", "mpi,system");
}

int info_dup(const struct info *info, struct info **copy) {
    int error = info_create(copy);
    for (int i = 0; !error && i < info_count(info); i++)
        error = entry_append(*copy, info->entries[i].key, info->entries[i].value);
    return object_release_on(error, copy);
}

int info_delete(struct info *info, const char *key) {
    struct entry *entry = entry_find(info, key);
    if (!entry) return fail(MPI_ERR_INFO_NOKEY, "the info object has no key \"%s\"", key);
    free(entry->key);
    free(entry->value);
    info->count--;
    memmove(entry, entry + 1, (size_t)(info->entries + info->count - entry) * sizeof *entry);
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
    text_copy(key, MPI_MAX_INFO_KEY, info->entries[n].key);
    return MPI_SUCCESS;
}
