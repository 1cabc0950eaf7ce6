/* Shared buffers come and go, and compete for a rank's areas and staging segments. */
// run: -n 2
// run: -n 5
// sanitizers: thread
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#include "coll/forms.h"
#include "support/counters.h"
#include "support/random.h"

static MPI_T_pvar_handle messages;

static int *filled(int count, int salt) {
    int *values = allocate((size_t)count + 1, sizeof(int));
    for (int i = 0; i < count; i++) values[i] = salt + i;
    return values;
}

static void expect_sums_and_free(int *values, int count, int salt) {
    int wrong = 0;
    for (int i = 0; i < count; i++) wrong += values[i] != (salt + i) * world_size;
    EXPECT_EQ(wrong, 0);
    free(values);
}

static void sum_on(MPI_Comm comm, enum form form, int count, int salt) {
    int *values = filled(count, salt);
    MPI_Request request;
    int error = CALL_FORM(form, &request, Allreduce, Iallreduce, , MPI_IN_PLACE, values, count, MPI_INT,
                          MPI_SUM, comm);
    EXPECT_EQ(finish_form(form, error, &request), MPI_SUCCESS);
    expect_sums_and_free(values, count, salt);
}

static void first_calls_send_nothing(void) {
    MPI_Comm comms[4];
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_split(WORLD, 0, -world_rank, &comms[1]);
    MPI_Comm_create_group(WORLD, group, 7, &comms[2]);
    MPI_Comm_idup(WORLD, &comms[3], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    counter_take(messages);
    for (int i = 0; i < COUNT_OF(comms); i++) {
        for (int form = FORMS - 1; form >= 0; form--) sum_on(comms[i], (enum form)form, 1 + 3000 * form, i);
        MPI_Comm_free(&comms[i]);
    }
    EXPECT_EQ(counter_take(messages), 0);
    MPI_Group_free(&group);
}

/* The root fills every segment with broadcasts that the others begin only after a later collective. */
static void segments_held_by_others(void) {
    enum { COMMS = 7, COUNT = 150000 };
    MPI_Comm comms[COMMS];
    MPI_Request requests[COMMS];
    int *values[COMMS];
    for (int i = 0; i < COMMS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < COMMS; i++) {
            int which = world_rank == 0 ? i : COMMS - 1 - i;
            if (world_rank != 0 && i == 0) sum_on(WORLD, BLOCKING, COUNT, turn);
            values[which] = filled(COUNT, which + turn);
            MPI_Iallreduce(MPI_IN_PLACE, values[which], COUNT, MPI_INT, MPI_SUM, comms[which],
                           &requests[which]);
        }
        if (world_rank == 0) sum_on(WORLD, BLOCKING, COUNT, turn);
        MPI_Waitall(COMMS, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < COMMS; i++) expect_sums_and_free(values[i], COUNT, i + turn);
    }
    for (int i = 0; i < COMMS; i++) MPI_Comm_free(&comms[i]);
}

/* A root frees its communicator and goes on alone, while its reader has yet to come. */
static void freed_before_it_is_read(void) {
    MPI_Comm late, prompt;
    MPI_Comm_dup(WORLD, &late);
    MPI_Comm_split(WORLD, world_rank == 1, 0, &prompt);
    if (world_rank == 1) nanosleep(&(struct timespec){0, 20000000}, NULL);
    int small = world_rank ? 0 : 77, *large = filled(500, world_rank);
    MPI_Bcast(&small, 1, MPI_INT, 0, late);
    MPI_Bcast(large, 500, MPI_INT, 0, late);
    MPI_Comm_free(&late);
    EXPECT(small == 77 && large[0] == 0 && large[499] == 499);
    for (int turn = 0; turn < 100; turn++) {
        MPI_Comm next;
        MPI_Comm_dup(prompt, &next);
        for (int i = 0; i < 9; i++) MPI_Allreduce(MPI_IN_PLACE, large, 500, MPI_INT, MPI_MAX, next);
        MPI_Comm_free(&next);
    }
    free(large);
    MPI_Comm_free(&prompt);
}

/* The last ones have no area, and get one once others have been freed. */
static void more_communicators_than_areas(void) {
    enum { COMMS = 160, FREED = 128 };
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    counter_take(messages);
    for (int i = 0; i < COMMS; i++) sum_on(comms[i], (enum form)(i % FORMS), 40, i);
    EXPECT(counter_take(messages) > 0);
    for (int i = 0; i < FREED; i++) MPI_Comm_free(&comms[i]);
    MPI_Barrier(WORLD);
    for (int turn = 0; turn < 30; turn++) sum_on(comms[COMMS - 1], BLOCKING, 40, turn);
    counter_take(messages);
    sum_on(comms[COMMS - 1], BLOCKING, 40, 0);
    EXPECT_EQ(counter_take(messages), 0);
    for (int i = FREED; i < COMMS; i++) MPI_Comm_free(&comms[i]);
}

/* Each rank starts them in an order of its own. One is freed without ever being started. */
static void persistent_in_any_order(void) {
    enum { REQUESTS = 12 };
    MPI_Request requests[REQUESTS], unused;
    int *in[REQUESTS], *out[REQUESTS];
    struct random random = {(uint64_t)world_rank};
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &unused);
    MPI_Request_free(&unused);
    for (int i = 0; i < REQUESTS; i++) {
        int count = 1 + 40 * i * i * i;
        in[i] = filled(count, 0), out[i] = filled(count, 0);
        MPI_Allreduce_init(in[i], out[i], count, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);
    }
    counter_take(messages);
    for (int turn = 0; turn < 40; turn++) {
        int first = random_in(&random, 0, REQUESTS - 1);
        for (int i = 0; i < REQUESTS; i++) {
            int which = (first + i) % REQUESTS;
            in[which][40 * which * which * which] = turn;
            MPI_Start(&requests[which]);
        }
        MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < REQUESTS; i++) EXPECT_EQ(out[i][40 * i * i * i], turn * world_size);
    }
    EXPECT_EQ(counter_take(messages), 0);
    for (int i = 0; i < REQUESTS; i++) MPI_Request_free(&requests[i]), free(in[i]), free(out[i]);
}

/* A random graph with repeated edges and loops, whose blocks take several slots, or go as messages. */
static void random_graph(uint64_t seed) {
    enum { EDGES = 60, LONGEST = 20000 };
    static const int scales[] = {0, 3, 200, 16000, LONGEST};
    struct side {
        int count, ranks[EDGES], counts[EDGES], edges[EDGES];
        MPI_Aint places[EDGES];
        MPI_Datatype types[EDGES];
        int *data;
    } sides[2] = {{0}};
    struct random random = {seed};
    MPI_Datatype one;
    MPI_Type_contiguous(1, MPI_INT, &one);
    MPI_Type_commit(&one);
    for (int edge = 0; edge < EDGES; edge++) {
        int from = random_in(&random, 0, world_size - 1), count = scales[random_in(&random, 0, 4)];
        int ends[] = {from, (from + random_in(&random, (int)(seed % 2), world_size - 1)) % world_size};
        count = random_in(&random, count / 2, count);
        for (struct side *side = sides; side < sides + 2; side++) {
            if (ends[side - sides] != world_rank) continue;
            int i = side->count++;
            side->ranks[i] = ends[side == sides], side->counts[i] = count, side->edges[i] = edge;
            side->places[i] = (MPI_Aint)sizeof(int) * i * LONGEST, side->types[i] = one;
        }
    }
    struct side *out = &sides[0], *in = &sides[1];
    out->data = allocate((size_t)(out->count + 1) * LONGEST, sizeof(int));
    in->data = allocate((size_t)(in->count + 1) * LONGEST, sizeof(int));
    for (int i = 0; i < out->count; i++)
        for (int j = 0; j < out->counts[i]; j++) out->data[i * LONGEST + j] = 1 + out->edges[i] + EDGES * j;
    MPI_Comm graph;
    MPI_Request request;
    MPI_Dist_graph_create_adjacent(WORLD, in->count, in->ranks, in->edges, out->count, out->ranks, out->edges,
                                   MPI_INFO_NULL, 0, &graph);
    enum form form = (enum form)(seed % FORMS);
    int error = CALL_FORM(form, &request, Neighbor_alltoallw, Ineighbor_alltoallw, , out->data, out->counts,
                          out->places, out->types, in->data, in->counts, in->places, in->types, graph);
    MPI_Type_free(&one);
    EXPECT_EQ(finish_form(form, error, &request), MPI_SUCCESS);
    int wrong = 0;
    for (int i = 0; i < in->count; i++)
        for (int j = 0; j < LONGEST; j++)
            wrong += in->data[i * LONGEST + j] != (j < in->counts[i] ? 1 + in->edges[i] + EDGES * j : 0);
    EXPECT_EQ(wrong, 0);
    free(out->data), free(in->data);
    MPI_Comm_free(&graph);
}

static void *make_and_use(void *parent) {
    for (int turn = 0; turn < 30; turn++) {
        MPI_Comm comm;
        MPI_Comm_dup(*(MPI_Comm *)parent, &comm);
        for (int i = 0; i < 3; i++) sum_on(comm, (enum form)i, 1 + 100 * turn, turn);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void constructors_in_threads(void) {
    MPI_Comm parents[3];
    pthread_t threads[COUNT_OF(parents)];
    for (int i = 0; i < COUNT_OF(parents); i++) MPI_Comm_dup(WORLD, &parents[i]);
    for (int i = 0; i < COUNT_OF(parents); i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, make_and_use, &parents[i]), 0);
    for (int i = 0; i < COUNT_OF(parents); i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < COUNT_OF(parents); i++) MPI_Comm_free(&parents[i]);
}

/* The odd number of ranks has one VCI, so that all its communicators share a pool of segments. */
int main(void) {
    const char *size = getenv("WEFT_JOB_SIZE");
    bool has_threads = size && strcmp(size, "2") == 0;
    start_job_with(has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED);
    start_counting();
    messages = counter_named("collective_messages");
    first_calls_send_nothing();
    segments_held_by_others();
    freed_before_it_is_read();
    persistent_in_any_order();
    more_communicators_than_areas();
    for (uint64_t seed = 0; seed < 6; seed++) random_graph(seed);
    if (has_threads) constructors_in_threads();
    MPI_T_finalize();
    return MPI_Finalize();
}
