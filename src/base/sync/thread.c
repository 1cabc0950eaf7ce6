#include "base/sync/thread.h"

#include <dirent.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/maps.h"
#include "base/os/system.h"
#include "base/sync/lock.h"
#include "base/text.h"

sigset_t signals_block(void) {
    sigset_t all, before;
    sigfillset(&all);
    /* A fault whose signal is blocked kills the process with no report. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void signals_restore(const sigset_t *before) { pthread_sigmask(SIG_SETMASK, before, NULL); }

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    sigset_t before = signals_block();
    int cause = pthread_create(thread, NULL, run, argument);
    signals_restore(&before);
    if (!cause) pthread_setname_np(*thread, name);
    return cause;
}

/* The main thread has the program's name, which may be anything. */
static bool is_library_thread(const char *id) {
    char name[32];
    system_read(name, sizeof name, "/proc/self/task/%s/comm", id);
    return text_starts_with(name, "weft-") && text_number(id) != getpid();
}

static uint64_t number_after(const char *text, const char *heading, int base) {
    const char *line = strstr(text, heading);
    return line ? strtoull(line + strlen(heading), NULL, base) : 0;
}

/* These end a job anyway, or come only from what a running thread does. The two after SIGSYS are the C
 * library's.
 */
static bool has_waking_handler(const char *status) {
    static const int harmless[] = {SIGHUP,  SIGINT, SIGQUIT,    SIGILL,    SIGTRAP, SIGABRT,
                                   SIGBUS,  SIGFPE, SIGSEGV,    SIGPIPE,   SIGTERM, SIGXCPU,
                                   SIGXFSZ, SIGSYS, SIGSYS + 1, SIGSYS + 2};
    uint64_t caught = number_after(status, "\nSigCgt:", 16);
    for (size_t i = 0; i < LENGTH(harmless); i++) caught &= ~(UINT64_C(1) << (harmless[i] - 1));
    return caught != 0;
}

static bool is_private_memory(uintptr_t address) {
    struct maps maps;
    struct mapping mapping;
    return maps_find(&maps, address, &mapping) && !mapping.is_shared;
}

/* The text is the number of a system call and its arguments, or "running". A thread that waits for one of the
 * library's locks goes on as soon as the caller lets it. */
static bool is_endless_wait(char *call) {
    char *rest;
    long number = strtol(call, &rest, 10);
    uint64_t arguments[4];
    if (rest == call) return false;
    for (size_t i = 0; i < LENGTH(arguments); i++) arguments[i] = strtoull(rest, &rest, 16);
#ifdef SYS_pause
    if (number == SYS_pause) return true;
#endif
    if (number == SYS_rt_sigsuspend || (number == SYS_ppoll && !arguments[1] && !arguments[2])) return true;
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    return number == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
           !arguments[3] && arguments[0] - (uintptr_t)locks >= sizeof locks &&
           ((arguments[1] & FUTEX_PRIVATE_FLAG) || is_private_memory(arguments[0]));
}

static bool is_parked(const char *id, uint32_t *switches) {
    char text[4 * KIB];
    if (!system_read(text, sizeof text, "/proc/self/task/%s/syscall", id) || !is_endless_wait(text))
        return false;
    system_read(text, sizeof text, "/proc/self/task/%s/status", id);
    if (!strstr(text, "\nState:\tS") || !strstr(text, "\nnonvoluntary_ctxt_switches:") ||
        has_waking_handler(text))
        return false;
    *switches += (uint32_t)(number_after(text, "\nvoluntary_ctxt_switches:", 10) + (uint64_t)text_number(id));
    return true;
}

int thread_count_unparked(int most, uint32_t *switches) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) return -1;
    int count = 0;
    for (const struct dirent *entry; count < most && (entry = readdir(tasks));)
        count +=
            *entry->d_name != '.' && !is_library_thread(entry->d_name) && !is_parked(entry->d_name, switches);
    closedir(tasks);
    return count;
}
