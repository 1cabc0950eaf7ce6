/* The description of a job, as an agent gets it. */
// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/binding/machine.c"
#include "launcher/binding/policy.c"
#include "launcher/buffer.c"
#include "launcher/cli/textfile.c"
#include "launcher/cluster/description.c"
// NOLINTEND(bugprone-suspicious-include)
#include "fuzz/fuzz.h"

static void check_map(const struct job_plan *plan) {
    struct job_map *map = allocate(map_bytes(&plan->shape), 1);
    map_build(map, plan);
    for (int rank = 0; rank < plan->shape.ranks; rank++)
        REQUIRE(map_rank_of_peer(map, map_peer_of_rank(map, rank)) == rank);
    free(map);
}

static void check_programs(const struct options *options) {
    int ranks = 0;
    for (int i = 0; i < options->program_count; i++) {
        const struct launch_program *program = &options->programs[i];
        REQUIRE(program->ranks > 0 && program->words[0] && !program->words[program->word_count]);
        ranks += program->ranks;
    }
    REQUIRE(ranks == options->ranks);
}

/* Several spellings are read alike, such as those of true. What is written must read back the same. */
static void check_round_trip(const struct job_description *description, size_t length) {
    struct byte_queue first = {0}, second = {0};
    struct job_description again;
    description_write(description, &first);
    REQUIRE(first.length == length && description_parse(first.bytes, length, &again));
    description_write(&again, &second);
    REQUIRE(second.length == length && memcmp(first.bytes, second.bytes, length) == 0);
    description_free(&again);
    buffer_free(&first);
    buffer_free(&second);
}

static bool fuzz_try(const char *bytes, size_t length) {
    char *copy = fuzz_copy(bytes, length);
    struct job_description description;
    bool is_valid = description_parse(copy, length, &description);
    if (is_valid) {
        check_map(&description.plan);
        check_programs(&description.options);
        check_round_trip(&description, length);
    }
    description_free(&description);
    free(copy);
    return is_valid;
}

static void fuzz_list_examples(void) {
    char *words[] = {"./solver", "a b", NULL}, *variables[] = {"HOME=/home/me", "X="};
    struct launch_program programs[] = {
        {.words = words, .word_count = 2, .ranks = 1, .folder = "/work", .abi = "mpich"},
        {.words = words,
         .word_count = 2,
         .ranks = 2,
         .variables = {variables, 1},
         .passed = "X",
         .policy = {.is.binding = BIND_USER, .cpu_set = "0-3", .user_cpus = "1,0"}}};
    struct job_description description = {
        .options = {.programs = programs, .program_count = 2, .grace = 5, .rank_slots = {words, 2}},
        .plan = {.shape = {.ranks = 3, .nodes = 2, .first_peer = JOB_MAX_RANKS},
                 .nodes = (const int32_t[]){0, 1, 1, 1, 0, 0},
                 .names = (const char *const[]){"alpha", "beta"}},
        .folder = "/",
        .environment = {variables, 2}};
    for (description.plan.shape.replicas = 1; description.plan.shape.replicas <= 2;
         description.plan.shape.replicas++) {
        struct byte_queue bytes = {0};
        description_write(&description, &bytes);
        fuzz_example(bytes.bytes, bytes.length);
        buffer_free(&bytes);
    }
}
