/* Ending a job early, with one report however many ranks have one. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/site.h"
#include "base/os/system.h"
#include "base/text.h"
#include "boot/parts.h"

void boot_compose_report(char *text, size_t room, struct call call, const char *report) {
    char place[SITE_ROOM] = "", callers[CALLERS_ROOM] = "";
    *text = '\0';
    if (call.name) {
        struct stack stack;
        site_stack(call.site, &stack);
        site_describe_stack(SITE_THIS_PROCESS, &stack, place, callers);
        if (boot.size > 0)
            text_append(text, room, "%srank %d: ", boot.is_forked ? "a child of " : "", boot.rank);
        text_append(text, room, "%s%s: ", call.name, place);
    }
    text_append(text, room, "%s%s%s", report, *callers ? "\n  " : "", callers);
}

static bool is_under_debugger(void) {
    char text[KIB];
    system_read(text, sizeof text, "/proc/self/status");
    const char *line = strstr(text, "\nTracerPid:");
    long tracer = line ? strtol(line + strlen("\nTracerPid:"), NULL, 10) : 0;
    /* strace and ltrace trace a process too. */
    return tracer && system_read(text, sizeof text, "/proc/%ld/comm", tracer) && !strstr(text, "trace\n");
}

/* A traced process stops even for a signal that it ignores, and so ends as usual if it is continued. */
static void stop_for_debugger(struct call call, const char *report) {
    char text[JOB_REPORT_ROOM];
    boot_compose_report(text, sizeof text, call, report);
    say("%s", text);
    signal(SIGTRAP, SIG_IGN);
    raise(SIGTRAP);
}

static bool is_reporter(void) {
    return boot.starter == STARTER_NONE || !boot.node.control ||
           !atomic_exchange(&boot.node.control->has_reporter, true);
}

/* The launcher shows the report, after what the rank has printed. */
static void report_to_mpiexec(bool is_first, int status, struct call call, const char *report) {
    if (is_first) {
        boot_compose_report(boot.node.control->report, sizeof boot.node.control->report, call, report);
        boot.node.control->abort_status = status;
        boot.node.control->has_report = true;
    }
    /* Where processes may die, the launcher cannot count on a report that is only being written. */
    bool must_wait = job_map(boot.node.control)->shape.survives_deaths;
    for (int naps = 0; must_wait && !boot.node.control->has_report && naps < 1000; naps++) usleep(1000);
    boot_own_place()->state = RANK_ABORTED;
    place_notify_launcher();
}

static void report_directly(bool is_first, int status, struct call call, const char *report) {
    if (is_first) {
        char text[JOB_REPORT_ROOM];
        boot_compose_report(text, sizeof text, call, report);
        external_delay_report();
        say("%s", text);
    }
    external_abort(status, is_first);
}

noreturn void boot_abort_call(int status, struct call call, const char *report) {
    int exit_status = job_exit_status(status);
    fflush(NULL);
    boot_reach_launcher();
    bool is_first = is_reporter();
    if (is_under_debugger()) stop_for_debugger(call, report);
    if (boot.starter == STARTER_MPIEXEC)
        report_to_mpiexec(is_first, exit_status, call, report);
    else
        report_directly(is_first, exit_status, call, report);
    _exit(exit_status);
}

noreturn void boot_abort(int status, const char *report) {
    boot_abort_call(status, (struct call){0}, report);
}

/* Weft's launcher sees this for itself. Slurm would let the other ranks wait until the job's time is up. */
void boot_note_early_exit(int status) {
    if (boot.starter != STARTER_OTHER) return;
    boot_abort(status ? status : EXIT_FAILURE,
               complain("rank %d exited with status %d without calling MPI_Finalize", boot.rank, status));
}

void boot_await_debugger(void) {
    if (boot.starter != STARTER_MPIEXEC || !getenv(JOB_DEBUGGER_VARIABLE)) return;
    /* A job that this one starts has no debugger. */
    unsetenv(JOB_DEBUGGER_VARIABLE);
    place_notify_launcher();
    while (!boot.node.control->is_released) usleep(10 * 1000);
}

bool boot_is_first_to_say(uint64_t hash) {
    for (size_t i = 0; i < LENGTH(boot.node.control->things_said); i++) {
        uint64_t said = 0;
        if (atomic_compare_exchange_strong(&boot.node.control->things_said[i], &said, hash)) return true;
        if (said == hash) break;
    }
    return false;
}
