/* Opening the best driver, and the form of addresses. */
#include <netdb.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "object/object.h"
#include "transport/net/state.h"

/* An address ends with a mark, since one provider would misread another's. */
typedef uint32_t address_mark;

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

    address_mark mark = (address_mark)text_hash(offer->fabric_attr->prov_name) + format;
    TRY(net.driver->open(offer, &net.traits, net.card.address, sizeof net.card.address - sizeof mark));
    memcpy(net.card.address + net.traits.address_bytes, &mark, sizeof mark);
    net.card.address_bytes = (uint32_t)(net.traits.address_bytes + sizeof mark);
    return MPI_SUCCESS;
}

static int open_best(const struct offer_wishes *wishes) {
    struct offers offers;
    char problem[KIB];
    offers_list(&offers, offers_need_libfabric(wishes));
    struct fi_info *best = offer_choose(offers.first, wishes, problem, sizeof problem);
    if (offers.libfabric_problem) LOG(LOG_NET, "%s", offers.libfabric_problem);
    int error = best ? open_offer(best)
                     : fail(MPI_ERR_OTHER, "on host %s: %s", net.card.host,
                            offers.libfabric_problem ? offers.libfabric_problem : problem);
    offers_free(&offers);
    return error;
}

/* libfabric's providers size their queues for FI_UNIVERSE_SIZE peers. Its default of 1,024 is too many for
 * some adapters and too few for large jobs. The variable is removed again, since a job that this one starts
 * has its own size. */
int adapter_open(void) {
    enum { FEWEST_PEERS = 64 }; /* leaves a small job room to connect to others */
    static const char name[] = "FI_UNIVERSE_SIZE";
    struct offer_wishes wishes = {setting_text(SETTING_PROVIDER), setting_text(SETTING_INTERFACE),
                                  net.card.host};
    char peers[16];
    snprintf(peers, sizeof peers, "%d", (int)max64(shape_processes(&boot.map->shape), FEWEST_PEERS));
    bool is_ours = offers_need_libfabric(&wishes) && !getenv(name) && setenv(name, peers, false) == 0;
    int error = open_best(&wishes);
    if (is_ours) unsetenv(name);
    return error;
}

size_t adapter_read_address(const char *address, size_t bytes) {
    if (bytes <= sizeof(address_mark) || bytes > NET_ADDRESS_ROOM) return 0;
    size_t length = bytes - sizeof(address_mark), own_length = net.traits.address_bytes;
    bool is_alike = memcmp(address + length, net.card.address + own_length, sizeof(address_mark)) == 0 &&
                    (net.has_text_addresses || length == own_length);
    return is_alike ? length : 0;
}

bool net_own_host(char host[NODE_NAME_ROOM]) {
    text_copy(host, NODE_NAME_ROOM, net.ip);
    if (!*net.ip && gethostname(host, NODE_NAME_ROOM) != 0) *host = '\0';
    return *net.ip;
}
