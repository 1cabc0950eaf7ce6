#include "launcher/cli/layout.h"

#include <search.h>
#include <unistd.h>

#include "launcher/binding/machine.h"
#include "launcher/binding/rankfile.h"
#include "launcher/launcher.h"

/* Tells an mpiexec that a rank starts that the hosts it is given are parts of this machine. */
#define SPLIT_VARIABLE "WEFT_JOB_SPLIT"

struct listed_host {
    const char *name, *interface;
    enum launch_method method;
    int node;                    /* -1 until it gets a process */
    int load;                    /* its processes */
    const struct mapper *mapper; /* the last mapper to list it, and its entry there */
    int entry;
    int order, dealt; /* while a program's ranks are numbered: its first process, and how many have passed */
};

struct host_slots {
    struct listed_host *host;
    int slots, max_slots;
    int offered, vacant; /* the slots of all rounds so far, and those of them that are unused */
};

/* Maps processes to a list of hosts. When all slots are used, it goes through the list again. */
struct mapper {
    struct host_slots *entries;
    int count, cursor, host_count;
    int64_t slots;
    int stride, run; /* it moves on after `stride` processes, and with 0 only when a host is full */
};

static struct {
    const struct options *options;
    void *hosts; /* a tree */
    bool is_split;
    bool is_hostless;            /* neither the user nor a batch system has named hosts */
    struct listed_host **chosen; /* by process */
} state;

/* ---- Hosts ---- */

/* With `by_first_part`, "a.cluster" is the machine that calls itself "a". */
static bool is_this_machine(const char *name, bool by_first_part) {
    static char own[NODE_NAME_ROOM];
    if (!*own) gethostname(own, sizeof own - 1);
    size_t length = by_first_part ? strcspn(name, ".") : strlen(name);
    return (length == strcspn(own, ".") && strncasecmp(name, own, length) == 0) || !strcasecmp(name, own) ||
           text_is_among(name, "localhost|127.0.0.1|::1");
}

static int host_compare(const void *one, const void *other) {
    return strcasecmp(((const struct listed_host *)one)->name, ((const struct listed_host *)other)->name);
}

static struct listed_host *host_named(const char *name) {
    static struct listed_host *this_machine;
    struct listed_host **known = tfind(&(struct listed_host){.name = name}, &state.hosts, host_compare);
    if (known) return *known;
    bool is_here = !state.is_split && !state.options->launch_agent && is_this_machine(name, false);
    if (is_here && this_machine) return this_machine;
    struct listed_host *host = allocated(malloc(sizeof *host));
    *host = (struct listed_host){.name = name,
                                 .method = is_here || state.is_split || state.options->forks_agents
                                               ? LAUNCH_DIRECTLY
                                               : LAUNCH_BY_AGENT,
                                 .node = -1};
    allocated(tsearch(host, &state.hosts, host_compare));
    if (is_here) this_machine = host;
    return host;
}

/* Each of a list's hosts once. The entries share the list's texts. */
static struct hostlist distinct_hosts(const struct hostlist *list) {
    struct hostlist distinct = {allocated(calloc(list->count + 1, sizeof *list->entries)), 0};
    for (int i = 0; i < list->count; i++) host_named(list->entries[i].name)->dealt = 0;
    for (int i = 0; i < list->count; i++)
        if (!host_named(list->entries[i].name)->dealt++)
            distinct.entries[distinct.count++] = list->entries[i];
    return distinct;
}

/* Scripts name a batch system's starter to Hydra as if it were rsh, though Weft knows how to use it. */
static void forget_starter_as_shell(struct options *options) {
    const char *shell = options->remote_shell, *slash = shell ? strrchr(shell, '/') : NULL;
    if (shell && text_is_among(slash ? slash + 1 : shell, "srun|pbs_tmrsh|pbsdsh|blaunch|qrsh"))
        options->launcher = options->remote_shell = options->remote_arguments = NULL;
}

/* The hosts of the batch job that mpiexec runs in, if any. They are reached through its starter. */
static struct hostlist batch_hosts(struct options *options, struct job_layout *layout) {
    if (state.is_split) return (struct hostlist){0};
    struct allocation allocation = batch_allocation();
    if (!allocation.hosts.count || options->launch_agent || options->forks_agents) return allocation.hosts;
    struct hostlist distinct = distinct_hosts(&allocation.hosts);
    const char *own = variable("SLURMD_NODENAME");
    enum launch_method method = options->launcher ? LAUNCH_BY_AGENT : allocation.method;
    for (int i = 0; i < distinct.count; i++) {
        struct listed_host *host = host_named(distinct.entries[i].name);
        /* Outside a step on its node, a process is beyond a Slurm allocation's limits and accounts. The other
         * systems run the job's script on one of its hosts. */
        bool is_here = allocation.method == LAUNCH_BY_SRUN
                           ? own && strcmp(own, host->name) == 0
                           : distinct.count == 1 || is_this_machine(host->name, true);
        host->method = is_here ? LAUNCH_DIRECTLY : method;
    }
    free(distinct.entries);
    layout->starter = allocation.starter;
    return allocation.hosts;
}

static struct hostlist split_hosts(const struct options *options) {
    int64_t processes = 0;
    for (int i = 0; i < options->program_count; i++) processes += max64(1, options->programs[i].ranks);
    processes *= options->replicas;
    struct hostlist list = {0};
    for (int i = 0, count = options->split_nodes; i < count; i++) {
        char *name = text_format("node%d", i);
        int slots = (int)min64(JOB_MAX_RANKS, max64(1, (processes + count - 1 - i) / count));
        hostlist_add(&list, (struct host_entry){.name = name, .slots = slots});
        free(name);
    }
    return list;
}

/* ---- Mapping ---- */

/* Ranks are counted before any host is reached, so hosts are taken to be like this machine. */
static int objects_per_host(enum topology_level level) {
    return level == LEVEL_MACHINE ? 1 : machine_here()->counts[level];
}

/* The slots that a program gives to every host, or 0 for the hosts' own. */
static int fixed_slots(struct launch_program *program) {
    struct policy_numbers *is = &program->policy.is;
    if (program->ranks_per_node || !is->per_object) return program->ranks_per_node;
    is->assumed_objects = (uint32_t)objects_per_host(is->map_level);
    return (int)min64(JOB_MAX_RANKS, (int64_t)is->per_object * is->assumed_objects);
}

/* Under PE=COUNT a host takes only the ranks that its cores suffice for. The machine of salloc's shell says
 * nothing of that. */
static int most_slots(const struct policy *policy) {
    bool is_login_node = variable("SLURM_JOB_ID") && !variable("SLURMD_NODENAME");
    if (!policy->is.cpus_per_rank || (policy->is.flags & POLICY_OVERLOAD) || is_login_node || state.is_split)
        return JOB_MAX_RANKS;
    return (int)max64(1, objects_per_host(policy_unit(policy)) / (int)policy->is.cpus_per_rank);
}

static int stride_of(enum dealing dealing, enum topology_level level) {
    return dealing == DEAL_BY_NODE ? 1 : dealing == DEAL_BY_SPAN ? objects_per_host(level) : 0;
}

static struct mapper *mapper_create(const struct hostlist *list, struct launch_program *program) {
    const struct policy_numbers *is = &program->policy.is;
    int fixed = fixed_slots(program), most = most_slots(&program->policy);
    /* A repeated name keeps its place in the order only when ranks go by slot. */
    bool merges = is->mapping == DEAL_BY_NODE || is->mapping == DEAL_BY_SPAN || fixed || most < JOB_MAX_RANKS;
    struct mapper *mapper = allocated(calloc(1, sizeof *mapper));
    mapper->entries = allocated(calloc(list->count, sizeof *mapper->entries));
    for (const struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        struct listed_host *host = host_named(entry->name);
        bool is_local =
            !state.is_split && (host->method == LAUNCH_DIRECTLY || is_this_machine(host->name, false));
        if ((!entry->slots && !fixed) || (is_local && (is->flags & POLICY_NO_LOCAL))) continue;
        if (entry->interface) host->interface = entry->interface;
        bool is_new = host->mapper != mapper;
        mapper->host_count += is_new;
        host->mapper = mapper;
        if (is_new || !merges) mapper->entries[host->entry = mapper->count++].host = host;
        struct host_slots *listed = &mapper->entries[host->entry];
        mapper->slots -= listed->slots;
        listed->slots =
            fixed ? fixed
                  : (int)min64(most, listed->slots + (is->mapping == DEAL_BY_LINE ? 1 : entry->slots));
        mapper->slots += listed->slots;
        listed->max_slots = (int)min64(JOB_MAX_RANKS, listed->max_slots + entry->max_slots);
    }
    if (!mapper->count)
        options_refuse("%s", is->flags & POLICY_NO_LOCAL ? "--nolocal leaves no host"
                                                         : "the Slurm allocation has no tasks");
    return mapper;
}

/* A host gets another of a rank's replicas only when every host has as many. */
static bool is_apart(const struct mapper *mapper, const struct listed_host *host, int number) {
    int ranks = state.options->ranks, together = 0;
    for (int earlier = number - ranks; earlier >= 0; earlier -= ranks)
        together += state.chosen[earlier] == host;
    return together <= number / ranks / mapper->host_count;
}

static struct listed_host *map_in_round(struct mapper *mapper, int number) {
    bool has_passed_vacancy = false;
    for (int i = 0, start = mapper->cursor; i < mapper->count; i++) {
        int index = (start + i) % mapper->count;
        struct host_slots *listed = &mapper->entries[index];
        if (!listed->vacant) continue;
        if (!has_passed_vacancy) mapper->cursor = index;
        has_passed_vacancy = true;
        if (!is_apart(mapper, listed->host, number)) continue;
        listed->vacant--;
        if (mapper->stride && (++mapper->run >= mapper->stride || !listed->vacant)) {
            mapper->cursor = (index + 1) % mapper->count;
            mapper->run = 0;
        }
        return listed->host;
    }
    return NULL;
}

static void begin_round(struct mapper *mapper) {
    mapper->cursor = 0;
    for (struct host_slots *listed = mapper->entries; listed < mapper->entries + mapper->count; listed++) {
        int more = listed->max_slots ? (int)min64(listed->slots, listed->max_slots - listed->offered)
                                     : listed->slots;
        listed->offered = (int)min64(JOB_MAX_RANKS, listed->offered + more);
        listed->vacant = (int)min64(JOB_MAX_RANKS, listed->vacant + more);
    }
}

static struct listed_host *map_process_to_host(struct mapper *mapper, int number) {
    struct listed_host *host = map_in_round(mapper, number);
    if (!host) {
        begin_round(mapper);
        host = map_in_round(mapper, number);
    }
    if (!host)
        options_refuse("the hosts' max_slots leave no room for %srank %d",
                       state.options->replicas > 1 ? "the replicas of " : "", number % state.options->ranks);
    if (++host->load > NODE_MAX_RANKS)
        options_refuse("a host runs at most %d ranks, but %s would get more", NODE_MAX_RANKS, host->name);
    return state.chosen[number] = host;
}

/* ---- Ranking ---- */

struct ranked_host {
    struct listed_host *host;
    int round;
};

static int ranked_compare(const void *one, const void *other) {
    const struct ranked_host *first = one, *second = other;
    return first->round != second->round ? first->round - second->round
                                         : first->host->order - second->host->order;
}

/* Deals a program's ranks anew to the hosts that its processes have been mapped to. */
static void rank_processes(const struct policy_numbers *is, struct listed_host **chosen, int count) {
    if (!is->ranking) return;
    int stride = stride_of(is->ranking, is->rank_level ? is->rank_level : is->map_level);
    struct ranked_host *ranked = allocated(calloc(count, sizeof *ranked));
    for (int i = count - 1; i >= 0; i--) {
        chosen[i]->order = i;
        chosen[i]->dealt = 0;
    }
    for (int i = 0; i < count; i++)
        ranked[i] = (struct ranked_host){chosen[i], stride ? chosen[i]->dealt++ / stride : 0};
    qsort(ranked, count, sizeof *ranked, ranked_compare);
    for (int i = 0; i < count; i++) chosen[i] = ranked[i].host;
    free(ranked);
}

/* ---- The whole job ---- */

static void count_ranks(struct options *options, struct mapper *const *mappers) {
    int64_t ranks = 0;
    for (int i = 0; i < options->program_count; i++) {
        struct launch_program *program = &options->programs[i];
        bool fills_hosts = mappers && (options->program_count == 1 || options->has_hosts_by_program) &&
                           (i == 0 || program->hosts.count);
        int64_t usual = fills_hosts ? max64(1, mappers[i]->slots / options->replicas) : 1;
        if (!program->ranks) program->ranks = (int)min64(usual, JOB_MAX_RANKS + 1);
        ranks += program->ranks;
    }
    int most = mappers ? JOB_MAX_RANKS : NODE_MAX_RANKS;
    if (ranks * options->replicas > most)
        options_refuse("a job %shas at most %d ranks%s", mappers ? "" : "on one machine ", most,
                       options->replicas > 1 ? ", counting every replica" : "");
    options->ranks = (int)ranks;
}

static void check_ranks(const struct options *options, const struct mapper *first) {
    const struct policy *policy = &options->programs->policy;
    if (options->replicas > 1 && (policy->is.ranking || policy->rankfile))
        options_refuse(
            "--replicas keeps a rank's replicas apart, so it takes neither --rank-by nor --rankfile");
    if (policy->rankfile && options->ranks > options->rank_slots.count)
        options_refuse("rankfile %s: rank %d has no line", policy->rankfile, options->rank_slots.count);
    if (options->input_rank >= options->ranks)
        options_refuse("--stdin is %d, but the job has %d ranks", options->input_rank, options->ranks);
    if (!(policy->is.flags & POLICY_NO_OVERSUBSCRIBE) || options->has_hosts_by_program) return;
    int64_t slots = first && !state.is_hostless ? first->slots : objects_per_host(policy_unit(policy));
    if ((int64_t)options->ranks * options->replicas > slots)
        options_refuse("%d ranks would oversubscribe the %jd slots, which the options forbid", options->ranks,
                       (intmax_t)slots);
}

static void map_all(const struct options *options, struct mapper *const *mappers) {
    for (int number = 0, app = 0; number < options->ranks * options->replicas;
         app = (app + 1) % options->program_count) {
        const struct launch_program *program = &options->programs[app];
        mappers[app]->stride = stride_of(program->policy.is.mapping, program->policy.is.map_level);
        for (int i = 0; i < program->ranks; i++) map_process_to_host(mappers[app], number + i);
        rank_processes(&program->policy.is, state.chosen + number, program->ranks);
        number += program->ranks;
    }
}

static void plan_nodes(struct options *options, struct job_layout *layout) {
    size_t processes = (size_t)options->ranks * options->replicas;
    int count = 0;
    int32_t *nodes = allocated(calloc(processes, sizeof *nodes));
    const char **names = allocated(calloc(processes, sizeof *names));
    layout->methods = allocated(calloc(processes, sizeof *layout->methods));
    for (size_t number = 0; number < processes; number++) {
        struct listed_host *host = state.chosen[number];
        if (host->node < 0) {
            names[count] = host->name;
            layout->methods[count] = host->method;
            assignments_add(&options->interfaces, (char *)(host->interface ? host->interface : ""));
            host->node = count++;
        }
        nodes[number] = host->node;
    }
    layout->plan = (struct job_plan){.shape.nodes = count, .nodes = nodes, .names = names};
}

/* A slot for each rank, in their order. The rankfile then leaves nothing for the other options to map. */
static struct hostlist rankfile_hosts(struct options *options, const struct hostlist *known) {
    static struct rankfile file;
    const char *path = options->programs->policy.rankfile;
    const char *complaint = textfile_read("rankfile", path, rankfile_parse_line, &file);
    if (complaint) options_refuse("%s", complaint);
    struct hostlist distinct = distinct_hosts(known), list = {0};
    if ((complaint = rankfile_finish(&file, &distinct, &list)))
        options_refuse("rankfile %s: %s", path, complaint);
    for (int i = 0; i < distinct.count; i++)
        host_named(distinct.entries[i].name)->interface = distinct.entries[i].interface;
    free(distinct.entries);
    for (int rank = 0; rank < file.count; rank++)
        assignments_add(&options->rank_slots, file.entries[rank].slots);
    if (options->has_hosts_by_program)
        options_refuse("the rankfile names the hosts of all programs, so they take none of their own");
    for (struct launch_program *program = options->programs;
         program < options->programs + options->program_count; program++) {
        program->policy.is =
            (struct policy_numbers){.binding = program->policy.is.binding, .flags = program->policy.is.flags};
        program->ranks_per_node = 0;
    }
    return list;
}

/* The hosts of the programs that name none. The list is empty if nothing speaks of hosts. */
static struct hostlist common_hosts(struct options *options, struct job_layout *layout) {
    const struct launch_program *first = options->programs;
    struct hostlist list = batch_hosts(options, layout);
    if (options->split_nodes)
        list = split_hosts(options);
    else if (first->hosts.count)
        list = first->hosts;
    else if (batch_is_placed_already())
        list = (struct hostlist){0};
    state.is_hostless = !list.count && !first->policy.rankfile;
    if (!list.count && (first->ranks_per_node || first->policy.is.per_object || first->policy.rankfile ||
                        (first->policy.is.flags & POLICY_NO_LOCAL) || options->replicas > 1 ||
                        options->has_hosts_by_program || options->input_rank == INPUT_TO_ALL)) {
        hostlist_add(&list, (struct host_entry){.name = "localhost", .slots = 1});
        host_named("localhost")->method = LAUNCH_DIRECTLY;
    }
    return first->policy.rankfile ? rankfile_hosts(options, &list) : list;
}

/* Without hosts the universe is this machine's cores, which the ranks know. A job that a rank starts stays in
 * the rank's universe. */
static void choose_universe(struct options *options, struct mapper *const *mappers) {
    bool is_inherited = variable(JOB_RANK_VARIABLE) && variable(JOB_UNIVERSE_VARIABLE);
    if (is_inherited || assignments_find(&options->variables, JOB_UNIVERSE_VARIABLE)) return;
    int64_t slots = 0;
    for (int i = 0; i < options->program_count; i++)
        if (i == 0 || options->programs[i].hosts.count) slots += mappers[i]->slots;
    if (state.is_hostless) slots = max64(slots, job_usable_cores());
    slots = min64(JOB_MAX_RANKS, max64(options->ranks, slots / options->replicas));
    assignments_add(&options->variables, text_format(JOB_UNIVERSE_VARIABLE "=%d", (int)slots));
}

struct job_layout layout_choose(struct options *options) {
    state.options = options;
    forget_starter_as_shell(options);
    state.is_split = options->split_nodes || variable(SPLIT_VARIABLE);
    struct job_layout layout = {.plan.shape.nodes = 1};
    struct hostlist common = common_hosts(options, &layout);
    struct mapper **mappers = common.count ? allocated(calloc(options->program_count, sizeof(void *))) : NULL;
    for (int i = 0; i < options->program_count && mappers; i++) {
        struct launch_program *program = &options->programs[i];
        bool has_own_hosts = i > 0 && program->hosts.count;
        bool shares_slots = i > 0 && !has_own_hosts && fixed_slots(program) == fixed_slots(options->programs);
        mappers[i] =
            shares_slots ? mappers[0] : mapper_create(has_own_hosts ? &program->hosts : &common, program);
    }
    count_ranks(options, mappers);
    check_ranks(options, mappers ? mappers[0] : NULL);
    if (mappers) {
        state.chosen =
            allocated(calloc((size_t)options->ranks * options->replicas, sizeof(struct listed_host *)));
        map_all(options, mappers);
        plan_nodes(options, &layout);
        choose_universe(options, mappers);
        free(state.chosen);
    }
    free(mappers);

    struct job_shape *shape = &layout.plan.shape;
    shape->ranks = options->ranks;
    shape->replicas = options->replicas;
    shape->survives_deaths = options->with_ulfm || options->replicas > 1;
    if (layout.methods && shape->nodes == 1 && layout.methods[0] == LAUNCH_DIRECTLY && shape->replicas == 1 &&
        options->input_rank != INPUT_TO_ALL)
        layout.methods = NULL;
    if (options->split_nodes) {
        setenv(SPLIT_VARIABLE, "1", true);
        if (!variable("WEFT_INTERFACE")) setenv("WEFT_INTERFACE", "lo", true);
    }
    return layout;
}
