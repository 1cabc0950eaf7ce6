#include "launcher/node/node.h"

/* Moves CPUs from `unused` to `cpus`, one from each core, and returns how many. */
static int take_one_per_core(struct cpu_mask *unused, int start, int wanted, int *cpus) {
    struct cpu_mask candidates = *unused, core;
    bool has_choice = cpu_mask_count(unused) > 2;
    int taken = 0;
    for (int cpu = start; taken < wanted && cpu_mask_count(&candidates);) {
        cpu = cpu_mask_next(&candidates, cpu);
        if (cpu == NO_CPU) cpu = cpu_mask_next(&candidates, 0);
        cpu_mask_remove(&candidates, cpu);
        cpu_mask_remove(unused, cpu);
        cpus[taken++] = cpu;
        if (!has_choice || !topology_find(TOPOLOGY_FOLDER, cpu, LEVEL_CORE, &core)) continue;
        for (int sibling = -1; (sibling = cpu_mask_next(&core, sibling + 1)) != NO_CPU;)
            cpu_mask_remove(&candidates, sibling);
    }
    return taken;
}

void placement_choose(int ranks, bool is_fixed, int *cpus) {
    struct cpu_mask unused;
    int placed = 0;
    if ((ranks == 1 && !is_fixed) || !cpu_mask_of_thread(&unused)) {
        cpus[placed++] = NO_CPU;
    } else {
        /* Starting from where the kernel put the launcher keeps unbound jobs out of each other's way. */
        int start = is_fixed ? 0 : (int)max64(0, sched_getcpu());
        while (placed < ranks && cpu_mask_count(&unused))
            placed += take_one_per_core(&unused, start, ranks - placed, cpus + placed);
    }
    for (int rank = placed; rank < ranks; rank++) cpus[rank] = cpus[rank - placed];
}
