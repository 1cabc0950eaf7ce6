/* Joins a job without starting MPI, and prints what it has learnt. test_pmi.py runs it under a launcher that
 * pretends to have any number of nodes. Its arguments are ranks whose addresses it asks for. */
#include <stdio.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "boot/boot.h"
#include "support/expect.h"

static void show_address(int rank) {
    peer_id peer = map_peer_of_rank(boot.map, rank);
    const struct net_address *address = boot_find_address(peer);
    EXPECT(address != NULL);
    EXPECT(boot_find_address(peer) == address);
    EXPECT(*map_node(boot.map, map_process(boot.map, peer)->node)->name);
    printf(" address%d=%.*s", rank, (int)address->bytes, address->data);
}

static void show_identity(void) {
    char shape[3 * sizeof(struct job_shape)] = "";
    for (size_t i = 0; i < sizeof(struct job_shape); i++)
        text_append(shape, sizeof shape, "%02x", ((const uint8_t *)&boot.map->shape)[i]);
    printf("rank=%d size=%d node=%d nodes=%d place=%d places=%d cores=%d app=%d universe=%d shape=%s",
           boot.rank, boot.size, boot.map->node, boot.map->shape.nodes, boot.place, boot.node.size,
           boot.node.cores, boot.app_number, boot.universe_size, shape);
}

int main(int argc, char **argv) {
    settings_load();
    const char *complaint = boot_join();
    if (complaint) boot_abort(EXIT_FAILURE, complaint);
    EXPECT(node_has(&boot.node, boot.process));
    EXPECT_EQ(boot_rank_of(boot.self), boot.rank);
    EXPECT_EQ(boot_own_place()->pid, getpid());
    EXPECT(boot.starter != STARTER_NONE || boot.size == 1);
    /* Only ranks that share one control block get past this. */
    boot_announce_finalize();
    while (!boot_all_finalizing()) usleep(1000);

    char address[16];
    int bytes = snprintf(address, sizeof address, "at%d", boot.rank);
    if (boot.map->shape.nodes > 1) complaint = boot_publish_address(address, bytes);
    if (complaint) boot_abort(EXIT_FAILURE, complaint);
    show_identity();
    for (int i = 1; i < argc; i++) show_address((int)strtol(argv[i], NULL, 10));
    puts("");
    boot_leave();
    return 0;
}
