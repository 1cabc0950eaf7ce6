/* Files that replicas use without the server, because the kernel itself must have them: programs, libraries,
 * and large files that are mapped. The log cannot show a replica their earlier state, so they are kept from
 * changing instead. These are shared by all ranks. */
#include "launcher/replica/server.h"

/* A program or library that some replicas of a rank have yet to open, or to finish with. */
struct pin {
    struct list link;
    const struct rank_files *files;
    uint64_t path, identity;
    replica_set unopened, unfinished;
    replica_set waiters;   /* of the same rank, that would change the file */
    int64_t awaited_since; /* by the first of those */
};

#define PIN_PATIENCE (2 * SECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list pins = LIST_EMPTY(pins);
static struct table mapped; /* by identity, for the rest of the job */

void pin_mapped(const struct stat *about) {
    pthread_mutex_lock(&lock);
    if (!table_add(&mapped, identity_of(about), &mapped)) allocated(NULL);
    pthread_mutex_unlock(&lock);
}

void pin_program(const struct file_call *call, const struct stat *about) {
    struct pin *pin = allocated(malloc(sizeof *pin));
    replica_set all = call->files->running;
    *pin = (struct pin){.files = call->files, path_key(call->names[0]), identity_of(about), all, all};
    pthread_mutex_lock(&lock);
    list_append(&pins, &pin->link);
    pthread_mutex_unlock(&lock);
}

static void drop_if_done(struct pin *pin) {
    if (!((pin->unopened | pin->unfinished) & pin->files->running)) list_remove(&pin->link), free(pin);
}

void pin_release(const struct file_call *call) {
    bool has_finished = call->request.values[0];
    pthread_mutex_lock(&lock);
    for (struct list *link = pins.next; link != &pins; link = link->next) {
        struct pin *pin = CONTAINER_OF(link, struct pin, link);
        replica_set *set = has_finished ? &pin->unfinished : &pin->unopened;
        if (pin->files != call->files || pin->path != path_key(call->names[0]) || !(*set & caller_of(call)))
            continue;
        *set &= ~caller_of(call);
        drop_if_done(pin);
        break;
    }
    pthread_mutex_unlock(&lock);
}

/* A program that runs cannot be written, but may be removed. That is an error for the caller only if it is
 * still running the program itself. */
static bool is_in_the_way(const struct pin *pin, const struct file_call *call, bool changes_contents) {
    bool is_behind = changes_contents && pin->files == call->files && !(pin->unfinished & caller_of(call));
    return (pin->unopened | (is_behind ? pin->unfinished : 0)) & pin->files->running;
}

static bool is_overdue(const struct pin *pin) {
    return pin->waiters && clock_now() - pin->awaited_since > PIN_PATIENCE;
}

/* Replicas that keep waiting for each other have each run a file of their own, as with a process id in its
 * name. Neither will ever open the other's. */
static void await_pin(struct pin *pin, const struct file_call *call) {
    if (!pin->waiters) pin->awaited_since = clock_now();
    pin->waiters |= caller_of(call);
    for (struct list *link = pins.next; is_overdue(pin) && link != &pins; link = link->next) {
        struct pin *other = CONTAINER_OF(link, struct pin, link);
        replica_set stuck = other->waiters & pin->unopened & ~caller_of(call);
        if (other->files != pin->files || !stuck || !(other->unopened & caller_of(call)) ||
            !is_overdue(other))
            continue;
        pin->unopened &= ~stuck, pin->unfinished &= ~stuck;
        other->unopened &= ~caller_of(call), other->unfinished &= ~caller_of(call);
    }
}

bool pin_prevents(struct file_call *call, const struct stat *about, bool changes_contents) {
    uint64_t identity = identity_of(about);
    pthread_mutex_lock(&lock);
    bool is_mapped = changes_contents && table_find(&mapped, identity), is_awaited = false;
    for (struct list *link = pins.next, *next; link != &pins; link = next) {
        struct pin *pin = CONTAINER_OF(link, struct pin, link);
        next = link->next;
        if (pin->identity == identity && is_in_the_way(pin, call, changes_contents)) {
            is_awaited = true;
            if (pin->files == call->files) await_pin(pin, call);
        }
        drop_if_done(pin);
    }
    pthread_mutex_unlock(&lock);
    if (is_awaited) call->reply.verdict = VERDICT_LATER;
    if (is_mapped)
        call_refuse(call, text_format("cannot %s %s: the job has mapped that file, and a replica that lags "
                                      "would see the change too early",
                                      call->request.op == FILE_OPEN ? "open for writing" : "truncate",
                                      call->names[0]));
    return is_mapped || is_awaited;
}
