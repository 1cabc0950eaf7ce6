/* The monitor is a userfaultfd. Memory is registered with it for write protection, which is never applied, so
 * there are no faults. What remains is the events for munmap, mremap, madvise and the like.
 *
 * The kernel holds a thread in such a call until its event has been read, and that thread may have any lock,
 * malloc's included. The progress thread takes locks and frees memory, so it cannot be the reader. The reader
 * is a thread that does nothing else, and only writes to a ring. It never ends: while a child of fork() has
 * the descriptor, closing it would leave events to be sent and never read. */
#include "transport/ofi/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/debug.h"
#include "base/os/maps.h"
#include "base/sync/thread.h"

/* MADV_GUARD_INSTALL, of Linux 6.13, drops pages and sends no event. Advice on no bytes tells if it is known.
 */
bool monitor_sees_all(void) {
    enum { ADVICE_GUARD_INSTALL = 102 };
    return madvise(NULL, 0, ADVICE_GUARD_INSTALL) != 0 && errno == EINVAL;
}

#ifdef UFFDIO_CONTINUE

enum { RING_SLOTS = 1024, REFUSAL_SLOTS = 16 };

static struct {
    int fd;
    bool has_tried;
    atomic_bool is_running, is_reading;

    struct {
        _Atomic uintptr_t start, end;
    } ring[RING_SLOTS];
    _Atomic uint64_t written;
    uint64_t reported;

    /* Mappings that cannot be watched. Finding that out is slow, so it is believed for a second. */
    struct refused_mapping {
        struct address_range range;
        int64_t until;
    } refusals[REFUSAL_SLOTS];
    unsigned refusal_count;
} monitor;

/* ---- The reader ---- */

static void note_change(uint64_t start, uint64_t end) {
    size_t slot = monitor.written % RING_SLOTS;
    monitor.ring[slot].start = start;
    monitor.ring[slot].end = end;
    monitor.written++;
}

static void note_event(const struct uffd_msg *event) {
    if (event->event == UFFD_EVENT_REMAP) {
        note_change(event->arg.remap.from, event->arg.remap.from + event->arg.remap.len);
        note_change(event->arg.remap.to, event->arg.remap.to + event->arg.remap.len);
    } else {
        note_change(event->arg.remove.start, event->arg.remove.end);
    }
}

/* The thread that has caused an event goes on as soon as it is read, which is before it is in the ring. */
static void *read_events(void *unused) {
    while (monitor.is_running) {
        struct uffd_msg event;
        poll(&(struct pollfd){.fd = monitor.fd, .events = POLLIN}, 1, -1);
        monitor.is_reading = true;
        if (read(monitor.fd, &event, sizeof event) == sizeof event)
            note_event(&event);
        else if (errno != EAGAIN && errno != EINTR)
            monitor.is_running = false; /* the program has closed the descriptor */
        monitor.is_reading = false;
    }
    return NULL;
}

void monitor_report(change_handler *handler) {
    while (monitor.is_reading) sched_yield();
    uint64_t first = monitor.reported, end = monitor.reported = monitor.written;
    for (uint64_t i = first; i < end && end - first < RING_SLOTS; i++)
        handler((struct address_range){monitor.ring[i % RING_SLOTS].start, monitor.ring[i % RING_SLOTS].end});
    if (monitor.written - first >= RING_SLOTS) handler((struct address_range){0, UINTPTR_MAX});
}

/* ---- Watching ---- */

static struct uffdio_range range_for_kernel(struct address_range range) {
    return (struct uffdio_range){range.start, range.end - range.start};
}

/* UFFDIO_CONTINUE does nothing to anonymous memory, and its error tells the state of the range: EINVAL if it
 * lies in one watched mapping, ENOENT if it does not, and EAGAIN while an event is on its way. */
static int probe(struct address_range pages) {
    struct uffdio_continue request = {.range = range_for_kernel(pages)};
    return ioctl(monitor.fd, UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
}

/* Events alone would not do. That of munmap is sent only after another thread can have mapped the address
 * anew, and shmat sends none. A range that spans mappings, as in a heap that has grown, is taken by halves.
 */
bool monitor_is_watching(struct address_range pages) {
    int state = monitor.is_running ? probe(pages) : 0;
    uintptr_t middle = (pages.start + (pages.end - pages.start) / 2) & -(uintptr_t)getpagesize();
    if (state != ENOENT || middle == pages.start) return state == EINVAL;
    return monitor_is_watching((struct address_range){pages.start, middle}) &&
           monitor_is_watching((struct address_range){middle, pages.end});
}

/* Without faults from the kernel's own accesses, no privilege is needed. A kernel that lacks UFFDIO_CONTINUE
 * answers it with EINVAL even for memory that is not watched. */
static void start(struct address_range unwatched) {
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    pthread_t thread;
    monitor.has_tried = true;
    monitor.fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    int cause = monitor.fd < 0 || ioctl(monitor.fd, UFFDIO_API, &api) != 0 ? errno : 0;
    if (!cause && probe(unwatched) != ENOENT) cause = ENOTSUP;
    monitor.is_running = !cause;
    if (!cause) cause = thread_start(&thread, "weft-memory", read_events, NULL);
    if (!cause) return;
    monitor.is_running = false;
    LOG(LOG_NET, "no registration is cached, for lack of userfaultfd: %s", strerror(cause));
    if (monitor.fd >= 0) close(monitor.fd);
}

/* This changes nothing if the range is watched already, and fails if it is by another userfaultfd. */
static bool subscribe(struct address_range range) {
    struct uffdio_register request = {.range = range_for_kernel(range), .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(monitor.fd, UFFDIO_REGISTER, &request) == 0;
}

static bool was_refused(struct address_range pages, int64_t now) {
    for (const struct refused_mapping *refusal = monitor.refusals; refusal < monitor.refusals + REFUSAL_SLOTS;
         refusal++)
        if (now < refusal->until && ranges_meet(pages, refusal->range)) return true;
    return false;
}

/* Watching part of a mapping would split it, and the program could then no longer mremap it. */
static void watch_mappings(struct address_range pages, change_handler *handler, int64_t now) {
    struct maps maps;
    struct mapping mapping;
    maps_open(&maps, getpid());
    while (maps_next(&maps, &mapping) && mapping.start < pages.end) {
        struct address_range whole = {mapping.start, mapping.end};
        if (!ranges_meet(whole, pages) || monitor_is_watching(whole)) continue;
        if (mapping.is_shared || *mapping.path || !subscribe(whole)) {
            monitor.refusals[monitor.refusal_count++ % REFUSAL_SLOTS] =
                (struct refused_mapping){whole, now + SECOND};
            break;
        }
        handler(whole);
    }
    maps_close(&maps);
}

bool monitor_watch(struct address_range pages, change_handler *handler) {
    if (!monitor.has_tried) start(pages);
    if (!monitor.is_running) return false;
    if (monitor_is_watching(pages)) return subscribe(pages);
    int64_t now = clock_now();
    if (was_refused(pages, now)) return false;
    watch_mappings(pages, handler, now);
    return monitor_is_watching(pages) && subscribe(pages);
}

#else /* The headers are older than Linux 5.13. */

bool monitor_watch(struct address_range pages, change_handler *handler) { return false; }
bool monitor_is_watching(struct address_range pages) { return false; }
void monitor_report(change_handler *handler) {}

#endif
