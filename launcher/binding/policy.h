/* Where a program's ranks are to run, in Open MPI's three steps. Mapping gives each process a host and an
 * object there, ranking numbers the processes, and binding confines each to CPUs at its object. The steps
 * across hosts are taken in cli/layout.c, and those within a host in binding.c. */
#pragma once

#include "boot/topology.h"

/* The order in which processes are dealt to hosts, or ranks to processes. A zero always means "not given". */
enum dealing {
    DEAL_DEFAULT,
    DEAL_BY_SLOT, /* each host gets all of its share in turn */
    DEAL_BY_NODE, /* each host gets one */
    DEAL_BY_SPAN, /* each host gets one for each of its objects */
    DEAL_BY_LINE, /* mapping only: each entry of the list of hosts gets one */
    DEAL_BY_FILL, /* ranking only: by slot, and an object's processes are consecutive */
    DEALING_COUNT
};

enum binding {
    BIND_DEFAULT,
    BIND_NONE,
    BIND_OBJECT,
    BIND_SHARE,   /* the cores are divided among the host's ranks */
    BIND_ORDERED, /* to the next unit of `cpu_set` */
    BIND_USER,    /* to the next CPUs of `user_cpus` */
    BINDING_COUNT
};

enum policy_flag {
    POLICY_HWTHREADS = 1, /* the unit of `cpus_per_rank` and `cpu_set` is the hardware thread, not the core */
    POLICY_OVERLOAD = 2,  /* ranks with `cpus_per_rank` may share units */
    POLICY_NO_OVERSUBSCRIBE = 4,
    POLICY_NO_LOCAL = 8,
};

struct policy {
    /* Levels are LEVEL_MACHINE if no object has been named. */
    struct policy_numbers {
        uint32_t mapping, map_level, per_object; /* the last is the N of ppr:N:OBJECT */
        uint32_t ranking, rank_level;
        uint32_t binding, bind_level;
        uint32_t cpus_per_rank, flags;
        uint32_t assumed_objects; /* on each host, if the ranks have been counted by that; else 0 */
    } is;
    const char *cpu_set;   /* a slot list (machine.h) */
    const char *user_cpus; /* Hydra's "0+2,1,4-7", in the kernel's numbers */
    const char *rankfile;
};

/* Each takes the value of an option, and returns NULL or a complaint. The policy then points into `text`,
 * which is changed. */
const char *policy_parse_mapping(struct policy *policy, char *text);
const char *policy_parse_ranking(struct policy *policy, char *text);
const char *policy_parse_binding(struct policy *policy, char *text);

/* Fills what `policy` leaves open from another. */
void policy_inherit(struct policy *policy, const struct policy *other);

/* Whether the numbers are ones that the parsers can give. */
bool policy_is_possible(const struct policy *policy);

/* The level of the objects that a rank occupies, one or `cpus_per_rank` of them. */
enum topology_level policy_unit(const struct policy *policy);

/* Adds to a mask the CPUs that a list like `user_cpus` gives to a rank. The list starts again when it ends.
 * Returns false if it is malformed. */
bool policy_list_entry(const char *list, int rank, struct cpu_mask *mask);
