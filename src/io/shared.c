#include "io/file.h"
#include "p2p/calls.h"
#include "p2p/failure.h"

#define NOTHING BYTES(NULL, 0)

int file_shared_create(struct file *file) {
    struct file_shared *shared = &file->shared;
    shared->words = &shared->own;
    if (shared->uses_server) return pointer_server_start(file);
    if (file_team(file)->size == 1) return MPI_SUCCESS;
    if (spare_reuse(sizeof *shared->words, &shared->region, (void **)&shared->words)) return MPI_SUCCESS;
    TRY(region_create(sizeof *shared->words, &shared->region));
    return file_shared_join(file);
}

int file_shared_join(struct file *file) {
    struct file_shared *shared = &file->shared;
    return shared->uses_server ? MPI_SUCCESS : spare_map(&shared->region, (void **)&shared->words);
}

void file_shared_drop(struct file *file) {
    struct file_shared *shared = &file->shared;
    if (shared->server) pointer_server_stop(file);
    /* After a fault this rank cannot know that the others have finished with it. */
    bool is_unused = !hooks.fault || !hooks.fault->error_for_collectives(file_team(file));
    bool is_mapped = shared->words && shared->words != &shared->own;
    bool owns = shared->region.bytes && file_is_first_rank(file) && is_unused;
    bool keeps = owns && is_mapped && spare_suits(&shared->region);
    if (is_mapped) spare_keep(&shared->region, shared->words, keeps);
    if (owns && !keeps) region_destroy(&shared->region);
    *shared = (struct file_shared){.words = &shared->own};
}

/* The server answers a rank's questions of one kind in order, so each answer finds its own receive. */
static int ask_pointer_server(struct file *file, const struct buffer *question, int tag,
                              const struct buffer *answer, int answer_tag, struct request **request) {
    return sendrecv_start(question, 0, tag, answer, 0, answer_tag, file_team(file), request);
}

int file_shared_pointer_add(struct file *file, int64_t etypes, int64_t *before) {
    if (file->shared.words) {
        *before = atomic_fetch_add(&file->shared.words->pointer, etypes);
        return MPI_SUCCESS;
    }
    struct request *request;
    TRY(ask_pointer_server(file, HOST_BUFFER(&etypes, 1, type_int64), TAG_POINTER,
                           HOST_BUFFER(before, 1, type_int64), TAG_POINTER_ANSWER, &request));
    return request_wait(request, NULL);
}

/* The holder waits for nobody, so the lock can be part of no deadlock. */
bool file_shared_try_lock(struct file *file, struct request **turn, int *error) {
    *error = MPI_SUCCESS;
    if (!file->shared.uses_server) {
        atomic_bool *locked = &file->shared.words->locked;
        if (!atomic_load_explicit(locked, memory_order_relaxed) && !atomic_exchange(locked, true))
            return true;
        return (*error =
                    team_fault(file_team(file), MPI_PROC_NULL, TAG_LAST_JOINT)); /* its holder may be dead */
    }
    if (!*turn && (*error = ask_pointer_server(file, NOTHING, TAG_LOCK, NOTHING, TAG_LOCK_ANSWER, turn)))
        return true;
    if (request_is_pending(*turn)) return false;
    *error = request_wait(*turn, NULL);
    *turn = NULL;
    return true;
}

int file_shared_unlock(struct file *file) {
    struct team *team = file_team(file);
    if (file->shared.uses_server) {
        struct request *request;
        int error;
        while (coll_retries(error = send_start(NOTHING, 0, TAG_UNLOCK, team, SEND_STANDARD, &request)))
            continue;
        if (!error) object_release(request);
        return error;
    }
    atomic_store(&file->shared.words->locked, false);
    if (team->size == 1) vci_notify(MAIN_VCI);
    for (int rank = 0; team->size > 1 && rank < team->size; rank++)
        doorbell_ring(peer_doorbell(peer_at(&team->peers, rank)));
    return MPI_SUCCESS;
}
