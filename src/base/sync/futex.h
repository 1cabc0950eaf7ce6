/* The kernel's wait queues. These forms work across processes too. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"

/* Sleeps while `word` holds `expected`, for at most `nanoseconds`. May return early for no reason. */
static inline void futex_sleep(_Atomic uint32_t *word, uint32_t expected, int64_t nanoseconds) {
    struct timespec limit = {nanoseconds / SECOND, nanoseconds % SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, nanoseconds < 0 ? NULL : &limit, NULL, 0);
}

enum { FUTEX_NO_LIMIT = -1, FUTEX_EVERYONE = INT_MAX };

static inline void futex_wake(_Atomic uint32_t *word, int sleepers) {
    syscall(SYS_futex, word, FUTEX_WAKE, sleepers, NULL, NULL, 0);
}
