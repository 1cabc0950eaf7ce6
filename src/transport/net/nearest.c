#include "transport/net/nearest.h"

#include <limits.h>
#include <stdio.h>

static const struct fi_pci_attr *slot_of(const struct fi_info *offer) {
    const struct fi_bus_attr *bus = offer->nic ? offer->nic->bus_attr : NULL;
    return bus && bus->bus_type == FI_BUS_PCI ? &bus->attr.pci : NULL;
}

static bool is_near(const struct fi_pci_attr *slot, const char *folder, const struct cpu_mask *cpus) {
    char path[PATH_MAX];
    struct cpu_mask local = {0};
    snprintf(path, sizeof path, "%s/%04x:%02x:%02x.%x/local_cpulist", folder, slot->domain_id, slot->bus_id,
             slot->device_id, slot->function_id);
    cpu_mask_read(path, &local);
    for (int cpu = cpu_mask_next(cpus, 0); cpu != NO_CPU; cpu = cpu_mask_next(cpus, cpu + 1))
        if (cpu_mask_has(&local, cpu)) return true;
    return false;
}

/* A provider may make several offers for one adapter, and lists the best first. */
static int list_adapters(struct fi_info *offers, const struct fi_info *best, struct fi_info **adapters) {
    int count = 0;
    for (struct fi_info *offer = offers; offer && count < MOST_ADAPTERS; offer = offer->next) {
        bool is_new = slot_of(offer) && offers_are_alike(best, offer);
        for (int i = 0; is_new && i < count; i++)
            is_new = strcmp(adapters[i]->domain_attr->name, offer->domain_attr->name) != 0;
        if (is_new) adapters[count++] = offer;
    }
    return count;
}

/* Processes that have the same adapters near them use the same counter, which is that of the first. */
struct fi_info *offer_nearest(struct fi_info *offers, struct fi_info *best, const char *folder,
                              const struct cpu_mask *cpus, _Atomic uint32_t turns[MOST_ADAPTERS]) {
    struct fi_info *adapters[MOST_ADAPTERS];
    int count = slot_of(best) ? list_adapters(offers, best, adapters) : 0, near[MOST_ADAPTERS];
    uint32_t near_count = 0;
    if (count < 2) return best;
    for (int i = 0; i < count; i++)
        if (is_near(slot_of(adapters[i]), folder, cpus)) near[near_count++] = i;
    return adapters[near_count ? near[turns[near[0]]++ % near_count] : (int)(turns[0]++ % (uint32_t)count)];
}
