/* The memory of dynamic windows. Each rank keeps what it has attached in a sorted table in shared memory, so
 * that a near origin can check an access by itself. The rank's guard covers the table. */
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

static void table_unmap(struct target *target) {
    if (target->attached) region_unmap(&target->attached_region, target->attached);
    target->attached = NULL;
}

/* Follows the table to where its owner has moved it. */
static int table_map(struct target *target) {
    const struct region_address *region = &target->exposure->attached;
    if (region->bytes == 0 || (target->attached && region->offset == target->attached_region.offset))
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
    int64_t used = exposure->attached_count * (int64_t)sizeof(struct attachment);
    if (used < exposure->attached.bytes) return MPI_SUCCESS;
    struct region_address region;
    void *table;
    TRY(region_create_mapped(2 * used, &region, &table));
    if (used > 0) memcpy(table, self->attached, used);
    table_destroy(self);
    self->attached = table;
    self->attached_region = exposure->attached = region;
    return MPI_SUCCESS;
}

/* The place of the first attachment that ends after the address. */
static int64_t table_search(const struct target *target, int64_t address) {
    int64_t low = 0, high = target->exposure->attached_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (target->attached[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int table_insert(struct target *self, struct attachment added) {
    int64_t place = table_search(self, added.start), count = self->exposure->attached_count;
    if (place < count && self->attached[place].start < added.end)
        return fail(MPI_ERR_RMA_ATTACH,
                    "the memory at %#" PRIx64 " overlaps the %" PRId64 " bytes already attached at %#" PRIx64,
                    added.start, self->attached[place].end - self->attached[place].start,
                    self->attached[place].start);
    TRY(table_make_room(self));
    memmove(self->attached + place + 1, self->attached + place, (count - place) * sizeof added);
    self->attached[place] = added;
    self->exposure->attached_count++;
    return MPI_SUCCESS;
}

static bool table_remove(struct target *self, int64_t start) {
    int64_t place = table_search(self, start), count = self->exposure->attached_count;
    if (place == count || self->attached[place].start != start) return false;
    memmove(self->attached + place, self->attached + place + 1, (count - place - 1) * sizeof *self->attached);
    self->exposure->attached_count--;
    return true;
}

/* Attachments that adjoin count as one. */
bool attached_covers(const struct target *target, int64_t start, int64_t end) {
    int64_t count = target->exposure->attached_count;
    for (int64_t i = table_search(target, start);
         start < end && i < count && target->attached[i].start <= start; i++)
        start = target->attached[i].end;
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
