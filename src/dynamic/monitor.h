/* The connection monitor, a service of the progress thread's. It rings the doorbell when a socket is ready,
 * gives handouts (see below) to whoever asks, and ends this job when a connected one has failed. It starts
 * when it is first needed. */
#pragma once

#include "dynamic/socket.h"

int monitor_start(void);

/* Withdraws all handouts too. */
void monitor_stop(void);

/* Guards what the progress thread looks at. */
void monitor_lock(void);
void monitor_unlock(void);

/* Returns what monitor_clear_alarm needs, or -1; then the waiter notices the events when its sleep ends. */
int monitor_set_alarm(int fd, short wanted);
void monitor_clear_alarm(int alarm);

/* A message that every process of this user gets on connecting to the address. */
struct handout {
    struct list link;
    struct address address;
    int listener;
    int file; /* goes with the message, unless it is -1; not the handout's own */
    size_t bytes;
    char data[];
};

/* Returns 0 or an errno value. The monitor must have been started. */
int handout_offer(const struct address *address, const void *data, size_t bytes, int file);
const struct handout *handout_find_data(const void *data, size_t bytes);
void handout_withdraw(const struct address *address);
