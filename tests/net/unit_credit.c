// A sender that runs out of credit has always asked for more, however long it has gone without asking.
#include "support/expect.h"
#include "transport/net/state.h"

enum { DATA = 48 * KIB, COST = WIRE_CELL_FRAME + DATA };

/* The peer's address is never known, so all stays in the route. Returns whether the frame asks for credit. */
static bool send_frame(struct route *route) {
    struct bounce_buffer *bounce = bounce_take(DATA);
    bounce->bytes = COST;
    bounce->header.flags = 0;
    outgoing_send_bounce(route, bounce);
    bool asks = bounce->header.flags & WIRE_WANTS_CREDIT;
    outgoing_discard(route);
    return asks;
}

static void converse_then_flood(struct route *route, int64_t frames) {
    for (; frames > 0; frames--) {
        EXPECT(!send_frame(route));
        route->credits_returned = route->credits_used;
    }
    for (int round = 0; round < 3; round++) {
        uint32_t promised = route->credits_returned;
        while (outgoing_has_room(route, DATA))
            if (send_frame(route)) promised = route->credits_used;
        route->credits_returned = promised;
        EXPECT(outgoing_has_room(route, DATA));
    }
}

int main(void) {
    static struct job_map map;
    boot.map = &map;
    net_lock();
    net.driver = &tcp_driver;
    net.credit_limit = 4 * WIRE_LARGEST_FRAME;
    peer_id peer = JOB_MAX_RANKS;
    converse_then_flood(route_of(peer++), 0);
    /* The counters wrap around in the flood. */
    for (int early = 0; early <= (int)net.credit_limit / COST; early++)
        converse_then_flood(route_of(peer++), UINT32_MAX / COST - early);
    bounce_finish();
    routes_finish();
}
