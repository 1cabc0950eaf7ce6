/* Threads and their names, and what a process asks about itself. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "launcher/replica/preload/preload.h"

PER_THREAD uint64_t thread_name;
static PER_THREAD uint64_t children; /* threads and processes that this thread has started */

static uint64_t own_name(void) { return thread_name; }

EXPORT struct preloaded weft_preloaded = {own_name, .clock = agreed_monotonic_clock};

/* On x86-64, dlsym may find the version of pthread_cond_timedwait that is for an older layout. */
void *next_function(const char *name) {
    void *function = NULL;
#ifdef __x86_64__
    if (strcmp(name, "pthread_cond_timedwait") == 0) function = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#endif
    return function ? function : dlsym(RTLD_NEXT, name);
}

int ask_proxy(enum preload_kind kind, uint64_t name, const void *address, int64_t number) {
    struct preload_question question = {name, (uintptr_t)address, number};
    int before = errno, cause;
    do cause = syscall(SYS_ioctl, PRELOAD_FD, kind, &question) < 0 ? errno : 0;
    while (cause == EINTR);
    errno = before;
    return cause;
}

/* ---- Names ---- */

/* A thread's name comes from its parent's, and from how many that has started before it. */
static void take_name(enum preload_kind kind, uint64_t name) {
    children = 0;
    thread_name = name && ask_proxy(kind, name, NULL, 0) == 0 ? name : 0;
}

static uint64_t child_name(void) { return thread_name ? name_mix(thread_name, children << 1) : 0; }
static void count_child(void) { children++; }
static void name_forked_child(void) { take_name(PRELOAD_NAME_PROCESS, child_name()); }

__attribute__((constructor)) static void start(void) {
    take_name(PRELOAD_NAME_THREAD, 1);
    pthread_atfork(count_child, NULL, name_forked_child);
}

struct birth {
    void *(*run)(void *), *argument;
    uint64_t name;
};

static void *run_named(void *given) {
    struct birth birth = *(struct birth *)given;
    free(given);
    take_name(PRELOAD_NAME_THREAD, birth.name);
    return birth.run(birth.argument);
}

REPLACE(pthread_create);
int replaced_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                            void *argument) {
    if (!thread_name || caller_kind(CALLER) == CALLER_LIBRARY)
        return NEXT(pthread_create)(thread, attributes, run, argument);
    struct birth *birth = malloc(sizeof *birth);
    if (!birth) return EAGAIN;
    count_child();
    *birth = (struct birth){run, argument, child_name()};
    weft_preloaded.threads++;
    int cause = NEXT(pthread_create)(thread, attributes, run_named, birth);
    if (cause) free(birth);
    return cause;
}

/* ---- Who and where ---- */

/* This cannot agree, since it must name the process in signals and in /proc. */
REPLACE(getpid);
pid_t replaced_getpid(void) {
    if (thread_name && caller_kind(CALLER) == CALLER_PROGRAM) weft_preloaded.pid_user = caller_file(CALLER);
    return (pid_t)syscall(SYS_getpid);
}

static int name_system(const void *caller, struct utsname *system) {
    int result = (int)syscall(SYS_uname, system);
    if (result == 0 && thread_name && caller_kind(caller) == CALLER_PROGRAM)
        ask_proxy(PRELOAD_VALUE, 1, system->nodename, sizeof system->nodename);
    return result;
}

REPLACE(uname);
int replaced_uname(struct utsname *system) { return name_system(CALLER, system); }

REPLACE(gethostname);
int replaced_gethostname(char *name, size_t room) {
    struct utsname system;
    if (name_system(CALLER, &system) != 0) return -1;
    size_t bytes = strlen(system.nodename) + 1;
    memcpy(name, system.nodename, bytes < room ? bytes : room);
    if (bytes > room) errno = ENAMETOOLONG;
    return bytes > room ? -1 : 0;
}

/* The proxy knows the working directory by its path. The kernel follows, for exec and dlopen, unless a
 * replica that is ahead has removed it. */
static int change_folder(const char *path, int fd) {
    char folder[4 * KIB];
    int cause = ask_proxy(PRELOAD_CHANGE_FOLDER, 0, path, fd), before = errno;
    if (!cause && syscall(SYS_getcwd, folder, sizeof folder) > 0 &&
        ask_proxy(PRELOAD_EXEMPT, 0, NULL, 0) == 0)
        syscall(SYS_chdir, folder);
    errno = cause ? cause : before;
    return cause ? -1 : 0;
}

REPLACE(chdir);
int replaced_chdir(const char *path) {
    return thread_name ? change_folder(path, -1) : (int)syscall(SYS_chdir, path);
}
REPLACE(fchdir);
int replaced_fchdir(int fd) { return thread_name ? change_folder(NULL, fd) : (int)syscall(SYS_fchdir, fd); }

/* ---- Random bytes ---- */

/* The proxy makes the system call agree. Newer C libraries would avoid it. */
REPLACE(getrandom);
ssize_t replaced_getrandom(void *bytes, size_t length, unsigned flags) {
    if (thread_name && caller_kind(CALLER) == CALLER_LIBRARY) ask_proxy(PRELOAD_EXEMPT, 0, NULL, 0);
    return syscall(SYS_getrandom, bytes, length, flags);
}

/* C++'s std::random_device would use the processor's own generator. */
EXPORT unsigned random_device_value(void *device) __asm__("_ZNSt13random_device9_M_getvalEv");
unsigned random_device_value(void *device) {
    unsigned value;
    while (syscall(SYS_getrandom, &value, sizeof value, 0) != sizeof value) continue;
    return value;
}

/* The C library makes temporary names from addresses and its own clock. Gives a descriptor, or 0 for a
 * directory. */
static int make_temporary(char *pattern, int suffix_length, int flags) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    enum { MOST_TRIES = 1000 };
    unsigned char drawn[6];
    int64_t start = (int64_t)strlen(pattern) - suffix_length - (int64_t)sizeof drawn;
    if (suffix_length < 0 || start < 0 || strncmp(pattern + start, "XXXXXX", sizeof drawn) != 0) {
        errno = EINVAL;
        return -1;
    }
    for (int try = 0; try < MOST_TRIES && syscall(SYS_getrandom, drawn, sizeof drawn, 0) > 0; try++) {
        for (size_t i = 0; i < sizeof drawn; i++)
            pattern[start + i] = letters[drawn[i] % (sizeof letters - 1)];
        int result = flags == O_DIRECTORY
                         ? mkdir(pattern, 0700)
                         : open(pattern, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, 0600);
        if (result >= 0 || errno != EEXIST) return result;
    }
    return -1;
}

REPLACE(mkdtemp);
char *replaced_mkdtemp(char *pattern) {
    return make_temporary(pattern, 0, O_DIRECTORY) == 0 ? pattern : NULL;
}
REPLACE(mkstemp);
int replaced_mkstemp(char *pattern) { return make_temporary(pattern, 0, 0); }
REPLACE(mkostemp);
int replaced_mkostemp(char *pattern, int flags) { return make_temporary(pattern, 0, flags); }
REPLACE(mkstemps);
int replaced_mkstemps(char *pattern, int suffix_length) { return make_temporary(pattern, suffix_length, 0); }
REPLACE(mkostemps);
int replaced_mkostemps(char *pattern, int suffix_length, int flags) {
    return make_temporary(pattern, suffix_length, flags);
}
REPLACE(mkstemp64) __attribute__((alias("mkstemp")));
REPLACE(mkostemp64) __attribute__((alias("mkostemp")));
REPLACE(mkstemps64) __attribute__((alias("mkstemps")));
REPLACE(mkostemps64) __attribute__((alias("mkostemps")));
