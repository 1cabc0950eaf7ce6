// Messages on both sides of each size at which they travel or are copied differently arrive whole and touch
// nothing else, however their buffers are aligned and whatever was sent before.
// run: -n 2
// run: WEFT_LARGE_MESSAGES=cached WEFT_KERNELS=avx2 -n 2
// run: WEFT_LARGE_MESSAGES=streamed WEFT_KERNELS=baseline -n 2
#include "support/random.h"
#include "turns.h"

enum { KIB = 1024, MIB = KIB * KIB, MARGIN = 256, ROOM = 17 * MIB, UNTOUCHED = 0xee };

static unsigned char *source, *target, margin[MARGIN];
static struct random random_numbers = {1};

enum manner { PLAIN, TRUNCATED, SENDER_AWAY, EXCHANGED, MANNERS };

/* Both ranks hold the same source, and every message is another part of it. */
static void pass_message(int from, int bytes, enum manner manner) {
    const unsigned char *sent = source + random_in(&random_numbers, 0, 64 * KIB);
    unsigned char *received = target + MARGIN + random_in(&random_numbers, 0, 63);
    int room = manner == TRUNCATED ? random_in(&random_numbers, 1, bytes / 16) : bytes;
    bool sends = world_rank == from || manner == EXCHANGED,
         receives = world_rank != from || manner == EXCHANGED;
    MPI_Request send = MPI_REQUEST_NULL;
    if (sends) MPI_Isend(sent, bytes, MPI_BYTE, !world_rank, 0, WORLD, &send);
    if (sends && manner == SENDER_AWAY) usleep(2000);
    if (receives) {
        memcpy(received - MARGIN, margin, MARGIN);
        memcpy(received + room, margin, MARGIN);
        EXPECT_ERROR(MPI_Recv(received, room, MPI_BYTE, !world_rank, 0, WORLD, MPI_STATUS_IGNORE),
                     room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        EXPECT(memcmp(received, sent, (size_t)room) == 0);
        EXPECT(memcmp(received - MARGIN, margin, MARGIN) == 0 &&
               memcmp(received + room, margin, MARGIN) == 0);
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

int main(void) {
    start_job();
    return_errors();
    source = malloc(ROOM), target = malloc(ROOM);
    memset(margin, UNTOUCHED, MARGIN);
    for (uint32_t i = 0, word; i < ROOM; i += sizeof word)
        word = i * 2654435761U, memcpy(source + i, &word, sizeof word);

    const int sizes[] = {64 * KIB, 128 * KIB, 512 * KIB, 2 * MIB, 16 * MIB};
    for (int i = 0; i < (int)COUNT_OF(sizes); i++)
        for (int turn = 0; turn < 3 * MANNERS; turn++) {
            int excess = (int[]){-1, 0, random_in(&random_numbers, 1, 70000)}[turn / MANNERS];
            pass_message(random_in(&random_numbers, 0, 1), sizes[i] + excess, (enum manner)(turn % MANNERS));
        }
    free(source), free(target);
    return MPI_Finalize();
}
