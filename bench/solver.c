/* Solves Poisson's equation in a cube by conjugate gradients, and times the whole solution.
 *
 *     mpiexec -n RANKS solver [FOLDER]
 *
 * The ranks form a grid and each holds a block of the points. An iteration exchanges the blocks' faces as
 * subarrays, applies a seven-point stencil and makes two sums. The right-hand side is made from a known
 * solution, which must be found again. With a folder, each rank saves its state there every hundred
 * iterations. */
#include <math.h>

#include "timing.h"

enum { AXES = 3, FACES = 2 * AXES, MOST_ITERATIONS = 2000, ITERATIONS_PER_CHECKPOINT = 100 };
static const double TOLERANCE = 1e-10;

struct block {
    MPI_Comm grid;
    int first[AXES], inner[AXES], outer[AXES]; /* outer counts the halo too */
    size_t points;
    int neighbours[FACES];
    MPI_Datatype edges[FACES], halos[FACES];
};

/* Runs `i` over the indices of the inner points. */
#define EACH_POINT(block)                                                                                    \
    for (int z = 1; z <= (block)->inner[0]; z++)                                                             \
        for (int y = 1; y <= (block)->inner[1]; y++)                                                         \
            for (int row = (z * (block)->outer[1] + y) * (block)->outer[2], i = row + 1,                     \
                     last = row + (block)->inner[2];                                                         \
                 i <= last; i++)

static MPI_Datatype make_plane(const struct block *block, int axis, int at) {
    int sizes[AXES], starts[AXES] = {1, 1, 1};
    memcpy(sizes, block->inner, sizeof sizes);
    sizes[axis] = 1, starts[axis] = at;
    MPI_Datatype plane;
    MPI_Type_create_subarray(AXES, block->outer, sizes, starts, MPI_ORDER_C, MPI_DOUBLE, &plane);
    MPI_Type_commit(&plane);
    return plane;
}

/* The innermost axis is cut first, so that even two ranks exchange scattered faces. */
static struct block block_create(int side) {
    struct block block = {.points = 1};
    int cuts[AXES] = {0}, place[AXES];
    MPI_Dims_create(size, AXES, cuts);
    int ranks[AXES] = {cuts[2], cuts[1], cuts[0]};
    MPI_Cart_create(team, AXES, ranks, (int[AXES]){0}, 0, &block.grid);
    MPI_Cart_coords(block.grid, rank, AXES, place);
    for (int axis = 0; axis < AXES; axis++) {
        require(ranks[axis] <= side, "each rank has some points");
        block.first[axis] = side * place[axis] / ranks[axis];
        block.inner[axis] = side * (place[axis] + 1) / ranks[axis] - block.first[axis];
        block.outer[axis] = block.inner[axis] + 2;
        block.points *= block.outer[axis];
        MPI_Cart_shift(block.grid, axis, 1, &block.neighbours[2 * axis], &block.neighbours[2 * axis + 1]);
    }
    for (int face = 0; face < FACES; face++) {
        int axis = face / 2;
        block.edges[face] = make_plane(&block, axis, face % 2 ? block.inner[axis] : 1);
        block.halos[face] = make_plane(&block, axis, face % 2 ? block.inner[axis] + 1 : 0);
    }
    return block;
}

static void block_free(struct block *block) {
    for (int face = 0; face < FACES; face++) {
        MPI_Type_free(&block->edges[face]);
        MPI_Type_free(&block->halos[face]);
    }
    MPI_Comm_free(&block->grid);
}

static void apply_stencil(const struct block *block, double *restrict in, double *restrict out) {
    MPI_Request requests[2 * FACES];
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(in, 1, block->halos[face], block->neighbours[face], face ^ 1, block->grid, &requests[face]);
    for (int face = 0; face < FACES; face++)
        MPI_Isend(in, 1, block->edges[face], block->neighbours[face], face, block->grid,
                  &requests[FACES + face]);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    int line = block->outer[2], plane = line * block->outer[1];
    EACH_POINT(block)
    out[i] = 6 * in[i] - in[i - 1] - in[i + 1] - in[i - line] - in[i + line] - in[i - plane] - in[i + plane];
}

/* The halo of `a` is zero, so this need not skip it. Separate sums let the compiler use vectors. */
static double dot(const struct block *block, const double *a, const double *b) {
    enum { LANES = 8 };
    double sums[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= block->points; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[i + lane] * b[i + lane];
    for (; i < block->points; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, block->grid);
    return sum;
}

static const char *checkpoint_folder;

static void checkpoint(size_t points, const double *solution, const double *residual,
                       const double *direction) {
    char name[4 * KIB], next[4 * KIB];
    snprintf(name, sizeof name, "%s/state.%d", checkpoint_folder, rank);
    snprintf(next, sizeof next, "%s/next.%d", checkpoint_folder, rank);
    FILE *file = fopen(next, "w");
    const double *vectors[] = {solution, residual, direction};
    for (int i = 0; i < 3; i++)
        require(file && fwrite(vectors[i], sizeof(double), points, file) == points,
                "a checkpoint is written");
    require(fclose(file) == 0 && rename(next, name) == 0, "a checkpoint takes the place of the last");
}

/* `residual` starts as the right-hand side, and `solution` as zeros. */
static void solve(const struct block *block, double *restrict residual, double *restrict solution) {
    size_t points = block->points;
    double *direction = allocate(points * sizeof(double)), *image = allocate(points * sizeof(double));
    memcpy(direction, residual, points * sizeof(double));
    double norm = dot(block, residual, residual), goal = norm * TOLERANCE * TOLERANCE;
    for (int iteration = 0; norm > goal; iteration++) {
        require(iteration < MOST_ITERATIONS, "the solver converges");
        apply_stencil(block, direction, image);
        double step = norm / dot(block, image, direction), before = norm;
        for (size_t i = 0; i < points; i++) {
            solution[i] += step * direction[i];
            residual[i] -= step * image[i];
        }
        norm = dot(block, residual, residual);
        for (size_t i = 0; i < points; i++) direction[i] = residual[i] + norm / before * direction[i];
        static int iterations; /* of all solutions */
        if (checkpoint_folder && ++iterations % ITERATIONS_PER_CHECKPOINT == 0)
            checkpoint(points, solution, residual, direction);
    }
    free(direction);
    free(image);
}

static double time_solution(int side) {
    double start = start_clock();
    struct block block = block_create(side);
    size_t bytes = block.points * sizeof(double);
    double *known = allocate(bytes), *right = allocate(bytes), *found = allocate(bytes);
    EACH_POINT(&block)
    known[i] = (7 * (block.first[0] + z) + 3 * (block.first[1] + y) + block.first[2] + i - row) % 11;
    apply_stencil(&block, known, right);
    solve(&block, right, found);
    block_free(&block);
    double seconds = MPI_Wtime() - start;
    EACH_POINT(&block) require(fabs(found[i] - known[i]) < 1e-5, "the solution is right");
    free(known);
    free(right);
    free(found);
    return seconds;
}

int main(int argc, char **argv) {
    checkpoint_folder = argc > 1 ? argv[1] : NULL;
    timing_start(MPI_THREAD_SINGLE);
    for (int side = 16; side <= 64; side *= 2) {
        char name[32];
        double seconds[BATCHES];
        for (int i = 0; i < BATCHES; i++) seconds[i] = time_solution(side);
        snprintf(name, sizeof name, "solver_%d_cubed", side);
        report(name, seconds);
    }
    return MPI_Finalize();
}
