/* The log of a rank's file calls: whether a request is answered from it, is made now, or has to wait. */
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "boot/job.h"
#include "launcher/replica/server.h"

/* A replica waits while the log holds this much for the others. Entries that no other replica will ever ask
 * for count too, so the limit gives way when nothing has been taken for a while. */
enum { BACKLOG_LIMIT = 64 * MIB };
#define BACKLOG_PATIENCE SECOND

struct entry {
    struct entry *next;
    replica_set pending; /* running replicas that have not had it */
    int maker;
    struct file_reply reply;
    /* What the maker asked for, beyond the key. */
    uint64_t digest, removed;
    uint64_t *sources; /* of a rename: that of each replica that has had the entry; otherwise NULL */
    int64_t bytes;
    uint32_t ending;
    char data[];
};

struct entry_queue {
    uint64_t key;
    struct entry *first, *last;
    struct entry *newest_had[JOB_MAX_REPLICAS]; /* so that a search does not walk over those again */
};

/* A file to which replicas have written different data. */
struct dispute {
    int owner;
    bool is_shifted; /* the versions may differ in length, and not by whole lines */
};

static bool names_by_target(enum file_op op) { return op == FILE_RENAME || op == FILE_LINK; }

/* Threads that each open one file may get each other's handles, so a call that does not depend on which
 * of those it has is keyed by the file. Inode numbers are reused, hence the path too. */
static uint64_t subject_of(const struct file_call *call) {
    const struct file_request *request = &call->request;
    if (!request->names[0].handle || call->names[0][request->names[0].relative])
        return path_key(call->names[0]);
    const struct open_file *file = table_find(&call->files->handles, request->names[0].handle);
    bool names_offset =
        (request->op == FILE_READ || request->op == FILE_WRITE) && request->values[0] != AT_FILE_OFFSET;
    if (!file || !names_offset || (file->flags & O_TMPFILE) == O_TMPFILE) return request->names[0].handle;
    return wire_digest(inode_key(file->device, file->inode), call->names[0], strlen(call->names[0]));
}

/* A write's key leaves out its length, so that replicas that write different texts still meet. */
static uint64_t key_of(const struct file_call *call) {
    const struct file_request *request = &call->request;
    enum file_op op = request->op;
    int64_t words[] = {op, (int64_t)subject_of(call), request->values[0], request->values[1],
                       op == FILE_WRITE ? 0 : request->values[2]};
    uint64_t key = wire_digest(0, words, sizeof words);
    return op == FILE_LOCK ? wire_digest(key, call->data, request->data_bytes) : key;
}

/* ---- Entries ---- */

static int64_t weight_of(const struct entry *entry) {
    return (int64_t)(sizeof *entry + sizeof(struct entry_queue)) + entry->reply.data_bytes;
}

/* A replica takes a queue's entries in order, so those that nobody needs are at its front. Returns whether
 * the queue is gone. */
static bool queue_trim(struct rank_files *files, struct entry_queue *queue) {
    while (queue->first && !(queue->first->pending & files->logged_for)) {
        struct entry *entry = queue->first;
        queue->first = entry->next;
        for (size_t i = 0; i < LENGTH(queue->newest_had); i++)
            if (queue->newest_had[i] == entry) queue->newest_had[i] = NULL;
        files->backlog -= weight_of(entry);
        files->stuck_since = 0;
        if (table_find(&files->removals, entry->removed) == entry)
            table_remove(&files->removals, entry->removed);
        if (entry->sources && table_find(&files->moves, entry->sources[entry->maker]) == entry)
            table_remove(&files->moves, entry->sources[entry->maker]);
        free(entry->sources);
        free(entry);
    }
    if (queue->first) return false;
    free(table_remove(&files->queues, queue->key));
    return true;
}

void ledger_forget_departed(struct rank_files *files) {
    files->logged_for = files->running;
    struct entry_queue *queue;
    for (uint32_t i = 0; (queue = table_next(&files->queues, &i));) i -= queue_trim(files, queue);
    perform_release_unused(files);
}

static struct entry *next_entry(const struct entry_queue *queue, const struct file_call *call) {
    if (!queue) return NULL;
    struct entry *entry = queue->newest_had[call->replica] ? queue->newest_had[call->replica] : queue->first;
    while (entry && !(entry->pending & caller_of(call))) entry = entry->next;
    return entry;
}

static void append_entry(const struct file_call *call, uint64_t key) {
    struct rank_files *files = call->files;
    replica_set others = files->logged_for & ~caller_of(call);
    if (!others) return;
    struct entry_queue *queue = table_find(&files->queues, key);
    if (!queue) {
        queue = allocated(calloc(1, sizeof *queue));
        queue->key = key;
        if (!table_add(&files->queues, key, queue)) allocated(NULL);
    }
    struct entry *entry = allocated(malloc(sizeof *entry + call->reply.data_bytes));
    *entry = (struct entry){.pending = others,
                            .maker = call->replica,
                            .reply = call->reply,
                            .digest = call->request.digest,
                            .bytes = call->request.values[2],
                            .ending = call->request.ending};
    if (call->reply.data_bytes) memcpy(entry->data, call->output, call->reply.data_bytes);
    if (call->request.op == FILE_RENAME) {
        entry->sources = allocated(calloc(JOB_MAX_REPLICAS, sizeof *entry->sources));
        entry->sources[call->replica] = path_key(call->names[1]);
        if (!table_add(&files->moves, entry->sources[call->replica], entry)) allocated(NULL);
    }
    entry->removed = call->removed;
    if (call->removed && !table_add(&files->removals, call->removed, entry)) allocated(NULL);
    *(queue->first ? &queue->last->next : &queue->first) = entry;
    queue->newest_had[call->replica] = queue->last = entry;
    files->backlog += weight_of(entry);
}

/* ---- Replicas that write different data ---- */

static void note_dispute(struct file_call *call, const struct entry *entry) {
    struct rank_files *files = call->files;
    struct dispute *dispute = table_find(&files->disputes, path_key(call->names[0]));
    if (!dispute) {
        dispute = allocated(malloc(sizeof *dispute));
        *dispute = (struct dispute){.owner = entry->maker};
        if (!table_add(&files->disputes, path_key(call->names[0]), dispute)) allocated(NULL);
    }
    /* A stream's full buffers all have one length, so there a shift shows only in how they end. */
    const struct file_request *request = &call->request;
    bool is_whole_lines = entry->ending == ENDS_LINE && request->ending == ENDS_LINE;
    bool ends_otherwise = request->values[0] == AT_FILE_OFFSET && entry->ending != request->ending;
    dispute->is_shifted |= !is_whole_lines && (entry->bytes != request->values[2] || ends_otherwise);
    if (call->reply.result == entry->bytes) call->reply.result = call->request.values[2];
    if (files->has_warned) return;
    files->has_warned = true;
    call->warning = text_format(
        "warning: the replicas of rank %d have written different data to %s, which gets that of replica %d\n"
        "  that is harmless for padding; otherwise look for process ids, addresses and the order of threads",
        files->rank, call->names[0], dispute->owner);
}

/* For a call on an open file that no replica has made yet. Returns whether that has settled the reply. */
static bool defer_to_owner(struct file_call *call) {
    struct rank_files *files = call->files;
    const struct file_request *request = &call->request;
    struct dispute *dispute = table_find(&files->disputes, path_key(call->names[0]));
    const struct open_file *file = table_find(&files->handles, request->names[0].handle);
    if (!dispute || !file || dispute->owner == call->replica || (file->flags & O_ACCMODE) == O_RDONLY)
        return false;
    replica_set owner = 1u << dispute->owner;
    bool has_exited = files->ended & ~files->running & owner;
    if ((file->closers & owner) || has_exited) { /* it has written all of its version */
        if (request->op == FILE_WRITE) call->reply.result = request->values[2];
        return request->op == FILE_WRITE;
    }
    if (!(files->dead & owner)) {
        call->reply.verdict = VERDICT_LATER;
    } else if (dispute->is_shifted && file->has_data) {
        call_refuse(call, text_format("cannot go on writing %s: it has the start of what the dead replica %d "
                                      "wrote, and the replicas' versions do not line up",
                                      call->names[0], dispute->owner));
    } else {
        dispute->owner = call->replica;
    }
    return call->reply.verdict != VERDICT_DONE;
}

/* ---- Answering ---- */

/* Replicas on different hosts may have the same process id, and so the same source. Only the first of them
 * removes it, since it may have made another of that name by the time that the rest get here. */
static void drop_other_source(const struct file_call *call, struct entry *entry) {
    uint64_t source = path_key(call->names[1]);
    bool is_new = true;
    for (int replica = 0; replica < JOB_MAX_REPLICAS; replica++) is_new &= entry->sources[replica] != source;
    entry->sources[call->replica] = source;
    if (is_new) leftover_remove(call, call->names[1], entry->maker);
}

/* For a call that no replica has made yet. If the caller has still to take another's rename of this source,
 * the two differ in their targets. It would move away whatever has been given that name since. */
static bool refuse_second_move(struct file_call *call) {
    if (call->request.op != FILE_RENAME) return false;
    const struct entry *move = table_find(&call->files->moves, path_key(call->names[1]));
    if (!move || !(move->pending & caller_of(call))) return false;
    call_refuse(call, text_format("cannot rename %s to %s: another replica has chosen another name for it\n"
                                  "  look for a process id in the name",
                                  call->names[1], call->names[0]));
    return true;
}

static void replay(struct file_call *call, struct entry_queue *queue, struct entry *entry) {
    call->reply = entry->reply;
    if (entry->reply.data_bytes)
        call->output =
            memcpy(allocated(malloc(entry->reply.data_bytes)), entry->data, entry->reply.data_bytes);
    if (call->request.op == FILE_WRITE && entry->digest != call->request.digest) note_dispute(call, entry);
    if (call->request.op == FILE_RENAME && entry->reply.result == 0) drop_other_source(call, entry);
    entry->pending &= ~caller_of(call);
    queue->newest_had[call->replica] = entry;
    queue_trim(call->files, queue);
}

/* A file that only a lagging replica makes may get the inode of one that, as far as this replica knows, still
 * exists. mv and its like would take the two for one, so the new file is shown with another number. */
static void note_identities(struct file_call *call) {
    struct rank_files *files = call->files;
    const uint64_t disguise = UINT64_C(1) << 62;
    if (call->created) {
        const struct entry *removal = table_find(&files->removals, call->created);
        table_remove(&files->disguised, call->created);
        if (removal && (removal->pending & caller_of(call)) &&
            !table_add(&files->disguised, call->created, files))
            allocated(NULL);
    }
    if (!call->reply.data_bytes || call->reply.verdict != VERDICT_DONE) return;
    struct stat *plain = (void *)call->output;
    struct statx *extended = (void *)call->output;
    if (call->request.op == FILE_STAT && table_find(&files->disguised, identity_of(plain)))
        plain->st_ino ^= disguise;
    if (call->request.op == FILE_STATX &&
        table_find(&files->disguised,
                   inode_key(makedev(extended->stx_dev_major, extended->stx_dev_minor), extended->stx_ino)))
        extended->stx_ino ^= disguise;
}

static bool is_too_far_ahead(struct rank_files *files) {
    if (files->backlog < BACKLOG_LIMIT) files->backlog_limit = BACKLOG_LIMIT;
    if (files->backlog < files->backlog_limit) return false;
    if (!files->stuck_since) files->stuck_since = clock_now();
    if (clock_now() - files->stuck_since < BACKLOG_PATIENCE) return true;
    files->backlog_limit = files->backlog + BACKLOG_LIMIT;
    files->stuck_since = 0;
    return false;
}

void ledger_answer(struct file_call *call) {
    struct rank_files *files = call->files;
    const struct file_request *request = &call->request;
    if (files->logged_for != files->running) ledger_forget_departed(files);
    if (request->op == FILE_HAS_RUN) {
        pin_release(call);
        return;
    }
    if (request->op == FILE_RELEASE) {
        if (!request->values[0] || !defer_to_owner(call)) perform_release(call);
        return;
    }
    if (request->op >= FILE_OPEN) leftover_share(call, call->names[0]);
    if (names_by_target(request->op)) leftover_share(call, call->names[1]);

    uint64_t key = key_of(call);
    struct entry_queue *queue = table_find(&files->queues, key);
    struct entry *entry = next_entry(queue, call);
    if (entry) {
        replay(call, queue, entry);
    } else if (is_too_far_ahead(files)) {
        call->reply.verdict = VERDICT_LATER;
    } else if (!defer_to_owner(call) && !refuse_second_move(call)) {
        perform(call);
        note_identities(call);
        if (call->reply.verdict == VERDICT_DONE || call->reply.verdict == VERDICT_LOCAL)
            append_entry(call, key);
    }
}
