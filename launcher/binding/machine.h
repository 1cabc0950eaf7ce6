/* The CPUs that this launcher may use, in the order of the topology. Objects have hwloc's logical indexes:
 * those of a level are counted from 0 in that order, leaving out any that hold none of these CPUs. */
#pragma once

#include "boot/topology.h"

struct machine_cpu {
    int number;
    int objects[LEVEL_COUNT]; /* that hold it */
};

struct machine {
    struct machine_cpu *cpus;
    int counts[LEVEL_COUNT]; /* of objects; the last is that of the CPUs */
    bool is_synthetic;       /* it is the one that WEFT_TOPOLOGY describes, so nothing can be bound to it */
};

/* Reads the topology at the first call. Exits if WEFT_TOPOLOGY leads to none. */
const struct machine *machine_here(void);

/* "package", "core" and so on. */
const char *level_name(enum topology_level level);

/* Adds the CPUs of an object to a mask. */
void machine_add_object(const struct machine *machine, enum topology_level level, int index,
                        struct cpu_mask *mask);

/* Adds to a mask the objects of level `unit` that a slot list names: "0-2,5", "*", or within packages
 * "0:1-2;1:*". Without a machine it checks only the syntax. Returns NULL, or a complaint. */
const char *machine_select(const struct machine *machine, enum topology_level unit, const char *list,
                           struct cpu_mask *mask);

/* "package 1, cores 4-5, CPUs 4-5,12-13" */
char *machine_describe(const struct machine *machine, const struct cpu_mask *mask);
