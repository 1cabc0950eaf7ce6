/* The shared-pointer server: rank 0 of a file whose ranks share no memory holds the shared pointer, and the
 * lock of atomic mode, for the others.
 *
 * Each of the two has a wildcard receive, which takes one request at a time from any rank and answers it. The
 * lock's then waits for the holder's release before it takes another request. So the queue of unexpected
 * messages serves as the lock's queue. */
#include <stdio.h>

#include "core/progress_thread.h"
#include "io/file.h"
#include "p2p/calls.h"

struct counter {
    struct task task;
    struct pointer_server *server;
    int tag;
    struct request *request; /* what it waits for; NULL once it has closed */
    bool is_answering;
    int64_t value;
};

struct pointer_server {
    struct file *file;
    struct counter pointer, lock;
    bool is_closing;
};

static struct buffer value_of(struct counter *counter) {
    return *HOST_BUFFER(&counter->value, counter->tag == TAG_POINTER, type_int64);
}

static int await_question(struct counter *counter) {
    struct buffer question = value_of(counter);
    counter->is_answering = false;
    return recv_start(&question, MPI_ANY_SOURCE, counter->tag, file_team(counter->server->file),
                      &counter->request);
}

static int answer(struct counter *counter, int rank) {
    struct file *file = counter->server->file;
    struct buffer value = value_of(counter);
    counter->is_answering = true;
    if (counter->tag == TAG_LOCK)
        return sendrecv_start(&value, rank, TAG_LOCK_ANSWER, &value, rank, TAG_UNLOCK, file_team(file),
                              &counter->request);
    return send_start(&value, rank, TAG_POINTER_ANSWER, file_team(file), SEND_STANDARD, &counter->request);
}

/* A failed answer means that its rank has died, and then the lock is free again. */
static bool serve(struct task *task) {
    struct counter *counter = CONTAINER_OF(task, struct counter, task);
    while (counter->request && !request_is_pending(counter->request)) {
        struct request *done = counter->request;
        int asker = done->source;
        bool is_question = !counter->is_answering && !done->cancelled && !done->error && asker >= 0 &&
                           asker < file_team(counter->server->file)->size;
        bool listens = counter->is_answering && !counter->server->is_closing;
        counter->request = NULL;
        object_release(done);
        if (is_question && counter->tag == TAG_POINTER)
            counter->value = atomic_fetch_add(&counter->server->file->shared.own.pointer, counter->value);
        int error;
        do error = is_question ? answer(counter, asker) : listens ? await_question(counter) : MPI_SUCCESS;
        while (coll_retries(error));
        if (error) boot_abort(EXIT_FAILURE, "cannot answer a question about a file");
    }
    if (counter->request) task_await(task, counter->request);
    return true;
}

static int counter_open(struct counter *counter, struct pointer_server *server, int tag) {
    *counter =
        (struct counter){.task = {.run = serve, .suits_any_thread = true}, .server = server, .tag = tag};
    TRY(await_question(counter));
    serve(&counter->task);
    return MPI_SUCCESS;
}

/* Replicas could not repeat what another thread does, so there the answers wait for a call of MPI. */
static bool wants_progress_thread(void) { return boot.map->shape.replicas == 1; }

int pointer_server_start(struct file *file) {
    struct pointer_server *server = calloc(1, sizeof *server);
    if (!server) return fail_no_memory("a file's shared pointer");
    int error = wants_progress_thread() ? progress_thread_hold() : MPI_SUCCESS;
    if (error) {
        free(server);
        return error;
    }
    server->file = file;
    file->shared.server = server;
    TRY(counter_open(&server->pointer, server, TAG_POINTER));
    return counter_open(&server->lock, server, TAG_LOCK);
}

static void describe_release(const void *subject, char *text, size_t room) {
    snprintf(text, room, "the end of an access to \"%s\"", ((const struct file *)subject)->name);
}

/* The last holder's release may still be on its way. */
void pointer_server_stop(struct file *file) {
    struct pointer_server *server = file->shared.server;
    struct counter *counters[] = {&server->pointer, &server->lock};
    server->is_closing = true;
    for (size_t i = 0; i < LENGTH(counters); i++) {
        struct request *request = counters[i]->request;
        if (request && request_is_pending(request) && !counters[i]->is_answering)
            request->class->cancel(request);
    }
    struct wait wait = WAIT(describe_release, file);
    while (server->pointer.request || server->lock.request) progress_wait(MAIN_VCI, &wait);
    if (wants_progress_thread()) progress_thread_release();
    free(server);
}
