/* A program that keeps its results on disk in all the usual ways, and reads them back. faults_files.py
 * compares the files that it leaves under replicas, whose processes die, with those of an ordinary run.
 *
 *     checkpoints SEED DEATH...      (see fate.h)
 *
 * Some processes dawdle, so that replicas overtake each other and look at files that have changed since. */
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "replica/fate.h"
#include "support/job.h"
#include "support/random.h"

enum { STEPS = 24, BLOCK = 64, LARGE_WORDS = 700000 };

static struct random shared, own;
static uint32_t state[LARGE_WORDS], memory; /* the second depends on all that this rank has read */

static void remember(uint32_t value) { memory = (memory ^ memory >> 15) * 2654435761u + value; }

/* The text lasts until the next call but one. */
static const char *named(const char *format, ...) {
    static char names[2][64];
    static int turn;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(names[turn ^= 1], sizeof *names, format, arguments);
    va_end(arguments);
    return names[turn];
}

static void append_line(const char *name, int step) {
    FILE *file = fopen(name, "a");
    EXPECT(file && fprintf(file, "step %d of rank %d: %u\n", step, fate.rank, memory) > 0 &&
           fclose(file) == 0);
}

/* Every third temporary name differs between replicas. Every eighth state takes several requests to write. */
static void save_state(int step) {
    size_t words = step % 8 == 7 ? LARGE_WORDS : (size_t)random_in(&shared, 1, 9000);
    for (size_t i = 0; i < words; i++) state[i] = memory + (uint32_t)i * 40503;
    char temporary[64];
    snprintf(temporary, sizeof temporary, "out/state.%d.%d", world_rank, step % 3 ? 0 : (int)getpid());
    FILE *file = fopen(temporary, "w");
    EXPECT(file && fwrite(state, sizeof *state, words, file) == words && fclose(file) == 0);
    if (step > 0) EXPECT_EQ(rename(named("out/state.%d", world_rank), named("out/old.%d", world_rank)), 0);
    EXPECT_EQ(rename(temporary, named("out/state.%d", world_rank)), 0);
}

static void read_neighbour(int step) {
    int fd = open(named("out/state.%d", (world_rank + 1) % world_size), O_RDONLY);
    struct stat about;
    EXPECT_EQ(fstat(fd, &about), 0);
    uint32_t *words = step % 2 ? mmap(NULL, about.st_size, PROT_READ, MAP_SHARED, fd, 0) : state;
    EXPECT(words != MAP_FAILED);
    if (words == state) EXPECT_EQ(read(fd, state, sizeof state), about.st_size);
    for (size_t i = 0; i < about.st_size / sizeof *words; i += 97) remember(words[i]);
    if (words != state) munmap(words, about.st_size);
    close(fd);
}

/* A counter that all ranks change in place, under a lock. */
static void count_step(void) {
    int fd = open("out/counter", O_RDWR | O_CREAT, 0640), count = 0;
    EXPECT(flock(fd, LOCK_EX) == 0 && read(fd, &count, sizeof count) >= 0);
    EXPECT_EQ(pwrite(fd, &(int){count + 1}, sizeof count, 0), sizeof count);
    close(fd);
}

static void use_scratch_folder(int step) {
    char folder[] = "out/scratch.XXXXXX", file[] = "part.XXXXXX";
    EXPECT(mkdtemp(folder) && chdir(folder) == 0);
    int fd = mkstemp(file);
    EXPECT(dprintf(fd, "%u\n", memory) > 0 && close(fd) == 0);
    DIR *listing = opendir(".");
    while (readdir(listing)) remember(1);
    closedir(listing);
    EXPECT_EQ(step % 5 ? unlink(file) : rename(file, named("../kept.%d.%d", world_rank, step)), 0);
    EXPECT(chdir("../..") == 0 && rmdir(folder) == 0);

    static FILE *nameless;
    uint32_t earlier = 0;
    if (!nameless) nameless = tmpfile();
    EXPECT(fseek(nameless, 0, SEEK_END) == 0 && fwrite(&memory, sizeof memory, 1, nameless) == 1);
    EXPECT(fseek(nameless, step / 2 * 4L, SEEK_SET) == 0 &&
           fread(&earlier, sizeof earlier, 1, nameless) == 1);
    remember(earlier);
}

static void use_mpi_files(int step) {
    MPI_File file;
    MPI_Request request;
    uint32_t block[BLOCK];
    for (int i = 0; i < BLOCK; i++) block[i] = memory + (uint32_t)i;
    int doomed = step % 6 == 5 ? MPI_MODE_DELETE_ON_CLOSE : 0;
    MPI_File_open(WORLD, named("out/field.%d", step % 4),
                  MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_APPEND | doomed, MPI_INFO_NULL, &file);
    MPI_Offset at = (MPI_Offset)sizeof block * world_rank;
    if (step % 3 == 0) MPI_File_write_ordered(file, block, BLOCK, MPI_UINT32_T, MPI_STATUS_IGNORE);
    if (step % 3 == 1) MPI_File_write_at_all(file, at, block, BLOCK, MPI_UINT32_T, MPI_STATUS_IGNORE);
    if (step % 3 == 2) {
        MPI_File_set_atomicity(file, 1);
        MPI_File_iwrite_at(file, at, block, BLOCK, MPI_UINT32_T, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    MPI_File_read_at_all(file, 0, block, BLOCK, MPI_UINT32_T, MPI_STATUS_IGNORE);
    remember(block[step]);
    MPI_File_close(&file);
}

static void take_step(int step) {
    if (random_in(&own, 0, 7) == 0) usleep(random_in(&own, 0, 3000));
    append_line(named("log.%d", world_rank), step);
    if (step % world_size == world_rank) append_line("out/shared.log", step);
    save_state(step);
    count_step();
    MPI_Barrier(WORLD);
    read_neighbour(step);
    use_scratch_folder(step);
    use_mpi_files(step);
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    fate_read(argc - 2, argv + 2);
    shared.state = strtoull(argv[1], NULL, 10);
    own.state = shared.state * 1000 + (uint64_t)fate.rank * 16 + (uint64_t)fate.replica;
    memory = (uint32_t)shared.state + (uint32_t)fate.rank;
    fate_begin_step(-1);
    append_line(named("log.%d", fate.rank), -1);
    if (fate.rank == 0) EXPECT_EQ(mkdir("out", 0750), 0);
    start_job();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Barrier(WORLD);
    for (int step = 0; step < STEPS; step++) {
        fate_begin_step(step);
        take_step(step);
        if (world_rank == 0) printf("step %d\n", step);
    }
    if (fate.step < STEPS) fate_await();
    fate_begin_step(STEPS);
    MPI_Finalize();
    append_line(named("log.%d", fate.rank), STEPS);
    fate_await();
    return 0;
}
