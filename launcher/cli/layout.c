#include "launcher/cli/layout.h"

#include <search.h>
#include <unistd.h>

#include "launcher/launcher.h"

/* Tells an mpiexec that a rank starts that the hosts it is given are parts of this machine. */
#define SPLIT_VARIABLE "WEFT_JOB_SPLIT"

struct listed_host {
    const char *name;
    enum launch_method method;
    int node;                    /* -1 until it gets a process */
    int load;                    /* its processes */
    const struct mapper *mapper; /* the last mapper to list it, and its entry there */
    int entry;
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
    bool moves_on; /* after every process, and not only when a host is full */
};

static struct {
    const struct options *options;
    void *hosts; /* a tree */
    bool is_split;
    struct listed_host **chosen; /* by process */
} state;

/* ---- Hosts ---- */

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_this_machine(const char *name) {
    static char own[NODE_NAME_ROOM];
    if (!*own) gethostname(own, sizeof own - 1);
    bool is_short_name = strlen(name) == strcspn(own, ".") && strncasecmp(name, own, strlen(name)) == 0;
    return is_short_name || !strcasecmp(name, own) || !strcasecmp(name, "localhost") ||
           !strcmp(name, "127.0.0.1") || !strcmp(name, "::1");
}

static int host_compare(const void *one, const void *other) {
    return strcasecmp(((const struct listed_host *)one)->name, ((const struct listed_host *)other)->name);
}

static struct listed_host *host_named(const char *name) {
    static struct listed_host *this_machine;
    struct listed_host **known = tfind(&(struct listed_host){.name = name}, &state.hosts, host_compare);
    if (known) return *known;
    bool is_here = !state.is_split && !state.options->launch_agent && is_this_machine(name);
    if (is_here && this_machine) return this_machine;
    struct listed_host *host = allocated(malloc(sizeof *host));
    *host = (struct listed_host){
        .name = name, .method = is_here || state.is_split ? LAUNCH_DIRECTLY : LAUNCH_BY_AGENT, .node = -1};
    allocated(tsearch(host, &state.hosts, host_compare));
    if (is_here) this_machine = host;
    return host;
}

/* The nodes of the Slurm allocation that mpiexec runs in, if any. They are reached through srun. */
static struct hostlist slurm_hosts(void) {
    struct hostlist list = {0};
    const char *nodes = variable("SLURM_JOB_NODELIST"), *tasks = variable("SLURM_TASKS_PER_NODE");
    if (!nodes || !variable("SLURM_JOB_ID") || state.is_split) return list;
    if (!tasks) tasks = variable("SLURM_JOB_CPUS_PER_NODE");
    const char *complaint = hostlist_parse_slurm(&list, nodes, tasks), *own = variable("SLURMD_NODENAME");
    if (complaint)
        options_refuse("cannot use the Slurm allocation of '%.80s' with the tasks '%.80s': %s", nodes,
                       tasks ? tasks : "", complaint);
    for (int i = 0; i < list.count && !state.options->launch_agent; i++) {
        struct listed_host *host = host_named(list.entries[i].name);
        /* Outside a step on its node, a process is beyond the allocation's limits and accounts. */
        host->method = own && strcmp(own, host->name) == 0 ? LAUNCH_DIRECTLY : LAUNCH_BY_SRUN;
    }
    return list;
}

/* A task of srun, or a rank, has its place already, and an mpiexec that it starts stays there. */
static bool is_placed_already(void) {
    const char *step_tasks = variable("SLURM_STEP_NUM_TASKS");
    return variable(JOB_RANK_VARIABLE) || (step_tasks && strcmp(step_tasks, "1") != 0);
}

static struct hostlist split_hosts(const struct options *options) {
    int64_t processes = 0;
    for (int i = 0; i < options->program_count; i++) processes += max64(1, options->programs[i].ranks);
    processes *= options->replicas;
    struct hostlist list = {0};
    for (int i = 0, count = options->split_nodes; i < count; i++) {
        char *name = text_format("node%d", i);
        hostlist_add(&list, name, (int)min64(JOB_MAX_RANKS, max64(1, (processes + count - 1 - i) / count)),
                     0);
        free(name);
    }
    return list;
}

/* ---- Mapping ---- */

static struct mapper *mapper_create(const struct hostlist *list, const struct launch_program *program) {
    struct mapper *mapper = allocated(calloc(1, sizeof *mapper));
    mapper->entries = allocated(calloc(list->count, sizeof *mapper->entries));
    for (const struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        if (!entry->slots && !program->ranks_per_node) continue;
        struct listed_host *host = host_named(entry->name);
        bool is_new = host->mapper != mapper;
        mapper->host_count += is_new;
        host->mapper = mapper;
        /* A repeated name keeps its place in the order only when ranks go by slot. */
        if (is_new || !(program->maps_by_node || program->ranks_per_node))
            mapper->entries[host->entry = mapper->count++].host = host;
        struct host_slots *listed = &mapper->entries[host->entry];
        mapper->slots -= listed->slots;
        listed->slots = program->ranks_per_node ? program->ranks_per_node
                                                : (int)min64(JOB_MAX_RANKS, listed->slots + entry->slots);
        mapper->slots += listed->slots;
        listed->max_slots = (int)min64(JOB_MAX_RANKS, listed->max_slots + entry->max_slots);
    }
    if (!mapper->count) options_refuse("the Slurm allocation has no tasks");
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
        if (mapper->moves_on) mapper->cursor = (index + 1) % mapper->count;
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

static void map_all(const struct options *options, struct mapper *const *mappers, struct job_layout *layout) {
    int processes = options->ranks * options->replicas, count = 0;
    int32_t *nodes = allocated(calloc(processes, sizeof *nodes));
    const char **names = allocated(calloc(processes, sizeof *names));
    layout->methods = allocated(calloc(processes, sizeof *layout->methods));
    state.chosen = allocated(calloc(processes, sizeof(struct listed_host *)));
    for (int number = 0, app = 0; number < processes; app = (app + 1) % options->program_count)
        for (int end = number + options->programs[app].ranks; number < end; number++) {
            mappers[app]->moves_on = options->programs[app].maps_by_node;
            struct listed_host *host = map_process_to_host(mappers[app], number);
            if (host->node < 0) {
                names[count] = host->name;
                layout->methods[count] = host->method;
                host->node = count++;
            }
            nodes[number] = host->node;
        }
    free(state.chosen);
    layout->plan = (struct job_plan){.shape.nodes = count, .nodes = nodes, .names = names};
}

/* The hosts of the programs that name none. The list is empty if nothing speaks of hosts. */
static struct hostlist common_hosts(const struct options *options) {
    struct hostlist list = slurm_hosts();
    if (options->split_nodes) return split_hosts(options);
    if (options->programs[0].hosts.count) return options->programs[0].hosts;
    if (is_placed_already()) list.count = 0;
    if (!list.count &&
        (options->programs[0].ranks_per_node || options->replicas > 1 || options->has_hosts_by_program)) {
        list = (struct hostlist){0};
        hostlist_add(&list, "localhost", 1, 0);
        host_named("localhost")->method = LAUNCH_DIRECTLY;
    }
    return list;
}

struct job_layout layout_choose(struct options *options) {
    state.options = options;
    state.is_split = options->split_nodes || variable(SPLIT_VARIABLE);
    struct job_layout layout = {.plan.shape.nodes = 1};
    struct hostlist common = common_hosts(options);
    struct mapper **mappers = common.count ? allocated(calloc(options->program_count, sizeof(void *))) : NULL;
    for (int i = 0; i < options->program_count && mappers; i++) {
        const struct launch_program *program = &options->programs[i];
        bool has_own_hosts = i > 0 && program->hosts.count;
        bool shares_slots =
            i > 0 && !has_own_hosts && program->ranks_per_node == options->programs[0].ranks_per_node;
        mappers[i] =
            shares_slots ? mappers[0] : mapper_create(has_own_hosts ? &program->hosts : &common, program);
    }
    count_ranks(options, mappers);
    if (mappers) map_all(options, mappers, &layout);
    free(mappers);

    struct job_shape *shape = &layout.plan.shape;
    shape->ranks = options->ranks;
    shape->replicas = options->replicas;
    shape->survives_deaths = options->with_ulfm || options->replicas > 1;
    if (layout.methods && shape->nodes == 1 && layout.methods[0] == LAUNCH_DIRECTLY && shape->replicas == 1)
        layout.methods = NULL;
    if (options->split_nodes) {
        setenv(SPLIT_VARIABLE, "1", true);
        if (!variable("WEFT_INTERFACE")) setenv("WEFT_INTERFACE", "lo", true);
    }
    return layout;
}
