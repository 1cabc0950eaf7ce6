/* The stand-in's devices and contexts. A new context takes the address of one that has been destroyed. */
#include <pthread.h>
#include <stdio.h>

#include "gpu/helpers/stand_in.h"

enum { MOST_CONTEXTS = 16, DEEPEST_STACK = 8 };

struct stand_in stand_in;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MOST_CONTEXTS]; /* the primary ones come first */
static _Thread_local cuda_context stack[DEEPEST_STACK];
static _Thread_local int depth, capture_mode;

void undefined(const char *what) {
    fprintf(stderr, "stand-in driver: %s\n", what);
    abort();
}

cuda_context current_context(void) { return depth ? stack[depth - 1] : NULL; }

int enter(const char *function, bool needs_context) {
    pthread_mutex_lock(&mutex);
    const char *failing = stand_in.failing;
    if (!stand_in.initialisations) return CUDA_ERROR_NOT_INITIALIZED;
    if (failing && strncmp(function, failing, strlen(failing)) == 0) return stand_in.failure;
    if (needs_context && !current_context()) return CUDA_ERROR_INVALID_CONTEXT;
    return needs_context && !current_context()->id ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_SUCCESS;
}

void leave(const int *refusal) { pthread_mutex_unlock(&mutex); }

int cuInit(unsigned flags) {
    REFUSE_UNLESS(flags == 0);
    stand_in.initialisations++;
    return CUDA_SUCCESS;
}

int cuGetErrorName(int result, const char **name) {
#define NAME(error) result == (error) ? #error:
    *name = NAME(CUDA_ERROR_INVALID_VALUE) NAME(CUDA_ERROR_OUT_OF_MEMORY) NAME(CUDA_ERROR_INVALID_CONTEXT)
        NAME(CUDA_ERROR_ECC_UNCORRECTABLE) NAME(CUDA_ERROR_ILLEGAL_ADDRESS) NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Devices ---- */

#define ENTER_DEVICE(device)                                                                                 \
    ENTER(false);                                                                                            \
    if ((device) < 0 || (device) >= DEVICES) return CUDA_ERROR_INVALID_DEVICE

int cuDeviceGetCount(int *count) {
    ENTER(false);
    *count = DEVICES;
    return CUDA_SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    ENTER_DEVICE(device);
    REFUSE_UNLESS(attribute == CU_DEVICE_ATTRIBUTE_MAX_PITCH);
    *value = MOST_PITCH;
    return CUDA_SUCCESS;
}

/* ---- The life of a context ---- */

static cuda_context activate(cuda_context context, int device) {
    if (!context->id) context->id = ++stand_in.contexts_made;
    context->device = device;
    return context;
}

static int deactivate(cuda_context context) {
    streams_destroy(context);
    allocations_destroy(context);
    context->id = 0;
    return CUDA_SUCCESS;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    ENTER_DEVICE(device);
    *flags = 0;
    *is_active = contexts[device].id != 0;
    return CUDA_SUCCESS;
}

int cuDevicePrimaryCtxRetain(cuda_context *context, int device) {
    ENTER_DEVICE(device);
    *context = activate(&contexts[device], device);
    contexts[device].references++;
    stand_in.primary_references++;
    return CUDA_SUCCESS;
}

int cuDevicePrimaryCtxRelease(int device) {
    ENTER_DEVICE(device);
    if (contexts[device].references == 0) return CUDA_ERROR_INVALID_CONTEXT;
    stand_in.primary_references--;
    return --contexts[device].references ? CUDA_SUCCESS : deactivate(&contexts[device]);
}

int cuDevicePrimaryCtxReset(int device) {
    ENTER_DEVICE(device);
    return deactivate(&contexts[device]);
}

static int push(cuda_context context) {
    if (depth == DEEPEST_STACK) undefined("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

int cuCtxCreate(cuda_context *context, unsigned flags, int device) {
    ENTER_DEVICE(device);
    for (cuda_context free = contexts + DEVICES; free < contexts + MOST_CONTEXTS; free++)
        if (!free->id) return push(*context = activate(free, device));
    return CUDA_ERROR_OUT_OF_MEMORY;
}

int cuCtxDestroy(cuda_context context) {
    ENTER(false);
    if (context < contexts + DEVICES || !context->id) return CUDA_ERROR_INVALID_CONTEXT;
    depth -= context == current_context();
    return deactivate(context);
}

/* ---- A thread's contexts ---- */

int cuCtxPushCurrent(cuda_context context) {
    ENTER(false);
    REFUSE_UNLESS(context);
    if (!context->id) undefined("a context is pushed after it was destroyed");
    return push(context);
}

int cuCtxPopCurrent(cuda_context *context) {
    ENTER(false);
    if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

int cuCtxGetCurrent(cuda_context *context) {
    ENTER(false);
    *context = current_context();
    return CUDA_SUCCESS;
}

int cuCtxGetDevice(int *device) {
    ENTER(true);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

int cuCtxGetId(cuda_context context, unsigned long long *id) {
    ENTER(!context);
    *id = (context ? context : current_context())->id;
    if (!*id) undefined("a context is named after it was destroyed");
    return CUDA_SUCCESS;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    ENTER(false);
    int old = capture_mode;
    REFUSE_UNLESS(*mode >= 0 && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    capture_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}
