/* The ends of epochs: origins tell their targets what they have done, and those compare it and test the
 * assertions. */
#include "diagnose/check/windows.h"
#include "p2p/p2p.h"

enum {
    MOST_POSTED =
        96, /* records in the message of an MPI_Win_complete, which must be small enough to be eager */
    CHECKSUMMED_FENCES = 32,
    COMPARED_FENCES = 256, /* and after those, two in a row now and then */
    LARGEST_CHECKSUMMED = 16 * MIB,
};

/* What an origin says to a target at the end of an epoch, before its records. */
struct epoch_summary {
    int32_t count;
    uint8_t wrote;
    bool says_noprecede, says_nosucceed, says_nocheck;
    int64_t started_at; /* on its node's clock */
    uintptr_t site;
};

static int by_target(const void *one, const void *other) {
    return ((const struct access_record *)one)->target - ((const struct access_record *)other)->target;
}

static void *allocate(int64_t count, size_t each) {
    return coll_allocate_vital((size_t)(count + 1) * each, "checking an epoch");
}

/* Collective. Gives the records that are for this rank, and replaces the summaries with those from each
 * origin. */
static struct access_list exchange(struct win *win, struct access_list list,
                                   struct epoch_summary *summaries) {
    struct team *team = &win->comm->team;
    int size = team->size;
    int64_t *counts = allocate(4 * size, sizeof *counts), *starts = counts + 2 * size;
    if (list.count > 1) qsort(list.records, (size_t)list.count, sizeof *list.records, by_target);
    for (int i = 0; i < list.count; i++) summaries[list.records[i].target].count++;
    for (int i = 0; i < size; i++) counts[i] = summaries[i].count;
    int error = coll_alltoall(&(struct blocks){.base = MPI_IN_PLACE},
                              &(struct blocks){(char *)summaries, sizeof *summaries, .type = type_byte}, team,
                              COLL_NOW);
    struct access_list ours = {0};
    for (int i = 0; i < size && !error; i++) ours.count += (int)(counts[size + i] = summaries[i].count);
    for (int i = 0; i < 2 * size; i++) {
        counts[i] *= sizeof *list.records;
        starts[i] = i % size ? starts[i - 1] + counts[i - 1] : 0;
    }
    ours.records = allocate(ours.count, sizeof *ours.records);
    struct blocks sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = (struct blocks){(char *)(i ? ours.records : list.records), .type = type_byte,
                                   .counts = {counts + i * size, sizeof *counts},
                                   .displacements = {starts + i * size, sizeof *starts}};
    if (error || coll_alltoall(&sides[0], &sides[1], team, COLL_NOW) != MPI_SUCCESS) ours.count = 0;
    free(counts);
    return ours;
}

static void check_noput(const struct window_watch *watch, struct call promise, int origin,
                        struct access_list list) {
    char call[sizeof list.records->call + 8] = "";
    for (const struct access_record *access = list.records; access < list.records + list.count && !*call;
         access++)
        if (access->origin == origin && access->kind != ACCESS_GET && access->kind != ACCESS_FETCH)
            snprintf(call, sizeof call, " with %.*s", (int)sizeof access->call - 1, access->call);
    check_fail(CHECK_ASSERTIONS, promise,
               "MPI_MODE_NOPUT is untrue\n  rank %d has written to this rank's part of %s%s", origin,
               win_label(watch->win), call);
}

/* Operations on another window may change the same memory. */
static bool has_own_memory(const struct win *win) {
    const struct target *own = win_self(win);
    for (struct list *link = window_watches.next; link != &window_watches; link = link->next) {
        const struct win *other = ((struct window_watch *)link)->win;
        const struct target *part = win_self(other);
        bool overlaps = (uintptr_t)part->base < (uintptr_t)own->base + own->size &&
                        (uintptr_t)own->base < (uintptr_t)part->base + part->size;
        if (other->flavour == MPI_WIN_FLAVOR_DYNAMIC ||
            (overlaps && (other != win || win->flavour == MPI_WIN_FLAVOR_SHARED)))
            return false;
    }
    return !memory_has_driver;
}

/* No rank leaves the fence before the exchange that follows this, so the memory is still. */
static bool has_memory_changed(struct window_watch *watch, int assertion) {
    const struct target *own = win_self(watch->win);
    uint64_t before = watch->checksum;
    bool had_checksum = watch->has_checksum;
    watch->has_seen_nostore |= (assertion & MPI_MODE_NOSTORE) != 0;
    watch->has_checksum = (watch->fences < CHECKSUMMED_FENCES || watch->has_seen_nostore) &&
                          own->size <= LARGEST_CHECKSUMMED && check_is_on(CHECK_ASSERTIONS) &&
                          has_own_memory(watch->win);
    if (watch->has_checksum) watch->checksum = buffer_checksum(BYTES(own->base, own->size));
    return had_checksum && watch->has_checksum && watch->checksum != before;
}

static void compare_fences(const struct window_watch *watch, const struct epoch_summary *own,
                           const struct epoch_summary *other, int rank) {
    char text[CALL_TEXT_ROOM + 32] = "";
    bool precedes = own->says_noprecede && !other->says_noprecede;
    if (!precedes && !(own->says_nosucceed && !other->says_nosucceed)) return;
    write_caller("rank", rank, peer_at(&watch->win->team.peers, rank), "MPI_Win_fence", other->site, text,
                 sizeof text);
    check_fail(CHECK_ASSERTIONS, current_call(),
               "%s must be given by all ranks of %s or by none%s without it",
               precedes ? "MPI_MODE_NOPRECEDE" : "MPI_MODE_NOSUCCEED", win_label(watch->win), text);
}

static void meet_at_fence(struct window_watch *watch, int assertion) {
    int size = watch->win->team.size;
    struct epoch_summary *summaries = allocate(size, sizeof *summaries);
    struct epoch_summary own = {.says_noprecede = assertion & MPI_MODE_NOPRECEDE,
                                .says_nosucceed = assertion & MPI_MODE_NOSUCCEED,
                                .site = (uintptr_t)current_call().site};
    for (int rank = 0; rank < size; rank++) {
        summaries[rank] = own;
        summaries[rank].wrote = watch->wrote[rank];
    }
    bool was_stored_to = has_memory_changed(watch, assertion);
    struct access_list ours = exchange(watch->win, watch->open, summaries);
    for (int rank = 0; rank < size; rank++) {
        compare_fences(watch, &own, &summaries[rank], rank);
        if ((summaries[rank].wrote & WROTE_IN_FENCE_EPOCH) && (watch->fence_assertion & MPI_MODE_NOPUT))
            check_noput(watch, watch->fence, rank, ours);
        if (summaries[rank].wrote & WROTE_AT_ALL) was_stored_to = false;
    }
    if (was_stored_to && (assertion & MPI_MODE_NOSTORE))
        check_fail(CHECK_ASSERTIONS, current_call(),
                   "MPI_MODE_NOSTORE is untrue\n  this rank has changed its part of %s since %s",
                   win_label(watch->win), CALL_TEXT(watch->fence));
    conflicts_find(ours, watch->win);
    free(ours.records);
    free(summaries);
}

void epochs_check_fence(struct window_watch *watch, int assertion) {
    if ((assertion & MPI_MODE_NOPRECEDE) && watch->first_in_fence.name)
        check_fail(CHECK_ASSERTIONS, current_call(),
                   "MPI_MODE_NOPRECEDE is untrue\n  this fence completes %s",
                   CALL_TEXT(watch->first_in_fence));
    if (watch->talks_to_others && (watch->fences < COMPARED_FENCES || watch->fences % THOROUGH_EVERY < 2)) {
        meet_at_fence(watch, assertion);
    } else {
        conflicts_find(watch->open, watch->win);
        watch->has_checksum = false;
    }
    watch->fences++;
    memset(watch->wrote, 0, (size_t)watch->win->team.size);
    watch->open.count = 0;
    watch->first_in_fence.name = NULL;
    watch->fence = current_call();
    watch->fence_assertion = assertion;
}

struct epoch_message {
    struct epoch_summary summary;
    struct access_record records[MOST_POSTED];
};

struct epoch_sending {
    struct task task;
    struct request *send;
    struct epoch_message message;
};

static bool end_sending(struct task *task) {
    struct epoch_sending *sending = CONTAINER_OF(task, struct epoch_sending, task);
    object_release(sending->send);
    free(sending);
    return true;
}

/* Before the call itself, so that each message has left by the time that its target's MPI_Win_wait wants it.
 */
void epochs_check_complete(struct window_watch *watch) {
    const struct ranks *targets = &watch->win->started;
    for (int i = 0; watch->talks_to_others && i < targets->count; i++) {
        struct epoch_sending *sending = allocate(0, sizeof *sending);
        struct epoch_message *message = &sending->message;
        int target = targets->ranks[i];
        message->summary = (struct epoch_summary){.wrote = watch->wrote[target],
                                                  .says_nocheck = watch->start_assertion & MPI_MODE_NOCHECK,
                                                  .started_at = watch->started_at,
                                                  .site = (uintptr_t)watch->start.site};
        watch->wrote[target] &= (uint8_t)~WROTE_IN_START_EPOCH;
        for (int j = 0; j < watch->open.count && message->summary.count < MOST_POSTED; j++)
            if (watch->open.records[j].target == target)
                message->records[message->summary.count++] = watch->open.records[j];
        sending->task.run = end_sending;
        int64_t bytes = (char *)&message->records[message->summary.count] - (char *)message;
        if (send_start(BYTES(message, bytes), target, TAG_ACCESSES, &watch->win->comm->team, SEND_STANDARD,
                       &sending->send) == MPI_SUCCESS)
            task_await(&sending->task, sending->send);
        if (!sending->task.awaited) end_sending(&sending->task);
    }
    conflicts_find(watch->open, watch->win);
    watch->open.count = 0;
}

static void compare_start(const struct window_watch *watch, const struct epoch_summary *start, int origin) {
    peer_id peer = peer_at(&watch->win->team.peers, origin);
    bool says_nocheck = watch->post_assertion & MPI_MODE_NOCHECK;
    bool was_early = says_nocheck && node_has(&boot.node, peer) && !job_has_replicas() &&
                     start->started_at < watch->posted_at;
    char text[CALL_TEXT_ROOM + 32] = "";
    if (says_nocheck == start->says_nocheck && !was_early) return;
    write_caller("rank", origin, peer, "MPI_Win_start", start->site, text, sizeof text);
    if (says_nocheck != start->says_nocheck)
        check_fail(
            CHECK_ASSERTIONS, watch->post,
            "MPI_MODE_NOCHECK must be given to both MPI_Win_post and MPI_Win_start or to neither%s %s it",
            text, says_nocheck ? "without" : "with");
    else
        check_fail(CHECK_ASSERTIONS, watch->post, "MPI_MODE_NOCHECK is untrue%s before this call", text);
}

void epochs_check_wait(struct window_watch *watch) {
    struct epoch_message *message = allocate(0, sizeof *message);
    struct access_list all = {0};
    for (int i = 0; watch->talks_to_others && i < watch->origins.count; i++) {
        int origin = watch->origins.ranks[i];
        if (recv_blocking(BYTES(message, sizeof *message), origin, TAG_ACCESSES, &watch->win->comm->team,
                          NULL))
            continue;
        struct access_list theirs = {message->records, (int)min64(message->summary.count, MOST_POSTED)};
        compare_start(watch, &message->summary, origin);
        if ((message->summary.wrote & WROTE_IN_START_EPOCH) && (watch->post_assertion & MPI_MODE_NOPUT))
            check_noput(watch, watch->post, origin, theirs);
        for (int j = 0; j < theirs.count; j++) access_list_add(&all, &theirs.records[j], INT32_MAX);
    }
    watch->origins.count = 0;
    conflicts_find(all, watch->win);
    free(all.records);
    free(message);
}

void epochs_check_free(struct window_watch *watch) {
    if (watch->first_in_fence.name)
        check_fail(CHECK_LEFTOVERS, current_call(),
                   "a one-sided operation was never completed\n  it is %s; call MPI_Win_fence first",
                   CALL_TEXT(watch->first_in_fence));
    if (!watch->talks_to_others) return;
    races_end_phase(&watch->win->team);
    /* Threads may make their barriers in any order, so phases mean nothing to them. */
    if (!locks_have_one_caller()) watch->history.count = watch->locks.count = 0;
    for (int i = 0; i < watch->locks.count; i++)
        access_list_add(&watch->history, &watch->locks.records[i], INT32_MAX);
    struct epoch_summary *summaries = allocate(watch->win->team.size, sizeof *summaries);
    struct access_list ours = exchange(watch->win, watch->history, summaries);
    conflicts_find(ours, watch->win);
    free(ours.records);
    free(summaries);
}
