/* libfabric's objects: opening and closing them, addresses, and registered memory. */
#include <dirent.h>
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <sys/socket.h>

#include "base/settings.h"
#include "base/text.h"
#include "object/object.h"
#include "transport/net/state.h"

static struct adapter *const own = &net.adapter;

/* An address ends with a mark, since one provider would misread another's. */
typedef uint32_t address_mark;

static int choose_offer(void) {
    struct fi_info *offers;
    const char *complaint = fabric_list_offers(&offers);
    if (complaint) return fail(MPI_ERR_OTHER, "on host %s: %s", net.card.host, complaint);
    char problem[1024];
    struct fabric_wishes wishes = {setting_text(SETTING_PROVIDER), setting_text(SETTING_INTERFACE),
                                   net.card.host};
    struct fi_info *best = fabric_choose(offers, &wishes, problem, sizeof problem);
    if (best) own->offer = libfabric.dupinfo(best);
    libfabric.freeinfo(offers);
    if (!best) return fail(MPI_ERR_OTHER, "on host %s: %s", net.card.host, problem);
    return own->offer ? MPI_SUCCESS : fail_no_memory("the network's description");
}

static int check(const char *step, int result) {
    if (result == 0) return MPI_SUCCESS;
    char offer[256] = "";
    fabric_describe(own->offer, offer, sizeof offer);
    return fail(MPI_ERR_OTHER,
                "on host %s: libfabric's provider %s cannot %s: %s; choose another with WEFT_PROVIDER or "
                "WEFT_INTERFACE",
                net.card.host, offer, step, libfabric.strerror(-result));
}

static int open_completions(void) {
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(own->domain, &attributes, &own->completions, NULL) == 0) {
        if (fi_control(&own->completions->fid, FI_GETWAIT, &own->wait_fd) != 0) own->wait_fd = -1;
        return 0;
    }
    attributes = (struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
    return fi_cq_open(own->domain, &attributes, &own->completions, NULL);
}

static int read_own_address(void) {
    address_mark mark = (address_mark)text_hash(own->offer->fabric_attr->prov_name) + own->offer->addr_format;
    size_t bytes = sizeof net.card.address - sizeof mark;
    TRY(fi_getname(&own->port->fid, net.card.address, &bytes));
    memcpy(net.card.address + bytes, &mark, sizeof mark);
    net.card.address_bytes = (uint32_t)(sizeof mark + bytes);
    return 0;
}

/* The TCP providers read a request to connect from a socket that blocks, so a stranger who sends only its
 * first half would stop the endpoint. Such sockets inherit a time limit from the one that listens. */
static void limit_waits_for_strangers(void) {
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct sockaddr_storage name;
        socklen_t bytes = sizeof name;
        if (getsockname(fd, (struct sockaddr *)&name, &bytes) == 0 &&
            bytes + sizeof(address_mark) == net.card.address_bytes &&
            memcmp(&name, net.card.address, bytes) == 0)
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 10000},
                       sizeof(struct timeval));
    }
    if (descriptors) closedir(descriptors);
}

static int64_t at_most(size_t limit, int64_t most) { return limit < (size_t)most ? (int64_t)limit : most; }

/* Providers say "no limit" with SIZE_MAX. A queue of size 0 is one whose size is not stated. */
static void read_limits(const struct fi_info *offer) {
    enum { UNSTATED_SLOTS = 64, MOST_SLOTS = 1 << 20 };
    size_t slots = offer->rx_attr->size;
    own->receive_slots = slots ? (int)at_most(slots, MOST_SLOTS) : UNSTATED_SLOTS;
    own->max_message = at_most(offer->ep_attr->max_msg_size, INT32_MAX);
    own->max_inject = at_most(offer->tx_attr->inject_size, own->max_message);
}

static int open_objects(void) {
    TRY(choose_offer());
    struct fi_info *offer = own->offer;
    read_limits(offer);
    LOG(LOG_NET, "provider %s on %s: chosen; injects %" PRId64 " bytes, has %d receive slots",
        offer->fabric_attr->prov_name, offer->domain_attr->name, own->max_inject, own->receive_slots);
    /* When two peers connect at once, this provider may drop the connection that has won, with its data. From
     * libfabric 1.18 on it is called "tcp". */
    const char *provider = offer->fabric_attr->prov_name;
    own->needs_handshake = (strcmp(provider, "net") == 0 || strcmp(provider, "tcp") == 0) &&
                           own->max_inject >= (int64_t)sizeof(struct wire_header);
    /* rxm frees a connection and then reads its last completions. If a frame has just arrived, it posts a new
     * receive on the freed verbs endpoint. No process can rule out such a late frame. */
    own->must_stay_open = strcmp(provider, "verbs;ofi_rxm") == 0;
    own->is_tcp = text_starts_with(provider, "tcp") || text_starts_with(provider, "net");
    TRY(check("send frames", own->max_message < WIRE_CELL_FRAME + KIB ? -FI_EMSGSIZE : 0));
    TRY(check("open its fabric", libfabric.fabric(offer->fabric_attr, &own->fabric, NULL)));
    TRY(check("open its domain", fi_domain(own->fabric, offer, &own->domain, NULL)));
    struct fi_av_attr table = {.type = offer->domain_attr->av_type};
    TRY(check("make a table of addresses", fi_av_open(own->domain, &table, &own->addresses, NULL)));
    TRY(check("make a completion queue", open_completions()));
    TRY(check("make an endpoint", fi_endpoint(own->domain, offer, &own->port, NULL)));
    TRY(check("bind its addresses", fi_ep_bind(own->port, &own->addresses->fid, 0)));
    TRY(check("bind its queue", fi_ep_bind(own->port, &own->completions->fid, FI_TRANSMIT | FI_RECV)));
    TRY(check("listen", fi_enable(own->port)));
    TRY(check("give its address", read_own_address()));
    limit_waits_for_strangers();
    return MPI_SUCCESS;
}

/* Providers size their queues for FI_UNIVERSE_SIZE peers. Its default of 1,024 is too many for some adapters
 * and too few for large jobs. The variable is removed again, since a job that this one starts has its own
 * size. */
int adapter_open(void) {
    enum { FEWEST_PEERS = 64 }; /* leaves a small job room to connect to others */
    static const char name[] = "FI_UNIVERSE_SIZE";
    char peers[16];
    snprintf(peers, sizeof peers, "%d", (int)max64(shape_processes(&boot.map->shape), FEWEST_PEERS));
    bool is_ours = !getenv(name) && setenv(name, peers, false) == 0;
    *own = (struct adapter){.wait_fd = -1};
    int error = open_objects();
    if (is_ours) unsetenv(name);
    return error;
}

void adapter_stop(void) {
    if (own->port) fi_close(&own->port->fid);
    own->port = NULL;
}

void adapter_close(void) {
    if (own->completions) fi_close(&own->completions->fid);
    if (own->addresses) fi_close(&own->addresses->fid);
    if (own->domain) fi_close(&own->domain->fid);
    if (own->fabric) fi_close(&own->fabric->fid);
    if (own->offer) libfabric.freeinfo(own->offer);
    *own = (struct adapter){.wait_fd = -1};
}

bool adapter_understands(const char *address, size_t bytes) {
    bool is_text = own->offer->addr_format == FI_ADDR_STR;
    if (bytes <= sizeof(address_mark) || bytes > NET_ADDRESS_ROOM) return false;
    size_t length = bytes - sizeof(address_mark), own_length = net.card.address_bytes - sizeof(address_mark);
    return memcmp(address + length, net.card.address + own_length, sizeof(address_mark)) == 0 &&
           (is_text || length == own_length);
}

int adapter_add_address(const char *address, size_t bytes, fi_addr_t *added) {
    _Alignas(uint64_t) char name[NET_ADDRESS_ROOM] = "";
    memcpy(name, address, bytes - sizeof(address_mark));
    int count = fi_av_insert(own->addresses, name, 1, added, 0, NULL);
    return count == 1 ? 0 : count < 0 ? count : -FI_EADDRNOTAVAIL;
}

/* The key is ignored under FI_MR_PROV_KEY. Otherwise it must fit the provider's key size and not be in use.
 */
static int register_region(void *memory, size_t bytes, uint64_t access, struct fid_mr **region) {
    size_t key_bytes = own->offer->domain_attr->mr_key_size;
    uint64_t mask = key_bytes && key_bytes < sizeof mask ? (UINT64_C(1) << 8 * key_bytes) - 1 : UINT64_MAX;
    int result = -FI_ENOKEY;
    for (int tries = 0; result == -FI_ENOKEY && tries <= UINT16_MAX; tries++)
        result = fi_mr_reg(own->domain, memory, bytes, access, 0, own->next_key++ & mask, 0, region, NULL);
    return result;
}

int adapter_register(struct operation *operation, void *memory, size_t bytes, uint64_t access) {
    int mode = own->offer->domain_attr->mr_mode;
    struct fid_mr *region;
    operation->region = NULL;
    if (!(mode & FI_MR_LOCAL)) return 0;
    TRY(register_region(memory, bytes, access, &region));
    operation->region = region;
    if (!(mode & FI_MR_ENDPOINT)) return 0;
    int result = fi_mr_bind(region, &own->port->fid, 0);
    if (!result) result = fi_mr_enable(region);
    if (result) adapter_unregister(operation);
    return result;
}

void adapter_unregister(struct operation *operation) {
    if (operation->region) fi_close(&operation->region->fid);
    operation->region = NULL;
}
