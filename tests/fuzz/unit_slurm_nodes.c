/* Slurm's list of nodes, and after a newline its numbers of tasks. */
#define FUZZ_ROUNDS 5000
#include "fuzz/hosts.h"

static bool fuzz_try(const char *bytes, size_t length) {
    char *nodes = fuzz_text(bytes, length), *counts = nodes;
    strsep(&counts, "\n");
    struct hostlist list = {0};
    const char *complaint =
        count_names(nodes) > MOST_NAMES ? "left out" : hostlist_parse_slurm(&list, nodes, counts);
    check_hosts(&list, complaint);
    REQUIRE(complaint || list.count == count_names(nodes));
    hostlist_free(&list);
    free(nodes);
    return !complaint;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("n[01-03,7],gpu1\n4(x4),2");
    FUZZ_EXAMPLE("rack[1-2]-node[008-011].example,login");
    FUZZ_EXAMPLE("a,b,c\n1,2");
}
