#include "base/debug.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/settings.h"

static const char *const topic_names[LOG_TOPICS] = {"net", "proto", "shm", "vci", "coll"};

unsigned log_topics;
static int own_rank;
static int64_t began;

void assertion_fail(const char *condition, const char *file, int line) {
    say("an invariant is broken at %s:%d: %s", file, line, condition);
    abort();
}

void log_write(enum log_topic topic, const char *format, ...) {
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("%.6f rank %d %s: %s", (double)(clock_now() - began) / SECOND, own_rank, topic_names[topic], text);
}

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

const char *log_start(int rank) {
    static char complaint[256];
    own_rank = rank;
    began = clock_now();
    for (const char *text = setting_text(SETTING_LOG); *(text += strspn(text, ", "));) {
        size_t length = strcspn(text, ", ");
        unsigned named = is_word(text, length, "all") ? (1u << LOG_TOPICS) - 1 : 0;
        for (int topic = 0; topic < LOG_TOPICS; topic++)
            named |= (unsigned)is_word(text, length, topic_names[topic]) << topic;
        if (!named) {
            snprintf(complaint, sizeof complaint,
                     "WEFT_LOG names '%.*s', but the topics are net, proto, shm, vci, coll and all",
                     (int)min64((int64_t)length, 80), text);
            return complaint;
        }
        log_topics |= named;
        text += length;
    }
    return NULL;
}
