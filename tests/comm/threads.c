/* Threads that create, use and free communicators at the same time. */
// run: -n 3
// sanitizers: thread
#include <pthread.h>

#include "members.h"

enum { THREADS = 4, ROUNDS = 60 };

static MPI_Comm parents[THREADS];
static struct members all;
static int key;

/* The first two agree in the low 31 bits of their FNV-1a hashes, and the others in all but their ends. */
static char tags[THREADS][MPI_MAX_STRINGTAG_LEN] = {"tag65138", "tag491526"};

static MPI_Comm make(int thread, int way, MPI_Group group) {
    MPI_Comm comm;
    MPI_Request request;
    switch (way) {
    case 0: MPI_Comm_dup(parents[thread], &comm); break;
    case 1: MPI_Comm_split(parents[thread], 0, 0, &comm); break;
    case 2: MPI_Comm_create(parents[thread], group, &comm); break;
    case 3: MPI_Comm_create_group(WORLD, group, thread, &comm); break;
    case 4:
        MPI_Comm_create_from_group(group, tags[thread], MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        break;
    default: MPI_Comm_idup(parents[thread], &comm, &request); MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return comm;
}

static int count_deletion(MPI_Comm comm, int keyval, void *counter, void *state) {
    ++*(int *)counter;
    return MPI_SUCCESS;
}

static void *work(void *parent) {
    int thread = (int)((MPI_Comm *)parent - parents), deletions = 0;
    struct random random = {(uint64_t)thread};
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Group group = group_of(&all);
        MPI_Comm comm = make(thread, round < ROUNDS / 2 ? 4 : random_in(&random, 0, 5), group);
        MPI_Group_free(&group);
        MPI_Comm_set_attr(comm, key, &deletions);
        int stamp = thread * ROUNDS + round, sum;
        MPI_Allreduce(&stamp, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_EQ(sum, stamp * world_size);
        expect_made(comm, &all, NULL);
    }
    EXPECT_EQ(deletions, ROUNDS);
    return NULL;
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    for (int rank = 0; rank < world_size; rank++) members_add(&all, rank);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    for (int i = 2; i < THREADS; i++) snprintf(tags[i], sizeof tags[i], "%0*d", MPI_MAX_STRINGTAG_LEN - 1, i);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(WORLD, &parents[i]);
        EXPECT_EQ(pthread_create(&threads[i], NULL, work, &parents[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
    MPI_Comm_free_keyval(&key);
    MPI_Finalize();
}
