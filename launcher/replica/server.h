/* What the files of the server offer each other. Each connection has a thread, which holds its rank's lock
 * while it answers a request. So ranks do not wait for each other's disks. */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/table.h"
#include "launcher/buffer.h"
#include "launcher/replica/protocol.h"

/* Sets of replicas have a bit for each. */
typedef uint32_t replica_set;

/* How many files without a name stay open for a rank after a replica has closed them. */
enum { MOST_NAMELESS = 8 };

struct rank_files {
    pthread_mutex_t lock;
    int rank;
    /* These change without the lock. A replica runs until it is dead or its last process has gone, which may
     * be after job control has seen it end. */
    _Atomic replica_set running, dead, ended;
    replica_set all;
    replica_set logged_for; /* `running`, as the log last saw it */

    struct table queues;            /* of log entries, by key */
    int64_t backlog, backlog_limit; /* the memory of those */
    int64_t stuck_since;            /* 0, or since when the backlog is over its limit and has not shrunk */
    struct table disputes;          /* by the digest of a path */
    struct table handles;
    uint64_t last_handle;
    uint64_t nameless[MOST_NAMELESS], nameless_count; /* a ring of handles */
    struct table moves;               /* the newest entry of a rename, by the digest of its source */
    struct table leftovers;           /* by the digest of a path */
    struct table removals, disguised; /* by identity; see note_identities in ledger.c */
    bool has_warned;
};

/* A file that the rank has open. */
struct open_file {
    uint64_t id;
    int fd;              /* -1 once a replica has closed it */
    int flags;           /* to open it again with */
    int64_t offset;      /* while `fd` is -1 */
    replica_set users;   /* that have not released it, whether or not they have got as far as opening it */
    replica_set closers; /* that have closed it themselves, and not by dying */
    bool has_data;       /* something has been written through it */
    bool is_discarded;   /* another replica's file has taken the name that this was to have */
    dev_t device;
    ino_t inode;
};

/* A request and its reply. */
struct file_call {
    struct rank_files *files;
    int replica;
    struct file_request request;
    const char *names[2], *data;
    struct file_reply reply;
    char *output; /* the reply's data, from malloc */
    char *warning;
    uint64_t created, removed; /* the identity of a file that the call has made or taken a name from, or 0 */
};

static inline replica_set caller_of(const struct file_call *call) { return 1u << call->replica; }
static inline uint64_t path_key(const char *path) { return wire_digest(0, path, strlen(path)); }

static inline uint64_t inode_key(dev_t device, ino_t inode) {
    return wire_digest(device, &inode, sizeof inode);
}
static inline uint64_t identity_of(const struct stat *about) {
    return inode_key(about->st_dev, about->st_ino);
}

/* ---- ledger.c ---- */

void ledger_answer(struct file_call *call);

/* Lets go of what was kept only for replicas that no longer run. */
void ledger_forget_departed(struct rank_files *files);

/* ---- perform.c ---- */

void perform_setup(void);

/* Makes the call, and fills in the reply. */
void perform(struct file_call *call);
void perform_release(struct file_call *call);

/* Closes the files that no running replica uses. */
void perform_release_unused(struct rank_files *files);

/* Sets the verdict that ends the job. It takes over `text`. */
void call_refuse(struct file_call *call, char *text);

/* ---- pins.c ---- */

void pin_mapped(const struct stat *about);

/* The file stays as it is until each running replica of the rank has released it. */
void pin_program(const struct file_call *call, const struct stat *about);
void pin_release(const struct file_call *call);

/* For a call that would change a file or its name. If it returns true, it has set the verdict. */
bool pin_prevents(struct file_call *call, const struct stat *about, bool changes_contents);

/* ---- leftovers.c ---- */

/* Only this replica has asked for the name that the call has just created. */
void leftover_add(struct file_call *call);

/* The caller has asked for the name too. */
void leftover_share(const struct file_call *call, const char *path);
void leftover_forget(struct rank_files *files, const char *path);

/* Removes a name that the caller has made and replica `winner` has not, and all such below it. */
void leftover_remove(const struct file_call *call, const char *path, int winner);

/* Removes those of dead replicas. Returns NULL, or a warning about those of the others. */
char *leftovers_finish(struct rank_files *files);
