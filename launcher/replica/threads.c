/* The processes and threads of a replica, and what the proxy finds out about them. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/system.h"
#include "launcher/replica/proxy.h"

/* The smallest page. A text may end just before one that is not mapped. */
enum { TEXT_STEP = 4 * KIB };

static long number_after(const char *text, const char *heading, int base) {
    const char *line = strstr(text, heading);
    return line ? strtol(line + strlen(heading), NULL, base) : 0;
}

/* ---- Comings and goings ---- */

static char *true_folder(pid_t pid) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    return readlink(link, path, sizeof path - 1) > 0 ? allocated(strdup(path)) : NULL;
}

static struct traced_process *process_meet(struct proxy *proxy, pid_t pid, pid_t parent_pid) {
    const struct traced_process *parent = parent_pid ? table_find(&proxy->processes, parent_pid) : NULL;
    char *folder =
        parent && parent->folder_at_fork ? allocated(strdup(parent->folder_at_fork)) : true_folder(pid);
    int pidfd = folder ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (pidfd < 0) {
        free(folder);
        return NULL;
    }
    struct traced_process *process = allocated(malloc(sizeof *process));
    *process = (struct traced_process){
        {pidfd, .is_process = true}, pid, wire_digest(parent ? parent->name : 0, NULL, 0), .folder = folder};
    if (!table_add(&proxy->processes, pid, process)) allocated(NULL);
    if (!proxy->first_folder) proxy->first_folder = allocated(strdup(folder));
    proxy_watch(proxy, &process->watch);
    return process;
}

struct traced_thread *thread_find(struct proxy *proxy, pid_t tid) {
    struct traced_thread *thread = table_find(&proxy->threads, tid);
    char status[KIB];
    if (thread || !system_read(status, sizeof status, "/proc/%d/status", tid)) return thread;
    pid_t pid = (pid_t)number_after(status, "\nTgid:", 10);
    struct traced_process *process = table_find(&proxy->processes, pid);
    if (!process && !(process = process_meet(proxy, pid, (pid_t)number_after(status, "\nPPid:", 10))))
        return NULL;
    thread = allocated(malloc(sizeof *thread));
    *thread = (struct traced_thread){.tid = tid, .process = process};
    if (!table_add(&proxy->threads, tid, thread)) allocated(NULL);
    return thread;
}

/* A child takes `folder_at_fork` at its first call, so those that have made none are met before it changes.
 * One that has ended has no true folder, and must not be met again. */
void thread_note_fork(struct proxy *proxy) {
    struct traced_process *process = proxy->thread->process;
    char children[16 * KIB], *next = children;
    if (process->folder_at_fork && strcmp(process->folder_at_fork, process->folder) != 0 &&
        system_read(children, sizeof children, "/proc/%d/task/%d/children", process->pid, proxy->thread->tid))
        for (pid_t child; (child = (pid_t)strtol(next, &next, 10)) > 0 && *next == ' ';) {
            char *folder = true_folder(child);
            if (folder) thread_find(proxy, child);
            free(folder);
        }
    free(process->folder_at_fork);
    process->folder_at_fork = allocated(strdup(process->folder));
}

static void release_pin(struct proxy *proxy, const char *path, bool has_finished) {
    struct target target = {0};
    memcpy(target.path, path, strlen(path) + 1);
    proxy_ask(proxy, (struct file_request){FILE_HAS_RUN, .values = {has_finished}}, &target, NULL, NULL);
}

static void finish_with(struct proxy *proxy, char *path) {
    if (path) release_pin(proxy, path, true);
    free(path);
}

void thread_settle(struct proxy *proxy, struct traced_thread *thread) {
    struct served_file *closed = thread->closed ? table_find(&proxy->files, thread->closed) : NULL;
    if (closed) closed->is_closing = false; /* another copy of it is still open */
    thread->closed = 0;
    if (!thread->running) return;
    release_pin(proxy, thread->running, false);
    if (thread->runs_program) {
        finish_with(proxy, thread->process->program);
        thread->process->program = thread->running;
    } else {
        finish_with(proxy, thread->running);
    }
    thread->running = NULL;
}

void thread_forget(struct proxy *proxy, struct traced_thread *thread) {
    thread_settle(proxy, thread);
    free(table_remove(&proxy->threads, thread->tid));
}

/* A wrapper that goes on after the program has died would act on unfinished results. */
void process_forget(struct proxy *proxy, struct traced_process *process) {
    const struct job_rank *place = proxy->place;
    if (place->shares_pids && place->pid == process->pid)
        proxy->has_lost_program |= !process->has_exited || place->state != RANK_FINALIZED;
    if (!place->pid && process->has_loaded_mpi && !process->has_exited) proxy->has_lost_program = true;
    struct traced_thread *thread;
    for (uint32_t i = 0; (thread = table_next(&proxy->threads, &i));)
        if (thread->process == process) thread_forget(proxy, thread), i--;
    if (process->has_exited) served_note_exit(proxy, false);
    finish_with(proxy, process->program);
    table_remove(&proxy->processes, process->pid);
    close(process->watch.fd);
    free(process->folder);
    free(process->folder_at_fork);
    free(process);
}

/* ---- Memory ---- */

bool thread_read(const struct proxy *proxy, uint64_t address, void *bytes, size_t length) {
    struct iovec here = {bytes, length}, there = {(void *)(uintptr_t)address, length};
    return process_vm_readv(proxy->thread->tid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

bool thread_write(const struct proxy *proxy, uint64_t address, const void *bytes, size_t length) {
    struct iovec here = {(void *)bytes, length}, there = {(void *)(uintptr_t)address, length};
    return process_vm_writev(proxy->thread->tid, &here, 1, &there, 1, 0) == (ssize_t)length;
}

int thread_read_text(const struct proxy *proxy, uint64_t address, char text[PATH_MAX]) {
    for (size_t done = 0, length; done < PATH_MAX; done += length) {
        length = (size_t)min64((int64_t)(TEXT_STEP - (address + done) % TEXT_STEP), PATH_MAX - (int64_t)done);
        if (!thread_read(proxy, address + done, text + done, length))
            return errno == EPERM ? -EPERM : -EFAULT;
        if (memchr(text + done, 0, length)) return 0;
    }
    return -ENAMETOOLONG;
}

/* ---- State ---- */

bool thread_stat(const struct proxy *proxy, int fd, struct stat *about) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", proxy->thread->tid, fd);
    return stat(path, about) == 0;
}

uint32_t thread_umask(const struct proxy *proxy) {
    char status[256];
    system_read(status, sizeof status, "/proc/%d/status", proxy->thread->tid);
    return (uint32_t)number_after(status, "\nUmask:", 8);
}

bool thread_closes_on_exec(const struct proxy *proxy, int fd) {
    char about[256];
    system_read(about, sizeof about, "/proc/%d/fdinfo/%d", proxy->thread->tid, fd);
    return number_after(about, "\nflags:", 8) & O_CLOEXEC;
}

int thread_give(const struct proxy *proxy, int fd, int replaced, bool closes_on_exec) {
    struct seccomp_notif_addfd gift = {
        proxy->call->notice.id, replaced == AS_RESULT ? SECCOMP_ADDFD_FLAG_SEND : SECCOMP_ADDFD_FLAG_SETFD,
        (uint32_t)fd, replaced == AS_RESULT ? 0 : (uint32_t)replaced, closes_on_exec ? O_CLOEXEC : 0};
    return ioctl(proxy->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0 ? -errno : 0;
}

static FILE *open_in_proc(pid_t tid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return fopen(path, "re");
}

/* The loader's code is the first that is mapped from its base address on. A static program has no base. */
static void find_loader(struct traced_process *process, pid_t tid) {
    uint64_t pair[2], base = 0;
    FILE *file = open_in_proc(tid, "auxv");
    while (file && fread(pair, sizeof pair, 1, file) == 1)
        if (pair[0] == AT_BASE) base = pair[1];
    if (file) fclose(file);
    process->loader_start = process->loader_end = 1;
    file = base ? open_in_proc(tid, "maps") : NULL;
    for (char line[PATH_MAX + 128], *rest;
         file && process->loader_end == 1 && fgets(line, sizeof line, file);) {
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (start >= base && rest[3] == 'x') process->loader_start = start, process->loader_end = end;
    }
    if (file) fclose(file);
}

bool thread_is_in_loader(const struct proxy *proxy) {
    struct traced_process *process = proxy->thread->process;
    uint64_t place = proxy->call->notice.data.instruction_pointer;
    if (!process->loader_end) find_loader(process, proxy->thread->tid);
    return place >= process->loader_start && place < process->loader_end;
}
