/* The memory of dynamic windows. Each rank keeps what it has attached in a sorted table in shared memory, so
 * that a near origin can check an access by itself. The rank's guard covers the table.
 *
 * The table's unused room is a gap at the place of the last change. So attaching or detaching in order of
 * address, upwards or downwards, moves next to nothing. */
#include <inttypes.h>

#include "rma/rma.h"

struct attachment {
    int64_t start, end;
};

static int check_dynamic(const struct win *win) {
    if (win->flavour == MPI_WIN_FLAVOR_DYNAMIC) return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_FLAVOR, "%s was not made by MPI_Win_create_dynamic, so its memory is fixed",
                win_label(win));
}

static int64_t gap_length(const struct exposure *exposure) {
    return exposure->attached.bytes / (int64_t)sizeof(struct attachment) - exposure->attached_count;
}

static struct attachment table_at(const struct target *target, int64_t place) {
    const struct exposure *exposure = target->exposure;
    return target->attached[place < exposure->attached_gap ? place : place + gap_length(exposure)];
}

static void gap_move(struct target *self, int64_t place) {
    struct attachment *table = self->attached;
    int64_t gap = self->exposure->attached_gap, length = gap_length(self->exposure);
    if (place < gap)
        memmove(table + place + length, table + place, (gap - place) * sizeof *table);
    else
        memmove(table + gap, table + gap + length, (place - gap) * sizeof *table);
    self->exposure->attached_gap = place;
}

static void table_unmap(struct target *target) {
    if (target->attached) region_unmap(&target->attached_region, target->attached);
    target->attached = NULL;
}

/* Follows the table to where its owner has moved it. It grows with each move, and may come back to an offset.
 */
static int table_map(struct target *target) {
    const struct region_address *region = &target->exposure->attached;
    if (region->bytes == 0 || (target->attached && region->bytes == target->attached_region.bytes))
        return MPI_SUCCESS;
    table_unmap(target);
    target->attached_region = *region;
    return region_map(region, (void **)&target->attached);
}

static void table_destroy(struct target *self) {
    if (self->attached) region_destroy(&self->attached_region);
    table_unmap(self);
}

static int table_make_room(struct target *self) {
    struct exposure *exposure = self->exposure;
    if (gap_length(exposure) > 0) return MPI_SUCCESS;
    int64_t used = exposure->attached.bytes;
    struct region_address region;
    void *table;
    TRY(region_create_mapped(2 * used, &region, &table));
    if (used > 0) memcpy(table, self->attached, used);
    table_destroy(self);
    self->attached = table;
    self->attached_region = exposure->attached = region;
    exposure->attached_gap = exposure->attached_count;
    return MPI_SUCCESS;
}

/* The place of the first attachment that ends after the address. */
static int64_t table_search(const struct target *target, int64_t address) {
    int64_t low = 0, high = target->exposure->attached_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (table_at(target, middle).end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int fail_overlap(struct attachment added, struct attachment old) {
    return fail(MPI_ERR_RMA_ATTACH,
                "the memory at %#" PRIx64 " overlaps the %" PRId64 " bytes already attached at %#" PRIx64,
                added.start, old.end - old.start, old.start);
}

static int table_insert(struct target *self, struct attachment added) {
    struct exposure *exposure = self->exposure;
    int64_t place = table_search(self, added.start);
    if (place < exposure->attached_count && table_at(self, place).start < added.end)
        return fail_overlap(added, table_at(self, place));
    TRY(table_make_room(self));
    gap_move(self, place);
    self->attached[exposure->attached_gap++] = added;
    exposure->attached_count++;
    return MPI_SUCCESS;
}

static bool table_remove(struct target *self, int64_t start) {
    int64_t place = table_search(self, start);
    if (place == self->exposure->attached_count || table_at(self, place).start != start) return false;
    gap_move(self, place);
    self->exposure->attached_count--; /* the gap grows over it */
    return true;
}

/* Attachments that adjoin count as one. */
bool attached_covers(const struct target *target, int64_t start, int64_t end) {
    int64_t count = target->exposure->attached_count;
    for (int64_t i = table_search(target, start);
         start < end && i < count && table_at(target, i).start <= start; i++)
        start = table_at(target, i).end;
    return start >= end;
}

/* Empty attachments give access to nothing, so they are only counted. */
int win_attach(struct win *win, void *base, int64_t size) {
    TRY(check_dynamic(win));
    if (size == 0) {
        win->empty_attachments++;
        return MPI_SUCCESS;
    }
    struct attachment added = {.start = (intptr_t)base};
    if (!base) return fail(MPI_ERR_BASE, "base is a null pointer, but must hold %" PRId64 " bytes", size);
    if (__builtin_add_overflow(added.start, size, &added.end))
        return fail(MPI_ERR_SIZE, "size is %" PRId64 ", which reaches beyond the last address", size);
    TRY(guard_acquire(win, win->team.rank));
    int error = table_insert(win_self(win), added);
    guard_release(win, win_self(win)->exposure);
    return error;
}

int win_detach(struct win *win, const void *base) {
    TRY(check_dynamic(win));
    TRY(guard_acquire(win, win->team.rank));
    bool found = table_remove(win_self(win), (intptr_t)base);
    guard_release(win, win_self(win)->exposure);
    if (found) return MPI_SUCCESS;
    if (win->empty_attachments == 0)
        return fail(MPI_ERR_BASE, "base (%p) is not the start of any memory that is attached to %s", base,
                    win_label(win));
    win->empty_attachments--;
    return MPI_SUCCESS;
}

int fail_not_attached(const struct win *win, int rank, int64_t start, int64_t bytes) {
    return fail(MPI_ERR_RMA_RANGE,
                "the target includes %" PRId64 " bytes at address %#" PRIx64
                ", which rank %d has not attached to %s; displacements must come from its MPI_Get_address",
                bytes, start, rank, win_label(win));
}

/* One datatype may gather its data from several attachments. */
static int check_runs(const struct win *win, int rank, const struct buffer *data) {
    struct run runs[64];
    for (int64_t offset = 0, total = buffer_bytes(data); offset < total;) {
        int count = buffer_runs(data, offset, total - offset, runs, LENGTH(runs));
        for (int i = 0; i < count; offset += runs[i++].bytes) {
            int64_t start = (intptr_t)address_add(data->base, runs[i].offset);
            if (!attached_covers(&win->targets[rank], start, start + runs[i].bytes))
                return fail_not_attached(win, rank, start, runs[i].bytes);
        }
    }
    return MPI_SUCCESS;
}

int attached_check(struct win *win, int rank, const struct buffer *data, int64_t low, int64_t high) {
    struct target *target = &win->targets[rank];
    TRY(guard_acquire(win, rank));
    int error = table_map(target);
    if (!error && !attached_covers(target, low, high)) error = check_runs(win, rank, data);
    guard_release(win, target->exposure);
    return error;
}

void attached_forget(struct win *win) {
    table_destroy(win_self(win));
    for (int i = 0; i < win->near.count; i++) table_unmap(&win->targets[win->near.ranks[i]]);
}
