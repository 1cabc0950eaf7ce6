/* Error codes and handlers.
 *
 * The library's own codes are bare classes, so a program may compare them directly. What made a call fail is
 * kept beside the class, and MPI_Error_string tells of the calling thread's latest failure. */
#pragma once

#include "object/attribute.h"

/* ---- Codes ---- */

/* MPI_LASTUSEDCODE. */
extern int error_last_class;

bool error_is_code(int code);
int error_get_class(int code, int *error_class);
int error_get_string(int code, char *text, int *length);

/* "message truncated (MPI_ERR_TRUNCATE)", for any integer. */
void error_describe(int code, char *text, size_t room);

int error_add_class(int *error_class);
int error_add_code(int error_class, int *code);
int error_add_string(int code, const char *text);
int error_remove_class(int error_class);
int error_remove_code(int code);
int error_remove_string(int code);

/* Removes all that the program has added, and this thread's explanations. */
void error_finish(void);

/* "communicators", for the kinds that have attributes or handlers. */
const char *kind_plural(enum handle_kind kind);

/* ---- Handlers ---- */

void errhandler_prepare(void);

/* Forgets an error_blame that no error has followed. */
void error_forget_blame(void);

/* How to call a handler written in some language. `handle` is that of the object, or its kind's null one.
 * Returns the code as the handler leaves it. */
typedef int errhandler_caller(any_function *function, enum handle_kind kind, uint32_t handle, int code);
errhandler_caller errhandler_call_c;

/* A handler for communicators, windows, files or sessions. */
int errhandler_create(enum handle_kind kind, errhandler_caller *caller, any_function *function,
                      struct errhandler **errhandler);
int errhandler_free(struct errhandler **errhandler);

/* Whether `errhandler` may serve objects of this kind. */
int check_errhandler(const char *name, const struct errhandler *errhandler, enum handle_kind kind);

/* As the launcher has chosen it, and as the info key mpi_initial_errhandler spells it. */
const char *errhandler_initial_name(void);

/* The object's handler. Until one is set, that is the initial one for a predefined communicator and for NULL,
 * and otherwise MPI_ERRORS_ARE_FATAL. This adds no reference. */
struct errhandler *errhandler_of(const struct object *object);
int errhandler_set(struct object *object, struct errhandler *errhandler);

/* MPI_Comm_call_errhandler and its like. */
int errhandler_invoke(struct object *object, int code);

/* For a call that is given the handler of the object that it creates: if it fails, that handler gets the
 * error. Returns `error`. */
int error_blame_handler(int error, struct errhandler *errhandler, enum handle_kind kind);

/* Ends the job with a report on the present call. */
_Noreturn void error_abort(int code);
