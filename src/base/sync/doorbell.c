#include "base/sync/doorbell.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/sync/futex.h"

enum { ONE_RING = DOORBELL_ANY + 1, SOCKET_TYPE = SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK };

/* A process that has a socket sends from it too, so a summons needs no free descriptor. */
static atomic_int own_socket = -1;

/* All of the program's sleepers wake together, so a ring for one VCI disarms them all. */
void doorbell_wake(struct doorbell *doorbell, uint32_t bits) {
    uint32_t state = atomic_load(&doorbell->state), woken;
    do {
        if (!(woken = state & bits)) return;
        if (woken & DOORBELL_VCIS) woken |= DOORBELL_VCIS;
    } while (!atomic_compare_exchange_weak(&doorbell->state, &state, (state & ~woken) + ONE_RING));
    if (woken & DOORBELL_VCIS) futex_wake(&doorbell->state, FUTEX_EVERYONE);
    if (woken & DOORBELL_PROGRESS_THREAD) doorbell_summon(doorbell);
}

void doorbell_wake_program(struct doorbell *doorbell) {
    atomic_fetch_add(&doorbell->state, ONE_RING);
    futex_wake(&doorbell->state, FUTEX_EVERYONE);
}

static socklen_t address_of(uint64_t number, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "weft-doorbell-%" PRIx64, number);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* A datagram that cannot be sent only makes the wake-up late, since the thread's sleeps in poll(2) are timed.
 */
void doorbell_summon(struct doorbell *doorbell) {
    atomic_fetch_add(&doorbell->summonses, 1);
    uint64_t number = doorbell->socket_number;
    if (!number) {
        futex_wake(&doorbell->summonses, 1);
        return;
    }
    struct sockaddr_un address;
    socklen_t length = address_of(number, &address);
    int own = own_socket, sender = own >= 0 ? own : socket(AF_UNIX, SOCKET_TYPE, 0);
    if (sender < 0) return;
    sendto(sender, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address, length);
    if (sender != own) close(sender);
}

int doorbell_open_socket(struct doorbell *own) {
    uint64_t number;
    struct sockaddr_un address;
    if (own_socket >= 0) return own_socket;
    if (getrandom(&number, sizeof number, 0) != sizeof number) return -1;
    socklen_t length = address_of(number |= 1, &address);
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, length) != 0) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    if (fd < 0) return -1;
    /* The thread may be asleep on the futex, where no later summons would reach it. */
    own_socket = fd;
    own->socket_number = number;
    atomic_fetch_add(&own->summonses, 1);
    futex_wake(&own->summonses, 1);
    return fd;
}

void doorbell_close_socket(struct doorbell *own) {
    own->socket_number = 0;
    if (own_socket >= 0) close(atomic_exchange(&own_socket, -1));
}
