/* For programs built with AddressSanitizer. It cannot see Weft's own copy loops, nor what another process or
 * the network writes, so Weft asks it about each buffer. */
#include "diagnose/check/check.h"

/* From the sanitizer's public interface. They are null in other programs. */
extern void *__asan_region_is_poisoned(void *start, size_t bytes) __attribute__((weak));
extern void __asan_report_error(void *pc, void *bp, void *sp, void *address, int is_write, size_t bytes)
    __attribute__((weak));

/* A library that is itself instrumented needs none of this, and its tests must take the usual paths. */
bool sanitizer_is_present(void) {
#ifdef WEFT_INSTRUMENTED
    return false;
#else
    return __asan_region_is_poisoned && __asan_report_error;
#endif
}

static void *first_poisoned(struct byte_span range) {
    return __asan_region_is_poisoned((void *)range.start, range.end - range.start);
}

void sanitizer_check(const struct buffer *data, int64_t bytes, bool is_written) {
    struct byte_span range;
    if (data->kind || !buffer_span(data, &range)) return;
    /* The gaps of a datatype may hold anything, and may reach from the heap to the stack. */
    if ((range.end - range.start) / 64 <= (uint64_t)bytes && !first_poisoned(range)) return;
    for (struct run_reader runs = {.buffer = data, .bytes = bytes}; runs_next(&runs, &range);) {
        void *address = first_poisoned(range), *frame = __builtin_frame_address(0);
        if (!address) continue;
        __asan_report_error(__builtin_return_address(0), frame, frame, address, is_written,
                            range.end - range.start);
        return;
    }
}
