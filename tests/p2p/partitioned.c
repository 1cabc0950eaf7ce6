// run: -n 2
// run: WEFT_UNEXPECTED_LIMIT=1K -n 3
// sanitizers: thread
#include <pthread.h>

#include "support/job.h"
#include "support/random.h"

static int next, previous;

static int value_at(int sender, int round, int i) { return sender * 1000003 + round * 7919 + i; }

/* An item of `width` ints, each followed by `stride` - 1 others. */
static MPI_Datatype spaced_ints(int width, int stride) {
    MPI_Datatype one, item;
    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)sizeof(int) * stride, &one);
    MPI_Type_contiguous(width, one, &item);
    MPI_Type_commit(&item);
    MPI_Type_free(&one);
    return item;
}

static void shuffle(struct random *random, int *order, int count) {
    for (int i = 0; i < count; i++) {
        int other = random_in(random, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
}

static void mark_all(struct random *random, int partitions, MPI_Request request) {
    int *order = allocate(partitions, sizeof *order), way = random_in(random, 0, 3);
    int middle = random_in(random, 0, partitions - 1);
    shuffle(random, order, partitions);
    if (way == 0)
        for (int i = 0; i < partitions; i++) MPI_Pready(order[i], request);
    if (way == 1) MPI_Pready_list(partitions, order, request);
    if (way >= 2) MPI_Pready_range(middle, partitions - 1, request);
    for (int i = 0; i < middle; i++) order[i] = i;
    if (way == 2) MPI_Pready_list(middle, order, request);
    if (way == 3 && middle > 0) MPI_Pready_range(0, middle - 1, request);
    free(order);
}

/* The sides divide the same ints differently, so a partition may end inside one of the other side's items. */
static void test_random_shape(struct random *random) {
    static const int scales[] = {0, 1, 1, 5, 300};
    int sent_parts = random_in(random, 1, 17), received_parts = random_in(random, 1, 9);
    int width = random_in(random, 1, 3), scale = scales[random_in(random, 0, COUNT_OF(scales) - 1)];
    int out_stride = random_in(random, 1, 2), in_stride = random_in(random, 1, 2);
    int total = sent_parts * received_parts * width * scale, each = total / received_parts;
    int *out = allocate(total, 2 * sizeof(int)), *in = allocate(total, 2 * sizeof(int));
    MPI_Datatype out_type = spaced_ints(1, out_stride), in_type = spaced_ints(width, in_stride);
    MPI_Request requests[2];
    MPI_Psend_init(out, sent_parts, total / sent_parts, out_type, next, 4, WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Precv_init_c(in, received_parts, each / width, in_type, previous, 4, WORLD, MPI_INFO_NULL,
                     &requests[1]);
    MPI_Type_free(&out_type);
    MPI_Type_free(&in_type);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < total; i++) out[i * out_stride] = value_at(world_rank, round, i);
        MPI_Startall(2, requests);
        mark_all(random, sent_parts, requests[0]);
        for (int part = received_parts - 1; part >= 0; part--) {
            for (int arrived = 0; !arrived;) MPI_Parrived(requests[1], part, &arrived);
            for (int i = part * each; i < (part + 1) * each; i++)
                EXPECT_EQ(in[i * in_stride], value_at(previous, round, i));
        }
        MPI_Status statuses[2];
        int count;
        MPI_Waitall(2, requests, statuses);
        MPI_Get_count(&statuses[1], MPI_INT, &count);
        EXPECT(count == total && statuses[1].MPI_SOURCE == previous && statuses[1].MPI_TAG == 4);
        for (int i = 0; in_stride == 2 && i < total; i++) EXPECT_EQ(in[2 * i + 1], 0);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    free(out);
    free(in);
}

/* The init calls decide the match, not the starts; a pair that is freed unused takes its turn too. */
static void test_matching(void) {
    int out[3] = {10, 11, 12}, in[3] = {0}, plain = 0, found;
    MPI_Request sends[3], receives[3], wildcard;
    MPI_Irecv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    for (int i = 0; i < 3; i++)
        MPI_Precv_init(&in[i], 1, 1, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &receives[i]);
    MPI_Request_free(&receives[0]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 3; i++)
        MPI_Psend_init_c(&out[i], 1, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &sends[i]);
    MPI_Request_free(&sends[0]);
    for (int i = 2; i > 0; i--) {
        MPI_Start(&sends[i]);
        MPI_Pready(0, sends[i]);
    }
    MPI_Startall(2, receives + 1);
    MPI_Waitall(3, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    EXPECT(in[0] == 0 && in[1] == 11 && in[2] == 12);
    MPI_Test(&wildcard, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
    MPI_Barrier(WORLD);
    MPI_Send(&out[0], 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    EXPECT_EQ(plain, 10);
    for (int i = 1; i < 3; i++) MPI_Request_free(&sends[i]), MPI_Request_free(&receives[i]);
}

static void test_partitions_arrive_singly(void) {
    int out[2] = {5, 6}, in[2] = {0}, arrived = 0;
    MPI_Request requests[2];
    MPI_Psend_init(out, 2, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 2, 1, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(1, requests[0]);
    while (!arrived) MPI_Parrived(requests[1], 1, &arrived);
    MPI_Parrived(requests[1], 0, &arrived);
    EXPECT(!arrived && in[0] == 0 && in[1] == 6);
    MPI_Barrier(WORLD);
    MPI_Pready(0, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQ(in[0], 5);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

enum { THREADS = 4, THREAD_PARTS = 64, PART_INTS = 500 };
static int shared_out[THREAD_PARTS][PART_INTS], shared_in[THREAD_PARTS][PART_INTS];
static MPI_Request shared[2];

static void *fill_and_check(void *first) {
    for (int part = *(int *)first; part < THREAD_PARTS; part += THREADS) {
        for (int i = 0; i < PART_INTS; i++) shared_out[part][i] = value_at(world_rank, part, i);
        MPI_Pready(part, shared[0]);
    }
    for (int part = *(int *)first; part < THREAD_PARTS; part += THREADS) {
        for (int arrived = 0; !arrived;) MPI_Parrived(shared[1], part, &arrived);
        for (int i = 0; i < PART_INTS; i++) EXPECT_EQ(shared_in[part][i], value_at(previous, part, i));
    }
    return NULL;
}

static void test_threads(void) {
    pthread_t threads[THREADS];
    int firsts[THREADS] = {0, 1, 2, 3};
    MPI_Psend_init(shared_out, THREAD_PARTS, PART_INTS, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &shared[0]);
    MPI_Precv_init(shared_in, THREAD_PARTS, PART_INTS, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL,
                   &shared[1]);
    MPI_Startall(2, shared);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, fill_and_check, &firsts[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Waitall(2, shared, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) MPI_Request_free(&shared[i]);
}

static void test_null_partner(void) {
    int data[2] = {0}, done;
    MPI_Request send, receive;
    MPI_Status status;
    MPI_Psend_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &receive);
    MPI_Start(&send);
    MPI_Pready_range(0, 1, send);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    EXPECT(done);
    MPI_Start(&receive);
    MPI_Wait(&receive, &status);
    EXPECT_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
    MPI_Parrived(MPI_REQUEST_NULL, 0, &done);
    EXPECT(done);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
}

static void test_empty_partitions_arrive_only_once_sent(void) {
    int arrived;
    MPI_Request requests[2];
    MPI_Psend_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Parrived(requests[1], 1, &arrived);
    EXPECT(!arrived);
    MPI_Pready_range(0, 1, requests[0]);
    while (!arrived) MPI_Parrived(requests[1], 1, &arrived);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void test_mistakes(void) {
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, flag;
    MPI_Request send, receive;
    MPI_Info none = MPI_INFO_NULL;
    return_errors();
    EXPECT_ERROR(MPI_Psend_init(out, 0, 1, MPI_INT, next, 0, WORLD, none, &send), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Psend_init(out, 8, (MPI_Count)1 << 60, MPI_INT, next, 0, WORLD, none, &send),
                 MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, none, &send), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Precv_init(in, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, none, &send), MPI_ERR_TAG);
    MPI_Psend_init(out, 4, 1, MPI_INT, next, 0, WORLD, none, &send);
    MPI_Precv_init(in, 1, 3, MPI_INT, previous, 0, WORLD, none, &receive);
    EXPECT_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST);
    MPI_Start(&send);
    MPI_Start(&receive);
    EXPECT_ERROR(MPI_Pready(0, receive), MPI_ERR_REQUEST);
    EXPECT_ERROR(MPI_Parrived(send, 0, &flag), MPI_ERR_REQUEST);
    EXPECT_ERROR(MPI_Parrived(receive, 1, &flag), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pready_range(2, 4, send), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pready_range(2, 1, send), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pready_list(3, (int[]){0, 1, 0}, send), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pready_list(4, (int[]){3, 2, 0, 1}, send), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Pready(3, send), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(in[2] == 3 && in[3] == 0);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
}

int main(void) {
    start_job_with(MPI_THREAD_MULTIPLE);
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    struct random random = {8};
    for (int i = 0; i < 60; i++) test_random_shape(&random);
    test_matching();
    test_partitions_arrive_singly();
    test_empty_partitions_arrive_only_once_sent();
    test_threads();
    test_null_partner();
    test_mistakes();
    return MPI_Finalize();
}
