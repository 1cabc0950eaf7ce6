// The TCP driver rebuilds every frame and payload however the stream is cut, and gathers only bursts. The
// process talks to itself through a pair of sockets.
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/settings.h"
#include "support/expect.h"
#include "support/random.h"
#include "transport/tcp/tcp.h"

enum { FRAMES = 1500, LONGEST_PAYLOAD = 300 * KIB };

static struct route *out, *in;
static int out_end, in_end; /* the test's ends of the two connections */
static char sent[LONGEST_PAYLOAD], received[LONGEST_PAYLOAD];
static struct random dice;

static size_t random_below(size_t limit) { return random_bits(&dice) % limit; }

static struct route *open_route(peer_id peer, int *other_end) {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    struct route *route = route_of(peer);
    route->is_resolved = route->is_connected = true;
    connection_create(ends[0], CONNECTION_OPEN, route);
    *other_end = ends[1];
    return route;
}

/* Passes on a random number of bytes, and polls. */
static void relay(void) {
    static char bytes[40 * KIB];
    ssize_t got = read(out_end, bytes, 1 + random_below(random_below(3) ? 40 : sizeof bytes));
    if (got > 0) EXPECT_EQ(write(in_end, bytes, (size_t)got), got);
    do incoming_drive(clock_now(), false);
    while (!list_is_empty(&tcp.readable));
}

static void send_cell(const char *line, int bytes) {
    struct bounce_buffer *bounce = bounce_take(bytes);
    bounce->bytes = (uint32_t)(WIRE_CELL_FRAME + bytes);
    bounce->header.flags = 0;
    memcpy(bounce->line, line, CACHE_LINE);
    memcpy(bounce->data, sent, (size_t)bytes);
    outgoing_send_bounce(out, bounce);
}

static void draw_cell(char *line, int bytes) {
    memset(line, 0, CACHE_LINE);
    memcpy(line, &(struct cell){.payload_bytes = (uint32_t)bytes, .sender = in->peer}, sizeof(struct cell));
    memcpy(line + sizeof(struct cell), sent + random_below(KIB),
           random_below(CACHE_LINE - sizeof(struct cell) + 1));
}

static void take_first_cell(void) {
    struct bounce_buffer *bounce = bounce_of(net.arrived.next);
    list_remove(&bounce->operation.link);
    bounce->header.flags = 0;
    incoming_release_bounce(bounce);
    out->credits_returned = out->credits_used;
}

static void expect_cell(const char *line, int bytes) {
    while (list_is_empty(&net.arrived)) relay();
    struct bounce_buffer *bounce = bounce_of(net.arrived.next);
    EXPECT_EQ(bounce->bytes, WIRE_CELL_FRAME + bytes);
    EXPECT(memcmp(bounce->line, line, CACHE_LINE) == 0 && memcmp(bounce->data, sent, (size_t)bytes) == 0);
    take_first_cell();
}

static void start_payload(struct route *route, char *start, int bytes, uint64_t tag) {
    struct zero_copy_operation *tagged = allocate(1, sizeof *tagged);
    *tagged = (struct zero_copy_operation){
        .operation = {.kind = route == in ? RECEIVE_DATA : SEND_DATA, .route = route},
        .start = start,
        .bytes = bytes,
        .tag = tag,
        .owner = {.complete = free}};
    net.tagged_count++;
    outgoing_submit(&tagged->operation);
}

static void announce_payload(int bytes, uint64_t tag) {
    struct bounce_buffer *bounce = bounce_take(sizeof(struct wire_eager));
    bounce->bytes = WIRE_CELL_FRAME + sizeof(struct wire_eager);
    bounce->header.flags = WIRE_EAGER_ZERO_COPY;
    draw_cell(bounce->line, bytes + (int)sizeof(struct wire_eager));
    memcpy(bounce->data, &(struct wire_eager){.tag = tag}, sizeof(struct wire_eager));
    outgoing_send_bounce(out, bounce);
}

/* The receive may be posted late, and the cell behind the payload must then wait for it. */
static void pass_payload(const char *line) {
    int bytes = 1 + (int)random_below(random_below(2) ? 100 : LONGEST_PAYLOAD - 1);
    uint64_t tag = (uint64_t)random_below(1 << 30) << 33 | 1;
    announce_payload(bytes, tag);
    memset(received, 0, (size_t)bytes + 1);
    start_payload(out, sent, bytes, tag);
    send_cell(line, 0);
    while (list_is_empty(&net.arrived)) relay();
    take_first_cell();
    for (int turns = (int)random_below(8); turns > 0 && !in->connection->is_paused; turns--) relay();
    EXPECT(list_is_empty(&net.arrived));
    start_payload(in, received, bytes, tag);
    expect_cell(line, 0);
    EXPECT(memcmp(sent, received, (size_t)bytes) == 0 && !received[bytes]);
    EXPECT_EQ(list_length(&net.landed), 2);
    incoming_fail_all(&net.landed, 0);
}

static void cut_at_random(void) {
    enum { MOST_AT_ONCE = 8 };
    char lines[MOST_AT_ONCE][CACHE_LINE];
    int sizes[MOST_AT_ONCE];
    for (int frames = 0, count; frames < FRAMES; frames += count) {
        count = 1 + (int)random_below(MOST_AT_ONCE);
        for (int i = 0; i < count; i++) {
            sizes[i] = random_below(2) ? 0 : (int)random_below(random_below(8) ? 200 : MOST_CELL_DATA + 1);
            draw_cell(lines[i], sizes[i]);
            send_cell(lines[i], sizes[i]);
        }
        for (int i = 0; i < count; i++) expect_cell(lines[i], sizes[i]);
        draw_cell(lines[0], 0);
        if (random_below(4) == 0) pass_payload(lines[0]);
    }
}

/* ---- Gathering. The times are given, not measured. ---- */

enum { SMALL_RECORD = 52 };

static int take_records(void) {
    char bytes[4 * KIB];
    ssize_t got = read(out_end, bytes, sizeof bytes);
    return got < 0 ? 0 : (int)got / SMALL_RECORD;
}

/* An 8-byte message fills 40 bytes of its cell. */
static void commit_after(int64_t gap) {
    char line[CACHE_LINE] = {0};
    memset(line, 1, 40);
    send_cell(line, 0);
    gather_offer(out, tcp.last_send + gap);
    if (net.must_push) send_push_unsent();
}

static void gather_bursts(void) {
    incoming_drive(0, false);
    commit_after(1);
    EXPECT_EQ(take_records(), 1);
    for (int i = 0; i < 5; i++) commit_after(1);
    EXPECT_EQ(take_records(), 0);
    incoming_drive(0, false);
    EXPECT_EQ(take_records(), 5);

    for (int i = 0; i < 3; i++) commit_after(MILLISECOND);
    EXPECT_EQ(take_records(), 3);

    /* No poll follows, so the timer sends, and the next messages are not held. */
    commit_after(1);
    EXPECT_EQ(take_records(), 0);
    EXPECT_EQ(poll(&(struct pollfd){tcp.timer, POLLIN, 0}, 1, -1), 1);
    gather_expire();
    send_push_unsent();
    EXPECT_EQ(take_records(), 1);
    commit_after(1);
    EXPECT_EQ(take_records(), 1);
}

int main(int argc, char **argv) {
    static struct job_map map;
    dice = (struct random){argc > 1 ? strtoull(argv[1], NULL, 10) : 1};
    for (size_t i = 0; i < sizeof sent; i++) sent[i] = (char)(1 + random_below(100));
    boot.map = &map;
    boot.process = JOB_MAX_RANKS;
    setenv("WEFT_PROVIDER", "builtin", true);
    setenv("WEFT_INTERFACE", "lo", true);
    EXPECT(!settings_load());
    net_lock();
    EXPECT_EQ(adapter_open(), 0);
    net.credit_limit = 4 * MIB;
    out = open_route(boot.process + 1, &out_end);
    in = open_route(boot.process + 2, &in_end);
    cut_at_random();
    gather_bursts();

    close(in_end);
    while (in->connection) incoming_drive(clock_now(), false);
    EXPECT_EQ(in->error, ECONNRESET);
    tcp_driver.stop();
    bounce_finish();
    tcp_driver.close();
    routes_finish();
}
