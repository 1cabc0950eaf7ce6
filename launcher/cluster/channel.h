/* One end of the pipes between the root and an agent. Neither end ever blocks or stops reading, so silence
 * means a fault. What could pile up, output and input, is sent only when the other end has room for it. */
#pragma once

#include "launcher/cluster/frame.h"
#include "launcher/loop.h"

/* Time is counted in heartbeats, of which WEFT_HOST_TIMEOUT holds 20. An end that has itself been stopped for
 * a while counts none meanwhile, and so does not give up on the other. The agent's limit is shorter than the
 * root's, so that a cut-off agent has ended its ranks before the root declares them dead. */
enum { BEATS_PER_TIMEOUT = 20, AGENT_TIMEOUT_BEATS = 13, PROBE_TIMEOUT_BEATS = 13, ROOT_TIMEOUT_BEATS = 17 };

struct agent_channel {
    struct watch reader, writer;
    struct byte_queue received, unsent;
    int silent_beats; /* its owner counts them */
    bool is_greeted;
    /* Returns false if the frame makes no sense. */
    bool (*take)(struct agent_channel *channel, const struct agent_frame *frame);
    /* The channel has closed. `problem` is NULL if the other end has closed it. */
    void (*lose)(struct agent_channel *channel, const char *problem);
};

/* The caller has filled in the last three members. */
void channel_open(struct agent_channel *channel, int reading_fd, int writing_fd);
void channel_close(struct agent_channel *channel);

static inline bool channel_is_open(const struct agent_channel *channel) { return channel->reader.fd >= 0; }

/* Queues a frame for the next flush, or turn of the loop. */
void channel_send(struct agent_channel *channel, struct agent_frame frame);
void channel_flush(struct agent_channel *channel);
