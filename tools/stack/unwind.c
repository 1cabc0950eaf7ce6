/* From a thread to its return addresses. */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/stack.h"
#include "base/os/system.h"
#include "base/text.h"
#include "stack.h"

static int print_frame(Dwfl_Frame *frame, void *depth) {
    Dwarf_Addr address;
    bool was_interrupted;
    if (!dwfl_frame_pc(frame, &address, &was_interrupted)) return DWARF_CB_ABORT;
    printf("%" PRIx64 " ", address + was_interrupted);
    return ++*(int *)depth < STACK_DEPTH ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* ---- A running process ---- */

/* The kernel does not resume these system calls after a stop, and the program may not expect them to fail. */
static bool would_be_disturbed(pid_t pid, pid_t thread) {
    static const long calls[] = {SYS_epoll_pwait, SYS_rt_sigtimedwait, SYS_semop,
                                 SYS_semtimedop,  SYS_io_getevents,
#ifdef SYS_epoll_wait
                                 SYS_epoll_wait
#endif
    };
    char text[32];
    system_read(text, sizeof text, "/proc/%d/task/%d/syscall", pid, thread);
    for (size_t i = 0; i < LENGTH(calls); i++)
        if (strtol(text, NULL, 10) == calls[i]) return true;
    return false;
}

/* libdw would stop the thread with SIGSTOP, which its parent sees, and which lasts if this program is killed.
 */
static void print_thread(Dwfl *process, pid_t thread) {
    int status;
    if (!would_be_disturbed(dwfl_pid(process), thread) && ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0 &&
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) == 0 && waitpid(thread, &status, __WALL) == thread &&
        WIFSTOPPED(status)) {
        dwfl_getthread_frames(process, thread, print_frame, &(int){0});
        /* It may have stopped for a signal of its own, which it must still get. */
        ptrace(PTRACE_DETACH, thread, NULL, (void *)(intptr_t)(status >> 16 ? 0 : WSTOPSIG(status)));
    }
    putchar('\n');
}

void print_threads(Dwfl *process, pid_t pid) {
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/task", pid);
    DIR *tasks = dwfl_linux_proc_attach(process, pid, true) == 0 ? opendir(text) : NULL;
    if (!tasks) return;
    int count = 0;
    for (const struct dirent *entry; count < STACK_MOST_THREADS && (entry = readdir(tasks));) {
        pid_t thread = text_number(entry->d_name);
        system_read(text, sizeof text, "/proc/%d/task/%d/comm", pid, thread);
        if (thread < 0 || (thread != pid && text_starts_with(text, "weft-"))) continue;
        print_thread(process, thread);
        count++;
    }
    closedir(tasks);
}

/* ---- A process in its handler for a fault, which needs no right to trace it ---- */

struct fault {
    const Dwarf_Word *registers;
    int count;
};

static pid_t only_thread(Dwfl *process, void *fault, void **thread) {
    bool is_first = !*thread;
    *thread = fault;
    return is_first ? dwfl_pid(process) : 0;
}

static bool read_word(Dwfl *process, Dwarf_Addr address, Dwarf_Word *word, void *fault) {
    return pread(STDIN_FILENO, word, sizeof *word, (off_t)address) == sizeof *word;
}

static bool set_registers(Dwfl_Thread *thread, void *given) {
    const struct fault *fault = given;
    dwfl_thread_state_register_pc(thread, fault->registers[fault->count - 1]);
    return dwfl_thread_state_registers(thread, 0, fault->count - 1, fault->registers);
}

void print_fault(Dwfl *process, pid_t pid, const Dwarf_Word *registers, int count) {
    static const Dwfl_Thread_Callbacks callbacks = {
        .next_thread = only_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    struct fault fault = {registers, count};
    if (dwfl_attach_state(process, NULL, pid, &callbacks, &fault))
        dwfl_getthread_frames(process, pid, print_frame, &(int){0});
    putchar('\n');
}
