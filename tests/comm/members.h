/* The model of a group: its members' world ranks, in order. */
#pragma once

#include "support/job.h"
#include "support/random.h"

enum { MOST_RANKS = 40 };

struct members {
    int size, ranks[MOST_RANKS];
};

static inline void members_add(struct members *members, int rank) { members->ranks[members->size++] = rank; }

static inline int members_find(const struct members *members, int rank) {
    for (int i = 0; i < members->size; i++)
        if (members->ranks[i] == rank) return i;
    return MPI_UNDEFINED;
}

/* The numbers below `size` in a random order. */
static inline struct members members_shuffled(struct random *random, int size) {
    struct members members = {.size = size};
    for (int i = 0; i < size; i++) {
        int other = random_in(random, 0, i);
        members.ranks[i] = members.ranks[other];
        members.ranks[other] = i;
    }
    return members;
}

static inline MPI_Group group_of(const struct members *members) {
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, members->size, members->ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* Frees the group. */
static inline struct members members_of(MPI_Group group) {
    struct members members;
    MPI_Group world;
    int ranks[MOST_RANKS];
    for (int i = 0; i < MOST_RANKS; i++) ranks[i] = i;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &members.size);
    MPI_Group_translate_ranks(group, members.size, ranks, world, members.ranks);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return members;
}

static inline void expect_members(struct members got, const struct members *wanted) {
    EXPECT_EQ(got.size, wanted->size);
    for (int i = 0; i < got.size; i++) EXPECT_EQ(got.ranks[i], wanted->ranks[i]);
}

/* Checks the groups, and that messages reach them. `remote` is NULL for an intracommunicator. */
static inline void expect_comm(MPI_Comm comm, const struct members *local, const struct members *remote) {
    MPI_Group group;
    int rank, is_inter;
    MPI_Comm_rank(comm, &rank);
    EXPECT_EQ(rank, members_find(local, world_rank));
    MPI_Comm_group(comm, &group);
    expect_members(members_of(group), local);
    MPI_Comm_test_inter(comm, &is_inter);
    EXPECT_EQ(is_inter, remote != NULL);
    if (remote) {
        MPI_Comm_remote_group(comm, &group);
        expect_members(members_of(group), remote);
    }
    struct members heard;
    if (remote)
        MPI_Comm_remote_size(comm, &heard.size);
    else
        MPI_Comm_size(comm, &heard.size);
    MPI_Allgather(&world_rank, 1, MPI_INT, heard.ranks, 1, MPI_INT, comm);
    expect_members(heard, remote ? remote : local);
}

/* The same, and frees it. A process that is no member, or that has no remote group, must have got nothing. */
static inline void expect_made(MPI_Comm comm, const struct members *local, const struct members *remote) {
    int left_out = members_find(local, world_rank) == MPI_UNDEFINED || (remote && remote->size == 0);
    EXPECT_EQ(comm == MPI_COMM_NULL, left_out);
    if (left_out) return;
    expect_comm(comm, local, remote);
    MPI_Comm_free(&comm);
    EXPECT(comm == MPI_COMM_NULL);
}

/* A split's arguments, by world rank. */
struct choices {
    int colours[MOST_RANKS], keys[MOST_RANKS];
};

enum { LEAST_KEY = -2, MOST_KEY = 2, KEY_SCALE = 1 << 29 };

static inline struct choices choices_draw(struct random *random) {
    struct choices choices;
    int colours = random_in(random, 1, 3);
    for (int rank = 0; rank < world_size; rank++) {
        choices.colours[rank] = random_in(random, 0, 7) ? random_in(random, 1, colours) : MPI_UNDEFINED;
        choices.keys[rank] = random_in(random, LEAST_KEY, MOST_KEY) * KEY_SCALE;
    }
    return choices;
}

/* Those of `whole` that chose this colour. */
static inline struct members members_split(const struct members *whole, const struct choices *choices,
                                           int colour) {
    struct members part = {0};
    for (int key = LEAST_KEY; key <= MOST_KEY && colour != MPI_UNDEFINED; key++)
        for (int i = 0; i < whole->size; i++)
            if (choices->colours[whole->ranks[i]] == colour &&
                choices->keys[whole->ranks[i]] == key * KEY_SCALE)
                members_add(&part, whole->ranks[i]);
    return part;
}
