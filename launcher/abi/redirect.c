#include "launcher/abi/redirect.h"

#include <unistd.h>

#include "base/prefix.h"

/* With an audit module the loader sizes each thread's static storage before it has seen the libraries, so
 * those that need much of it, such as jemalloc, fit only if there is room to spare. */
#define SPARE_STORAGE_NAME "glibc.rtld.optional_static_tls"
#define SPARE_STORAGE SPARE_STORAGE_NAME "=16384"

static char *module_path(const char *abi) {
    char prefix[PATH_MAX];
    return text_format("%s/lib/weft/redirect-%s.so", installation_prefix(prefix), abi);
}

void redirect_check(const char *abi) {
    if (!abi) return;
    char *module = module_path(abi);
    bool is_missing = access(module, R_OK) != 0, has_colon = strchr(module, ':');
    if (is_missing)
        say("--abi %s needs %s, which is missing; build Weft with %s in WEFT_ABIS", abi, module, abi);
    else if (has_colon)
        say("--abi needs Weft in a folder without a colon in its name, not %s", module);
    if (is_missing || has_colon) _exit(STATUS_USAGE);
    free(module);
}

/* Appends `item` to a variable that is a list, unless the list mentions `mark`. */
static void list_extend(struct environment *environment, const char *name, const char *item,
                        const char *mark) {
    const char *given = environment_get(environment, name);
    if (!strstr(given, mark))
        environment_put(environment, text_format("%s=%s%s%s", name, given, *given ? ":" : "", item));
}

void redirect_environment(const char *abi, struct environment *environment) {
    if (!abi) return;
    char *module = module_path(abi);
    list_extend(environment, "LD_AUDIT", module, module);
    list_extend(environment, "GLIBC_TUNABLES", SPARE_STORAGE, SPARE_STORAGE_NAME);
    free(module);
}

void redirect_fail(const struct rank *rank, const char *library) {
    const char *abi = rank->abi, *cause;
    if (!library)
        cause = "it is linked statically, or a wrapper or set-user-ID program has dropped LD_AUDIT";
    else if (strcmp(abi, "openmpi") != 0 && strstr(library, ".so.40"))
        cause = "that is Open MPI, so use --abi openmpi";
    else if (strcmp(abi, "mpich") != 0 && strstr(library, ".so.12"))
        cause = "that library has MPICH's ABI, so use --abi mpich";
    else
        cause = "only libraries with the usual names of that ABI are replaced, and only if LD_AUDIT is kept";
    watch_fail(STATUS_FAILURE, "rank %d (%s) uses another MPI library%s in spite of --abi %s\n  %s",
               rank->number, rank->program, library ? text_format(" (%s)", library) : "", abi, cause);
}
