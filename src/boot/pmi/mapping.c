#include "boot/pmi/mapping.h"

#include "base/text.h"
#include "boot/map.h"

#define START "(vector"

struct block {
    int64_t first_node, nodes, ranks_each;
};

static bool read_number(const char **text, int64_t *number, char follower) {
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > 9 || (*text)[digits] != follower) return false;
    *number = strtol(*text, NULL, 10);
    *text += digits + 1;
    return true;
}

/* Leaves `text` where it is unless a block starts there. */
static bool read_block(const char **text, struct block *block) {
    if (strncmp(*text, ",(", 2) != 0) return false;
    const char *next = *text + 2;
    if (!read_number(&next, &block->first_node, ',') || !read_number(&next, &block->nodes, ',') ||
        !read_number(&next, &block->ranks_each, ')') || !block->nodes || !block->ranks_each)
        return false;
    *text = next;
    return true;
}

/* No job reaches the end of a larger block, and sums of these cannot overflow. */
static int64_t ranks_in(struct block block) { return min64(block.nodes * block.ranks_each, JOB_MAX_RANKS); }

/* The ranks in one round of the pattern; 0 if the text is malformed. */
static int64_t period_of(const char *text) {
    if (!text_starts_with(text, START)) return 0;
    int64_t period = 0;
    text += strlen(START);
    for (struct block block; read_block(&text, &block);) period += ranks_in(block);
    return strcmp(text, ")") == 0 ? period : 0;
}

static int64_t node_at(const char *blocks, int64_t offset) {
    for (struct block block; read_block(&blocks, &block); offset -= ranks_in(block))
        if (offset < ranks_in(block)) return block.first_node + offset / block.ranks_each;
    return -1;
}

int mapping_leader(const char *text, int rank) {
    int64_t period = period_of(text), before = 0;
    if (!period) return -1;
    text += strlen(START);
    int64_t node = node_at(text, rank % period);
    for (struct block block; read_block(&text, &block); before += ranks_in(block))
        if (node >= block.first_node && node < block.first_node + block.nodes)
            return (int)(before + (node - block.first_node) * block.ranks_each);
    return -1;
}

void mapping_expand(const char *text, int ranks, uint64_t *nodes) {
    int rank = 0;
    text += strlen(START);
    for (struct block block; read_block(&text, &block);)
        for (int64_t i = 0; i < ranks_in(block) && rank < ranks; i++)
            nodes[rank++] = (uint64_t)(block.first_node + i / block.ranks_each);
    for (int period = rank; rank < ranks; rank++) nodes[rank] = nodes[rank - period];
}
