#include <stdarg.h>
#include <stdio.h>

#include "boot/boot.h"
#include "object/object.h"

static char detail[MPI_MAX_ERROR_STRING];

int fail(int error_class, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    return error_class;
}

int fail_no_memory(const char *what) { return fail(MPI_ERR_NO_MEM, "no memory is left for %s", what); }
const char *error_detail(int error_class) { return detail; }
void error_blame(struct object *object) {}

int error_raise(int code, struct object *owner) {
    char report[2 * MPI_MAX_ERROR_STRING];
    snprintf(report, sizeof report, "%s: %s", current_call.name, detail);
    boot_abort(1, report);
}

void object_prepare(void) {}
