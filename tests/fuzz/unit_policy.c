/* The values of --map-by, --rank-by, --bind-to and --cpu-set, a line each, and the placement that they give.
 */
#define FUZZ_ROUNDS 10000
#include "fuzz/placing.h"

static bool fuzz_try(const char *bytes, size_t length) {
    static const char *(*const parsers[])(struct policy *, char *) = {
        policy_parse_mapping, policy_parse_ranking, policy_parse_binding};
    char *text = fuzz_text(bytes, length), *rest = text;
    struct policy policy = {0};
    const char *complaint = NULL;
    for (int i = 0; i < COUNT_OF(parsers) && rest && !complaint; i++) {
        char *value = strsep(&rest, "\n");
        if (*value) complaint = parsers[i](&policy, value);
    }
    if (rest && !complaint) complaint = machine_select(NULL, LEVEL_CORE, policy.cpu_set = rest, NULL);
    REQUIRE(complaint ? *complaint : policy_is_possible(&policy));
    bool is_placed = false;
    for (int count = 1; count <= 12 && !complaint; count += count) {
        struct rank_binding ranks[8] = {0};
        for (int i = 0; i < count; i++)
            ranks[i] = (struct rank_binding){&policy, .threads = 1 + i % 3, .wants_share = true};
        is_placed |= check_placement(ranks, count);
    }
    free(text);
    return is_placed;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("ppr:2:package:PE=1,HWTCPUS\nspan\ncore:overload-allowed");
    FUZZ_EXAMPLE("numa:PE=2:SPAN\nsocket:fill");
    FUZZ_EXAMPLE("slot:PE=2\n\n\n0:0-1;1:*");
    FUZZ_EXAMPLE("pe-list=3,0-1:ordered");
    FUZZ_EXAMPLE("\n\nuser:0+2,3,5-8");
    FUZZ_EXAMPLE("l3cache\nnode\nhwthread:2");
    FUZZ_EXAMPLE("node\n\nshare\n1-3");
    FUZZ_EXAMPLE("rankfile:file=a:b");
}
