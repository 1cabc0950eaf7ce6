/* What starting and watching any children takes, whether they are ranks or lead to agents. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "launcher/launcher.h"

enum { SPARE_DESCRIPTORS = 16 };

static struct rlimit user_descriptor_limit;

const char *descriptors_reserve(int count, int each, const char *things) {
    if (!user_descriptor_limit.rlim_max) getrlimit(RLIMIT_NOFILE, &user_descriptor_limit);
    rlim_t most = user_descriptor_limit.rlim_max, needed = (rlim_t)count * each + SPARE_DESCRIPTORS;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    if (needed <= most) return NULL;
    return text_format("%d %s need %ju file descriptors, but the limit is %ju; raise it (ulimit -Hn)", count,
                       things, (uintmax_t)needed, (uintmax_t)most);
}

void descriptors_restore_limit(void) { setrlimit(RLIMIT_NOFILE, &user_descriptor_limit); }

void children_watch(struct watch *watch, void (*handle)(struct watch *watch)) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    int events = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);
    if (events < 0) {
        say("mpiexec cannot watch for ranks that end: %s", strerror(errno));
        _exit(STATUS_FAILURE);
    }
    loop_add(watch, events, handle);
}

bool children_acknowledge(struct watch *watch) {
    struct signalfd_siginfo unused;
    return read(watch->fd, &unused, sizeof unused) > 0;
}

const char *signal_name(int number) {
#define NAMED(signal) [signal] = #signal
    static const char *const names[NSIG] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS)};
    return number > 0 && number < NSIG && names[number] ? names[number] : text_format("signal %d", number);
}

bool signal_ends_job(int number) {
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}
