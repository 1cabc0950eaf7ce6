/* How the replicas of a rank make each file call once, and all get its result. The same goes for clocks and
 * random bytes. Messages have a protocol of their own, in src/transport/replica/replica.h.
 *
 *     program --seccomp--> proxy (a thread of its agent) --socket--> server (threads of the root) --> files
 *
 * A seccomp filter (filter.c) stops a replica, and all that it starts, in each system call that names a path
 * or a descriptor. So it covers stdio, static programs, wrappers, and the time before MPI_Init and after
 * MPI_Finalize. The proxy (proxy.c, calls.c) lets the call go on if it is about something local (paths.c).
 * Otherwise the call becomes a request to the server, which makes it (perform.c) and logs the result
 * (ledger.c). For a served file the program holds only a placeholder descriptor.
 *
 * A request has a key, which is a hash of what it asks for. The log of a rank has a queue for each key, and a
 * replica takes the oldest entry there that it has not had. If there is none, this replica is the first to
 * get so far, and the server makes the call for it. There is no leader, so nobody waits for a call that
 * another replica may never make, such as a virtual machine's loading of a class. The order of threads
 * matters only among calls with the same key.
 *
 * Invariants:
 *
 * 1. Once. The server makes a call and logs it under the rank's lock, and only when the whole request has
 *    arrived. It runs in the root, which a job never outlives. So no death leaves a call half made, or leaves
 *    it unknown whether it was made. A long read or write is several requests, and a survivor goes on with
 *    the next of them.
 * 2. In order. A replica is the first to make a call only when it has the results of all its earlier ones.
 *    Any message that it has received was sent by a replica that had those of its own. So the calls that are
 *    made are those of one run without replicas.
 * 3. No later state. What a call reads is logged too, so a replica that lags sees the files as the first one
 *    did. A mapping is a copy made by such reads, or else a file that the job may then not write.
 *    A program or library that the job has made stays as it is until all replicas have opened it, or have
 *    shown by waiting for each other that each has run one of its own (pins.c).
 * 4. The dead change nothing. The server refuses a replica that job control has declared dead. Until then it
 *    was a true replica, but for a wrapper that goes on after its program was killed, which the proxy stops.
 *    Descriptors that vanish with a process close nothing that another replica still uses.
 * 5. One version. Writes are compared by digest. Once they have differed, only the replica that was first
 *    may be first again for that file, and the others wait for it. If it dies, and the versions cannot be
 *    joined, the job ends.
 * 6. Names that differ between replicas, as with a process id in them, give each replica a file of its own.
 *    A rename is keyed by its target, so one of those files takes its place. The others are removed, as are
 *    those that only a dead replica had made (leftovers.c). The job ends if a replica would then write to its
 *    removed file, or if replicas would rename one file to different names.
 * 7. A call on a served file that the filter does not know fails, since the placeholder is no file. */
#pragma once

#include <limits.h>

#include "base/base.h"

enum {
    FILE_CHUNK = MIB,         /* the most that one request reads or writes */
    MOST_LISTING = 256 * MIB, /* of a directory */
    OFFERED_BYTES = 16 * KIB, /* a longer write first sends only its digest */
    ENDS_LINE = 0,
    AT_FILE_OFFSET = -1, /* in place of an offset: the descriptor's own */
};

/* The comments give a request's `values`, and after a semicolon its data. */
enum file_op {
    /* These look at a file. */
    FILE_READ,     /* offset, bytes */
    FILE_SEEK,     /* offset, whence */
    FILE_LIST,     /* gives all entries, as getdents64 does */
    FILE_STAT,     /* AT_ flags */
    FILE_STATX,    /* AT_ flags, mask */
    FILE_STATFS,   /* none */
    FILE_ACCESS,   /* AT_ flags, mode */
    FILE_READLINK, /* none */
    FILE_RESOLVE,  /* gives the true path of a directory that may be entered */
    FILE_MAP,      /* gives a struct stat. The result says if the file is now closed to writers. */
    FILE_RUN,      /* for exec and dlopen. The result says if FILE_HAS_RUN must follow. */

    /* These may change one. */
    FILE_OPEN,      /* O_ flags, mode, asker for O_TMPFILE. The result is a handle. */
    FILE_WRITE,     /* offset, RWF_ flags, bytes; the bytes, unless they are only offered */
    FILE_SET_FLAGS, /* O_ flags */
    FILE_SYNC,      /* whether only for the data */
    FILE_TRUNCATE,  /* size */
    FILE_ALLOCATE,  /* mode, offset, bytes */
    FILE_FLOCK,     /* operation */
    FILE_LOCK,      /* F_OFD_ command; a struct flock */
    FILE_MKDIR,     /* mode */
    FILE_UNLINK,    /* AT_ flags */
    FILE_RENAME,    /* RENAME_ flags. The second name is the source. */
    FILE_LINK,      /* AT_ flags. The second name is the source. */
    FILE_SYMLINK,   /* none. The second name is the link's text. */
    FILE_CHMOD,     /* AT_ flags, mode */
    FILE_CHOWN,     /* AT_ flags, user, group */
    FILE_SET_TIMES, /* AT_ flags; two struct timespec, or none */

    /* These are about no file. The first value names the thread and the place that asks. */
    FILE_RANDOM, /* asker, bytes */
    FILE_CLOCK,  /* asker, clock. The result is in nanoseconds. */
    FILE_VALUE,  /* asker; the replica's own value. Gives the first replica's. */

    /* These are not logged. */
    FILE_HAS_RUN, /* 0 when the kernel has opened the file, and 1 when the program has ended */
    FILE_RELEASE, /* whether the program has closed the handle itself */
    FILE_OP_COUNT
};

/* A path is always absolute, and is what keys are made of. With a handle, the server uses only the part from
 * `relative` on, starting at that open file. If that part is empty, the open file itself is meant. */
struct file_name {
    uint64_t handle;
    uint32_t bytes, relative; /* `bytes` counts the final zero */
};

/* A proxy first sends a byte, and then the uint32_t number of its process. On the root's own machine the byte
 * comes with a file of FILE_CHUNK bytes, which both map. The data of writes is then there, and is not sent.
 *
 * The two names and the data follow a request. */
struct file_request {
    uint32_t op, data_bytes;
    struct file_name names[2];
    int64_t values[3];
    uint64_t digest; /* of what is written */
    uint32_t umask;
    uint32_t ending; /* of what is written: a digest of its last bytes, or ENDS_LINE */
};

enum file_verdict {
    VERDICT_DONE,
    VERDICT_LATER,     /* nothing has happened; ask again in a moment */
    VERDICT_SEND_DATA, /* for a write that was only offered */
    VERDICT_LOCAL,     /* the path leads to a device, so the process makes the call itself */
    VERDICT_FATAL,     /* the data says why the job must end */
};

/* The data follows, and then the warning. */
struct file_reply {
    int64_t result; /* or minus an errno value */
    uint32_t verdict, data_bytes, warning_bytes, unused;
};

/* ---- wire.c ---- */

/* These block, and return false if the connection has ended. Parts may be empty. */
struct iovec;
bool wire_send(int socket, struct iovec *parts, int count);
bool wire_receive(int socket, void *bytes, size_t length);

/* One byte, with a descriptor unless that is -1. */
bool wire_send_descriptor(int socket, int fd);
int wire_receive_descriptor(int socket);

/* Never 0, so it suits a table. */
uint64_t wire_digest(uint64_t seed, const void *bytes, size_t length);

/* On the root's own machine, proxies reach the server by a socket with a name that is made from `token`.
 * These give -1 if that fails, or if the other end is another user's. */
int wire_listen(uint64_t token);
int wire_accept(int listener);
int wire_connect(uint64_t token);
