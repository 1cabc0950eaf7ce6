/* All that a PMI-1 launcher says to a rank, after one byte that chooses the rank. */
#include <sys/socket.h>
#include <unistd.h>

#include "boot/external.h"
#define FUZZ_ROUNDS 4000
#include "fuzz/fuzz.h"

enum { RANKS = 3, SOCKET = 99 };

static void check_placement(const struct placement *placement) {
    REQUIRE(placement->leader >= 0 && placement->leader <= boot.rank);
    if (placement->leader != boot.rank) return;
    int nodes = 0, local_ranks = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        REQUIRE(placement->nodes[rank] >= 0 && placement->nodes[rank] <= nodes);
        nodes += placement->nodes[rank] == nodes;
        local_ranks += placement->nodes[rank] == placement->nodes[boot.rank];
        REQUIRE(rank >= boot.rank || !local_ranks);
    }
    REQUIRE(nodes == placement->node_count && local_ranks == placement->local_ranks);
}

static const char *converse(void) {
    PASS_ON(pmi1_protocol.connect());
    REQUIRE(boot.app_number >= 0 && boot.universe_size >= 0);
    struct placement placement = {0};
    const char *complaint = placement_learn(&pmi1_protocol, &placement);
    if (!complaint) check_placement(&placement);
    free(placement.nodes);
    uint32_t value;
    if (!complaint) complaint = pmi1_protocol.get(0, "value", &value, sizeof value);
    pmi1_protocol.finish();
    return complaint;
}

static bool fuzz_try(const char *bytes, size_t length) {
    static char *variables[RANKS][4] = {{"PMI_FD=99", "PMI_SIZE=3", "PMI_RANK=0"},
                                        {"PMI_FD=99", "PMI_SIZE=3", "PMI_RANK=1"},
                                        {"PMI_FD=99", "PMI_SIZE=3", "PMI_RANK=2"}};
    if (!length) return false;
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[1], SOCKET) == SOCKET);
    REQUIRE(write(ends[0], bytes + 1, length - 1) == (ssize_t)length - 1 && shutdown(ends[0], SHUT_WR) == 0);
    char **real = environ;
    environ = variables[(unsigned char)*bytes % RANKS];
    const char *complaint = converse();
    environ = real;
    REQUIRE(!complaint || *complaint);
    REQUIRE(close(SOCKET) != 0);
    close(ends[0]);
    close(ends[1]);
    return !complaint;
}

#define GREETING                                                                                             \
    "cmd=response_to_init rc=0\ncmd=maxes keylen_max=64 vallen_max=1024\ncmd=my_kvsname kvsname=k\n"         \
    "cmd=appnum appnum=-1\ncmd=universe_size size=8\n"
#define GOT(value) "cmd=get_result rc=0 value=" value "\n"
#define EXCHANGE "cmd=get_result rc=1\ncmd=put_result rc=0\ncmd=barrier_out\n"
#define FAREWELL GOT("00c0ffee") "cmd=finalize_ack\n"
#define LEADERS GOT("000000000000000002000000")

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("1" GREETING GOT("(vector,(0,2,1))") FAREWELL);
    FUZZ_EXAMPLE("2" GREETING EXCHANGE "cmd=barrier_out\n" LEADERS LEADERS FAREWELL);
    FUZZ_EXAMPLE("0" GREETING EXCHANGE GOT("0000000000000001") GOT("0000000000000002")
                     GOT("0000000000000001") "cmd=put_result\ncmd=barrier_out\n" FAREWELL);
}
