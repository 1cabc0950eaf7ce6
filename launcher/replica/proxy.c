/* A proxy's loop, and its requests to the server. */
#include "launcher/replica/proxy.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_EVENTS = 64, RETRY_MILLISECONDS = 2 };

/* From Linux 6.6 on, this lets a thread and its proxy hand each other the same core. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* ---- Requests ---- */

int64_t proxy_refuse(struct proxy *proxy, const char *format, ...) {
    char text[2 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    proxy_tell(proxy, true, text);
    return OUTCOME_CLOSED;
}

static struct iovec describe(const struct target *target, struct file_name *name) {
    const char *path = target ? target->path : "";
    *name = (struct file_name){target && target->file ? target->file->handle : 0, (uint32_t)strlen(path) + 1,
                               target ? target->relative : 0};
    return (struct iovec){(void *)path, name->bytes};
}

static bool receive_answer(struct proxy *proxy, size_t bytes) {
    buffer_drop(&proxy->answer, proxy->answer.length);
    char piece[64 * KIB];
    for (size_t length; bytes; bytes -= length) {
        length = (size_t)min64((int64_t)bytes, sizeof piece);
        if (!wire_receive(proxy->server, piece, length)) return false;
        buffer_append(&proxy->answer, piece, length);
    }
    return true;
}

/* What is left of a dead replica may go on only as long as it leaves the job's files alone. */
static int64_t stop_remnant(const struct proxy *proxy, enum file_op op) {
    if (op >= FILE_RANDOM) return OUTCOME_PASS;
    kill(proxy->thread->process->pid, SIGKILL);
    return OUTCOME_CLOSED;
}

int64_t proxy_ask(struct proxy *proxy, struct file_request request, const struct target *first,
                  const struct target *second, const void *data) {
    if (proxy->has_lost_program) return stop_remnant(proxy, request.op);
    /* Only a thread that is still stopped now was alive while the request was read from it. */
    if (request.op < FILE_HAS_RUN &&
        ioctl(proxy->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &proxy->call->notice.id) != 0)
        return OUTCOME_CLOSED;
    struct iovec parts[] = {{&request, sizeof request},
                            describe(first, &request.names[0]),
                            describe(second, &request.names[1]),
                            {(void *)data, request.data_bytes}};
    struct file_reply reply;
    if (!wire_send(proxy->server, parts, LENGTH(parts)) ||
        !wire_receive(proxy->server, &reply, sizeof reply) ||
        !receive_answer(proxy, (size_t)reply.data_bytes + reply.warning_bytes)) {
        proxy->has_lost_program = true;
        return stop_remnant(proxy, request.op);
    }
    if (reply.warning_bytes) proxy_tell(proxy, false, proxy->answer.bytes + reply.data_bytes);
    proxy->answer.length = reply.data_bytes;
    switch (reply.verdict) {
    case VERDICT_DONE: return reply.result;
    case VERDICT_LATER: return OUTCOME_LATER;
    case VERDICT_LOCAL: return OUTCOME_PASS;
    case VERDICT_SEND_DATA:
        request.data_bytes = (uint32_t)request.values[2];
        return proxy_ask(proxy, request, first, second, data);
    default: return proxy_refuse(proxy, "%s", proxy->answer.bytes);
    }
}

/* ---- Calls ---- */

static int64_t handle_call(struct proxy *proxy) {
    struct traced_thread *thread = proxy->thread = thread_find(proxy, (pid_t)proxy->call->notice.pid);
    if (!thread) return -EIO;
    thread_settle(proxy, thread);
    if (thread->is_exempt) {
        thread->is_exempt = false;
        return OUTCOME_PASS;
    }
    const struct call_form *form = call_forms;
    while (form->number != proxy->call->notice.data.nr) form++;
    proxy->has_started |= form->number != SYS_execve;
    return proxy->has_started ? form->handle(proxy, form) : OUTCOME_PASS;
}

/* Returns false if the call is put off. */
static bool try_call(struct proxy *proxy, struct stopped_call *call) {
    proxy->call = call;
    int64_t outcome = handle_call(proxy);
    proxy->call = NULL;
    if (outcome == OUTCOME_LATER || outcome == OUTCOME_CLOSED) return outcome == OUTCOME_CLOSED;
    struct seccomp_notif_resp response = {.id = call->notice.id};
    if (outcome == OUTCOME_PASS)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (outcome < 0)
        response.error = (int32_t)outcome;
    else
        response.val = outcome;
    ioctl(proxy->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    return true;
}

static void take_call(struct proxy *proxy, struct stopped_call *call) {
    if (try_call(proxy, call)) return;
    struct stopped_call *kept = allocated(malloc(sizeof *kept));
    *kept = *call;
    list_append(&proxy->put_off, &kept->link);
}

static void retry_calls(struct proxy *proxy) {
    for (struct list *link = proxy->put_off.next, *next; link != &proxy->put_off; link = next) {
        next = link->next;
        if (!try_call(proxy, CONTAINER_OF(link, struct stopped_call, link))) continue;
        list_remove(link);
        free(CONTAINER_OF(link, struct stopped_call, link));
    }
}

/* ---- The loop ---- */

void proxy_watch(struct proxy *proxy, struct proxy_watch *watch) {
    struct epoll_event event = {watch->is_process ? EPOLLIN : 0, {watch}};
    epoll_ctl(proxy->events, EPOLL_CTL_ADD, watch->fd, &event);
}

static void take_end(struct proxy *proxy, struct proxy_watch *watch) {
    epoll_ctl(proxy->events, EPOLL_CTL_DEL, watch->fd, NULL);
    if (watch->is_process)
        process_forget(proxy, CONTAINER_OF(watch, struct traced_process, watch));
    else
        served_forget(proxy, CONTAINER_OF(watch, struct served_file, watch));
}

/* Takes the ends of processes and files, and gives the listener's events. */
static uint32_t take_events(struct proxy *proxy, int milliseconds) {
    uint32_t of_listener = 0;
    struct epoll_event events[MOST_EVENTS];
    for (int count = MOST_EVENTS; count == MOST_EVENTS; milliseconds = 0) {
        count = epoll_wait(proxy->events, events, MOST_EVENTS, milliseconds);
        for (int i = 0; i < count; i++)
            if (events[i].data.ptr)
                take_end(proxy, events[i].data.ptr);
            else
                of_listener = events[i].events;
    }
    return of_listener;
}

static void finish(struct proxy *proxy) {
    void *item;
    retry_calls(proxy);
    for (uint32_t i = 0; (item = table_next(&proxy->files, &i)); i--) served_forget(proxy, item);
    for (uint32_t i = 0; (item = table_next(&proxy->processes, &i)); i--) process_forget(proxy, item);
    table_clear(&proxy->files);
    table_clear(&proxy->processes);
    table_clear(&proxy->threads);
    table_clear(&proxy->shared_memory);
    buffer_free(&proxy->answer);
    free(proxy->first_folder);
    close(proxy->events);
    close(proxy->listener);
}

/* Whatever has ended before a call was made is taken before that call, hence the second look. */
void proxy_run(struct proxy *proxy) {
    list_init(&proxy->put_off);
    proxy->events = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(proxy->events, EPOLL_CTL_ADD, proxy->listener, &(struct epoll_event){EPOLLIN, {NULL}}) != 0)
        proxy_refuse(proxy, "mpiexec cannot watch its calls: %s", strerror(errno));
    ioctl(proxy->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    for (uint32_t events = proxy->events < 0 ? EPOLLHUP : 0; !(events & EPOLLHUP);) {
        events = take_events(proxy, list_is_empty(&proxy->put_off) ? -1 : RETRY_MILLISECONDS);
        struct stopped_call call = {0};
        if ((events & EPOLLIN) && ioctl(proxy->listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notice) == 0) {
            take_events(proxy, 0);
            take_call(proxy, &call);
        }
        retry_calls(proxy);
    }
    finish(proxy);
}
