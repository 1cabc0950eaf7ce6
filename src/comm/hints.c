/* A communicator's hints. Matching is as fast without the standard's assertions, so they are only kept. */
#include "comm/comm.h"

/* Bit i of comm->assertions stands for key i. */
static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

int comm_set_hints(struct comm *comm, const struct info *info) {
    if (!info) return MPI_SUCCESS;
    TRY(coll_set_hints(&comm->team, info));
    for (unsigned i = 0; i < LENGTH(assertions); i++) {
        unsigned bit = 1u << i;
        bool asserted = info_flag(info, assertions[i], comm->assertions & bit);
        comm->assertions = asserted ? comm->assertions | bit : comm->assertions & ~bit;
    }
    return MPI_SUCCESS;
}

static int describe_hints(const struct comm *comm, struct info *info) {
    for (unsigned i = 0; i < LENGTH(assertions); i++)
        TRY(info_set(info, assertions[i], comm->assertions >> i & 1 ? "true" : "false"));
    TRY(info_set_memory_kinds(info));
    return coll_get_hints(&comm->team, info);
}

int comm_get_hints(const struct comm *comm, struct info **info) {
    TRY(info_create(info));
    return object_release_on(describe_hints(comm, *info), info);
}
