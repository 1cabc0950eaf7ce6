/* Which launcher has started this process. Launchers nest, as when Hydra starts its helpers with srun, and
 * the environment then shows both. The innermost one is wanted. */
#include <sys/stat.h>

#include "base/settings.h"
#include "base/text.h"
#include "boot/external.h"

/* In the order of WEFT_LAUNCHER's words. */
enum { LAUNCHER_AUTO, LAUNCHER_PMI, LAUNCHER_PMIX, LAUNCHER_NONE };

#define TO_RUN_ALONE "\n  to run each process as a job of its own instead, set WEFT_LAUNCHER=none"

static int number_in(const char *variable) { return text_number(getenv(variable)); }

int detect_pmi_socket(void) {
    struct stat about;
    int fd = number_in(JOB_PMI_VARIABLE);
    return fd >= 0 && fstat(fd, &about) == 0 && S_ISSOCK(about.st_mode) ? fd : -1;
}

static bool has_pmi_port(void) { return getenv("PMI_PORT") && getenv("PMI_ID"); }

static const char *refuse_closed_socket(void) {
    return complain(
        "this is one of %d processes that a launcher has started, but its socket (PMI_FD=%.20s) is not open\n"
        "  a wrapper may have closed it: keep it open (close_fds=False in Python), or give Hydra's mpiexec "
        "-pmi-port" TO_RUN_ALONE,
        number_in("PMI_SIZE"), getenv(JOB_PMI_VARIABLE));
}

static const char *refuse_if_several(const char *variable, const char *starter, const char *remedy) {
    if (number_in(variable) <= 1) return NULL;
    return complain("%s has started this program as %d processes (%s), but offers them neither PMI-1 nor "
                    "PMIx to find each other\n  %s" TO_RUN_ALONE,
                    starter, number_in(variable), variable, remedy);
}

/* A job of one process needs nothing from its launcher, and so does not depend on reaching it. */
static const char *unless_alone(const struct pmi_protocol *found, const char *size_variable,
                                const struct pmi_protocol **protocol) {
    if (number_in(size_variable) != 1) *protocol = found;
    return NULL;
}

/* Weft's launcher sets Open MPI's variables too, for scripts, and a launcher further in passes them on. */
static const char *open_mpi_size_variable(void) {
    static const char name[] = "OMPI_COMM_WORLD_SIZE";
    return getenv(name) && number_in(name) != number_in(JOB_SIZE_VARIABLE) ? name : "";
}

bool detect_has_no_variables(void) {
    return setting_number(SETTING_LAUNCHER) != LAUNCHER_NONE && !getenv(JOB_PLACE_VARIABLE) &&
           !getenv("PMI_SIZE") && !getenv("PMIX_NAMESPACE");
}

static const char *detect_innermost(const struct pmi_protocol **protocol) {
    static const char slurm_prefix[] = "slurm.pmix.", other_remedy[] = "start it with Weft's mpiexec";
    const char *namespace = getenv("PMIX_NAMESPACE");
    bool is_slurms = namespace && text_starts_with(namespace, slurm_prefix);
    /* Open MPI's launchers pass on no descriptors, so a socket that is open is from further in. */
    if (detect_pmi_socket() >= 0) return unless_alone(&pmi1_protocol, "PMI_SIZE", protocol);
    if (has_pmi_port()) {
        *protocol = &pmi1_protocol;
        return NULL;
    }
    if (namespace && !is_slurms) return unless_alone(&pmix_protocol, open_mpi_size_variable(), protocol);
    if (getenv(JOB_PMI_VARIABLE) && getenv("PMI_SIZE"))
        return number_in("PMI_SIZE") > 1 ? refuse_closed_socket() : NULL;
    if (*open_mpi_size_variable())
        return refuse_if_several("OMPI_COMM_WORLD_SIZE", "Open MPI's launcher", other_remedy);
    if (is_slurms) return unless_alone(&pmix_protocol, "SLURM_STEP_NUM_TASKS", protocol);
    if (getenv("PMI_SIZE")) return refuse_if_several("PMI_SIZE", "a launcher", other_remedy);
    /* A batch script and salloc's shell have SLURM_NTASKS, but are no step of several tasks. */
    return refuse_if_several("SLURM_STEP_NUM_TASKS", "srun", "use srun --mpi=pmi2 or srun --mpi=pmix");
}

const char *detect_protocol(const struct pmi_protocol **protocol) {
    int64_t choice = setting_number(SETTING_LAUNCHER);
    if (choice == LAUNCHER_NONE || fingerprint_is_inherited()) return NULL;
    if (choice == LAUNCHER_AUTO) return detect_innermost(protocol);
    if (choice == LAUNCHER_PMI && detect_pmi_socket() < 0 && !has_pmi_port())
        return "WEFT_LAUNCHER is pmi, but neither PMI_FD nor PMI_PORT leads to a launcher";
    if (choice == LAUNCHER_PMIX && !getenv("PMIX_NAMESPACE"))
        return "WEFT_LAUNCHER is pmix, but no launcher has set PMIX_NAMESPACE";
    *protocol = choice == LAUNCHER_PMI ? &pmi1_protocol : &pmix_protocol;
    return NULL;
}
