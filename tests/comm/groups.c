/* Random group operations against lists of ranks. */
// run: -n 11
// run: -n 1
#include "members.h"

static struct random generator = {7};

static void expect_group(MPI_Group group, const struct members *wanted) {
    int rank;
    MPI_Group_rank(group, &rank);
    EXPECT_EQ(rank, members_find(wanted, world_rank));
    EXPECT_EQ(group == MPI_GROUP_EMPTY, wanted->size == 0);
    expect_members(members_of(group), wanted);
}

/* Adds a range of places below `size` to `places`. Returns false if it would repeat one. */
static int draw_range(int size, int range[3], struct members *places) {
    range[0] = random_in(&generator, 0, size - 1);
    range[1] = random_in(&generator, 0, size - 1);
    range[2] = random_in(&generator, 1, 3) * (range[1] < range[0] ? -1 : 1);
    struct members more = *places;
    for (int at = range[0]; range[2] > 0 ? at <= range[1] : at >= range[1]; at += range[2]) {
        if (members_find(&more, at) != MPI_UNDEFINED) return 0;
        members_add(&more, at);
    }
    *places = more;
    return 1;
}

static struct members draw_members(void) {
    struct members members = {0};
    if (random_in(&generator, 0, 1) && draw_range(world_size, (int[3]){0}, &members)) return members;
    members = members_shuffled(&generator, world_size);
    members.size = random_in(&generator, 0, world_size);
    return members;
}

static void test_pair(const struct members *a, const struct members *b) {
    struct members either = *a, both = {0}, only_a = {0};
    for (int i = 0; i < b->size; i++)
        if (members_find(a, b->ranks[i]) == MPI_UNDEFINED) members_add(&either, b->ranks[i]);
    for (int i = 0; i < a->size; i++)
        members_add(members_find(b, a->ranks[i]) == MPI_UNDEFINED ? &only_a : &both, a->ranks[i]);
    MPI_Group first = group_of(a), second = group_of(b), result;
    MPI_Group_union(first, second, &result);
    expect_group(result, &either);
    MPI_Group_intersection(first, second, &result);
    expect_group(result, &both);
    MPI_Group_difference(first, second, &result);
    expect_group(result, &only_a);

    int relation, same_order = memcmp(a->ranks, b->ranks, (size_t)a->size * sizeof(int)) == 0;
    MPI_Group_compare(first, second, &relation);
    EXPECT_EQ(relation, a->size != b->size || only_a.size ? MPI_UNEQUAL
                        : same_order                      ? MPI_IDENT
                                                          : MPI_SIMILAR);
    for (int i = 0; i < a->size; i++) {
        int ranks[] = {i, MPI_PROC_NULL};
        MPI_Group_translate_ranks(first, 2, ranks, second, ranks);
        EXPECT_EQ(ranks[0], members_find(b, a->ranks[i]));
        EXPECT_EQ(ranks[1], MPI_PROC_NULL);
    }
    MPI_Group_free(&first);
    MPI_Group_free(&second);
    EXPECT(first == MPI_GROUP_NULL);
}

static void test_selection(const struct members *whole) {
    struct members places = {0}, listed = {0}, others = {0};
    int ranges[3][3], n = 0;
    for (int i = 0; i < 3 && whole->size > 0; i++) n += draw_range(whole->size, ranges[n], &places);
    for (int i = 0; i < places.size; i++) members_add(&listed, whole->ranks[places.ranks[i]]);
    for (int i = 0; i < whole->size; i++)
        if (members_find(&places, i) == MPI_UNDEFINED) members_add(&others, whole->ranks[i]);
    MPI_Group group = group_of(whole), result;
    MPI_Group_incl(group, places.size, places.ranks, &result);
    expect_group(result, &listed);
    MPI_Group_range_incl(group, n, ranges, &result);
    expect_group(result, &listed);
    MPI_Group_excl(group, places.size, places.ranks, &result);
    expect_group(result, &others);
    MPI_Group_range_excl(group, n, ranges, &result);
    expect_group(result, &others);
    MPI_Group_free(&group);
}

static void test_errors(void) {
    MPI_Group world, result;
    MPI_Comm_group(WORLD, &world);
    int last = world_size - 1, rank;
    EXPECT_ERROR(MPI_Group_incl(world, 1, &world_size, &result), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_incl(world, 2, ((int[]){0, 0}), &result), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_excl(world, 3, ((int[]){0, last, 0}), &result), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Group_excl(world, -1, &last, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_translate_ranks(world, 1, &world_size, world, &rank), MPI_ERR_RANK);
    int bad[][3] = {{0, 0, 0}, {1, 0, 1}, {0, world_size, 1}, {-1, 0, 1}, {0, 0, 1}, {0, last, 1}};
    for (int i = 0; i < 4; i++) EXPECT_ERROR(MPI_Group_range_incl(world, 1, bad + i, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_range_excl(world, 2, bad + 4, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_range_excl(world, 1, NULL, &result), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Group_size(MPI_GROUP_NULL, &rank), MPI_ERR_GROUP);
    MPI_Group_range_incl(world, 1, (int[][3]){{last, last + 1, 2}}, &result);
    expect_group(result, &(struct members){1, {last}});
    result = world;
    MPI_Group_free(&world);
    EXPECT_ERROR(MPI_Group_size(result, &rank), MPI_ERR_GROUP);
}

int main(void) {
    start_job();
    for (int round = 0; round < 500; round++) {
        struct members a = draw_members(), b = round % 8 ? draw_members() : a;
        test_pair(&a, &b);
        test_selection(&a);
    }
    struct members all = members_shuffled(&generator, world_size),
                   again = members_shuffled(&generator, world_size);
    test_pair(&all, &again);
    return_errors();
    test_errors();
    MPI_Finalize();
}
