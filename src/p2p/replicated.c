#include "p2p/replicated.h"

#include "p2p/p2p.h"
#include "p2p/proto/packet.h"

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

/* The messages of --check hold addresses. */
static struct fingerprint digest_packet(const struct cell *cell, const char *data, int64_t bytes) {
    const struct packet *packet = (const struct packet *)cell;
    if (cell->label.kind == PACKET_INLINE) data = packet->payload, bytes = cell->label.inline_bytes;
    return (struct fingerprint){digest_shape(packet), bytes && !hooks.check ? digest_bytes(data, bytes) : 0};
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

static void start_fallback(void) { fallback_start(MAIN_VCI); }

int replicated_start(void) {
    static const struct replica_client client = {digest_packet, start_fallback};
    MAIN_VCI->remote = replica_transport;
    replica_transport->client = &MAIN_VCI->client;
    return replica_start(&client, &MAIN_VCI->shm);
}
