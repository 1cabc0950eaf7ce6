/* Keeps its size through repeated deaths, by spawning replacements.
 *
 *     mpiexec --with-ft ulfm -n 3 ./replace
 *
 * The ranks add up the numbers below a million, in steps. Before each step another rank is killed, until
 * even the replacements have been replaced. Without the flag nobody is killed. */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10, NUMBERS_PER_STEP = 100000 };

/* All that a replacement needs to know. */
struct state {
    long long size, step, total, replaced;
};

/* A collective may succeed on some ranks and fail on others, but an agreement has one outcome for all. */
static int all_have_succeeded(MPI_Comm comm, int error) {
    int succeeded = error == MPI_SUCCESS;
    if (!succeeded) MPIX_Comm_revoke(comm); /* so that nobody goes on waiting for this rank */
    return MPIX_Comm_agree(comm, &succeeded) == MPI_SUCCESS && succeeded;
}

/* Merges the two groups, survivors first, and hands out the state. Gives MPI_COMM_NULL unless that has
 * succeeded here. */
static MPI_Comm merge(MPI_Comm both, int is_new, struct state *state) {
    MPI_Comm merged;
    if (MPI_Intercomm_merge(both, is_new, &merged) != MPI_SUCCESS) {
        MPIX_Comm_revoke(both);
        return MPI_COMM_NULL;
    }
    struct state first = *state;
    if (MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, merged) == MPI_SUCCESS) {
        *state = first;
        return merged;
    }
    MPIX_Comm_revoke(merged);
    MPI_Comm_free(&merged);
    return MPI_COMM_NULL;
}

/* Gives MPI_COMM_NULL on all survivors if a further death has got in the way. */
static MPI_Comm try_to_replace(MPI_Comm survivors, char **argv, struct state *state) {
    MPI_Comm both = MPI_COMM_NULL;
    int size;
    MPI_Comm_size(survivors, &size);
    int missing = (int)state->size - size;
    int error =
        MPI_Comm_spawn(argv[0], argv + 1, missing, MPI_INFO_NULL, 0, survivors, &both, MPI_ERRCODES_IGNORE);
    if (!all_have_succeeded(survivors, error)) {
        if (error != MPI_SUCCESS) return MPI_COMM_NULL;
        MPIX_Comm_revoke(both); /* the new ranks give up */
        MPI_Comm_free(&both);
        return MPI_COMM_NULL;
    }
    MPI_Comm merged = merge(both, 0, state);
    int succeeded = all_have_succeeded(survivors, merged == MPI_COMM_NULL), told = succeeded;
    if (MPIX_Comm_agree(both, &told) != MPI_SUCCESS) succeeded = 0;
    MPI_Comm_free(&both);
    if (!succeeded && merged != MPI_COMM_NULL) MPI_Comm_free(&merged);
    return merged;
}

/* A new rank that is not wanted leaves, which to the others is one more death. */
static MPI_Comm join(MPI_Comm both, struct state *state) {
    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    MPI_Comm merged = merge(both, 1, state);
    int is_wanted = 1;
    if (merged == MPI_COMM_NULL || MPIX_Comm_agree(both, &is_wanted) != MPI_SUCCESS || !is_wanted)
        exit(EXIT_FAILURE);
    MPI_Comm_free(&both);
    return merged;
}

static void recover(MPI_Comm *comm, char **argv, struct state *state) {
    for (MPI_Comm whole = MPI_COMM_NULL; whole == MPI_COMM_NULL;) {
        MPI_Comm survivors;
        int size;
        MPIX_Comm_shrink(*comm, &survivors);
        MPI_Comm_free(comm);
        *comm = survivors;
        MPI_Comm_size(survivors, &size);
        if (size == state->size) return;
        struct state next = *state;
        next.replaced += state->size - size;
        if ((whole = try_to_replace(survivors, argv, &next)) == MPI_COMM_NULL) continue;
        MPI_Comm_free(comm);
        *comm = whole;
        *state = next;
    }
}

static int add_up(MPI_Comm comm, const struct state *state, long long *sum) {
    int rank, *survives_deaths, found;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &survives_deaths, &found);
    /* Rank 0 is the oldest, and the one that spawns. */
    if (found && *survives_deaths && state->size > 1 && state->replaced < state->step && rank == 0)
        raise(SIGKILL);
    long long share = 0;
    for (long long i = rank; i < NUMBERS_PER_STEP; i += state->size)
        share += state->step * NUMBERS_PER_STEP + i;
    return MPI_Allreduce(&share, sum, 1, MPI_LONG_LONG, MPI_SUM, comm);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm comm, parents;
    int size, rank;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&parents);
    struct state state = {.size = size};
    if (parents == MPI_COMM_NULL)
        MPIX_Comm_shrink(MPI_COMM_WORLD, &comm); /* a duplicate that a death cannot prevent */
    else
        comm = join(parents, &state);

    while (state.step < STEPS) {
        long long sum = 0;
        if (all_have_succeeded(comm, add_up(comm, &state, &sum))) {
            state.total += sum;
            state.step++;
        } else {
            recover(&comm, argv, &state);
        }
    }

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (rank == 0)
        printf("the sum is %lld, from %d ranks, after %lld replacements\n", state.total, size,
               state.replaced);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
