/* Rankfiles, and the placement that they give. */
#include "fuzz/placing.h"
// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/binding/rankfile.c"
#include "launcher/cli/hostlist.c"
// NOLINTEND(bugprone-suspicious-include)

static bool fuzz_try(const char *bytes, size_t length) {
    struct rankfile file = {0};
    struct hostlist known = {(struct host_entry[]){{.name = "a"}, {.name = "b"}}, 2}, hosts = {0};
    const char *complaint = textfile_parse(bytes, length, rankfile_parse_line, &file);
    if (!complaint) complaint = rankfile_finish(&file, &known, &hosts);
    REQUIRE(complaint ? *complaint != '\0' : hosts.count == file.count);
    for (int i = 0; i < file.count; i++) {
        static const struct policy none;
        struct rank_binding rank = {&none, file.entries[i].slots, .threads = 1};
        REQUIRE(complaint || file.entries[i].rank == i);
        REQUIRE(!check_placement(&rank, 1) || rank.is_bound);
        free(file.entries[i].host);
        free(file.entries[i].slots);
    }
    free(file.entries);
    hostlist_free(&hosts);
    return !complaint;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("\xef\xbb\xbf# ranks\r\nrank 1=alpha slot=0-2\r\n\r\n\trank 0 = +n1  slot = 1:0, 1 # last");
    FUZZ_EXAMPLE("rank 0=me@a slot=0:*;1:0\nrank 1=fd00::1 slots=*\n");
}
