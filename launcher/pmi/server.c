#include "launcher/pmi/server.h"

#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/pmi_wire.h"
#include "launcher/abi/redirect.h"
#include "launcher/pmi/spawn.h"

/* MPICH stores a few keys as it starts, and a few more for each communicator of a session. */
enum { MOST_KEYS_PER_RANK = 16384 };

struct pmi_client {
    struct watch watch;
    const struct rank *rank;
    bool is_active, is_in_barrier;
    int key_count;
    struct pmi_spawn *spawn; /* while such a request is being read */
    size_t used;
    char *line; /* PMI_LINE_ROOM bytes, once the rank has spoken */
};

struct pmi_job {
    void *keys; /* a tree of struct pmi_pair */
    int active, in_barrier;
};

/* The names that have been published, which all jobs share. */
static void *services;

/* ---- Names and their values ---- */

struct pmi_pair {
    char *name, *value; /* `value` is NULL if there is none any more */
};

static int pair_compare(const void *one, const void *other) {
    return strcmp(((const struct pmi_pair *)one)->name, ((const struct pmi_pair *)other)->name);
}

static struct pmi_pair *pair_find(void **tree, const char *name) {
    struct pmi_pair **found =
        name ? tfind(&(struct pmi_pair){.name = (char *)name}, tree, pair_compare) : NULL;
    return found ? *found : NULL;
}

static const char *value_of(void **tree, const char *name) {
    const struct pmi_pair *pair = pair_find(tree, name);
    return pair ? pair->value : NULL;
}

static bool value_set(struct pmi_client *client, void **tree, const char *name, const char *value) {
    if (value && strlen(value) >= PMI_VALUE_ROOM) return false;
    struct pmi_pair *pair = pair_find(tree, name);
    if (!pair) {
        if (!name || client->key_count == MOST_KEYS_PER_RANK) return false;
        client->key_count++;
        pair = allocated(malloc(sizeof *pair));
        *pair = (struct pmi_pair){.name = allocated(strdup(name))};
        allocated(tsearch(pair, tree, pair_compare));
    }
    free(pair->value);
    pair->value = value ? allocated(strdup(value)) : NULL;
    return true;
}

/* ---- Answers ---- */

static void refuse(struct pmi_client *client, const char *deed) {
    watch_fail(STATUS_FAILURE, "rank %d (%s) %s", client->rank->number, client->rank->program, deed);
    watch_close(&client->watch);
}

/* A client reads each reply before it asks again, so the socket always has room. */
PRINTF_LIKE(2) static void reply(struct pmi_client *client, const char *format, ...) {
    char line[PMI_LINE_ROOM];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    line[length++] = '\n';
    if (send(client->watch.fd, line, length, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EAGAIN)
        refuse(client, "does not read the replies to its PMI requests");
}

static const char *outcome(bool is_done) { return is_done ? "rc=0 msg=success" : "rc=1 msg=refused"; }

static void set_active(struct pmi_client *client, bool is_active) {
    client->rank->job->pmi->active += is_active - client->is_active;
    client->is_active = is_active;
    rank_place(client->rank)->state = is_active ? RANK_RUNNING : RANK_FINALIZED;
}

static void hint(const struct rank *rank) {
    static bool has_hinted;
    if (has_hinted || !isatty(STDERR_FILENO)) return;
    has_hinted = true;
    char *text = text_format("hint: %s runs on its own MPI library; mpiexec --abi mpich would run it on Weft",
                             rank->program);
    node_parent->report(REPORT_REMARK, 0, 0, text);
    free(text);
}

static void on_init(struct pmi_client *client, const struct pmi_request *request) {
    struct job *job = client->rank->job;
    const char *version = pmi_word(request, "pmi_version", PMI_KEY_ROOM);
    if (client->rank->abi) {
        redirect_fail(client->rank, NULL);
    } else if (node_parent->open_input || job_map(job->control)->shape.survives_deaths) {
        refuse(client,
               "uses its own MPI library, which mpiexec serves only on one machine and without replicas "
               "or ULFM; use --abi mpich, or that library's own mpiexec");
    } else if (!version || strcmp(version, "1") != 0) {
        refuse(client, "has an MPI library that needs a later PMI than version 1; use --abi mpich, or that "
                       "library's own mpiexec");
    } else {
        hint(client->rank);
        set_active(client, true);
        /* From now on a rank that uses Weft notifies the launcher, which then refuses the mixed job. */
        job->control->must_notify_on_join = true;
        if (job->pmi->active == 1) job_inspect(job);
        reply(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0");
    }
}

static void on_get_maxes(struct pmi_client *client, const struct pmi_request *request) {
    reply(client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0", PMI_NAME_ROOM, PMI_KEY_ROOM,
          PMI_VALUE_ROOM);
}

static void on_get_appnum(struct pmi_client *client, const struct pmi_request *request) {
    reply(client, "cmd=appnum appnum=%d rc=0", rank_place(client->rank)->app_number);
}

static void on_get_universe_size(struct pmi_client *client, const struct pmi_request *request) {
    const struct job *job = client->rank->job;
    int size = job_universe_size(job->control, options_variable(job->options, NULL, JOB_UNIVERSE_VARIABLE));
    reply(client, "cmd=universe_size size=%d rc=0", size ? size : -1);
}

/* Libraries derive the job's identity, and the names of their shared files, from this name. */
static void on_get_my_kvsname(struct pmi_client *client, const struct pmi_request *request) {
    reply(client, "cmd=my_kvsname kvsname=kvs_%d_%u rc=0", getpid(), client->rank->job->control->first_peer);
}

static void on_put(struct pmi_client *client, const struct pmi_request *request) {
    const char *value = pmi_word(request, "value", PMI_VALUE_ROOM);
    bool is_done = value && value_set(client, &client->rank->job->pmi->keys,
                                      pmi_word(request, "key", PMI_KEY_ROOM), value);
    reply(client, "cmd=put_result %s", outcome(is_done));
}

static void on_get(struct pmi_client *client, const struct pmi_request *request) {
    const char *key = pmi_word(request, "key", PMI_KEY_ROOM),
               *value = value_of(&client->rank->job->pmi->keys, key);
    if (value)
        reply(client, "cmd=get_result %s value=%s", outcome(true), value);
    else if (key && strcmp(key, "PMI_process_mapping") == 0) /* from machine 0, 1 machine has all the ranks */
        reply(client, "cmd=get_result %s value=(vector,(0,1,%d))", outcome(true), client->rank->job->size);
    else
        reply(client, "cmd=get_result rc=1 msg=no_such_key");
}

static void on_barrier_in(struct pmi_client *client, const struct pmi_request *request) {
    const struct job *job = client->rank->job;
    job->pmi->in_barrier += !client->is_in_barrier;
    client->is_in_barrier = true;
    if (job->pmi->in_barrier < job->size) return;
    job->pmi->in_barrier = 0;
    for (int i = 0; i < job->size; i++) {
        job->ranks[i].pmi->is_in_barrier = false;
        reply(job->ranks[i].pmi, "cmd=barrier_out rc=0");
    }
}

static void on_publish_name(struct pmi_client *client, const struct pmi_request *request) {
    const char *service = pmi_word(request, "service", PMI_NAME_ROOM);
    const char *port = pmi_word(request, "port", PMI_VALUE_ROOM);
    bool is_done = port && !value_of(&services, service) && value_set(client, &services, service, port);
    reply(client, "cmd=publish_result info=ok %s", outcome(is_done));
}

static void on_unpublish_name(struct pmi_client *client, const struct pmi_request *request) {
    const char *service = pmi_word(request, "service", PMI_NAME_ROOM);
    bool is_done = value_of(&services, service) && value_set(client, &services, service, NULL);
    reply(client, "cmd=unpublish_result info=ok %s", outcome(is_done));
}

static void on_lookup_name(struct pmi_client *client, const struct pmi_request *request) {
    const char *port = value_of(&services, pmi_word(request, "service", PMI_NAME_ROOM));
    reply(client, "cmd=lookup_result port=%s info=ok %s", port ? port : "none", outcome(port));
}

static void on_finalize(struct pmi_client *client, const struct pmi_request *request) {
    if (client->is_active) set_active(client, false);
    reply(client, "cmd=finalize_ack rc=0");
}

static void on_abort(struct pmi_client *client, const struct pmi_request *request) {
    const char *text = pmi_word(request, "exitcode", PMI_KEY_ROOM);
    long code = text ? strtol(text, NULL, 10) : STATUS_FAILURE;
    watch_fail(job_exit_status((int)code), "rank %d (%s) aborted the job with code %ld", client->rank->number,
               client->rank->program, code);
}

static void on_other_library(struct pmi_client *client, const struct pmi_request *request) {
    const char *library = pmi_word(request, "value", PMI_LINE_ROOM);
    if (client->rank->abi)
        redirect_fail(client->rank, library);
    else
        refuse(client, "uses another MPI library in spite of the LD_AUDIT that it has inherited");
}

/* ---- Reading requests ---- */

static void handle_request(struct pmi_client *client, char *line, size_t length) {
#define COMMAND(name)                                                                                        \
    { #name, on_##name }
    static const struct {
        const char *name;
        void (*handle)(struct pmi_client *client, const struct pmi_request *request);
    } commands[] = {COMMAND(init),         COMMAND(get_maxes),
                    COMMAND(get_appnum),   COMMAND(get_my_kvsname),
                    COMMAND(put),          COMMAND(get_universe_size),
                    COMMAND(get),          COMMAND(barrier_in),
                    COMMAND(publish_name), COMMAND(unpublish_name),
                    COMMAND(lookup_name),  COMMAND(finalize),
                    COMMAND(abort),        {PMI_OTHER_LIBRARY, on_other_library}};
    struct pmi_request request;
    bool is_parsed = pmi_parse(line, length, &request);
    const char *name = is_parsed ? pmi_word(&request, "cmd", PMI_KEY_ROOM) : NULL;
    for (size_t i = 0; i < LENGTH(commands) && name; i++)
        if (strcmp(commands[i].name, name) == 0) {
            commands[i].handle(client, &request);
            return;
        }
    if (name)
        refuse(client, text_format("has sent the unknown PMI request '%s'", name));
    else
        refuse(client,
               "has written something other than a PMI request to the descriptor in " JOB_PMI_VARIABLE);
}

static void start_spawned_job(struct pmi_client *client) {
    struct pmi_spawn *spawn = client->spawn;
    client->spawn = NULL;
    struct job_plan plan = {.shape = {.ranks = spawn->options.ranks, .replicas = 1, .nodes = 1}};
    shape_draw(&plan.shape);
    struct job *job = job_start(&spawn->options, &plan, NULL);
    if (!job) return;
    for (int i = 0; i < spawn->presets.count; i += 2)
        value_set(job->ranks[0].pmi, &job->pmi->keys, spawn->presets.texts[i], spawn->presets.texts[i + 1]);
    reply(client, "cmd=spawn_result rc=0");
}

static void handle_line(struct pmi_client *client, char *line, size_t length) {
    line[length] = '\0';
    if (!client->spawn && strcmp(line, PMI_SPAWN_START) != 0) {
        handle_request(client, line, length);
        return;
    }
    if (!client->spawn) client->spawn = pmi_spawn_create(client->rank->job->options);
    enum spawn_progress progress = pmi_spawn_read(client->spawn, line);
    if (progress == SPAWN_COMPLETE) start_spawned_job(client);
    if (progress == SPAWN_MALFORMED)
        refuse(client, "has sent a PMI request to spawn that is malformed or too large");
}

static void read_requests(struct watch *watch) {
    struct pmi_client *client = CONTAINER_OF(watch, struct pmi_client, watch);
    if (!client->line) client->line = allocated(malloc(PMI_LINE_ROOM));
    ssize_t got = recv(watch->fd, client->line + client->used, PMI_LINE_ROOM - client->used, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) watch_close(watch);
    if (got <= 0) return;
    char *next = client->line, *end = client->line + client->used + got;
    for (char *newline; watch->fd >= 0 && (newline = memchr(next, '\n', end - next)); next = newline + 1)
        handle_line(client, next, newline - next);
    client->used = end - next;
    memmove(client->line, next, client->used);
    if (client->used == PMI_LINE_ROOM)
        refuse(client, text_format("has sent a PMI request of more than %d bytes", PMI_LINE_ROOM));
}

void pmi_drain(const struct rank *rank) {
    if (rank->pmi->watch.fd >= 0) read_requests(&rank->pmi->watch);
}

int pmi_open(struct rank *rank, struct environment *environment) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return -1;
    if (!rank->job->pmi) rank->job->pmi = allocated(calloc(1, sizeof *rank->job->pmi));
    rank->pmi = allocated(calloc(1, sizeof *rank->pmi));
    rank->pmi->rank = rank;
    loop_add(&rank->pmi->watch, ends[0], read_requests);
    environment_put(environment, text_format(JOB_PMI_VARIABLE "=%d", ends[1]));
    environment_put(environment, text_format("PMI_RANK=%d", rank->number % rank->job->options->ranks));
    environment_put(environment, text_format("PMI_SIZE=%d", rank->job->options->ranks));
    environment_put(environment, text_format("MPI_LOCALRANKID=%td", rank - rank->job->ranks));
    environment_put(environment, text_format("MPI_LOCALNRANKS=%d", rank->job->size));
    environment_put(environment, rank->job->options->is_spawned ? "PMI_SPAWNED=1" : "PMI_SPAWNED=0");
    return ends[1];
}

void pmi_check_mixture(const struct job *job) {
    const struct rank *own = NULL, *other = NULL;
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->size && job->pmi && job->pmi->active;
         rank++) {
        if (rank->pmi && rank->pmi->is_active)
            other = rank;
        else if (rank->pmi && rank_place(rank)->state == RANK_RUNNING)
            own = rank;
    }
    if (own && other)
        watch_fail(STATUS_FAILURE,
                   "rank %d (%s) uses Weft, but rank %d (%s) uses its own MPI library; with --abi mpich both "
                   "use Weft",
                   own->number, own->program, other->number, other->program);
}
