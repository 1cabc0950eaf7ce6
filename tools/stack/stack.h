/* weft-stack unwinds stacks and names addresses, with elfutils' libdw. The library and mpiexec run it when
 * they have a report to make (src/base/os/stack.c), so that neither loads libdw, and a damaged process need
 * not read its own debug information. Numbers are hexadecimal, and every address is a return address.
 *
 *     weft-stack name PID ADDRESS...     a line "INDEX MODULE FUNCTION FILE:LINE", with tabs, for each
 *                                        function at each address: first those that were inlined
 *     weft-stack threads PID             a line of addresses for each of the first few threads
 *     weft-stack fault PID REGISTER...   one such line, from registers in DWARF's order and then the program
 *                                        counter; stdin is the process's memory */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/base.h"

void print_names(Dwfl *process, int index, Dwarf_Addr return_address);
void print_threads(Dwfl *process, pid_t pid);
void print_fault(Dwfl *process, pid_t pid, const Dwarf_Word *registers, int count);
