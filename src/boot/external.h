/* Joining a job that another launcher has started, such as Slurm or Hydra.
 *
 * Such a launcher offers a store: each rank puts values under keys, all meet at a fence, and then each can
 * get any rank's values. A node's lowest rank is its leader. It makes the node's file, and puts the name of a
 * socket from which the others fetch it. Rank 0 puts what the nodes must agree on. So a rank makes a fixed
 * number of requests, and one more for each peer on another node that none on its own has asked for yet. */
#pragma once

#include <stdio.h>

#include "boot/parts.h"

enum { STORE_KEY_ROOM = 24, STORE_VALUE_ROOM = 256, NO_LEADER = -1 };
enum { NAME_KEY_ROOM = 48, NAME_VALUE_ROOM = 201 };

/* A way to talk to a launcher. */
struct pmi_protocol {
    /* Sets `boot.rank` and `boot.size`, and if the launcher knows them `app_number` and `universe_size`. */
    const char *(*connect)(void);

    /* The lowest rank on this node. For all ranks alike it is NO_LEADER if the launcher does not tell. */
    const char *(*find_leader)(int *leader);
    /* Gives each rank a number that only those on its node share. */
    const char *(*label_nodes)(uint64_t *labels);

    const char *(*put)(const char *key, const void *value, size_t bytes);
    const char *(*fence)(void);
    /* The value must have exactly that size. */
    const char *(*get)(int rank, const char *key, void *value, size_t bytes);

    void (*finish)(void);
    void (*abort)(int status);
    void (*forget)(void);

    /* Its name service, which needs no fence and which it may lack. Keys and values are plain words. A value
     * that is not found is left as it was. */
    const char *(*publish)(const char *key, const char *value, bool *is_accepted);
    const char *(*look_up)(const char *key, char value[NAME_VALUE_ROOM]);
    const char *(*unpublish)(const char *key);
};

extern const struct pmi_protocol pmi1_protocol, pmix_protocol;

static inline const char *store_lacks(int rank, const char *key, const char *cause) {
    return complain(
        "the launcher cannot give the '%s' of rank %d (%s); all ranks must use one version of Weft", key,
        rank, cause);
}

static inline void hex_encode(char *text, const void *value, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)value)[i]);
    text[2 * bytes] = '\0';
}

/* Returns false unless the text starts with exactly so many bytes. */
static inline bool hex_decode(const char *text, void *value, size_t bytes) {
    if (strspn(text, "0123456789abcdef") != 2 * bytes) return false;
    for (size_t i = 0; i < bytes; i++, text += 2)
        ((uint8_t *)value)[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    return true;
}

/* ---- external.c ---- */

/* These bracket requests that are made once threads run. The first gives NULL unless connected. */
const struct pmi_protocol *external_take_turn(void);
void external_end_turn(void);

/* ---- detect.c ---- */

/* Finds how to reach the launcher that the environment shows. NULL if the process is to run alone. */
const char *detect_protocol(const struct pmi_protocol **protocol);

/* The socket that PMI_FD names, or -1 if there is none. */
int detect_pmi_socket(void);

/* ---- placement.c ---- */

struct placement {
    int leader;
    /* The rest is set only in a leader. Nodes are numbered in the order of their leaders. */
    int node_count, local_ranks;
    int32_t *nodes; /* by rank; the caller frees it */
};

const char *placement_learn(const struct pmi_protocol *protocol, struct placement *placement);

/* ---- handover.c ---- */

/* Where a leader hands out its node's file. The name is public, since any user can list sockets. */
struct leader_socket {
    uint64_t name[2], password[2];
    char host[NODE_NAME_ROOM];
};

const char *handover_open(struct leader_socket *leader_socket, int *listener);

/* Returns when all ranks of the node have the file, and the control block is complete. */
const char *handover_serve(const struct leader_socket *leader_socket, int listener);
const char *handover_fetch(const struct leader_socket *leader_socket, int leader);
