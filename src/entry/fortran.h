/* What the Fortran bindings need and the C interface lacks: attributes that are integers, callbacks that take
 * every argument by reference, and word of a request's progress. */
#pragma once

#include "comm/comm.h"
#include "io/file.h"
#include "object/error.h"
#include "rma/rma.h"
#include "type/op.h"

/* `width` is the size of the key's values: that of INTEGER in the deprecated calls, else of an address. */
int fortran_keyval_create(enum handle_kind kind, size_t width, any_function *copy, any_function *delete,
                          MPI_Aint state, int *key);
#define FORTRAN_KEYVAL(kind, width, copy, delete, state, key)                                                \
    fortran_keyval_create(kind, width, (any_function *)(copy), (any_function *)(delete), state, key)

/* A predefined attribute is given as its value, where C gets a pointer. */
int fortran_comm_attribute(struct comm *comm, int key, intptr_t *value, int *found);
int fortran_comm_attribute_narrow(struct comm *comm, int key, int *value, int *found);
int fortran_win_attribute(struct win *win, int key, intptr_t *value, int *found);

/* These give the program's function the handle's integer. */
int fortran_op_create(MPI_User_function *function, MPI_User_function_c *large_function, bool commutative,
                      struct op **op);
errhandler_caller fortran_errhandler_call;

/* The callbacks get the program's own variable as their state. */
int fortran_generalized_start(any_function *query, any_function *release, any_function *cancel,
                              const MPI_Aint *state, struct request **request);
int fortran_representation_register(const char *name, any_function *read, any_function *write,
                                    any_function *extent, MPI_Aint state, bool large);

int fortran_request_observe(struct request *request, void (*observer)(void *state, int event), void *state);

int fortran_is_on_gpu(const void *address, int *is_on_gpu);

/* Packs or unpacks runs of `run` bytes. `loops` has a count and a stride for each of `depth` loops, the
 * innermost first. */
int fortran_copy_on_gpu(char *base, int64_t run, int depth, const int64_t *loops, char *packed, bool unpacks);

#define INTEGERS(array) ((struct integers){array, sizeof *(array)})

int fortran_narrow(int64_t value, int *result);
int fortran_fail(const char *title, int subject, int error_class, const char *explanation);
