#include "launcher/binding/machine.h"

#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/textfile.h"
#include "launcher/launcher.h"

const char *level_name(enum topology_level level) {
    return (const char *const[]){"node",    "package", "numa", "l3cache",
                                 "l2cache", "l1cache", "core", "hwthread"}[level];
}

/* Names each CPU's object by a CPU in it. Where the kernel tells of no such object, a cache or a core is the
 * next smaller object, and a larger object is the next larger one. */
static void read_level(struct machine *machine, const char *folder, enum topology_level level,
                       enum topology_level substitute) {
    static int first_cpus[MOST_CPUS];
    struct cpu_mask known = {0}, object;
    for (struct machine_cpu *cpu = machine->cpus; cpu < machine->cpus + machine->counts[LEVEL_HWTHREAD];
         cpu++) {
        if (!cpu_mask_has(&known, cpu->number) && topology_find(folder, cpu->number, level, &object)) {
            for (int other = -1; (other = cpu_mask_next(&object, other + 1)) != NO_CPU;)
                first_cpus[other] = cpu->number;
            cpu_mask_join(&known, &object);
        }
        cpu->objects[level] =
            cpu_mask_has(&known, cpu->number) ? first_cpus[cpu->number] : cpu->objects[substitute];
    }
}

static int cpu_compare(const void *one, const void *other) {
    const int *first = ((const struct machine_cpu *)one)->objects,
              *second = ((const struct machine_cpu *)other)->objects;
    int level = 0;
    while (level < LEVEL_HWTHREAD && first[level] == second[level]) level++;
    return first[level] - second[level];
}

static void number_objects(struct machine *machine) {
    static int indexes[MOST_CPUS];
    int cpus = machine->counts[LEVEL_HWTHREAD];
    qsort(machine->cpus, cpus, sizeof *machine->cpus, cpu_compare);
    for (int level = 0; level < LEVEL_COUNT; level++) {
        struct cpu_mask seen = {0};
        machine->counts[level] = 0;
        for (int i = 0; i < cpus; i++) {
            int *object = &machine->cpus[i].objects[level];
            if (!cpu_mask_has(&seen, *object)) indexes[*object] = machine->counts[level]++;
            cpu_mask_add(&seen, *object);
            *object = indexes[*object];
        }
    }
}

const struct machine *machine_here(void) {
    static const enum topology_level reading_order[][2] = {
        {LEVEL_PACKAGE, LEVEL_MACHINE}, {LEVEL_NUMA, LEVEL_MACHINE}, {LEVEL_L3, LEVEL_PACKAGE},
        {LEVEL_CORE, LEVEL_HWTHREAD},   {LEVEL_L1, LEVEL_CORE},      {LEVEL_L2, LEVEL_L1}};
    static struct machine machine;
    if (machine.cpus) return &machine;
    const char *given = getenv("WEFT_TOPOLOGY");
    machine.is_synthetic = given && *given;
    const char *folder = machine.is_synthetic ? given : TOPOLOGY_FOLDER;
    struct cpu_mask allowed;
    if ((machine.is_synthetic || !cpu_mask_of_thread(&allowed)) &&
        !topology_find(folder, 0, LEVEL_MACHINE, &allowed)) {
        say("%s/online lists no CPUs%s", folder, machine.is_synthetic ? "; see WEFT_TOPOLOGY" : "");
        _exit(STATUS_USAGE);
    }
    machine.cpus = allocated(calloc(cpu_mask_count(&allowed), sizeof *machine.cpus));
    for (int cpu = -1; (cpu = cpu_mask_next(&allowed, cpu + 1)) != NO_CPU;)
        machine.cpus[machine.counts[LEVEL_HWTHREAD]++] = (struct machine_cpu){cpu, {[LEVEL_HWTHREAD] = cpu}};
    for (size_t i = 0; i < LENGTH(reading_order); i++)
        read_level(&machine, folder, reading_order[i][0], reading_order[i][1]);
    number_objects(&machine);
    return &machine;
}

void machine_add_object(const struct machine *machine, enum topology_level level, int index,
                        struct cpu_mask *mask) {
    for (int i = 0; i < machine->counts[LEVEL_HWTHREAD]; i++)
        if (machine->cpus[i].objects[level] == index) cpu_mask_add(mask, machine->cpus[i].number);
}

/* ---- Slot lists ---- */

enum { ANY_PACKAGE = -1, TO_THE_LAST = -1 };

static const char *select_range(const struct machine *machine, enum topology_level unit, int package,
                                int first, int last, struct cpu_mask *mask) {
    if (package >= machine->counts[LEVEL_PACKAGE])
        return complain("there is no package %d, since only %d may be used", package,
                        machine->counts[LEVEL_PACKAGE]);
    int start = -1, index = 0;
    for (const struct machine_cpu *cpu = machine->cpus; cpu < machine->cpus + machine->counts[LEVEL_HWTHREAD];
         cpu++) {
        if (package != ANY_PACKAGE && cpu->objects[LEVEL_PACKAGE] != package) continue;
        if (start < 0) start = cpu->objects[unit];
        index = cpu->objects[unit] - start;
        if (index >= first && (index <= last || last == TO_THE_LAST)) cpu_mask_add(mask, cpu->number);
    }
    if (last <= index) return NULL;
    return complain("there is no %s %d, since only %d%s may be used", level_name(unit), last, index + 1,
                    package == ANY_PACKAGE ? "" : " in that package");
}

static bool take_range_or_all(const char **text, int *first, int *last) {
    if (**text != '*') return cpu_range_take(text, first, last);
    ++*text;
    *first = 0;
    *last = TO_THE_LAST;
    return true;
}

const char *machine_select(const struct machine *machine, enum topology_level unit, const char *list,
                           struct cpu_mask *mask) {
    int package = ANY_PACKAGE, first, last;
    for (const char *next = list; take_range_or_all(&next, &first, &last); next++) {
        if (*next == ':' && first == last) {
            package = first;
            next++;
            if (!take_range_or_all(&next, &first, &last)) break;
        }
        if (!strchr(",;", *next)) break;
        if (machine) PASS_ON(select_range(machine, unit, package, first, last, mask));
        if (!*next) return NULL;
        if (*next == ';') package = ANY_PACKAGE;
    }
    return complain("'%.80s' is not a list such as 0-2,5, or within packages 0:1-2;1:*", list);
}

/* ---- Reports ---- */

static void append_list(struct byte_queue *text, const char *noun, const struct cpu_mask *members) {
    char piece[64];
    buffer_append(
        text, piece,
        sprintf(piece, "%s%s%s", text->length ? ", " : "", noun, cpu_mask_count(members) > 1 ? "s" : ""));
    char separator = ' ';
    for (int first, last = -1; (first = cpu_mask_next(members, last + 1)) != NO_CPU; separator = ',') {
        for (last = first; cpu_mask_has(members, last + 1);) last++;
        buffer_append(text, piece, sprintf(piece, "%c%d", separator, first));
        if (last > first) buffer_append(text, piece, sprintf(piece, "-%d", last));
    }
}

char *machine_describe(const struct machine *machine, const struct cpu_mask *mask) {
    struct cpu_mask packages = {0}, cores = {0};
    for (const struct machine_cpu *cpu = machine->cpus; cpu < machine->cpus + machine->counts[LEVEL_HWTHREAD];
         cpu++) {
        if (!cpu_mask_has(mask, cpu->number)) continue;
        cpu_mask_add(&packages, cpu->objects[LEVEL_PACKAGE]);
        cpu_mask_add(&cores, cpu->objects[LEVEL_CORE]);
    }
    struct byte_queue text = {0};
    append_list(&text, "package", &packages);
    append_list(&text, "core", &cores);
    append_list(&text, "CPU", mask);
    buffer_append(&text, "", 1);
    return text.bytes;
}
