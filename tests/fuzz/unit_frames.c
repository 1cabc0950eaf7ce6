/* The stream from an agent: any text, a greeting, and frames. */
// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/buffer.c"
#include "launcher/cluster/frame.c"
// NOLINTEND(bugprone-suspicious-include)
#include "fuzz/fuzz.h"

/* Takes the bytes as they would come, `step` at a time. Returns where the frames start, or 0. */
static size_t find_frames(const char *bytes, size_t length, size_t step, char version[GREETING_ROOM]) {
    *version = '\0';
    for (size_t done = 0, arrived = 0; arrived < length;) {
        arrived = (size_t)min64((int64_t)(arrived + step), (int64_t)length);
        for (size_t used = 1; used && !*version; done += used) {
            used = greeting_parse(bytes + done, arrived - done, version);
            REQUIRE(used <= arrived - done);
        }
        if (*version) return done;
        REQUIRE(arrived - done <= 2 * (size_t)GREETING_ROOM);
    }
    return 0;
}

static void check_frame(const char *bytes, size_t length, struct agent_frame frame) {
    REQUIRE(frame.kind < FRAME_KIND_COUNT && frame.length <= FRAME_PAYLOAD_ROOM);
    struct byte_queue again = {0};
    frame_append(&again, frame);
    REQUIRE(again.length == length && memcmp(again.bytes, bytes, length) == 0);
    buffer_free(&again);
    REQUIRE(frame_parse(bytes, length - 1, &frame) == 0 && frame_parse(bytes, length / 2, &frame) == 0);
}

static bool fuzz_try(const char *bytes, size_t length) {
    char version[GREETING_ROOM], piecewise[GREETING_ROOM];
    size_t done = find_frames(bytes, length, length, version);
    REQUIRE(find_frames(bytes, length, 7, piecewise) == done && strcmp(version, piecewise) == 0);
    struct agent_frame frame;
    for (int64_t used; (used = frame_parse(bytes + done, length - done, &frame)) > 0; done += used) {
        REQUIRE((size_t)used <= length - done);
        check_frame(bytes + done, used, frame);
    }
    return *version && done == length;
}

static void fuzz_list_examples(void) {
    static const char start[] = "Welcome to this cluster\n" GREETING_START AGENT_VERSION "\n";
    struct byte_queue stream = {0};
    buffer_append(&stream, start, strlen(start));
    for (int kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        frame_append(&stream, (struct agent_frame){kind, kind, -kind, start, kind});
        if (kind % 6 == 0) fuzz_example(stream.bytes, stream.length);
    }
    buffer_free(&stream);
}
