/* The supervisor's one place to wait. */
#pragma once

#include <poll.h>

#include "base/list.h"

#define NEVER INT64_MAX

/* Its owner may change the first three members at any time. */
struct watch {
    int fd;           /* ignored if negative */
    short events;     /* as for poll; the descriptor is ignored if there are none */
    int64_t deadline; /* on clock_now's clock; becomes NEVER when it passes */
    void (*handle)(struct watch *watch);
    struct list link;
};

/* From now on `handle` is called when `fd` is readable or the deadline passes, in the order of adding. */
void loop_add(struct watch *watch, int fd, void (*handle)(struct watch *watch));

void watch_close(struct watch *watch);

/* A handler for a watch that is there only to make the loop turn. */
void loop_wake(struct watch *unused);

/* Waits for things to happen and handles them. `advance` is called before each look at the condition. */
void loop_run_while(bool (*condition)(void), void (*advance)(void));
