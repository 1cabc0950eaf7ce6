/* Makes sure that no process outlives the job, unless the job has succeeded and the process has detached
 * itself with setsid. Both of the launcher's processes adopt orphans, so even a daemon stays their
 * descendant, and whichever survives the other kills what is left. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/system.h"
#include "launcher/debugger.h"
#include "launcher/launcher.h"

static sigset_t user_mask;
static pid_t user_group, supervisor;

struct process_status {
    pid_t pid, parent;
    char state; /* as ps shows it */
};

/* The parent is 0 if there is no such process. */
static struct process_status status_of(pid_t pid) {
    char text[256];
    system_read(text, sizeof text, "/proc/%d/stat", pid);
    /* The line starts "PID (NAME) STATE PARENT", and the name may hold anything. */
    const char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) <= strlen(") S ")) return (struct process_status){.pid = pid};
    return (struct process_status){pid, (pid_t)strtol(rest + strlen(") S "), NULL, 10), rest[strlen(") ")]};
}

static bool next_process(DIR *processes, struct process_status *process) {
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0) continue;
        *process = status_of(pid);
        return true;
    }
    return false;
}

static bool is_descendant(struct process_status process) {
    while (process.parent > 1 && process.parent != getpid()) process = status_of(process.parent);
    return process.parent == getpid();
}

bool guard_is_detached(pid_t session) { return session != getsid(0); }

/* Only a process's own children are safe to kill by pid: theirs cannot be reused until it reaps them. */
static int kill_children(bool (*is_spared)(pid_t session)) {
    DIR *processes = opendir("/proc");
    int killed = 0;
    pid_t self = getpid();
    for (struct process_status process; next_process(processes, &process);)
        if (process.parent == self && !(is_spared && is_spared(getsid(process.pid))))
            killed += kill(process.pid, SIGKILL) == 0;
    if (processes) closedir(processes);
    return killed;
}

bool guard_sweep_except(bool (*is_spared)(pid_t session)) {
    /* Each round orphans the next generation. */
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended) continue;
        int killed = kill_children(is_spared);
        if (!killed) return true;
        while (killed--) wait(NULL);
    }
    return false;
}

void guard_sweep(void) { guard_sweep_except(NULL); }

enum leftovers guard_find_leftovers(void) {
    DIR *processes = opendir("/proc");
    enum leftovers found = LEFTOVERS_NONE;
    for (struct process_status process; found != LEFTOVERS_BUSY && next_process(processes, &process);)
        if (!guard_is_detached(getsid(process.pid)) && is_descendant(process))
            found = process.state == 'R' || process.state == 'D' ? LEFTOVERS_BUSY : LEFTOVERS_IDLE;
    if (processes) closedir(processes);
    return found;
}

/* A signal that the user had ignored, as nohup does, stays ignored. */
static sigset_t forwarded_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, numbers[i]);
    }
    return signals;
}

/* Takes the default action of a blocked signal. */
static void take_default_action(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static noreturn void exit_as(int status, bool was_interrupted) {
    if (WIFSIGNALED(status)) {
        guard_sweep();
        say("the job's supervisor was killed by signal %d (%s)", WTERMSIG(status),
            strsignal(WTERMSIG(status)));
        _exit(STATUS_SIGNAL + WTERMSIG(status));
    }
    /* A shell stops its script on Ctrl-C only if the command died of it. */
    if (was_interrupted && WEXITSTATUS(status) == STATUS_SIGNAL + SIGINT) take_default_action(SIGINT);
    _exit(WEXITSTATUS(status));
}

static noreturn void relay_signals(const sigset_t *signals, int notices) {
    for (bool was_interrupted = false;;) {
        siginfo_t about;
        int status, number = sigwaitinfo(signals, &about);
        if (number == SIGCHLD && waitpid(supervisor, &status, WNOHANG) == supervisor)
            exit_as(status, was_interrupted);
        if (number < 0 || (number == SIGCHLD && !debugger_publish())) continue;
        bool is_key = number == SIGINT || number == SIGQUIT || number == SIGTSTP;
        struct signal_notice notice = {number == SIGCHLD ? 0 : number, is_key && about.si_code == SI_KERNEL};
        if (write(notices, &notice, sizeof notice) < 0) continue;
        was_interrupted |= number == SIGINT;
        if (number == SIGTSTP) take_default_action(SIGTSTP);
    }
}

int guard_fork(void) {
    sigset_t handled = forwarded_signals();
    sigaddset(&handled, SIGCHLD);
    /* With these blocked, a write fails or goes through instead of stopping the launcher. */
    sigset_t blocked = handled;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, &user_mask);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1L);

    int notices[2];
    supervisor = pipe2(notices, O_CLOEXEC | O_NONBLOCK) == 0 ? fork() : -1;
    if (supervisor < 0) {
        say("mpiexec cannot start the job's supervisor: %s", strerror(errno));
        _exit(STATUS_FAILURE);
    }
    if (supervisor) relay_signals(&handled, notices[1]);

    close(notices[1]);
    supervisor = getpid();
    prctl(PR_SET_CHILD_SUBREAPER, 1L);
    /* With a name and a group of its own, it survives to clean up when mpiexec is killed by either. */
    prctl(PR_SET_NAME, JOB_SUPERVISOR_NAME);
    user_group = getpgrp();
    if (user_group) setpgid(0, 0);
    return notices[0];
}

void guard_join_user_group(void) {
    prctl(PR_SET_PDEATHSIG, (long)SIGKILL);
    if (getppid() != supervisor) _exit(STATUS_FAILURE);
    if (user_group) setpgid(0, user_group);
}

void guard_release_child(void) {
    guard_join_user_group();
    sigprocmask(SIG_SETMASK, &user_mask, NULL);
}
