/* A rank's children inherit the variables by which a launcher has named it, and must not use them.
 *
 * So a rank leaves a fingerprint of those variables in its environment. A launcher that it starts in turn
 * changes them, and the fingerprint then no longer matches. A child may also get a copy of the environment
 * from before MPI_Init, as Python's os.environ is; it then finds the rank among its ancestors. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "boot/parts.h"

#define FINGERPRINT_VARIABLE "WEFT_JOB_TAKEN"

/* Of one NAME=VALUE. Those of an environment are added, so their order does not matter. */
static uint64_t fingerprint_of(const char *assignment) {
    static const char *const starts[] = {"PMI_FD=",
                                         "PMI_PORT=",
                                         "PMI_ID=",
                                         "PMI_RANK=",
                                         "PMI_SIZE=",
                                         "PMIX_NAMESPACE=",
                                         "PMIX_RANK=",
                                         "SLURM_JOB_ID=",
                                         "SLURM_STEP_ID=",
                                         "SLURM_PROCID=",
                                         "OMPI_COMM_WORLD_RANK="};
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (*assignment == *starts[i] && text_starts_with(assignment, starts[i]))
            return text_hash(assignment);
    return 0;
}

static uint64_t own_fingerprint(void) {
    uint64_t sum = 0;
    for (char **assignment = environ; assignment && *assignment; assignment++)
        sum += fingerprint_of(*assignment);
    return sum;
}

void fingerprint_mark_taken(void) {
    /* Without these, a child that uses another MPI library runs alone too. */
    unsetenv(JOB_VARIABLE);
    unsetenv(JOB_PMI_VARIABLE);
    unsetenv("PMI_PORT");
    unsetenv(JOB_OPEN_MPI_VARIABLE);
    unsetenv(JOB_OPEN_MPI_VARIABLE "_file");
    char text[24];
    snprintf(text, sizeof text, "%" PRIx64, own_fingerprint());
    setenv(FINGERPRINT_VARIABLE, text, true);
}

/* ---- Ancestors ---- */

/* Adds up `measure` over the parts of one of a process's files. 0 if that cannot be read. */
static uint64_t sum_over(int process, const char *name, char separator, uint64_t (*measure)(const char *)) {
    char path[64], *part = NULL;
    snprintf(path, sizeof path, "/proc/%d/%s", process, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    uint64_t sum = 0;
    for (size_t room = 0; getdelim(&part, &room, separator, file) > 0;) sum += measure(part);
    free(part);
    fclose(file);
    return sum;
}

static uint64_t parent_in(const char *line) {
    return text_starts_with(line, "PPid:") ? strtoul(line + strlen("PPid:"), NULL, 10) : 0;
}

static uint64_t is_job_memory(const char *line) { return strstr(line, "/memfd:" JOB_FILE_NAME " ") != NULL; }

static uint64_t is_job_variable(const char *assignment) {
    return text_starts_with(assignment, JOB_VARIABLE "=");
}

bool fingerprint_has_job_variable(int process) { return sum_over(process, "environ", '\0', is_job_variable); }

/* Goes up through the ancestors started with the same variables, and returns the first other one. */
static int skip_ancestors_alike(uint64_t fingerprint, bool *has_passed_rank) {
    int process = getppid();
    for (int i = 0; i < MOST_GENERATIONS && process > 0; i++) {
        if (sum_over(process, "environ", '\0', fingerprint_of) != fingerprint) return process;
        *has_passed_rank |= sum_over(process, "maps", '\n', is_job_memory) > 0;
        process = (int)sum_over(process, "status", '\n', parent_in);
    }
    return 0;
}

bool fingerprint_is_inherited(void) {
    const char *taken = getenv(FINGERPRINT_VARIABLE);
    uint64_t fingerprint = own_fingerprint();
    if (taken && strtoull(taken, NULL, 16) == fingerprint) return true;
    /* A wrapper under Weft's launcher has taken WEFT_JOB away, to run a program alone. */
    if (!taken && getenv(JOB_PLACE_VARIABLE)) return true;
    bool has_passed_rank = false;
    if (fingerprint) skip_ancestors_alike(fingerprint, &has_passed_rank);
    return has_passed_rank;
}

int fingerprint_find_launcher(void) {
    bool unused = false;
    int process = skip_ancestors_alike(own_fingerprint(), &unused);
    return process > 1 ? process : 0;
}
