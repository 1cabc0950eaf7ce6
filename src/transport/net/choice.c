/* Which provider, on which interface. Each host chooses alone, so the rules aim to make them all agree. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netdb.h>
#include <strings.h>

#include "base/debug.h"
#include "base/text.h"
#include "transport/net/choice.h"

enum { UNWANTED = INT_MAX, WORD_ROOM = 128 };

/* ---- Addresses ---- */

struct ip {
    int family; /* AF_UNSPEC for an offer that has another kind of address */
    uint8_t bytes[sizeof(struct in6_addr)];
};

static struct ip ip_of_socket(const void *address) {
    struct ip ip = {.family = ((const struct sockaddr *)address)->sa_family};
    if (ip.family == AF_INET)
        memcpy(ip.bytes, &((const struct sockaddr_in *)address)->sin_addr, sizeof(struct in_addr));
    else if (ip.family == AF_INET6)
        memcpy(ip.bytes, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(struct in6_addr));
    else
        ip.family = AF_UNSPEC;
    return ip;
}

static struct ip ip_of(const struct fi_info *offer) {
    uint32_t format = offer->addr_format;
    bool is_socket = format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;
    return is_socket && offer->src_addr ? ip_of_socket(offer->src_addr) : (struct ip){.family = AF_UNSPEC};
}

/* `range` is an address, or a subnet as in 10.0.0.0/8. */
static bool ip_is_in(struct ip ip, const char *range) {
    char address[WORD_ROOM], *end = "";
    uint8_t wanted[sizeof ip.bytes];
    const char *slash = strchrnul(range, '/');
    snprintf(address, sizeof address, "%.*s", (int)(slash - range), range);
    long width = ip.family == AF_INET ? 32 : 128, bits = *slash ? strtol(slash + 1, &end, 10) : width;
    if (*end || end == slash + 1 || bits < 0 || bits > width || inet_pton(ip.family, address, wanted) != 1)
        return false;
    for (int bit = 0; bit < bits; bit++)
        if ((ip.bytes[bit / 8] ^ wanted[bit / 8]) & 0x80 >> bit % 8) return false;
    return true;
}

/* ---- Wishes ---- */

typedef bool offer_test(const struct fi_info *offer, const char *word);

static const char *provider_of(const struct fi_info *offer) { return offer->fabric_attr->prov_name; }
static const char *interface_of(const struct fi_info *offer) { return offer->domain_attr->name; }

/* "tcp" also names "tcp;ofi_rxm". */
static bool has_provider(const struct fi_info *offer, const char *word) {
    size_t length = strlen(word);
    const char *name = provider_of(offer);
    return strncasecmp(name, word, length) == 0 && (!name[length] || name[length] == ';');
}

static bool has_interface(const struct fi_info *offer, const char *word) {
    return strcmp(interface_of(offer), word) == 0 || ip_is_in(ip_of(offer), word);
}

static bool has_interface_prefix(const struct fi_info *offer, const char *word) {
    return text_starts_with(interface_of(offer), word);
}

/* The place of the first word that fits, in a list with commas. */
static int place_in(const char *list, offer_test *fits, const struct fi_info *offer) {
    for (int place = 0; *(list += strspn(list, ", ")); place++) {
        char word[WORD_ROOM];
        size_t length = strcspn(list, ", ");
        snprintf(word, sizeof word, "%.*s", (int)length, list);
        if (fits(offer, word)) return place;
        list += length;
    }
    return UNWANTED;
}

static bool is_among(const char *list, offer_test *fits, const struct fi_info *offer) {
    return place_in(list, fits, offer) != UNWANTED;
}

static bool is_loopback(const struct fi_info *offer) {
    return is_among("lo,127.0.0.0/8,::1", has_interface, offer);
}

/* Intel's mlx offers untagged messages, but cannot receive them. A link-local address means nothing without
 * the name of the other host's interface. */
static bool is_usable(const struct fi_info *offer) {
    if (!provider_of(offer) || !interface_of(offer) || is_among("shm,sm2,mlx", has_provider, offer))
        return false;
    if (offer->mode & OFFER_HAS_FAILED) return false;
    bool stays_on_host = (offer->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM)) == FI_LOCAL_COMM;
    return (!stays_on_host || is_loopback(offer)) && !ip_is_in(ip_of(offer), "fe80::/10");
}

/* ---- Ranking: less is better ---- */

/* Providers for special hardware come first, in libfabric's own order. ucx follows them, since it has
 * neither RDMA nor a way to other jobs here. "net" is what became "tcp" in 1.18. rxd makes datagrams reliable
 * in software, and is no better over verbs than over UDP. */
static int provider_rank(const struct fi_info *offer) {
    int place = place_in("ucx," BUILTIN_PROVIDER ",tcp,net,sockets,udp,verbs;ofi_rxd", has_provider, offer);
    if (place == UNWANTED) return 0;
    bool is_layered = strchr(provider_of(offer), ';');
    return 1 + place + (is_layered || place > 3 ? 2 : 0);
}

/* Of special hardware, as far as its provider tells. */
static struct fi_link_attr link_of(const struct fi_info *offer) {
    bool is_known = offer->nic && offer->nic->link_attr && provider_rank(offer) == 0;
    return is_known ? *offer->nic->link_attr : (struct fi_link_attr){0};
}

static bool link_is(struct fi_link_attr link, const char *type) {
    return link.network_type && strcasecmp(link.network_type, type) == 0;
}

/* Beside InfiniBand or a faster link, an Ethernet port that can do RDMA is most likely for management. */
static bool is_outclassed(const struct fi_info *offers, const struct fi_info *offer) {
    struct fi_link_attr own = link_of(offer);
    for (const struct fi_info *other = offers; other; other = other->next) {
        struct fi_link_attr link = is_usable(other) ? link_of(other) : (struct fi_link_attr){0};
        if (link.state == FI_LINK_DOWN || (link_is(own, "InfiniBand") && link_is(link, "Ethernet"))) continue;
        if (link_is(own, "Ethernet") && link_is(link, "InfiniBand")) return true;
        if (own.speed && link.speed > own.speed) return true;
    }
    return false;
}

static int interface_place(const struct fi_info *offer, const char *wished) {
    if (*wished) return place_in(wished, has_interface, offer);
    return is_loopback(offer) ? UNWANTED : 0;
}

/* Signs of the interface by which other hosts reach this one. */
struct clues {
    struct addrinfo *own_addresses;
    char default_route[WORD_ROOM];
};

static void find_clues(const char *host, struct clues *clues) {
    if (*host &&
        getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &clues->own_addresses))
        clues->own_addresses = NULL;
    FILE *routes = fopen("/proc/net/route", "re");
    char line[256], name[32], destination[16];
    while (routes && !*clues->default_route && fgets(line, sizeof line, routes))
        if (sscanf(line, "%31s %15s", name, destination) == 2 && strcmp(destination, "00000000") == 0)
            snprintf(clues->default_route, sizeof clues->default_route, "%s", name);
    if (routes) fclose(routes);
}

static int interface_rank(const struct fi_info *offer, const struct clues *clues) {
    struct ip ip = ip_of(offer);
    for (const struct addrinfo *own = clues->own_addresses; own; own = own->ai_next) {
        struct ip named = ip_of_socket(own->ai_addr);
        if (memcmp(&ip, &named, sizeof ip) == 0) return 0;
    }
    if (strcmp(interface_of(offer), clues->default_route) == 0) return 1;
    /* These lead to a host's own guests, and often have the same address on every host. */
    return is_among("docker,virbr,br-,lxc,lxd,cni,podman", has_interface_prefix, offer) ? 3 : 2;
}

static void log_offer(const struct fi_info *offer, const char *verdict) {
    LOG(LOG_NET, "provider %s on %s: %s", provider_of(offer) ? provider_of(offer) : "?",
        interface_of(offer) ? interface_of(offer) : "?", verdict);
}

static struct fi_info *best_offer(struct fi_info *offers, const struct offer_wishes *wishes,
                                  const struct clues *clues) {
    struct fi_info *best = NULL;
    int least[7] = {UNWANTED};
    for (struct fi_info *offer = offers; offer; offer = offer->next) {
        if (!is_usable(offer)) {
            log_offer(offer, "refused, since it cannot reach other hosts");
            continue;
        }
        int ranks[LENGTH(least)] = {*wishes->providers ? place_in(wishes->providers, has_provider, offer) : 0,
                                    interface_place(offer, wishes->interfaces),
                                    link_of(offer).state == FI_LINK_DOWN,
                                    provider_rank(offer),
                                    is_outclassed(offers, offer),
                                    ip_of(offer).family == AF_INET6,
                                    interface_rank(offer, clues)};
        if (ranks[0] == UNWANTED || ranks[1] == UNWANTED) {
            log_offer(offer, ranks[0] == UNWANTED  ? "refused by WEFT_PROVIDER"
                             : *wishes->interfaces ? "refused by WEFT_INTERFACE"
                                                   : "refused as loopback");
            continue;
        }
        size_t i = 0;
        while (i + 1 < LENGTH(least) && ranks[i] == least[i]) i++;
        if (ranks[i] >= least[i]) continue;
        memcpy(least, ranks, sizeof least);
        best = offer;
    }
    return best;
}

/* Only then is it worth asking the resolver, which may be slow. */
static bool has_rival(const struct fi_info *offers, const struct fi_info *best) {
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (is_usable(offer) && strcmp(provider_of(offer), provider_of(best)) == 0 &&
            interface_place(offer, "") != UNWANTED && ip_of(offer).family != AF_UNSPEC &&
            strcmp(interface_of(offer), interface_of(best)) != 0)
            return true;
    return false;
}

static void explain(struct fi_info *offers, const struct offer_wishes *wishes, char *text, size_t room) {
    bool is_provider_known = !*wishes->providers;
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        is_provider_known |= is_usable(offer) && is_among(wishes->providers, has_provider, offer);
    if (!is_provider_known)
        snprintf(text, room,
                 "WEFT_PROVIDER is \"%.80s\", but this host has no such provider that reaches others",
                 wishes->providers);
    else if (*wishes->interfaces)
        snprintf(text, room, "WEFT_INTERFACE is \"%.80s\", but %s has no such interface", wishes->interfaces,
                 *wishes->providers ? "the chosen provider" : "this host");
    else
        snprintf(text, room,
                 "there is no interface that leads to other hosts; if all nodes are on this "
                 "machine, set WEFT_INTERFACE=lo");
    text_append(text, room, "\n  ");
    offer_describe_all(offers, "\n  ", text, room);
}

struct fi_info *offer_choose(struct fi_info *offers, const struct offer_wishes *wishes, char *problem,
                             size_t room) {
    struct clues clues = {0};
    struct fi_info *best = best_offer(offers, wishes, &clues);
    if (!best) explain(offers, wishes, problem, room);
    if (!best || *wishes->interfaces || !has_rival(offers, best)) return best;
    find_clues(wishes->host, &clues);
    best = best_offer(offers, wishes, &clues);
    if (clues.own_addresses) freeaddrinfo(clues.own_addresses);
    return best;
}

/* Ports in different subnets may not reach each other, even on one fabric. */
static bool share_subnet(struct ip one, struct ip other) {
    struct ifaddrs *entries;
    if (one.family != other.family || one.family == AF_UNSPEC) return one.family == other.family;
    if (getifaddrs(&entries) != 0) return false;
    bool is_shared = false;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        struct ip own =
            entry->ifa_addr && entry->ifa_netmask ? ip_of_socket(entry->ifa_addr) : (struct ip){0};
        if (memcmp(&own, &one, sizeof own) != 0) continue;
        struct ip mask = ip_of_socket(entry->ifa_netmask);
        is_shared = true;
        for (size_t i = 0; i < sizeof own.bytes; i++)
            is_shared &= !((own.bytes[i] ^ other.bytes[i]) & mask.bytes[i]);
    }
    freeifaddrs(entries);
    return is_shared;
}

bool offers_are_alike(const struct fi_info *one, const struct fi_info *other) {
    if (!is_usable(other) || strcmp(provider_of(one), provider_of(other)) != 0 || provider_rank(one) != 0)
        return false;
    const char *fabric = one->fabric_attr->name, *other_fabric = other->fabric_attr->name;
    struct fi_link_attr link = link_of(one), other_link = link_of(other);
    return fabric && other_fabric && strcmp(fabric, other_fabric) == 0 &&
           one->addr_format == other->addr_format && link.speed == other_link.speed &&
           link.state == other_link.state && link_is(link, "Ethernet") == link_is(other_link, "Ethernet") &&
           share_subnet(ip_of(one), ip_of(other));
}

/* ---- Descriptions ---- */

typedef void offer_describer(const struct fi_info *offer, char *text, size_t room);

static void describe_provider(const struct fi_info *offer, char *text, size_t room) {
    text_append(text, room, "%s", provider_of(offer));
}

static void describe_interface(const struct fi_info *offer, char *text, size_t room) {
    char address[INET6_ADDRSTRLEN];
    struct ip ip = ip_of(offer);
    text_append(text, room, "%s", interface_of(offer));
    if (inet_ntop(ip.family, ip.bytes, address, sizeof address)) text_append(text, room, " (%s)", address);
}

void offer_describe(const struct fi_info *offer, char *text, size_t room) {
    text_append(text, room, "%s on ", provider_of(offer));
    describe_interface(offer, text, room);
}

static void list_distinct(const struct fi_info *offers, offer_describer *describe, char *text, size_t room) {
    size_t start = strlen(text);
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        if (!is_usable(offer)) continue;
        char item[WORD_ROOM] = " ";
        describe(offer, item, sizeof item);
        text_append(item, sizeof item, ",");
        if (!strstr(text + start, item)) text_append(text, room, "%s", item);
    }
    if (text[start])
        text[strlen(text) - 1] = '\0';
    else
        text_append(text, room, " none");
}

void offer_describe_all(const struct fi_info *offers, const char *separator, char *text, size_t room) {
    text_append(text, room, "providers:");
    list_distinct(offers, describe_provider, text, room);
    text_append(text, room, "%sinterfaces:", separator);
    list_distinct(offers, describe_interface, text, room);
}
