/* Listing what this host could use to reach others. */
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <strings.h>

#include "transport/net/choice.h"
#include "transport/ofi/fabric.h"

struct builtin_offer {
    struct fi_info info;
    struct fi_fabric_attr fabric;
    struct fi_domain_attr domain;
    struct sockaddr_storage address;
    char interface[IF_NAMESIZE];
};

/* The kernel lists RoCE, EFA, Omni-Path and usNIC adapters with InfiniBand's. */
static bool has_special_hardware(void) {
    glob_t found = {0};
    bool has_any = glob("/sys/class/{infiniband,cxi,gni}/*", GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has_any;
}

bool offers_need_libfabric(const struct offer_wishes *wishes) {
    if (*wishes->providers) return strcasecmp(wishes->providers, BUILTIN_PROVIDER) != 0;
    return has_special_hardware();
}

static size_t address_bytes(const struct ifaddrs *entry) {
    int family = entry->ifa_addr && entry->ifa_flags & IFF_UP ? entry->ifa_addr->sa_family : AF_UNSPEC;
    return family == AF_INET    ? sizeof(struct sockaddr_in)
           : family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                : 0;
}

/* An interface that is up but has no cable plugged in leads nowhere. The kernel takes up to a second to see
 * that a link has come up, so such an interface is only put last. */
static struct fi_info **list_builtin(struct offers *offers, const struct ifaddrs *entries) {
    size_t count = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) count++;
    struct builtin_offer *offer = offers->builtin = calloc(count, sizeof *offer);
    struct fi_info **end = &offers->first;
    for (int is_running = 1; offer && is_running >= 0; is_running--) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
            if (!address_bytes(entry) || ((entry->ifa_flags & IFF_RUNNING) != 0) != is_running) continue;
            snprintf(offer->interface, sizeof offer->interface, "%s", entry->ifa_name);
            memcpy(&offer->address, entry->ifa_addr, address_bytes(entry));
            offer->fabric.prov_name = BUILTIN_PROVIDER;
            offer->domain.name = offer->interface;
            offer->info = (struct fi_info){.addr_format = FI_SOCKADDR,
                                           .src_addr = &offer->address,
                                           .src_addrlen = address_bytes(entry),
                                           .domain_attr = &offer->domain,
                                           .fabric_attr = &offer->fabric};
            *end = &offer++->info;
            end = &(*end)->next;
        }
    }
    return end;
}

void offers_list(struct offers *offers, bool with_libfabric) {
    struct ifaddrs *entries = NULL;
    *offers = (struct offers){0};
    if (getifaddrs(&entries) != 0) entries = NULL;
    struct fi_info **end = list_builtin(offers, entries);
    if (entries) freeifaddrs(entries);
    if (with_libfabric) offers->libfabric_problem = fabric_list_offers(&offers->of_libfabric);
    *end = offers->of_libfabric;
}

void offers_free(struct offers *offers) {
    if (offers->of_libfabric) libfabric.freeinfo(offers->of_libfabric);
    free(offers->builtin);
    *offers = (struct offers){0};
}
