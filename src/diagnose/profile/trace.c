/* --trace: a timeline in the Trace Event Format, a JSON array. The ranks of a node append whole events to one
 * file. Viewers accept an array that is not closed, so the trace of a job that fails is of use too. Process
 * numbers are ranks plus one, since viewers take 0 for the idle process. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/settings.h"
#include "diagnose/parts.h"

enum { LONGEST_EVENT = 256 };

static int fd = -1;
static char held[64 * KIB];
static size_t held_bytes;

void trace_flush(void) {
    for (size_t done = 0; fd >= 0 && done < held_bytes;) {
        ssize_t written = write(fd, held + done, held_bytes - done);
        done += max64(0, written);
        if (written >= 0 || errno == EINTR) continue;
        if (boot_is_first_to_say(text_hash(__func__)))
            say("warning: the trace is incomplete, since it cannot be written: %s", strerror(errno));
        close(fd);
        fd = -1;
    }
    held_bytes = 0;
}

PRINTF_LIKE(1) static void trace_add(const char *format, ...) {
    if (held_bytes + LONGEST_EVENT > sizeof held) trace_flush();
    va_list arguments;
    va_start(arguments, format);
    held_bytes += vsnprintf(held + held_bytes, LONGEST_EVENT, format, arguments);
    va_end(arguments);
}

int trace_start(void) {
    char path[PATH_MAX + 16] = "";
    if (!*setting_text(SETTING_TRACE)) return MPI_SUCCESS;
    text_append(path, sizeof path, "%s", setting_text(SETTING_TRACE));
    /* Nodes have their own clocks, and cannot append safely to one file. */
    if (boot.map->node > 0) text_append(path, sizeof path, ".%d", boot.map->node);
    fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0) return fail(MPI_ERR_OTHER, "cannot write the trace to %s: %s", path, strerror(errno));
    /* A job that this one starts must not empty the file. */
    unsetenv(setting_descriptions[SETTING_TRACE].name);
    while (flock(fd, LOCK_EX) != 0 && errno == EINTR) continue;
    /* A pipe or a device cannot be emptied, and need not be. */
    if (!ledger()->trace_began && (ftruncate(fd, 0) == 0 || errno == EINVAL)) trace_add("[\n");
    if (!ledger()->trace_began) ledger()->trace_began = clock_now();
    trace_add("{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}},\n",
              boot.rank + 1, boot.rank);
    trace_flush();
    if (fd >= 0) flock(fd, LOCK_UN);
    return MPI_SUCCESS;
}

/* Times are in microseconds. */
void trace_record(const char *name, int64_t began, int64_t ended, int64_t bytes) {
    static _Thread_local int thread;
    if (!thread) thread = (int)syscall(SYS_gettid);
    int64_t start = began - ledger()->trace_began, length = ended - began;
    trace_add("{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64 ".%03d,\"dur\":%" PRId64
              ".%03d,\"args\":{\"bytes\":%" PRId64 "}},\n",
              name, boot.rank + 1, thread, start / 1000, (int)(start % 1000), length / 1000,
              (int)(length % 1000), bytes);
}

/* JSON allows no comma before the bracket, so one more event goes there. */
void trace_close(bool is_last) {
    if (is_last)
        trace_add("{\"ph\":\"M\",\"name\":\"trace_end\",\"pid\":%d,\"args\":{}}\n]\n", boot.rank + 1);
    trace_flush();
    if (fd >= 0) close(fd);
    fd = -1;
}
