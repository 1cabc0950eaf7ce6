/* Loading libfabric without letting it change the process. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "transport/ofi/fabric.h"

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

/* The rules that this code follows. Those of 1.18 change no structure, but without them EFA does not use the
 * RDMA read of its older devices. */
static uint32_t rules_version(void) {
    return libfabric.version() >= FI_VERSION(1, 18) ? FI_VERSION(1, 18) : FI_VERSION(1, 9);
}

/* A provider that needs a mode which is not listed here, such as FI_MSG_PREFIX, does not offer itself. */
static struct fi_info *make_hints(void) {
    struct fi_info *hints = libfabric.dupinfo(NULL);
    if (!hints) return NULL;
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    return hints;
}

static const char *ask_for_offers(struct fi_info **offers) {
    struct fi_info *hints = make_hints();
    if (!hints) return "no memory is left to ask libfabric for its providers";
    int result = libfabric.getinfo(rules_version(), NULL, NULL, 0, hints, offers);
    libfabric.freeinfo(hints);
    if (result) *offers = NULL;
    return result && result != -FI_ENODATA ? libfabric.strerror(-result) : NULL;
}

static bool is_same_port(const struct fi_info *one, const struct fi_info *other) {
    return strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) == 0 &&
           strcmp(one->domain_attr->name, other->domain_attr->name) == 0 &&
           one->ep_attr->protocol == other->ep_attr->protocol && one->addr_format == other->addr_format &&
           one->src_addrlen == other->src_addrlen &&
           (!one->src_addrlen || memcmp(one->src_addr, other->src_addr, one->src_addrlen) == 0);
}

struct fi_info *fabric_ask_again(const struct fi_info *offer, bool with_rma, int modes_withheld) {
    struct fi_info *hints = make_hints(), *offers = NULL, *found = NULL;
    if (!hints) return NULL;
    hints->fabric_attr->prov_name = strdup(offer->fabric_attr->prov_name);
    hints->domain_attr->mr_mode &= ~modes_withheld;
    if (with_rma) hints->caps |= FI_RMA;
    if (with_rma) hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    if (libfabric.getinfo(rules_version(), NULL, NULL, 0, hints, &offers) != 0) offers = NULL;
    for (const struct fi_info *other = offers; other && !found; other = other->next)
        if (is_same_port(offer, other)) found = libfabric.dupinfo(other);
    /* Only writes need it, and they ask for it one by one. */
    if (found) found->tx_attr->op_flags &= ~FI_DELIVERY_COMPLETE;
    if (offers) libfabric.freeinfo(offers);
    libfabric.freeinfo(hints);
    return found;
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
