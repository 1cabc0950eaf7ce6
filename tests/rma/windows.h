/* Windows of every flavour behind one face, for the tests of this folder. */
#pragma once

#include "support/job.h"
#include "support/sandbox.h"

enum flavour { ALLOCATED, SHARED, CREATED, DYNAMIC, FLAVOURS };
enum { MOST_RANKS = 16 };

struct window {
    MPI_Win win;
    enum flavour flavour;
    void *memory;
    MPI_Aint start[MOST_RANKS]; /* the displacement of each rank's first byte; the unit is 1 */
};

/* The first call is collective. */
static inline int spans_nodes(void) {
    static int node_size;
    if (node_size == 0) {
        MPI_Comm node;
        MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
        MPI_Comm_size(node, &node_size);
        MPI_Comm_free(&node);
    }
    return node_size < world_size;
}

/* Of those that a window on all ranks can have. */
static inline enum flavour next_flavour(enum flavour flavour) {
    return flavour + (flavour + 1 == SHARED && spans_nodes() ? 2 : 1);
}

/* The memory is zero on all ranks when this returns. */
static inline struct window window_open(enum flavour flavour, MPI_Aint bytes, MPI_Comm comm) {
    struct window window = {.flavour = flavour};
    if (flavour >= CREATED) window.memory = allocate(bytes, 1);
    if (flavour == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &window.memory, &window.win);
    if (flavour == SHARED)
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, comm, &window.memory, &window.win);
    if (flavour == CREATED) MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, comm, &window.win);
    if (flavour == DYNAMIC) {
        MPI_Aint address;
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window.win);
        MPI_Win_attach(window.win, window.memory, bytes);
        MPI_Get_address(window.memory, &address);
        MPI_Allgather(&address, 1, MPI_AINT, window.start, 1, MPI_AINT, comm);
    }
    memset(window.memory, 0, bytes);
    MPI_Barrier(comm);
    return window;
}

static inline void window_close(struct window *window) {
    MPI_Win_free(&window->win);
    EXPECT(window->win == MPI_WIN_NULL);
    if (window->flavour >= CREATED) free(window->memory);
}

static inline MPI_Group group_of(int count, const int *ranks) {
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* With TEST_DENY_COPIES set, forbids copies between processes, as a container may. */
static inline void deny_copies_if_asked(void) {
    if (getenv("TEST_DENY_COPIES")) deny_copies();
}
