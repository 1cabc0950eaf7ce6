#include "launcher/debugger.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launcher/launcher.h"

/* ---- The names and types that the interface fixes ---- */

typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_NULL, MPIR_DEBUG_SPAWNED };

volatile int MPIR_being_debugged, MPIR_debug_state;
MPIR_PROCDESC *volatile MPIR_proctable;
volatile int MPIR_proctable_size;

/* These two count by being there. mpiexec is no rank, and the debugger need not attach to all of those. */
int MPIR_i_am_starter, MPIR_partial_attach_ok;

void MPIR_Breakpoint(void);
NOINLINE void MPIR_Breakpoint(void) { __asm__ volatile("" ::: "memory"); }

/* ---- The table ---- */

static struct process_table {
    atomic_int known;
    MPIR_PROCDESC processes[]; /* followed by the names of their hosts */
} * table;

static const struct options *chosen;
static int size;
static pid_t user_process;

void debugger_setup(struct options *options, int processes) {
    void *shared = mmap(NULL, sizeof *table + processes * (sizeof *table->processes + NODE_NAME_ROOM),
                        PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    table = allocated(shared == MAP_FAILED ? NULL : shared);
    chosen = options;
    size = processes;
    user_process = getpid();
    if (MPIR_being_debugged) assignments_add(&options->variables, JOB_DEBUGGER_VARIABLE "=1");
}

void debugger_note_process(int number, int pid, const char *host) {
    if (number < 0 || number >= size) return;
    MPIR_PROCDESC *process = &table->processes[number];
    process->pid = pid;
    if (process->host_name) return;
    process->executable_name = options_program_of(chosen, number)->words[0];
    process->host_name = (char *)&table->processes[size] + number * NODE_NAME_ROOM;
    if (host && !chosen->split_nodes)
        snprintf(process->host_name, NODE_NAME_ROOM, "%s", host);
    else
        gethostname(process->host_name, NODE_NAME_ROOM - 1);
    if (++table->known == size && getppid() == user_process) kill(user_process, SIGCHLD);
}

bool debugger_publish(void) {
    if (!table || MPIR_proctable_size || table->known < size) return false;
    MPIR_proctable = table->processes;
    MPIR_proctable_size = size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    if (!options_variable(chosen, NULL, JOB_DEBUGGER_VARIABLE)) return false;
    MPIR_Breakpoint();
    return true;
}
