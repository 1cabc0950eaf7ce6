#include "boot/boot.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct boot boot;

const char *boot_join(void) {
    static struct bell bell;
    peer_id self = (peer_id)getpid();
    boot = (struct boot){.first_peer = self, .self = self, .size = 1, .cores = 1, .bells = &bell};
    boot.memory_fd = memfd_create("weft", MFD_CLOEXEC);
    return boot.memory_fd < 0 ? "cannot create shared memory" : NULL;
}

void boot_announce_finalize(void) {}
bool boot_all_finalizing(void) { return true; }
void boot_leave(void) { close(boot.memory_fd); }

noreturn void boot_abort(int status, const char *report) {
    fflush(NULL);
    say("%s", report);
    _exit(status);
}
