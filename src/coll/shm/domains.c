/* Levels within a node: the ranks that share a last-level cache, and those that share a NUMA node.
 *
 * A broadcast enters each domain once, and is published again there. A reduction must keep the order of
 * coll/order.h, so its stages join runs of consecutive ranks, with the sizes of the domains. That keeps its
 * first stages within a domain wherever consecutive ranks are neighbours, as mpiexec places them. */
#include "coll/collective.h"
#include "coll/order.h"
#include "coll/shm/area.h"

/* A stage joins RADIX groups, or up to twice as many where that saves a stage. */
enum { RADIX = 8, WIDEST_STAGE = 2 * RADIX };

static int domain_of(const struct shared_buffer *shared, int rank, enum domain_level level) {
    return map_process(boot.map, shared->members[rank].peer)->domains[level];
}

static bool is_near(const struct shared_buffer *shared, int rank, enum domain_level level) {
    return domain_of(shared, rank, level) == domain_of(shared, shared->rank, level);
}

/* Returns how many domains of this level the ranks are in. */
static int survey_level(struct shared_buffer *shared, enum domain_level level) {
    bool is_seen[MOST_DOMAINS] = {false};
    int domains = 0;
    for (int rank = 0; rank < shared->size; rank++) {
        bool *seen = &is_seen[domain_of(shared, rank, level)];
        domains += !*seen;
        *seen = true;
        if (is_near(shared, rank, level) && shared->ranks_in_domain[level]++ == 0)
            shared->first_in_domain[level] = rank;
    }
    return domains;
}

/* Adds the stages up to groups of `span` leaves. */
static void add_stages(struct shared_buffer *shared, int span) {
    int last = shared->stages ? shared->spans[shared->stages - 1] : 1;
    while (span / last > WIDEST_STAGE) last = shared->spans[shared->stages++] = last * RADIX;
    if (span > last) shared->spans[shared->stages++] = span;
}

void domains_survey(struct shared_buffer *shared) {
    int leaves = order_of(shared->size).leaves;
    for (enum domain_level level = 0; shared->size > FEW_RANKS && boot.map && level < DOMAIN_LEVELS;
         level++) {
        int domains = survey_level(shared, level);
        shared->has_levels |= domains > 1;
        if (domains > 1 && domains < leaves) add_stages(shared, order_of(leaves / domains).leaves);
    }
    add_stages(shared, leaves);
}

/* The root acts for its own domains, and the lowest rank for any other. */
int domains_source(const struct shared_buffer *shared, int root, bool *relays) {
    *relays = false;
    for (enum domain_level level = 0; shared->has_levels && level < DOMAIN_LEVELS; level++) {
        if (is_near(shared, root, level)) break;
        if (shared->first_in_domain[level] != shared->rank) return shared->first_in_domain[level];
        *relays = shared->ranks_in_domain[level] > 1;
    }
    return root;
}

void domains_count_crossing(const struct shared_buffer *shared, int rank, int64_t bytes) {
    struct coll_counters *counters = shared->counters;
    for (enum domain_level level = 0; level < DOMAIN_LEVELS && !is_near(shared, rank, level); level++) {
        counters->crossings[level]++;
        counters->crossing_bytes[level] += (uint64_t)max64(bytes, 0);
    }
}
