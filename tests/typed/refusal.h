/* Checks that a call is refused through the communicator's error handler. */
#pragma once

#include "support/job.h"

#define EXPECT_REFUSAL(call, wanted, words) expect_refusal((call), (wanted), (words), __FILE__, __LINE__)

static int errors_handled;

static inline void count_error(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    errors_handled++;
}

static inline void count_errors(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
}

static inline void expect_refusal(int code, int wanted, const char *words, const char *file, int line) {
    char text[MPI_MAX_ERROR_STRING];
    expect_equal(class_of(code), wanted, "the error's class", file, line);
    expect_equal(errors_handled, 1, "the number of errors handled", file, line);
    errors_handled = 0;
    MPI_Error_string(code, text, &(int){0});
    if (!strstr(text, words)) expect_text(text, words, "the error's string", file, line);
}
