/* What the root and an agent say to each other, over the agent's stdin and stdout.
 *
 * The agent speaks first, with a line that gives its version. After that both send frames: a header, a
 * payload and a newline, without which srun would hold the frame back. Nothing here trusts the bytes. */
#pragma once

#include "boot/job.h"
#include "launcher/buffer.h"

#define GREETING_START "\001weft agent "
/* The second number changes with anything in this file or in description.c. */
#define AGENT_VERSION WEFT_VERSION "/7"

enum { FRAME_PAYLOAD_ROOM = 64 * KIB, GREETING_ROOM = 128 };

/* Where a frame is about a process, `subject` is its number. */
enum frame_kind {
    FRAME_HEARTBEAT, /* from the root, `value` is the milliseconds between heartbeats */
    FRAME_ADDRESSES, /* an array of struct address_record */
    FRAME_LIVENESS,  /* `value` is the process's enum liveness */

    FRAME_DEADLOCK, /* see deadlock.h */
    FRAME_NAME,     /* a process's struct name_request, or the answer to it */
    FRAME_FILES,    /* the next bytes between a process's proxy and the file server; see replica/relay.h */

    /* From the root */
    FRAME_SHARE,        /* a struct share */
    FRAME_DESCRIPTION,  /* the next piece of the job's */
    FRAME_START,        /* the description is complete */
    FRAME_ORDER,        /* `value` is an enum node_order */
    FRAME_INPUT,        /* bytes for stdin; none at its end */
    FRAME_STDOUT_TAKEN, /* `value` more bytes may be sent; if it is negative, nobody wants them */
    FRAME_STDERR_TAKEN,
    FRAME_RELEASE, /* the job has succeeded, so detached processes may stay */

    /* From an agent */
    FRAME_MACHINE,    /* a uint64_t that is equal for agents that share their cores */
    FRAME_REPORT,     /* `value` holds an enum node_report above a status byte; the payload is a text */
    FRAME_INPUT_ROOM, /* like FRAME_STDOUT_TAKEN, but starting from nothing */
    FRAME_STDOUT,     /* bytes; none at the end */
    FRAME_STDERR,
    FRAME_PROBE_PORT, /* from both: where node `subject` answers probes */
    FRAME_SILENCE,    /* node `subject` no longer answers them */
    FRAME_DONE, /* the ranks are gone, and their output sent; `value` is whether detached ones are left */
    FRAME_KIND_COUNT
};

struct frame_header {
    uint32_t length, kind;
    int32_t subject, value;
};

struct agent_frame {
    enum frame_kind kind;
    int subject, value;
    const void *payload; /* not aligned */
    size_t length;
};

/* A long address takes several, which follow each other in order. */
struct address_record {
    uint32_t index; /* in the map's processes */
    uint16_t bytes; /* of the whole address */
    uint16_t piece;
    char data[NET_ADDRESS_ROOM];
};

/* A node's part in a job. Several nodes may be on one machine, and must then divide its cores. */
struct share {
    int32_t node;
    int32_t machine_size, machine_start; /* the machine's processes, and those on earlier nodes */
};

void frame_append(struct byte_queue *buffer, struct agent_frame frame);

/* Returns how many bytes the first frame takes, 0 if it is not all there yet, or -1 if this is no frame. */
int64_t frame_parse(const char *bytes, size_t length, struct agent_frame *frame);

/* Looks for the greeting after whatever a login script has printed. Returns how many bytes are done with, and
 * sets `version` to the agent's, or to "" if there is no greeting yet. */
size_t greeting_parse(const char *bytes, size_t length, char version[GREETING_ROOM]);
