/* gcov writes its counts in exit(), but the launcher and failing ranks end with _exit(). For a coverage build
 * the linker sends those calls here. */
#include <stdnoreturn.h>
#include <sys/resource.h>

void counts_write(void) __asm__("__gcov_dump");
noreturn void exit_at_once(int status) __asm__("__real__exit");
noreturn void exit_with_counts(int status) __asm__("__wrap__exit");

noreturn void exit_with_counts(int status) {
    /* A test may have left no memory, and gcov does not check what it gets. */
    struct rlimit memory;
    if (getrlimit(RLIMIT_AS, &memory) == 0)
        setrlimit(RLIMIT_AS, &(struct rlimit){memory.rlim_max, memory.rlim_max});
    counts_write();
    exit_at_once(status);
}
