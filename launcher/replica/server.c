/* The server's connections and threads. */
#include "launcher/replica/server.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/sync/thread.h"
#include "launcher/cluster/root.h"
#include "launcher/replica/relay.h"
#include "launcher/replica/replica.h"

static struct job_shape shape;
static struct rank_files *ranks;
static struct relay **relays; /* by process, for those on other machines */
static struct watch listener;

static bool is_name(const struct file_name *name, const char *text) {
    return name->bytes > 0 && !text[name->bytes - 1] && name->relative < name->bytes;
}

/* `input` has room for two paths and a chunk. */
static bool receive_call(int socket, struct file_call *call, char *input) {
    const struct file_request *request = &call->request;
    if (!wire_receive(socket, &call->request, sizeof call->request) || request->op >= FILE_OP_COUNT ||
        request->names[0].bytes > PATH_MAX || request->names[1].bytes > PATH_MAX ||
        request->data_bytes > FILE_CHUNK)
        return false;
    call->names[0] = input;
    call->names[1] = call->names[0] + request->names[0].bytes;
    call->data = call->names[1] + request->names[1].bytes;
    return wire_receive(socket, input, (size_t)(call->data - input) + request->data_bytes) &&
           is_name(&request->names[0], call->names[0]) && is_name(&request->names[1], call->names[1]);
}

static bool answer_call(int socket, struct file_call *call) {
    pthread_mutex_lock(&call->files->lock);
    bool is_dead = call->files->dead & caller_of(call);
    if (!is_dead) ledger_answer(call);
    pthread_mutex_unlock(&call->files->lock);
    call->reply.warning_bytes = call->warning ? (uint32_t)strlen(call->warning) + 1 : 0;
    struct iovec parts[] = {{&call->reply, sizeof call->reply},
                            {call->output, call->reply.data_bytes},
                            {call->warning, call->reply.warning_bytes}};
    bool is_sent = !is_dead && wire_send(socket, parts, LENGTH(parts));
    free(call->output);
    free(call->warning);
    return is_sent;
}

/* The rank may make no further call, while another waits for a lock that was kept for this replica. */
static void note_departure(struct rank_files *files, int replica) {
    files->running &= ~(1u << replica);
    pthread_mutex_lock(&files->lock);
    ledger_forget_departed(files);
    pthread_mutex_unlock(&files->lock);
}

static void *serve(void *argument) {
    int socket = (int)(intptr_t)argument;
    uint32_t number;
    int shared = wire_receive_descriptor(socket);
    char *chunk = shared < 0 ? NULL : mmap(NULL, FILE_CHUNK, PROT_READ, MAP_SHARED, shared, 0);
    if (chunk == MAP_FAILED) allocated(NULL);
    if (chunk) close(shared);
    char *input = allocated(malloc(2 * PATH_MAX + FILE_CHUNK));
    bool is_known =
        wire_receive(socket, &number, sizeof number) && number < (uint32_t)shape_processes(&shape);
    for (bool is_open = is_known; is_open;) {
        struct file_call call = {&ranks[number % shape.ranks], .replica = (int)number / shape.ranks};
        is_open = receive_call(socket, &call, input);
        if (chunk && call.request.op == FILE_WRITE) {
            call.data = chunk;
            call.request.data_bytes = (uint32_t)min64(max64(call.request.values[2], 0), FILE_CHUNK);
        }
        is_open = is_open && answer_call(socket, &call);
    }
    if (is_known) note_departure(&ranks[number % shape.ranks], (int)number / shape.ranks);
    if (chunk) munmap(chunk, FILE_CHUNK);
    free(input);
    close(socket);
    return NULL;
}

static void fail_to_serve(int cause) {
    control_fail(STATUS_FAILURE, text_format("cannot serve the replicas' files: %s", strerror(cause)));
}

static void start_serving(int socket) {
    pthread_t thread;
    int cause = thread_start(&thread, "weft-files", serve, (void *)(intptr_t)socket);
    if (cause)
        fail_to_serve(cause);
    else
        pthread_detach(thread);
}

static void accept_proxy(struct watch *watch) {
    int socket = wire_accept(watch->fd);
    if (socket >= 0) start_serving(socket);
}

void file_server_start(const struct job_shape *given, uint64_t token) {
    shape = *given;
    perform_setup();
    relays = allocated(calloc(shape_processes(&shape), sizeof(struct relay *)));
    ranks = allocated(calloc(shape.ranks, sizeof *ranks));
    for (int rank = 0; rank < shape.ranks; rank++) {
        pthread_mutex_init(&ranks[rank].lock, NULL);
        ranks[rank].rank = rank;
        ranks[rank].running = ranks[rank].logged_for = ranks[rank].all = (1u << shape.replicas) - 1;
    }
    loop_add(&listener, wire_listen(token), accept_proxy);
}

static void send_to_agent(struct agent_frame frame) { root_send_to(frame.subject, frame); }

bool file_server_take(const struct agent_frame *frame) {
    if (!relays) return false;
    struct relay **relay = &relays[frame->subject];
    int socket;
    if (!*relay && (*relay = relay_open(frame->subject, send_to_agent, &socket))) start_serving(socket);
    if (!*relay) fail_to_serve(errno);
    return !*relay || relay_take(*relay, frame);
}

void file_server_note_end(int number, bool is_dead) {
    if (!ranks) return;
    struct rank_files *files = &ranks[number % shape.ranks];
    replica_set replica = 1u << number / shape.ranks;
    if (!(files->ended & replica)) *(is_dead ? &files->dead : &files->ended) |= replica;
    if (is_dead) files->running &= ~replica;
}

/* The locks are kept, since the process is about to exit. */
void file_server_finish(bool is_success) {
    for (int rank = 0; ranks && is_success && rank < shape.ranks; rank++) {
        pthread_mutex_lock(&ranks[rank].lock);
        char *warning = leftovers_finish(&ranks[rank]);
        if (warning) control_say(warning);
        free(warning);
    }
}
