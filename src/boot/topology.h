/* The machine's hardware topology, from sysfs, in hwloc's terms. A CPU is a hardware thread with the kernel's
 * number. An object is a package, NUMA node, cache or core, and is known by the CPUs in it.
 *
 * The launcher links this file too. */
#pragma once

#include <sched.h>

#include "base/base.h"

/* The most that Linux can be built for. A cpu_set_t holds only 1,024, and the kernel refuses a mask that is
 * shorter than its own. */
enum { MOST_CPUS = 8192, NO_CPU = -1 };

struct cpu_mask {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
};

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu) {
    return CPU_ISSET_S((size_t)cpu, sizeof *mask, mask->sets);
}

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu) {
    CPU_SET_S((size_t)cpu, sizeof *mask, mask->sets);
}

static inline void cpu_mask_remove(struct cpu_mask *mask, int cpu) {
    CPU_CLR_S((size_t)cpu, sizeof *mask, mask->sets);
}

static inline void cpu_mask_join(struct cpu_mask *mask, const struct cpu_mask *other) {
    CPU_OR_S(sizeof *mask, mask->sets, mask->sets, other->sets);
}

static inline int cpu_mask_count(const struct cpu_mask *mask) {
    return CPU_COUNT_S(sizeof *mask, mask->sets);
}

/* The lowest CPU from `start` on, or NO_CPU. */
int cpu_mask_next(const struct cpu_mask *mask, int start);

/* The calling thread's affinity. Returns false, and an empty mask, if the kernel does not tell. */
bool cpu_mask_of_thread(struct cpu_mask *mask);

/* Reads "3" or "3-7" and moves past it. Returns false unless that is a range below MOST_CPUS. */
bool cpu_range_take(const char **text, int *first, int *last);

/* Adds the CPUs of a file that has a list such as "0-3,8". Returns whether the mask now has any. */
bool cpu_mask_read(const char *path, struct cpu_mask *mask);

/* From the largest to the smallest, on most machines. */
enum topology_level {
    LEVEL_MACHINE,
    LEVEL_PACKAGE,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_HWTHREAD,
    LEVEL_COUNT
};

#define TOPOLOGY_FOLDER "/sys/devices/system/cpu"

/* Finds the object that holds a CPU, in a folder that is laid out as TOPOLOGY_FOLDER is. The machine holds
 * the CPUs that are online. Returns false if there is no such object. */
bool topology_find(const char *folder, int cpu, enum topology_level level, struct cpu_mask *object);

/* Nodes of up to this many processes are taken to be one domain (map.h), and their topology is not read. */
enum { FEW_PROCESSES = 8 };

struct map_process;

/* Fills in the domains of some processes from their CPUs, any of which may be NO_CPU. */
void topology_note_domains(const char *folder, const int *cpus, struct map_process *processes, int count);
