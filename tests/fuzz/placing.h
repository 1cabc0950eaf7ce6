/* A machine to place ranks on, and what holds for any placement. */
#pragma once

// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/binding/binding.c"
#include "launcher/binding/machine.c"
#include "launcher/binding/policy.c"
#include "launcher/buffer.c"
#include "launcher/cli/textfile.c"
// NOLINTEND(bugprone-suspicious-include)
#include "fuzz/fuzz.h"

/* Two packages of three cores with two hardware threads, less the CPUs that the launcher may not use. */
static const struct machine *uneven_machine(void) {
    static struct machine_cpu cpus[12];
    static struct machine machine = {.cpus = cpus};
    if (machine.counts[LEVEL_HWTHREAD]) return &machine;
    for (int cpu = 0; cpu < 12; cpu++) {
        int core = cpu % 6, package = core / 3;
        if (cpu != 1 && core != 4)
            cpus[machine.counts[LEVEL_HWTHREAD]++] =
                (struct machine_cpu){cpu, {0, package, package, package, core, core, core, cpu}};
    }
    number_objects(&machine);
    return &machine;
}

/* Returns whether the ranks could be placed. */
static bool check_placement(struct rank_binding *ranks, int count) {
    const struct machine *machine = uneven_machine();
    const struct policy_numbers *is = &ranks->policy->is;
    if (binding_choose(machine, ranks, count, false)) return false;
    struct cpu_mask allowed = {0}, used = {0};
    machine_add_object(machine, LEVEL_MACHINE, 0, &allowed);
    int sum = 0;
    for (const struct rank_binding *rank = ranks; rank < ranks + count; rank++) {
        REQUIRE(!rank->is_bound || cpu_mask_has(&rank->cpus, rank->home));
        cpu_mask_join(&allowed, &rank->cpus);
        cpu_mask_join(&used, &rank->cpus);
        sum += cpu_mask_count(&rank->cpus);
        free(machine_describe(machine, &rank->cpus));
    }
    REQUIRE(cpu_mask_count(&allowed) == machine->counts[LEVEL_HWTHREAD]);
    /* Ranks with PE=COUNT have that many CPUs or more, and share none. */
    if (is->cpus_per_rank && !is->binding && !(is->flags & POLICY_OVERLOAD))
        REQUIRE(sum == cpu_mask_count(&used) && sum >= count * (int)is->cpus_per_rank);
    return true;
}
