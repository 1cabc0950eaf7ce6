/* Creating and freeing windows. A rank that fails still takes part in every collective step, so that all
 * ranks fail together and none is left waiting. */
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "object/attribute.h"
#include "rma/desk.h"

/* The region: this, then the signals, then any data. */
struct window_memory {
    _Atomic int32_t leavers; /* the last one destroys the region */
    struct exposure exposures[];
};

/* What each rank brings. */
struct offer {
    int64_t size, unit, alignment;
    uintptr_t base;
    int64_t scattered; /* it lets a shared window have gaps */
};

static const int64_t LARGEST_REGION = (int64_t)1 << 60;

static bool is_allocated(const struct win *win) {
    return win->flavour == MPI_WIN_FLAVOR_ALLOCATE || win->flavour == MPI_WIN_FLAVOR_SHARED;
}

int check_displacement_unit(const char *name, int64_t unit) {
    return unit > 0 ? MPI_SUCCESS : fail(MPI_ERR_DISP, "%s is %" PRId64 ", but must be positive", name, unit);
}

int region_create_mapped(int64_t bytes, struct region_address *address, void **memory) {
    TRY(region_create(bytes, address));
    int error = region_map(address, memory);
    if (error) region_destroy(address);
    return error;
}

static void win_destroy(struct object *object) {
    struct win *win = (struct win *)object;
    for (int rank = 0; win->targets && rank < win->team.size; rank++) visit_release(win->targets[rank].visit);
    if (win->has_desk) desk_close();
    if (win->memory) region_unmap(&win->region, win->memory);
    object_release(win->comm);
    object_release(win->hints);
    free(win->started.ranks);
    free(win->posted.ranks);
    free(win->targets);
    free(win);
}

static const struct object_class win_class = {HANDLE_WIN, win_destroy};

/* Collective: returns this rank's error or, if it has none, one that names a rank that has. */
static int agree(struct team *team, int error) {
    int64_t failed = error ? 2 * (int64_t)(team->rank + 1) + (error == MPI_ERR_NO_MEM) : 0;
    TRY(coll_allreduce_int64(&failed, 1, MPI_MAX, team));
    if (error || !failed) return error;
    return fail(failed % 2 ? MPI_ERR_NO_MEM : MPI_ERR_OTHER, "rank %d %s", (int)(failed / 2 - 1),
                failed % 2 ? "could not get the memory for the window"
                           : "could not create its part of the window");
}

/* ---- The layout of the region ---- */

/* The hint is ignored unless it is a power of two. */
static int64_t alignment_asked(const struct info *info) {
    const char *text = info_find(info, "mpi_minimum_memory_alignment");
    int64_t alignment = text ? strtoll(text, NULL, 10) : 1;
    return alignment > 0 && alignment <= INT_MAX && !(alignment & (alignment - 1)) ? alignment : 1;
}

static int64_t signals_start(int ranks) {
    return (int64_t)sizeof(struct window_memory) + ranks * (int64_t)sizeof(struct exposure);
}

static bool is_contiguous(const struct win *win, const struct offer *offers) {
    for (int rank = 0; rank < win->team.size; rank++)
        if (!offers[rank].scattered) return true;
    return false;
}

/* A mapping is only page-aligned, and at another address in each process. For a larger alignment, a part gets
 * room to spare and its owner chooses the start. A contiguous window is one part, which rank 0 owns. */
static int lay_out(const struct win *win, const struct offer *offers, int64_t *own_start, int64_t *bytes) {
    int64_t page = sysconf(_SC_PAGESIZE), end = signals_start(win->team.size) + signals_bytes(win->team.size);
    bool contiguous = is_contiguous(win, offers);
    for (int rank = 0; is_allocated(win) && rank < win->team.size; rank++) {
        const struct offer *offer = &offers[rank];
        bool begins_part = rank == 0 || !contiguous;
        if (begins_part)
            end = round_up(end, offer->size >= page || offer->alignment > CACHE_PAIR ? page : CACHE_PAIR);
        if (rank == win->team.rank) *own_start = end;
        if (offer->size > LARGEST_REGION - end)
            return fail(MPI_ERR_NO_MEM,
                        "rank %d asks for %" PRId64 " bytes, which is more than any machine has", rank,
                        offer->size);
        end += offer->size + (begins_part && offer->alignment > page ? offer->alignment : 0);
    }
    *bytes = end;
    return MPI_SUCCESS;
}

static void describe_targets(struct win *win, const struct offer *offers) {
    bool contiguous = is_contiguous(win, offers);
    for (int rank = 0; rank < win->team.size; rank++) {
        struct target *target = &win->targets[rank];
        *target = (struct target){.base = (char *)offers[rank].base,
                                  .size = offers[rank].size,
                                  .unit = offers[rank].unit,
                                  .exposure = &win->memory->exposures[rank],
                                  .is_mapped = is_allocated(win) || rank == win->team.rank};
        if (!is_allocated(win)) continue;
        if (contiguous && rank > 0)
            target->base = target[-1].base + target[-1].size;
        else
            target->base =
                contiguous || target->size > 0 ? (char *)win->memory + target->exposure->start : NULL;
    }
}

/* ---- Creating ---- */

/* Maps the region, and fills in this rank's exposure. */
static int join_region(struct win *win, const struct offer *offer, int64_t start) {
    if (win->region.bytes == 0) return MPI_SUCCESS; /* rank 0 has failed, and will say so */
    TRY(region_map(&win->region, (void **)&win->memory));
    char *memory = (char *)win->memory;
    win->signals = (void *)(memory + signals_start(win->team.size));
    struct exposure *exposure = &win->memory->exposures[win->team.rank];
    exposure->start = round_up((intptr_t)memory + start, offer->alignment) - (intptr_t)memory;
    bool is_private = win->flavour == MPI_WIN_FLAVOR_DYNAMIC || (!is_allocated(win) && offer->size > 0);
    if (!is_private || win->team.size == 1) return MPI_SUCCESS;
    TRY(desk_open(&exposure->desk));
    win->has_desk = true;
    return MPI_SUCCESS;
}

static int share(struct win *win, struct team *team, const struct offer *mine, struct offer *offers) {
    int64_t start = 0, bytes = 0;
    TRY(coll_allgather_bytes(mine, sizeof *mine, offers, team));
    TRY(lay_out(win, offers, &start, &bytes));
    int error = team->rank == 0 ? region_create(bytes, &win->region) : MPI_SUCCESS;
    if (error) win->region.bytes = 0;
    TRY(coll_bcast_bytes(&win->region, sizeof win->region, 0, team));
    error = agree(team, error ? error : join_region(win, mine, start));
    if (error && team->rank == 0 && win->region.bytes > 0) region_destroy(&win->region);
    TRY(error);
    describe_targets(win, offers);
    if (!is_allocated(win)) return MPI_SUCCESS;
    return info_set(win->hints, "alloc_shared_noncontig", is_contiguous(win, offers) ? "false" : "true");
}

/* The steps that involve no other rank. */
static int prepare(struct win *win, const struct offer *offer, const struct info *info) {
    if (win->flavour == MPI_WIN_FLAVOR_CREATE && !offer->base && offer->size > 0)
        return fail(MPI_ERR_BASE, "base is a null pointer, but must hold %" PRId64 " bytes", offer->size);
    win->team = win->comm->team;
    win->size = offer->size;
    win->unit = offer->unit <= INT_MAX ? (int)offer->unit : MPI_UNDEFINED;
    win->model = MPI_WIN_UNIFIED;
    if (!(win->targets = calloc(win->team.size, sizeof *win->targets))) return fail_no_memory("a window");
    TRY(object_set_name(&win->comm->object, "the window"));
    TRY(info_create(&win->hints));
    if (is_allocated(win) && offer->alignment > 1)
        TRY(info_set_number(win->hints, "mpi_minimum_memory_alignment", offer->alignment));
    return win_set_hints(win, info);
}

/* The collective steps use the parent's team, which has had more chance to earn fast ones. */
static int assemble(int flavour, const struct offer *offer, const struct info *info, struct comm *parent,
                    struct win **win) {
    struct comm *comm;
    TRY(comm_dup_bare(parent, &comm));
    struct offer *offers = malloc(comm->team.size * sizeof *offers);
    if (!offers || !(*win = object_create(&win_class, sizeof **win))) {
        free(offers);
        object_release(comm);
        return agree(&parent->team, fail_no_memory("a window"));
    }
    (*win)->comm = comm;
    (*win)->flavour = flavour;
    int error = agree(&parent->team, prepare(*win, offer, info));
    if (!error) error = share(*win, &parent->team, offer, offers);
    free(offers);
    return object_release_on(error, win);
}

int win_create(int flavour, void *base, int64_t size, int64_t unit, struct info *info, struct comm *comm,
               struct win **win) {
    struct offer offer = {.size = size,
                          .unit = unit,
                          .alignment = alignment_asked(info),
                          .base = (uintptr_t)base,
                          .scattered = flavour != MPI_WIN_FLAVOR_SHARED ||
                                       info_flag(info, "alloc_shared_noncontig", false)};
    object_retain(info);
    object_retain(comm);
    int error = assemble(flavour, &offer, info, comm, win);
    object_release(comm);
    object_release(info);
    return error;
}

int win_allocate(int flavour, int64_t size, int64_t unit, struct info *info, struct comm *comm, void **base,
                 struct win **win) {
    TRY(win_create(flavour, NULL, size, unit, info, comm, win));
    *base = win_self(*win)->base;
    return MPI_SUCCESS;
}

/* ---- Freeing ---- */

/* The barrier comes first because an attribute's callback may free the memory. If a callback fails, the
 * program can call again without the other ranks. */
int win_free(struct win **handle) {
    struct win *win = *handle;
    TRY(epoch_check_none(win));
    if (!win->is_retired) TRY(coll_barrier(&win->comm->team, COLL_NOW));
    win->is_retired = true;
    TRY(attribute_delete_all(&win->object));
    attached_forget(win);
    if (atomic_fetch_add(&win->memory->leavers, 1) == win->team.size - 1) region_destroy(&win->region);
    object_free(&win->object);
    *handle = NULL;
    return MPI_SUCCESS;
}
