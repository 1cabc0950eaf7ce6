/* Times file access. Prints "case<TAB>microseconds", the median of several calls, and checks what was moved.
 *
 *     mpiexec -n RANKS files [DIRECTORY]
 *
 * Each case moves a square matrix of doubles that is dealt out to a grid of the ranks. The times are those of
 * the system's cache, as nothing is flushed. */
#include "timing.h"

enum { RECORDS = 1000 };

static char path[4096];

static void report_matrix(const char *action, const char *matrix, double *seconds) {
    char name[64];
    snprintf(name, sizeof name, "file_%s_%s", action, matrix);
    report(name, seconds);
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
    part.values = allocate(bytes);
    for (int i = 0; i < order * order; i++)
        if (i / order / block % grid[0] * grid[1] + i % order / block % grid[1] == rank)
            part.values[part.count++] = i;
    return part;
}

static void check_file(int order, int added) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0) return;
    FILE *file = fopen(path, "rb");
    double *row = allocate(order * sizeof *row);
    require(file != NULL, "the file exists");
    for (int i = 0; i < order; i++) {
        require(fread(row, sizeof *row, order, file) == (size_t)order, "the file is long enough");
        for (int j = 0; j < order; j++)
            require(row[j] == i * order + j + added, "the file has the right values");
    }
    free(row);
    fclose(file);
}

static void time_writes(MPI_File file, struct part *part, int afresh, double *seconds) {
    for (int repeat = 0; repeat < BATCHES; repeat++) {
        for (int i = 0; i < part->count; i++) part->values[i]++;
        if (afresh) MPI_File_set_size(file, 0);
        double start = start_clock();
        MPI_File_write_at_all(file, 0, part->values, part->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        seconds[repeat] = MPI_Wtime() - start;
    }
}

static void time_reads(MPI_File file, const struct part *part, double *seconds) {
    double *back = allocate(part->count * sizeof *back);
    for (int repeat = 0; repeat < BATCHES; repeat++) {
        double start = start_clock();
        MPI_File_read_at_all(file, 0, back, part->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        seconds[repeat] = MPI_Wtime() - start;
        for (int i = 0; i < part->count; back[i++] = 0)
            require(back[i] == part->values[i], "the right values are read");
    }
    free(back);
}

static void time_matrix(const char *name, int order, int block) {
    double seconds[BATCHES];
    struct part part = deal(order, block);
    MPI_File file = open_new();
    MPI_File_set_view(file, 0, MPI_DOUBLE, part.filetype, "native", MPI_INFO_NULL);
    time_writes(file, &part, 1, seconds);
    check_file(order, BATCHES);
    report_matrix("write", name, seconds);
    time_writes(file, &part, 0, seconds);
    check_file(order, 2 * BATCHES);
    report_matrix("rewrite", name, seconds);
    time_reads(file, &part, seconds);
    report_matrix("read", name, seconds);
    MPI_File_close(&file);
    MPI_Type_free(&part.filetype);
    free(part.values);
}

/* ---- Small things ---- */

static void time_shared_log(void) {
    double seconds[BATCHES];
    MPI_File file = open_new();
    for (int repeat = 0; repeat < BATCHES; repeat++) {
        double start = start_clock();
        for (int i = 0; i < RECORDS; i++)
            MPI_File_write_shared(file, &start, 1, MPI_DOUBLE, MPI_STATUS_IGNORE);
        seconds[repeat] = (MPI_Wtime() - start) / RECORDS;
    }
    report("file_write_shared_8B", seconds);
    MPI_Offset bytes;
    MPI_File_get_size(file, &bytes);
    require(bytes == (MPI_Offset)sizeof(double) * BATCHES * RECORDS * size, "all records are there");
    MPI_File_close(&file);
}

static void time_opening(void) {
    double seconds[BATCHES];
    for (int repeat = 0; repeat < BATCHES; repeat++) {
        double start = start_clock();
        MPI_File file = open_new();
        MPI_File_close(&file);
        seconds[repeat] = MPI_Wtime() - start;
    }
    report("file_open_close", seconds);
}

int main(int argc, char **argv) {
    timing_start(MPI_THREAD_SINGLE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    snprintf(path, sizeof path, "%s/files-benchmark.data", argc > 1 ? argv[1] : ".");
    time_matrix("blocks_32MiB", 2048, 64);
    time_matrix("blocks_512KiB", 256, 16);
    time_matrix("cyclic_512KiB", 256, 1);
    time_matrix("half_rows_32MiB", 2048, 1024);
    time_shared_log();
    time_opening();
    MPI_Finalize();
    return 0;
}
