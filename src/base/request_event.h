/* What a binding that keeps memory for a request is told about it. */
#pragma once

enum request_event {
    REQUEST_WILL_START, /* a persistent one */
    REQUEST_HAS_ENDED,  /* once for each start, before the program can know */
    REQUEST_IS_GONE,
};
