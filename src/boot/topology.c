#include "boot/topology.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "base/os/system.h"
#include "base/reserve.h"
#include "boot/map.h"

int cpu_mask_next(const struct cpu_mask *mask, int start) {
    for (int cpu = start; cpu < MOST_CPUS; cpu++) {
        if (cpu % CPU_SETSIZE == 0 && !CPU_COUNT(&mask->sets[cpu / CPU_SETSIZE]))
            cpu += CPU_SETSIZE - 1;
        else if (cpu_mask_has(mask, cpu))
            return cpu;
    }
    return NO_CPU;
}

bool cpu_mask_of_thread(struct cpu_mask *mask) {
    *mask = (struct cpu_mask){0};
    return sched_getaffinity(0, sizeof *mask, mask->sets) == 0;
}

static int take_cpu_number(const char **text) {
    if (!isdigit((unsigned char)**text)) return NO_CPU;
    char *end;
    long number = strtol(*text, &end, 10);
    *text = end;
    return number < MOST_CPUS ? (int)number : NO_CPU;
}

bool cpu_range_take(const char **text, int *first, int *last) {
    *first = *last = take_cpu_number(text);
    if (**text == '-') {
        ++*text;
        *last = take_cpu_number(text);
    }
    return *first != NO_CPU && *last >= *first;
}

bool cpu_mask_read(const char *path, struct cpu_mask *mask) {
    char list[3 * MOST_CPUS]; /* the longest names every second CPU, in five letters each */
    system_read(list, sizeof list, "%s", path);
    int first, last;
    for (const char *next = list; cpu_range_take(&next, &first, &last); next += *next == ',')
        while (first <= last) cpu_mask_add(mask, first++);
    return cpu_mask_count(mask) > 0;
}

bool topology_find(const char *folder, int cpu, enum topology_level level, struct cpu_mask *object) {
    static const char *const files[] = {
        [LEVEL_PACKAGE] = "topology/core_siblings_list", [LEVEL_NUMA] = "node[0-9]*/cpulist",
        [LEVEL_L3] = "cache/index3/shared_cpu_list",     [LEVEL_L2] = "cache/index2/shared_cpu_list",
        [LEVEL_L1] = "cache/index0/shared_cpu_list",     [LEVEL_CORE] = "topology/thread_siblings_list"};
    char path[PATH_MAX];
    *object = (struct cpu_mask){0};
    if (level == LEVEL_HWTHREAD) {
        cpu_mask_add(object, cpu);
        return true;
    }
    if (level == LEVEL_MACHINE)
        snprintf(path, sizeof path, "%s/online", folder);
    else
        snprintf(path, sizeof path, "%s/cpu%d/%s", folder, cpu, files[level]);
    if (level != LEVEL_NUMA) return cpu_mask_read(path, object);
    glob_t found = {0};
    int outcome;
    while ((outcome = glob(path, 0, NULL, &found)) == GLOB_NOSPACE && reserve_release()) globfree(&found);
    bool is_known = outcome == 0 && cpu_mask_read(found.gl_pathv[0], object);
    globfree(&found);
    return is_known;
}

/* Each domain's files are read once. Where the kernel tells of no such object, all CPUs are in one. */
static void number_domains(const char *folder, const int *cpus, struct map_process *processes, int count,
                           enum domain_level level) {
    struct cpu_mask numbered = {0}, object;
    for (int first = 0, number = 0; first < count; first++) {
        if (cpus[first] == NO_CPU || cpu_mask_has(&numbered, cpus[first])) continue;
        bool is_known =
            topology_find(folder, cpus[first], level == DOMAIN_NUMA ? LEVEL_NUMA : LEVEL_L3, &object);
        for (int i = first; i < count; i++) {
            if (cpus[i] == NO_CPU || (is_known && !cpu_mask_has(&object, cpus[i]))) continue;
            if (level == DOMAIN_CACHE &&
                processes[i].domains[DOMAIN_NUMA] != processes[first].domains[DOMAIN_NUMA])
                continue;
            processes[i].domains[level] = (uint8_t)(number % MOST_DOMAINS);
            cpu_mask_add(&numbered, cpus[i]);
        }
        number++;
    }
}

void topology_note_domains(const char *folder, const int *cpus, struct map_process *processes, int count) {
    if (count <= FEW_PROCESSES) return;
    number_domains(folder, cpus, processes, count, DOMAIN_NUMA);
    number_domains(folder, cpus, processes, count, DOMAIN_CACHE);
}
