/* Opening the best driver, and the form of addresses. */
#include <netdb.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "object/object.h"
#include "transport/net/nearest.h"
#include "transport/net/state.h"

/* An address ends with a mark, since one provider would misread another's. */
typedef uint32_t address_mark;

/* On Slingshot only processes with the same virtual network can talk, and cxi takes the first that is listed.
 */
static address_mark mark_of(const struct fi_info *offer) {
    const char *provider = offer->fabric_attr->prov_name;
    const char *networks = strcmp(provider, "cxi") == 0 ? getenv("SLINGSHOT_VNIS") : NULL;
    return (address_mark)(text_hash(provider) + offer->addr_format +
                          (networks ? strtoul(networks, NULL, 10) : 0));
}

static int open_offer(struct fi_info *offer) {
    net.driver = offer_is_builtin(offer) ? &tcp_driver : &ofi_driver;
    net.traits = (struct driver_traits){.wait_fd = -1, .timer_fd = -1};
    net.has_text_addresses = offer->addr_format == FI_ADDR_STR;
    *net.description = '\0';
    offer_describe(offer, net.description, sizeof net.description);
    uint32_t format = offer->addr_format;
    bool is_ip = format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;
    if (!is_ip || getnameinfo(offer->src_addr, (socklen_t)offer->src_addrlen, net.ip, sizeof net.ip, NULL, 0,
                              NI_NUMERICHOST) != 0)
        *net.ip = '\0';
    LOG(LOG_NET, "provider %s: chosen", net.description);

    address_mark mark = mark_of(offer);
    TRY(net.driver->open(offer, &net.traits, net.address, sizeof net.address - sizeof mark));
    memcpy(net.address + net.traits.address_bytes, &mark, sizeof mark);
    memcpy(net.card.address, net.address, sizeof net.card.address);
    net.card.address_bytes = (uint32_t)(net.traits.address_bytes + sizeof mark);
    return MPI_SUCCESS;
}

/* An interface that has been asked for is not exchanged for a nearer one. */
static struct fi_info *choose(struct fi_info *offers, const struct offer_wishes *wishes, char *problem,
                              size_t room) {
    struct fi_info *best = offer_choose(offers, wishes, problem, room);
    struct cpu_mask cpus;
    if (!best || *wishes->interfaces) return best;
    cpu_mask_of_thread(&cpus);
    return offer_nearest(offers, best, PCI_FOLDER, &cpus, boot.node.control->adapter_turns);
}

/* Hosts that are alike fail alike, and so agree on the next offer. Where they do not, the mark in their
 * addresses ends the job, and this warning tells why. The first failure is the one that matters. Weft's TCP
 * is the last resort, since it would only fail again, or take an interface that leads elsewhere. */
static int open_another(struct fi_info *offers, struct fi_info *failed, const struct offer_wishes *wishes,
                        int error) {
    char cause[KIB], unused[KIB];
    text_copy(cause, sizeof cause, error_detail(error));
    for (struct fi_info *offer = failed;;) {
        offer->mode |= OFFER_HAS_FAILED;
        if (offer_is_builtin(offer) || !(offer = choose(offers, wishes, unused, sizeof unused)))
            return fail(error, "%s", cause);
        net.driver->stop();
        net.driver->close();
        if (open_offer(offer)) continue;
        fprintf(stderr, "weft: warning: rank %d uses %s, since %s\n", boot.rank, net.description, cause);
        return MPI_SUCCESS;
    }
}

static int open_best(const struct offer_wishes *wishes, bool with_libfabric) {
    struct offers offers;
    char problem[KIB];
    offers_list(&offers, with_libfabric);
    struct fi_info *best = choose(offers.first, wishes, problem, sizeof problem);
    if (best && offers.libfabric_problem && boot.place == 0)
        say("warning: host %s uses TCP: %s", net.card.host, offers.libfabric_problem);
    int error = best ? open_offer(best)
                     : fail(MPI_ERR_OTHER, "on host %s: %s", net.card.host,
                            offers.libfabric_problem ? offers.libfabric_problem : problem);
    if (error && best) error = open_another(offers.first, best, wishes, error);
    offers_free(&offers);
    return error;
}

/* Before Linux 5.12, a write after fork() moves the parent to a copy of a registered page, and the adapter
 * goes on using the old one. RDMAV_FORK_SAFE keeps such pages out of the child instead. */
static bool does_fork_move_pages(void) {
    struct utsname system;
    return uname(&system) != 0 || strverscmp(system.release, "5.12") < 0;
}

/* Slurm lists the virtual network of the step, and then any that all of the job's steps share. cxi takes the
 * first. Weft's mpiexec starts a step for each node, so it needs the second. */
static const char *network_of_job(void) {
    const char *networks = getenv("SLINGSHOT_VNIS"), *comma = networks ? strchr(networks, ',') : NULL;
    return comma ? comma + 1 : NULL;
}

/* libfabric reads some choices only from the environment. They are undone again, since a job that this one
 * starts makes its own. The C library never frees a variable's value. */
int adapter_open(void) {
    enum { FEWEST_PEERS = 64 }; /* leaves a small job room to connect to others */
    struct offer_wishes wishes = {setting_text(SETTING_PROVIDER), setting_text(SETTING_INTERFACE),
                                  net.card.host};
    if (!offers_need_libfabric(&wishes)) return open_best(&wishes, false);
    char peers[16];
    snprintf(peers, sizeof peers, "%d", (int)max64(shape_processes(&boot.map->shape), FEWEST_PEERS));
    struct {
        const char *name, *value, *before;
        bool overrides;
    } choices[] = {
        /* Queues are sized by it. 1,024 is too many for some adapters, and too few for large jobs. */
        {"FI_UNIVERSE_SIZE", .value = peers},
        /* libfabric's cache of registrations misses some changes of the memory map, and moves stale data. */
        {"FI_MR_CACHE_MONITOR", .value = "disabled"},
        {"RDMAV_FORK_SAFE", .value = does_fork_move_pages() ? "1" : NULL},
        {"SLINGSHOT_VNIS", .value = network_of_job(), .overrides = true}};
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < LENGTH(choices); i++) {
        choices[i].before = getenv(choices[i].name);
        if (choices[i].value && setenv(choices[i].name, choices[i].value, choices[i].overrides) != 0)
            error = fail_no_memory("the environment");
    }
    if (!error) error = open_best(&wishes, true);
    for (size_t i = 0; i < LENGTH(choices); i++) {
        if (choices[i].value && !choices[i].before) unsetenv(choices[i].name);
        if (choices[i].value && choices[i].overrides) setenv(choices[i].name, choices[i].before, true);
    }
    return error;
}

size_t adapter_read_address(const char *address, size_t bytes) {
    if (bytes <= sizeof(address_mark) || bytes > NET_LONG_ADDRESS_ROOM) return 0;
    size_t length = bytes - sizeof(address_mark), own_length = net.traits.address_bytes;
    bool is_alike = memcmp(address + length, net.address + own_length, sizeof(address_mark)) == 0 &&
                    (net.has_text_addresses || length == own_length);
    return is_alike ? length : 0;
}

bool net_own_host(char host[NODE_NAME_ROOM]) {
    text_copy(host, NODE_NAME_ROOM, net.ip);
    if (!*net.ip && gethostname(host, NODE_NAME_ROOM) != 0) *host = '\0';
    return *net.ip;
}
