/* Names that the job has created, and that so far only one replica has asked for. Most are soon asked for by
 * the others. The rest have something in them that differs between replicas, such as a process id. */
#include <stdio.h>

#include "base/text.h"
#include "launcher/replica/server.h"

struct leftover {
    int maker;
    dev_t device;
    ino_t inode;
    char path[];
};

void leftover_forget(struct rank_files *files, const char *path) {
    free(table_remove(&files->leftovers, path_key(path)));
}

void leftover_add(const struct file_call *call) {
    const char *path = call->names[0];
    struct stat about;
    leftover_forget(call->files, path);
    if (lstat(path, &about) != 0) return;
    struct leftover *leftover = allocated(malloc(sizeof *leftover + strlen(path) + 1));
    *leftover = (struct leftover){call->replica, about.st_dev, about.st_ino};
    memcpy(leftover->path, path, strlen(path) + 1);
    if (!table_add(&call->files->leftovers, path_key(path), leftover)) allocated(NULL);
}

void leftover_share(const struct file_call *call, const char *path) {
    const struct leftover *leftover = table_find(&call->files->leftovers, path_key(path));
    if (leftover && leftover->maker != call->replica) leftover_forget(call->files, path);
}

static bool still_exists(const struct leftover *leftover) {
    struct stat about;
    return lstat(leftover->path, &about) == 0 && about.st_dev == leftover->device &&
           about.st_ino == leftover->inode;
}

static int deepest_first(const void *one, const void *other) {
    return strcmp((*(struct leftover *const *)other)->path, (*(struct leftover *const *)one)->path);
}

/* A directory stays if it holds anything else. */
static void remove_below(struct rank_files *files, replica_set makers, const char *top) {
    struct leftover **doomed = allocated(calloc(files->leftovers.count + 1, sizeof(struct leftover *)));
    struct leftover *leftover;
    size_t count = 0, length = strlen(top);
    for (uint32_t i = 0; (leftover = table_next(&files->leftovers, &i));)
        if ((makers >> leftover->maker & 1) && text_starts_with(leftover->path, top) &&
            (!leftover->path[length] || leftover->path[length] == '/'))
            doomed[count++] = leftover;
    qsort(doomed, count, sizeof(struct leftover *), deepest_first);
    for (size_t i = 0; i < count; i++) {
        if (still_exists(doomed[i])) remove(doomed[i]->path);
        leftover_forget(files, doomed[i]->path);
    }
    free(doomed);
}

void leftover_remove(const struct file_call *call, const char *path) {
    remove_below(call->files, caller_of(call), path);
}

char *leftovers_finish(struct rank_files *files) {
    remove_below(files, files->dead, "");
    const struct leftover *leftover, *first = NULL;
    for (uint32_t i = 0; (leftover = table_next(&files->leftovers, &i));) {
        if (!still_exists(leftover)) continue;
        if (first && first->maker != leftover->maker)
            return text_format(
                "warning: the replicas of rank %d have left files with different names, such "
                "as %s and %s\n  a name with a process id in it gives one file for each replica",
                files->rank, first->path, leftover->path);
        first = leftover;
    }
    return NULL;
}
