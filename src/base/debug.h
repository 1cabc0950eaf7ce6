/* Assertions and the debug log. */
#pragma once

#include <stdnoreturn.h>

#include "base/base.h"

/* Debug builds, which include those with sanitizers, check an assertion. Other builds only compile it. */
#ifdef WEFT_DEBUG
#define ASSERT(condition) (likely(condition) ? (void)0 : assertion_fail(#condition, __FILE__, __LINE__))
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

noreturn void assertion_fail(const char *condition, const char *file, int line);

/* In the order of their names in WEFT_LOG. */
enum log_topic { LOG_NET, LOG_PROTO, LOG_SHM, LOG_VCI, LOG_COLL, LOG_TOPICS };

extern INTERNAL unsigned log_topics;

/* Writes a line to stderr if WEFT_LOG names the topic; otherwise the arguments are not evaluated. The inline
 * paths of small messages have none of these, so they do not even pay for the test. */
#define LOG(topic, ...) (unlikely(log_topics >> (topic)&1) ? log_write(topic, __VA_ARGS__) : (void)0)

COLD PRINTF_LIKE(2) void log_write(enum log_topic topic, const char *format, ...);

/* Reads WEFT_LOG. Returns NULL, or what is wrong with it. */
const char *log_start(int rank);
