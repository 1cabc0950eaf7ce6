/* The native methods of weft.Native. Each is one MPI call or one copy; Java has checked all that could make
 * it touch the wrong memory.
 *
 * An array is pinned only for the length of a copy. Every call that may wait works on native memory or a
 * movable datatype, so the collector runs while a thread waits. No thread calls MPI with an array pinned: the
 * holder of the library's lock may be waiting for the collector.
 *
 * A Java long that holds an address or a handle is declared here as the pointer it is. */
#pragma once

#include <jni.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

_Static_assert(sizeof(void *) == sizeof(jlong), "pointers travel as Java longs");

#define NATIVE(result, name, ...)                                                                            \
    JNIEXPORT result JNICALL Java_weft_Native_##name(JNIEnv *env, jclass class, ##__VA_ARGS__)

/* Outside MPI_Init and MPI_Finalize an error would end the process, so no call is made then. */
extern atomic_bool bridge_running;
enum { NOT_RUNNING = -1 };
#define ATTEMPT(call) (atomic_load_explicit(&bridge_running, memory_order_relaxed) ? (call) : NOT_RUNNING)

/* Returns whether all is well; if not, an MPIException is pending. */
bool bridge_check(JNIEnv *env, int error);
#define CALL(call) bridge_check(env, ATTEMPT(call))

/* A method that returns what its call leaves in `out`. */
#define RETURN(type, call)                                                                                   \
    type out = 0;                                                                                            \
    CALL(call);                                                                                              \
    return out

/* The value of a weft.Handle, which the collector cannot free while it is an argument. */
void *bridge_handle(JNIEnv *env, jobject handle);
#define HANDLE(handle) bridge_handle(env, handle)

/* INTS(x) declares x.at, a copy of the int[] x_array that is written back at the end of the block. It is NULL
 * if the array is null, and also, with an exception pending, if memory has run out. */
struct ints {
    JNIEnv *env;
    jintArray array;
    jint *at;
};

struct ints ints_open(JNIEnv *env, jintArray array);
void ints_close(struct ints *ints);
#define INTS(name) __attribute__((cleanup(ints_close))) struct ints name = ints_open(env, name##_array)
#define LENGTH(array) (*env)->GetArrayLength(env, array)

/* Copies between native memory and that at `origin` of an array. With no array, `origin` is an address. */
bool bridge_copy(JNIEnv *env, jarray array, jlong origin, void *memory, jlong bytes, bool to_array);

/* The buffer argument that goes with a movable datatype. The library pins the array for each piece that it
 * copies, perhaps from another thread. */
struct place {
    jarray array;
    jlong origin;
};

int bridge_movable(MPI_Datatype type, MPI_Datatype *movable);
