/* Every way to make a communicator, at random, against lists of ranks. */
// run: -n 5
// run: -n 1
// run: -n 2
// run: -n 9
#include <sched.h>

#include "members.h"

static struct random generator = {11};

static void expect_relation(MPI_Comm a, MPI_Comm b, int wanted) {
    int relation;
    MPI_Comm_compare(a, b, &relation);
    EXPECT_EQ(relation, wanted);
}

/* Copies made in every way, several of them at once, must keep their messages apart. */
static void test_duplicates(MPI_Comm comm, const struct members *local, const struct members *remote) {
    enum { COPIES = 7 };
    MPI_Comm copies[COPIES];
    MPI_Request requests[COPIES];
    for (int i = 0; i < COPIES; i++) {
        requests[i] = MPI_REQUEST_NULL;
        switch (random_in(&generator, 0, 4)) {
        case 0: MPI_Comm_dup(comm, &copies[i]); break;
        case 1: MPI_Comm_dup_with_info(comm, MPI_INFO_NULL, &copies[i]); break;
        case 2: MPI_Comm_idup_with_info(comm, MPI_INFO_NULL, &copies[i], &requests[i]); break;
        default: MPI_Comm_idup(comm, &copies[i], &requests[i]);
        }
    }
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
    int rank = members_find(local, world_rank), numbers[COPIES];
    int peer = remote ? (rank < remote->size ? rank : MPI_PROC_NULL) : local->size - 1 - rank;
    for (int i = 0; i < COPIES; i++) {
        numbers[i] = i;
        MPI_Isend(&numbers[i], 1, MPI_INT, peer, 0, copies[i], &requests[i]);
    }
    for (int i = COPIES - 1; i >= 0 && peer != MPI_PROC_NULL; i--) {
        int number = -1;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        EXPECT_EQ(number, i);
    }
    MPI_Waitall(COPIES, requests, MPI_STATUSES_IGNORE);
    expect_relation(comm, comm, MPI_IDENT);
    expect_relation(comm, copies[0], MPI_CONGRUENT);
    for (int i = 0; i < COPIES; i++) expect_made(copies[i], local, remote);
}

static void test_split(MPI_Comm comm, const struct members *local, const struct members *remote) {
    struct choices choices = choices_draw(&generator);
    int colour = choices.colours[world_rank];
    struct members own = members_split(local, &choices, colour);
    struct members other = members_split(remote ? remote : local, &choices, colour);
    MPI_Comm part;
    MPI_Comm_split(comm, colour, choices.keys[world_rank], &part);
    expect_made(part, &own, remote ? &other : NULL);

    /* Each colour makes a group, but all of one side of an intercommunicator must give the same one. */
    if (remote) {
        own = members_split(local, &choices, 1);
        other = members_split(remote, &choices, 1);
    }
    MPI_Group group = group_of(&own);
    MPI_Comm_create(comm, group, &part);
    expect_made(part, &own, remote ? &other : NULL);
    if (!remote) {
        MPI_Comm_create_group(comm, group, 3, &part);
        expect_made(part, &own, NULL);
        MPI_Comm_create_from_group(group, "weft.test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &part);
        expect_made(part, &own, NULL);
    }
    MPI_Group_free(&group);
}

static void test_merge(MPI_Comm inter, const struct members sides[2], int side) {
    MPI_Comm merged;
    MPI_Group group;
    struct members both = sides[0];
    for (int i = 0; i < sides[1].size; i++) members_add(&both, sides[1].ranks[i]);
    MPI_Intercomm_merge(inter, side * 5, &merged);
    expect_relation(inter, merged, MPI_UNEQUAL);
    expect_made(merged, &both, NULL);
    /* With equal wishes either order is right, as long as all agree on it. */
    MPI_Intercomm_merge(inter, side + 1, &merged);
    MPI_Comm_group(merged, &group);
    both = members_of(group);
    EXPECT_EQ(both.size, world_size);
    expect_made(merged, &both, NULL);
}

static void test_intercomm(MPI_Comm comm, const struct members *all) {
    struct members sides[2] = {{0}};
    int cut = random_in(&generator, 1, world_size - 1), side = members_find(all, world_rank) >= cut;
    for (int i = 0; i < world_size; i++) members_add(&sides[i >= cut], all->ranks[i]);
    int leaders[] = {random_in(&generator, 0, cut - 1), 0};
    leaders[1] = random_in(&generator, 0, world_size - cut - 1);
    const struct members *local = &sides[side], *remote = &sides[!side];

    MPI_Comm half, inter;
    MPI_Comm_split(comm, side, 0, &half);
    int leads = local->ranks[leaders[side]] == world_rank;
    MPI_Intercomm_create(half, leaders[side], leads ? WORLD : MPI_COMM_NULL, remote->ranks[leaders[!side]], 9,
                         &inter);
    MPI_Comm_free(&half);
    test_duplicates(inter, local, remote);
    test_split(inter, local, remote);
    test_merge(inter, sides, side);
    expect_made(inter, local, remote);

    MPI_Group own = group_of(local), other = group_of(remote);
    MPI_Intercomm_create_from_groups(own, leaders[side], other, leaders[!side], "weft.test", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Group_free(&own);
    MPI_Group_free(&other);
    expect_made(inter, local, remote);
}

static void test_round(void) {
    struct members all = members_shuffled(&generator, world_size);
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, members_find(&all, world_rank), &comm);
    int in_order = 1;
    for (int i = 0; i < world_size; i++) in_order &= all.ranks[i] == i;
    expect_relation(WORLD, comm, in_order ? MPI_CONGRUENT : MPI_SIMILAR);
    test_duplicates(comm, &all, NULL);
    test_split(comm, &all, NULL);
    if (world_size > 1) test_intercomm(comm, &all);
    expect_made(comm, &all, NULL);
}

static void test_many(void) {
    int count = world_size == 2 ? 70000 : 500;
    MPI_Comm *copies = allocate((size_t)count, sizeof(MPI_Comm));
    for (int i = 0; i < count; i++) MPI_Comm_dup(WORLD, &copies[i]);
    /* Messages that are never received must not stand in the way. */
    MPI_Request request;
    MPI_Isend(&count, 1, MPI_INT, (world_rank + 1) % world_size, 0, copies[0], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(copies[count - 1]);
    for (int i = 0; i < count; i++) MPI_Comm_free(&copies[i]);
    free(copies);
}

static void expect_value(MPI_Info info, const char *key, const char *wanted) {
    char value[64];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    EXPECT_TEXT(found ? value : "(none)", wanted);
    MPI_Info_free(&info);
}

static void expect_hint(MPI_Comm comm, const char *key, const char *wanted) {
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    expect_value(info, key, wanted);
}

static void test_hints(void) {
    MPI_Info info;
    MPI_Comm comm, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "weft_allreduce", "butterfly");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    expect_hint(comm, "weft_allreduce", "butterfly");
    expect_hint(comm, "unknown", "(none)");
    MPI_Info_delete(info, "mpi_assert_no_any_tag");
    MPI_Info_set(info, "mpi_assert_exact_length", "true");
    MPI_Comm_set_info(comm, info);
    expect_hint(comm, "mpi_assert_no_any_tag", "true");
    expect_hint(comm, "mpi_assert_exact_length", "true");
    MPI_Comm_dup(comm, &copy);
    expect_hint(copy, "mpi_assert_no_any_tag", "false");
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    MPI_Info_free(&info);
}

static void split_by_hardware(int type, const char *resource, const struct members *wanted) {
    MPI_Info info;
    MPI_Comm part;
    MPI_Info_create(&info);
    if (resource) MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(WORLD, type, -world_rank, info, &part);
    expect_made(part, wanted, NULL);
    MPI_Info_free(&info);
}

static void split_by_pset(const char *pset, const char *resource, const struct members *wanted) {
    MPI_Info info;
    MPI_Comm part;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_pset_name", pset);
    if (resource) MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, -world_rank, info, &part);
    expect_made(part, wanted, NULL);
    MPI_Info_free(&info);
}

/* Confines the ranks to the first two processors that rank 0 may use, in turn, and returns this one's. */
static int confine(cpu_set_t *allowed) {
    EXPECT_EQ(sched_getaffinity(0, sizeof *allowed, allowed), 0);
    MPI_Bcast(allowed, sizeof *allowed, MPI_BYTE, 0, WORLD);
    int processor = 0, skip = CPU_COUNT(allowed) > 1 ? world_rank % 2 : 0;
    while (!CPU_ISSET(processor, allowed) || skip-- > 0) processor++;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor, &one);
    EXPECT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    return processor;
}

static void test_hardware(void) {
    cpu_set_t allowed;
    int processor = confine(&allowed), processors[MOST_RANKS];
    MPI_Allgather(&processor, 1, MPI_INT, processors, 1, MPI_INT, WORLD);
    struct members all = {0}, but_first = {0}, alike = {0}, nobody = {0};
    for (int rank = world_size - 1; rank >= 0; rank--) {
        members_add(&all, rank);
        if (rank > 0) members_add(&but_first, rank);
        if (processors[rank] == processor) members_add(&alike, rank);
    }
    split_by_hardware(MPI_COMM_TYPE_SHARED, NULL, &all);
    split_by_hardware(world_rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, NULL, &but_first);
    split_by_hardware(MPI_COMM_TYPE_HW_GUIDED, "mpi_shared_memory", &all);
    split_by_hardware(MPI_COMM_TYPE_HW_GUIDED, "hwloc://PU", &alike);
    split_by_hardware(MPI_COMM_TYPE_RESOURCE_GUIDED, "pu", &alike);
    split_by_hardware(MPI_COMM_TYPE_HW_GUIDED, "abacus", &nobody);
    split_by_hardware(MPI_COMM_TYPE_HW_GUIDED, NULL, &nobody);
    split_by_hardware(MPI_COMM_TYPE_HW_UNGUIDED, NULL, alike.size < world_size ? &alike : &nobody);
    split_by_pset("mpi://WORLD", NULL, &all);
    split_by_pset("mpi://SELF", NULL, &(struct members){1, {world_rank}});
    split_by_pset("app://ocean", NULL, &nobody);
    split_by_pset("mpi://WORLD", "pu", &nobody);
    MPI_Info info;
    MPI_Get_hw_resource_info(&info);
    expect_value(info, "hwloc://PU", "true");
    EXPECT_EQ(sched_setaffinity(0, sizeof allowed, &allowed), 0);
}

static void test_errors(void) {
    MPI_Comm comm = WORLD, stale;
    MPI_Group world;
    int size;
    return_errors();
    MPI_Comm_group(WORLD, &world);
    EXPECT_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Comm_split(WORLD, -1, 0, &comm), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Comm_split_type(WORLD, -1, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Comm_remote_size(WORLD, &size), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Comm_create_group(WORLD, world, -1, &comm), MPI_ERR_TAG);
    EXPECT_ERROR(MPI_Intercomm_create(WORLD, world_size, WORLD, 0, 0, &comm), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Intercomm_create(WORLD, 0, WORLD, 0, 0, &comm), MPI_ERR_COMM);
    if (world_size > 1) {
        EXPECT_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
        EXPECT_ERROR(MPI_Comm_create_group(MPI_COMM_SELF, world, 0, &comm), MPI_ERR_GROUP);
    }
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    EXPECT_ERROR(MPI_Comm_size(stale, &size), MPI_ERR_COMM);
    MPI_Group_free(&world);
}

int main(void) {
    start_job();
    for (int round = 0; round < 30; round++) test_round();
    test_many();
    test_hints();
    test_hardware();
    test_errors();
    MPI_Finalize();
}
