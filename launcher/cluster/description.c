#include "launcher/cluster/description.h"

#include "base/text.h"

/* One walk over the fields serves both directions, so they cannot disagree. */
struct field_walk {
    struct byte_queue *written; /* NULL when reading */
    char *next;
    size_t left;
    bool has_failed;
};

static void walk_bytes(struct field_walk *walk, void *field, size_t length) {
    if (walk->written) {
        buffer_append(walk->written, field, length);
        return;
    }
    walk->has_failed |= length > walk->left;
    if (walk->has_failed || !length) return;
    memcpy(field, walk->next, length);
    walk->next += length;
    walk->left -= length;
}

#define WALK(walk, field) walk_bytes(walk, &(field), sizeof(field))

static void walk_flag(struct field_walk *walk, bool *flag) {
    char byte = (char)*flag;
    WALK(walk, byte);
    *flag = byte != 0;
}

static void walk_text(struct field_walk *walk, const char **text) {
    if (walk->written) {
        buffer_append(walk->written, *text, strlen(*text) + 1);
        return;
    }
    size_t length = walk->left ? strnlen(walk->next, walk->left) + 1 : 1;
    walk->has_failed |= length > walk->left;
    if (walk->has_failed) return;
    *text = walk->next;
    walk->next += length;
    walk->left -= length;
}

static void walk_optional_text(struct field_walk *walk, const char **text) {
    bool is_given = *text;
    walk_flag(walk, &is_given);
    if (is_given) walk_text(walk, text);
}

/* When reading, makes the array, with a zeroed item after its end. Each item takes at least a byte. */
static void *walk_array(struct field_walk *walk, const void *array, int *count, size_t item_bytes) {
    if (walk->written) return (void *)array;
    walk->has_failed |= *count < 0 || (size_t)*count > walk->left;
    if (walk->has_failed) *count = 0;
    return allocated(calloc((size_t)*count + 1, item_bytes));
}

static char **walk_texts(struct field_walk *walk, const void *given, int *count) {
    WALK(walk, *count);
    char **texts = walk_array(walk, given, count, sizeof *texts);
    for (int i = 0; i < *count; i++) walk_text(walk, (const char **)&texts[i]);
    return texts;
}

static void walk_assignments(struct field_walk *walk, struct assignments *list) {
    list->texts = walk_texts(walk, list->texts, &list->count);
}

static void walk_policy(struct field_walk *walk, struct policy *policy) {
    WALK(walk, policy->is);
    walk_optional_text(walk, &policy->cpu_set);
    walk_optional_text(walk, &policy->user_cpus);
}

static void walk_options(struct field_walk *walk, struct options *options) {
    WALK(walk, options->grace);
    WALK(walk, options->input_rank);
    walk_flag(walk, &options->is_quiet);
    walk_flag(walk, &options->reports_bindings);
    walk_assignments(walk, &options->rank_slots);
    walk_assignments(walk, &options->interfaces);
    walk_assignments(walk, &options->variables);
    WALK(walk, options->program_count);
    options->programs =
        walk_array(walk, options->programs, &options->program_count, sizeof(struct launch_program));
    for (struct launch_program *program = options->programs;
         program < options->programs + options->program_count; program++) {
        WALK(walk, program->ranks);
        program->words = walk_texts(walk, program->words, &program->word_count);
        walk_optional_text(walk, &program->folder);
        walk_optional_text(walk, &program->abi);
        walk_optional_text(walk, &program->passed);
        walk_policy(walk, &program->policy);
        walk_assignments(walk, &program->variables);
    }
}

static bool shape_is_possible(const struct job_shape *shape) {
    return shape->ranks > 0 && shape->replicas > 0 && shape->replicas <= JOB_MAX_REPLICAS &&
           shape->ranks <= JOB_MAX_RANKS / shape->replicas && shape->first_peer < 1u << PEER_BITS;
}

static void walk_description(struct field_walk *walk, struct job_description *description) {
    struct job_plan *plan = &description->plan;
    WALK(walk, plan->shape);
    walk->has_failed |= !shape_is_possible(&plan->shape);
    int processes = walk->has_failed ? 0 : shape_processes(&plan->shape);
    int32_t *nodes = walk_array(walk, plan->nodes, &processes, sizeof *nodes);
    walk_bytes(walk, nodes, processes * sizeof *nodes);
    plan->nodes = nodes;
    plan->names = (const char **)walk_texts(walk, plan->names, &plan->shape.nodes);
    walk_options(walk, &description->options);
    walk_text(walk, &description->folder);
    walk_assignments(walk, &description->environment);
    WALK(walk, description->probe_token);
}

void description_write(const struct job_description *description, struct byte_queue *buffer) {
    struct job_description copy = *description;
    walk_description(&(struct field_walk){.written = buffer}, &copy);
}

static bool is_consistent(const struct job_description *description) {
    const struct options *options = &description->options;
    const struct job_plan *plan = &description->plan;
    int64_t ranks = 0;
    for (int i = 0; i < options->program_count; i++) {
        if (options->programs[i].ranks < 1 || options->programs[i].word_count < 1 ||
            !policy_is_possible(&options->programs[i].policy))
            return false;
        ranks += options->programs[i].ranks;
    }
    for (int number = 0; number < shape_processes(&plan->shape); number++)
        if (plan->nodes[number] < 0 || plan->nodes[number] >= plan->shape.nodes) return false;
    return ranks == plan->shape.ranks && options->grace >= 0 && options->grace <= MOST_SECONDS;
}

bool description_parse(char *bytes, size_t length, struct job_description *description) {
    *description = (struct job_description){0};
    struct field_walk walk = {.next = bytes, .left = length};
    walk_description(&walk, description);
    description->options.ranks = description->plan.shape.ranks;
    description->options.replicas = description->plan.shape.replicas;
    return !walk.has_failed && !walk.left && is_consistent(description);
}

void description_free(struct job_description *description) {
    struct options *options = &description->options;
    for (int i = 0; i < options->program_count; i++) {
        free(options->programs[i].words);
        free(options->programs[i].variables.texts);
    }
    free(options->programs);
    free(options->variables.texts);
    free(options->rank_slots.texts);
    free(options->interfaces.texts);
    free(description->environment.texts);
    free((void *)description->plan.nodes);
    free((void *)description->plan.names);
}
