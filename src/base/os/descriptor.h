/* A message on a Unix socket may enclose a descriptor. These act as sendmsg and recvmsg do. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

enum { NO_DESCRIPTOR = -1 };

ssize_t descriptor_send(int socket, const void *data, size_t bytes, int file);

/* Sets `file`, which is close-on-exec. If that is NO_DESCRIPTOR after a message has come, errno says why. */
ssize_t descriptor_receive(int socket, void *data, size_t bytes, int *file);
