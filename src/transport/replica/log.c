/* The log of a rank's inputs.
 *
 * Before a replica acts on an entry, it makes sure that each living replica after it has the entry, one after
 * the other. On the same node it is enough that the entry is in that replica's queue; on another node it must
 * be acknowledged. So all survivors know whatever the program or another rank has seen, and no replica has
 * more of the log than an earlier one. The first survivor can therefore take over without asking anybody, and
 * passes on what the others may lack.
 *
 * An entry also names the leader's MPI call and has a digest of what it had sent. A follower that differs has
 * diverged. */
#include <stdarg.h>
#include <stdio.h>

#include "base/os/site.h"
#include "base/settings.h"
#include "base/text.h"
#include "transport/replica/parts.h"

enum { MOST_ENTRIES_AHEAD = 1024, ENTRIES_PER_ACK = MOST_ENTRIES_AHEAD / 4 };

struct log_entry {
    struct cell cell;
    struct entry_facts {
        uint32_t number;
        uint16_t kind, bytes; /* of the value, which is the cell's data */
        struct fingerprint sent;
        char call[36];
    } facts;
};

_Static_assert(sizeof(struct log_entry) == CACHE_LINE, "an entry fills one cell");

struct log_ack {
    struct cell cell;
    struct log_counts counts;
};

static struct entry_facts *facts_of(struct logged_message *message) {
    return &((struct log_entry *)logged_cell(message))->facts;
}

/* ---- Divergence ---- */

/* From what the preloaded library has seen this process do. */
static void name_likely_cause(char *text, size_t room) {
    const char *pid_user = replica_is_preloaded() ? weft_preloaded.pid_user : NULL;
    int threads = replica_is_preloaded() ? weft_preloaded.threads : 0;
    if (!replica_is_preloaded()) {
        snprintf(text, room,
                 "a clock or a random seed, which agree only if the program keeps LD_PRELOAD and "
                 "WEFT_LOCAL_PATHS is not /");
        return;
    }
    *text = '\0';
    if (pid_user)
        text_append(text, room, "the process id, which %s has asked for; or else ",
                    *pid_user ? pid_user : "the program");
    if (threads) text_append(text, room, "the order of the program's %d threads; or else ", threads + 1);
    if (*setting_text(SETTING_LOCAL_PATHS)) text_append(text, room, "a file in WEFT_LOCAL_PATHS; or else ");
    text_append(text, room, "an address, uninitialised memory, a signal, or input from /proc or a socket");
}

noreturn void divergence_report(int rank, const char *format, ...) {
    char text[2 * KIB], detail[KIB / 2], cause[KIB / 2];
    name_likely_cause(cause, sizeof cause);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    snprintf(text, sizeof text,
             "the replicas of rank %d have diverged\n  %s\n"
             "  the likely cause is %s",
             rank, detail, cause);
    boot_abort_call(EXIT_FAILURE, current_call(), text);
}

static COLD void warn_of_other_data(void) {
    if (replicas.log.has_warned || !boot_is_first_to_say(digest_bytes(__func__, sizeof __func__))) return;
    replicas.log.has_warned = true;
    struct call call = replicas.last_sending.name ? replicas.last_sending : current_call();
    char place[SITE_ROOM], cause[KIB / 2];
    name_likely_cause(cause, sizeof cause);
    say("warning: the replicas of rank %d have diverged in the data that they send, in or shortly before "
        "%s%s\n"
        "  that is harmless for padding; otherwise the result may depend on which replicas die\n"
        "  the likely cause is %s",
        boot.rank, call.name, site_describe(SITE_THIS_PROCESS, (uintptr_t)site_in_program(call.site), place),
        cause);
}

static void compare(const struct entry_facts *leaders, const struct entry_facts *own, size_t room) {
    if (strncmp(leaders->call, own->call, sizeof own->call) != 0)
        divergence_report(boot.rank, "replica %d is here, but the one that it follows went on in %s",
                          replicas.own, leaders->call);
    if (leaders->sent.shape != own->sent.shape)
        divergence_report(boot.rank, "up to here they have sent messages that differ in number, size, tag or "
                                     "destination");
    if (leaders->kind != own->kind || leaders->bytes > room)
        divergence_report(boot.rank, "they are at different steps of this call");
    if (leaders->sent.data != own->sent.data) warn_of_other_data();
}

/* ---- Passing entries on ---- */

static bool try_entry(struct peer_process *sibling, const struct entry_facts *facts, const void *value) {
    struct slot slot;
    if (count_is_before(replicas.log.siblings[sibling->replica].used + MOST_ENTRIES_AHEAD, facts->number))
        return false;
    if (!endpoint_reserve_plain(&sibling->endpoint, facts->bytes, &slot)) return false;
    if (facts->bytes) memcpy(slot.data, value, facts->bytes);
    ((struct log_entry *)slot.cell)->facts = *facts;
    endpoint_commit(&sibling->endpoint, &slot, CELL_ENTRY);
    return true;
}

static void make_safe(const struct entry_facts *facts, const void *value) {
    for (int replica = replicas.own + 1; replica < replicas.count; replica++) {
        struct wait wait = {0};
        bool is_sent = false;
        for (; !peer_process_is_gone(boot.rank, replica); peer_processes_wait(&wait)) {
            struct peer_process *sibling = peer_process_of(boot.rank, replica);
            if (count_is_before(facts->number, replicas.log.siblings[replica].held)) break;
            is_sent = is_sent || try_entry(sibling, facts, value);
            if (is_sent && endpoint_has(&sibling->endpoint, CAPABILITY_OUTLIVES_SENDER)) break;
        }
    }
}

/* Each earlier replica on another node will wait until this one has the entry. This process may have left MPI
 * when their copies arrive, so it acknowledges the first copy to them all. */
static void owe_distant_acks(void) {
    for (int replica = 0; replica < replicas.own; replica++)
        if (!endpoint_has(&peer_process_of(boot.rank, replica)->endpoint, CAPABILITY_OUTLIVES_SENDER))
            replicas.log.owed_acks |= 1u << replica;
}

/* An entry that a dead leader had not passed on to all has had no effect, so one that arrives after this
 * replica has taken over is dropped. */
bool replica_log_take_cell(struct peer_process *sender, const struct cell *cell, const char *data,
                           int64_t bytes) {
    if (cell->label.kind == CELL_LOG_ACK) {
        replicas.log.siblings[sender->replica] = ((const struct log_ack *)cell)->counts;
        return true;
    }
    const struct entry_facts *facts = &((const struct log_entry *)cell)->facts;
    if (facts->bytes > bytes || facts->call[sizeof facts->call - 1]) return false;
    if (replicas.log.leads || facts->number != replicas.log.own.held) return true;
    struct logged_message *message = logged_create(facts->bytes);
    *facts_of(message) = *facts;
    if (facts->bytes) memcpy(logged_data(message), data, facts->bytes);
    logged_append(&replicas.log.unused, message);
    replicas.log.own.held++;
    owe_distant_acks();
    return true;
}

bool replica_log_send_acks(void) {
    uint32_t owed = replicas.log.owed_acks;
    for (int replica = 0; owed >> replica; replica++) {
        if (!(owed >> replica & 1)) continue;
        if (!peer_process_is_gone(boot.rank, replica)) {
            struct endpoint *endpoint = &peer_process_of(boot.rank, replica)->endpoint;
            struct slot slot;
            if (!endpoint_reserve_plain(endpoint, 0, &slot)) continue;
            ((struct log_ack *)slot.cell)->counts = replicas.log.own;
            endpoint_commit(endpoint, &slot, CELL_LOG_ACK);
        }
        replicas.log.owed_acks &= ~(1u << replica);
    }
    return replicas.log.owed_acks != owed;
}

/* ---- Using entries ---- */

bool replica_log_has_entry(void) { return replicas.log.unused.first; }

const void *replica_log_peek(enum entry_kind kind, size_t bytes) {
    struct logged_message *next = replicas.log.unused.first;
    if (next && (facts_of(next)->kind != kind || facts_of(next)->bytes != bytes))
        divergence_report(boot.rank, "replica %d is here, but the one that it follows went on in %s",
                          replicas.own, facts_of(next)->call);
    return next ? logged_data(next) : NULL;
}

bool replica_log_leads(void) {
    if (replicas.log.leads || replica_log_has_entry()) return replicas.log.leads;
    for (int replica = 0; replica < replicas.own; replica++)
        if (!peer_process_is_gone(boot.rank, replica)) return false;
    LOG(LOG_NET, "replica %d leads from log entry %u on", replicas.own, replicas.log.own.used);
    return replicas.log.leads = true;
}

bool replica_log_await_turn(void) {
    for (struct wait wait = {0}; !replica_log_has_entry() && !replica_log_leads();)
        peer_processes_wait(&wait);
    return replicas.log.leads;
}

size_t replica_log_agree(enum entry_kind kind, void *value, size_t bytes, size_t room) {
    ASSERT(replicas.log.leads ? replicas.log.own.held == replicas.log.own.used : replica_log_has_entry());
    struct entry_facts facts = {replicas.log.own.used, kind, (uint16_t)bytes, replicas.sent, ""};
    memcpy(facts.call, current_call().name, strnlen(current_call().name, sizeof facts.call - 1));
    if (replicas.log.leads) {
        replicas.log.own.held++;
    } else {
        struct logged_message *message = logged_take(&replicas.log.unused);
        compare(facts_of(message), &facts, room);
        facts = *facts_of(message);
        if (facts.bytes) memcpy(value, logged_data(message), facts.bytes);
        logged_free(message);
    }
    replicas.sent.data = 0;
    make_safe(&facts, value);
    if (++replicas.log.own.used % ENTRIES_PER_ACK == 0) replicas.log.owed_acks |= (1u << replicas.own) - 1;
    if (replicas.log.owed_acks) replica_log_send_acks();
    return facts.bytes;
}

void replica_log_finish(void) { logged_free_all(&replicas.log.unused); }
