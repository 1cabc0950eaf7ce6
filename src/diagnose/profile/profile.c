/* --profile: each rank adds up its calls. At its end it adds them to the job's sums, and the last one prints
 * those, so no rank waits for another. Nodes add theirs up during MPI_Finalize. */
#include <inttypes.h>
#include <stdarg.h>

#include "comm/comm.h"
#include "diagnose/parts.h"
#include "p2p/p2p.h"

/* More than there are functions. */
enum { SLOTS = 1021, RANK_BITS = 20 };

/* ---- This rank's sums, by the address of the name ---- */

static struct call_tally {
    const char *name;
    int64_t calls, nanoseconds, bytes;
} tallies[SLOTS];

static int64_t began;

void profile_start(void) { began = clock_now(); }

void profile_record(const char *name, int64_t nanoseconds, int64_t bytes) {
    size_t slot = (uintptr_t)name % SLOTS;
    while (tallies[slot].name && tallies[slot].name != name) slot = (slot + 1) % SLOTS;
    struct call_tally *tally = &tallies[slot];
    *tally =
        (struct call_tally){name, tally->calls + 1, tally->nanoseconds + nanoseconds, tally->bytes + bytes};
}

/* ---- The job's sums ---- */

/* The ranks' microseconds. The extremes carry their rank in the low bits, and the least is inverted. */
struct spread {
    _Atomic uint64_t sum, least, most;
    _Atomic int32_t ranks;
};

struct row {
    _Atomic uint64_t key;
    char name[JOB_CALL_ROOM];
    _Atomic int64_t calls, bytes;
    struct spread time;
};

struct profile {
    struct spread run, inside, outside;
    struct row rows[SLOTS];
};

_Static_assert(sizeof(struct ledger) + sizeof(struct profile) <= JOB_LEDGER_ROOM, "the profile fits");
_Static_assert(JOB_MAX_RANKS <= 1 << RANK_BITS, "a rank fits");

static struct profile *profile(void) { return (struct profile *)ledger()->profile; }

static void raise_to(_Atomic uint64_t *most, uint64_t value) {
    for (uint64_t old = *most; old < value && !atomic_compare_exchange_weak(most, &old, value);) continue;
}

static void spread_merge(struct spread *spread, const struct spread *part) {
    spread->sum += part->sum;
    spread->ranks += part->ranks;
    raise_to(&spread->most, part->most);
    raise_to(&spread->least, part->least);
}

static void spread_add(struct spread *spread, int64_t nanoseconds) {
    uint64_t value = (uint64_t)(nanoseconds + 500) / 1000, marked = value << RANK_BITS | (uint64_t)boot.rank;
    spread_merge(spread, &(struct spread){value, ~marked, marked, 1});
}

static struct row *row_named(const char *name) {
    uint64_t key = text_hash(name);
    for (size_t slot = key % SLOTS;; slot = (slot + 1) % SLOTS) {
        struct row *row = &profile()->rows[slot];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&row->key, &found, key))
            text_copy(row->name, sizeof row->name, name);
        if (!found || found == key) return row;
    }
}

void profile_hand_in(void) {
    int64_t run = clock_now() - began, inside = 0;
    for (const struct call_tally *tally = tallies; tally < tallies + SLOTS; tally++) {
        if (!tally->name) continue;
        struct row *row = row_named(tally->name);
        row->calls += tally->calls;
        row->bytes += tally->bytes;
        spread_add(&row->time, tally->nanoseconds);
        inside += tally->nanoseconds;
    }
    spread_add(&profile()->run, run);
    spread_add(&profile()->inside, inside);
    /* Threads may together spend more time inside than the run takes. */
    spread_add(&profile()->outside, max64(0, run - inside));
}

static void profile_merge(struct profile *other) {
    for (struct row *part = other->rows; part < other->rows + SLOTS; part++) {
        if (!part->key) continue;
        part->name[sizeof part->name - 1] = '\0';
        struct row *row = row_named(part->name);
        row->calls += part->calls;
        row->bytes += part->bytes;
        spread_merge(&row->time, &part->time);
    }
    spread_merge(&profile()->run, &other->run);
    spread_merge(&profile()->inside, &other->inside);
    spread_merge(&profile()->outside, &other->outside);
}

static int first_rank_of(int node) { return boot_rank_of(map_node(boot.map, node)->first_peer); }

static int take_from_node(int node) {
    struct profile *other = calloc(1, sizeof *other);
    if (!other) return fail_no_memory("another node's profile");
    int error =
        recv_blocking(BYTES(other, sizeof *other), first_rank_of(node), TAG_PROFILE, &comm_world.team, NULL);
    if (!error && other->run.ranks) profile_merge(other);
    free(other);
    return error;
}

/* Up a binomial tree. Nodes that take no profile have their part in it too, since they cannot know of the
 * others. */
int profile_gather(void) {
    int node = boot.map->node, distance = 1;
    for (; distance < boot.map->shape.nodes && !(node & distance); distance *= 2)
        if (node + distance < boot.map->shape.nodes) TRY(take_from_node(node + distance));
    bool has_any = profile()->run.ranks > 0;
    if (node == 0 && has_any) profile_print();
    if (node == 0) return MPI_SUCCESS;
    return send_blocking(BYTES(profile(), has_any ? sizeof *profile() : 0), first_rank_of(node - distance),
                         TAG_PROFILE, &comm_world.team, SEND_STANDARD);
}

/* ---- Printing, in seconds ---- */

static int ranks_in_profile(void) { return profile()->run.ranks; }

static double mean_of(const struct spread *spread) { return (double)spread->sum / 1e6 / ranks_in_profile(); }
static double most_of(const struct spread *spread) { return (double)(spread->most >> RANK_BITS) / 1e6; }
static double least_of(const struct spread *spread) {
    return spread->ranks < ranks_in_profile() ? 0 : (double)(~spread->least >> RANK_BITS) / 1e6;
}
static int rank_in(uint64_t marked) { return (int)(marked % (1u << RANK_BITS)); }
static double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

static int longer_first(const void *a, const void *b) {
    const struct row *left = a, *right = b;
    if (left->time.sum == right->time.sum) return strcmp(left->name, right->name);
    return left->time.sum < right->time.sum ? 1 : -1;
}

PRINTF_LIKE(1) static void print_row(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!say_elsewhere || !say_elsewhere(text)) fprintf(stderr, "%s\n", text);
}

void profile_print(void) {
    struct profile *all = profile();
    qsort(all->rows, SLOTS, sizeof *all->rows, longer_first);
    say("profile of %d rank%s: %.6f s, %.1f%% of it in MPI", ranks_in_profile(),
        ranks_in_profile() > 1 ? "s" : "", most_of(&all->run),
        percent(mean_of(&all->inside), mean_of(&all->run)));
    print_row("  %-28s %10s %14s %10s %10s %10s %7s", "call", "calls", "bytes", "mean s", "least s", "most s",
              "on rank");
    for (const struct row *row = all->rows; row < all->rows + SLOTS; row++)
        if (row->key)
            print_row("  %-28s %10" PRId64 " %14" PRId64 " %10.6f %10.6f %10.6f %7d", row->name,
                      (int64_t)row->calls, (int64_t)row->bytes, mean_of(&row->time), least_of(&row->time),
                      most_of(&row->time), rank_in(row->time.most));
    const struct spread *work = &all->outside;
    print_row("  outside MPI: mean %.6f s, least %.6f s on rank %d, most %.6f s on rank %d; imbalance %.0f%%",
              mean_of(work), least_of(work), rank_in(~work->least), most_of(work), rank_in(work->most),
              percent(most_of(work) - mean_of(work), most_of(work)));
}
