/* Ends a job whose program was built for an MPI that cannot join it. Such a library finds no launcher that it
 * knows, so each process takes itself for a whole job, and the mistake would show only in the results.
 *
 * A program for Open MPI gets Weft through the library path, unless an RPATH or an earlier folder leads to
 * Open MPI itself. That is made to announce itself. Other libraries, and an Open MPI whose announcement
 * cannot get through, are looked for by name in the first rank's memory map and in its program's file. */
#include "launcher/abi/foreign.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/abi/redirect.h"

/* Version 12 is MPICH's, whose ranks find each other through the PMI server, as do those of its libmpi_abi.
 */
static bool is_mpi_library(const char *name) {
    return text_starts_with(name, "libmpi.so.") && !strstr(name, ".so.12");
}

static bool is_open_mpi(const char *library) { return strstr(library, ".so.40"); }

/* Weft's own has the name of Open MPI's. */
static bool is_of_weft(const char *path) { return strstr(path, "/lib/weft/"); }

static void refuse(struct job *job, const char *program, const char *library) {
    job->is_foreign = true;
    watch_fail(STATUS_FAILURE,
               "%s uses %s, so its processes cannot join this job\n  %s, or start it with that library's own "
               "mpiexec\n"
               "  to run each process as a job of its own instead, set WEFT_LAUNCHER=none",
               program, library,
               text_starts_with(library, "Open MPI") ? "add --abi openmpi to run it on Weft"
                                                     : "rebuild it with Weft's mpicc");
}

static void refuse_library(struct job *job, const struct rank *rank, const char *library) {
    job->is_foreign = true;
    if (rank->abi)
        redirect_fail(rank, library);
    else
        refuse(job, rank->program,
               text_format("%s (%s)", is_open_mpi(library) ? "Open MPI" : "another MPI library", library));
}

/* Whether it would be a mistake for the rank to run as a job of its own. */
static bool must_join(const struct rank *rank) {
    return rank_place(rank)->state == RANK_NOT_STARTED && !rank->job->is_foreign &&
           (rank->abi || (rank->job->options->ranks > 1 && !rank->job->runs_alone));
}

static bool may_be_foreign(const struct job *job) {
    for (int i = 0; i < job->size; i++)
        if (job->control->ranks[i].state != RANK_NOT_STARTED) return false;
    return must_join(&job->ranks[0]);
}

/* ---- Open MPI ----
 *
 * Two of its parameters make MPI_Init write all the others to a file, under a heading that gives the size of
 * MPI_COMM_WORLD. That works however the library was loaded, and costs other programs nothing. The file is a
 * pipe of the launcher's, which holds less than the list, so the program stays in MPI_Init until the launcher
 * has let it go on. */

static void read_open_mpi_parameters(struct watch *watch) {
    static const char alone[] = "(out of a total of 1)";
    struct job *job = CONTAINER_OF(watch, struct job, open_mpi);
    char text[PIPE_BUF];
    /* A job that has failed on another node may have ended the wrapper, and its program must not go on. */
    if (watch_is_ending()) {
        watch->events = 0;
        return;
    }
    ssize_t length = read(watch->fd, text, sizeof text);
    if (length <= 0 || !memmem(text, length, alone, strlen(alone))) return;
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (!rank->child || !must_join(rank)) continue;
        watch->events = 0;
        refuse(job, job->options->program_count == 1 ? rank->program : "a program of this job", "Open MPI");
    }
}

/* Open MPI opens the path for writing, and may do so on another host or after the launcher has gone. The
 * descriptor gets a high number, so that the path does not then lead to a file of an unrelated process. */
void foreign_watch(struct job *job) {
    enum { HIGH_DESCRIPTOR = 937 };
    int ends[2], fd = -1;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        fcntl(ends[0], F_SETPIPE_SZ, PIPE_BUF);
        fd = fcntl(ends[0], F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
        close(ends[0]); /* the other end stays open, or the pipe would poll as hung up */
    }
    loop_add(&job->open_mpi, fd, read_open_mpi_parameters);
}

void foreign_environment(struct job *job, struct environment *environment) {
    job->runs_alone |= strcmp(environment_get(environment, "WEFT_LAUNCHER"), "none") == 0;
    if (job->open_mpi.fd < 0) return;
    environment_put(environment, JOB_OPEN_MPI_VARIABLE "=all");
    environment_put(environment,
                    text_format(JOB_OPEN_MPI_VARIABLE "_file=/proc/%d/fd/%d", getpid(), job->open_mpi.fd));
}

/* ---- A running process shows its libraries, even one that an interpreter has loaded ---- */

bool foreign_check_running(struct job *job) {
    const struct rank *rank = &job->ranks[0];
    if (!may_be_foreign(job) || !rank->child) return false;
    char line[PATH_MAX + 128];
    snprintf(line, sizeof line, "/proc/%d/maps", rank->child);
    FILE *maps = fopen(line, "re");
    while (maps && !job->is_foreign && fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/'), *name = path ? strrchr(path, '/') + 1 : "";
        /* A program may load Open MPI with some other library, and never use it. */
        if (is_mpi_library(name) && !is_of_weft(path) && (rank->abi || !is_open_mpi(name)))
            refuse_library(job, rank, path);
    }
    if (maps) fclose(maps);
    return !job->is_foreign;
}

/* ---- Of a process that has ended, only the program's file is left ---- */

static FILE *open_program(const char *name) {
    char *folders = getenv("PATH") && !strchr(name, '/') ? text_format("%s", getenv("PATH")) : NULL;
    FILE *file = NULL;
    for (char *rest = folders; rest && !file;) {
        char *path = text_format("%s/%s", strsep(&rest, ":"), name);
        file = fopen(path, "re");
        free(path);
    }
    free(folders);
    return file ? file : fopen(name, "re");
}

/* The names of the libraries that a program needs are among its dynamic strings. */
static bool find_needed(FILE *file, char *name, size_t room) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (fread(&header, sizeof header, 1, file) != 1 || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (int i = 0; i < header.e_shnum; i++) {
        if (fseek(file, (long)(header.e_shoff + i * sizeof section), SEEK_SET) != 0 ||
            fread(&section, sizeof section, 1, file) != 1)
            return false;
        if (section.sh_type != SHT_STRTAB || !(section.sh_flags & SHF_ALLOC)) continue;
        fseek(file, (long)section.sh_offset, SEEK_SET);
        for (size_t left = section.sh_size, length = 0; left > 0 && !feof(file); left--) {
            char next = name[length] = (char)getc(file);
            length = next ? (size_t)min64((int64_t)length + 1, (int64_t)room - 1) : 0;
            if (!next && is_mpi_library(name)) return true;
        }
    }
    return false;
}

/* With this variable the loader lists the libraries that it finds, and does not run the program. */
static bool loads_weft(const struct options *options) {
    struct environment environment = environment_create(options, &options->programs[0]);
    environment_put(&environment, "LD_TRACE_LOADED_OBJECTS=1");
    char **words = options->programs[0].words, line[PATH_MAX + 128];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    bool runs = posix_spawnp(&child, words[0], &actions, NULL, words, environment.variables) == 0,
         found = false;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *list = allocated(fdopen(ends[0], "r"));
    while (fgets(line, sizeof line, list)) found |= strstr(line, "/libmpi.so.40") && is_of_weft(line);
    fclose(list);
    if (runs) waitpid(child, NULL, 0);
    return found;
}

void foreign_check_ended(struct job *job) {
    char library[64];
    FILE *file = may_be_foreign(job) ? open_program(job->ranks[0].program) : NULL;
    if (!file) return;
    /* Under --abi, the loader's module has seen to that one. */
    if (find_needed(file, library, sizeof library) &&
        !(is_open_mpi(library) && (job->ranks[0].abi || loads_weft(job->options))))
        refuse_library(job, &job->ranks[0], library);
    fclose(file);
}
