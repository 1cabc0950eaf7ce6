#include "p2p/replicated.h"

/* ---- What replicas compare ---- */

static uint32_t digest_all(const uint64_t *values, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum = (sum << 23 | sum >> 41) * UINT64_C(0x9e3779b97f4a7c15) + values[i];
    return digest_mix(0, sum);
}

static uint32_t digest_shape(const struct packet *packet) {
    const struct envelope *envelope = &packet->envelope;
    const struct description *message = &packet->description;
    const struct control *control = &packet->control;
    uint64_t kind = packet->cell.label.kind;
    if (kind > PACKET_MORE) {
        uint64_t values[] = {kind,        control->to_id,  control->from_id,
                             control->to, control->serial, control->yes};
        return digest_all(values, LENGTH(values));
    }
    bool is_inline = kind == PACKET_INLINE;
    uint64_t values[] = {kind << 32 | packet->serial, envelope->context, (uint32_t)envelope->tag,
                         is_inline ? packet->cell.label.inline_bytes : message->total,
                         is_inline ? 0 : message->sender_id};
    return digest_all(values, LENGTH(values));
}

/* An auditor's own messages hold addresses. */
static struct fingerprint digest_packet(const struct cell *cell, const char *data, int64_t bytes) {
    const struct packet *packet = (const struct packet *)cell;
    if (cell->label.kind == PACKET_INLINE) data = packet->payload, bytes = cell->label.inline_bytes;
    return (struct fingerprint){digest_shape(packet), bytes && !auditor ? digest_bytes(data, bytes) : 0};
}

/* ---- Waiting ---- */

/* Doing this again changes nothing, until the next poll. That takes two pushes: one that sends nothing may
 * yet learn of room, which a peer that it has passed can use. */
static bool work_without_input(void) {
    for (int push = 0; push < 2 && !list_is_empty(&engine.blocked); push++)
        if (backlog_push() || list_is_empty(&engine.blocked)) return true;
    return engine.is_relieving && fallback_continue();
}

/* Replicas get here different numbers of times, so a turn either does what all of them do, or nothing. */
int progress_wait_replicated(struct wait *wait) {
    replica_look_closely();
    bool has_tasks = !list_is_empty(&engine.tasks), progressed = !has_tasks && work_without_input();
    if (!progressed && (has_tasks || replica_await_news(wait))) progressed = progress_sweep();
    if (progressed) wait_restart(wait);
    return has_tasks && !progressed ? wait_step(wait) : MPI_SUCCESS;
}

/* ---- The living ---- */

int team_count_living(const struct team *team) {
    int living = team->size * boot.map->shape.replicas;
    for (int member = 0; boot.map->death_count > 0 && member < team->size; member++) {
        int rank = boot_rank_of(peer_at(&team->peers, member));
        for (int number = rank; rank >= 0 && number < shape_processes(&boot.map->shape); number += boot.size)
            living -= map_process(boot.map, map_peers(boot.map)[number])->is_dead;
    }
    replica_agree(&living, sizeof living);
    return living;
}

/* ---- Starting and finishing ---- */

static void relieve(void) {
    fallback_start();
    engine.is_relieving = true;
}

int replicated_start(void) {
    static const struct replica_client client = {digest_packet, relieve};
    engine.carrier = &replica_carrier;
    progress_is_replicated = true;
    return replica_start(&client);
}
