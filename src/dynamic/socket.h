/* Unix sockets between the processes of one user. All are nonblocking, so that messages move on meanwhile. */
#pragma once

#include <sys/socket.h>

#include "core/progress.h"

enum { RANDOM_DIGITS = 32, SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

int digits_draw(char digits[RANDOM_DIGITS + 1]);

/* A name in the abstract namespace. It may be sent as bytes. */
struct address {
    char text[64];
};

/* "weft-PURPOSE-" and 32 random hexadecimal digits. */
int address_draw(const char *purpose, struct address *address);

/* Whether `text` has that form. */
bool address_parse(const char *purpose, const char *text, struct address *address);

/* These three return a descriptor, or -1 with errno set: to EAGAIN if it is worth trying again, and to EACCES
 * if the other end is another user's. */
int socket_listen(const struct address *address);
int socket_accept(int listener);
int socket_try_connect(const struct address *address);

/* Closes it, sets errno and returns -1. */
int socket_give_up(int fd, int cause);

/* As progress_wait, but also woken by poll(2) events on `fd`, unless that is -1. `what` is for reports. */
#define SOCKET_WAIT(what) WAIT(socket_describe, what)
wait_describer socket_describe;
int socket_wait(int fd, short events, struct wait *wait);

/* Both return 0 or an errno value, and ETIMEDOUT once clock_now passes `deadline`. */
#define NO_DEADLINE INT64_MAX
int socket_connect(const struct address *address, int64_t deadline, int *fd);
int socket_swap(int fd, const void *mine, size_t my_bytes, void *theirs, size_t their_bytes,
                int64_t deadline);

/* One short message, with a descriptor unless `file` is -1. */
void socket_hand_over(int fd, const void *data, size_t bytes, int file);

/* Connects and takes such a message, which must have exactly this length, and a descriptor if `file` is not
 * NULL. Returns 0 or an errno value. */
int socket_fetch(const struct address *address, void *data, size_t bytes, int *file);
