/* The system calls whose use depends on the kind of file system.
 *
 * Local and parallel file systems keep all processes' views of a file alike. An NFS client does not. It
 * widens a write to whole pages, and so puts old bytes over those that another node has written. It also
 * trusts its copies of data, sizes and directories for up to a minute. So on NFS, data bypasses the client's
 * cache with O_DIRECT, which needs no alignment there, and sizes and names are asked of the server.
 *
 * These functions need no lock. Like system calls, most return -1 and set errno if they fail. */
#pragma once

#include "base/base.h"

struct storage {
    int fd;
    bool is_nfs;
    bool is_direct;   /* every read and write goes to the server */
    bool is_volatile; /* it is in memory, so a sync would save nothing */
};

struct opening {
    const char *path;
    int flags, permissions;
    bool must_exist; /* another rank has just opened it */
    bool may_cache;  /* no other node changes the file or needs to see changes while it is open */
};

/* Lets this node see what others have done to the names on a path. Returns whether its directory is on NFS.
 */
bool storage_revalidate(const char *path);

/* Whether or not it fails, `fd` is then open or -1. */
int storage_open(struct storage *storage, const struct opening *opening);
int storage_delete(const char *path);
int storage_size(const struct storage *storage, int64_t *size);
int storage_resize(const struct storage *storage, int64_t size);
int storage_allocate(const struct storage *storage, int64_t size);
