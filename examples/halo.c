/* Heat spreads over a doughnut-shaped plate. Each rank owns one tile, framed by a halo: copies of the cells
 * that its neighbours own. Subarray datatypes let MPI move the tile's edges in place, with no packing by
 * hand.
 *
 *     mpicc halo.c -o halo && mpiexec -n 4 ./halo */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { TILE = 8, FRAMED = TILE + 2, STEPS = 20 };

/* The row (axis 0) or column (axis 1) at `index`, without the corners. */
static MPI_Datatype make_line(int axis, int index) {
    int whole[2] = {FRAMED, FRAMED}, part[2] = {TILE, TILE}, start[2] = {1, 1};
    part[axis] = 1;
    start[axis] = index;
    MPI_Datatype line;
    MPI_Type_create_subarray(2, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &line);
    MPI_Type_commit(&line);
    return line;
}

/* In one direction, every rank sends an edge ahead and fills the opposite halo from behind. */
struct shift {
    int ahead, behind;
    MPI_Datatype edge, halo;
};

static struct shift make_shift(MPI_Comm grid, int axis, int direction) {
    struct shift shift = {.edge = make_line(axis, direction > 0 ? TILE : 1),
                          .halo = make_line(axis, direction > 0 ? 0 : TILE + 1)};
    MPI_Cart_shift(grid, axis, direction, &shift.behind, &shift.ahead);
    return shift;
}

static void diffuse(double heat[FRAMED][FRAMED]) {
    double old[FRAMED][FRAMED];
    memcpy(old, heat, sizeof old);
    for (int y = 1; y <= TILE; y++)
        for (int x = 1; x <= TILE; x++)
            heat[y][x] = (old[y][x] + old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 5;
}

int main(int argc, char **argv) {
    int rank, size, dims[2] = {0, 0}, wraps[2] = {1, 1};
    MPI_Comm grid;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, wraps, 1, &grid);
    MPI_Comm_rank(grid, &rank);

    struct shift shifts[4];
    for (int i = 0; i < 4; i++) shifts[i] = make_shift(grid, i / 2, i % 2 ? 1 : -1);

    double heat[FRAMED][FRAMED] = {{0}};
    if (rank == 0) heat[1][1] = 1000;
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < 4; i++)
            MPI_Sendrecv(heat, 1, shifts[i].edge, shifts[i].ahead, i, heat, 1, shifts[i].halo,
                         shifts[i].behind, i, grid, MPI_STATUS_IGNORE);
        diffuse(heat);
    }

    double mine = 0, total;
    for (int y = 1; y <= TILE; y++)
        for (int x = 1; x <= TILE; x++) mine += heat[y][x];
    MPI_Reduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, 0, grid);
    if (rank == 0)
        printf("%d x %d tiles: the hot cell has %.3f of %.3f units of heat\n", dims[0], dims[1], heat[1][1],
               total);

    for (int i = 0; i < 4; i++) {
        MPI_Type_free(&shifts[i].edge);
        MPI_Type_free(&shifts[i].halo);
    }
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return 0;
}
