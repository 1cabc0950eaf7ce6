/* What a rank notes of its calls and messages. It works under the main lock. The timeline is the process's,
 * so where threads are in MPI at once, it shows the call that ends first. */
#include <time.h>

#include "base/settings.h"
#include "diagnose/profile/profile.h"
#include "p2p/transfer.h"
#include "transport/shm/region.h"

enum {
    /* A send that takes no longer than this, and a nanosecond for every few bytes, has waited for nobody. */
    PROMPT_SEND_NS = 5 * MICROSECOND,
    BYTES_PER_NS = 4,
};

static int64_t clock_base, began, traffic[TRAFFIC_COLUMNS];

static struct {
    int64_t ended;
    uint16_t site;

    /* The latest wait for a message, unless the rank has sent anything since. */
    int64_t waited;
    uint16_t waited_at;
} latest = {.site = NO_SITE};

/* The keys of the latest nonblocking collectives, by their requests. */
static struct { uint32_t request, key; } started[256];

/* The call that waits for messages, if any. The progress thread may match them while that one sleeps. */
static struct call_frame *waiting_call;

int64_t profile_clock(void) { return clock_now() + clock_base; }

int profile_start(void) {
    struct timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    int64_t own = day.tv_sec * SECOND + day.tv_nsec - clock_now();
    if (atomic_compare_exchange_strong(&ledger()->clock_base, &clock_base, own)) clock_base = own;
    if (diagnosis.traces) TRY(trace_start());
    if (*setting_text(SETTING_PROFILE_HTML)) TRY(profile_check_page(setting_text(SETTING_PROFILE_HTML)));
    began = latest.ended = profile_clock();
    return !diagnosis.profiles || timeline_start(began) ? MPI_SUCCESS : fail_no_memory("the profile");
}

void profile_stop(void) {
    free(timeline.samples);
    timeline = (struct timeline){.next_time = INT64_MAX};
    trace_stop();
}

static int world_rank(const struct team *team, int rank) {
    return team && rank >= 0 && rank < team->size ? boot_rank_of(peer_at(&team->peers, rank)) : NO_RANK;
}

static void count_traffic(int rank, int64_t bytes) {
    if (rank >= 0) traffic[rank / traffic_group_size()] += bytes;
}

/* ---- Entering ---- */

static bool waits(const struct call_facts *facts) {
    return facts->action >= ACTION_RECEIVE && facts->action <= ACTION_TEST;
}

static NOINLINE void fill_computing(const struct call_frame *frame) {
    const struct site_tally *tally = &frame->site->tally;
    int64_t gap = frame->began - latest.ended;
    /* A link of a chain works about as long each time. A rank whose work varies takes turns at being late. */
    bool is_relaying = 2 * latest.waited > gap && (double)gap * (double)(tally->calls + 1) <=
                                                      1.4 * (double)max64(tally->gap_nanoseconds, gap);
    timeline_fill(
        latest.ended, frame->began,
        (struct sample){SAMPLE_COMPUTING, .is_relaying = is_relaying, .site = (uint16_t)frame->site->index,
                        .site_before = is_relaying ? latest.waited_at : latest.site, .partner = NO_RANK});
}

/* Messages that are received tell of themselves as they come. For the rest, one request stands for all. */
static void note_requests(struct call_frame *frame) {
    for (int i = 0; i < frame->facts.request_count; i++) {
        const struct request *request = request_of(frame->facts.requests[i]);
        if (!request || !request_is_pending(request)) continue;
        const struct transfer *transfer = &request->transfer;
        uint32_t handle = request->object.handle;
        if (request->class->cancel == cancel_send) {
            frame->awaited_receiver = world_rank(transfer->team, transfer->rank);
            frame->largest = max64(frame->largest, buffer_bytes(&transfer->data));
        } else if (request->class->cancel == cancel_receive) {
            if (transfer->state != TRANSFER_POSTED) frame->largest = max64(frame->largest, request->bytes);
            if (transfer->state != TRANSFER_POSTED) continue;
            frame->awaited_sender = world_rank(transfer->team, transfer->rank);
            frame->is_pending = true;
        } else {
            if (started[handle % LENGTH(started)].request == handle)
                frame->collective = started[handle % LENGTH(started)].key;
            frame->largest = INT64_MAX;
            frame->is_pending = true;
        }
    }
}

void profile_enter(struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    const struct call_buffer *first = facts->buffers;
    const struct type *type = facts->buffer_count && first->count > 0 && first->use != USE_ROOM &&
                                      !(facts->traits & CALL_PERSISTENT)
                                  ? handle_find(HANDLE_TYPE, first->type)
                                  : NULL;
    if (!type || __builtin_mul_overflow(first->count, type->size, &frame->bytes)) frame->bytes = 0;
    frame->began = profile_clock();
    frame->largest = frame->last_match = frame->collective = 0;
    frame->root = frame->awaited_sender = frame->awaited_receiver = NO_RANK;
    frame->is_pending = false;
    if (diagnosis.traces) trace_enter(frame);
    if (!frame->is_outermost) return;
    frame->site->tally.gap_nanoseconds += frame->began - latest.ended;
    if (unlikely(frame->began >= timeline.next_time)) fill_computing(frame);
    if (waits(facts)) waiting_call = frame;
    if (facts->action == ACTION_WAIT || facts->action == ACTION_TEST) note_requests(frame);
}

/* ---- Within a call ---- */

static ALWAYS_INLINE bool is_small(const struct call_frame *frame) {
    const struct call_facts *facts = &frame->facts;
    if (frame->largest > SMALL_MESSAGE_BYTES) return false;
    if (!facts->buffer_count)
        return frame->bytes <= SMALL_MESSAGE_BYTES &&
               (facts->request_count || (facts->traits & CALL_COLLECTIVE));
    /* The room in a receive buffer says nothing of the message. */
    return frame->bytes <= SMALL_MESSAGE_BYTES ||
           (facts->buffers->use == USE_RECEIVE && (frame->last_match || facts->result));
}

static struct sample sample_in(const struct call_frame *frame, enum sample_state state, int partner) {
    return (struct sample){state,
                           .is_small = is_small(frame),
                           .site = (uint16_t)frame->site->index,
                           .site_before = NO_SITE,
                           .partner = partner,
                           .collective = state == SAMPLE_COLLECTIVE ? frame->collective : 0};
}

void profile_send(const struct transfer *send) {
    struct call_frame *frame = call_innermost();
    if (send->team->rank >= ALL_PEERS) return;
    int rank = world_rank(send->team, send->rank);
    count_traffic(rank, send->total);
    latest.waited = 0;
    if (diagnosis.traces) trace_message(send, true, send->rank, send->tag, send->total, profile_clock());
    if (!frame || !frame->site) return;
    frame->site->tally.small_sends += send->total <= SMALL_MESSAGE_BYTES;
    frame->largest = max64(frame->largest, send->total);
    if (!frame->facts.result && frame->facts.action != ACTION_START) frame->awaited_receiver = rank;
}

void profile_match(const struct request *receive) {
    struct call_frame *frame = call_innermost();
    if (!frame) frame = waiting_call;
    const struct transfer *transfer = &receive->transfer;
    bool is_awaited = frame && frame->site && frame->is_outermost && waits(&frame->facts);
    if (receive->source >= ALL_PEERS || (!is_awaited && !diagnosis.traces)) return;
    int64_t now = profile_clock();
    if (diagnosis.traces) trace_message(transfer, false, receive->source, receive->tag, transfer->total, now);
    if (!is_awaited) return;
    frame->largest = max64(frame->largest, receive->bytes);
    frame->last_match = now;
    if (now >= timeline.next_time)
        timeline_fill(frame->began, now,
                      sample_in(frame, SAMPLE_RECEIVING, world_rank(transfer->team, receive->source)));
}

/* What this rank gives or, if it gives nothing, what it gets. Only data that is meant for one rank is
 * traffic. */
static void count_collective(struct call_frame *frame, const struct collective *call,
                             const struct team *team) {
    struct collective_side given, taken;
    collective_sides(call, team, &given, &taken);
    const struct collective_side *side = given.count ? &given : &taken;
    for (int i = 0; i < side->count; i++) {
        struct buffer data = side_buffer(side, i);
        frame->bytes += buffer_bytes(&data);
        if (side == &given && side->blocks)
            count_traffic(world_rank(team, side->ranks ? side->ranks[i] : i), buffer_bytes(&data));
    }
    if (given.whole && (call->kind == KIND_GATHER || call->kind == KIND_GATHERV))
        count_traffic(world_rank(team, call->root), frame->bytes);
}

void profile_collective(struct call_frame *frame, const struct collective *call, const struct team *team,
                        bool is_programs) {
    if (frame->facts.traits & CALL_PERSISTENT) return;
    if (is_programs) count_collective(frame, call, team);
    if (!frame->is_outermost || !diagnosis.profiles) return;
    if (frame->has_met)
        timeline_fill(frame->began, profile_clock(), sample_in(frame, SAMPLE_COLLECTIVE, frame->root));
    /* The parts of a split share a context, and differ in their first peer. */
    uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t communicator = (team->context * mixer + (team->local ? 0 : peer_at(&team->peers, 0))) * mixer;
    uint64_t number = (communicator + (team->coll ? team->coll->calls : 0)) * mixer;
    frame->collective = ((uint32_t)(number >> 32) & ~(uint32_t)COMMUNICATOR_MASK) |
                        (uint32_t)(communicator >> 56) | (COMMUNICATOR_MASK + 1);
    bool is_from_root = call->kind == KIND_BCAST || call->kind == KIND_SCATTER || call->kind == KIND_SCATTERV;
    frame->root = is_from_root ? world_rank(team, call->root) : NO_RANK;
    latest.waited = 0;
    timeline_note_collective(frame->collective);
}

/* ---- Leaving ---- */

/* For the time since the call's last message came. */
static struct sample last_sample(const struct call_frame *frame, int64_t now) {
    const struct call_facts *facts = &frame->facts;
    int64_t since = max64(frame->began, frame->last_match);
    if (frame->collective && !(facts->traits & CALL_COLLECTIVE && facts->result))
        return sample_in(frame, SAMPLE_COLLECTIVE, frame->root);
    if (frame->awaited_receiver != NO_RANK &&
        (facts->action == ACTION_TEST || now - since > PROMPT_SEND_NS + frame->largest / BYTES_PER_NS))
        return sample_in(frame, SAMPLE_SENDING, frame->awaited_receiver);
    /* Under replicas, no message tells of itself. */
    bool is_unseen = facts->action == ACTION_PROBE || (facts->action == ACTION_RECEIVE && !hooks.check);
    int sender = is_unseen ? world_rank(call_team(facts), facts->source) : frame->awaited_sender;
    if (is_unseen || (frame->is_pending && !frame->last_match))
        return sample_in(frame, sender == NO_RANK ? SAMPLE_WAITING : SAMPLE_RECEIVING, sender);
    bool awaits_epoch = facts->action == ACTION_WIN_WAIT || facts->action == ACTION_WIN_COMPLETE ||
                        facts->action == ACTION_LOCK;
    return sample_in(frame, awaits_epoch && now - since > PROMPT_SEND_NS ? SAMPLE_WAITING : SAMPLE_MOVING,
                     NO_RANK);
}

void profile_leave(struct call_frame *frame, int error) {
    const struct call_facts *facts = &frame->facts;
    int64_t now = profile_clock();
    if (waiting_call == frame) waiting_call = NULL;
    if (error) frame->bytes = 0;
    if (diagnosis.traces) trace_call(frame, now);
    if (!frame->is_outermost) return;
    if (unlikely(now >= timeline.next_time)) timeline_fill(frame->began, now, last_sample(frame, now));
    struct site_tally *tally = &frame->site->tally;
    tally->calls++;
    tally->nanoseconds += now - frame->began;
    tally->bytes += frame->bytes;
    tally->small_calls += is_small(frame);
    if (facts->action >= ACTION_PUT && facts->action <= ACTION_SWAP) {
        count_traffic(world_rank(call_team(facts), facts->dest), frame->bytes);
        tally->small_sends += frame->bytes <= SMALL_MESSAGE_BYTES;
    }
    if (frame->collective && !error && facts->result && facts->result_kind == HANDLE_REQUEST) {
        uint32_t request = call_result(facts);
        started[request % LENGTH(started)].request = request;
        started[request % LENGTH(started)].key = frame->collective;
    }
    if (frame->last_match && frame->last_match - frame->began > latest.waited) {
        latest.waited = frame->last_match - frame->began;
        latest.waited_at = (uint16_t)frame->site->index;
    }
    latest.ended = now;
    latest.site = (uint16_t)frame->site->index;
}

/* ---- Handing in ---- */

static void write_record(struct rank_record *record) {
    memcpy(record->traffic, traffic, sizeof traffic);
    for (int i = 0; i < record->site_count; i++) {
        struct site_record *site = &record_sites(record)[i];
        text_copy(site->name, sizeof site->name, sites[i]->name);
        memcpy(site->place, sites[i]->place, sizeof site->place);
        site->tally = sites[i]->tally;
    }
    if (timeline.count)
        memcpy(record_samples(record), timeline.samples, (size_t)timeline.count * sizeof(struct sample));
}

void profile_hand_in(void) {
    struct call_frame last = {.began = profile_clock(), .site = site_of_call()};
    if (last.site) fill_computing(&last);
    if (diagnosis.traces) trace_flush();
    if (diagnosis.profiles) sites_name();
    struct rank_record header = {.rank = boot.rank,
                                 .node = boot.map->node,
                                 .site_count = diagnosis.profiles ? site_count : 0,
                                 .sample_count = timeline.count,
                                 .shift = timeline.shift,
                                 .first = timeline.first,
                                 .last_site = last.site ? last.site->index : NO_SITE,
                                 .began = began,
                                 .ended = last.began,
                                 .trace_began = diagnosis.traces ? ledger()->trace_began : 0};
    header.bytes = round_up((int64_t)(sizeof header + header.site_count * sizeof(struct site_record) +
                                      header.sample_count * sizeof(struct sample)),
                            sizeof(int64_t));
    struct region_address region;
    void *memory;
    if (region_create(header.bytes, &region) || region_map(&region, &memory)) {
        say("warning: the profile lacks rank %d, for want of shared memory", boot.rank);
        return;
    }
    write_record(memcpy(memory, &header, sizeof header));
    region_unmap(&region, memory);
    struct job_rank *place = boot_own_place();
    place->record_offset = region.offset;
    place->record_bytes = region.bytes;
}
