/* One end of the pipes between the root and an agent. Neither end ever blocks or stops reading, so silence
 * means a fault. What could pile up, output and input, is sent only when the other end has room for it. */
#pragma once

#include "launcher/cluster/frame.h"
#include "launcher/loop.h"

/* Time is counted in heartbeats, of which WEFT_HOST_TIMEOUT holds 20, so that an end which has itself been
 * stopped for a while does not blame the other. A cut-off agent ends its ranks before the root calls them
 * dead. */
enum {
    BEATS_PER_TIMEOUT = 20,
    AGENT_PATIENCE_BEATS = 13,
    PROBE_PATIENCE_BEATS = 13,
    ROOT_PATIENCE_BEATS = 17
};

struct channel {
    struct watch reader, writer;
    struct buffer received, unsent;
    int silent_beats; /* its owner counts them */
    bool is_greeted;
    /* Returns false if the frame makes no sense. */
    bool (*take)(struct channel *channel, const struct frame *frame);
    /* The channel has closed. `problem` is NULL if the other end has closed it. */
    void (*lose)(struct channel *channel, const char *problem);
};

/* The caller has filled in the last three members. */
void channel_open(struct channel *channel, int reading_fd, int writing_fd);
void channel_close(struct channel *channel);

static inline bool channel_is_open(const struct channel *channel) { return channel->reader.fd >= 0; }

/* Queues a frame for the next flush, or turn of the loop. */
void channel_send(struct channel *channel, struct frame frame);
void channel_flush(struct channel *channel);
