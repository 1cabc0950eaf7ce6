/* Which ranks share a node, under another launcher. Most launchers tell. Otherwise each rank puts a label of
 * where it runs, and rank 0 reads them all and puts each rank's leader, at the price of two more fences. */
#include <stdio.h>
#include <unistd.h>

#include "base/os/system.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/external.h"

/* In the order of WEFT_PLACEMENT's words. */
enum { PLACEMENT_LAUNCHER, PLACEMENT_EXCHANGE };

enum { PAGE_RANKS = STORE_VALUE_ROOM / sizeof(int32_t) };

static const char no_memory[] = "no memory is left for the table of ranks";

/* ---- From labels to nodes ---- */

static int compare_by_label(const void *one, const void *other, void *table) {
    const uint64_t *labels = table;
    int32_t a = *(const int32_t *)one, b = *(const int32_t *)other;
    return labels[a] != labels[b] ? (labels[a] > labels[b]) - (labels[a] < labels[b]) : a - b;
}

static void choose_leaders(uint64_t *labels, int32_t *order, int32_t *leaders) {
    for (int rank = 0; rank < boot.size; rank++) order[rank] = rank;
    qsort_r(order, boot.size, sizeof *order, compare_by_label, labels);
    for (int i = 0, first = 0; i < boot.size; i++) {
        if (labels[order[i]] != labels[order[first]]) first = i;
        leaders[order[i]] = order[first];
    }
}

static const char *find_leaders(const char *(*label_nodes)(uint64_t *), int32_t *leaders) {
    uint64_t *labels = calloc(boot.size, sizeof *labels);
    int32_t *order = calloc(boot.size, sizeof *order);
    const char *complaint = labels && order ? label_nodes(labels) : no_memory;
    if (!complaint) choose_leaders(labels, order, leaders);
    free(labels);
    free(order);
    return complaint;
}

/* Turns the table of leaders into one of nodes. */
static const char *number_nodes(struct placement *placement) {
    int32_t *table = placement->nodes;
    if (table[boot.rank] != boot.rank)
        return "the launcher contradicts itself about which ranks share this node";
    for (int rank = 0; rank < boot.size; rank++) {
        if (table[rank] < 0 || table[rank] > rank) return "the launcher has garbled the table of nodes";
        placement->local_ranks += table[rank] == boot.rank;
        table[rank] = table[rank] == rank ? placement->node_count++ : table[table[rank]];
    }
    if (placement->local_ranks <= NODE_MAX_RANKS) return NULL;
    return complain("this node has %d ranks, but Weft allows at most %d", placement->local_ranks,
                    NODE_MAX_RANKS);
}

/* ---- The exchange ---- */

static const struct pmi_protocol *store;

/* Ranks can hand each other a file if they are one user's, in one network namespace of one kernel. */
static uint64_t own_label(void) {
    char text[NODE_NAME_ROOM + 128] = "";
    gethostname(text, NODE_NAME_ROOM - 1);
    text_append(text, sizeof text, " %ju %ju %ju", (uintmax_t)system_kernel_identity(),
                (uintmax_t)system_namespace("net"), (uintmax_t)geteuid());
    return text_hash(text);
}

static const char *get_labels(uint64_t *labels) {
    for (int rank = 0; rank < boot.size; rank++)
        PASS_ON(store->get(rank, "label", &labels[rank], sizeof *labels));
    return NULL;
}

/* Names the part of the table of leaders that starts at a rank, and returns its size. */
static size_t page_at(int first, char *key) {
    snprintf(key, STORE_KEY_ROOM, "leaders%d", first / PAGE_RANKS);
    return min64(PAGE_RANKS, boot.size - first) * sizeof(int32_t);
}

static const char *put_leaders(int32_t *leaders) {
    PASS_ON(find_leaders(get_labels, leaders));
    char key[STORE_KEY_ROOM];
    for (int first = 0; first < boot.size; first += PAGE_RANKS) {
        size_t bytes = page_at(first, key);
        PASS_ON(store->put(key, &leaders[first], bytes));
    }
    return NULL;
}

static const char *get_page(int first, int32_t *page) {
    char key[STORE_KEY_ROOM];
    size_t bytes = page_at(first, key);
    return store->get(0, key, page, bytes);
}

static const char *make_table(struct placement *placement) {
    placement->nodes = calloc(boot.size, sizeof *placement->nodes);
    return placement->nodes ? NULL : no_memory;
}

static const char *exchange(struct placement *placement) {
    uint64_t label = own_label();
    PASS_ON(store->put("label", &label, sizeof label));
    PASS_ON(store->fence());
    if (boot.rank == 0) {
        placement->leader = 0;
        PASS_ON(make_table(placement));
        PASS_ON(put_leaders(placement->nodes));
        return store->fence();
    }
    int32_t page[PAGE_RANKS];
    PASS_ON(store->fence());
    PASS_ON(get_page(boot.rank - boot.rank % PAGE_RANKS, page));
    placement->leader = page[boot.rank % PAGE_RANKS];
    if (placement->leader != boot.rank) return NULL;
    PASS_ON(make_table(placement));
    for (int first = 0; first < boot.size; first += PAGE_RANKS)
        PASS_ON(get_page(first, &placement->nodes[first]));
    return NULL;
}

const char *placement_learn(const struct pmi_protocol *protocol, struct placement *placement) {
    store = protocol;
    placement->leader = NO_LEADER;
    if (setting_number(SETTING_PLACEMENT) == PLACEMENT_LAUNCHER)
        PASS_ON(protocol->find_leader(&placement->leader));
    if (placement->leader == NO_LEADER) {
        PASS_ON(exchange(placement));
    } else if (placement->leader == boot.rank) {
        PASS_ON(make_table(placement));
        PASS_ON(find_leaders(protocol->label_nodes, placement->nodes));
    }
    if (placement->leader < 0 || placement->leader > boot.rank)
        return "the launcher does not count this rank among those of its node";
    return placement->leader == boot.rank ? number_nodes(placement) : NULL;
}
