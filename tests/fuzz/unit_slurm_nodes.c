/* Slurm's list of nodes, and after a newline its numbers of tasks. */
#define FUZZ_ROUNDS 5000
#include "fuzz/hosts.h"

/* How many names a well-formed list stands for. */
static double count_names(const char *nodes) {
    double total = 0, product = 1, choices = 0;
    for (bool is_inside = false; *nodes; nodes++) {
        if (*nodes == '[' || (is_inside && *nodes == ',')) {
            char *end;
            double first = (double)strtoul(nodes + 1, &end, 10);
            double last = *end == '-' ? (double)strtoul(end + 1, NULL, 10) : first;
            choices = (is_inside ? choices : 0) + (last >= first ? last - first + 1 : 1);
            is_inside = true;
        } else if (is_inside && *nodes == ']') {
            product *= choices;
            is_inside = false;
        } else if (*nodes == ',') {
            total += product;
            product = 1;
        }
    }
    return total + product;
}

static bool fuzz_try(const char *bytes, size_t length) {
    enum { MOST_NAMES = 2000 }; /* more would only take time */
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
