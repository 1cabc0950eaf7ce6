#include "memory/cuda/staging.h"

#include <pthread.h>

#include "memory/kind.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct staging *stagings;

void staging_lock(void) { pthread_mutex_lock(&mutex); }
void staging_unlock(void) { pthread_mutex_unlock(&mutex); }

/* While any thread captures a graph, allocating or waiting in the usual mode would spoil that capture. */
static bool push(struct staging *staging, struct memory_failure *failure) {
    if (!CUDA_TRY(failure, cuCtxPushCurrent, staging->context)) return false;
    staging->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUDA_CALL(cuThreadExchangeStreamCaptureMode, &staging->capture_mode);
    return true;
}

void staging_leave(struct staging *staging) {
    CUDA_CALL(cuThreadExchangeStreamCaptureMode, &staging->capture_mode);
    CUDA_CALL(cuCtxPopCurrent, &(cuda_context){NULL});
}

/* ---- Contexts that have gone ----
 * The program may destroy or reset a context at any time between calls. The streams and the pinned memory go
 * with it, and must not even be named to the driver again. But any address may be asked about. */

static bool is_pinned(const char *memory, unsigned long long *id) {
    unsigned memory_type = 0;
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_BUFFER_ID};
    void *values[] = {&memory_type, id};
    *id = 0;
    return CUDA_CALL(cuPointerGetAttributes, LENGTH(attributes), attributes, values, (uintptr_t)memory) ==
               CUDA_SUCCESS &&
           memory_type == CU_MEMORYTYPE_HOST;
}

/* 0 before CUDA 12. */
static unsigned long long id_of(cuda_context context) {
    unsigned long long id = 0;
    return CUDA_CALL(cuCtxGetId, context, &id) == CUDA_SUCCESS ? id : 0;
}

static bool is_alive(const struct staging *staging) {
    unsigned long long id;
    return is_pinned(staging->pinned, &id) && id == staging->pinned_id &&
           id_of(staging->context) == staging->context_id;
}

static void forget(struct staging *staging) {
    if (staging->holds_primary) CUDA_CALL(cuDevicePrimaryCtxRelease, staging->device);
    free(staging);
}

static struct staging *find(const struct cuda_allocation *allocation) {
    for (struct staging **link = &stagings, *staging; (staging = *link);) {
        if (!staging_serves(staging, allocation)) {
            link = &staging->next;
        } else if (is_alive(staging)) {
            return staging;
        } else {
            *link = staging->next;
            forget(staging);
        }
    }
    return NULL;
}

/* ---- Creating and destroying ---- */

/* For memory that has no context: the caller's if that is on the same device, or else the primary one. A
 * reference to that is kept only if the program has none, so that its own release still ends the context. */
static bool choose_context(struct staging *staging, struct memory_failure *failure) {
    int device, is_active = 0;
    if (CUDA_CALL(cuCtxGetCurrent, &staging->context) == CUDA_SUCCESS && staging->context &&
        CUDA_CALL(cuCtxGetDevice, &device) == CUDA_SUCCESS && device == staging->device)
        return true;
    if (!CUDA_TRY(failure, cuDevicePrimaryCtxGetState, staging->device, &(unsigned){0}, &is_active) ||
        !CUDA_TRY(failure, cuDevicePrimaryCtxRetain, &staging->context, staging->device))
        return false;
    staging->holds_primary = !is_active;
    if (is_active) CUDA_CALL(cuDevicePrimaryCtxRelease, staging->device);
    return true;
}

/* These two need the context pushed. */
static bool acquire(struct staging *staging, struct memory_failure *failure) {
    void *pinned;
    if (!CUDA_TRY(failure, cuDeviceGetAttribute, &staging->most_pitch, CU_DEVICE_ATTRIBUTE_MAX_PITCH,
                  staging->device) ||
        !CUDA_TRY(failure, cuMemHostAlloc, &pinned,
                  STAGING_BLOCKS * STAGING_BLOCK_BYTES + STAGING_SCRATCH_BYTES, 0))
        return false;
    staging->pinned = pinned;
    is_pinned(pinned, &staging->pinned_id);
    staging->context_id = id_of(staging->context);
    for (int i = 0; i < STAGING_BLOCKS; i++) {
        cuda_stream stream;
        if (!CUDA_TRY(failure, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING)) return false;
        staging->streams[i] = stream;
    }
    return true;
}

static void release(struct staging *staging) {
    for (int i = 0; i < STAGING_BLOCKS; i++)
        if (staging->streams[i]) CUDA_CALL(cuStreamDestroy, staging->streams[i]);
    if (staging->pinned) CUDA_CALL(cuMemFreeHost, staging->pinned);
}

struct staging *staging_enter(const struct cuda_allocation *allocation, struct memory_failure *failure) {
    struct staging *staging = find(allocation);
    if (staging) return push(staging, failure) ? staging : NULL;
    if (!(staging = malloc(sizeof *staging))) {
        cuda_succeeds(failure, "malloc", CUDA_ERROR_OUT_OF_MEMORY);
        return NULL;
    }
    *staging = (struct staging){stagings, allocation->context, .ordinal = allocation->ordinal};
    if (CUDA_TRY(failure, cuDeviceGet, &staging->device, staging->ordinal) &&
        (staging->context || choose_context(staging, failure)) && push(staging, failure)) {
        if (acquire(staging, failure)) return stagings = staging;
        release(staging);
        staging_leave(staging);
    }
    forget(staging);
    return NULL;
}

/* A failure will come again when there is something to copy, and is reported then. */
void staging_prepare(const struct cuda_allocation *allocation) {
    staging_lock();
    struct staging *created =
        find(allocation) ? NULL : staging_enter(allocation, &(struct memory_failure){0});
    if (created) staging_leave(created);
    staging_unlock();
}

void memory_rest(void) {
    staging_lock();
    for (struct staging *staging; (staging = stagings); forget(staging)) {
        stagings = staging->next;
        if (!is_alive(staging) || !push(staging, &(struct memory_failure){0})) continue;
        release(staging);
        staging_leave(staging);
    }
    staging_unlock();
}
