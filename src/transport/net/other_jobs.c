/* Processes of other jobs, which MPI_Comm_spawn, MPI_Comm_connect and their like have connected to this one.
 *
 * A job finalizes as a whole and fails as a whole, so this process watches only one process of each other
 * job, which is called its contact. The contact's silence is a fault only while the two jobs are
 * connected. Under ULFM processes fail one by one, so all of them are watched. */
#include "object/object.h"
#include "transport/net/state.h"

bool net_is_started(void) { return net.is_open; }

/* ---- Connecting ---- */

void net_own_card(struct net_card *card) { *card = net.card; }

static bool has_left(const struct route *route) { return route->is_resting || route->is_gone; }

static int adopt_card(struct route *route, const struct net_card *card, struct net_job *job) {
    if (route->card && memcmp(route->card->secret, card->secret, sizeof card->secret) != 0)
        return fail(MPI_ERR_OTHER, "two jobs have by chance drawn the same process numbers; start one again");
    if (route->is_gone || route->error)
        return fail(MPI_ERR_OTHER, "the link to a process on host %.*s has failed before", NODE_NAME_ROOM,
                    card->host);
    if (!route->card) {
        if (!(route->card = malloc(sizeof *card))) return fail_no_memory("a process of another job");
        *route->card = *card;
    }
    route->job = job;
    route->is_watched |= job_shows_deaths();
    if (!job->contact || has_left(job->contact)) job->contact = route;
    return MPI_SUCCESS;
}

int net_introduce(const struct net_card *card, struct net_job *job) {
    if (max64(card->address_bytes, net.card.address_bytes) > NET_ADDRESS_ROOM)
        return fail(
            MPI_ERR_OTHER,
            "the job on host %.*s cannot be reached, since a provider with long addresses, such as ucx, "
            "serves only within one job; choose another with WEFT_PROVIDER",
            NODE_NAME_ROOM, card->host);
    if (!adapter_read_address(card->address, card->address_bytes))
        return fail(MPI_ERR_OTHER,
                    "the job on host %.*s has chosen another provider or kind of address; give both jobs the "
                    "same WEFT_PROVIDER and WEFT_INTERFACE",
                    NODE_NAME_ROOM, card->host);
    net_lock();
    int error = adopt_card(route_of(card->peer), card, job);
    net_unlock();
    background_hurry();
    return error;
}

void net_greet(const struct net_job *job) {
    net_lock();
    outgoing_signal(job->contact, true);
    net_unlock();
}

int net_check_answer(const struct net_job *job, int64_t waited, bool *has_answered) {
    net_lock();
    const struct route *contact = job->contact;
    *has_answered = contact->received > 0;
    net_unlock();
    if (*has_answered || !net.keepalive.timeout || waited < net.keepalive.timeout) return MPI_SUCCESS;
    return fail(
        MPI_ERR_OTHER,
        "host %.60s gets no answer from the other job on host %.60s; check WEFT_INTERFACE and any firewall",
        net.card.host, contact->card->host);
}

int net_count_connection(peer_id peer, int change) {
    net_lock();
    const struct route *route = route_find(peer);
    struct net_job *job = route ? route->job : NULL;
    bool was_connected = job && job->connections > 0;
    if (job) job->connections += change;
    bool is_connected = job && job->connections > 0;
    net_unlock();
    return is_connected - was_connected;
}

/* ---- Parting ---- */

typedef bool route_test(struct route *route);

static bool holds_for_other_jobs(route_test *holds) {
    net_lock();
    struct route *route = NULL;
    for (uint32_t i = 0; net.is_open && (route = route_next(&i));)
        if (route->job && route->is_watched && !has_left(route) && !holds(route)) break;
    net_unlock();
    return !route;
}

/* The header also tells the peer that its own cells have come. */
static bool take_leave(struct route *route) {
    if (!route_matters(route) && !route_has_parted(route))
        outgoing_signal(route, route_has_undelivered(route));
    return true;
}

static bool complete_parting(struct route *route) {
    if (route_matters(route) || route_has_parted(route)) return true;
    if (route_has_undelivered(route)) return false;
    route->traffic_at_parting = route->credits_used + route->taken;
    return true;
}

void net_begin_parting(void) { holds_for_other_jobs(take_leave); }
bool net_has_parted(void) { return holds_for_other_jobs(complete_parting); }

static bool tell_news(struct route *route) {
    outgoing_signal(route, false);
    return true;
}

void net_report_finalize(void) {
    net_lock();
    net.is_finalizing = true;
    net_unlock();
    holds_for_other_jobs(tell_news);
}

static bool lets_finalize(struct route *route) {
    bool stands_for_job = route == route->job->contact || job_shows_deaths();
    return !stands_for_job || !route_matters(route) || route->is_finalizing;
}

bool net_are_jobs_finalizing(void) { return holds_for_other_jobs(lets_finalize); }
