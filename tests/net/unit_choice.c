// Choosing among a cluster's worth of made-up offers.
#include <arpa/inet.h>

#include "support/expect.h"
#include "transport/net/choice.h"

static struct offer {
    struct fi_info info;
    struct fi_fabric_attr fabric;
    struct fi_domain_attr domain;
    struct sockaddr_in ip4;
    struct sockaddr_in6 ip6;
} offers[32];
static int count;

static void offer(char *provider, char *interface, const char *address) {
    struct offer *new = &offers[count];
    *new = (struct offer){.info = {.fabric_attr = &new->fabric, .domain_attr = &new->domain},
                          .fabric.prov_name = provider,
                          .domain.name = interface,
                          .ip4.sin_family = AF_INET,
                          .ip6.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, address, &new->ip4.sin_addr) == 1) new->info.src_addr = &new->ip4;
    if (inet_pton(AF_INET6, address, &new->ip6.sin6_addr) == 1) new->info.src_addr = &new->ip6;
    if (new->info.src_addr) new->info.addr_format = FI_SOCKADDR;
    if (count++) new[-1].info.next = &new->info;
}

/* Hosts are named by address, so that no resolver is asked. */
static const char *choice(const char *providers, const char *interfaces, const char *host) {
    static char text[1024];
    struct offer_wishes wishes = {providers, interfaces, host};
    const struct fi_info *best = offer_choose(&offers[0].info, &wishes, text, sizeof text);
    if (best) *text = '\0';
    if (best) offer_describe(best, text, sizeof text);
    return text;
}

int main(void) {
    offer("shm", "shm", "");
    offer("tcp;ofi_rxm", "lo", "127.0.0.1");
    offer("tcp;ofi_rxm", "lan7", "fe80::1");
    EXPECT_TEXT(choice("", "", ""),
                "there is no interface that leads to other hosts; if all nodes are on this machine, set "
                "WEFT_INTERFACE=lo\n  providers: tcp;ofi_rxm\n  interfaces: lo (127.0.0.1)");
    EXPECT_TEXT(choice("", "lo", ""), "tcp;ofi_rxm on lo (127.0.0.1)");

    offer("udp;ofi_rxd", "lan7", "10.1.0.5");
    offer("tcp;ofi_rxm", "docker9", "172.17.0.1");
    offer("tcp;ofi_rxm", "lan7", "fd00::5");
    offer("tcp;ofi_rxm", "lan7", "10.1.0.5");
    offer("tcp;ofi_rxm", "lan8", "10.2.0.5");
    EXPECT_TEXT(choice("", "", ""), "tcp;ofi_rxm on lan7 (10.1.0.5)");
    EXPECT_TEXT(choice("", "", "10.2.0.5"), "tcp;ofi_rxm on lan8 (10.2.0.5)");
    EXPECT_TEXT(choice("", "ib0, lan8,lan7", ""), "tcp;ofi_rxm on lan8 (10.2.0.5)");
    EXPECT_TEXT(choice("", "10.2.0.0/15", ""), "tcp;ofi_rxm on lan8 (10.2.0.5)");
    EXPECT_TEXT(choice("", "fd00::5", ""), "tcp;ofi_rxm on lan7 (fd00::5)");
    EXPECT_TEXT(choice("efa,UDP,tcp", "", ""), "udp;ofi_rxd on lan7 (10.1.0.5)");
    const char *const unknown[] = {"lan",         "10.2.0.0/33", "10.2.0.0/", "10.2.0.0/-1",
                                   "10.2.0.0/8x", "fe80::1",     ","};
    for (int i = 0; i < COUNT_OF(unknown); i++)
        EXPECT(strstr(choice("", unknown[i], ""), "no such interface"));
    EXPECT(strstr(choice("udp", "lan8", ""), "the chosen provider has no such interface"));
    EXPECT(strstr(choice("tc", "", ""), "no such provider"));

    offer("net", "lan7", "10.1.0.5");
    EXPECT_TEXT(choice("", "", ""), "net on lan7 (10.1.0.5)");
    offer("tcp", "lan7", "10.1.0.5");
    EXPECT_TEXT(choice("", "", ""), "tcp on lan7 (10.1.0.5)");
    offer("builtin", "lan7", "10.1.0.5");
    EXPECT_TEXT(choice("", "", ""), "builtin on lan7 (10.1.0.5)");
    EXPECT_TEXT(choice("tcp", "", ""), "tcp on lan7 (10.1.0.5)");
    offer("verbs;ofi_rxm", "mlx5_0", "10.3.0.5");
    offer("efa", "rdmap0", "");
    EXPECT_TEXT(choice("", "", ""), "verbs;ofi_rxm on mlx5_0 (10.3.0.5)");
    EXPECT_TEXT(choice("efa", "", ""), "efa on rdmap0");
    EXPECT_TEXT(choice("", "lan8", ""), "tcp;ofi_rxm on lan8 (10.2.0.5)");
}
