/* The CPUs of a node's ranks. Unless the user or an OpenMP runtime asks for it, no rank is bound: each only
 * starts on a core of its own, and with few ranks the topology is not read. */
#include "base/text.h"
#include "launcher/node/node.h"

/* ---- Unbound ranks ---- */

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

/* Fills in a CPU for each rank, using every core before any core's second hardware thread. The choice
 * `is_fixed` if other nodes on this machine must make the same one. */
static void spread(int ranks, bool is_fixed, int *cpus) {
    struct cpu_mask unused;
    int placed = 0;
    if ((ranks == 1 && !is_fixed) || !cpu_mask_of_thread(&unused)) {
        cpus[placed++] = NO_CPU;
    } else {
        /* Starting from where the kernel put the launcher keeps unbound jobs out of each other's way. */
        int start = is_fixed ? 0 : (int)max64(0, sched_getcpu());
        struct cpu_mask cache;
        if (ranks > FEW_PROCESSES && topology_find(TOPOLOGY_FOLDER, start, LEVEL_L3, &cache))
            start = cpu_mask_next(&cache, 0);
        while (placed < ranks && cpu_mask_count(&unused))
            placed += take_one_per_core(&unused, start, ranks - placed, cpus + placed);
    }
    for (int rank = placed; rank < ranks; rank++) cpus[rank] = cpus[rank - placed];
}

/* ---- Domains ---- */

static struct map_process *own_processes(const struct job *job) {
    return map_process(job_map(job->control), job->control->first_peer);
}

static const char *topology_folder(void) {
    const char *given = getenv("WEFT_TOPOLOGY");
    return given && *given ? given : TOPOLOGY_FOLDER;
}

static int compare_places(const void *one, const void *other, void *processes) {
    int a = *(const int *)one, b = *(const int *)other;
    const uint8_t *first = ((struct map_process *)processes)[a].domains,
                  *second = ((struct map_process *)processes)[b].domains;
    for (int level = DOMAIN_LEVELS - 1; level >= 0; level--)
        if (first[level] != second[level]) return first[level] - second[level];
    return a - b;
}

/* Reorders the CPUs of unbound ranks, so that those of a domain are consecutive. Reductions join consecutive
 * ranks first. */
static void gather_by_domain(const struct job *job, int *cpus) {
    struct map_process *processes = own_processes(job);
    topology_note_domains(topology_folder(), cpus, processes, job->size);
    int *order = allocated(calloc(job->size, sizeof *order));
    for (int place = 0; place < job->size; place++) order[place] = place;
    qsort_r(order, job->size, sizeof *order, compare_places, processes);
    for (int place = 0; place < job->size; place++) order[place] = cpus[order[place]];
    memcpy(cpus, order, job->size * sizeof *cpus);
    free(order);
    topology_note_domains(topology_folder(), cpus, processes, job->size);
}

/* On a synthetic machine, unbound ranks count as being spread evenly over it. */
static void note_synthetic_domains(const struct job *job) {
    const struct machine *machine = machine_here();
    int *cpus = allocated(calloc(job->size, sizeof *cpus));
    for (int place = 0; place < job->size; place++)
        cpus[place] = machine->cpus[place * (int64_t)machine->counts[LEVEL_HWTHREAD] / job->size].number;
    gather_by_domain(job, cpus);
    free(cpus);
}

static void note_bound_domains(const struct job *job, const struct rank_binding *ranks) {
    int *cpus = allocated(calloc(job->size, sizeof *cpus));
    for (int place = 0; place < job->size; place++)
        cpus[place] = ranks[place].is_bound ? ranks[place].home : NO_CPU;
    if (ranks[0].is_bound) topology_note_domains(topology_folder(), cpus, own_processes(job), job->size);
    free(cpus);
}

/* ---- OpenMP ---- */

/* A command may set the variable too, as in "env OMP_PROC_BIND=true ./solver". */
static const char *runtime_variable(const struct options *options, const struct launch_program *program,
                                    const char *name) {
    const char *value = assignments_find(&(struct assignments){program->words, program->word_count}, name);
    if (!value) value = options_variable(options, program, name);
    return value ? value : "";
}

/* A runtime that binds its threads starts at the first CPU of the process's mask, so ranks with the same mask
 * would pile up there. But a list of CPUs that only one rank has is the user's own placement. */
static bool runtime_wants_share(const struct options *options, const struct launch_program *program) {
    const char *binding = runtime_variable(options, program, "OMP_PROC_BIND"),
               *places = runtime_variable(options, program, "OMP_PLACES"),
               *intel = runtime_variable(options, program, "KMP_AFFINITY"),
               *gnu = runtime_variable(options, program, "GOMP_CPU_AFFINITY");
    bool intel_binds = strcasestr(intel, "compact") || strcasestr(intel, "scatter") ||
                       strcasestr(intel, "balanced") || strcasestr(intel, "explicit") ||
                       *runtime_variable(options, program, "KMP_HW_SUBSET");
    bool lists_cpus = *gnu || strchr(places, '{') || strcasestr(intel, "proclist");
    if (lists_cpus && program->ranks == 1) return false;
    return intel_binds || (!strcasestr(binding, "false") && (*binding || *places || *gnu));
}

/* ---- Bound ranks ---- */

static bool may_bind(const struct options *options, int processes) {
    bool may = options->rank_slots.count || options->reports_bindings;
    for (const struct launch_program *program = options->programs;
         program < options->programs + options->program_count; program++)
        may |= binding_is_wanted(&program->policy) ||
               (processes > 1 && !program->policy.is.binding && runtime_wants_share(options, program));
    return may;
}

/* The ranks of the machine's other nodes are taken to be like this node's nearest. */
static struct rank_binding *describe_ranks(const struct job *job, int first, int total) {
    const struct options *options = job->options;
    struct rank_binding *ranks = allocated(calloc(total, sizeof *ranks));
    for (int i = 0; i < total; i++) {
        int number = job_number_at(job, (int)max64(0, min64(i - first, job->size - 1)));
        const struct launch_program *program = options_program_of(options, number);
        if (i > 0 && ranks[i - 1].policy == &program->policy) {
            ranks[i] = ranks[i - 1];
        } else {
            ranks[i].policy = &program->policy;
            ranks[i].wants_share = total > 1 && runtime_wants_share(options, program);
            ranks[i].threads = (int)max64(
                1, min64(MOST_CPUS, strtol(runtime_variable(options, program, "OMP_NUM_THREADS"), NULL, 10)));
        }
        ranks[i].slots = number < options->rank_slots.count ? options->rank_slots.texts[number] : NULL;
    }
    return ranks;
}

static void report_bindings(const struct job *job, const struct rank_binding *ranks) {
    for (int place = 0; place < job->size; place++) {
        char *cpus = ranks[place].is_bound ? machine_describe(machine_here(), &ranks[place].cpus) : NULL;
        char *deed = text_format("is %s%s", cpus ? "bound to " : "not bound", cpus ? cpus : "");
        char *line = process_tell(job, job_number_at(job, place), deed);
        node_parent->report(REPORT_REMARK, 0, 0, line);
        free(line);
        free(deed);
        free(cpus);
    }
}

/* Ranks spin only if there is a CPU for each, so those that the binding leaves out must not count. */
static void offer_cpus(struct job *job, const struct rank_binding *ranks) {
    struct cpu_mask used = {0};
    bool are_all_bound = true;
    for (int place = 0; place < job->size; place++) {
        are_all_bound &= ranks[place].is_bound;
        cpu_mask_join(&used, &ranks[place].cpus);
        if (ranks[place].is_bound) job->control->ranks[place].free_cpu = ranks[place].home;
    }
    if (are_all_bound) job->control->cores = (int)min64(job->control->cores, cpu_mask_count(&used));
}

const char *placement_choose(struct job *job, const struct share *share, struct rank_binding **bindings) {
    int first = share ? share->machine_start : 0,
        total = share ? (int)max64(share->machine_size, first + job->size) : job->size;
    int *cpus = allocated(calloc(total, sizeof *cpus));
    spread(total, total > job->size, cpus);
    if (strcmp(topology_folder(), TOPOLOGY_FOLDER) == 0)
        gather_by_domain(job, cpus + first);
    else if (job->size > FEW_PROCESSES)
        note_synthetic_domains(job);
    for (int i = 0; i < job->size; i++) job->control->ranks[i].free_cpu = cpus[first + i];
    free(cpus);
    /* Rounding down may leave none, and every rank then knows that it must not spin. */
    job->control->cores = (int)((int64_t)job->control->cores * job->size / total);

    *bindings = NULL;
    if (!may_bind(job->options, total)) return NULL;
    const struct machine *machine = machine_here();
    if (machine->is_synthetic) { /* and so each node has one of its own */
        first = 0;
        total = job->size;
    }
    struct rank_binding *ranks = describe_ranks(job, first, total);
    const char *complaint = binding_choose(machine, ranks, total, total > job->size);
    memmove(ranks, ranks + first, job->size * sizeof *ranks);
    if (!complaint && job->options->reports_bindings) report_bindings(job, ranks);
    if (!complaint) note_bound_domains(job, ranks);
    if (complaint || machine->is_synthetic) {
        free(ranks);
        return complaint;
    }
    offer_cpus(job, *bindings = ranks);
    return NULL;
}
