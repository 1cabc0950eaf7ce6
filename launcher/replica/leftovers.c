/* Names that the job has created, and that not all replicas have asked for so far. Most are soon asked for by
 * the others. The rest have something in them that differs between replicas, such as a process id. */
#include <stdio.h>

#include "base/text.h"
#include "launcher/replica/server.h"

struct leftover {
    replica_set users;
    dev_t device;
    ino_t inode;
    char path[];
};

void leftover_forget(struct rank_files *files, const char *path) {
    free(table_remove(&files->leftovers, path_key(path)));
}

void leftover_add(struct file_call *call) {
    const char *path = call->names[0];
    struct stat about;
    leftover_forget(call->files, path);
    if (lstat(path, &about) != 0) return;
    if (call->request.op == FILE_OPEN || call->request.op == FILE_MKDIR) call->created = identity_of(&about);
    struct leftover *leftover = allocated(malloc(sizeof *leftover + strlen(path) + 1));
    *leftover = (struct leftover){caller_of(call), about.st_dev, about.st_ino};
    memcpy(leftover->path, path, strlen(path) + 1);
    if (!table_add(&call->files->leftovers, path_key(path), leftover)) allocated(NULL);
}

void leftover_share(const struct file_call *call, const char *path) {
    struct leftover *leftover = table_find(&call->files->leftovers, path_key(path));
    if (leftover && !(call->files->all & ~(leftover->users |= caller_of(call))))
        leftover_forget(call->files, path);
}

static bool still_exists(const struct leftover *leftover) {
    struct stat about;
    return lstat(leftover->path, &about) == 0 && about.st_dev == leftover->device &&
           about.st_ino == leftover->inode;
}

static void discard(struct rank_files *files, const struct leftover *leftover) {
    remove(leftover->path);
    struct stat about;
    struct open_file *file;
    for (uint32_t i = 0; (file = table_next(&files->handles, &i));)
        if (file->fd >= 0 && file->device == leftover->device && file->inode == leftover->inode)
            file->is_discarded = fstat(file->fd, &about) == 0 && about.st_nlink == 0;
}

static int deepest_first(const void *one, const void *other) {
    return strcmp((*(struct leftover *const *)other)->path, (*(struct leftover *const *)one)->path);
}

/* Removes those that one of `users` has asked for, and none of `others`. A directory stays if it holds
 * anything else. */
static void remove_below(struct rank_files *files, replica_set users, replica_set others, const char *top) {
    struct leftover **doomed = allocated(calloc(files->leftovers.count + 1, sizeof(struct leftover *)));
    struct leftover *leftover;
    size_t count = 0, length = strlen(top);
    for (uint32_t i = 0; (leftover = table_next(&files->leftovers, &i));)
        if ((leftover->users & users) && !(leftover->users & others) &&
            text_starts_with(leftover->path, top) &&
            (!leftover->path[length] || leftover->path[length] == '/'))
            doomed[count++] = leftover;
    qsort(doomed, count, sizeof(struct leftover *), deepest_first);
    for (size_t i = 0; i < count; i++) {
        if (still_exists(doomed[i])) discard(files, doomed[i]);
        leftover_forget(files, doomed[i]->path);
    }
    free(doomed);
}

void leftover_remove(const struct file_call *call, const char *path, int winner) {
    remove_below(call->files, caller_of(call), 1u << winner, path);
}

char *leftovers_finish(struct rank_files *files) {
    remove_below(files, files->dead, ~files->dead, "");
    const struct leftover *leftover, *first = NULL;
    for (uint32_t i = 0; (leftover = table_next(&files->leftovers, &i));) {
        if (!still_exists(leftover)) continue;
        if (first && !(first->users & leftover->users))
            return text_format(
                "warning: the replicas of rank %d have left files with different names, such "
                "as %s and %s\n  a name with a process id in it gives one file for each replica",
                files->rank, first->path, leftover->path);
        if (!first) first = leftover;
    }
    return NULL;
}
