/* Where src/diagnose looks in on messages. No fast path tests these: under an auditor, none is taken. */
#pragma once

#include "p2p/request.h"

/* What a sender says of its message's datatype. All zero if it says nothing. */
struct stamp {
    uint32_t hash;
    uint8_t element; /* 1 + the basic_number of all its elements, or 0 if they differ */
};

struct unexpected;

struct auditor {
    /* For a send that is about to leave; perhaps more than once. */
    struct stamp (*stamp)(const struct transfer *send);
    bool (*forbids_buffering)(const struct transfer *send);

    /* For a receive that has been matched with a stamped message. */
    void (*compare)(const struct request *receive, struct stamp stamp);

    /* For a message that is dropped with its communicator. */
    void (*lost)(const struct unexpected *message);
};

/* NULL, or set before p2p_start. */
extern const struct auditor *auditor;

/* If set, it is called whenever the program receives a message that relief has buffered. */
extern void (*relief_witness)(void);
