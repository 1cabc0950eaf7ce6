#include "launcher/cluster/frame.h"

#include <stdio.h>

void frame_append(struct byte_queue *buffer, struct agent_frame frame) {
    struct frame_header header = {(uint32_t)frame.length, frame.kind, frame.subject, frame.value};
    buffer_append(buffer, &header, sizeof header);
    buffer_append(buffer, frame.payload, frame.length);
    buffer_append(buffer, "\n", 1);
}

int64_t frame_parse(const char *bytes, size_t length, struct agent_frame *frame) {
    struct frame_header header;
    if (length < sizeof header) return 0;
    memcpy(&header, bytes, sizeof header);
    if (header.length > FRAME_PAYLOAD_ROOM || header.kind >= FRAME_KIND_COUNT) return -1;
    size_t end = sizeof header + header.length;
    if (length <= end) return 0;
    *frame =
        (struct agent_frame){header.kind, header.subject, header.value, bytes + sizeof header, header.length};
    return bytes[end] == '\n' ? (int64_t)end + 1 : -1;
}

size_t greeting_parse(const char *bytes, size_t length, char version[GREETING_ROOM]) {
    *version = '\0';
    const char *start = length ? memmem(bytes, length, GREETING_START, strlen(GREETING_START)) : NULL;
    if (!start) return length > GREETING_ROOM ? length - GREETING_ROOM : 0;
    const char *text = start + strlen(GREETING_START);
    size_t rest = (size_t)min64(bytes + length - text, GREETING_ROOM);
    const char *end = memchr(text, '\n', rest);
    if (!end) return (rest == GREETING_ROOM ? text : start) - bytes;
    snprintf(version, GREETING_ROOM, "%.*s", (int)(end - text), text);
    return end + 1 - bytes;
}
