// Frames, and the packets in them, are believed only if they fit what has come and what is under way.
#include "p2p/proto/protocols.h"
#include "support/expect.h"
#include "transport/net/wire.h"

enum { SENDER = JOB_MAX_RANKS + 1, RECEIVER, OTHER };

static const uint8_t secret[JOB_SECRET_BYTES] = "0123456789abcde";

/* The frame gets exactly the memory that it needs, so that a sanitizer sees any read beyond. */
static enum wire_verdict judge(struct wire_header header, uint32_t stated, size_t bytes) {
    char start[WIRE_CELL_FRAME] = {0}, *frame = allocate(bytes, 1);
    memcpy(start, &header, sizeof header);
    memcpy(start + sizeof header, &(struct cell){.payload_bytes = stated, .sender = SENDER},
           sizeof(struct cell));
    memcpy(frame, start, bytes < sizeof start ? bytes : sizeof start);
    enum wire_verdict verdict = wire_parse(frame, bytes, secret, RECEIVER, &header);
    free(frame);
    return verdict;
}

static void test_frames(void) {
    struct wire_header good = {.sender = SENDER, .receiver = RECEIVER}, bad;
    memcpy(good.secret, secret, sizeof secret);
    for (size_t bytes = 0; bytes < 300; bytes++)
        EXPECT_EQ(judge(good, 50, bytes), bytes < sizeof good             ? WIRE_FOREIGN
                                          : bytes == sizeof good          ? WIRE_SIGNAL
                                          : bytes == WIRE_CELL_FRAME + 50 ? WIRE_CELL
                                                                          : WIRE_MALFORMED);
    EXPECT_EQ(judge(good, MOST_CELL_DATA, WIRE_LARGEST_FRAME), WIRE_CELL);
    EXPECT_EQ(judge(good, MOST_CELL_DATA + 1, WIRE_LARGEST_FRAME + 1), WIRE_MALFORMED);
    for (int bit = 0; bit < 8 * JOB_SECRET_BYTES; bit++) {
        bad = good, bad.secret[bit / 8] ^= 1 << bit % 8;
        EXPECT_EQ(judge(bad, 0, WIRE_CELL_FRAME), WIRE_FOREIGN);
    }
    bad = good, bad.receiver = OTHER;
    EXPECT_EQ(judge(bad, 0, WIRE_CELL_FRAME), WIRE_FOREIGN);
    const peer_id senders[] = {0, RECEIVER, OTHER, 1 << PEER_BITS};
    for (int i = 0; i < COUNT_OF(senders); i++) {
        bad = good, bad.sender = senders[i];
        EXPECT_EQ(judge(bad, 0, WIRE_CELL_FRAME), WIRE_MALFORMED);
    }
    size_t towing = WIRE_CELL_FRAME + sizeof(struct wire_eager);
    good.flags = WIRE_EAGER_ZERO_COPY;
    EXPECT_EQ(judge(good, WIRE_LARGEST_EAGER, towing), WIRE_CELL);
    EXPECT_EQ(judge(good, WIRE_LARGEST_EAGER + 1, towing), WIRE_MALFORMED);
    EXPECT_EQ(judge(good, WIRE_LARGEST_EAGER, towing - 1), WIRE_MALFORMED);
    EXPECT_EQ(judge(good, 1, towing), WIRE_MALFORMED);
    EXPECT_EQ(judge(good, 0, sizeof good), WIRE_MALFORMED);
}

/* ---- Packets ---- */

static void open_nothing(struct endpoint *endpoint) {}

static bool is_valid(enum packet_kind kind, uint32_t bytes, struct packet *packet) {
    packet->cell.payload_bytes = bytes;
    packet->cell.sender = SENDER;
    packet->cell.label.kind = kind;
    return packet_is_valid(MAIN_VCI, packet);
}

#define DESCRIBED(...) (&(struct packet){.description = {__VA_ARGS__}})
#define CONTROL(...) (&(struct packet){.control = {__VA_ARGS__}})

static struct request *under_way(const struct request_class *class, enum transfer_state state, peer_id peer) {
    static struct team team = {.vci = MAIN_VCI};
    struct request *request = transfer_create(class, BUFFER(NULL, 1000, type_byte), 0, 0, &team);
    request->being_cancelled = false;
    request->transfer.state = state;
    request->transfer.peer = peer_of(MAIN_VCI, peer);
    request->transfer.total = 1000;
    request->transfer.moved = 900;
    request->transfer.rendezvous = (struct rendezvous){.from = 200, .to = 1000};
    return request;
}

static void test_messages(void) {
    EXPECT(is_valid(PACKET_INLINE, 0, &(struct packet){.cell.label.inline_bytes = INLINE_LIMIT}));
    EXPECT(!is_valid(PACKET_INLINE, 0, &(struct packet){.cell.label.inline_bytes = INLINE_LIMIT + 1}));
    EXPECT(is_valid(PACKET_EAGER, 100, DESCRIBED(.total = 200, .piece = 100)));
    EXPECT(!is_valid(PACKET_EAGER, 99, DESCRIBED(.total = 200, .piece = 100)));
    EXPECT(!is_valid(PACKET_EAGER, 100, DESCRIBED(.total = 99, .piece = 100)));
    EXPECT(!is_valid(PACKET_EAGER, 100, DESCRIBED(.total = MIB, .piece = 100)));
    EXPECT(!is_valid(PACKET_EAGER, 100, DESCRIBED(.total = 200, .piece = 100, .sender_id = 1)));
    EXPECT(is_valid(PACKET_RTS, 0, DESCRIBED(.total = MIB, .sender_id = 1)));
    EXPECT(
        is_valid(PACKET_RTS, 9, DESCRIBED(.total = 9, .piece = 9, .sender_id = 1, .is_synchronous = true)));
    EXPECT(
        !is_valid(PACKET_RTS, 9, DESCRIBED(.total = 10, .piece = 9, .sender_id = 1, .is_synchronous = true)));
    EXPECT(!is_valid(PACKET_RTS, 9, DESCRIBED(.total = 9, .piece = 9, .sender_id = 1)));
    EXPECT(!is_valid(PACKET_RTS, 0, DESCRIBED(.total = -1, .sender_id = 1)));
    EXPECT(!is_valid(PACKET_RTS, 0, DESCRIBED(.total = MIB)));
    EXPECT(!is_valid((enum packet_kind)CELL_RING_OPENED, 0, CONTROL(0)));

    peer_of(MAIN_VCI, SENDER)->incoming = under_way(&recv_class, TRANSFER_MATCHED, SENDER);
    EXPECT(is_valid(PACKET_MORE, 100, DESCRIBED(.piece = 100)));
    EXPECT(!is_valid(PACKET_MORE, 101, DESCRIBED(.piece = 101)));
    EXPECT(!is_valid(PACKET_MORE, 10, DESCRIBED(.piece = 100)));
    EXPECT(!is_valid(PACKET_INLINE, 0, CONTROL(0)));
}

static void test_transfers(void) {
    uint32_t send = transfer_id(under_way(&send_class, TRANSFER_RTS_SENT, SENDER)),
             receive = transfer_id(under_way(&recv_class, TRANSFER_MATCHED, SENDER)),
             others = transfer_id(under_way(&send_class, TRANSFER_RTS_SENT, OTHER));
    EXPECT(is_valid(PACKET_CTS, 0, CONTROL(.to_id = send, .to = 1000, .yes = true)));
    EXPECT(!is_valid(PACKET_CTS, 0, CONTROL(.to_id = send, .to = 1001, .yes = true)));
    EXPECT(!is_valid(PACKET_CTS, 0, CONTROL(.to_id = send, .from = -1, .to = 1000, .yes = true)));
    EXPECT(!is_valid(PACKET_CTS, 0, CONTROL(.to_id = send, .to = 1000, .yes = true, .token = 1)));
    EXPECT(!is_valid(PACKET_CTS, 0,
                     CONTROL(.to_id = send, .to = 1000, .yes = true, .protocol = PROTOCOL_SINGLE_COPY)));
    EXPECT(is_valid(PACKET_FIN, 0, CONTROL(.to_id = send)));
    const uint32_t wrong[] = {0, receive, others, others + 1, UINT32_MAX};
    for (int i = 0; i < COUNT_OF(wrong); i++) EXPECT(!is_valid(PACKET_FIN, 0, CONTROL(.to_id = wrong[i])));
    EXPECT(!is_valid(PACKET_CANCEL_ANSWER, 0, CONTROL(.to_id = send)));
    EXPECT(is_valid(PACKET_DATA, 800, CONTROL(.to_id = receive, .from = 200, .to = 1000)));
    EXPECT(!is_valid(PACKET_DATA, 800, CONTROL(.to_id = send, .from = 200, .to = 1000)));
    EXPECT(!is_valid(PACKET_DATA, 801, CONTROL(.to_id = receive, .from = 200, .to = 1001)));
    EXPECT(!is_valid(PACKET_DATA, 100, CONTROL(.to_id = receive, .from = 200, .to = 1000)));
    EXPECT(!is_valid(PACKET_DATA, 100, CONTROL(.to_id = receive, .from = 100, .to = 200)));
}

int main(void) {
    static const struct transport_ops ops = {.open = open_nothing};
    static struct transport transport = {.ops = &ops};
    locks_acquire_all((struct call){.name = "main"});
    object_prepare();
    type_prepare();
    static struct job_map no_processes;
    boot.map = &no_processes;
    p2p_prepare();
    MAIN_VCI->remote = &transport;
    test_frames();
    test_messages();
    test_transfers();
    _Exit(0);
}
