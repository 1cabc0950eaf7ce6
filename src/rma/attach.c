/* The memory of dynamic windows. Each rank keeps what it has attached in a table in shared memory, so that a
 * local origin can check an access by itself. The rank's accumulate lock covers the table.
 *
 * The table is a treap: a search tree by address that is also a heap by a hash of the address, which keeps it
 * shallow in whatever order the program attaches. Links are places in the table, and place 0 is none. */
#include <inttypes.h>

#include "rma/rma.h"
#include "rma/series.h"

struct attachment {
    int64_t start, end;
    uint32_t lower, higher; /* a free place has the next such in `lower` */
};

static int check_dynamic(const struct win *win) {
    if (win->flavour == MPI_WIN_FLAVOR_DYNAMIC) return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_FLAVOR, "%s was not made by MPI_Win_create_dynamic, so its memory is fixed",
                win_label(win));
}

static void attachments_unmap(struct target *target) {
    if (target->attached) region_unmap(&target->attached_region, target->attached);
    target->attached = NULL;
}

/* Follows the table to where its owner has moved it. It grows with each move, and may come back to an offset.
 */
static int attachments_map(struct target *target) {
    const struct region_address *region = &target->exposure->attached;
    if (region->bytes == 0 || (target->attached && region->bytes == target->attached_region.bytes))
        return MPI_SUCCESS;
    attachments_unmap(target);
    target->attached_region = *region;
    return region_map(region, (void **)&target->attached);
}

static void attachments_destroy(struct target *self) {
    if (self->attached) region_destroy(&self->attached_region);
    attachments_unmap(self);
}

static int attachments_grow(struct target *self) {
    struct exposure *exposure = self->exposure;
    int64_t used = exposure->attached.bytes;
    struct region_address region;
    void *table;
    if (exposure->attached_places > INT32_MAX)
        return fail(MPI_ERR_RMA_ATTACH, "a rank may have at most %d attachments in one window", INT32_MAX);
    TRY(region_create_mapped(2 * used, &region, &table));
    if (used > 0) memcpy(table, self->attached, used);
    attachments_destroy(self);
    self->attached = table;
    self->attached_region = exposure->attached = region;
    return MPI_SUCCESS;
}

static int attachments_take_place(struct target *self, uint32_t *place) {
    struct exposure *exposure = self->exposure;
    if ((*place = exposure->attached_free)) {
        exposure->attached_free = self->attached[*place].lower;
        return MPI_SUCCESS;
    }
    if (exposure->attached_places + (size_t)1 >= exposure->attached.bytes / sizeof(struct attachment))
        TRY(attachments_grow(self));
    *place = ++exposure->attached_places;
    return MPI_SUCCESS;
}

static uint64_t priority(const struct attachment *attachment) {
    uint64_t bits = (uint64_t)attachment->start * UINT64_C(0x9e3779b97f4a7c15);
    return (bits ^ bits >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
}

/* The first attachment that ends after the address, or NULL. */
static const struct attachment *attachments_search(const struct target *target, int64_t address) {
    const struct attachment *found = NULL;
    for (uint32_t place = target->exposure->attached_root; place;) {
        const struct attachment *here = &target->attached[place];
        if (here->end > address) found = here;
        place = here->end > address ? here->lower : here->higher;
    }
    return found;
}

static uint32_t *link_towards(struct attachment *from, int64_t start) {
    return start < from->start ? &from->lower : &from->higher;
}

static int attachments_insert(struct target *self, struct attachment added) {
    const struct attachment *old = attachments_search(self, added.start);
    if (old && old->start < added.end)
        return fail(MPI_ERR_RMA_ATTACH,
                    "the memory at %#" PRIx64 " overlaps the %" PRId64 " bytes already attached at %#" PRIx64,
                    added.start, old->end - old->start, old->start);
    uint32_t place = 0, *link = &self->exposure->attached_root;
    TRY(attachments_take_place(self, &place));
    struct attachment *table = self->attached;
    while (*link && priority(&table[*link]) > priority(&added))
        link = link_towards(&table[*link], added.start);
    /* It takes the place of a subtree, which is split into its two. */
    table[place] = added;
    uint32_t *lower = &table[place].lower, *higher = &table[place].higher;
    for (uint32_t next = *link; next;) {
        uint32_t **side = table[next].start < added.start ? &lower : &higher;
        **side = next;
        *side = link_towards(&table[next], added.start);
        next = **side;
    }
    *lower = *higher = 0;
    *link = place;
    return MPI_SUCCESS;
}

static bool attachments_remove(struct target *self, int64_t start) {
    struct attachment *table = self->attached;
    uint32_t *link = &self->exposure->attached_root;
    while (*link && table[*link].start != start) link = link_towards(&table[*link], start);
    uint32_t place = *link;
    if (!place) return false;
    /* Its two subtrees are merged in its place. */
    uint32_t lower = table[place].lower, higher = table[place].higher;
    while (lower && higher) {
        uint32_t *first = priority(&table[lower]) > priority(&table[higher]) ? &lower : &higher;
        *link = *first;
        link = link_towards(&table[*first], start);
        *first = *link;
    }
    *link = lower ? lower : higher;
    table[place].lower = self->exposure->attached_free;
    self->exposure->attached_free = place;
    return true;
}

/* Attachments that adjoin count as one. */
bool attached_covers(const struct target *target, int64_t start, int64_t end) {
    for (const struct attachment *next; start < end; start = next->end)
        if (!(next = attachments_search(target, start)) || next->start > start) return false;
    return true;
}

void exposure_note_memory(struct exposure *exposure, const void *base, int64_t size) {
    memory_look();
    if (size > 0 && memory_is_on_gpu(base)) exposure->has_gpu_memory = rma_has_gpu_memory = true;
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
    exposure_note_memory(win_self(win)->exposure, base, size);
    TRY(accumulate_lock_acquire(win, win->team.rank));
    int error = attachments_insert(win_self(win), added);
    accumulate_lock_release(win, win_self(win)->exposure);
    return error;
}

int win_detach(struct win *win, const void *base) {
    TRY(check_dynamic(win));
    TRY(accumulate_lock_acquire(win, win->team.rank));
    bool found = attachments_remove(win_self(win), (intptr_t)base);
    accumulate_lock_release(win, win_self(win)->exposure);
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
    TRY(accumulate_lock_acquire(win, rank));
    int error = attachments_map(target);
    if (!error && !attached_covers(target, low, high)) error = check_runs(win, rank, data);
    accumulate_lock_release(win, target->exposure);
    return error;
}

void attached_forget(struct win *win) {
    attachments_destroy(win_self(win));
    for (int i = 0; i < win->local.count; i++) attachments_unmap(&win->targets[win->local.ranks[i]]);
}
