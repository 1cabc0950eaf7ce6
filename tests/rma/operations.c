// Random operations with random datatypes on every side, against arrays that all ranks keep.
// run: -n 2
// run: -n 3
// run: TEST_DENY_COPIES=1 -n 2
// run: --split-nodes 2 -n 3
// run: WEFT_RDMA=on WEFT_PROVIDER=net,tcp LD_LIBRARY_PATH=strict --split-nodes 2 -n 3
#include "rma/windows.h"
#include "support/random.h"

enum { MOST = 40000, CELLS = 4 * MOST, ROUNDS = 120 };
enum kind { PUT, GET, ACCUMULATE, GET_ACCUMULATE, KINDS };

/* `count` x `type` covers the ints at `places`, counted from `first`. */
struct shape {
    MPI_Datatype type;
    int count, first, places[MOST];
};

static struct random chance = {8};
static struct shape from, into, there;
static int origin[CELLS], result[CELLS], expected[CELLS];

static void shape_draw(struct shape *shape, int elements) {
    int block = elements % 4 == 0 && random_in(&chance, 0, 1) ? elements / 4 : 1, blocks = elements / block;
    shape->type = MPI_INT;
    shape->count = 1;
    shape->first = random_in(&chance, 0, 9);
    switch (random_in(&chance, 0, 5)) {
    case 0:
        MPI_Type_vector(blocks, block, block + 2, MPI_INT, &shape->type);
        for (int i = 0; i < elements; i++) shape->places[i] = i / block * (block + 2) + i % block;
        break;
    case 1:
        for (int i = 0, place = 0; i < elements; i++)
            shape->places[elements - 1 - i] = place += random_in(&chance, 1, 3);
        MPI_Type_create_indexed_block(elements, 1, shape->places, MPI_INT, &shape->type);
        break;
    case 2:
        MPI_Type_create_resized(MPI_INT, 0, -2 * (MPI_Aint)sizeof(int), &shape->type);
        shape->count = elements;
        shape->first += 2 * elements;
        for (int i = 0; i < elements; i++) shape->places[i] = -2 * i;
        break;
    case 3:
        MPI_Type_create_indexed_block(1, elements, (int[]){5}, MPI_INT, &shape->type);
        for (int i = 0; i < elements; i++) shape->places[i] = 5 + i;
        break;
    default:
        shape->count = elements;
        for (int i = 0; i < elements; i++) shape->places[i] = i;
    }
    if (shape->type != MPI_INT) MPI_Type_commit(&shape->type);
}

static void shape_free(struct shape *shape) {
    if (shape->type != MPI_INT) MPI_Type_free(&shape->type);
}

static int *cell(int *array, const struct shape *shape, int i) {
    return &array[shape->first + shape->places[i]];
}

#define SIDE(array, shape) (array) + (shape).first, (shape).count, (shape).type
#define THERE target, displacement, there.count, there.type
#define CALL(Plain, Requesting, ...)                                                                         \
    (form == 0   ? Plain(__VA_ARGS__)                                                                        \
     : form == 1 ? Plain##_c(__VA_ARGS__)                                                                    \
     : form == 2 ? Requesting(__VA_ARGS__, &request)                                                         \
                 : Requesting##_c(__VA_ARGS__, &request))

static void operate(const struct window *window, enum kind kind, int form, int target, MPI_Op op) {
    MPI_Aint displacement = window->start[target] + there.first * (MPI_Aint)sizeof(int);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win win = window->win;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    if (kind == PUT) CALL(MPI_Put, MPI_Rput, SIDE(origin, from), THERE, win);
    if (kind == GET) CALL(MPI_Get, MPI_Rget, SIDE(result, into), THERE, win);
    if (kind == ACCUMULATE) CALL(MPI_Accumulate, MPI_Raccumulate, SIDE(origin, from), THERE, op, win);
    if (kind == GET_ACCUMULATE)
        CALL(MPI_Get_accumulate, MPI_Rget_accumulate, SIDE(origin, from), SIDE(result, into), THERE, op, win);
    EXPECT_EQ(request != MPI_REQUEST_NULL, form >= 2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(target, win);
}

static int apply(MPI_Op op, int in, int old) {
    if (op == MPI_SUM) return in + old;
    if (op == MPI_MAX) return in > old ? in : old;
    if (op == MPI_BXOR) return in ^ old;
    return op == MPI_REPLACE ? in : old;
}

static void play_round(const struct window *window, int *model, int round) {
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
    enum kind kind = round % KINDS;
    int actor = random_in(&chance, 0, world_size - 1), target = random_in(&chance, 0, world_size - 1);
    MPI_Op op = ops[kind == PUT ? 3 : kind == GET ? 4 : random_in(&chance, 0, kind == ACCUMULATE ? 3 : 4)];
    int elements = random_in(&chance, 1, round % 5 ? 12 : MOST / 4) * (round % 3 ? 4 : 1);
    /* As in a message, the data may be shorter than the room for it. */
    int given = round % 7 ? elements : random_in(&chance, 1, elements);
    shape_draw(&from, given);
    shape_draw(&into, elements);
    shape_draw(&there, elements);

    int *cells = model + (ptrdiff_t)target * CELLS;
    size_t used = (3 * elements + 20) * sizeof(int);
    memset(result, -1, used);
    memset(expected, -1, used);
    for (int i = 0; i < elements; i++) {
        int *changed = cell(cells, &there, i);
        if (kind == GET || kind == GET_ACCUMULATE) *cell(expected, &into, i) = *changed;
        if (i < given)
            *changed = apply(op, *cell(origin, &from, i) = random_in(&chance, -999, 999), *changed);
    }
    if (world_rank == actor) {
        operate(window, kind, round / KINDS % 4, target, op);
        EXPECT_EQ(memcmp(result, expected, used), 0);
    }
    MPI_Barrier(WORLD);
    if (world_rank == target) EXPECT_EQ(memcmp(window->memory, cells, sizeof origin), 0);
    MPI_Barrier(WORLD);
    shape_free(&from);
    shape_free(&into);
    shape_free(&there);
}

static void test_against_model(enum flavour flavour) {
    struct window window = window_open(flavour, sizeof origin, WORLD);
    int *model = allocate(world_size, sizeof origin);
    for (int round = 0; round < ROUNDS; round++) play_round(&window, model, round);
    free(model);
    window_close(&window);
}

/* Every width, at an odd address, with one variable as both origin and result. */
#define TEST_ELEMENT(c_type, type, comparable)                                                               \
    do {                                                                                                     \
        c_type value = 5, seen = 1;                                                                          \
        MPI_Fetch_and_op(&value, &seen, type, next, at, MPI_REPLACE, win);                                   \
        MPI_Fetch_and_op(&value, &value, type, next, at, MPI_PROD, win);                                     \
        MPI_Win_flush(next, win);                                                                            \
        EXPECT(seen == 0 && value == 5);                                                                     \
        if (comparable) {                                                                                    \
            MPI_Compare_and_swap(&(c_type){7}, &(c_type){24}, &seen, type, next, at, win);                   \
            MPI_Compare_and_swap(&(c_type){9}, &(c_type){25}, &value, type, next, at, win);                  \
            MPI_Win_flush_local(next, win);                                                                  \
            EXPECT(seen == 25 && value == 25);                                                               \
        }                                                                                                    \
        MPI_Fetch_and_op(NULL, &seen, type, next, at, MPI_NO_OP, win);                                       \
        MPI_Win_flush_local_all(win);                                                                        \
        EXPECT(seen == ((comparable) ? 9 : 25));                                                             \
        at += sizeof value;                                                                                  \
    } while (0)

static void test_single_elements(enum flavour flavour) {
    struct window window = window_open(flavour, 256, WORLD);
    MPI_Win win = window.win;
    int next = (world_rank + 1) % world_size;
    MPI_Aint at = window.start[next] + 1;
    MPI_Win_lock_all(0, win);
    TEST_ELEMENT(signed char, MPI_SIGNED_CHAR, 1);
    TEST_ELEMENT(short, MPI_SHORT, 1);
    TEST_ELEMENT(unsigned, MPI_UNSIGNED, 1);
    TEST_ELEMENT(long long, MPI_LONG_LONG, 1);
    TEST_ELEMENT(float, MPI_FLOAT, 0);
    TEST_ELEMENT(long double, MPI_LONG_DOUBLE, 0);
    TEST_ELEMENT(long double _Complex, MPI_C_LONG_DOUBLE_COMPLEX, 0);
    MPI_Win_unlock_all(win);
    window_close(&window);
}

/* Pairs have holes, and their packed width divides no power of two. */
static void test_pairs(enum flavour flavour) {
    enum { PAIRS = 20000 };
    static struct {
        short value;
        int index;
    } mine[PAIRS], *best;
    struct window window = window_open(flavour, sizeof mine, WORLD);
    for (int i = 0; i < PAIRS; i++)
        mine[i].value = (short)(1 + (i + world_rank) % world_size), mine[i].index = world_rank;
    MPI_Win_fence(0, window.win);
    MPI_Accumulate(mine, PAIRS, MPI_SHORT_INT, 0, window.start[0], PAIRS, MPI_SHORT_INT, MPI_MAXLOC,
                   window.win);
    MPI_Win_fence(0, window.win);
    best = window.memory;
    for (int i = 0; i < PAIRS && world_rank == 0; i++) {
        EXPECT_EQ(best[i].value, world_size);
        EXPECT_EQ(best[i].index, world_size - 1 - i % world_size);
    }
    window_close(&window);
}

int main(void) {
    deny_copies_if_asked();
    start_job();
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour = next_flavour(flavour)) {
        test_against_model(flavour);
        test_single_elements(flavour);
        test_pairs(flavour);
    }
    return MPI_Finalize();
}
