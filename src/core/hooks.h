/* Where src/diagnose looks in on messages. No fast path tests these: under an auditor, none is taken. */
#pragma once

#include "core/request.h"

struct unexpected;

struct auditor {
    /* For each send that starts. It may set `stamp` and `is_unbuffered`. */
    void (*inspect)(struct transfer *send);

    /* For a receive that has been matched with a stamped message. */
    void (*compare)(const struct request *receive, uint32_t stamp);

    /* For a message that is dropped with its communicator. */
    void (*lost)(const struct unexpected *message);
};

/* NULL, or set before p2p_start. */
extern const struct auditor *auditor;

/* If set, it is called whenever the program receives a message that relief has buffered. */
extern void (*relief_witness)(void);
