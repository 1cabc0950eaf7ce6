/* Calls a collective in any of its forms, and names the algorithms that each one offers. */
#pragma once

#include "support/job.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

/* `suffix` is _c or nothing. */
#define CALL_FORM(form, request, Name, Iname, suffix, ...)                                                   \
    ((form) == BLOCKING      ? MPI_##Name##suffix(__VA_ARGS__)                                               \
     : (form) == NONBLOCKING ? MPI_##Iname##suffix(__VA_ARGS__, request)                                     \
                             : MPI_##Name##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, request))

#define CALL_EITHER(large, form, request, Name, Iname, ...)                                                  \
    ((large) ? CALL_FORM(form, request, Name, Iname, _c, __VA_ARGS__)                                        \
             : CALL_FORM(form, request, Name, Iname, , __VA_ARGS__))

/* Completes what CALL_FORM has begun, and returns the first error. */
static inline int finish_form(enum form form, int error, MPI_Request *request) {
    if (error || form == BLOCKING) return error;
    if (form == PERSISTENT) MPI_Start(request);
    error = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (*request != MPI_REQUEST_NULL) MPI_Request_free(request);
    return error;
}

enum { MOST_ALGORITHMS = 5 };

static const struct {
    const char *key, *algorithms[MOST_ALGORITHMS];
} choices[] = {
    {"weft_barrier", {"auto", "shared", "dissemination"}},
    {"weft_bcast", {"auto", "shared", "linear", "binomial", "ring"}},
    {"weft_gather", {"auto", "shared", "linear", "binomial"}},
    {"weft_scatter", {"auto", "shared", "linear", "binomial"}},
    {"weft_allgather", {"auto", "shared", "linear", "ring", "bruck"}},
    {"weft_alltoall", {"auto", "shared", "linear", "pairwise", "bruck"}},
    {"weft_reduce", {"auto", "shared", "binomial", "halving"}},
    {"weft_allreduce", {"auto", "shared", "simple", "butterfly", "halving"}},
    {"weft_reduce_scatter", {"auto", "shared", "simple", "pairwise"}},
};

/* Forces the algorithm with this number on every collective, or else the last one that it has. */
static inline void force_algorithms(MPI_Comm comm, int number) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < COUNT_OF(choices); i++) {
        int last = number;
        while (!choices[i].algorithms[last]) last--;
        MPI_Info_set(info, choices[i].key, choices[i].algorithms[last]);
    }
    EXPECT_EQ(MPI_Comm_set_info(comm, info), MPI_SUCCESS);
    MPI_Info_free(&info);
}
