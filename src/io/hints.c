/* The hints that files use. */
#include <stdio.h>

#include "io/outcome.h"

enum {
    /* A stripe should still be in a cache when its aggregator writes it. */
    USUAL_STRIPE = 512 * KIB,
    USUAL_AGGREGATORS = 8,
};

/* `fallback` unless the value is a number from `least` up. */
static int64_t number_in(const struct info *info, const char *key, int base, int64_t least,
                         int64_t fallback) {
    const char *text = info_find(info, key);
    if (!text) return fallback;
    char *end;
    int64_t number = strtoll(text, &end, base);
    return end > text && !*end && number >= least ? number : fallback;
}

void file_hints_update(struct file *file, const struct info *info) {
    struct file_hints *hints = &file->hints;
    int64_t aggregators = number_in(info, "cb_nodes", 10, 1, hints->aggregators),
            stripe = number_in(info, "cb_buffer_size", 10, 1, hints->stripe);
    hints->aggregate = info_flag(info, "collective_buffering", hints->aggregate);
    hints->sync_on_close = info_flag(info, "weft_sync_on_close", hints->sync_on_close);
    hints->aggregators = (int)min64(aggregators, file_team(file)->size);
    hints->stripe = round_up(min64(stripe, COLLECTIVE_BUFFER_LARGEST_ROUND / hints->aggregators),
                             COLLECTIVE_BUFFER_GRAIN);
}

void file_hints_init(struct file *file, const struct info *info) {
    int64_t permissions = number_in(info, "file_perm", 8, 0, -1);
    int64_t aggregators = max64(min64(USUAL_AGGREGATORS, boot.node.cores), 1);
    if (file->shared.uses_server)
        aggregators = min64(boot.map->shape.nodes, COLLECTIVE_BUFFER_LARGEST_ROUND / USUAL_STRIPE);
    file->hints = (struct file_hints){.aggregate = true,
                                      .sync_on_close = true,
                                      .aggregators = (int)aggregators,
                                      .stripe = USUAL_STRIPE,
                                      .permissions = permissions <= 07777 ? (int)permissions : -1};
    file_hints_update(file, info);
}

int file_set_info(struct file *file, const struct info *info) {
    file_hints_update(file, info);
    return MPI_SUCCESS;
}

static int list_hints(const struct file *file, struct info *info) {
    const struct file_hints *hints = &file->hints;
    if (strlen(file->name) < MPI_MAX_INFO_VAL) TRY(info_set(info, "filename", file->name));
    if (hints->permissions >= 0) {
        char octal[16];
        snprintf(octal, sizeof octal, "%04o", (unsigned)hints->permissions);
        TRY(info_set(info, "file_perm", octal));
    }
    TRY(info_set(info, "collective_buffering", hints->aggregate ? "true" : "false"));
    TRY(info_set_number(info, "cb_nodes", hints->aggregators));
    TRY(info_set_number(info, "cb_buffer_size", hints->stripe));
    TRY(info_set(info, "weft_sync_on_close", hints->sync_on_close ? "true" : "false"));
    return info_set_memory_kinds(info);
}

int file_get_info(const struct file *file, struct info **info) {
    TRY(info_create(info));
    return object_release_on(list_hints(file, *info), info);
}
