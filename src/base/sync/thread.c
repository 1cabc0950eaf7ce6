#include "base/sync/thread.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/text.h"

sigset_t signals_block(void) {
    sigset_t all, before;
    sigfillset(&all);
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

int thread_count_programs(int most) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) return -1;
    int count = 0;
    for (const struct dirent *entry; count < most && (entry = readdir(tasks));)
        count += *entry->d_name != '.' && !is_library_thread(entry->d_name);
    closedir(tasks);
    return count;
}
