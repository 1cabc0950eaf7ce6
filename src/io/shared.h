/* What a file's ranks share: the shared pointer, and the lock of atomic mode.
 *
 * Within a node both are in shared memory. Otherwise the first rank keeps them (pointer_server.c) and answers
 * the others' messages, even while its program computes. So there are no hidden files and no file locks. */
#pragma once

#include "core/request.h"
#include "transport/shm/spare.h"

struct file;

struct shared_words {
    struct region_users users; /* only the first rank counts, since all have agreed when it leaves */
    _Atomic int64_t pointer;   /* in etypes */
    atomic_bool locked;
    struct region_address buffer;
};

struct file_shared {
    struct shared_words *words;   /* in the region, or else `own`; NULL on a rank that must ask the server */
    struct region_address region; /* empty if there is none */
    struct shared_words own;
    bool uses_server; /* the ranks have no memory in common */
    struct pointer_server *server;
};

/* The first rank creates, and sends `region` to the others, which then join. */
int file_shared_create(struct file *file);
int file_shared_join(struct file *file);

/* Only after an agreement, so that no rank asks for anything more. */
void file_shared_drop(struct file *file);

/* Gives the pointer's value before the change. May wait. */
int file_shared_pointer_add(struct file *file, int64_t etypes, int64_t *before);

/* Returns false while another access has the lock; try again with the same `turn`, which starts as NULL. If
 * it returns true with `error` set, there is no lock to release. Neither call waits. */
bool file_shared_try_lock(struct file *file, struct request **turn, int *error);
int file_shared_unlock(struct file *file);

/* ---- pointer_server.c ---- */

int pointer_server_start(struct file *file);
void pointer_server_stop(struct file *file);
