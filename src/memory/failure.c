#include "memory/failure.h"

#include <pthread.h>
#include <stdio.h>

#include "memory/cuda/driver.h"
#include "memory/kind.h"

enum { KEPT_FAILURES = 64 };

struct logged_failure {
    uint64_t number;
    const void *base;
    struct memory_failure failure;
};

_Atomic uint64_t memory_next_failure = 1;

/* A buffer has one entry, however many of its pieces have failed. An entry that has had to make room might
 * have concerned any operation, and so counts for all. */
static struct logged_failure entries[KEPT_FAILURES], newest_dropped;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void memory_log_failure(const void *base, struct memory_failure failure) {
    pthread_mutex_lock(&mutex);
    struct logged_failure *place = entries;
    for (struct logged_failure *entry = entries; entry < entries + KEPT_FAILURES; entry++) {
        bool is_own = entry->number && entry->base == base;
        if (is_own || entry->number < place->number) place = entry;
        if (is_own) break;
    }
    if (place->number && place->base != base) newest_dropped = *place;
    *place = (struct logged_failure){memory_next_failure++, base, failure};
    pthread_mutex_unlock(&mutex);
}

struct memory_failure memory_search_failures(const struct memory_use *use) {
    struct memory_failure found = {0};
    pthread_mutex_lock(&mutex);
    if (newest_dropped.number >= use->since) found = newest_dropped.failure;
    for (const struct logged_failure *entry = entries; entry < entries + KEPT_FAILURES; entry++)
        if (entry->number >= use->since &&
            (!use->knows_bases || entry->base == use->bases[0] || entry->base == use->bases[1]))
            found = entry->failure;
    pthread_mutex_unlock(&mutex);
    return found;
}

/* An origin may have no driver of its own to ask for the name. */
static const char *describe(int result, char *text, size_t room) {
    const char *name = NULL;
    if (memory_has_driver && cuda.cuGetErrorName && cuda.cuGetErrorName(result, &name) == CUDA_SUCCESS &&
        name)
        snprintf(text, room, "%s (%d)", name, result);
    else
        snprintf(text, room, "CUDA error %d", result);
    return text;
}

static int class_for(int result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return MPI_ERR_NO_MEM;
    return result == CUDA_ERROR_INVALID_VALUE ? MPI_ERR_BUFFER : MPI_ERR_OTHER;
}

int fail_gpu(struct memory_failure failure) {
    char text[96];
    if (!failure.function)
        return fail(MPI_ERR_BUFFER,
                    "a buffer that was in GPU memory lies in no allocation; has it been freed?");
    return fail(class_for(failure.result), "data could not be copied to or from the GPU: %s gave %s%s",
                failure.function, describe(failure.result, text, sizeof text),
                failure.result == CUDA_ERROR_INVALID_VALUE ? "; does the buffer reach past its allocation?"
                                                           : "");
}

int fail_gpu_at_target(int result, int rank, const char *window) {
    char text[96];
    return fail(MPI_ERR_OTHER, "rank %d could not reach its GPU memory in %s: the driver gave %s", rank,
                window, describe(result, text, sizeof text));
}
