/* A library that is preloaded into any MPI program, and gives MPI a copy in GPU memory of each of its
 * buffers. So the tests that were written for host memory also test that of GPUs. wrappers.py writes its MPI
 * functions from the specification, in terms of what is declared here. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

/* The bytes that a buffer reaches, from its base. It is empty if `high` is not above `low`. */
struct reach {
    MPI_Count low, high;
};

/* Adds `count` items, which start so many extents and so many bytes from the base. */
void reach_add(struct reach *reach, MPI_Count count, MPI_Datatype type, MPI_Count extents, MPI_Count bytes);

struct mirror;

/* Adds to a call's list, and returns the base to give to MPI. */
void *mirror_create(struct mirror **list, const void *base, struct reach reach);

/* Each of these takes the list and returns `error`. The data comes back now, or when the request completes,
 * or when the window or file has completed its operations for that rank. */
int mirrors_end(struct mirror *list, int error);
int mirrors_await_request(struct mirror *list, int error, const MPI_Request *request, bool is_persistent);
int mirrors_await_object(struct mirror *list, int error, uintptr_t handle, int rank);

/* `rank` may be MPI_ANY_SOURCE, for all. */
int mirrors_complete_object(int error, uintptr_t handle, int rank);

enum request_action { STARTS, COMPLETES, PEEKS, FREES };

/* These bracket a call on requests. The first returns a copy of the handles for the second. */
MPI_Request *mirrors_before_requests(enum request_action action, int count, const MPI_Request *requests);
int mirrors_after_requests(enum request_action action, int error, int count, MPI_Request *before,
                           const MPI_Request *after);

/* ---- What the specification's conditions ask about a communicator ---- */

int rank_in(MPI_Comm comm);
int peer_count(MPI_Comm comm);
int coll_local_size(MPI_Comm comm);
int source_count(MPI_Comm comm);
int destination_count(MPI_Comm comm);
bool coll_is_root(MPI_Comm comm, int root);
bool is_given_to_root(const void *base, MPI_Comm comm, int root);

static inline bool is_given(const void *base, MPI_Comm comm) { return base != MPI_IN_PLACE; }
