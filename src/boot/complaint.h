/* In boot and in the launcher, a function that can fail returns NULL or a text that says why: a complaint. */
#pragma once

#include "base/base.h"

/* The text lasts until the next complaint, of which it may be a part. */
PRINTF_LIKE(1) const char *complain(const char *format, ...);

#define PASS_ON(call)                                                                                        \
    do {                                                                                                     \
        const char *passed_complaint = (call);                                                               \
        if (passed_complaint) return passed_complaint;                                                       \
    } while (0)
