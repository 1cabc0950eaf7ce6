#include "gpu/helpers/mirror.h"

#include <fcntl.h>
#include <pthread.h>

#include "gpu/gpu.h"

enum { LARGEST_MIRROR = 64 << 20, BUCKETS = 1021 };

/* Only the bytes that MPI has changed go back, since other operations may be using the gaps. */
struct mirror {
    struct mirror *next;
    char *host, *gpu;
    size_t bytes;
    enum sort sort;
    uintptr_t handle; /* of what it waits for */
    int rank;
    pthread_t thread;
    bool is_persistent;
    char last_seen[]; /* on the GPU */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct mirror *of_requests[BUCKETS], *of_objects;
static long mirrors_made;
static int own_memory;

__attribute__((constructor)) static void open_own_memory(void) {
    own_memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
}

/* The context is current only in here, so MPI has to find it for itself. */
static void enter(void) {
    pthread_mutex_lock(&mutex);
    if (gpu_context)
        CU(cuCtxPushCurrent, gpu_context);
    else
        gpu_start();
}

static void leave(void) {
    CU(cuCtxPopCurrent, &(cuda_context){NULL});
    pthread_mutex_unlock(&mutex);
}

int MPI_Finalize(void) {
    printf("buffers on the GPU: %ld\n", mirrors_made);
    return PMPI_Finalize();
}

/* ---- One mirror ---- */

void reach_add(struct reach *reach, MPI_Count count, MPI_Datatype type, MPI_Count extents, MPI_Count bytes) {
    MPI_Count lb, extent, true_lb, true_extent;
    if (count <= 0 || count > LARGEST_MIRROR || type == MPI_DATATYPE_NULL) return;
    PMPI_Type_get_extent_c(type, &lb, &extent);
    PMPI_Type_get_true_extent_c(type, &true_lb, &true_extent);
    MPI_Count start = extents * extent + bytes + true_lb, step = (count - 1) * extent;
    struct reach added = {start + (step < 0 ? step : 0), start + true_extent + (step > 0 ? step : 0)};
    if (reach->high <= reach->low) *reach = added;
    if (added.low < reach->low) reach->low = added.low;
    if (added.high > reach->high) reach->high = added.high;
}

/* The reach may take in addresses that are not mapped, and then the buffer stays where it is. */
static bool read_host(struct mirror *mirror) {
    return pread(own_memory, mirror->last_seen, mirror->bytes, (off_t)mirror->host) == (ssize_t)mirror->bytes;
}

static void load(struct mirror *mirror) {
    if (read_host(mirror)) gpu_copy(mirror->gpu, mirror->last_seen, mirror->bytes);
}

static void store(struct mirror *mirror) {
    char *now = allocate(mirror->bytes, 1);
    gpu_copy(now, mirror->gpu, mirror->bytes);
    bool has_changed = memcmp(now, mirror->last_seen, mirror->bytes) != 0;
    for (size_t i = 0; has_changed && i < mirror->bytes; i++)
        if (now[i] != mirror->last_seen[i]) mirror->host[i] = mirror->last_seen[i] = now[i];
    free(now);
}

/* One buffer that is given twice stays one. */
void *mirror_create(struct mirror **list, const void *base, struct reach reach) {
    MPI_Count bytes = reach.high - reach.low;
    if (base == MPI_IN_PLACE || bytes <= 0 || bytes > LARGEST_MIRROR) return (void *)base;
    for (const struct mirror *other = *list; other; other = other->next)
        if (other->host - reach.low == base && other->bytes >= (size_t)bytes) return other->gpu - reach.low;
    struct mirror *mirror = allocate(1, sizeof *mirror + bytes);
    *mirror = (struct mirror){*list, (char *)((uintptr_t)base + reach.low), .bytes = bytes,
                              .thread = pthread_self()};
    if (!read_host(mirror)) {
        free(mirror);
        return (void *)base;
    }
    enter();
    mirror->sort = mirrors_made++ % SORT_VIRTUAL;
    mirror->gpu = gpu_allocate(mirror->sort, bytes);
    gpu_copy(mirror->gpu, mirror->last_seen, bytes);
    leave();
    *list = mirror;
    return (void *)((uintptr_t)mirror->gpu - reach.low);
}

/* Takes it off its list. */
static void finish(struct mirror **link) {
    struct mirror *mirror = *link;
    *link = mirror->next;
    store(mirror);
    gpu_free(mirror->sort, mirror->gpu, mirror->bytes);
    free(mirror);
}

/* ---- When the data comes back ---- */

int mirrors_end(struct mirror *list, int error) {
    enter();
    while (list) finish(&list);
    leave();
    return error;
}

static int keep(struct mirror *list, struct mirror **place, uintptr_t handle, int rank, bool is_persistent) {
    enter();
    for (struct mirror *mirror; (mirror = list); *place = mirror) {
        list = mirror->next;
        mirror->next = *place;
        mirror->handle = handle, mirror->rank = rank, mirror->is_persistent = is_persistent;
    }
    leave();
    return MPI_SUCCESS;
}

int mirrors_await_request(struct mirror *list, int error, const MPI_Request *request, bool is_persistent) {
    if (error) return mirrors_end(list, error);
    return keep(list, &of_requests[(uintptr_t)*request % BUCKETS], (uintptr_t)*request, 0, is_persistent);
}

int mirrors_await_object(struct mirror *list, int error, uintptr_t handle, int rank) {
    return error ? mirrors_end(list, error) : keep(list, &of_objects, handle, rank, false);
}

int mirrors_complete_object(int error, uintptr_t handle, int rank) {
    enter();
    for (struct mirror **link = &of_objects, *mirror; (mirror = *link);)
        if (mirror->handle == handle && (rank == MPI_ANY_SOURCE || rank == mirror->rank) &&
            pthread_equal(mirror->thread, pthread_self()))
            finish(link);
        else
            link = &mirror->next;
    leave();
    return error;
}

MPI_Request *mirrors_before_requests(enum request_action action, int count, const MPI_Request *requests) {
    if (count <= 0 || !requests) return NULL;
    enter();
    for (int i = 0; action == STARTS && i < count; i++)
        for (struct mirror *mirror = of_requests[(uintptr_t)requests[i] % BUCKETS]; mirror;
             mirror = mirror->next)
            if (mirror->handle == (uintptr_t)requests[i]) load(mirror);
    leave();
    return memcpy(allocate(count, sizeof *requests), requests, count * sizeof *requests);
}

/* A request that is freed while it is active keeps its mirrors for good. */
int mirrors_after_requests(enum request_action action, int error, int count, MPI_Request *before,
                           const MPI_Request *after) {
    enter();
    for (int i = 0; before && action != STARTS && i < count; i++) {
        for (struct mirror **link = &of_requests[(uintptr_t)before[i] % BUCKETS], *mirror;
             (mirror = *link);) {
            bool is_own = mirror->handle == (uintptr_t)before[i];
            if (is_own && after[i] == MPI_REQUEST_NULL && action != FREES) {
                finish(link);
                continue;
            }
            if (is_own && action == FREES) mirror->handle = 0;
            if (is_own && (action == PEEKS || (action == COMPLETES && mirror->is_persistent))) store(mirror);
            link = &mirror->next;
        }
    }
    leave();
    free(before);
    return error;
}

/* ---- Communicators ---- */

static int ask(int (*query)(MPI_Comm, int *), MPI_Comm comm) {
    int answer = 0;
    if (comm != MPI_COMM_NULL) query(comm, &answer);
    return answer;
}

static bool is_inter(MPI_Comm comm) { return ask(PMPI_Comm_test_inter, comm); }
int rank_in(MPI_Comm comm) { return ask(PMPI_Comm_rank, comm); }
int coll_local_size(MPI_Comm comm) { return ask(PMPI_Comm_size, comm); }
int peer_count(MPI_Comm comm) { return ask(is_inter(comm) ? PMPI_Comm_remote_size : PMPI_Comm_size, comm); }
bool coll_is_root(MPI_Comm comm, int root) { return root == (is_inter(comm) ? MPI_ROOT : rank_in(comm)); }
bool is_given_to_root(const void *base, MPI_Comm comm, int root) {
    return is_inter(comm) ? root >= 0 : base != MPI_IN_PLACE;
}

static int neighbour_count(MPI_Comm comm, bool of_sources) {
    int topology = ask(PMPI_Topo_test, comm), sources = 0, destinations = 0;
    if (topology == MPI_CART) return 2 * ask(PMPI_Cartdim_get, comm);
    if (topology == MPI_GRAPH) PMPI_Graph_neighbors_count(comm, rank_in(comm), &sources);
    if (topology == MPI_DIST_GRAPH) PMPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &(int){0});
    return of_sources || topology == MPI_GRAPH ? sources : destinations;
}

int source_count(MPI_Comm comm) { return neighbour_count(comm, true); }
int destination_count(MPI_Comm comm) { return neighbour_count(comm, false); }
