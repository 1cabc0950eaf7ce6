/* For tests of private windows under ThreadSanitizer. What orders the progress thread's accesses to such a
 * window is the origin, another process, which ThreadSanitizer cannot see. */
#pragma once

// NOLINTNEXTLINE(bugprone-reserved-identifier)
const char *__tsan_default_suppressions(void) { return "race:serve_in_background"; }
