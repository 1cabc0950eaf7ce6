/* What a peer sends on an open TCP connection. The first byte says how the stream is cut.
 *
 * A damaged record ends the job, which is caught here. Any other stream must be read to its end: nothing may
 * leave the connection waiting for a receive that will never be posted. */
#include <setjmp.h>
#include <unistd.h>

#define FUZZ_ROOM 8192
#define FUZZ_ROUNDS 4000

#include "base/settings.h"
#include "fuzz/fuzz.h"

#define net_abort end_of_job
#include "transport/net/incoming.c" // NOLINT(bugprone-suspicious-include)
#undef net_abort
#include "transport/tcp/tcp.h"

enum { OWN = JOB_MAX_RANKS + 5, PEER = JOB_MAX_RANKS + 9, POSTED_TAG = 77, POSTED_BYTES = 40 };

static jmp_buf on_rejection;

noreturn void end_of_job(const char *problem, const struct route *route, const char *detail) {
    REQUIRE(strstr(problem, "damaged"));
    longjmp(on_rejection, 1);
}

/* ---- The process's side ---- */

/* All bounce buffers that exist, since a rejection leaves the one that it was about in no list. */
static struct operation *buffers[FUZZ_ROOM];
static int buffer_count;

static int note_buffer(struct operation *operation, void *memory, size_t bytes, uint64_t access) {
    if (access & FI_SEND) buffers[buffer_count++] = operation;
    return 0;
}

static void start_process(void) {
    static struct job_map map;
    static struct driver driver;
    boot.map = &map;
    boot.process = OWN;
    waiting.doorbell = allocate(1, sizeof *waiting.doorbell);
    setenv("WEFT_PROVIDER", "builtin", true);
    setenv("WEFT_INTERFACE", "lo", true);
    REQUIRE(!settings_load());
    net_lock();
    REQUIRE(adapter_open() == 0);
    driver = tcp_driver;
    driver.register_memory = note_buffer;
    net.driver = &driver;
    net.traits.most_exposed = INT64_MAX;
    net.is_open = true;
}

/* Does what the layer above would: it gives each eager payload a receive. */
static void read_all(struct connection *connection) {
    do {
        connection_note_readable(connection);
        receive_read(connection);
        tagged_buffer_all();
    } while (!list_is_empty(&tcp.readable));
    REQUIRE(!connection->is_paused);
    for (struct list *link = net.arrived.next; link != &net.arrived; link = link->next) {
        const struct bounce_buffer *frame = bounce_of(link);
        REQUIRE(frame->cell.sender == PEER && frame->cell.payload_bytes <= WIRE_LARGEST_EAGER);
        REQUIRE(frame->payload || frame->cell.payload_bytes == frame->bytes - WIRE_CELL_FRAME);
    }
}

static bool feed(struct connection *connection, int fd, const char *bytes, size_t length, size_t piece) {
    if (setjmp(on_rejection)) return false;
    for (size_t at = 0; at < length; at += piece) {
        REQUIRE(write(fd, bytes + at, length - at < piece ? length - at : piece) > 0);
        read_all(connection);
    }
    return !connection->filling.operation && !connection->spill && !connection->awaits_payload;
}

static void forget_all(struct route *route) {
    connection_close(route->connection, 0);
    while (buffer_count > 0) {
        struct bounce_buffer *bounce = (struct bounce_buffer *)buffers[--buffer_count];
        if (bounce->payload) tagged_free(bounce->payload);
        free(bounce);
    }
    memset(net.free_buffers, 0, sizeof net.free_buffers);
    net.free_bytes = net.held_bytes = net.arrived_count = net.unplaced = 0;
    list_init(&net.arrived);
    list_init(&net.landed);
    list_init(&tcp.abandoned);
    routes_finish();
}

static bool fuzz_try(const char *bytes, size_t length) {
    int ends[2];
    if (!net.is_open) start_process();
    if (length == 0) return false;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct route *route = route_of(PEER);
    route->is_resolved = route->is_connected = true;
    struct connection *connection = connection_create(ends[0], CONNECTION_OPEN, route);
    struct zero_copy_buffer posted = {allocate(POSTED_BYTES, 1), POSTED_BYTES, {.complete = free}};
    struct zero_copy_operation receive = {.operation = {.kind = RECEIVE_DATA, .route = route},
                                          .start = posted.start,
                                          .bytes = POSTED_BYTES,
                                          .tag = POSTED_TAG,
                                          .owner = posted.completion};
    outgoing_submit(&receive.operation);

    bool is_accepted = feed(connection, ends[1], bytes + 1, length - 1, 1 + 8 * (size_t)(uint8_t)bytes[0]);
    forget_all(route);
    free(posted.start);
    close(ends[1]);
    return is_accepted;
}

/* ---- Examples ---- */

static struct fuzz_input stream;

static void add(const void *bytes, size_t length) {
    memcpy(stream.bytes + stream.length, bytes, length);
    stream.length += length;
}

static void add_frame(uint32_t flags, uint32_t stated_bytes, uint32_t data_bytes, uint64_t tag) {
    struct cell cell = {.payload_bytes = stated_bytes, .sender = PEER, .label.swap_buffer = NO_SWAP_BUFFER};
    add(&(union tcp_record){.frame = {RECORD_CELL, flags, sizeof cell / RECORD_WORD, data_bytes, 0, 0}},
        sizeof(union tcp_record));
    add(&cell, sizeof cell);
    add(&(struct wire_eager){.tag = tag}, data_bytes);
}

static void add_data(uint32_t tag, uint32_t bytes) {
    add(&(union tcp_record){.data = {RECORD_DATA, bytes, {tag, 0}}}, sizeof(union tcp_record));
    add((char[100]){1}, bytes);
}

static void end_stream(bool is_sound) {
    if (is_sound) fuzz_example(stream.bytes, stream.length);
    REQUIRE(fuzz_try(stream.bytes, stream.length) == is_sound);
    stream = (struct fuzz_input){.bytes = {(char)(fuzz_example_count * 40)}, .length = 1};
}

static void fuzz_list_examples(void) {
    enum { EAGER = sizeof(struct wire_eager), REST = 50 + sizeof(uint64_t), EAGER_TAG = 5 };
    stream.length = 1;
    add(&(union tcp_record){.frame = {.kind = RECORD_SIGNAL, .flags = WIRE_WANTS_ANSWER}},
        sizeof(union tcp_record));
    add_frame(0, 0, 0, 0);
    add_data(POSTED_TAG, POSTED_BYTES);
    end_stream(true);
    add_frame(WIRE_WANTS_CREDIT, 100, 100, 0);
    add_frame(WIRE_MEMO, NET_MEMO_BYTES, NET_MEMO_BYTES, 0);
    end_stream(true);
    for (uint32_t tag = EAGER_TAG; tag <= EAGER_TAG + 1; tag++) {
        add_frame(WIRE_EAGER_ZERO_COPY, EAGER + 50, EAGER, EAGER_TAG);
        add_data(tag, REST);
        add_frame(0, 8, 8, 0);
        end_stream(tag == EAGER_TAG);
    }
    add_data(POSTED_TAG + 1, POSTED_BYTES);
    end_stream(false);
}
