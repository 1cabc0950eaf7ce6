/* What the files of a proxy offer each other. A proxy is one thread of an agent, and serves one replica with
 * all the processes that it starts. Being their ancestor, it may read their memory without privileges. */
#pragma once

#include <linux/seccomp.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/list.h"
#include "base/table.h"
#include "boot/job.h"
#include "launcher/buffer.h"
#include "launcher/replica/protocol.h"

/* A handler gives the call's result, minus an errno value, or one of these. */
#define OUTCOME_PASS INT64_MIN         /* the kernel makes the call, as it would without replicas */
#define OUTCOME_LATER (INT64_MIN + 1)  /* the handler is to be called again in a moment */
#define OUTCOME_CLOSED (INT64_MIN + 2) /* the call has been answered, or never will be */

/* Something whose end the proxy waits for. */
struct proxy_watch {
    int fd;
    bool is_process;
};

struct traced_process {
    struct proxy_watch watch; /* a pidfd */
    pid_t pid;
    uint64_t name; /* the same in all replicas */
    /* Its true working directory may be gone, if another replica is ahead. So the proxy keeps the path. */
    char *folder, *folder_at_fork;
    uint64_t loader_start, loader_end; /* the dynamic loader's code; both 0 until that has been looked up */
    bool has_exited;                   /* by its own call */
    bool has_loaded_mpi;
    char *program; /* the pinned one that it runs, or NULL */
};

struct traced_thread {
    pid_t tid;
    struct traced_process *process;
    uint64_t name;     /* 0 unless the preloaded library has given it one */
    bool is_exempt;    /* for its next call */
    ino_t closed;      /* the placeholder that its last call has closed, or 0 */
    char *running;     /* the pinned program or library that its last call has opened, or NULL */
    bool runs_program; /* that call was exec */
};

/* The program's descriptor for a served file is one end of a socket pair. So dup, fork and exec treat it
 * properly with no help, and the other end tells when its last copy has gone. */
struct served_file {
    struct proxy_watch watch;
    ino_t placeholder;
    uint64_t handle;
    char *path;
    int flags;
    bool has_copies, is_closing, is_released;
    /* Reads of a read-only file name their offset, so they have the same keys in any order. */
    int64_t offset;
    struct byte_queue listing;
};

/* A system call that a thread is stopped in. */
struct stopped_call {
    struct list link;
    struct seccomp_notif notice;
    int64_t done; /* bytes, before it was put off */
};

struct proxy {
    int number, server, listener, events;
    const struct job_rank *place;
    char *local_paths, *first_folder;
    struct table threads, processes; /* by id */
    struct table files;              /* by placeholder */
    struct table shared_memory;      /* names in /dev/shm that have proved to be local */
    struct list put_off;
    bool has_started;      /* until then the agent is suspended in vfork, and cannot carry requests */
    bool has_lost_program; /* a wrapper may still be running */

    struct stopped_call *call; /* the present one, and its thread */
    struct traced_thread *thread;
    struct byte_queue answer; /* the data of the last reply */
    char *chunk;              /* what is being written */
    bool shares_chunk;        /* with the server */
};

static inline uint64_t argument(const struct proxy *proxy, int index) {
    return proxy->call->notice.data.args[index];
}

/* ---- attach.c ---- */

/* Has the agent's main thread show a warning, or end the job. */
void proxy_tell(const struct proxy *proxy, bool is_fatal, const char *text);

/* The descriptor by which all processes have inherited this file from mpiexec, or -1. */
int proxy_inherited_descriptor(const struct stat *about);

/* ---- proxy.c ---- */

/* Runs until the last of the replica's processes has gone. */
void proxy_run(struct proxy *proxy);
void proxy_watch(struct proxy *proxy, struct proxy_watch *watch);

/* What a call is about. */
struct target {
    struct served_file *file; /* NULL, or as the handle of a struct file_name */
    uint32_t relative;
    char path[PATH_MAX];
};

/* Sends a request about up to two targets, and gives the outcome. The reply's data is in `answer`. */
int64_t proxy_ask(struct proxy *proxy, struct file_request request, const struct target *first,
                  const struct target *second, const void *data);

/* Ends the job, and gives OUTCOME_CLOSED. */
PRINTF_LIKE(2) int64_t proxy_refuse(struct proxy *proxy, const char *format, ...);

/* ---- threads.c ---- */

/* NULL if it has died. */
struct traced_thread *thread_find(struct proxy *proxy, pid_t tid);
/* Call when its last call is known to be over. */
void thread_settle(struct proxy *proxy, struct traced_thread *thread);
void thread_forget(struct proxy *proxy, struct traced_thread *thread);
void process_forget(struct proxy *proxy, struct traced_process *process);
/* Call when the present thread is about to start a process. */
void thread_note_fork(struct proxy *proxy);

/* These are about the present call's thread. The first three return false unless all has been copied. */
bool thread_read(const struct proxy *proxy, uint64_t address, void *bytes, size_t length);
bool thread_write(const struct proxy *proxy, uint64_t address, const void *bytes, size_t length);
int thread_read_text(const struct proxy *proxy, uint64_t address, char text[PATH_MAX]); /* or -errno */
bool thread_stat(const struct proxy *proxy, int fd, struct stat *about);
bool thread_is_in_loader(const struct proxy *proxy);
uint32_t thread_umask(const struct proxy *proxy);
bool thread_closes_on_exec(const struct proxy *proxy, int fd);

/* Gives the thread a copy of `fd`, as the result of its call or else in place of descriptor `replaced`. */
enum { AS_RESULT = -1 };
int thread_give(const struct proxy *proxy, int fd, int replaced, bool closes_on_exec);

/* ---- paths.c ---- */

enum territory {
    TERRITORY_SERVED,
    TERRITORY_LOCAL,     /* each process sees its own host's, and does there what it likes */
    TERRITORY_INSTALLED, /* the same, but it is read-only */
};

void target_of_file(struct served_file *file, struct target *target);

/* Gives an enum territory, or minus an errno value. An empty path means `directory` itself. */
int target_find(struct proxy *proxy, int directory, const char *path, struct target *target);

/* Whether the name is that of POSIX shared memory or of a semaphore, which it then stays. */
bool target_is_shared_memory(struct proxy *proxy, const struct target *target, int open_flags);

/* ---- descriptors.c ---- */

/* NULL unless the descriptor is a placeholder. */
struct served_file *served_find(const struct proxy *proxy, int fd);
int64_t served_open(struct proxy *proxy, const struct target *target, int flags, mode_t mode);
int64_t served_ask(struct proxy *proxy, struct served_file *file, struct file_request request,
                   const void *data);
void served_forget(struct proxy *proxy, struct served_file *file);
void served_note_fork(struct proxy *proxy);

/* While a process exits by itself, the descriptors that vanish count as closed. */
void served_note_exit(struct proxy *proxy, bool is_under_way);

/* How a system call's arguments make a request. Arguments count from 1, and 0 is none. */
struct call_form {
    int number;
    int64_t (*handle)(struct proxy *proxy, const struct call_form *form);
    enum file_op op;
    struct name_form {
        int directory, path;
    } name, source;
    int values[3]; /* negative for an argument of 64 bits */
    int implied;   /* flags to add to the first value */
    int output;
    bool is_vector;
};

int64_t handle_transfer(struct proxy *proxy, const struct call_form *form);
int64_t handle_seek(struct proxy *proxy, const struct call_form *form);
int64_t handle_list(struct proxy *proxy, const struct call_form *form);
int64_t handle_control(struct proxy *proxy, const struct call_form *form);
int64_t handle_dup(struct proxy *proxy, const struct call_form *form);
int64_t handle_close(struct proxy *proxy, const struct call_form *form);

/* ---- mapping.c ---- */

int64_t handle_map(struct proxy *proxy, const struct call_form *form);

/* ---- chance.c ---- */

/* Names the present thread and a place in its code, in the same way in all replicas. */
int64_t asker(const struct proxy *proxy, uint64_t place);

/* Fills the program's buffer with the rank's next random bytes for this thread. */
int64_t agree_on_random(struct proxy *proxy, uint64_t address, uint64_t bytes);
int64_t handle_random(struct proxy *proxy, const struct call_form *form);
int64_t handle_preloaded(struct proxy *proxy, const struct call_form *form);

/* ---- calls.c ---- */

/* All that the filter stops. */
extern const struct call_form call_forms[];
extern const size_t call_form_count;

int64_t form_value(const struct proxy *proxy, const struct call_form *form, int index);
int64_t change_folder(struct proxy *proxy, int directory, const char *path);
