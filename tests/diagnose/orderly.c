/* Correct programs that come close to breaking the rules of --check, which would end the job if it took them
 * for wrong. The other modes run too, so that the sanitizers see them. */
// run: --check --profile-html /dev/null --trace /dev/null -n 4
// run: --check --profile --split-nodes 2 -n 3
#include <stdbool.h>

#include "support/job.h"
#include "support/random.h"

enum { SLOTS = 48, MOST_RANKS = 8 };

static MPI_Win win;
static int *memory;

static int next(void) { return (world_rank + 1) % world_size; }
static int previous(void) { return (world_rank + world_size - 1) % world_size; }

/* In each epoch every slot of every rank has one use: one writer, any readers, or any adders. All ranks draw
 * the same plan. */
static void random_epochs(void) {
    static int sent[MOST_RANKS][SLOTS], got[MOST_RANKS][SLOTS];
    struct random seed = {22};
    for (int epoch = 0; epoch < 12; epoch++) {
        bool is_passive = epoch % 2;
        is_passive ? MPI_Win_lock_all(0, win) : MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
        for (int target = 0; target < world_size; target++)
            for (int slot = 0, count; slot < SLOTS; slot += count) {
                count = random_in(&seed, 1, SLOTS - slot < 4 ? SLOTS - slot : 4);
                int use = random_in(&seed, 0, 2), writer = random_in(&seed, 0, world_size - 1);
                int *out = &sent[target][slot];
                if (use == 0 && writer == world_rank)
                    MPI_Put(out, count, MPI_INT, target, slot, count, MPI_INT, win);
                if (use == 1) MPI_Get(&got[target][slot], count, MPI_INT, target, slot, count, MPI_INT, win);
                if (use == 2) MPI_Accumulate(out, count, MPI_INT, target, slot, count, MPI_INT, MPI_SUM, win);
            }
        is_passive ? MPI_Win_unlock_all(win) : MPI_Win_fence(MPI_MODE_NOSUCCEED | MPI_MODE_NOSTORE, win);
        MPI_Barrier(WORLD);
        memset(sent, epoch, sizeof sent);
    }
}

/* All ranks write one slot, in turns that a message, a lock or a flush sets. */
static void take_turns(void) {
    int value = world_rank, seen[2];
    MPI_Request request;
    if (world_rank > 0) MPI_Recv(NULL, 0, MPI_INT, previous(), 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, MPI_MODE_NOCHECK, win);
    MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_flush(0, win);
    value++;
    MPI_Rget(seen, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request);
    seen[1] = 0;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(seen[0], world_rank);
    MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_flush_local(0, win);
    value++;
    MPI_Win_unlock(0, win);
    if (next() > 0) MPI_Send(NULL, 0, MPI_INT, next(), 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    MPI_Barrier(WORLD);
}

static void interleave(void) {
    MPI_Datatype comb;
    MPI_Group all;
    int out[4] = {0};
    MPI_Type_vector(4, 1, world_size, MPI_INT, &comb);
    MPI_Type_commit(&comb);
    MPI_Win_get_group(win, &all);
    MPI_Win_post(all, MPI_MODE_NOCHECK, win);
    MPI_Barrier(WORLD);
    MPI_Win_start(all, MPI_MODE_NOCHECK, win);
    MPI_Put(out, 4, MPI_INT, 0, world_rank, 1, comb, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&all);
    MPI_Type_free(&comb);
}

static void varied_collectives(MPI_Comm comm, int peers, int root) {
    int counts[MOST_RANKS], own[MOST_RANKS], places[MOST_RANKS], out[64] = {0}, in[64], rank;
    MPI_Request request;
    MPI_Comm_rank(comm, &rank);
    for (int i = 0; i < peers; i++) counts[i] = i, own[i] = rank, places[i] = 8 * (peers - 1 - i);
    MPI_Gatherv(out, rank, MPI_INT, in, counts, places, MPI_INT, root, comm);
    MPI_Iscatterv(out, counts, places, MPI_INT, in, rank, MPI_INT, root, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allgatherv(out, rank, MPI_INT, in, counts, places, MPI_INT, comm);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, own, places, MPI_INT, comm);
    MPI_Reduce(out, in, 2, MPI_INT, MPI_SUM, root, comm);
    MPI_Bcast(out, 3, MPI_INT, root, comm);
}

static void collectives(void) {
    MPI_Comm half, inter, ring;
    int peers, data[4] = {0};
    varied_collectives(WORLD, world_size, 1);
    MPI_Comm_split(WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - world_rank % 2, 0, &inter);
    MPI_Comm_remote_size(inter, &peers);
    varied_collectives(inter, peers, world_rank % 2 ? 0 : world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL);
    MPI_Comm_size(half, &peers);
    MPI_Cart_create(half, 1, &peers, (int[]){1}, 0, &ring);
    MPI_Neighbor_alltoallv(data, (int[]){1, 0}, (int[]){0, 1}, MPI_INT, data, (int[]){0, 1}, (int[]){2, 3},
                           MPI_INT, ring);
    /* Only the root has a receive buffer. */
    MPI_Reduce(world_rank ? data : MPI_IN_PLACE, data + (world_rank > 0), 2, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Comm_free(&ring);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void other_sends(void) {
    int out[6] = {0}, in[6];
    void *buffer;
    MPI_Request requests[2];
    MPI_Psend_init(out, 2, 3, MPI_INT, next(), 1, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 3, 1, MPI_2INT, previous(), 1, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    MPI_Sendrecv(NULL, 0, MPI_INT, next(), 4, NULL, 0, MPI_INT, previous(), 4, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, 3, MPI_2INT, next(), 2, WORLD);
    MPI_Recv(in, 6, MPI_INT, previous(), 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, in);
    MPI_Sendrecv_replace(out, 6, MPI_INT, next(), 3, previous(), 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 6, MPI_INT, MPI_PROC_NULL, 3, out, 6, MPI_INT, MPI_PROC_NULL, 3, WORLD,
                 MPI_STATUS_IGNORE);
}

int main(void) {
    start_job();
    MPI_Win_allocate(SLOTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &win);
    random_epochs();
    take_turns();
    interleave();
    MPI_Win_free(&win);
    collectives();
    other_sends();
    return MPI_Finalize();
}
