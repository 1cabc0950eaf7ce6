/* PMI_process_mapping, against a model that deals the ranks out one by one. */
#include "boot/pmi/mapping.h"
#include "fuzz/fuzz.h"

enum { RANKS = 24 };

static void deal(const char *text, uint64_t *nodes) {
    for (int rank = 0; rank < RANKS;)
        for (const char *block = text; (block = strstr(block, ",(")); block++) {
            uint64_t first, count, each;
            char *end;
            first = strtoull(block + 2, &end, 10);
            count = strtoull(end + 1, &end, 10);
            each = strtoull(end + 1, &end, 10);
            for (uint64_t node = first; node < first + count && rank < RANKS; node++)
                for (uint64_t i = 0; i < each && rank < RANKS; i++) nodes[rank++] = node;
        }
}

static void check(const char *text) {
    uint64_t nodes[RANKS], dealt[RANKS];
    mapping_expand(text, RANKS, nodes);
    deal(text, dealt);
    for (int rank = 0; rank < RANKS; rank++) {
        int leader = 0;
        while (dealt[leader] != dealt[rank]) leader++;
        REQUIRE(nodes[rank] == dealt[rank] && mapping_leader(text, rank) == leader);
    }
}

static bool fuzz_try(const char *bytes, size_t length) {
    char *text = fuzz_text(bytes, length);
    bool is_mapping = mapping_leader(text, 0) >= 0;
    if (is_mapping) check(text);
    REQUIRE(is_mapping == (mapping_leader(text, RANKS) >= 0));
    free(text);
    return is_mapping;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("(vector,(0,1,1))");
    FUZZ_EXAMPLE("(vector,(0,2,4),(2,1,1))");
    FUZZ_EXAMPLE("(vector,(3,2,1),(0,4,2),(1,999999999,999999999))");
}
