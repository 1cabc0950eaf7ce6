/* One process's stdout or stderr on its way to the user: a bounded buffer that one part fills and another
 * drains. It is filled from the process's pipe, from an agent's frames (root.c) or from its replicas' feeds
 * (merge.c), and drained into any of the last two or the launcher's own output (output.c). A full feed holds
 * up whatever fills it, and so in the end the process. */
#pragma once

#include "launcher/buffer.h"
#include "launcher/loop.h"

enum { FEED_ROOM = 64 * KIB, FEED_UNWANTED = -1 };

struct feed {
    struct byte_queue held;
    bool is_open; /* more may come */
    /* Tells the filler that `length` bytes have been drained, or FEED_UNWANTED. */
    void (*drained)(struct feed *feed, int length);
};

static inline bool feed_is_full(const struct feed *feed) { return feed->held.length >= FEED_ROOM; }
static inline bool feed_is_over(const struct feed *feed) { return !feed->is_open && !feed->held.length; }

void feed_fill(struct feed *feed, const void *bytes, size_t length);
void feed_drain(struct feed *feed, size_t length);

/* Drops what is held. The process gets SIGPIPE, as it would in a pipeline. */
void feed_refuse(struct feed *feed);

/* Returns the feed of a new pipe and sets the end to write to; or returns NULL and sets errno. */
struct feed *feed_open_pipe(int *writing_fd);

/* Takes in what the pipes hold now, so that it can come before a message about their writers. */
void feeds_catch_up(void);

/* The job's processes are gone: takes what is in the pipes now, and no more. */
void feeds_finish(void);

/* Detached processes may still hold the pipes, and would die of SIGPIPE if nobody read them. This leaves a
 * process behind that discards what they write, and exits when the last of them has closed its pipes. */
void feeds_discard_the_rest(void);

bool feeds_have_writers(void);
