#include "rma/shm/deferred.h"

#include "rma/shm/private.h"

enum { LARGEST_PUT = 256, PUTS_BEFORE_BURST = 2, MOST_PUTS = 512, MOST_BYTES = 16 * KIB };

struct deferred_puts {
    struct list link;
    int rank, count, bytes;
    struct series series[MOST_PUTS]; /* their offsets are addresses in the target */
    char data[MOST_BYTES];
};

static int finish(struct win *win, struct deferred_puts *puts) {
    list_remove(&puts->link);
    win->targets[puts->rank].deferred = NULL;
    int error = private_scatter(win, puts->rank, puts->series, puts->count, puts->data, puts->bytes);
    free(puts);
    return error;
}

int deferred_finish_all(struct win *win) {
    int error = MPI_SUCCESS;
    for (struct list *link = win->deferred.next, *next; link != &win->deferred; link = next) {
        next = link->next;
        int problem = finish(win, CONTAINER_OF(link, struct deferred_puts, link));
        if (problem) error = problem;
    }
    return error;
}

static bool may_defer(const struct access *access) {
    struct win *win = access->win;
    if ((win->epoch != EPOCH_FENCE && win->epoch != EPOCH_START) || win->flavour != MPI_WIN_FLAVOR_CREATE ||
        !access->origin || access->is_atomic || buffer_bytes(access->origin) > LARGEST_PUT ||
        !buffer_is_contiguous_host(&access->there))
        return false;
    if (win->small_puts == PUTS_BEFORE_BURST) return true;
    win->small_puts++;
    return false;
}

static bool is_full(const struct deferred_puts *puts) {
    return puts->count == MOST_PUTS || puts->bytes > MOST_BYTES - LARGEST_PUT;
}

/* Gives the place for its data. */
static char *add_run(struct deferred_puts *puts, const char *target, int64_t bytes) {
    puts->series[puts->count++] =
        (struct series){.offset = (intptr_t)target, .bytes = (int32_t)bytes, .count = 1};
    puts->bytes += (int)bytes;
    return puts->data + puts->bytes - bytes;
}

bool deferred_join(const struct buffer *origin, const struct place *place) {
    const struct win *win = place->win;
    if (place->rank < 0 || (win->epoch != EPOCH_FENCE && win->epoch != EPOCH_START)) return false;
    const struct target *target = &win->targets[place->rank];
    if (!target->deferred || is_full(target->deferred) || !place_matches(place, origin) ||
        place_bytes(place) > LARGEST_PUT)
        return false;
    const char *memory = place_address(place, target);
    if (memory)
        copy_words(add_run(target->deferred, memory, place_bytes(place)), origin->base, place_bytes(place));
    return memory;
}

int deferred_offer(const struct access *access, bool *is_deferred) {
    struct win *win = access->win;
    struct deferred_puts **place = &win->targets[access->rank].deferred;
    *is_deferred = may_defer(access);
    if (*place && (!*is_deferred || is_full(*place))) TRY(finish(win, *place));
    if (!*is_deferred) return MPI_SUCCESS;
    if (!*place) {
        if (!(*is_deferred = (*place = malloc(sizeof **place)))) return MPI_SUCCESS;
        (*place)->rank = access->rank;
        (*place)->count = (*place)->bytes = 0;
        list_append(&win->deferred, &(*place)->link);
    }
    int64_t bytes = buffer_bytes(access->origin);
    if (bytes > 0)
        buffer_pack(access->origin, 0, bytes, add_run(*place, buffer_start(&access->there), bytes));
    return MPI_SUCCESS;
}
