/* What a program can ask of a window: its attributes, its hints, and where its memory is. */
#include <stdio.h>

#include "base/text.h"
#include "object/attribute.h"
#include "rma/am/remote.h"

const char *win_label(const struct win *win) {
    return win->object.name && *win->object.name ? win->object.name : "the window";
}

int win_get_attribute(struct win *win, int key, void **value, int *found) {
    switch (key) {
    case MPI_WIN_BASE: *value = win_self(win)->base; break;
    case MPI_WIN_SIZE: *value = &win->size; break;
    case MPI_WIN_DISP_UNIT: *value = &win->unit; break;
    case MPI_WIN_CREATE_FLAVOR: *value = &win->flavour; break;
    case MPI_WIN_MODEL: *value = &win->model; break;
    default: return attribute_get(&win->object, key, value, found);
    }
    *found = true;
    return MPI_SUCCESS;
}

static int first_rank_with_memory(const struct win *win) {
    for (int rank = 0; rank < win->team.size; rank++) {
        const struct target *target = &win->targets[rank];
        if ((target_is_remote(target) ? remote_extent(win->remote, rank).size : target->size) > 0)
            return rank;
    }
    return win->local.ranks[0];
}

int win_shared_query(const struct win *win, int rank, MPI_Aint *size, int64_t *unit, void **base) {
    if (win->flavour == MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR,
                    "%s is dynamic, and has no memory to share; use MPI_Win_allocate_shared", win_label(win));
    if (rank == MPI_PROC_NULL) rank = first_rank_with_memory(win);
    const struct target *target = &win->targets[rank];
    *size = target->is_mapped ? target->size : 0;
    *base = target->is_mapped ? target->base : NULL;
    *unit = target_is_remote(target) ? remote_extent(win->remote, rank).unit : target->unit;
    return MPI_SUCCESS;
}

/* ---- Hints ----
 * These are promises by the program. No operation could gain from them, so they are only reported. */

static const struct hint {
    const char *key, *fallback;
    const char *words; /* a value is some of these, between commas; NULL for a number */
} hints[] = {
    {"no_locks", "false", ",true,false,"},
    {"accumulate_ordering", "rar,raw,war,waw", ",none,rar,raw,war,waw,"},
    {"accumulate_ops", "same_op_no_op", ",same_op,same_op_no_op,"},
    {"mpi_accumulate_granularity", "0", NULL},
    {"same_size", "false", ",true,false,"},
    {"same_disp_unit", "false", ",true,false,"},
};

static bool hint_allows(const struct hint *hint, const char *value) {
    if (!hint->words) return text_is_digits(value);
    for (;; value++) {
        char word[32];
        int length = (int)strcspn(value, ",");
        if (snprintf(word, sizeof word, ",%.*s,", length, value) >= (int)sizeof word ||
            !strstr(hint->words, word))
            return false;
        value += length;
        if (!*value) return true;
    }
}

int win_set_hints(struct win *win, const struct info *info) {
    for (const struct hint *hint = hints; hint < hints + LENGTH(hints); hint++) {
        const char *value = info_find(info, hint->key);
        if (value && hint_allows(hint, value))
            TRY(info_set(win->hints, hint->key, value));
        else if (!info_find(win->hints, hint->key))
            TRY(info_set(win->hints, hint->key, hint->fallback));
    }
    return MPI_SUCCESS;
}
