/* Ways for a program to put other pages at an address, each of which would make a registration stale. */
#pragma once

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "support/expect.h"

/* Containers often forbid it, and nothing is cached then. */
enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

static inline bool has_guards(void) { return madvise(NULL, 0, GUARD_INSTALL) == 0; }

static inline bool has_userfaultfd(void) {
    struct utsname system;
    int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    return fd >= 0 && close(fd) == 0 && uname(&system) == 0 && strverscmp(system.release, "5.13") >= 0;
}

static inline char *map_at(char *place, size_t bytes) {
    char *data = mmap(place, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    EXPECT(data != MAP_FAILED);
    return data;
}

static inline void move_pages_to(char *to, char *from, size_t bytes, int flags) {
    EXPECT(mremap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

static inline void attach_segment(char *data, size_t bytes) {
    int id = shmget(IPC_PRIVATE, bytes, S_IRUSR | S_IWUSR);
    EXPECT(shmat(id, data, SHM_REMAP) == data && shmctl(id, IPC_RMID, NULL) == 0);
}

enum exchange {
    BY_MUNMAP,
    BY_RAW_MUNMAP,
    BY_MAPPING_OVER,
    BY_MADVISE,
    BY_MOVING_AWAY,
    BY_MOVING_ONLY_PAGES_AWAY,
    BY_MOVING_ONTO,
    BY_SHMAT_AND_SHMDT,
    EXCHANGES
};

/* The range is part of one private and anonymous mapping, and is such memory again afterwards. */
static inline void exchange_pages(char *data, size_t bytes, enum exchange way) {
    char *spare = map_at(NULL, bytes);
    switch (way) {
    case BY_MUNMAP: EXPECT_EQ(munmap(data, bytes), 0); break;
    case BY_RAW_MUNMAP: EXPECT_EQ(syscall(SYS_munmap, data, bytes), 0); break;
    case BY_MADVISE: EXPECT_EQ(madvise(data, bytes, MADV_DONTNEED), 0); break;
    case BY_MOVING_AWAY: move_pages_to(spare, data, bytes, 0); break;
    case BY_MOVING_ONLY_PAGES_AWAY: move_pages_to(spare, data, bytes, MREMAP_DONTUNMAP); break;
    case BY_MOVING_ONTO: move_pages_to(data, spare, bytes, 0); return;
    case BY_SHMAT_AND_SHMDT: attach_segment(data, bytes), EXPECT_EQ(shmdt(data), 0); break;
    default: break;
    }
    if (way != BY_MADVISE && way != BY_MOVING_ONLY_PAGES_AWAY) map_at(data, bytes);
    EXPECT_EQ(munmap(spare, bytes), 0);
}
