/* Loading libfabric without letting it change the process. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "transport/ofi/fabric.h"

/* The rules that this code follows, whatever the header's and the library's versions. */
#define RULES_VERSION FI_VERSION(1, 9)

struct fabric_calls libfabric;

static bool find(void *library, const char *name, const char *version, void *call) {
    void *symbol = dlvsym(library, name, version);
    memcpy(call, &symbol, sizeof symbol);
    return symbol;
}

/* It is never unloaded, since its providers leave threads and hooks behind. */
static const char *load(void) {
    static char problem[512];
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library && find(library, "fi_getinfo", INFO_SYMBOLS, &libfabric.getinfo) &&
        find(library, "fi_dupinfo", INFO_SYMBOLS, &libfabric.dupinfo) &&
        find(library, "fi_freeinfo", INFO_SYMBOLS, &libfabric.freeinfo) &&
        find(library, "fi_fabric", "FABRIC_1.1", &libfabric.fabric) &&
        find(library, "fi_strerror", "FABRIC_1.0", &libfabric.strerror) &&
        find(library, "fi_version", "FABRIC_1.0", &libfabric.version))
        return NULL;
    snprintf(problem, sizeof problem,
             "cannot load libfabric: %s; install version %d.%d or later (Debian's libfabric1), or add its "
             "folder to LD_LIBRARY_PATH",
             dlerror(), FI_MAJOR_VERSION, FI_MINOR_VERSION);
    return problem;
}

/* A provider that needs a mode which is not listed here, such as FI_MSG_PREFIX, does not offer itself. This
 * code makes no remote accesses of its own, so the modes about addresses and keys ask nothing of it. */
static const char *ask_for_offers(struct fi_info **offers) {
    struct fi_info *hints = libfabric.dupinfo(NULL);
    if (!hints) return "no memory is left to ask libfabric for its providers";
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    int result = libfabric.getinfo(RULES_VERSION, NULL, NULL, 0, hints, offers);
    libfabric.freeinfo(hints);
    if (result) *offers = NULL;
    return result && result != -FI_ENODATA ? libfabric.strerror(-result) : NULL;
}

/* Some providers' libraries take over the fatal signals as they load, and turn a crash into exit(1). */
const char *fabric_list_offers(struct fi_info **offers) {
    enum { STANDARD_SIGNALS = 32 };
    struct sigaction before[STANDARD_SIGNALS] = {0}, after;
    for (int number = 1; number < STANDARD_SIGNALS; number++) sigaction(number, NULL, &before[number]);
    /* One also calibrates a clock with a thousand short sleeps, each of which the usual slack lengthens. */
    int slack = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, 1L);
    const char *problem = load();
    prctl(PR_SET_TIMERSLACK, (long)max64(slack, 0));
    if (!problem) problem = ask_for_offers(offers);
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before[number].sa_handler)
            sigaction(number, &before[number], NULL);
    return problem;
}
