/* Sharing a node's adapters among its processes. */
#pragma once

#include "boot/job.h"
#include "boot/topology.h"
#include "transport/net/choice.h"

#define PCI_FOLDER "/sys/bus/pci/devices"

/* Of the adapters that are like the best, those nearest to the CPUs take turns. `folder` is laid out as
 * PCI_FOLDER is, and `turns` are counters that all of the node's processes share. */
struct fi_info *offer_nearest(struct fi_info *offers, struct fi_info *best, const char *folder,
                              const struct cpu_mask *cpus, _Atomic uint32_t turns[MOST_ADAPTERS]);
