/* Deadlock detection across nodes under other launchers, which take no part in it.
 *
 * A token goes round the nodes' first ranks, in memos (transport/net/net.h), which disturb no rank. A node
 * keeps it until all of its ranks have answered, so nothing is sent while any rank is busy, and each lap is
 * one round of the proof. The first node is the coordinator. MPI_Finalize's barrier uses the same neighbours,
 * so none of them leaves without telling the one before it. */
#include <unistd.h>

#include "diagnose/deadlock/deadlock.h"
#include "transport/net/net.h"

enum lap { LAP_ANSWERS, LAP_OVERVIEW, LAP_BLAME, LAP_BUFFER };

static union {
    struct {
        int32_t lap;
        int32_t buffering_node; /* one that holds a send to buffer */
        uint32_t details;       /* of the overview */
        struct deadlock_suspects suspects;
        struct deadlock_sum sum;
        char overview[NET_MEMO_BYTES - 256];
    };
    char bytes[NET_MEMO_BYTES];
} token;

_Static_assert(sizeof token == NET_MEMO_BYTES, "the token is one memo");

static enum { TOKEN_AWAY, TOKEN_HELD, TOKEN_ASKING, TOKEN_LEAVING } phase;
static int64_t opened, next_lap;

static bool has_answers(void) {
    struct job_control *control = boot.node.control;
    struct deadlock_sum answers;
    if (phase == TOKEN_HELD) {
        if (!deadlock_all_seem_stalled(control)) return false;
        phase = TOKEN_ASKING;
        opened = clock_now();
        deadlock_start_round(control);
    }
    if (!deadlock_collect(control, &token.suspects, &answers)) return false;
    if (answers.can_buffer) token.buffering_node = boot.map->node;
    deadlock_sum_add(&token.sum, &answers);
    return true;
}

/* Returns whether this node's part of the lap is done. */
static bool do_part(void) {
    char host[NODE_NAME_ROOM] = "";
    switch (token.lap) {
    case LAP_ANSWERS: return has_answers();
    case LAP_OVERVIEW:
        gethostname(host, sizeof host - 1);
        text_append(token.overview, sizeof token.overview, "\n on host %s:", host);
        job_overview(boot.node.control, token.details, token.overview, sizeof token.overview);
        return true;
    case LAP_BLAME:
        if (token.buffering_node == boot.map->node)
            deadlock_request_buffering(boot.node.control, token.overview);
        return true;
    default: deadlock_request_buffering(boot.node.control, NULL); return true;
    }
}

/* The node that is to warn of buffering buffers first, as in launcher/deadlock/coordinator.c. */
static void plan_next_lap(void) {
    static struct deadlock_coordinator coordinator;
    static struct deadlock_action action;
    enum lap next = LAP_ANSWERS;
    next_lap = clock_now() + DEADLOCK_ROUND_INTERVAL_NS;
    if (token.lap == LAP_ANSWERS) {
        enum detection_result result = deadlock_evaluate(&coordinator, &token.sum);
        if (result >= DETECTION_STUCK) action = deadlock_choose_action(&coordinator, result);
        if (result >= DETECTION_STUCK && (*action.headline || action.buffers_sends)) next = LAP_OVERVIEW;
        if (result == DETECTION_ASK_AGAIN || next == LAP_OVERVIEW) next_lap = 0;
        *token.overview = '\0';
    } else if (token.lap == LAP_OVERVIEW) {
        deadlock_announce(&action, token.overview);
        if (action.buffers_sends) next = action.blames_sends ? LAP_BLAME : LAP_BUFFER;
    } else if (token.lap == LAP_BLAME) {
        next = LAP_BUFFER;
    }
    token.lap = next;
    token.details = deadlock_details(&action);
    token.suspects = coordinator.earlier.suspects;
    token.sum = (struct deadlock_sum){0};
}

int64_t ring_coordinate(int64_t nanoseconds) {
    static bool has_token_been_made;
    int node = boot.map->node;
    if (node == 0 && !has_token_been_made) phase = TOKEN_HELD;
    has_token_been_made = true;
    if (phase == TOKEN_AWAY && net_take_memo(&token)) {
        phase = TOKEN_HELD;
        token.overview[sizeof token.overview - 1] = '\0';
        if (node == 0) plan_next_lap();
    }
    if (phase == TOKEN_AWAY) return nanoseconds;
    if (clock_now() < next_lap) return min64(nanoseconds, next_lap - clock_now());
    if (phase != TOKEN_LEAVING && do_part()) phase = TOKEN_LEAVING;
    peer_id next = map_node(boot.map, (node + 1) % boot.map->shape.nodes)->first_peer;
    if (phase == TOKEN_LEAVING && net_send_memo(next, &token)) phase = TOKEN_AWAY;
    return phase == TOKEN_ASKING ? min64(nanoseconds, deadlock_next_look(opened)) : nanoseconds;
}
