/* All that a rank says to mpiexec's PMI-1 server. The rest of mpiexec is replaced by the functions here. */
// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/buffer.c"
#include "launcher/pmi/server.c"
#include "launcher/pmi/spawn.c"
// NOLINTEND(bugprone-suspicious-include)
#define FUZZ_ROUNDS 4000
#include "fuzz/fuzz.h"

static bool has_failed;
static int rank_socket;

/* mpiexec leaves the texts of a failure, and the options of a spawned job, to be freed by its exit. */
int __lsan_is_turned_off(void) { return 1; } // NOLINT(bugprone-reserved-identifier)

static void ignore_report(enum node_report report, int number, int status, const char *text) {}
const struct node_parent *node_parent = &(const struct node_parent){.report = ignore_report};

void watch_fail(int status, const char *format, ...) { has_failed = true; }
void redirect_fail(const struct rank *rank, const char *library) { has_failed = true; }
void job_inspect(struct job *job) {}
const char *options_variable(const struct options *options, const struct launch_program *program,
                             const char *name) {
    return NULL;
}
void environment_put(struct environment *environment, char *assignment) {
    if (strncmp(assignment, "PMI_SPAWNED=", strlen("PMI_SPAWNED=")) != 0) free(assignment);
}

void loop_add(struct watch *watch, int fd, void (*handle)(struct watch *watch)) { watch->fd = fd; }

void watch_close(struct watch *watch) {
    if (watch->fd >= 0) close(watch->fd);
    watch->fd = -1;
}

struct job *job_start(const struct options *options, const struct job_plan *plan, const struct share *share) {
    int ranks = 0;
    for (const struct launch_program *program = options->programs;
         program < options->programs + options->program_count; program++) {
        REQUIRE(program->ranks > 0 && program->words[0] && !program->words[program->word_count]);
        ranks += program->ranks;
    }
    REQUIRE(ranks == plan->shape.ranks && ranks <= NODE_MAX_RANKS);
    return NULL;
}

static void pair_free(void *pair) {
    free(((struct pmi_pair *)pair)->name);
    free(((struct pmi_pair *)pair)->value);
    free(pair);
}

/* Whatever the rank has said, it gets whole replies, and no more of them than it has sent lines. */
static void check_replies(int requests) {
    static char replies[256 * KIB];
    ssize_t length = recv(rank_socket, replies, sizeof replies, MSG_DONTWAIT);
    for (char *next = replies, *end; next < replies + length; next = end + 1) {
        struct pmi_request words;
        end = memchr(next, '\n', replies + length - next);
        REQUIRE(end && requests-- > 0 && strncmp(next, "cmd=", 4) == 0 &&
                pmi_parse(next, end - next, &words));
    }
}

static bool fuzz_try(const char *bytes, size_t length) {
    static struct job_control *control;
    int memory, requests = 0;
    if (!control)
        control = job_create(&(struct job_plan){.shape = {.ranks = 1, .replicas = 1, .nodes = 1}}, &memory);
    struct rank rank = {.program = "program"};
    struct job job = {
        .control = control, .size = 1, .ranks = &rank, .options = &(struct options){.ranks = 1}};
    rank.job = &job;
    has_failed = false;
    rank_socket = pmi_open(&rank, NULL);
    REQUIRE(write(rank_socket, bytes, length) == (ssize_t)length && shutdown(rank_socket, SHUT_WR) == 0);
    while (rank.pmi->watch.fd >= 0) pmi_drain(&rank);
    for (size_t i = 0; i < length; i++) requests += bytes[i] == '\n';
    check_replies(requests);
    REQUIRE(job.pmi->active == rank.pmi->is_active && job.pmi->in_barrier == 0);

    close(rank_socket);
    tdestroy(job.pmi->keys, pair_free);
    tdestroy(services, pair_free);
    services = NULL;
    free(rank.pmi->line);
    free(rank.pmi);
    free(job.pmi);
    return !has_failed;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE(
        "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=get_appnum\ncmd=get_my_kvsname\n"
        "cmd=get_universe_size\ncmd=get kvsname=k key=PMI_process_mapping\ncmd=finalize\n");
    FUZZ_EXAMPLE("cmd=put kvsname=k key=a value=b c\ncmd=barrier_in\ncmd=get kvsname=k key=a\n");
    FUZZ_EXAMPLE(
        "cmd=publish_name service=s port=p\ncmd=lookup_name service=s\ncmd=unpublish_name service=s\n");
    FUZZ_EXAMPLE(
        "mcmd=spawn\nnprocs=2\nexecname=worker\ntotspawns=2\narg1=a b\npreput_key_0=k\npreput_val_0=v\n"
        "info_key_0=wdir\ninfo_val_0=/\nendcmd\nmcmd=spawn\nnprocs=1\nexecname=other\nendcmd\n");
}
