/* usage: storm [KIND SEED [NODES]]
 *
 * Ranks are killed by timers while all repeat one kind of operation, and the survivors shrink and go on. What
 * succeeds must be right, all must see the same agreements, and once the victims are gone nothing may fail.
 * With NODES, which must be as for --split-nodes, the victim is one whole node. */
// run: --with-ft ulfm -n 6
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "support/job.h"
#include "support/random.h"

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        int failure = (call);                                                                                \
        if (failure) return failure;                                                                         \
    } while (0)

enum { MOST_RANKS = 24, MOST_ITEMS = 132000, PARTITIONS = 4, CALM_ROUNDS = 2 };

static MPI_Comm comm;
static int rank, size, next, previous;
static struct random shared; /* the same on all ranks that have not failed in this round */
static unsigned salt;        /* differs from one operation to the next */
static uint64_t history;     /* of all agreements */
static unsigned out[MOST_ITEMS], in[MOST_ITEMS];
static char file_name[64];

static unsigned item(int from, int at) { return salt + 1000003u * (unsigned)from + 7u * (unsigned)at; }

static int prepare(int parts) {
    static const int counts[] = {4, 4, 200, 4000, 12000, MOST_ITEMS};
    int count = counts[random_in(&shared, 0, COUNT_OF(counts) - 1)] / parts;
    salt = (unsigned)random_bits(&shared);
    for (int at = 0; at < count * parts; at++) out[at] = item(rank, at);
    return count;
}

static int expect_items(const unsigned *items, int from, int first, int count) {
    for (int at = 0; at < count; at++) EXPECT_EQ(items[at], item(from, first + at));
    return MPI_SUCCESS;
}

/* Sees the requests out, however they end, and frees the persistent ones. */
static int finish(int error, int count, MPI_Request *requests) {
    if (!error) error = MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (error) MPIX_Comm_revoke(comm);
    for (int i = 0; i < count; i++) {
        while (MPI_Wait(&requests[i], MPI_STATUS_IGNORE) == MPIX_ERR_PROC_FAILED_PENDING) continue;
        if (requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&requests[i]);
    }
    return error;
}

/* ---- Messages ---- */

static int by_sendrecv(int count) {
    return MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, MPI_INT, previous, 0, comm,
                        MPI_STATUS_IGNORE);
}

static int by_persistent(int count) {
    MPI_Request requests[2];
    MPI_Recv_init(in, count, MPI_INT, previous, 0, comm, &requests[0]);
    MPI_Ssend_init(out, count, MPI_INT, next, 0, comm, &requests[1]);
    EXPECT_ERROR(MPI_Startall(2, requests), MPI_SUCCESS);
    return finish(MPI_SUCCESS, 2, requests);
}

static int by_matched_probe(int count) {
    MPI_Request request;
    MPI_Message message;
    MPI_Isend(out, count, MPI_INT, next, 0, comm, &request);
    int error = MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
    if (!error) error = MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    return finish(error, 1, &request);
}

static int by_buffer(int count) {
    TRY(MPI_Bsend(out, count, MPI_INT, next, 0, comm));
    return MPI_Recv(in, count, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
}

static int by_partitions(int count) {
    MPI_Request requests[2];
    MPI_Precv_init(in, PARTITIONS, count / PARTITIONS, MPI_INT, previous, 0, comm, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Psend_init(out, PARTITIONS, count / PARTITIONS, MPI_INT, next, 0, comm, MPI_INFO_NULL, &requests[1]);
    EXPECT_ERROR(MPI_Startall(2, requests), MPI_SUCCESS);
    for (int i = 0; i < PARTITIONS; i++) EXPECT_ERROR(MPI_Pready(i, requests[1]), MPI_SUCCESS);
    return finish(MPI_SUCCESS, 2, requests);
}

static int after_cancelling(int count) {
    MPI_Request request;
    MPI_Isend(out, count, MPI_INT, next, 1, comm, &request);
    MPI_Cancel(&request);
    TRY(finish(MPI_SUCCESS, 1, &request));
    return by_sendrecv(count);
}

static int messages(void) {
    static int (*const ways[])(int) = {by_sendrecv, by_persistent, by_matched_probe,
                                       by_buffer,   by_partitions, after_cancelling};
    int count = prepare(1);
    TRY(ways[random_in(&shared, 0, COUNT_OF(ways) - 1)](count));
    return expect_items(in, previous, 0, count);
}

/* Short bursts to everybody keep the senders in the shared inboxes, and the rings on the move. */
static int wildcards(void) {
    MPI_Request sends[MOST_RANKS], receive = MPI_REQUEST_NULL;
    MPI_Status status;
    int count = prepare(1) / 4, tag = (int)(salt >> 2), error = MPI_SUCCESS;
    for (int to = 0; to < size; to++) MPI_Isend(out, count, MPI_INT, to, tag, comm, &sends[to]);
    for (int i = 0; i < size && !error; i++) {
        if (i % 2) MPI_Irecv(in, count, MPI_INT, MPI_ANY_SOURCE, tag, comm, &receive);
        error = i % 2 ? MPI_Wait(&receive, &status)
                      : MPI_Recv(in, count, MPI_INT, MPI_ANY_SOURCE, tag, comm, &status);
        if (!error) expect_items(in, status.MPI_SOURCE, 0, count);
    }
    return finish(finish(error, 1, &receive), size, sends);
}

/* ---- Collectives ---- */

/* Makes a call in one of its three forms. */
#define COLLECTIVE(name, later, ...)                                                                         \
    do {                                                                                                     \
        MPI_Request request;                                                                                 \
        int form = random_in(&shared, 0, 4), error;                                                          \
        if (form == 0) EXPECT_ERROR(MPI_##later(__VA_ARGS__, comm, &request), MPI_SUCCESS);                  \
        if (form == 1) EXPECT_ERROR(MPI_##name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request), 0);       \
        if (form == 1) EXPECT_ERROR(MPI_Start(&request), MPI_SUCCESS);                                       \
        error = form < 2 ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_##name(__VA_ARGS__, comm);            \
        if (form == 1) MPI_Request_free(&request);                                                           \
        TRY(error);                                                                                          \
    } while (0)

static int expect_sums(int ranks, int count) {
    for (int at = 0; at < count; at++) {
        unsigned sum = 0;
        for (int from = 0; from < ranks; from++) sum += item(from, at);
        EXPECT_EQ(in[at], sum);
    }
    return MPI_SUCCESS;
}

static int expect_blocks(int first, int count) {
    for (int from = 0; from < size; from++) expect_items(&in[from * count], from, first, count);
    return MPI_SUCCESS;
}

static int reductions(void) {
    int count = prepare(1), root = random_in(&shared, 0, size - 1);
    switch (random_in(&shared, 0, 3)) {
    case 0:
        COLLECTIVE(Reduce, Ireduce, out, in, count, MPI_UNSIGNED, MPI_SUM, root);
        return expect_sums(size, rank == root ? count : 0);
    case 1:
        COLLECTIVE(Scan, Iscan, out, in, count, MPI_UNSIGNED, MPI_SUM);
        return expect_sums(rank + 1, count);
    default: COLLECTIVE(Allreduce, Iallreduce, out, in, count, MPI_UNSIGNED, MPI_SUM);
    }
    return expect_sums(size, count);
}

static int movements(void) {
    int count = prepare(size), root = random_in(&shared, 0, size - 1), counts[MOST_RANKS], starts[MOST_RANKS];
    for (int i = 0; i < size; i++) starts[i] = i * (counts[i] = count);
    switch (random_in(&shared, 0, 5)) {
    case 0:
        COLLECTIVE(Bcast, Ibcast, out, count * size, MPI_INT, root);
        return expect_items(out, root, 0, count * size);
    case 3:
        COLLECTIVE(Gather, Igather, out, count, MPI_INT, in, count, MPI_INT, root);
        return expect_blocks(0, rank == root ? count : 0);
    case 4:
        COLLECTIVE(Scatter, Iscatter, out, count, MPI_INT, in, count, MPI_INT, root);
        return expect_items(in, root, rank * count, count);
    case 1: COLLECTIVE(Allgather, Iallgather, out, count, MPI_INT, in, count, MPI_INT); break;
    case 2: COLLECTIVE(Allgatherv, Iallgatherv, out, count, MPI_INT, in, counts, starts, MPI_INT); break;
    default:
        COLLECTIVE(Alltoall, Ialltoall, out, count, MPI_INT, in, count, MPI_INT);
        return expect_blocks(rank * count, count);
    }
    return expect_blocks(0, count);
}

/* ---- Agreements, communicators and files ---- */

static void remember(uint64_t outcome) { history = (history ^ outcome) * 0x100000001b3u; }

static int conclude_agreement(int error, int flag) {
    EXPECT(error == MPI_SUCCESS || error == MPIX_ERR_PROC_FAILED);
    EXPECT(!(flag & 2 << world_rank));
    remember((uint64_t)flag * 2 + !error);
    return error || flag & 1 ? error : MPIX_ERR_PROC_FAILED;
}

static int agree(int error) {
    int flag = ~(2 << world_rank | (error != MPI_SUCCESS));
    error = MPIX_Comm_agree(comm, &flag);
    return conclude_agreement(error, flag);
}

static int agreements(void) {
    MPI_Request requests[3];
    int flags[3], error = MPI_SUCCESS;
    for (int i = 0; i < 3; i++) {
        flags[i] = ~(2 << world_rank);
        MPIX_Comm_iagree(comm, &flags[i], &requests[i]);
    }
    for (int i = 2; i >= 0; i--) {
        int outcome = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        if (conclude_agreement(outcome, flags[i])) error = outcome;
    }
    return error;
}

/* A new communicator may be used only once all have it. */
static int create_by_halves(MPI_Comm *made) {
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
    int error = agree(MPI_Comm_split(comm, rank % 2, 0, &half));
    if (!error) {
        error = MPI_Intercomm_create(half, 0, comm, !(rank % 2), 0, &inter);
        if (error) MPIX_Comm_revoke(comm);
        error = agree(error);
    }
    if (!error) error = MPI_Intercomm_merge(inter, rank % 2, made);
    if (inter != MPI_COMM_NULL) MPI_Comm_free(&inter);
    if (half != MPI_COMM_NULL) MPI_Comm_free(&half);
    return error;
}

static int create(MPI_Comm *made) {
    MPI_Group group;
    MPI_Request request;
    switch (random_in(&shared, size == 1, 4)) {
    case 0: return create_by_halves(made);
    case 1: return MPI_Comm_dup(comm, made);
    case 2: TRY(MPI_Comm_idup(comm, made, &request)); return MPI_Wait(&request, MPI_STATUS_IGNORE);
    case 3: return MPI_Comm_split(comm, 0, -rank, made);
    }
    MPI_Comm_group(comm, &group);
    int error = MPI_Comm_create_group(comm, group, 0, made);
    MPI_Group_free(&group);
    return error;
}

static int communicators(void) {
    MPI_Comm made = MPI_COMM_NULL;
    int sum = 1, error = agree(create(&made));
    if (!error) error = MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, made);
    if (!error) EXPECT_EQ(sum, size);
    if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
    return agree(error);
}

static int use_file(MPI_File file, int count) {
    MPI_Offset each = count * (MPI_Offset)sizeof *out;
    TRY(MPI_File_set_atomicity(file, random_in(&shared, 0, 1)));
    TRY(MPI_File_write_at_all(file, rank * each, out, count, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_File_set_atomicity(file, 1));
    TRY(MPI_File_read_at(file, next * each, in, count, MPI_INT, MPI_STATUS_IGNORE));
    return expect_items(in, next, 0, count);
}

static int files(void) {
    MPI_File file = MPI_FILE_NULL;
    int count = prepare(1);
    int error = agree(MPI_File_open(comm, file_name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    if (!error) error = use_file(file, count);
    int closed = file == MPI_FILE_NULL ? MPI_SUCCESS : MPI_File_close(&file);
    EXPECT(file == MPI_FILE_NULL);
    return agree(error ? error : closed);
}

/* ---- The storm ---- */

static const struct kind {
    const char *name;
    int (*operate)(void);
    int most_in_round;
    bool needs_revoking; /* a rank that has failed may leave another waiting for a message */
} kinds[] = {{"messages", messages, 20, true},
             {"wildcards", wildcards, 10, true},
             {"reductions", reductions, 30, false},
             {"movements", movements, 30, false},
             {"agreements", agreements, 5, false},
             {"communicators", communicators, 3, false},
             {"files", files, 2, false}};

static void set_timer(int signal_number, long microseconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
    struct itimerspec when = {.it_value = {microseconds / 1000000, microseconds % 1000000 * 1000}};
    EXPECT(!timer_create(CLOCK_MONOTONIC, &event, &timer) && !timer_settime(timer, 0, &when, NULL));
}

/* The deaths are close together, so that most fall in the recovery from another. Returns their number. */
static int doom_ranks(struct random *random) {
    int victims = random_in(random, 1, world_size / 2), first = random_in(random, 0, 1);
    first *= random_in(random, 0, world_size - 1);
    long microseconds = random_in(random, 1, 30000);
    for (int i = 0; i < victims; i++) {
        if ((first + i) % world_size == world_rank) set_timer(SIGKILL, microseconds);
        microseconds += random_in(random, 0, 1 << random_in(random, 6, 13));
    }
    return victims;
}

/* A rank's parent is its node's part of the launcher. */
static pid_t agent;
static void kill_agent(int signal_number) { kill(agent, SIGKILL); }

static int doom_node(struct random *random, int nodes) {
    int each = world_size / nodes, node = random_in(random, 0, nodes - 1);
    long microseconds = random_in(random, 1, 60000);
    agent = getppid();
    signal(SIGALRM, kill_agent);
    if (world_rank == node * each) set_timer(SIGALRM, microseconds);
    return each;
}

static void shrink(MPI_Comm from) {
    MPI_Group everybody, survivors;
    EXPECT_ERROR(MPIX_Comm_shrink(from, &comm), MPI_SUCCESS);
    if (from != WORLD) MPI_Comm_free(&from);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    MPI_Comm_group(WORLD, &everybody);
    MPI_Comm_group(comm, &survivors);
    for (int i = 0, member; i < size; i++) {
        MPI_Group_translate_ranks(survivors, 1, &i, everybody, &member);
        remember((uint64_t)member);
    }
    MPI_Group_free(&everybody);
    MPI_Group_free(&survivors);
}

static int run_round(const struct kind *kind, bool revokes) {
    int error = MPI_SUCCESS;
    for (int left = random_in(&shared, 1, kind->most_in_round); left > 0 && !error; left--)
        error = kind->operate();
    EXPECT(error == MPI_SUCCESS || error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED ||
           error == MPIX_ERR_PROC_FAILED_PENDING || error == MPI_ERR_IN_STATUS);
    if (error && revokes) EXPECT_ERROR(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    return agree(error);
}

int main(int argc, char **argv) {
    const struct kind *kind = kinds;
    while (argc > 2 && strcmp(kind->name, argv[1]) != 0) EXPECT(++kind < kinds + COUNT_OF(kinds));
    struct random random = {argc > 2 ? strtoull(argv[2], NULL, 10) : 1};
    snprintf(file_name, sizeof file_name, "storm%d", (int)random.state);
    start_job();
    return_errors();
    EXPECT(world_size >= 2 && world_size <= MOST_RANKS);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    shrink(WORLD);
    int survivors =
        world_size - (argc > 3 ? doom_node(&random, (int)strtol(argv[3], NULL, 10)) : doom_ranks(&random));
    bool revokes = random_in(&random, 0, 1) || kind->needs_revoking;
    for (int calm_rounds = 0; calm_rounds < CALM_ROUNDS;) {
        shared.state = random_bits(&random);
        int error = run_round(kind, revokes);
        if (size == survivors) EXPECT_EQ(error, MPI_SUCCESS);
        calm_rounds += size == survivors;
        if (error) shrink(comm);
    }
    uint64_t first_history = history;
    EXPECT_ERROR(MPI_Bcast(&first_history, 1, MPI_UINT64_T, 0, comm), MPI_SUCCESS);
    EXPECT_EQ(history, first_history);
    EXPECT_ERROR(agree(MPI_SUCCESS), MPI_SUCCESS);
    if (rank == 0) printf("%d have survived\n", size);
    MPI_Comm_free(&comm);
    EXPECT_ERROR(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
