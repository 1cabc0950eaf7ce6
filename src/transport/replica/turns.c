/* MPI_THREAD_MULTIPLE under replicas. Threads take turns at MPI, and the order of the turns is an input like
 * any other, which the leader decides and logs.
 *
 * A turn begins when a call does, or when a waiting thread has reason to look again. It ends when the call
 * returns or has to wait. The main lock is no substitute: it is also released around callbacks and sleeps,
 * a different number of times in each replica.
 *
 * Calls that only concern local objects take no turn. Bindings make those while they hold a lock of their
 * own, such as Python's, which the thread whose turn is next may need before it can get here. */
#include <fnmatch.h>

#include "base/table.h"
#include "transport/replica/parts.h"

#define OVERDUE_NS (10 * SECOND)

static _Thread_local struct {
    bool has_turn;
    uint64_t takers; /* a bit for each call that it is in, innermost lowest: whether that has taken a turn */
} own;

static struct {
    bool is_taken, has_warned;
    int64_t awaited_since; /* in a follower: 0, or since when others wait for the next thread to come */
    struct list queue;     /* in a leader, the threads that want a turn */
    uint64_t changes;      /* turns that may have ended another thread's wait */
    struct table verdicts; /* of is_local, by the address of the call's name */
} turns = {.queue = LIST_EMPTY(turns.queue)};

bool replica_allow_threads(void) { return replicas.orders_threads = replica_thread_name() != 0; }
bool replica_orders_threads(void) { return replicas.orders_threads; }
void turns_finish(void) { table_clear(&turns.verdicts); }

static bool is_local(const char *name) {
    static const char *const patterns[] = {"Type_*",
                                           "Info_*",
                                           "Group_*",
                                           "Op_*",
                                           "Status_*",
                                           "Get_[!a]*",
                                           "Get_address",
                                           "Aint_*",
                                           "Pack*",
                                           "Unpack*",
                                           "Err*",
                                           "Add_error_*",
                                           "*_mem",
                                           "T_*",
                                           "*_attr",
                                           "*_keyval",
                                           "*_[gs]et_errhandler",
                                           "*_[gs]et_name",
                                           "*_c2f",
                                           "*_f2c",
                                           "*_toint",
                                           "*_fromint",
                                           "Comm_rank",
                                           "Comm_size",
                                           "*_group",
                                           "Comm_compare",
                                           "Comm_test_inter",
                                           "Comm_remote_size",
                                           "Topo_test",
                                           "Cart_[!cs]*",
                                           "Cart_coords",
                                           "Cart_shift",
                                           "Cartdim_get",
                                           "Dims_create",
                                           "Query_thread",
                                           "Is_thread_main",
                                           "Initialized",
                                           "Finalized",
                                           "Abort",
                                           "Test_cancelled",
                                           "Win_shared_query",
                                           "Abi_*"};
    const char *rest = strchr(name, '_') ? strchr(name, '_') + 1 : name;
    if (strstr(name, "create_group") || strstr(name, "from_group")) return false;
    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (fnmatch(patterns[i], rest, 0) == 0) return true;
    return false;
}

static bool needs_turn(const char *name) {
    static char verdicts[2];
    char *verdict = table_find(&turns.verdicts, (uintptr_t)name);
    if (!verdict) table_add(&turns.verdicts, (uintptr_t)name, verdict = &verdicts[!is_local(name)]);
    return verdict - verdicts;
}

/* ---- Taking a turn ---- */

/* Until the program starts a thread there is only one order. */
static bool is_logged(void) { return replicas.phase == REPLICAS_RUNNING && weft_preloaded.threads > 0; }

/* The other thread may only be computing, so this is no error. */
static void warn_if_overdue(void) {
    if (!turns.awaited_since) turns.awaited_since = clock_now();
    if (turns.has_warned || clock_now() - turns.awaited_since < OVERDUE_NS) return;
    turns.has_warned = true;
    say("warning: replica %d of rank %d has waited %d s in %s for another thread to call MPI first, as it "
        "did "
        "in the leader\n  if the job hangs, a lock or a pool of the program's has ordered its threads in "
        "another way",
        replicas.own, boot.rank, (int)(OVERDUE_NS / SECOND), current_call().name);
}

static bool may_take(struct list *place, bool has_reason) {
    if (is_logged() && !replica_log_leads()) {
        const uint64_t *next = turns.is_taken ? NULL : replica_log_peek(ENTRY_TURN, sizeof *next);
        if (next && *next != replica_thread_name()) warn_if_overdue();
        return next && *next == replica_thread_name();
    }
    if (has_reason && list_is_empty(place)) list_append(&turns.queue, place);
    return !turns.is_taken && turns.queue.next == place;
}

static void take(struct list *place) {
    uint64_t name = replica_thread_name();
    if (!name)
        boot_abort_call(EXIT_FAILURE, current_call(),
                        "under --replicas, a thread that calls MPI must have been started by pthread_create");
    list_remove(place);
    turns.is_taken = own.has_turn = true;
    turns.awaited_since = 0;
    if (is_logged()) replica_log_agree(ENTRY_TURN, &name, sizeof name, sizeof name);
}

static void give_up(bool may_have_changed) {
    turns.is_taken = own.has_turn = false;
    turns.changes += may_have_changed;
    if (wait_resting_threads) doorbell_ring(waiting.doorbell);
}

bool turn_begin(void) {
    if (!replicas.orders_threads || own.has_turn || boot.is_forked) return false;
    struct list place = LIST_EMPTY(place);
    for (struct wait wait = {0}; !may_take(&place, true);)
        if (replicas.phase == REPLICAS_RUNNING)
            peer_processes_wait(&wait);
        else
            wait_step(&wait);
    take(&place);
    return true;
}

void turn_end(bool was_begun) {
    if (was_begun) give_up(true);
}

void replica_enter_call(bool is_query) {
    if (!replicas.orders_threads) return;
    bool is_taker = !is_query && needs_turn(current_call().name) && turn_begin();
    own.takers = own.takers << 1 | is_taker;
}

void replica_leave_call(void) {
    bool is_taker = own.takers & 1;
    own.takers >>= 1;
    turn_end(is_taker);
}

/* All threads sleep on the doorbell here, since whether a wait is over says nothing about whose turn it is.
 * A wait that has made no steps has just begun, or has made progress. */
bool replica_await_turn(struct wait *wait, bool has_tasks, void (*idle)(struct wait *wait)) {
    if (!own.has_turn || !is_logged()) return false;
    give_up(wait->steps == 0);
    bool (*is_over)(const void *subject) = wait->is_over;
    wait->is_over = NULL;
    wait_end(wait);
    struct list place = LIST_EMPTY(place);
    for (uint64_t seen = turns.changes, idled = 0;;) {
        bool progressed = peer_processes_serve();
        bool has_reason = seen != turns.changes || (has_tasks && idled) ||
                          (!turns.is_taken && replica_log_leads() && leader_has_news(wait));
        if (may_take(&place, has_reason)) break;
        if (progressed)
            wait_restart(wait);
        else
            idle(wait), idled++;
    }
    wait->is_over = is_over;
    wait->steps += !wait->steps;
    take(&place);
    return true;
}
