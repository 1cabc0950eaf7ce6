#include "p2p/proto/validate.h"
#include "transport/replica/replica.h"

bool progress_is_replicated;

/* Bounds the time in one poll, so that a flood from one peer starves no other. */
enum { PACKETS_PER_TURN = 64 };

static inline const char *data_of(struct queue_end *reader, const struct packet *packet,
                                  const char *carried) {
    return reader ? shm_data(reader, &packet->cell) : carried;
}

/* Returns false if the packet stays where it is for now. An unexpected message does if the caller may be
 * about to return, since the program may post its receive next, which saves a copy. */
static ALWAYS_INLINE bool handle_packet(struct queue_end *reader, const struct packet *packet,
                                        const char *carried, bool caller_may_be_done) {
    switch (packet->cell.label.kind) {
    case PACKET_INLINE: return recv_first_packet(packet, packet->payload, caller_may_be_done);
    case PACKET_RTS:
    case PACKET_CHECKED:
    case PACKET_EAGER: return recv_first_packet(packet, data_of(reader, packet, carried), caller_may_be_done);
    case PACKET_MORE: recv_more_packet(packet, data_of(reader, packet, carried)); break;
    case PACKET_CTS: rendezvous_asked(&packet->control); break;
    case PACKET_DATA: rendezvous_data(reader, packet, data_of(reader, packet, carried)); break;
    case PACKET_FIN: rendezvous_done(&packet->control); break;
    case PACKET_CANCEL: cancel_asked(peer_of(packet->cell.sender), &packet->control); break;
    case PACKET_CANCEL_ANSWER: cancel_answered(&packet->control); break;
    case PACKET_CONTROL: control_take_piece(packet->cell.sender, &packet->control); break;
    default: return link_change_ring(&peer_of(packet->cell.sender)->link, &packet->cell);
    }
    return true;
}

static NOINLINE void drain(struct queue_end *reader, uint64_t completions) {
    const struct cell *cell;
    for (int turn = recv_inline_run(reader, PACKETS_PER_TURN);
         turn < PACKETS_PER_TURN && (cell = queue_peek(reader)); turn++) {
        if (!handle_packet(reader, (const struct packet *)cell, NULL, engine.completions != completions))
            return;
        /* Two processes that exchange large messages must take turns at reading and writing. */
        bool is_bulk = cell->label.kind == PACKET_DATA;
        shm_consume(reader, cell);
        if (is_bulk && !list_is_empty(&engine.blocked)) return;
    }
}

static void handle_carried(const struct cell *cell, const char *data) {
    const struct packet *packet = (const struct packet *)cell;
    if (unlikely(!carried_is_sound(packet)))
        carried_reject(packet);
    else if (!data && cell->stamp)
        carried_steer(packet);
    else
        handle_packet(NULL, packet, data, false);
}

void task_schedule(struct task *task) { list_append(&engine.tasks, &task->link); }

/* A task is off the list while it runs, so the list may change in any way meanwhile. */
static bool run_tasks(bool in_background) {
    bool progressed = false;
    size_t count = 0;
    for (struct list *link = engine.tasks.next; link != &engine.tasks; link = link->next) count++;
    for (; count > 0 && !list_is_empty(&engine.tasks); count--) {
        struct task *task = CONTAINER_OF(engine.tasks.next, struct task, link);
        list_remove(&task->link);
        if (unlikely(in_background) && !task->suits_any_thread)
            task_schedule(task);
        else
            progressed |= task->run(task);
    }
    return progressed;
}

static inline bool poll_shared(int unwatched_rings) {
    bool progressed = false;
    uint64_t completions = engine.completions;
    if (unlikely(shm.reader_count > WATCHED_QUEUES)) shm_look_further(unwatched_rings);
    for (int i = 0; i < shm.reader_count && i < WATCHED_QUEUES; i++) {
        if (!queue_peek(shm.readers[i])) continue;
        drain(shm.readers[i], completions);
        progressed = true;
    }
    return progressed;
}

/* Under replicas the queues are the carrier's. */
static NOINLINE bool poll_with_carrier(int unwatched_rings) {
    bool progressed = !progress_is_replicated && poll_shared(unwatched_rings);
    return engine.carrier->poll(handle_carried) || progressed;
}

static inline bool poll_queues(int unwatched_rings, bool in_background) {
    bool progressed =
        unlikely(engine.carrier) ? poll_with_carrier(unwatched_rings) : poll_shared(unwatched_rings);
    if (!list_is_empty(&engine.blocked)) progressed |= backlog_push();
    if (!progressed && !list_is_empty(&engine.offers)) progressed = rendezvous_take_over();
    if (!list_is_empty(&engine.tasks)) progressed |= run_tasks(in_background);
    return progressed;
}

bool progress_poll(void) { return poll_queues(1, false); }
bool progress_sweep(void) {
    if (unlikely(progress_is_replicated)) replica_look_closely();
    return poll_queues(shm.reader_count, false) || (engine.is_relieving && fallback_continue());
}

bool progress_sweep_in_background(void) { return poll_queues(shm.reader_count, true); }

static bool has_work_under_way(void) {
    return engine.transfers.count || !match_is_empty(&engine.posted) || !list_is_empty(&engine.blocked) ||
           !list_is_empty(&engine.tasks);
}

/* With no work under way, a poll would mostly turn messages into unexpected ones, so then it is rare. */
void progress_in_passing(void) {
    enum { CALLS_PER_IDLE_POLL = 4096 };
    static unsigned calls;
    static bool is_polling; /* tasks come here too, and must not nest as deeply as they are many */
    if (likely(!has_work_under_way() && ++calls % CALLS_PER_IDLE_POLL) || is_polling) return;
    is_polling = true;
    progress_poll();
    is_polling = false;
}
