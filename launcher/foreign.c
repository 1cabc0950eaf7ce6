/* Notices a program that was built for another MPI. Its library finds no launcher that it knows, so each
 * process takes itself for a whole job, and the mistake would show only in the results. */
#include <elf.h>
#include <limits.h>
#include <stdio.h>

#include "base/text.h"
#include "launcher.h"
#include "redirect.h"

/* Version 12 is MPICH's, whose ranks find each other through pmi.c, as do those of its libmpi_abi. */
static bool is_mpi_library(const char *name) {
    return text_starts_with(name, "libmpi.so.") && !strstr(name, ".so.12");
}

static void warn(struct job *job, const struct rank *rank, const char *library) {
    job->is_foreign = true;
    if (job->options->abi) {
        redirect_fail(rank, library);
        return;
    }
    char *text = text_format("warning: %s uses another MPI library (%s), so its %d processes run as separate "
                             "one-rank jobs\n  rebuild it with Weft's mpicc, or start it with that library's "
                             "own mpiexec",
                             rank->program, library, job->options->ranks);
    /* Every node sees the same. */
    if (job_map(job->control)->node == 0) superior->report(REPORT_REMARK, 0, 0, text);
    free(text);
}

static bool is_doubtful(const struct job *job) {
    for (int i = 0; i < job->size; i++)
        if (job->control->ranks[i].state != RANK_NOT_STARTED) return false;
    return (job->options->ranks > 1 || job->options->abi) && !job->is_foreign;
}

/* ---- A running process shows its libraries, even one that an interpreter has loaded ---- */

bool foreign_check_running(struct job *job) {
    const struct rank *rank = &job->ranks[0];
    if (!is_doubtful(job) || !rank->child) return false;
    char line[PATH_MAX + 128];
    snprintf(line, sizeof line, "/proc/%d/maps", rank->child);
    FILE *maps = fopen(line, "re");
    while (maps && !job->is_foreign && fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/'), *name = path ? strrchr(path, '/') + 1 : "";
        if (is_mpi_library(name)) warn(job, rank, path);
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

void foreign_check_ended(struct job *job) {
    char library[64];
    FILE *file = is_doubtful(job) ? open_program(job->ranks[0].program) : NULL;
    if (!file) return;
    if (find_needed(file, library, sizeof library)) warn(job, &job->ranks[0], library);
    fclose(file);
}
