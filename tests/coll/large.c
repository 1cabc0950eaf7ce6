/* Blocks so large that results are written past the caches, at odd sizes and addresses. */
// run: -n 2
// run: -n 5
#include <mpi.h>
#include <stdbool.h>

#include "support/expect.h"

enum { GUARD = 0xee };
static int rank, size;

static unsigned char byte_of(int from, int to, int at) {
    return (unsigned char)(at % 251 + 3 * from + 7 * to);
}

static void exchange(int bytes, int skew, bool is_alltoall, bool blocks) {
    size_t total = (size_t)size * (size_t)bytes;
    unsigned char *out = allocate(total, 1), *memory = allocate(total + (size_t)skew + 1, 1),
                  *in = memory + skew;
    MPI_Request request = MPI_REQUEST_NULL;
    for (int to = 0; to < size; to++)
        for (int at = 0; at < bytes; at++) out[(size_t)to * bytes + at] = byte_of(rank, to, at);
    in[-1] = in[total] = GUARD;
    if (blocks)
        (is_alltoall ? MPI_Alltoall : MPI_Allgather)(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE,
                                                     MPI_COMM_WORLD);
    else
        (is_alltoall ? MPI_Ialltoall : MPI_Iallgather)(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE,
                                                       MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    int wrong = 0;
    for (int from = 0; from < size; from++)
        for (int at = 0; at < bytes; at++)
            wrong += in[(size_t)from * bytes + at] != byte_of(from, is_alltoall ? rank : 0, at);
    EXPECT(wrong == 0 && in[-1] == GUARD && in[total] == GUARD);
    free(out);
    free(memory);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* A team gets shared memory only once it has used some collectives. */
    for (int i = 0; i < 200; i++) MPI_Barrier(MPI_COMM_WORLD);
    for (int form = 0; form < 4; form++)
        exchange((size == 2 ? 4 << 20 : 512 << 10) + 37 * form, 1 + 21 * form, form % 2, form / 2);
    return MPI_Finalize();
}
