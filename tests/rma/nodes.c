// Windows across nodes: many operations in flight against a model, targets that never call MPI, and refusals.
// run: --split-nodes 2 -n 4
// run: --split-nodes 3 -n 3
// run: WEFT_RDMA=on WEFT_PROVIDER=net,tcp --split-nodes 2 -n 4
#include <stdatomic.h>
#include <unistd.h>

#include "rma/windows.h"
#include "support/random.h"

/* Each rank's memory has an area for each origin, and then one that all origins add to. */
enum { AREA = 24000, EPOCHS = 12, OPERATIONS = 40, LONGEST = AREA / 2 };
enum sync { BY_FENCE, BY_GROUPS, BY_LOCK, BY_LOCK_ALL, SYNCS };
enum kind { PUT, GET, ADD, SWAP, PEEK, ADD_TO_COMMON, KINDS };

static struct random chance = {21};

/* `count` ints, `step` apart, from `first`. A step of 0 stands for uneven gaps. */
struct span {
    int first, count, step;
};

static int span_at(struct span span, int i) {
    return span.first + (span.step ? i * span.step : 2 * i - i % 3 / 2);
}

static MPI_Datatype span_type(struct span span) {
    static int places[LONGEST];
    MPI_Datatype type;
    for (int i = 0; i < span.count; i++) places[i] = span_at(span, i) - span.first;
    MPI_Type_create_indexed_block(span.count, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

struct operation {
    enum kind kind;
    int target, *data, *seen, *expected;
    struct span span;
    MPI_Request request;
};

static void issue(const struct window *window, struct operation *operation, int with_request) {
    int area = operation->kind == ADD_TO_COMMON ? world_size : world_rank, count = operation->span.count;
    MPI_Aint at =
        window->start[operation->target] + (area * AREA + operation->span.first) * (MPI_Aint)sizeof(int);
    MPI_Datatype type = span_type(operation->span);
#define ISSUE(Plain, Requesting, ...)                                                                        \
    (with_request ? Requesting(__VA_ARGS__, window->win, &operation->request)                                \
                  : Plain(__VA_ARGS__, window->win))
#define THERE operation->target, at, 1, type
    if (operation->kind == PUT)
        ISSUE(MPI_Put, MPI_Rput, operation->data, count, MPI_INT, THERE);
    else if (operation->kind == GET)
        ISSUE(MPI_Get, MPI_Rget, operation->seen, count, MPI_INT, THERE);
    else if (operation->kind == ADD || operation->kind == ADD_TO_COMMON)
        ISSUE(MPI_Accumulate, MPI_Raccumulate, operation->data, count, MPI_INT, THERE, MPI_SUM);
    else
        ISSUE(MPI_Get_accumulate, MPI_Rget_accumulate, operation->data, count, MPI_INT, operation->seen,
              count, MPI_INT, THERE, operation->kind == SWAP ? MPI_REPLACE : MPI_NO_OP);
    MPI_Type_free(&type);
}

/* Accumulations overlap at will, since they are ordered. Puts and gets keep to their own epochs, and to
 * stretches that no other has used. */
static struct operation draw(int is_plain, int *unused) {
    struct operation operation = {.target = random_in(&chance, 0, world_size - 1),
                                  .request = MPI_REQUEST_NULL};
    int *first = &unused[operation.target], longest = random_in(&chance, 0, 7) ? 9 : LONGEST;
    operation.kind = is_plain ? random_in(&chance, PUT, GET) : random_in(&chance, ADD, ADD_TO_COMMON);
    operation.span = (struct span){0, random_in(&chance, 1, longest), random_in(&chance, 0, 2)};
    int reach = span_at(operation.span, operation.span.count - 1) + 1;
    operation.span.first = is_plain ? *first : random_in(&chance, 0, reach < 20 ? 20 : AREA - reach);
    if (operation.span.first + reach > AREA) operation.span.count = 0;
    if (is_plain && operation.span.count) *first += reach;
    return operation;
}

static void predict(struct operation *operation, int origin, int *model) {
    int area = operation->kind == ADD_TO_COMMON ? world_size : origin, count = operation->span.count;
    int *cells = model + ((ptrdiff_t)operation->target * (world_size + 1) + area) * AREA;
    operation->data = allocate(3 * (size_t)count, sizeof(int));
    operation->seen = operation->data + count;
    operation->expected = operation->seen + count;
    for (int i = 0; i < count; i++) {
        int *cell = &cells[span_at(operation->span, i)],
            value = operation->data[i] = random_in(&chance, -99, 99);
        enum kind kind = operation->kind;
        if (kind == GET || kind == SWAP || kind == PEEK) operation->expected[i] = *cell;
        if (kind == PUT || kind == SWAP) *cell = value;
        if (kind == ADD || kind == ADD_TO_COMMON) *cell += value;
    }
}

static void synchronise(enum sync sync, int opens, MPI_Win win) {
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    if (sync == BY_FENCE) MPI_Win_fence(0, win);
    if (sync == BY_GROUPS) opens ? MPI_Win_post(all, 0, win) : MPI_Win_complete(win);
    if (sync == BY_GROUPS) opens ? MPI_Win_start(all, 0, win) : MPI_Win_wait(win);
    if (sync == BY_LOCK_ALL) opens ? MPI_Win_lock_all(0, win) : MPI_Win_unlock_all(win);
    for (int rank = 0; sync == BY_LOCK && rank < world_size; rank++)
        opens ? MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win) : MPI_Win_unlock(rank, win);
    if (sync >= BY_LOCK && !opens) MPI_Barrier(WORLD);
    MPI_Group_free(&all);
}

static void expect_fetched(const struct operation *operation) {
    EXPECT_EQ(memcmp(operation->seen, operation->expected, operation->span.count * sizeof(int)), 0);
}

/* Once a buffer is the program's again, it is spoilt. */
static void play_epoch(const struct window *window, int *model, int epoch) {
    enum sync sync = epoch % SYNCS;
    struct operation mine[OPERATIONS];
    for (int origin = 0; origin < world_size; origin++) {
        int unused[MOST_RANKS] = {0};
        for (int i = 0; i < OPERATIONS; i++) {
            struct operation operation = draw(epoch / SYNCS % 2 == 1, unused);
            predict(&operation, origin, model);
            if (origin == world_rank)
                mine[i] = operation;
            else
                free(operation.data);
        }
    }
    synchronise(sync, 1, window->win);
    for (int i = 0; i < OPERATIONS; i++) issue(window, &mine[i], sync >= BY_LOCK && i % 3 == 0);
    for (int i = 0; sync >= BY_LOCK && i < OPERATIONS; i++) {
        if (i % 3 == 0) MPI_Wait(&mine[i].request, MPI_STATUS_IGNORE);
        if (i % 3 == 1) MPI_Win_flush_local(mine[i].target, window->win);
        if (i % 3 == 2) continue;
        expect_fetched(&mine[i]);
        memset(mine[i].data, -1, mine[i].span.count * sizeof(int));
    }
    synchronise(sync, 0, window->win);
    for (int i = 0; i < OPERATIONS; i++) {
        expect_fetched(&mine[i]);
        free(mine[i].data);
    }
}

static void test_against_model(enum flavour flavour) {
    ptrdiff_t cells = (ptrdiff_t)(world_size + 1) * AREA;
    struct window window = window_open(flavour, cells * (MPI_Aint)sizeof(int), WORLD);
    int *model = allocate(world_size * cells, sizeof(int));
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        play_epoch(&window, model, epoch);
        EXPECT_EQ(memcmp(window.memory, model + world_rank * cells, cells * sizeof(int)), 0);
        MPI_Barrier(WORLD);
    }
    free(model);
    window_close(&window);
}

/* Rank 0 makes no MPI call while the others move more than any buffer on the way holds. */
static void test_absent_target(enum flavour flavour) {
    enum { LONGS = 200000 };
    static long ones[LONGS], seen[LONGS];
    struct window window = window_open(flavour, sizeof ones + sizeof(long), WORLD);
    MPI_Aint done = window.start[0] + (MPI_Aint)sizeof ones;
    for (int i = 0; i < LONGS; i++) ones[i] = 1;
    while (world_rank == 0 && atomic_load((_Atomic long *)window.memory + LONGS) < world_size - 1)
        usleep(200);
    if (world_rank > 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Get(seen, LONGS, MPI_LONG, 0, window.start[0], LONGS, MPI_LONG, window.win);
        MPI_Win_flush(0, window.win);
        for (int i = 0; i < LONGS; i++) seen[i] += i;
        MPI_Put(seen, LONGS, MPI_LONG, 0, window.start[0], LONGS, MPI_LONG, window.win);
        MPI_Win_flush(0, window.win);
        MPI_Accumulate(ones, LONGS, MPI_LONG, 0, window.start[0], LONGS, MPI_LONG, MPI_SUM, window.win);
        MPI_Accumulate(ones, 1, MPI_LONG, 0, done, 1, MPI_LONG, MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
    }
    MPI_Barrier(WORLD);
    for (long i = 0; world_rank == 0 && i < LONGS; i++)
        EXPECT_EQ(((long *)window.memory)[i], (i + 1) * (world_size - 1));
    window_close(&window);
}

/* The program's own reduction must not run on the library's thread, although its data arrives there. */
static _Thread_local int is_main_thread;
static void add_on_main_thread(void *in, void *inout, int *count, MPI_Datatype *type) {
    EXPECT(is_main_thread);
    *(int *)inout += *(int *)in;
}

static void test_callbacks_stay_with_the_program(void) {
    struct window window = window_open(ALLOCATED, 1, WORLD);
    MPI_Op add;
    MPI_Request request;
    int sum = 1;
    is_main_thread = 1;
    MPI_Op_create(add_on_main_thread, 1, &add);
    usleep(3000 * world_rank);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, add, WORLD, &request);
    usleep(30000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(sum, world_size);
    MPI_Op_free(&add);
    window_close(&window);
}

/* Only the target knows what it has attached, so the call that completes an operation reports the mistake. */
static void test_unattached(int remote) {
    enum { INTS = 10000 };
    static int data[INTS + 1], seen = -1, good;
    struct window window = window_open(DYNAMIC, INTS * sizeof(int), WORLD);
    MPI_Win win = window.win;
    MPI_Aint start = window.start[remote], end = start + INTS * (MPI_Aint)sizeof(int);
    MPI_Request request;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    memset(data, 1, sizeof data);
    MPI_Win_lock_all(0, win);
    MPI_Put(data, INTS + 1, MPI_INT, remote, start, INTS + 1, MPI_INT, win);
    EXPECT_ERROR(MPI_Win_flush(remote, win), MPI_ERR_RMA_RANGE);
    MPI_Rget(data, INTS + 1, MPI_INT, remote, start, INTS + 1, MPI_INT, win, &request);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    EXPECT_ERROR(MPI_Win_flush(remote, win), MPI_SUCCESS);
    good = -1;
    MPI_Fetch_and_op(data, &seen, MPI_INT, remote, end, MPI_SUM, win);
    MPI_Get(&good, 1, MPI_INT, remote, start, 1, MPI_INT, win);
    EXPECT_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_RANGE);
    EXPECT(seen == -1 && good == 0 && data[0] == 0x01010101);
    MPI_Win_fence(0, win);
    MPI_Put(data, 1, MPI_INT, remote, end - 1, 1, MPI_INT, win);
    EXPECT_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_RANGE);
    for (int i = 0; i < INTS; i++) EXPECT_EQ(((int *)window.memory)[i], 0);
    window_close(&window);
}

/* Sizes and units differ, and only the ranks of one node see each other's memory. */
static void test_uneven_parts(int remote) {
    MPI_Win win;
    MPI_Aint size;
    int *mine, *theirs, unit;
    MPI_Win_allocate((MPI_Aint)sizeof(int) * 2 * (world_rank + 1), (int)sizeof(int) * (world_rank + 1),
                     MPI_INFO_NULL, WORLD, &mine, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_shared_query(win, remote, &size, &unit, &theirs);
    EXPECT(size == 0 && !theirs && unit == (int)sizeof(int) * (remote + 1));
    MPI_Aint first_size;
    int *first;
    MPI_Win_shared_query(win, 0, &first_size, &unit, &first);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &theirs);
    EXPECT(size == first_size && theirs == first && unit == sizeof(int));
    MPI_Win_fence(0, win);
    EXPECT_ERROR(MPI_Put(&remote, 1, MPI_INT, remote, 2, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    EXPECT_ERROR(MPI_Put(&remote, 1, MPI_INT, remote, 1, 1, MPI_INT, win), MPI_SUCCESS);
    MPI_Win_fence(0, win);
    EXPECT_EQ(mine[world_rank + 1], world_rank);
    MPI_Win_free(&win);
    EXPECT_ERROR(MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, WORLD, &mine, &win), MPI_ERR_RMA_SHARED);
}

int main(void) {
    start_job();
    EXPECT(spans_nodes());
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        test_against_model(flavour);
        test_absent_target(flavour);
    }
    test_callbacks_stay_with_the_program();
    return_errors();
    int remote = (world_rank + world_size / 2) % world_size;
    test_unattached(remote);
    test_uneven_parts(remote);
    return MPI_Finalize();
}
