/* Whichever allocation of one rank fails, a collective call on a file ends on all ranks, and alike. */
// run: -n 3
// run: --split-nodes 2 -n 2
#include "scratch.h"
#include "support/allocations.h"

enum { EACH = 64 };

enum step { OPEN, SET_VIEW, WRITE, READ, ORDERED, SET_SIZE, ATOMIC, WRITE_ATOMICALLY, SYNC, CLOSE, STEPS };

static MPI_File file;
static MPI_Datatype filetype;

static int take(enum step step) {
    int data[EACH] = {0};
    switch (step) {
    case OPEN: return MPI_File_open(WORLD, scratch, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    case SET_VIEW: return MPI_File_set_view(file, 0, MPI_INT, filetype, "external32", MPI_INFO_NULL);
    case READ: return MPI_File_read_at_all(file, 0, data, EACH, MPI_INT, MPI_STATUS_IGNORE);
    case ORDERED: return MPI_File_write_ordered(file, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    case SET_SIZE: return MPI_File_set_size(file, 0);
    case ATOMIC: return MPI_File_set_atomicity(file, 1);
    case SYNC: return MPI_File_sync(file);
    case CLOSE: return MPI_File_close(&file);
    default: return MPI_File_write_at_all(file, 0, data, EACH, MPI_INT, MPI_STATUS_IGNORE);
    }
}

/* Returns whether the step got as far as that allocation. The file must be usable afterwards. */
static bool fail_in(enum step failing, int victim, long allocation, int *failures) {
    bool has_failed = false;
    for (enum step step = OPEN; step < STEPS; step++) {
        if (step != failing) {
            EXPECT_OK(take(step));
            continue;
        }
        if (world_rank == victim) fail_allocation(allocation);
        int error = take(step), everywhere = error != MPI_SUCCESS;
        has_failed = any_allocation_failed(WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_SUM, WORLD);
        EXPECT_EQ(everywhere, error ? world_size : 0);
        if (!error) continue;
        EXPECT_ERROR(error, MPI_ERR_NO_MEM);
        ++*failures;
        if (step != CLOSE) EXPECT_OK(take(step));
    }
    return has_failed;
}

int main(void) {
    start_job();
    name_scratch();
    MPI_Type_create_subarray(1, &world_size, (int[]){1}, &world_rank, MPI_ORDER_C, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    for (int victim = 0; victim < world_size; victim += world_size - 1)
        for (enum step step = OPEN; step < STEPS; step++) {
            int failures = 0;
            for (long allocation = 1; fail_in(step, victim, allocation, &failures);) allocation++;
            EXPECT(failures > 0 || step > ORDERED);
        }
    if (world_rank == 0) EXPECT_OK(MPI_File_delete(scratch, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    return MPI_Finalize();
}
