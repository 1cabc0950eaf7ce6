// A synchronous send of any size and layout ends when it is received or cancelled, and not before, whether or
// not its data has gone with its RTS.
// run: -n 2
// run: -n 1
// run: WEFT_UNEXPECTED_LIMIT=40K --check -n 2
// run: WEFT_PROVIDER=tcp --split-nodes 2 -n 2
#include <stdbool.h>

#include "support/job.h"
#include "support/random.h"

enum { BATCH = 6, UNTOUCHED = 0xee };
enum fate { POSTED, UNEXPECTED, SET_ASIDE, CANCELLED, ORPHANED };

/* All ranks draw the same messages, and send them around a ring. A message's tag is its place in a batch. */
struct message {
    enum fate fate;
    int bytes, room, salt;
    int send_stride, receive_stride;
    unsigned char *sent, *received;
    MPI_Request send, receive;
    MPI_Message handle;
};

static int left, right;
static MPI_Datatype strided[3] = {MPI_DATATYPE_NULL, MPI_BYTE};

static unsigned char byte_of(const struct message *message, int sender, int at) {
    return (unsigned char)(message->salt + sender + at * 7 + at / 251);
}

static void draw(struct message *message, struct random *random) {
    *message = (struct message){.fate = (enum fate)random_in(random, POSTED, ORPHANED)};
    int bytes = message->bytes = (1 << random_in(random, 0, 16)) + random_in(random, -1, 1);
    const int rooms[] = {bytes, bytes, bytes + 1, bytes / 2, 0};
    message->room = rooms[random_in(random, 0, COUNT_OF(rooms) - 1)];
    message->salt = random_in(random, 0, 255);
    message->send_stride = random_in(random, 0, 2) ? 1 : 2;
    message->receive_stride = random_in(random, 0, 2) ? 1 : 2;
    message->sent = allocate(bytes, message->send_stride);
    for (int i = 0; i < bytes; i++)
        message->sent[(size_t)i * message->send_stride] = byte_of(message, world_rank, i);
    size_t span = (size_t)(bytes + 1) * message->receive_stride;
    message->received = memset(allocate(span, 1), UNTOUCHED, span);
}

static void post_receive(struct message *message, int tag) {
    MPI_Irecv(message->received, message->room, strided[message->receive_stride], left, tag, WORLD,
              &message->receive);
}

static void probe(struct message *message, int tag) {
    MPI_Status status;
    int bytes;
    if (message->fate == SET_ASIDE)
        MPI_Mprobe(left, tag, WORLD, &message->handle, &status);
    else
        MPI_Probe(left, tag, WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    EXPECT_EQ(bytes, message->bytes);
}

static void check_received(struct message *message) {
    bool is_cut = message->room < message->bytes;
    EXPECT_ERROR(MPI_Wait(&message->receive, MPI_STATUS_IGNORE), is_cut ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    int stride = message->receive_stride, stored = is_cut ? message->room : message->bytes, wrong = 0;
    for (int i = 0; i < (message->bytes + 1) * stride; i++)
        wrong += message->received[i] !=
                 (i % stride == 0 && i / stride < stored ? byte_of(message, left, i / stride) : UNTOUCHED);
    EXPECT_EQ(wrong, 0);
}

static void finish(struct message *message, int tag) {
    MPI_Status status;
    int flag;
    if (message->fate < CANCELLED) check_received(message);
    EXPECT_ERROR(MPI_Wait(&message->send, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &flag);
    EXPECT_EQ(flag, message->fate >= CANCELLED);
    MPI_Barrier(WORLD);
    MPI_Iprobe(left, tag, WORLD, &flag, MPI_STATUS_IGNORE);
    EXPECT(!flag);
    free(message->sent);
    free(message->received);
}

static void run_batch(struct random *random) {
    struct message messages[BATCH];
    MPI_Comm doomed;
    MPI_Comm_dup(WORLD, &doomed);
    for (int tag = 0; tag < BATCH; tag++) {
        draw(&messages[tag], random);
        if (messages[tag].fate == POSTED) post_receive(&messages[tag], tag);
    }
    MPI_Barrier(WORLD);
    for (int tag = 0; tag < BATCH; tag++) {
        struct message *message = &messages[tag];
        MPI_Issend(message->sent, message->bytes, strided[message->send_stride], right, tag,
                   message->fate == ORPHANED ? doomed : WORLD, &message->send);
        if (message->fate != POSTED && message->fate != ORPHANED) probe(message, tag);
    }
    MPI_Barrier(WORLD);
    MPI_Comm_free(&doomed);
    for (int tag = 0, done; tag < BATCH; tag++) {
        MPI_Request_get_status(messages[tag].send, &done, MPI_STATUS_IGNORE);
        EXPECT(!done || messages[tag].fate == POSTED);
    }
    MPI_Barrier(WORLD);
    for (int tag = BATCH; tag--;) {
        struct message *message = &messages[tag];
        if (message->fate == UNEXPECTED) post_receive(message, tag);
        if (message->fate >= SET_ASIDE) MPI_Cancel(&message->send);
        if (message->fate == SET_ASIDE)
            MPI_Imrecv(message->received, message->room, strided[message->receive_stride], &message->handle,
                       &message->receive);
    }
    for (int tag = 0; tag < BATCH; tag++) finish(&messages[tag], tag);
}

/* An argument gives another seed. */
int main(int argc, char **argv) {
    struct random random = {argc > 1 ? strtoull(argv[1], NULL, 10) : 1};
    start_job();
    return_errors();
    left = (world_rank + world_size - 1) % world_size;
    right = (world_rank + 1) % world_size;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &strided[2]);
    MPI_Type_commit(&strided[2]);
    for (int batch = 0; batch < 50; batch++) run_batch(&random);
    MPI_Type_free(&strided[2]);
    return MPI_Finalize();
}
