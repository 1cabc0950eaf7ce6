#include <stdio.h>

#include "base/text.h"
#include "stack.h"

/* The C library's debug information takes long to read, and its lines are of no use to a program's author. */
static int find_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                           const char *file, const char *link, GElf_Word checksum, char **found) {
    if (text_starts_with(basename(name), "libc.so")) return -1;
    return dwfl_standard_find_debuginfo(module, data, name, base, file, link, checksum, found);
}

static Dwfl *open_process(pid_t pid) {
    static const Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf, find_debug_file, NULL, NULL};
    Dwfl *process = dwfl_begin(&callbacks);
    return process && dwfl_linux_proc_report(process, pid) == 0 && dwfl_report_end(process, NULL, NULL) == 0
               ? process
               : NULL;
}

int main(int argc, char **argv) {
    static Dwarf_Word numbers[256];
    static Dwfl *process;
    int count = argc - 3;
    if (count < 0 || count > (int)LENGTH(numbers)) {
        say("weft-stack is for Weft's own use");
        return 2;
    }
    pid_t pid = (pid_t)strtol(argv[2], NULL, 16);
    for (int i = 0; i < count; i++) numbers[i] = strtoull(argv[3 + i], NULL, 16);
    if (!(process = open_process(pid))) return 1;
    if (strcmp(argv[1], "threads") == 0)
        print_threads(process, pid);
    else if (strcmp(argv[1], "fault") == 0 && count > 0)
        print_fault(process, pid, numbers, count);
    else
        for (int i = 0; i < count; i++) print_names(process, i, numbers[i]);
    return 0;
}
