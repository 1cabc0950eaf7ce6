#include "launcher/binding/policy.h"

#include "base/text.h"
#include "boot/job.h"
#include "launcher/binding/machine.h"
#include "launcher/cli/textfile.h"

#define OBJECTS "hwthread, core, l1cache, l2cache, l3cache, numa, package"

/* Takes the names of Open MPI, Hydra and Intel MPI. */
static bool parse_level(const char *word, uint32_t *level) {
    static const char *const names[LEVEL_COUNT] = {"node|machine|board",
                                                   "package|socket|sock",
                                                   "numa",
                                                   "l3cache|l3ucache|l3dcache|cache3|cache",
                                                   "l2cache|l2ucache|l2dcache|cache2",
                                                   "l1cache|l1ucache|l1dcache|cache1",
                                                   "core",
                                                   "hwthread"};
    for (uint32_t i = 0; word && i < LEVEL_COUNT; i++)
        if (text_is_among(word, names[i])) {
            *level = i;
            return true;
        }
    return false;
}

static const char *parse_amount(const char *what, const char *text, int most, uint32_t *amount) {
    int number = text_number(text);
    if (number < 1 || number > most)
        return complain("%s needs a number from 1 to %d, not '%.40s'", what, most, text ? text : "");
    *amount = (uint32_t)number;
    return NULL;
}

/* Open MPI 4 parts modifiers with commas, and Open MPI 5 with colons. A list of CPUs has commas of its own,
 * and a file's name may have anything. */
static char *take_modifier(char **rest) {
    bool is_list = strncasecmp(*rest, "pe-list=", strlen("pe-list=")) == 0;
    return strsep(rest, strncasecmp(*rest, "file=", strlen("file=")) == 0 ? "" : is_list ? ":" : ":,");
}

static const char *parse_map_modifier(struct policy *policy, char *modifier) {
    static const struct {
        const char *names;
        uint32_t flag;
    } flags[] = {{"hwtcpus", POLICY_HWTHREADS},
                 {"oversubscribe", POLICY_OVERLOAD},
                 {"nooversubscribe", POLICY_NO_OVERSUBSCRIBE},
                 {"nolocal", POLICY_NO_LOCAL},
                 {"corecpus|inherit|noinherit|1", 0}};
    char *value = modifier, *name = strsep(&value, "=");
    for (size_t i = 0; i < LENGTH(flags) && !value; i++)
        if (text_is_among(name, flags[i].names)) {
            policy->is.flags |= flags[i].flag;
            return NULL;
        }
    if (text_is_among(name, "pe")) return parse_amount("PE", value, MOST_CPUS, &policy->is.cpus_per_rank);
    if (value && text_is_among(name, "pe-list"))
        return machine_select(NULL, LEVEL_CORE, policy->cpu_set = value, NULL);
    if (value && text_is_among(name, "file"))
        policy->rankfile = value;
    else if (!value && text_is_among(name, "span"))
        policy->is.mapping = DEAL_BY_SPAN;
    else if (!value && text_is_among(name, "ordered") && policy->cpu_set)
        policy->is.binding = BIND_ORDERED;
    else
        return complain("the modifiers are PE=COUNT, PE-LIST=LIST, ORDERED, SPAN, HWTCPUS, NOLOCAL and "
                        "[NO]OVERSUBSCRIBE, not '%.40s'",
                        name);
    return NULL;
}

const char *policy_parse_mapping(struct policy *policy, char *text) {
    bool starts_with_list = strncasecmp(text, "pe-list=", strlen("pe-list=")) == 0;
    const char *word = starts_with_list ? "" : strsep(&text, ":");
    policy->is.map_level = policy->is.per_object = 0;
    policy->is.mapping = text_is_among(word, "node")  ? DEAL_BY_NODE
                         : text_is_among(word, "seq") ? DEAL_BY_LINE
                                                      : DEAL_BY_SLOT;
    if (!*word) policy->is.mapping = DEAL_DEFAULT; /* there are only modifiers */
    if (text_is_among(word, "ppr")) {
        PASS_ON(parse_amount("ppr", strsep(&text, ":"), NODE_MAX_RANKS, &policy->is.per_object));
        if (!parse_level(strsep(&text, ":,"), &policy->is.map_level))
            return "ppr:COUNT needs a colon and one of " OBJECTS " or node";
    } else if ((*word || !text) && !text_is_among(word, "slot|seq|rankfile") &&
               !parse_level(word, &policy->is.map_level)) {
        return complain("it needs slot, node, " OBJECTS " or ppr:COUNT:OBJECT, not '%.40s'", word);
    }
    while (text) PASS_ON(parse_map_modifier(policy, take_modifier(&text)));
    if (text_is_among(word, "rankfile") == (policy->rankfile != NULL) ||
        (policy->rankfile && !text_is_among(word, "seq")))
        return NULL;
    return "FILE=PATH belongs to rankfile, which needs it; other files are named with --hostfile";
}

const char *policy_parse_ranking(struct policy *policy, char *text) {
    const char *word = strsep(&text, ":");
    policy->is.rank_level = LEVEL_MACHINE;
    policy->is.ranking = text_is_among(word, "node")   ? DEAL_BY_NODE
                         : text_is_among(word, "span") ? DEAL_BY_SPAN
                         : text_is_among(word, "fill") ? DEAL_BY_FILL
                                                       : DEAL_BY_SLOT;
    if (!text_is_among(word, "slot|span|fill") && !parse_level(word, &policy->is.rank_level))
        return complain("it needs slot, node, fill, span or one of " OBJECTS ", not '%.40s'", word);
    if (text && !text_is_among(text, "span|fill"))
        return complain("the modifiers are SPAN and FILL, not '%.40s'", text);
    if (text) policy->is.ranking = text_is_among(text, "span") ? DEAL_BY_SPAN : DEAL_BY_FILL;
    return NULL;
}

/* Hydra writes "core:2" for two cores each. */
static const char *parse_bind_modifier(struct policy *policy, const char *modifier) {
    if (text_is_among(modifier, "overload-allowed|overload"))
        policy->is.flags |= POLICY_OVERLOAD;
    else if (text_is_digits(modifier) && policy->is.bind_level >= LEVEL_CORE)
        return parse_amount("it", modifier, MOST_CPUS, &policy->is.cpus_per_rank);
    else if (text_is_among(modifier, "no-overload"))
        policy->is.flags |= POLICY_NO_OVERSUBSCRIBE;
    else if (!text_is_among(modifier, "if-supported|1|compact") &&
             !(text_is_among(modifier, "ordered") && policy->is.binding == BIND_ORDERED))
        return complain(
            "it cannot take the modifier '%.40s'; for several CPUs each, use --map-by OBJECT:PE=COUNT",
            modifier);
    return NULL;
}

const char *policy_parse_binding(struct policy *policy, char *text) {
    const char *word = strsep(&text, ":");
    policy->is.bind_level = LEVEL_MACHINE;
    if (text_is_among(word, "user")) {
        policy->is.binding = BIND_USER;
        policy->user_cpus = text;
        if (text && policy_list_entry(text, 0, &(struct cpu_mask){0})) return NULL;
        return complain("user needs a colon and a list of CPUs such as 0+2,1,4-7, not '%.40s'",
                        text ? text : "");
    }
    if (text_is_among(word, "share"))
        policy->is.binding = BIND_SHARE;
    else if (text_is_among(word, "cpu-list"))
        policy->is.binding = BIND_ORDERED;
    else if (text_is_among(word, "none") ||
             parse_level(text_is_among(word, "rr") ? "hwthread" : word, &policy->is.bind_level))
        policy->is.binding = policy->is.bind_level == LEVEL_MACHINE ? BIND_NONE : BIND_OBJECT;
    else
        return complain("it needs " OBJECTS ", share, user:CPUS or none, not '%.40s'", word);
    while (text) PASS_ON(parse_bind_modifier(policy, strsep(&text, ":,")));
    return NULL;
}

void policy_inherit(struct policy *policy, const struct policy *other) {
    struct policy_numbers *own = &policy->is;
    if (!own->cpus_per_rank && !own->mapping) own->cpus_per_rank = other->is.cpus_per_rank;
    if (!own->mapping) {
        own->mapping = other->is.mapping;
        own->map_level = other->is.map_level;
        own->per_object = other->is.per_object;
    }
    if (!own->ranking) {
        own->ranking = other->is.ranking;
        own->rank_level = other->is.rank_level;
    }
    if (!own->binding) {
        own->binding = other->is.binding;
        own->bind_level = other->is.bind_level;
        policy->user_cpus = other->user_cpus;
    }
    own->flags |= other->is.flags;
    if (!policy->cpu_set) policy->cpu_set = other->cpu_set;
    if (!policy->rankfile) policy->rankfile = other->rankfile;
}

bool policy_is_possible(const struct policy *policy) {
    const struct policy_numbers *is = &policy->is;
    return is->mapping < DEALING_COUNT && is->ranking < DEALING_COUNT && is->binding < BINDING_COUNT &&
           is->map_level < LEVEL_COUNT && is->rank_level < LEVEL_COUNT && is->bind_level < LEVEL_COUNT &&
           is->per_object <= NODE_MAX_RANKS && is->cpus_per_rank <= MOST_CPUS &&
           (is->binding != BIND_USER || policy->user_cpus);
}

enum topology_level policy_unit(const struct policy *policy) {
    bool counts_hwthreads = (policy->is.flags & POLICY_HWTHREADS) || policy->is.map_level == LEVEL_HWTHREAD ||
                            (policy->is.bind_level == LEVEL_HWTHREAD && policy->is.cpus_per_rank);
    return counts_hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE;
}

/* Adds entry `wanted` to the mask, and returns the number of entries, or 0 for a malformed list. */
static int64_t walk_entries(const char *list, int64_t wanted, struct cpu_mask *mask) {
    int64_t entry = 0;
    for (int first, last; cpu_range_take(&list, &first, &last) && strchr(",+", *list); list++) {
        if (wanted >= entry && wanted - entry <= last - first)
            cpu_mask_add(mask, first + (int)(wanted - entry));
        entry += last - first + (*list != '+');
        if (!*list) return entry;
    }
    return 0;
}

bool policy_list_entry(const char *list, int rank, struct cpu_mask *mask) {
    int64_t count = walk_entries(list, -1, mask);
    return count && walk_entries(list, rank % count, mask);
}
