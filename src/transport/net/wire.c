#include "transport/net/wire.h"

/* Takes as long wherever the two differ. */
static bool is_same_secret(const uint8_t *one, const uint8_t *other) {
    unsigned difference = 0;
    for (int i = 0; i < JOB_SECRET_BYTES; i++) difference |= one[i] ^ other[i];
    return difference == 0;
}

static bool is_sound_cell(const char *line, size_t data_bytes, const struct wire_header *header) {
    struct cell cell;
    memcpy(&cell, line, sizeof cell);
    uint32_t stated = cell.payload_bytes;
    bool is_as_stated = header->flags & WIRE_EAGER_ZERO_COPY
                            ? data_bytes == sizeof(struct wire_eager) && stated > sizeof(struct wire_eager) &&
                                  stated <= WIRE_LARGEST_EAGER
                            : data_bytes == stated;
    return is_as_stated && cell.sender == header->sender && cell.label.swap_buffer == NO_SWAP_BUFFER;
}

enum wire_verdict wire_parse(const void *frame, size_t bytes, const uint8_t secret[JOB_SECRET_BYTES],
                             peer_id receiver, struct wire_header *header) {
    if (bytes < sizeof *header) return WIRE_FOREIGN;
    memcpy(header, frame, sizeof *header);
    if (!is_same_secret(header->secret, secret) || header->receiver != receiver) return WIRE_FOREIGN;
    if (header->sender < JOB_MAX_RANKS || header->sender >> PEER_BITS || header->sender == receiver ||
        header->flags > WIRE_ALL_FLAGS)
        return WIRE_MALFORMED;
    if (bytes == sizeof *header) return header->flags & WIRE_EAGER_ZERO_COPY ? WIRE_MALFORMED : WIRE_SIGNAL;
    bool is_sound = bytes >= WIRE_CELL_FRAME && bytes <= WIRE_LARGEST_FRAME &&
                    is_sound_cell((const char *)frame + sizeof *header, bytes - WIRE_CELL_FRAME, header);
    return is_sound ? WIRE_CELL : WIRE_MALFORMED;
}
