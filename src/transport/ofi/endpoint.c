/* libfabric's objects: opening and closing them, and addresses. */
#include <dirent.h>
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "object/object.h"
#include "transport/ofi/ofi.h"

struct ofi ofi;

static int check(const char *step, int result) {
    if (result == 0) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "on host %s: libfabric's provider %s cannot %s: %s; choose another with WEFT_PROVIDER or "
                "WEFT_INTERFACE",
                net.card.host, net.description, step, libfabric.strerror(-result));
}

/* The descriptor is watched for changes, not for its state: that of the net provider stays readable for good
 * after the first completion, whatever fi_trywait says. */
static void watch_completions(void) {
    int fd;
    if (fi_control(&ofi.completions->fid, FI_GETWAIT, &fd) != 0) return;
    int changes = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(changes, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0)
        ofi.changes = changes;
    else if (changes >= 0)
        close(changes);
}

/* psm2 and psm3 give a descriptor, but signal it only from within their own calls. */
static int open_completions(void) {
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (!text_starts_with(ofi.offer->fabric_attr->prov_name, "psm") &&
        fi_cq_open(ofi.domain, &attributes, &ofi.completions, NULL) == 0) {
        watch_completions();
        return 0;
    }
    attributes = (struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
    return fi_cq_open(ofi.domain, &attributes, &ofi.completions, NULL);
}

/* The TCP providers read a request to connect from a socket that blocks, so a stranger who sends only its
 * first half would stop the endpoint. Such sockets inherit a time limit from the one that listens. */
static void limit_waits_for_strangers(const char *address, size_t address_bytes) {
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct sockaddr_storage name;
        socklen_t bytes = sizeof name;
        if (getsockname(fd, (struct sockaddr *)&name, &bytes) == 0 && bytes == address_bytes &&
            memcmp(&name, address, bytes) == 0)
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 10000},
                       sizeof(struct timeval));
    }
    if (descriptors) closedir(descriptors);
}

static int64_t at_most(size_t limit, int64_t most) { return limit < (size_t)most ? (int64_t)limit : most; }

/* Providers say "no limit" with SIZE_MAX. A queue of size 0 is one whose size is not stated. */
static void read_limits(const struct fi_info *offer) {
    enum { UNSTATED_SLOTS = 64, MOST_SLOTS = 1 << 20, POSTED_RECEIVES = 16 };
    size_t slots = offer->rx_attr->size;
    ofi.receive_slots = slots ? (int)at_most(slots, MOST_SLOTS) : UNSTATED_SLOTS;
    ofi.receives_wanted = (int)min64(POSTED_RECEIVES, max64(1, ofi.receive_slots / 2));
    ofi.max_message = at_most(offer->ep_attr->max_msg_size, INT32_MAX);
    ofi.max_inject = at_most(offer->tx_attr->inject_size, ofi.max_message);
    LOG(LOG_NET, "the provider injects %" PRId64 " bytes, and has %d receive slots", ofi.max_inject,
        ofi.receive_slots);
}

/* Frames may take half of the receive queue, and one slot is kept for an eager payload. With short tags, a
 * tag would come round again while it is still in use; and for eager payloads both ends draw tags, so there
 * must be too many for two to meet. */
static void tell_limits(const struct fi_info *offer, struct driver_traits *traits) {
    enum { FEWEST_TAG_BITS = 32, FEWEST_EAGER_TAG_BITS = 48, MOST_EAGER = 4 };
    uint64_t format = offer->ep_attr->mem_tag_format;
    /* A provider that injects much has buffers of that size, and a slower protocol for whatever is longer. */
    traits->longest_frame = ofi.max_inject >= 8 * KIB ? ofi.max_inject : ofi.max_message;
    traits->longest_part = ofi.max_message;
    traits->tag_mask = format ? UINT64_MAX >> __builtin_clzll(format) : UINT64_MAX;
    traits->most_tagged = traits->tag_mask >> (FEWEST_TAG_BITS - 1) ? (ofi.receive_slots - 1) / 2 : 0;
    /* While others are under way, a round trip costs nothing, and spares the provider from holding data that
     * it cannot place yet. */
    traits->most_eager_tagged =
        traits->tag_mask >> (FEWEST_EAGER_TAG_BITS - 1) ? (int)min64(MOST_EAGER, traits->most_tagged) : 0;
}

static void note_quirks(const char *provider, struct driver_traits *traits) {
    /* When two peers connect at once, this provider may drop the connection that has won, with its data. From
     * libfabric 1.18 on it is called "tcp". */
    ofi.needs_handshake = (strcmp(provider, "net") == 0 || strcmp(provider, "tcp") == 0) &&
                          ofi.max_inject >= (int64_t)sizeof(struct wire_header);
    /* rxm frees a connection and then reads its last completions. If a frame has just arrived, it posts a new
     * receive on the freed verbs endpoint. No process can rule out such a late frame. */
    traits->must_stay_open = ofi.is_verbs;
    traits->is_tcp = text_starts_with(provider, "tcp") || text_starts_with(provider, "net");
}

/* EFA opens all that it registers to reads, so Weft caches nothing there unless it may cache all. Otherwise
 * FI_MR_LOCAL is not offered, and the provider then registers, copies or caches as it sees fit. */
static struct fi_info *refine(const struct fi_info *chosen, struct driver_traits *traits) {
    const char *wish = setting_text(SETTING_RDMA);
    bool caches_all = strcmp(setting_text(SETTING_REGISTRATION_CACHE), "all") == 0;
    int withheld = strcmp(chosen->fabric_attr->prov_name, "efa") == 0 && !caches_all ? FI_MR_LOCAL : 0;
    bool wants_rdma = strcmp(wish, "auto") == 0 ? ofi.is_verbs : strcmp(wish, "on") == 0;
    struct fi_info *offer =
        wants_rdma && !boot.map->shape.survives_deaths ? fabric_ask_again(chosen, true, withheld) : NULL;
    traits->has_rdma = offer && offer->domain_attr->mr_key_size <= sizeof(uint64_t);
    LOG(LOG_NET, "RDMA is %s", traits->has_rdma ? "on" : "off");
    if (!offer && withheld) offer = fabric_ask_again(chosen, false, withheld);
    return offer ? offer : libfabric.dupinfo(chosen);
}

static int give_address(char *address, size_t room, size_t *bytes) {
    *bytes = room;
    int result = fi_getname(&ofi.port->fid, address, bytes);
    if (*bytes <= room) return check("give its address", result);
    return fail(MPI_ERR_OTHER,
                "on host %s: libfabric's provider %s has addresses of %zu bytes, but Weft allows %zu",
                net.card.host, net.description, *bytes, room);
}

int ofi_open(struct fi_info *chosen, struct driver_traits *traits, char *address, size_t room) {
    ofi = (struct ofi){.is_verbs = strcmp(chosen->fabric_attr->prov_name, "verbs;ofi_rxm") == 0,
                       .changes = -1,
                       .posted = LIST_EMPTY(ofi.posted)};
    struct fi_info *offer = ofi.offer = refine(chosen, traits);
    if (!offer) return fail_no_memory("the network's description");
    read_limits(offer);
    tell_limits(offer, traits);
    note_quirks(offer->fabric_attr->prov_name, traits);
    ofi_choose_caching(traits);
    TRY(check("send frames", ofi.max_message < WIRE_CELL_FRAME + KIB ? -FI_EMSGSIZE : 0));
    TRY(check("open its fabric", libfabric.fabric(offer->fabric_attr, &ofi.fabric, NULL)));
    TRY(check("open its domain", fi_domain(ofi.fabric, offer, &ofi.domain, NULL)));
    TRY(ofi_check_locked_memory(traits));
    struct fi_av_attr table = {.type = offer->domain_attr->av_type};
    TRY(check("make a table of addresses", fi_av_open(ofi.domain, &table, &ofi.addresses, NULL)));
    TRY(check("make a completion queue", open_completions()));
    TRY(check("make an endpoint", fi_endpoint(ofi.domain, offer, &ofi.port, NULL)));
    TRY(check("bind its addresses", fi_ep_bind(ofi.port, &ofi.addresses->fid, 0)));
    TRY(check("bind its queue", fi_ep_bind(ofi.port, &ofi.completions->fid, FI_TRANSMIT | FI_RECV)));
    TRY(check("listen", fi_enable(ofi.port)));
    TRY(give_address(address, room, &traits->address_bytes));
    traits->wait_fd = ofi.changes;
    limit_waits_for_strangers(address, traits->address_bytes);
    return MPI_SUCCESS;
}

void ofi_stop(void) {
    if (ofi.port) fi_close(&ofi.port->fid);
    ofi.port = NULL;
    incoming_fail_all(&ofi.posted, 0);
}

void ofi_close(void) {
    cache_trim(0);
    if (ofi.changes >= 0) close(ofi.changes);
    if (ofi.completions) fi_close(&ofi.completions->fid);
    if (ofi.addresses) fi_close(&ofi.addresses->fid);
    if (ofi.domain) fi_close(&ofi.domain->fid);
    if (ofi.fabric) fi_close(&ofi.fabric->fid);
    if (ofi.offer) libfabric.freeinfo(ofi.offer);
    ofi = (struct ofi){0};
}

int ofi_add_address(struct route *route, const char *address, size_t bytes) {
    _Alignas(uint64_t) char name[NET_LONG_ADDRESS_ROOM] = "";
    memcpy(name, address, bytes);
    int count = fi_av_insert(ofi.addresses, name, 1, &route->address, 0, NULL);
    return count == 1 ? 0 : count < 0 ? count : -FI_EADDRNOTAVAIL;
}
