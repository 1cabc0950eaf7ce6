// Random traffic of every size, mode and layout arrives whole and in order, by every method.
// run: -n 2
// run: -n 1
// run: WEFT_LARGE_MESSAGES=cached -n 3
// run: WEFT_LARGE_MESSAGES=streamed -n 2
// run: WEFT_LARGE_MESSAGES=direct -n 3
// run: WEFT_UNEXPECTED_LIMIT=2K -n 3
// run: -n 19
// run: WEFT_UNEXPECTED_LIMIT=2K --split-nodes 2 -n 3
// run: WEFT_PROVIDER=net,tcp LD_LIBRARY_PATH=strict --split-nodes 2 -n 2
// run: WEFT_KERNELS=baseline WEFT_LARGE_MESSAGES=streamed -n 2
// run: WEFT_KERNELS=avx2 WEFT_LARGE_MESSAGES=streamed -n 2
#include "support/job.h"
#include "support/random.h"

enum { TAGS = 3, UNTOUCHED = 0xee };

/* All ranks draw the same messages, and each plays its own part in them. */
struct message {
    int from, to, tag, mode, bytes;
    int send_stride, receive_stride; /* 1, or 2 for every other byte */
    unsigned char *sent, *received;
};

static unsigned char byte_of(int message, int at) {
    return (unsigned char)(message * 31 + at * 7 + at / 251);
}

/* Sizes cluster around the powers of two, which is where protocols change. */
static int draw_size(struct random *random) {
    int size = (1 << random_in(random, 0, random_in(random, 0, 3) ? 13 : 19)) + random_in(random, -1, 1);
    return random_in(random, 0, 3) ? size : random_in(random, 0, size);
}

static MPI_Datatype bytes_with_stride(int bytes, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(bytes, 1, stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void post_receive(struct message *message, MPI_Request *request) {
    MPI_Datatype type = bytes_with_stride(message->bytes + 1, message->receive_stride);
    size_t room = (size_t)(message->bytes + 1) * message->receive_stride;
    message->received = memset(allocate(room, 1), UNTOUCHED, room);
    MPI_Irecv(message->received, 1, type, message->from, message->tag, WORLD, request);
    MPI_Type_free(&type);
}

static void start_send(struct message *message, int number, MPI_Request *request) {
    MPI_Datatype type = bytes_with_stride(message->bytes, message->send_stride);
    message->sent = allocate(message->bytes, message->send_stride);
    for (int i = 0; i < message->bytes; i++)
        message->sent[(size_t)i * message->send_stride] = byte_of(number, i);
    __typeof__(MPI_Isend) *const modes[] = {MPI_Isend, MPI_Isend, MPI_Issend, MPI_Ibsend};
    modes[message->mode](message->sent, 1, type, message->to, message->tag, WORLD, request);
    MPI_Type_free(&type);
}

static void check_received(const struct message *message, int number, const MPI_Status *status) {
    int count, stride = message->receive_stride, wrong = 0;
    MPI_Get_count(status, MPI_BYTE, &count);
    EXPECT_EQ(count, message->bytes);
    EXPECT_EQ(status->MPI_SOURCE, message->from);
    EXPECT_EQ(status->MPI_TAG, message->tag);
    for (int i = 0; i < (count + 1) * stride; i++)
        wrong += message->received[i] !=
                 (i % stride == 0 && i / stride < count ? byte_of(number, i / stride) : UNTOUCHED);
    EXPECT_EQ(wrong, 0);
}

/* A round favours one sender, so that in a large job it has more busy peers than rings to lend. */
static void run_round(struct random *random, int count) {
    struct message *messages = allocate(count, sizeof *messages);
    MPI_Request *requests = allocate(2 * (size_t)count, sizeof *requests);
    MPI_Status *statuses = allocate(2 * (size_t)count, sizeof *statuses);
    int early = random_in(random, 0, count), first_peer = random_in(random, 0, world_size - 1);
    for (int i = 0; i < count; i++) {
        int peer = (first_peer + random_in(random, 0, 7)) % world_size, kind = random_in(random, 0, 2);
        struct message *message = &messages[i];
        message->from = kind == 0 ? 0 : peer;
        message->to = kind == 0 ? peer : kind == 1 ? 0 : random_in(random, 0, world_size - 1);
        message->tag = random_in(random, 0, TAGS - 1);
        message->mode = random_in(random, 0, 3);
        message->bytes = draw_size(random);
        message->send_stride = random_in(random, 0, 3) ? 1 : 2;
        message->receive_stride = random_in(random, 0, 3) ? 1 : 2;
        requests[i] = requests[count + i] = MPI_REQUEST_NULL;
    }
    for (int i = 0; i < early; i++)
        if (messages[i].to == world_rank) post_receive(&messages[i], &requests[i]);
    for (int i = 0; i < count; i++)
        if (messages[i].from == world_rank) start_send(&messages[i], i, &requests[count + i]);
    for (int i = early, ignored; i < count; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &ignored, MPI_STATUS_IGNORE);
        if (messages[i].to == world_rank) post_receive(&messages[i], &requests[i]);
    }
    MPI_Waitall(2 * count, requests, statuses);
    for (int i = 0; i < count; i++) {
        if (messages[i].to == world_rank) check_received(&messages[i], i, &statuses[i]);
        free(messages[i].sent);
        free(messages[i].received);
    }
    free(messages);
    free(requests);
    free(statuses);
}

/* More small messages than any queue holds, to a rank that is not yet receiving. */
static void flood_first_rank(void) {
    enum { MESSAGES = 3000 };
    for (int i = 0; world_rank != 0 && i < MESSAGES; i++) MPI_Send(&i, 1, MPI_INT, 0, TAGS, WORLD);
    for (int from = world_size - 1; world_rank == 0 && from > 0; from--)
        for (int i = 0, value; i < MESSAGES; i++) {
            MPI_Recv(&value, 1, MPI_INT, from, TAGS, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(value, i);
        }
}

int main(void) {
    start_job();
    struct random random = {2};
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < 10; round++) run_round(&random, random_in(&random, 1, 400));
    flood_first_rank();
    return MPI_Finalize();
}
