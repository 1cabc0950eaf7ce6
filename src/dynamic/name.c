/* Published names.
 *
 * On its host, each is a handout (monitor.h) at the address "weft-name-USER-HASH-JOB-SLOT". Binding that
 * keeps a job from publishing a name twice. A name takes the first free slot, which is 0 unless another of
 * the job's has the same hash. Other jobs find the addresses in the kernel's list of sockets, and whoever
 * fetches a handout compares the whole name.
 *
 * In a job of several nodes the launcher keeps the names too (boot/job.h, boot/pmi/names.h), and is asked
 * first. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/text.h"
#include "boot/pmi/names.h"
#include "dynamic/dynamic.h"
#include "dynamic/jobs.h"
#include "dynamic/monitor.h"

struct publication {
    char service[KIB], port[KIB];
};

static int prepare(const char *service) {
    TRY(dynamic_refuse_replicas());
    if (strnlen(service, KIB) == KIB)
        return fail(MPI_ERR_ARG, "service_name is longer than %d characters", KIB - 1);
    return monitor_start();
}

/* ---- In the launcher ---- */

static bool has_told_launcher;

static bool spans_nodes(void) { return boot.map->shape.nodes > 1; }

/* A process has one request under way at a time. The answer replaces it. */
static int ask_mpiexec(struct name_request *request) {
    static bool is_taken;
    struct wait wait = SOCKET_WAIT("mpiexec's list of names");
    while (is_taken || boot_own_place()->name_phase != NAME_IDLE) TRY(socket_wait(-1, 0, &wait));
    is_taken = true;
    boot_send_name_request(request);
    int error = MPI_SUCCESS;
    while (!error && boot_own_place()->name_phase != NAME_IDLE) error = socket_wait(-1, 0, &wait);
    if (!error) *request = *job_name_request(boot.node.control, boot.place);
    is_taken = false;
    vci_notify(MAIN_VCI);
    return error;
}

static int ask_launcher(struct name_request *request) {
    has_told_launcher |= request->action == NAME_PUBLISH;
    if (boot_launcher_keeps_names()) return ask_mpiexec(request);
    const char *complaint = names_ask_external(request);
    return complaint ? fail(MPI_ERR_OTHER, "%s", complaint) : MPI_SUCCESS;
}

static struct name_request request_for(enum name_action action, const char *service, const char *port) {
    struct name_request request = {.action = action};
    text_copy(request.service, sizeof request.service, service);
    text_copy(request.port, sizeof request.port, port);
    return request;
}

static int unpublish_in_launcher(enum name_action action, const char *service) {
    struct name_request request = request_for(action, service, "");
    return has_told_launcher ? ask_launcher(&request) : MPI_SUCCESS;
}

void names_rest(void) {
    unpublish_in_launcher(NAME_UNPUBLISH_ALL, "");
    has_told_launcher = false;
}

/* ---- On this host ---- */

/* Tells this node of this job from all others on the host. The upper half is the job's first peer. */
static uint64_t own_job(void) {
    return (uint64_t)boot.map->shape.first_peer << 32 | (uint32_t)system_inode_of(boot.node.memory_fd);
}

static struct address address_start(const char *service) {
    struct address address = {0};
    snprintf(address.text, sizeof address.text, "weft-name-%x-%016" PRIx64 "-", (unsigned)geteuid(),
             text_hash(service));
    return address;
}

static struct address own_address(const char *service, int slot) {
    struct address address = address_start(service);
    text_append(address.text, sizeof address.text, "%" PRIx64 "-%x", own_job(), (unsigned)slot);
    return address;
}

/* Returns 0, ENOENT if there is no such service at the address, or another errno value. */
static int fetch(const struct address *address, const char *service, struct publication *found) {
    int cause = socket_fetch(address, found, sizeof *found, NULL);
    if (cause == ECONNREFUSED || cause == ECONNRESET || cause == EACCES || cause == EPROTO) return ENOENT;
    return cause || strncmp(found->service, service, sizeof found->service) == 0 ? cause : ENOENT;
}

/* Whose names to take, the best first. */
enum kinship { OWN_JOB, MET_JOB, ANY_JOB };

static enum kinship kinship_with(uint64_t job) {
    return job == own_job() ? OWN_JOB : job_is_met((peer_id)(job >> 32)) ? MET_JOB : ANY_JOB;
}

/* The addresses on this host that have the service's hash. The caller frees them. */
static int list_addresses(const char *service, struct address **addresses, size_t *count) {
    struct address start = address_start(service);
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets) return errno == ENOENT || errno == EACCES ? 0 : errno;
    int cause = 0;
    for (char line[256]; !cause && fgets(line, sizeof line, sockets);) {
        char *name = strstr(line, " @");
        if (!name || !text_starts_with(name + 2, start.text)) continue;
        name[strcspn(name, "\n")] = '\0';
        struct address *more = array_extend(*addresses, *count, sizeof *more);
        if (more) text_copy((*addresses = more)[(*count)++].text, sizeof more->text, name + 2);
        cause = more ? 0 : ENOMEM;
    }
    fclose(sockets);
    return cause;
}

/* Returns as fetch does. */
static int find_on_host(const char *service, enum kinship farthest, struct publication *found) {
    struct address first = own_address(service, 0), *addresses = NULL;
    size_t count = 0, job_at = strlen(address_start(service).text);
    int cause = fetch(&first, service, found);
    if (cause != ENOENT) return cause;
    int problem = list_addresses(service, &addresses, &count);
    for (enum kinship kinship = OWN_JOB; kinship <= farthest; kinship++)
        for (size_t i = 0; i < count && cause == ENOENT; i++)
            if (kinship_with(strtoull(addresses[i].text + job_at, NULL, 16)) == kinship)
                cause = fetch(&addresses[i], service, found);
    free(addresses);
    return cause && problem ? problem : cause;
}

/* Returns 0, EADDRINUSE if this job has the name already, or another errno value. */
static int offer_on_host(const struct publication *publication) {
    struct publication found;
    int cause = find_on_host(publication->service, OWN_JOB, &found);
    if (cause != ENOENT) return cause ? cause : EADDRINUSE;
    for (int slot = 0;; slot++) {
        struct address address = own_address(publication->service, slot);
        cause = handout_offer(&address, publication, sizeof *publication, -1);
        /* A slot that is bound but does not answer yet is taken to be for the same name. */
        if (cause != EADDRINUSE || socket_fetch(&address, &found, sizeof found, NULL) ||
            strncmp(found.service, publication->service, sizeof found.service) == 0)
            return cause;
    }
}

/* ---- The program's calls ---- */

int name_publish(const char *service, const char *port) {
    TRY(prepare(service));
    struct publication publication = {0};
    text_copy(publication.service, sizeof publication.service, service);
    if (port[text_copy(publication.port, MPI_MAX_PORT_NAME, port)])
        return fail(MPI_ERR_PORT, "port_name does not fit in MPI_MAX_PORT_NAME (%d) bytes",
                    MPI_MAX_PORT_NAME);
    struct name_request request = request_for(NAME_PUBLISH, service, port);
    if (spans_nodes()) TRY(ask_launcher(&request));
    int cause = spans_nodes() && !request.has_succeeded ? EADDRINUSE : offer_on_host(&publication);
    if (!cause) return MPI_SUCCESS;
    if (request.has_succeeded) TRY(unpublish_in_launcher(NAME_UNPUBLISH, service));
    return fail(MPI_ERR_SERVICE, "cannot publish \"%.80s\": %s", service,
                cause == EADDRINUSE ? "this job has published it already" : strerror(cause));
}

int name_unpublish(const char *service, const char *port) {
    TRY(prepare(service));
    struct publication publication = {0};
    bool fits = !port[text_copy(publication.port, MPI_MAX_PORT_NAME, port)];
    text_copy(publication.service, sizeof publication.service, service);
    const struct handout *handout = fits ? handout_find_data(&publication, sizeof publication) : NULL;
    if (!handout)
        return fail(MPI_ERR_SERVICE, "this process has not published \"%.80s\" for that port", service);
    handout_withdraw(&handout->address);
    return unpublish_in_launcher(NAME_UNPUBLISH, service);
}

int name_look_up(const char *service, char *port) {
    TRY(prepare(service));
    struct name_request request = request_for(NAME_LOOK_UP, service, "");
    if (spans_nodes()) TRY(ask_launcher(&request));
    struct publication found;
    int cause = request.has_succeeded ? 0 : find_on_host(service, ANY_JOB, &found);
    if (cause == ENOENT)
        return fail(MPI_ERR_NAME, "no running process %sof this user on this host has published \"%.80s\"%s",
                    spans_nodes() ? "of this job, or " : "", service,
                    boot.starter == STARTER_OTHER && spans_nodes()
                        ? "; under srun --mpi=pmix, names do not reach a job's other hosts"
                        : "");
    if (cause) return fail(MPI_ERR_NAME, "cannot look up \"%.80s\": %s", service, strerror(cause));
    text_copy(port, MPI_MAX_PORT_NAME, request.has_succeeded ? request.port : found.port);
    return MPI_SUCCESS;
}
