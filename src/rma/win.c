/* Creating and freeing windows. A rank that fails still takes part in every collective step, so that all
 * ranks fail together and none is left waiting. */
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fault/fault.h"
#include "object/attribute.h"
#include "p2p/failure.h"
#include "rma/rdma/direct.h"
#include "rma/replicas.h"
#include "rma/shm/deferred.h"
#include "rma/shm/mailbox.h"
#include "transport/shm/spare.h"

/* A node's region: this, then the signals, then any data. */
struct window_memory {
    struct region_users users;
    struct exposure exposures[];
};

/* What each rank tells the others about its part of the window. */
struct offer {
    int64_t size, unit, alignment;
    uintptr_t base;
    int32_t scattered; /* it lets a shared window have gaps */
    int32_t has_rdma;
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

void rma_finish(void) {
    mailbox_finish();
    spares_finish();
}

/* A large table is mapped, so that only the pages of the ranks that are used take memory. */
enum { LARGE_TABLE_RANKS = 1024 };

static struct target *targets_create(int ranks) {
    if (ranks < LARGE_TABLE_RANKS) return calloc(ranks, sizeof(struct target));
    size_t bytes = ranks * sizeof(struct target);
    void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED) return NULL;
    madvise(table, bytes, MADV_NOHUGEPAGE);
    return table;
}

static void targets_destroy(struct target *targets, int ranks) {
    if (ranks < LARGE_TABLE_RANKS)
        free(targets);
    else if (targets)
        munmap(targets, ranks * sizeof *targets);
}

static void win_destroy(struct object *object) {
    struct win *win = (struct win *)object;
    for (int i = 0; i < win->local.count; i++) mailbox_disconnect(win->targets[win->local.ranks[i]].client);
    if (win->remote) remote_destroy(win->remote);
    if (win->has_mailbox) mailbox_close();
    if (win->memory) spare_keep(&win->region, win->memory, win->keeps_region ? win->local.count : 0);
    object_release(win->comm);
    object_release(win->hints);
    free(win->started.ranks);
    free(win->posted.ranks);
    free(win->local.ranks);
    targets_destroy(win->targets, win->team.size);
    free(win);
}

static const struct object_class win_class = {HANDLE_WIN, win_destroy};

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
    for (int i = 0; i < win->local.count; i++)
        if (!offers[win->local.ranks[i]].scattered) return true;
    return false;
}

/* A mapping is only page-aligned, and at another address in each process. For a larger alignment, a part gets
 * room to spare and its owner chooses the start. A contiguous window is one part, which rank 0 owns. */
static int lay_out(const struct win *win, const struct offer *offers, int64_t *own_start, int64_t *bytes) {
    int64_t page = sysconf(_SC_PAGESIZE),
            end = signals_start(win->local.count) + win_signals_bytes(win->local.count);
    bool contiguous = is_contiguous(win, offers);
    for (int i = 0; is_allocated(win) && i < win->local.count; i++) {
        int rank = win->local.ranks[i];
        const struct offer *offer = &offers[rank];
        bool begins_part = i == 0 || !contiguous;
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
    for (int i = 0; i < win->local.count; i++) {
        int rank = win->local.ranks[i];
        struct target *target = &win->targets[rank];
        *target = (struct target){.base = (char *)offers[rank].base,
                                  .size = offers[rank].size,
                                  .unit = offers[rank].unit,
                                  .exposure = &win->exposures[i],
                                  .is_mapped = is_allocated(win) ||
                                               (rank == win->team.rank && !win->exposures[i].has_gpu_memory)};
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
    if (win->region.bytes == 0) return MPI_SUCCESS; /* its maker has failed, and will say so */
    if (!win->memory) TRY(spare_map(&win->region, (void **)&win->memory));
    char *memory = (char *)win->memory;
    win->signals = (void *)(memory + signals_start(win->local.count));
    struct exposure *exposure = win->exposures = win->memory->exposures;
    for (const int *rank = win->local.ranks; *rank != win->team.rank; rank++) exposure++;
    exposure->start = round_up((intptr_t)memory + start, offer->alignment) - (intptr_t)memory;
    if (!is_allocated(win)) exposure_note_memory(exposure, (void *)offer->base, offer->size);
    bool is_private = win->flavour == MPI_WIN_FLAVOR_DYNAMIC || (!is_allocated(win) && offer->size > 0);
    if (!is_private || win->local.count == 1) return MPI_SUCCESS;
    TRY(mailbox_open(&exposure->mailbox));
    win->has_mailbox = true;
    return MPI_SUCCESS;
}

static int meet_remote_ranks(struct win *win, const struct offer *offers) {
    struct extent *extents = malloc(win->team.size * sizeof *extents);
    if (!extents) return fail_no_memory("a window");
    bool has_rdma = true;
    for (int rank = 0; rank < win->team.size; rank++) {
        extents[rank] = (struct extent){offers[rank].size, offers[rank].unit};
        has_rdma &= offers[rank].has_rdma != 0;
    }
    TRY(remote_create(win, extents));
    if (has_rdma && !(win->remote->keys = malloc(win->team.size * sizeof *win->remote->keys)))
        return fail_no_memory("a window");
    return MPI_SUCCESS;
}

/* Collective: the first rank of each node tells the others there. `addresses` has room for every rank's. */
static int publish_region(struct win *win, struct team *team, struct region_address *addresses) {
    if (job_has_replicas()) return MPI_SUCCESS; /* each rank is alone with its region */
    if (win->local.count == team->size) return coll_bcast_bytes(&win->region, sizeof win->region, 0, team);
    TRY(coll_allgather_bytes(&win->region, sizeof win->region, addresses, team));
    win->region = addresses[win->local.ranks[0]];
    return MPI_SUCCESS;
}

/* Behind the offers is room for publish_region. */
static int share(struct win *win, struct team *team, const struct offer *mine, struct offer *offers) {
    int64_t start = 0, bytes = 0;
    bool is_maker = team->rank == win->local.ranks[0];
    struct offer told = *mine;
    if (job_has_replicas()) told.base = 0; /* no other rank uses it, and replicas must send the same */
    TRY(coll_allgather_bytes(&told, sizeof told, offers, team));
    offers[team->rank] = *mine;
    int error = lay_out(win, offers, &start, &bytes);
    if (!error && is_maker && !spare_reuse(bytes, &win->region, (void **)&win->memory))
        error = region_create_untouched(bytes, &win->region);
    TRY(publish_region(win, team, (void *)(offers + team->size)));
    if (!error && win->local.count < team->size) error = meet_remote_ranks(win, offers);
    if (!error && is_allocated(win))
        error = info_set(win->hints, "alloc_shared_noncontig", is_contiguous(win, offers) ? "false" : "true");
    error = coll_agree(team, error ? error : join_region(win, mine, start));
    /* After a death, other ranks may have succeeded and be using the region. */
    if (error && !error_is_fault(error) && is_maker && win->region.bytes > 0) region_destroy(&win->region);
    TRY(error);
    describe_targets(win, offers);
    return win->remote && win->remote->keys ? direct_expose(win, team) : MPI_SUCCESS;
}

static int list_local_ranks(struct win *win) {
    const struct team *team = &win->team;
    int count = 0;
    for (int rank = 0; rank < team->size; rank++) count += rma_is_local(peer_at(&team->peers, rank));
    if (count < team->size && win->flavour == MPI_WIN_FLAVOR_SHARED)
        return fail(
            MPI_ERR_RMA_SHARED,
            "only %d of the communicator's %d ranks are on this node, but a shared window needs all; use "
            "MPI_Comm_split_type with MPI_COMM_TYPE_SHARED, or MPI_Win_allocate",
            count, team->size);
    if (!(win->local.ranks = malloc(max64(count, 1) * sizeof(int)))) return fail_no_memory("a window");
    for (int rank = 0; rank < team->size; rank++)
        if (rma_is_local(peer_at(&team->peers, rank))) win->local.ranks[win->local.count++] = rank;
    return MPI_SUCCESS;
}

/* The steps that involve no other rank. */
static int prepare(struct win *win, const struct offer *offer, const struct info *info) {
    if (win->flavour == MPI_WIN_FLAVOR_CREATE && !offer->base && offer->size > 0)
        return fail(MPI_ERR_BASE, "base is a null pointer, but must hold %" PRId64 " bytes", offer->size);
    win->team = win->comm->team;
    win->size = offer->size;
    win->unit = offer->unit <= INT_MAX ? (int)offer->unit : MPI_UNDEFINED;
    win->model = MPI_WIN_UNIFIED;
    if (!(win->targets = targets_create(win->team.size))) return fail_no_memory("a window");
    TRY(list_local_ranks(win));
    TRY(object_set_name(&win->comm->object, "the window"));
    TRY(info_create(&win->hints));
    TRY(info_set_memory_kinds(win->hints));
    if (is_allocated(win) && offer->alignment > 1)
        TRY(info_set_number(win->hints, "mpi_minimum_memory_alignment", offer->alignment));
    return win_set_hints(win, info);
}

/* The collective steps use the parent's team, which is more likely to have a shared collective buffer. */
static int assemble(int flavour, const struct offer *offer, const struct info *info, struct comm *parent,
                    struct win **win) {
    struct offer *offers = malloc(parent->team.size * (sizeof *offers + sizeof(struct region_address)));
    struct comm *none = NULL;
    if (!offers || !(*win = object_create(&win_class, sizeof **win))) {
        free(offers);
        return comm_conclude(parent, fail_no_memory("a window"), &none);
    }
    (*win)->flavour = flavour;
    list_init(&(*win)->deferred);
    int error = comm_assemble_bare(parent->group, NULL, &(*win)->comm);
    error = comm_conclude(parent, error ? error : prepare(*win, offer, info), &(*win)->comm);
    if (!error) error = share(*win, &parent->team, offer, offers);
    free(offers);
    return object_release_on(error, win);
}

/* A death may fail a collective on some ranks only, and a window that only some have could not be freed. */
static int agree_despite_deaths(int error, struct comm *comm, struct win **win) {
    int has_window = !error;
    int problem = fault_agree(comm, &has_window, NULL);
    if (error) return error;
    if (!problem && !has_window)
        problem = fail(MPIX_ERR_PROC_FAILED,
                       "a death or a revocation has kept another rank from creating the window");
    return object_release_on(problem, win);
}

int win_create(int flavour, void *base, int64_t size, int64_t unit, struct info *info, struct comm *comm,
               struct win **win) {
    if (job_has_replicas() && flavour == MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                    "a job with replicas can have no dynamic windows, because their displacements are "
                    "addresses, which differ between the replicas of a rank; use MPI_Win_create");
    struct offer offer = {
        .size = size,
        .unit = unit,
        .alignment = alignment_asked(info),
        .base = (uintptr_t)base,
        .has_rdma = flavour != MPI_WIN_FLAVOR_DYNAMIC && transport_has_rdma(MAIN_VCI->remote),
        .scattered = flavour != MPI_WIN_FLAVOR_SHARED || info_flag(info, "alloc_shared_noncontig", false)};
    object_retain(info);
    object_retain(comm);
    int error = assemble(flavour, &offer, info, comm, win);
    if (job_shows_deaths()) error = agree_despite_deaths(error, comm, win);
    if (!error && (*win)->remote) remote_listen(*win);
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

/* A barrier that a death does not cut short. */
static int meet_survivors(struct comm *comm) {
    if (!job_shows_deaths()) return coll_barrier(&comm->team, COLL_NOW);
    int error = fault_agree(comm, &(int){1}, NULL);
    return error_is_fault(error) ? MPI_SUCCESS : error;
}

/* Afterwards no other rank touches this one's memory. */
static int retire(struct win *win) {
    if (win->is_retired) return MPI_SUCCESS;
    TRY(deferred_finish(win));
    if (win->remote) TRY(batches_await(win, NULL, win->remote->last[FLUSH_AT_TARGET]));
    TRY(meet_survivors(win->comm));
    if (win->remote) TRY(remote_close(win));
    win->is_retired = true;
    return MPI_SUCCESS;
}

/* The dead never leave. After a death several ranks may find that nobody else is left, and another may still
 * be looking, so the region's address is not used again. */
static void leave_region(struct win *win) {
    if ((win->keeps_region = win->team.rank == win->local.ranks[0] && spare_suits(&win->region))) return;
    bool has_died = boot.map->death_count > 0;
    win_self(win)->exposure->has_left = true;
    bool is_last = atomic_fetch_add(&win->memory->users.leavers, 1) == win->local.count - 1;
    if (is_last && boot.map->death_count == 0) {
        region_destroy(&win->region);
        return;
    }
    for (int i = 0; !is_last && i < win->local.count; i++)
        if (!has_died || (!win->exposures[i].has_left &&
                          !rma_process_is_dead(peer_at(&win->team.peers, win->local.ranks[i]))))
            return;
    region_abandon(&win->region);
}

/* Retiring comes first because an attribute's callback may free the memory. If a callback fails, the program
 * can call again without the other ranks. */
int win_free(struct win **handle) {
    struct win *win = *handle;
    TRY(epoch_check_none(win));
    TRY(retire(win));
    TRY(attribute_delete_all(&win->object));
    attached_forget(win);
    leave_region(win);
    object_free(&win->object);
    *handle = NULL;
    return MPI_SUCCESS;
}
