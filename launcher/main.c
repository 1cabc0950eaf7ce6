#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher.h"
#include "output.h"
#include "redirect.h"

void *allocated(void *memory) {
    if (memory) return memory;
    say("mpiexec ran out of memory");
    _exit(STATUS_FAILURE);
}

char *text_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

/* Otherwise one of the job's own files would be taken for stdin, stdout or stderr. */
static void fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF) open("/dev/null", O_RDWR);
}

int main(int argc, char **argv) {
    static struct options options;
    fill_standard_descriptors();
    options_parse(&options, argc, argv);
    environment_check_settings(&options);
    redirect_check(&options);

    int notices = guard_fork();
    output_setup(options.tag_output);
    watch_setup(&options, notices);
    job_start(&options);
    _exit(watch_until_done());
}
