#include "launcher/binding/binding.h"

#include "launcher/cli/textfile.h"

enum { ANY_OBJECT = -1 };

/* Places the consecutive ranks of one program. */
struct placer {
    const struct machine *machine;
    const struct policy *policy;
    struct cpu_mask allowed;
    struct unit {
        const struct machine_cpu *cpus; /* consecutive in the machine */
        int count;
    } * units;
    int unit_count;
    enum topology_level level; /* of the objects that ranks are mapped to */
    int *objects, object_count, cursor;
    bool may_overload;
    struct cpu_mask *taken; /* the units that ranks of any program occupy, by their CPUs */
    int overloads;          /* how often all units have been used up */
};

bool binding_is_wanted(const struct policy *policy) {
    const struct policy_numbers *is = &policy->is;
    return policy->cpu_set ||
           (is->binding != BIND_NONE && (is->binding || is->map_level || is->cpus_per_rank));
}

static const char *find_units(struct placer *placer) {
    const struct machine *machine = placer->machine;
    const char *list = placer->policy->cpu_set;
    enum topology_level unit = policy_unit(placer->policy);
    PASS_ON(machine_select(machine, unit, list ? list : "*", &placer->allowed));
    struct cpu_mask seen = {0};
    for (const struct machine_cpu *cpu = machine->cpus; cpu < machine->cpus + machine->counts[LEVEL_HWTHREAD];
         cpu++) {
        if (!cpu_mask_has(&placer->allowed, cpu->number)) continue;
        if (cpu == machine->cpus || cpu[-1].objects[unit] != cpu->objects[unit])
            placer->units[placer->unit_count++].cpus = cpu;
        placer->units[placer->unit_count - 1].count++;
        if (!cpu_mask_has(&seen, cpu->objects[placer->level]))
            placer->objects[placer->object_count++] = cpu->objects[placer->level];
        cpu_mask_add(&seen, cpu->objects[placer->level]);
    }
    return NULL;
}

static void add_unit(const struct unit *unit, struct cpu_mask *mask) {
    for (int i = 0; i < unit->count; i++) cpu_mask_add(mask, unit->cpus[i].number);
}

static bool is_in(const struct unit *unit, enum topology_level level, int object) {
    return object == ANY_OBJECT || unit->cpus->objects[level] == object;
}

/* ---- Mapping to objects ---- */

/* Takes the first free units of an object if it has enough, and returns the first of them; else NULL. */
static const struct unit *occupy(struct placer *placer, enum topology_level level, int object,
                                 struct cpu_mask *cpus) {
    const struct unit *first = NULL;
    int missing = (int)max64(1, placer->policy->is.cpus_per_rank);
    *cpus = (struct cpu_mask){0};
    for (const struct unit *unit = placer->units; unit < placer->units + placer->unit_count && missing;
         unit++) {
        if (!is_in(unit, level, object) || cpu_mask_has(placer->taken, unit->cpus->number)) continue;
        if (!first) first = unit;
        add_unit(unit, cpus);
        missing--;
    }
    if (missing) return NULL;
    cpu_mask_join(placer->taken, cpus);
    return first;
}

/* Deals ranks to the objects in turn, passing over those that are full. Where no object is named, a rank's
 * units are still of one package if one has room. */
static const struct unit *occupy_next(struct placer *placer, struct cpu_mask *cpus) {
    const struct unit *unit = NULL;
    for (int i = 0; placer->level == LEVEL_MACHINE && i < placer->machine->counts[LEVEL_PACKAGE] && !unit;
         i++)
        unit = occupy(placer, LEVEL_PACKAGE, i, cpus);
    for (int i = 0; i < placer->object_count && !unit; i++)
        unit = occupy(placer, placer->level, placer->objects[placer->cursor++ % placer->object_count], cpus);
    return unit;
}

static const struct unit *map_rank(struct placer *placer, int index, struct cpu_mask *cpus) {
    int per_object = placer->level == LEVEL_MACHINE ? 0 : (int)placer->policy->is.per_object;
    int object = per_object ? placer->objects[index / per_object % placer->object_count] : ANY_OBJECT;
    for (int tries = 0;; tries++) {
        const struct unit *unit =
            per_object ? occupy(placer, placer->level, object, cpus) : occupy_next(placer, cpus);
        if (unit || tries || !placer->may_overload) return unit;
        for (unit = placer->units; unit < placer->units + placer->unit_count; unit++)
            for (int i = 0; i < unit->count && is_in(unit, placer->level, object); i++)
                cpu_mask_remove(placer->taken, unit->cpus[i].number);
        placer->overloads++;
    }
}

/* ---- Ranking on the host ---- */

struct mapped_rank {
    const struct unit *unit;
    int keys[3]; /* to sort by; the last is its place in the order of mapping */
};

static int mapped_compare(const void *one, const void *other) {
    const int *first = ((const struct mapped_rank *)one)->keys,
              *second = ((const struct mapped_rank *)other)->keys;
    int i = first[0] != second[0] ? 0 : first[1] != second[1] ? 1 : 2;
    return first[i] - second[i];
}

/* Either an object's ranks are consecutive, or the ranks go round the objects. As in Open MPI 5 the first is
 * the default, but ranks that share a core are better far apart. */
static void sort_by_rank(const struct placer *placer, struct mapped_rank *mapped, int count) {
    const struct policy_numbers *is = &placer->policy->is;
    enum topology_level level = is->rank_level ? is->rank_level : placer->level;
    bool fills = is->ranking ? is->ranking == DEAL_BY_FILL
                             : is->mapping != DEAL_BY_SPAN && (is->per_object || level < LEVEL_L2);
    /* By slot, ranks keep the order of mapping, and ppr maps one object after another. */
    fills |= is->ranking == DEAL_BY_SLOT && is->per_object && !is->rank_level;
    int *turns = allocated(calloc(placer->machine->counts[level], sizeof *turns));
    for (int i = 0; i < count; i++) {
        int object = mapped[i].unit->cpus->objects[level];
        mapped[i].keys[0] = fills ? 0 : turns[object]++;
        mapped[i].keys[1] = object;
        mapped[i].keys[2] = i;
    }
    free(turns);
    qsort(mapped, count, sizeof *mapped, mapped_compare);
}

/* ---- Binding ---- */

/* A rank that has only a core gets one of its hardware threads, and a rank that comes to it later the next.
 */
static void bind_to_object(const struct placer *placer, const struct unit *unit, struct rank_binding *rank) {
    const struct policy_numbers *is = &placer->policy->is;
    const struct machine_cpu *home = &unit->cpus[placer->overloads % unit->count];
    rank->is_bound = true;
    rank->home = home->number;
    enum topology_level level = is->binding == BIND_OBJECT ? is->bind_level : placer->level;
    if (is->cpus_per_rank && (is->binding != BIND_OBJECT || level >= LEVEL_CORE)) return;
    if (!is->cpus_per_rank) rank->cpus = (struct cpu_mask){0};
    struct cpu_mask object = {0};
    machine_add_object(placer->machine, level, home->objects[level], &object);
    CPU_AND_S(sizeof object, object.sets, object.sets, placer->allowed.sets);
    cpu_mask_join(&rank->cpus, &object);
}

static const char *refuse_overload(const struct placer *placer, int count) {
    bool is_whole = placer->level == LEVEL_MACHINE;
    return complain(
        "%d ranks cannot have %d %ss each%s%s, of the %d that may be used here; start fewer on each "
        "host%s",
        count, (int)max64(1, placer->policy->is.cpus_per_rank), level_name(policy_unit(placer->policy)),
        is_whole ? "" : " within one ", is_whole ? "" : level_name(placer->level), placer->unit_count,
        placer->may_overload ? "" : ", or let them share with --oversubscribe");
}

static const char *bind_to_objects(struct placer *placer, struct rank_binding *ranks, int count) {
    struct mapped_rank *mapped = allocated(calloc(count, sizeof *mapped));
    struct rank_binding *unsorted = allocated(calloc(count, sizeof *unsorted));
    memcpy(unsorted, ranks, count * sizeof *ranks); /* they differ only in what is chosen here */
    int done = 0;
    for (; done < count && (mapped[done].unit = map_rank(placer, done, &unsorted[done].cpus)); done++)
        bind_to_object(placer, mapped[done].unit, &unsorted[done]);
    if (done == count) sort_by_rank(placer, mapped, count);
    for (int i = 0; i < count && done == count; i++) ranks[i] = unsorted[mapped[i].keys[2]];
    free(mapped);
    free(unsorted);
    return done == count ? NULL : refuse_overload(placer, count);
}

/* Gives a rank the part of the units that its threads are of all ranks' threads, after `earlier` others. With
 * too few cores to go round, hardware threads are divided instead. */
static void bind_to_share(const struct placer *placer, int64_t earlier, int64_t total, bool splits_cores,
                          struct rank_binding *rank) {
    int64_t parts = splits_cores ? cpu_mask_count(&placer->allowed) : placer->unit_count;
    int64_t first = earlier * parts / total,
            end = max64(first + 1, (earlier + rank->threads) * parts / total);
    int part = 0;
    for (const struct unit *unit = placer->units; unit < placer->units + placer->unit_count; unit++)
        for (int i = 0; i < unit->count; part += ++i == unit->count || splits_cores)
            if (part >= first && part < end) cpu_mask_add(&rank->cpus, unit->cpus[i].number);
}

static const char *bind_to_listed(const struct placer *placer, int index, struct rank_binding *rank) {
    const struct policy *policy = placer->policy;
    struct cpu_mask listed = {0};
    bool is_ordered = policy->is.binding == BIND_ORDERED;
    const char *list = is_ordered ? policy->cpu_set : policy->user_cpus;
    if (!list || !policy_list_entry(list, index, &listed))
        return "binding in order needs a --cpu-list such as 0,2,4-7";
    for (int number = -1; (number = cpu_mask_next(&listed, number + 1)) != NO_CPU;) {
        if (is_ordered)
            machine_add_object(placer->machine, policy_unit(policy), number, &rank->cpus);
        else if (cpu_mask_has(&placer->allowed, number))
            cpu_mask_add(&rank->cpus, number);
        else
            return complain("CPU %d is not among those that mpiexec may use", number);
    }
    return NULL;
}

/* The program's ranks are those from `first` to before `end`, of the machine's `count`. */
static const char *bind_program(struct placer *placer, struct rank_binding *ranks, int first, int end,
                                int count) {
    const struct policy *policy = placer->policy;
    const struct policy_numbers *is = &policy->is;
    PASS_ON(find_units(placer));
    bool has_rankfile = ranks[first].slots;
    if (!has_rankfile &&
        (is->binding == BIND_OBJECT || (!is->binding && (is->map_level || is->cpus_per_rank))))
        return bind_to_objects(placer, ranks + first, end - first);
    int64_t earlier = 0, total = 0;
    for (int i = 0; i < count; i++) {
        total += ranks[i].threads;
        if (i < first) earlier = total;
    }
    for (int i = first; i < end; earlier += ranks[i++].threads) {
        struct rank_binding *rank = &ranks[i];
        if (rank->slots && is->binding != BIND_NONE)
            PASS_ON(machine_select(placer->machine, policy_unit(policy), rank->slots, &rank->cpus));
        else if (is->binding == BIND_ORDERED || is->binding == BIND_USER)
            PASS_ON(bind_to_listed(placer, i, rank));
        else if (is->binding == BIND_SHARE || (!is->binding && rank->wants_share))
            bind_to_share(placer, earlier, total, count > placer->unit_count, rank);
        else if (policy->cpu_set)
            rank->cpus = placer->allowed;
        rank->home = cpu_mask_next(&rank->cpus, 0);
        rank->is_bound = rank->home != NO_CPU;
        if (!memcmp(&rank->cpus, &placer->allowed, sizeof rank->cpus))
            rank->home = placer->units[i % placer->unit_count].cpus->number;
    }
    return NULL;
}

/* "core:PE=2" cannot mean two cores within one, and so means the next two. */
static enum topology_level mapping_level(const struct policy *policy) {
    const struct policy_numbers *is = &policy->is;
    bool follows_binding = !is->mapping && !is->cpus_per_rank && is->binding == BIND_OBJECT;
    enum topology_level level = follows_binding ? min64(is->bind_level, policy_unit(policy)) : is->map_level;
    return is->cpus_per_rank > 1 && level >= policy_unit(policy) && !is->per_object ? LEVEL_MACHINE : level;
}

const char *binding_choose(const struct machine *machine, struct rank_binding *ranks, int count,
                           bool is_crowded) {
    struct cpu_mask taken = {0};
    const char *complaint = NULL;
    for (int first = 0, end = 0; first < count && !complaint; first = end) {
        const struct policy *policy = ranks[first].policy;
        while (end < count && ranks[end].policy == policy) end++;
        int objects = machine->counts[policy->is.map_level], cpus = machine->counts[LEVEL_HWTHREAD];
        if (policy->is.assumed_objects && policy->is.assumed_objects != (uint32_t)objects)
            return complain(
                "ppr counts on the %u of %s that mpiexec's machine has, but this host has %d; use "
                "-ppn and --map-by %s instead",
                policy->is.assumed_objects, level_name(policy->is.map_level), objects,
                level_name(policy->is.map_level));
        struct placer placer = {.machine = machine,
                                .policy = policy,
                                .units = allocated(calloc(cpus, sizeof *placer.units)),
                                .level = mapping_level(policy),
                                .objects = allocated(calloc(cpus, sizeof *placer.objects)),
                                .may_overload = is_crowded || !policy->is.cpus_per_rank ||
                                                (policy->is.flags & POLICY_OVERLOAD),
                                .taken = &taken};
        complaint = bind_program(&placer, ranks, first, end, count);
        free(placer.units);
        free(placer.objects);
    }
    return complaint;
}
