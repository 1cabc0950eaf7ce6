/* Gives each of an agent's processes a proxy. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/prefix.h"
#include "base/sync/thread.h"
#include "base/text.h"
#include "launcher/cluster/agent.h"
#include "launcher/replica/proxy.h"
#include "launcher/replica/relay.h"
#include "launcher/replica/replica.h"

#define LOCAL_PATHS "WEFT_LOCAL_PATHS"

/* Small enough for a pipe to keep it whole. */
struct proxy_notice {
    int number;
    bool is_fatal;
    char text[2 * KIB];
};

static uint64_t server_token;
static const struct job *own_job;
static struct table relays;    /* by number + 1 */
static struct table inherited; /* files that the user has left open for the job, by descriptor */
static struct watch notices;
static int notice_pipe = -1;

void proxies_setup(uint64_t token) { server_token = token; }

static void note_inherited_files(void) {
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        struct stat about;
        int fd = text_number(entry->d_name);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0 && fstat(fd, &about) == 0 &&
            S_ISREG(about.st_mode) &&
            !table_add(&inherited, (uint64_t)fd,
                       memcpy(allocated(malloc(sizeof about)), &about, sizeof about)))
            allocated(NULL);
    }
    if (descriptors) closedir(descriptors);
}

int proxy_inherited_descriptor(const struct stat *about) {
    const struct stat *file;
    for (uint32_t i = 0; S_ISREG(about->st_mode) && (file = table_next(&inherited, &i));)
        if (file->st_dev == about->st_dev && file->st_ino == about->st_ino)
            return (int)inherited.entries[i - 1].key;
    return -1;
}

bool proxies_take(const struct agent_frame *frame) {
    struct relay *relay = table_find(&relays, (uint64_t)frame->subject + 1);
    return relay && relay_take(relay, frame);
}

void proxy_tell(const struct proxy *proxy, bool is_fatal, const char *text) {
    struct proxy_notice notice = {proxy->number, is_fatal, ""};
    strncpy(notice.text, text, sizeof notice.text - 1);
    if (write(notice_pipe, &notice, sizeof notice) < 0) say("%s", text);
}

static void read_notice(struct watch *watch) {
    struct proxy_notice notice;
    if (read(watch->fd, &notice, sizeof notice) != sizeof notice) return;
    if (!notice.is_fatal) {
        node_parent->report(REPORT_REMARK, 0, 0, notice.text);
        return;
    }
    char *text = process_tell(own_job, notice.number, "is stopped");
    watch_fail(STATUS_FAILURE, "%s: %s", text, notice.text);
    free(text);
}

static void prepend(struct environment *environment, const char *name, const char *item) {
    const char *given = environment_get(environment, name);
    environment_put(environment, text_format("%s=%s%s%s", name, item, *given ? ":" : "", given));
}

static bool serves_nothing(const struct environment *environment) {
    return strcmp(environment_get(environment, LOCAL_PATHS), "/") == 0;
}

/* The loader splits its list at spaces and colons, so there the library is named by a descriptor. */
void proxies_extend_environment(struct environment *environment) {
    if (serves_nothing(environment)) return;
    char prefix[PATH_MAX], *library = text_format("%s/lib/weft/replica.so", installation_prefix(prefix));
    char *name = strpbrk(library, " :")
                     ? text_format("/proc/%d/fd/%d", getpid(), open(library, O_RDONLY | O_CLOEXEC))
                     : NULL;
    prepend(environment, "LD_PRELOAD", name ? name : library);
    prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
    free(name);
    free(library);
}

/* At first `listener` is the socket that the filter's own descriptor will come through. */
static void *run(void *argument) {
    struct proxy *proxy = argument;
    uint32_t number = (uint32_t)proxy->number;
    int from_process = proxy->listener, chunk = memfd_create("weft-chunk", MFD_CLOEXEC);
    proxy->listener = wire_receive_descriptor(from_process);
    proxy->chunk = ftruncate(chunk, FILE_CHUNK) == 0
                       ? mmap(NULL, FILE_CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED, chunk, 0)
                       : MAP_FAILED;
    if (proxy->chunk == MAP_FAILED) allocated(NULL);
    wire_send_descriptor(proxy->server, proxy->shares_chunk ? chunk : -1);
    wire_send(proxy->server, &(struct iovec){&number, sizeof number}, 1);
    close(chunk);
    close(from_process);
    if (proxy->listener >= 0) proxy_run(proxy);
    munmap(proxy->chunk, FILE_CHUNK);
    close(proxy->server);
    free(proxy->local_paths);
    free(proxy);
    return NULL;
}

static int reach_server_by_relay(int number) {
    int socket;
    struct relay *relay = relay_open(number, agent_send, &socket);
    if (relay && !table_add(&relays, (uint64_t)number + 1, relay)) allocated(NULL);
    return relay ? socket : -1;
}

int proxy_start(const struct rank *rank, const struct environment *environment, int *socket) {
    int ends[2];
    *socket = -1;
    if (serves_nothing(environment)) return 0;
    if (!own_job) {
        if (pipe2(ends, O_CLOEXEC) != 0) return errno;
        loop_add(&notices, ends[0], read_notice);
        notice_pipe = ends[1];
        own_job = rank->job;
        note_inherited_files();
    }
    int direct = wire_connect(server_token),
        server = direct >= 0 ? direct : reach_server_by_relay(rank->number);
    if (server < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno;
    struct proxy *proxy = allocated(malloc(sizeof *proxy));
    *proxy = (struct proxy){.number = rank->number,
                            .server = server,
                            .shares_chunk = direct >= 0,
                            .listener = ends[0],
                            .place = rank_place(rank),
                            .local_paths = allocated(strdup(environment_get(environment, LOCAL_PATHS)))};
    *socket = ends[1];
    pthread_t thread;
    int cause = thread_start(&thread, "weft-proxy", run, proxy);
    if (!cause) pthread_detach(thread);
    return cause;
}
