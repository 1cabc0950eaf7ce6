// Choosing among a cluster's worth of made-up offers.
#include <arpa/inet.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/expect.h"
#include "transport/net/nearest.h"

static struct offer {
    struct fi_info info;
    struct fi_fabric_attr fabric;
    struct fi_domain_attr domain;
    struct fid_nic nic;
    struct fi_link_attr link;
    struct fi_bus_attr bus;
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

/* Its place on the bus is its place among the offers. */
static void adapter(char *provider, char *name, const char *address, char *type, size_t speed) {
    struct offer *new = &offers[count];
    offer(provider, name, address);
    new->fabric.name = type;
    new->link = (struct fi_link_attr){.speed = speed, .state = FI_LINK_UP, .network_type = type};
    new->bus = (struct fi_bus_attr){FI_BUS_PCI, .attr.pci.bus_id = (uint8_t)(count - 1)};
    new->nic = (struct fid_nic){.link_attr = &new->link, .bus_attr = &new->bus};
    new->info.nic = &new->nic;
}

static void choose_among_adapters(void) {
    count = 0;
    offer("verbs;ofi_rxd", "mlx5_0-dgram", "");
    offer("builtin", "lan7", "10.1.0.5");
    EXPECT_TEXT(choice("", "", ""), "builtin on lan7 (10.1.0.5)");
    adapter("verbs;ofi_rxm", "mlx5_0", "10.1.0.5", "Ethernet", 25);
    adapter("verbs;ofi_rxm", "mlx5_1", "10.2.0.5", "Ethernet", 100);
    EXPECT_TEXT(choice("", "", "10.1.0.5"), "verbs;ofi_rxm on mlx5_1 (10.2.0.5)");
    adapter("verbs;ofi_rxm", "mlx5_2", "10.3.0.5", "InfiniBand", 56);
    EXPECT_TEXT(choice("", "", "10.1.0.5"), "verbs;ofi_rxm on mlx5_2 (10.3.0.5)");
    EXPECT_TEXT(choice("", "mlx5_0", ""), "verbs;ofi_rxm on mlx5_0 (10.1.0.5)");
    offers[count - 1].link.state = FI_LINK_DOWN;
    EXPECT_TEXT(choice("", "", ""), "verbs;ofi_rxm on mlx5_1 (10.2.0.5)");
    offers[count - 2].info.mode |= OFFER_HAS_FAILED;
    EXPECT_TEXT(choice("", "", ""), "verbs;ofi_rxm on mlx5_0 (10.1.0.5)");
    adapter("verbs;ofi_rxm", "mlx5_3", "10.4.0.5", "Ethernet", 25);
    EXPECT(!offers_are_alike(&offers[2].info, &offers[count - 1].info));

    count = 0;
    offer("builtin", "lan7", "10.1.0.5");
    offer("mlx", "mlx", "");
    offer("ucx", "ucx", "");
    EXPECT_TEXT(choice("", "", ""), "ucx on ucx");
    adapter("verbs;ofi_rxm", "mlx5_0", "10.1.0.5", "InfiniBand", 56);
    EXPECT_TEXT(choice("", "", ""), "verbs;ofi_rxm on mlx5_0 (10.1.0.5)");
}

/* Two adapters are near CPUs 0 to 3, two near 4 to 7, and none near 8. The fifth is slower. */
static void spread_over_adapters(void) {
    char folder[] = "/tmp/weft-pci-XXXXXX", path[64], *names[] = {"a", "b", "c", "d", "slow"};
    EXPECT(mkdtemp(folder) != NULL);
    count = 0;
    for (int i = 0; i < COUNT_OF(names); i++) {
        adapter("efa", names[i], "", "Ethernet", i < 4 ? 100 : 25);
        int length = snprintf(path, sizeof path, "%s/0000:%02x:00.0", folder, i);
        EXPECT_EQ(mkdir(path, 0700), 0);
        snprintf(path + length, sizeof path - length, "/local_cpulist");
        FILE *file = fopen(path, "w");
        EXPECT(file && fputs(i < 2 ? "0-3\n" : "4-7\n", file) >= 0 && fclose(file) == 0);
    }
    _Atomic uint32_t turns[MOST_ADAPTERS] = {0};
    const int cpus[] = {0, 4, 1, 5, 2, 6, 3, 7, 8, 8, 8, 8};
    char chosen[COUNT_OF(cpus) + 1] = "";
    for (int i = 0; i < COUNT_OF(cpus); i++) {
        struct cpu_mask mask = {0};
        cpu_mask_add(&mask, cpus[i]);
        chosen[i] = *offer_nearest(&offers[0].info, &offers[0].info, folder, &mask, turns)->domain_attr->name;
    }
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/0000:%02x:00.0/local_cpulist", folder, i);
        EXPECT_EQ(unlink(path), 0);
        *strrchr(path, '/') = '\0';
        EXPECT_EQ(rmdir(path), 0);
    }
    EXPECT_EQ(rmdir(folder), 0);
    EXPECT_TEXT(chosen, "acbdacbdabcd");
}

int main(void) {
    choose_among_adapters();
    spread_over_adapters();
    count = 0;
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
