/* Reading a buffer leaves no trace in it. Protecting its page would break system calls on its neighbours, so
 * this uses the processor's debug registers, through perf_event_open(2). The kernel writes the place of each
 * access to a ring, and the program gets no signal. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "diagnose/check/windows.h"

enum { DEBUG_REGISTERS = 4 };

static int in_use;

/* A page for the header, and one for the samples. */
static size_t ring_bytes(void) { return 2 * (size_t)sysconf(_SC_PAGESIZE); }

void watchpoint_set(struct watchpoint *watchpoint, const struct buffer *data) {
    static bool is_refused;
    struct run_reader runs = {.buffer = data, .bytes = buffer_bytes(data)};
    struct byte_span first;
    if (is_refused || in_use == DEBUG_REGISTERS || data->kind || !runs_next(&runs, &first)) return;
    uint64_t length = 8;
    while (first.start % length || length > first.end - first.start) length /= 2;
    struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                    .size = sizeof event,
                                    .sample_period = 1,
                                    .sample_type = PERF_SAMPLE_IP,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .bp_type = HW_BREAKPOINT_RW,
                                    .bp_addr = first.start,
                                    .bp_len = length};
    int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    is_refused = fd < 0 && errno != ENOSPC;
    if (fd < 0) return;
    /* In a writable ring, later samples do not replace the first. */
    void *ring = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED) {
        close(fd);
        return;
    }
    *watchpoint = (struct watchpoint){fd, ring};
    in_use++;
}

/* The C library's string functions read past the ends of their own data. */
static bool is_in_program(const void *address) {
    Dl_info about, own;
    return dladdr(address, &about) && dladdr(&in_use, &own) && about.dli_fbase != own.dli_fbase &&
           code_owner_of(about.dli_fname) == CODE_PROGRAM && !strstr(about.dli_fname, "san.so");
}

const void *watchpoint_clear(struct watchpoint *watchpoint) {
    const struct perf_event_mmap_page *ring = watchpoint->samples;
    const void *found = NULL;
    if (!ring) return NULL;
    const char *samples = (const char *)ring + ring->data_offset;
    uint64_t end = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
    for (uint64_t at = 0; at < end && !found;) {
        struct {
            struct perf_event_header header;
            const void *place;
        } sample;
        memcpy(&sample, samples + at, sizeof sample);
        if (sample.header.type != PERF_RECORD_SAMPLE) break;
        if (is_in_program(sample.place)) found = sample.place;
        at += sample.header.size;
    }
    munmap(watchpoint->samples, ring_bytes());
    close(watchpoint->fd);
    watchpoint->samples = NULL;
    in_use--;
    return found;
}
