/* What a TCP connection carries. Each direction starts with a handshake, which is a wire_header and proves
 * the job's secret. Records follow.
 *
 * A connection keeps its order and its two ends, so a frame's record leaves out most of the header. It also
 * leaves out the zeros at the end of the cell. An 8-byte message then takes 52 bytes. */
#pragma once

#include "transport/net/wire.h"

enum record_kind { RECORD_SIGNAL, RECORD_CELL, RECORD_DATA };
enum { RECORD_WORD = 4, RECORD_LONGEST_DATA = (1 << 30) - 1 };

/* A frame's is followed by the words of its cell, and then by its data. */
union tcp_record {
    struct {
        uint32_t kind : 2;
        uint32_t flags : 8;
        uint32_t cell_words : 5;
        uint32_t data_bytes : 17;
        uint32_t received, taken;
    } frame;
    struct {
        uint32_t kind : 2;
        uint32_t bytes : 30;
        uint32_t tag[2];
    } data;
};

_Static_assert(WIRE_ALL_FLAGS < 1 << 8 && MOST_CELL_DATA < 1 << 17, "a record has room for any frame");

/* Whether its lengths and flags are ones that a frame can have. */
static inline bool record_is_frame(const union tcp_record *record) {
    if (record->frame.flags & WIRE_HANDSHAKE) return false;
    if (record->frame.kind == RECORD_SIGNAL) return !record->frame.cell_words && !record->frame.data_bytes;
    return record->frame.kind == RECORD_CELL && record->frame.cell_words <= CACHE_LINE / RECORD_WORD &&
           record->frame.data_bytes <= MOST_CELL_DATA;
}
