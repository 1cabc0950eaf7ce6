/* The blocking collectives that the library uses itself, and how its constructors fail together. */
#include "base/reserve.h"
#include "coll/collective.h"
#include "object/error.h"

int coll_vital(int error) {
    if (unlikely(error == MPI_ERR_NO_MEM)) error_abort(error);
    reserve_restore();
    return error;
}

bool coll_retries(int error) {
    if (error == MPI_ERR_NO_MEM && reserve_release()) return true;
    coll_vital(error);
    return false;
}

void *coll_allocate_vital(size_t bytes, const char *what) {
    void *memory = reserve_calloc(bytes);
    if (!memory) error_abort(fail_no_memory(what));
    return memory;
}

int coll_bcast_bytes(void *data, int64_t bytes, int root, struct team *team) {
    return coll_vital(coll_bcast(BYTES(data, bytes), root, team, COLL_NOW));
}

int coll_allgather_bytes(const void *mine, int64_t bytes, void *all, struct team *team) {
    return coll_vital(coll_allgather(BYTES(mine, bytes), BLOCKS(all, bytes, type_byte), team, COLL_NOW));
}

int coll_allreduce_int64(int64_t *values, int64_t count, MPI_Op op, struct team *team) {
    return coll_vital(coll_allreduce(MPI_IN_PLACE, HOST_BUFFER(values, count, type_of(MPI_INT64_T)),
                                     handle_find(HANDLE_OP, handle_decode_op(op)), team, COLL_NOW));
}

/* ---- Votes ---- */

/* Error classes differ between the ABIs, so a vote has a place in this table. The last stands for all others.
 */
static const struct {
    int error_class;
    const char *text;
} causes[] = {
    {MPIX_ERR_REVOKED, "has found a communicator revoked"},
    {MPIX_ERR_PROC_FAILED, "has found that a process has died"},
    {MPI_ERR_NO_MEM, "could not get the memory for its part of the call"},
    {MPI_ERR_OTHER, "could not do its part of the call"},
};

struct vote vote_cast(int error) {
    struct vote vote = {.values = {INT64_MIN, INT64_MIN}};
    if (!error) return vote;
    size_t cause = 0;
    while (cause + 1 < LENGTH(causes) && causes[cause].error_class != error) cause++;
    vote.failure = (int64_t)(LENGTH(causes) - cause) << 32 | boot.rank;
    return vote;
}

void vote_merge(struct vote *vote, const struct vote *other) {
    vote->failure = max64(vote->failure, other->failure);
    for (size_t i = 0; i < LENGTH(vote->values); i++)
        vote->values[i] = max64(vote->values[i], other->values[i]);
    if (other->first_round > vote->first_round) vote->first_round = other->first_round;
    vote->busy_areas |= other->busy_areas;
}

void vote_kernel(void *out, const void *left, const void *right, int64_t count) {
    for (size_t at = 0; at < count * sizeof(struct vote); at += sizeof(struct vote)) {
        struct vote one, other;
        memcpy(&one, (const char *)left + at, sizeof one);
        memcpy(&other, (const char *)right + at, sizeof other);
        vote_merge(&one, &other);
        memcpy((char *)out + at, &one, sizeof one);
    }
}

int vote_outcome(const struct vote *vote, int error) {
    if (error || !vote->failure) return error;
    size_t cause = (LENGTH(causes) - (size_t)(vote->failure >> 32)) % LENGTH(causes);
    return fail(causes[cause].error_class, "world rank %d %s", (int)(vote->failure & INT32_MAX),
                causes[cause].text);
}

int coll_count_votes(struct team *team, const struct vote *mine, struct vote *all,
                     const struct coll_form *form) {
    int64_t words = sizeof *mine / sizeof(int64_t);
    struct collective call = {.kind = KIND_ALLREDUCE,
                              .root = NO_ROOT,
                              .bytes = sizeof *mine,
                              .op = op_max,
                              .send = HOST_BUFFER(mine, words, type_of(MPI_INT64_T)),
                              .receive = HOST_BUFFER(all, words, type_of(MPI_INT64_T)),
                              .counts_votes = true};
    return coll_vital(collective_run(&call, team, form));
}

int coll_vote(struct team *team, struct vote *vote, int error) {
    struct object *owner = object_retain(team->owner);
    struct vote mine = *vote, local = mine;
    int problem = coll_count_votes(team, &mine, vote, COLL_NOW);
    if (team->local) {
        /* A death in the other group may fail the first count on some ranks only, and none may skip this. */
        int second = coll_count_votes(team->local, &mine, &local, COLL_NOW);
        if (!problem) problem = second;
        vote_merge(vote, &local);
    }
    error = vote_outcome(vote, error ? error : problem);
    if (error) owner_keep_for_raise(owner);
    object_release(owner);
    return error;
}

int coll_agree(struct team *team, int error) {
    struct vote vote = vote_cast(error);
    return coll_vote(team, &vote, error);
}
