/* Frames from the network. */
#include "fuzz/fuzz.h"
#include "transport/net/wire.h"

enum { RECEIVER = JOB_MAX_RANKS + 5, SENDER = JOB_MAX_RANKS + 9 };

static const uint8_t secret[JOB_SECRET_BYTES] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};

static bool fuzz_try(const char *bytes, size_t length) {
    struct wire_header header, sent = {0};
    memcpy(&sent, bytes, length < sizeof sent ? length : sizeof sent);
    enum wire_verdict verdict = wire_parse(bytes, length, secret, RECEIVER, &header);
    bool belongs =
        length >= sizeof sent && !memcmp(sent.secret, secret, sizeof secret) && sent.receiver == RECEIVER;
    REQUIRE(belongs == (verdict != WIRE_FOREIGN));
    if (verdict == WIRE_FOREIGN || verdict == WIRE_MALFORMED) return false;

    REQUIRE(!memcmp(&header, &sent, sizeof sent) && !(header.flags & ~WIRE_ALL_FLAGS));
    REQUIRE(header.sender >= JOB_MAX_RANKS && header.sender < 1u << PEER_BITS && header.sender != RECEIVER);
    REQUIRE((verdict == WIRE_SIGNAL) == (length == sizeof header));
    if (verdict == WIRE_SIGNAL) return true;

    /* The layer above believes all of this. */
    struct cell cell;
    REQUIRE(length >= WIRE_CELL_FRAME);
    memcpy(&cell, bytes + sizeof header, sizeof cell);
    REQUIRE(cell.payload_bytes == length - WIRE_CELL_FRAME && cell.payload_bytes <= MOST_CELL_DATA);
    REQUIRE(cell.sender == header.sender && cell.label.swap_buffer == NO_SWAP_BUFFER);
    return true;
}

static void fuzz_list_examples(void) {
    char frame[WIRE_CELL_FRAME + 100] = "";
    struct wire_header header = {
        .sender = SENDER, .receiver = RECEIVER, .sequence = 7, .flags = WIRE_WANTS_ANSWER};
    memcpy(header.secret, secret, sizeof secret);
    memcpy(frame, &header, sizeof header);
    fuzz_example(frame, sizeof header);
    for (uint32_t data = 0; data <= 100; data += 100) {
        struct cell cell = {.payload_bytes = data, .sender = SENDER, .label.swap_buffer = NO_SWAP_BUFFER};
        memcpy(frame + sizeof header, &cell, sizeof cell);
        fuzz_example(frame, WIRE_CELL_FRAME + data);
    }
}
