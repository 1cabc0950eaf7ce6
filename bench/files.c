/* Times file access. Prints "case<TAB>microseconds", the median of several calls, and checks what was moved.
 *
 *     mpiexec -n RANKS files [DIRECTORY]
 *
 * Each case moves a square matrix of doubles that is dealt out to a grid of the ranks. The times are those of
 * the system's cache, as nothing is flushed. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { REPEATS = 7, RECORDS = 1000 };

static int rank, size;
static char path[4096];

static void require(int condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "files: rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static double start_clock(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A call lasts as long as it does on the slowest rank. */
static void report(const char *what, const char *name, double *seconds) {
    MPI_Allreduce(MPI_IN_PLACE, seconds, REPEATS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(seconds, REPEATS, sizeof *seconds, compare_times);
    if (rank == 0) printf("%s %s\t%.2f\n", what, name, 1e6 * seconds[REPEATS / 2]);
}

static MPI_File open_new(void) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path,
                  MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    return file;
}

/* ---- Matrices. Each element holds its index, plus the number of the repeat. ---- */

struct part {
    MPI_Datatype filetype;
    int count;
    double *values;
};

/* The grid is at least as wide as it is high, so the ranks' pieces interleave within each row. */
static struct part deal(int order, int block) {
    int sides[2] = {0, 0};
    MPI_Dims_create(size, 2, sides);
    int grid[] = {sides[1], sides[0]};
    struct part part = {.count = 0};
    MPI_Type_create_darray(size, rank, 2, (int[]){order, order},
                           (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC}, (int[]){block, block}, grid,
                           MPI_ORDER_C, MPI_DOUBLE, &part.filetype);
    MPI_Type_commit(&part.filetype);
    int bytes;
    MPI_Type_size(part.filetype, &bytes);
    part.values = malloc(bytes + 1);
    require(part.values != NULL, "no memory");
    for (int i = 0; i < order * order; i++)
        if (i / order / block % grid[0] * grid[1] + i % order / block % grid[1] == rank)
            part.values[part.count++] = i;
    return part;
}

static void check_file(int order, int added) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0) return;
    FILE *file = fopen(path, "rb");
    double *row = malloc(order * sizeof *row);
    require(file && row, "cannot check the file");
    for (int i = 0; i < order; i++) {
        require(fread(row, sizeof *row, order, file) == (size_t)order, "the file is too short");
        for (int j = 0; j < order; j++)
            require(row[j] == i * order + j + added, "the file has a wrong value");
    }
    free(row);
    fclose(file);
}

static void time_writes(MPI_File file, struct part *part, int afresh, double *seconds) {
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        for (int i = 0; i < part->count; i++) part->values[i]++;
        if (afresh) MPI_File_set_size(file, 0);
        double start = start_clock();
        MPI_File_write_at_all(file, 0, part->values, part->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        seconds[repeat] = MPI_Wtime() - start;
    }
}

static void time_reads(MPI_File file, const struct part *part, double *seconds) {
    double *back = calloc(part->count + 1, sizeof *back);
    require(back != NULL, "no memory");
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = start_clock();
        MPI_File_read_at_all(file, 0, back, part->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        seconds[repeat] = MPI_Wtime() - start;
        for (int i = 0; i < part->count; back[i++] = 0)
            require(back[i] == part->values[i], "a wrong value was read");
    }
    free(back);
}

static void time_matrix(const char *name, int order, int block) {
    double seconds[REPEATS];
    struct part part = deal(order, block);
    MPI_File file = open_new();
    MPI_File_set_view(file, 0, MPI_DOUBLE, part.filetype, "native", MPI_INFO_NULL);
    time_writes(file, &part, 1, seconds);
    check_file(order, REPEATS);
    report("write_all", name, seconds);
    time_writes(file, &part, 0, seconds);
    check_file(order, 2 * REPEATS);
    report("rewrite_all", name, seconds);
    time_reads(file, &part, seconds);
    report("read_all", name, seconds);
    MPI_File_close(&file);
    MPI_Type_free(&part.filetype);
    free(part.values);
}

/* ---- Small things ---- */

static void time_shared_log(void) {
    double seconds[REPEATS];
    MPI_File file = open_new();
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = start_clock();
        for (int i = 0; i < RECORDS; i++)
            MPI_File_write_shared(file, &start, 1, MPI_DOUBLE, MPI_STATUS_IGNORE);
        seconds[repeat] = (MPI_Wtime() - start) / RECORDS;
    }
    report("write_shared", "8 B", seconds);
    MPI_Offset bytes;
    MPI_File_get_size(file, &bytes);
    require(bytes == (MPI_Offset)sizeof(double) * REPEATS * RECORDS * size, "records are missing");
    MPI_File_close(&file);
}

static void time_opening(void) {
    double seconds[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = start_clock();
        MPI_File file = open_new();
        MPI_File_close(&file);
        seconds[repeat] = MPI_Wtime() - start;
    }
    report("open", "and close", seconds);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    snprintf(path, sizeof path, "%s/files-benchmark.data", argc > 1 ? argv[1] : ".");
    time_matrix("block-cyclic 64, 32 MiB", 2048, 64);
    time_matrix("block-cyclic 16, 512 KiB", 256, 16);
    time_matrix("cyclic, 512 KiB", 256, 1);
    time_matrix("half rows, 32 MiB", 2048, 1024);
    time_shared_log();
    time_opening();
    MPI_Finalize();
    return 0;
}
