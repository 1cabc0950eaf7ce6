/* The life of a shared collective buffer, and the choice of its area.
 *
 * Each rank offers some of its free areas in a vote, and all take the first that all have offered. An area
 * counts as busy while it is on offer, so votes that overlap cannot choose the same one. They draw on
 * different classes of areas, in turn, and so seldom leave each other with none. */
#include "base/reserve.h"
#include "coll/shm/area.h"

enum { CLASS_AREAS = 16, CLASSES = SHARED_AREAS / CLASS_AREAS, WHOLE_CLASS = (1 << CLASS_AREAS) - 1 };

/* These need no lock. The first area is MPI_COMM_WORLD's. */
static _Atomic uint32_t busy[CLASSES] = {1};
static _Atomic uint64_t unused_round = 1; /* no free area of this process has seen it, or any later one */

/* For each VCI, under its lock: the buffers that have been given up, but that others may still be reading. */
static struct list draining[MOST_VCIS];

/* ---- Areas ---- */

static void free_area(int area, uint64_t next_round) {
    uint64_t known = unused_round;
    while (known < next_round && !atomic_compare_exchange_weak(&unused_round, &known, next_round)) continue;
    busy[area / CLASS_AREAS] &= ~(1u << area % CLASS_AREAS);
}

void area_release(struct area_claim claim) {
    if (claim.first_round) free_area(claim.area, 0);
}

static uint64_t end_of_published(const struct shared_buffer *shared) {
    uint64_t end = 0;
    for (int slot = 0; slot < SHARED_SLOTS; slot++)
        if (shared->published[slot] >= end) end = shared->published[slot] + 1;
    return end;
}

/* Each try takes the oldest, so its time does not grow with their number, unless it frees them. */
static void free_drained(struct vci *vci) {
    struct list *list = &draining[vci->index];
    for (int misses = 0; list->next && !list_is_empty(list) && misses < 2;) {
        struct shared_buffer *shared = CONTAINER_OF(list->next, struct shared_buffer, link);
        list_remove(&shared->link);
        if (!shared_buffer_is_drained(shared, end_of_published(shared))) {
            list_append(list, &shared->link);
            misses++;
            continue;
        }
        staging_release(shared);
        free_area(shared->area, shared->next_round);
        free(shared);
    }
}

struct area_offer coll_offer_areas(struct vote *vote, uint32_t turn, bool is_one_of_many) {
    enum { PARTS = 4, PART_AREAS = CLASS_AREAS / PARTS };
    FOR_EACH_VCI (vci)
        if (lock_is_held(vci->lock)) free_drained(vci);
    uint32_t wanted =
        is_one_of_many ? ((1u << PART_AREAS) - 1) << turn / CLASSES % PARTS * PART_AREAS : WHOLE_CLASS;
    struct area_offer offer = {.class = turn % CLASSES};
    offer.areas = (uint16_t)(~atomic_fetch_or(&busy[offer.class], wanted) & wanted);
    vote->busy_areas = (uint16_t)~offer.areas;
    vote->first_round = unused_round;
    return offer;
}

struct area_claim coll_claim_area(struct area_offer offer, const struct vote *count) {
    uint32_t common = count ? offer.areas & ~(uint32_t)count->busy_areas : 0, chosen = common & -common;
    busy[offer.class] &= ~(offer.areas & ~chosen);
    if (!chosen) return (struct area_claim){0};
    return (struct area_claim){count->first_round, offer.class * CLASS_AREAS + __builtin_ctz(chosen)};
}

/* ---- Buffers ---- */

struct shared_buffer *shared_buffer_create(const struct team *readers, const int *ranks) {
    struct shared_buffer *shared = reserve_malloc(sizeof *shared + readers->size * sizeof *shared->members);
    if (!shared) return NULL;
    *shared = (struct shared_buffer){.vci = readers->vci,
                                     .counters = &coll_counters[readers->vci->index],
                                     .rank = readers->rank,
                                     .size = readers->size,
                                     .oversubscribed = boot.node.size > boot.node.cores,
                                     .next_round = 1,
                                     .area = NO_AREA,
                                     .ranks = ranks};
    list_init(&shared->queue);
    for (int rank = 0; rank < shared->size; rank++)
        shared->members[rank] = (struct shared_member){.peer = peer_at(&readers->peers, rank)};
    domains_survey(shared);
    return shared;
}

void shared_buffer_bind(struct shared_buffer *shared, struct area_claim claim) {
    shared->area = claim.area;
    shared->next_round = shared->all_left = claim.first_round;
    for (struct shared_member *member = shared->members; member < shared->members + shared->size; member++)
        member->area = &rank_memory_of(MAIN_VCI, member->peer)->areas[claim.area];
}

bool shared_buffer_is_drained(struct shared_buffer *shared, uint64_t round) {
    if (shared->all_left >= round) return true;
    for (const struct shared_member *member = shared->members; member < shared->members + shared->size;
         member++)
        if (atomic_load_explicit(&member->area->left, memory_order_acquire) < round &&
            !map_process(boot.map, member->peer)->is_dead)
            return false;
    /* A live team that has lost a rank must find that out from its own waits. */
    if (!boot.map->death_count) shared->all_left = round;
    return true;
}

/* After a fault the ranks are out of step, so this one leaves all the rounds that another can have reached.
 */
void shared_buffer_destroy(struct shared_buffer *shared) {
    if (shared->area == NO_AREA) {
        free(shared);
        return;
    }
    if (hooks.fault) shared->next_round += SHARED_SLOTS * (uint64_t)VARIED_ROUNDS;
    atomic_store_explicit(&area_of(shared, shared->rank)->left, shared->next_round, memory_order_release);
    struct list *list = &draining[shared->vci->index];
    if (!list->next) list_init(list);
    list_append(list, &shared->link);
    if (shared->overflow[0].start) free_drained(shared->vci);
}

void shared_buffers_finish(void) {
    for (struct list *list = draining; list < draining + MOST_VCIS; list++) {
        for (struct list *link = list->next, *next; link && link != list; link = next) {
            next = link->next;
            free(CONTAINER_OF(link, struct shared_buffer, link));
        }
        list->next = NULL;
    }
    staging_finish();
}

bool step_await_turn(struct schedule *schedule, const struct step *step) {
    if (schedule->mode == COLL_BLOCKING) return list_is_empty(&schedule->shared->queue);
    return shared_buffer_is_turn_of(schedule_stored(schedule));
}

void shared_buffer_pass_turn(struct stored_schedule *stored) {
    struct list *queue = &stored->schedule.shared->queue;
    bool had_turn = shared_buffer_is_turn_of(stored);
    list_remove(&stored->turn);
    stored->turn.next = NULL;
    if (!had_turn || list_is_empty(queue)) return;
    struct stored_schedule *next = CONTAINER_OF(queue->next, struct stored_schedule, turn);
    if (next->awaits_turn) task_schedule(next->request->vci, &next->task);
    next->awaits_turn = false;
}
