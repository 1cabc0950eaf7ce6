/* Jobs that a dead rank had spawned. Under ULFM they may be replacements, so the launcher adopts their
 * mpiexec, and the job lasts until that has ended. */
#include "launcher/node/heirs.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/table.h"
#include "base/text.h"
#include "dynamic/spawned.h"
#include "launcher/node/node.h"

static struct table heirs; /* by process id */

static bool is_own_launcher(pid_t pid) {
    char text[KIB], parent[32];
    struct stat own, other;
    snprintf(parent, sizeof parent, "\nPPid:\t%d\n", getpid());
    if (!system_read(text, sizeof text, "/proc/%d/status", pid) || !strstr(text, parent)) return false;
    snprintf(text, sizeof text, "/proc/%d/exe", pid);
    return stat("/proc/self/exe", &own) == 0 && stat(text, &other) == 0 && own.st_dev == other.st_dev &&
           own.st_ino == other.st_ino;
}

void heirs_adopt(bool (*is_rank)(pid_t child)) {
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = text_number(entry->d_name);
        if (pid <= 0 || table_find(&heirs, pid) || !is_own_launcher(pid) || is_rank(pid)) continue;
        if (!table_add(&heirs, pid, &heirs)) allocated(NULL);
        node_parent->report(REPORT_HEIR, 0, 0, "");
    }
    if (processes) closedir(processes);
}

void heirs_note_exit(pid_t child, int status) {
    if (table_remove(&heirs, child))
        node_parent->report(REPORT_HEIR_END, 0, WIFSIGNALED(status) ? JOB_STATUS_LOST : WEXITSTATUS(status),
                            "");
}

bool heirs_are_running(void) { return heirs.count > 0; }
