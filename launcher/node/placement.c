#include <sched.h>

#include "base/os/system.h"
#include "launcher/node/node.h"

/* Names a core by its first hardware thread. */
static int core_of(int cpu) {
    char text[96];
    bool is_known =
        system_read(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    return is_known ? (int)strtol(text, NULL, 10) : cpu;
}

/* Moves CPUs from `unused` to `cpus`, one from each core, and returns how many. */
static int take_one_per_core(cpu_set_t *unused, int start, int wanted, int *cpus) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    bool has_choice = CPU_COUNT(unused) > 2;
    int taken = 0;
    for (int i = 0; i < CPU_SETSIZE && taken < wanted; i++) {
        int cpu = (start + i) % CPU_SETSIZE;
        if (!CPU_ISSET(cpu, unused)) continue;
        int core = has_choice ? core_of(cpu) : cpu;
        if (CPU_ISSET(core, &cores)) continue;
        CPU_SET(core, &cores);
        CPU_CLR(cpu, unused);
        cpus[taken++] = cpu;
    }
    return taken;
}

void placement_choose(int ranks, bool is_fixed, int *cpus) {
    cpu_set_t unused;
    int placed = 0;
    if ((ranks == 1 && !is_fixed) || sched_getaffinity(0, sizeof unused, &unused) != 0) {
        cpus[placed++] = JOB_NO_CPU;
    } else {
        /* Starting from where the kernel put the launcher keeps unbound jobs out of each other's way. */
        int start = is_fixed ? 0 : (int)max64(0, sched_getcpu());
        while (placed < ranks && CPU_COUNT(&unused))
            placed += take_one_per_core(&unused, start, ranks - placed, cpus + placed);
    }
    for (int rank = placed; rank < ranks; rank++) cpus[rank] = cpus[rank - placed];
}
