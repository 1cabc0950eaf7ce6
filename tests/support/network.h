/* Whether a process has opened the network. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/socket.h>

/* A socket that is not closed on exec has come from the launcher. */
static inline bool listens_on_network(void) {
    for (int fd = 0; fd < 1024; fd++) {
        int listens = 0, family = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
        if (listens && fcntl(fd, F_GETFD) == FD_CLOEXEC && (family == AF_INET || family == AF_INET6))
            return true;
    }
    return false;
}
