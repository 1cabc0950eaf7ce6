/* The places from which the program calls MPI. */
#include <unistd.h>

#include "base/table.h"
#include "diagnose/parts.h"

struct site **sites;
int site_count;

static struct table by_call;
static struct site *latest[512];

/* A call may have come through a language's bindings. Unwinding takes microseconds, but the bindings' frames
 * have fixed sizes, so the program's return address is at the same depth next time. */
struct known_call {
    struct site site;
    int depth; /* in words; 0 until it is known, and negative if it cannot be */
};

enum { DEEPEST_BINDING = 1024 };

static uint64_t key_of(struct call call) {
    return ((uintptr_t)call.site ^ (uintptr_t)call.name << 32) | 1ul << 63;
}

static struct known_call *find(struct call call) {
    struct known_call *found = table_find(&by_call, key_of(call));
    return found && found->site.name == call.name ? found : NULL;
}

/* A record that only leads to others has no index. */
static struct known_call *add(struct call call, bool is_in_program) {
    struct known_call *made = calloc(1, sizeof *made);
    struct site **more = array_extend(sites, (size_t)site_count, sizeof *sites);
    if (more) sites = more;
    if (!made || !more || !table_add(&by_call, key_of(call), made)) {
        free(made);
        return NULL;
    }
    made->site = (struct site){call.name, call.site, .index = is_in_program ? site_count : -1};
    if (is_in_program) sites[site_count++] = &made->site;
    return made;
}

static struct site *find_or_add(struct call call) {
    if (site_count >= MOST_SITES && !find(call)) call.site = NULL;
    struct known_call *found = find(call);
    return (found ? found : (found = add(call, true))) ? &found->site : NULL;
}

__attribute__((no_sanitize("address", "thread"))) static NOINLINE struct site *look_up(void) {
    const void *const *words = __builtin_frame_address(0);
    struct call *call = &MAIN_LOCK->call;
    struct known_call *first = find(*call);
    if (likely(first && first->site.index >= 0)) return &first->site;
    struct known_call *known =
        first && first->depth > 0 ? find((struct call){call->name, words[first->depth]}) : NULL;
    const void *outer = known && known->site.index >= 0 ? known->site.address : site_in_program(call->site);
    if (outer == call->site) return first ? find_or_add((struct call){call->name, NULL}) : find_or_add(*call);
    if (!first) first = add(*call, false);
    if (first && first->depth == 0) {
        /* The address is on the stack, since unwinding has found it. */
        int depth = 1;
        while (depth < DEEPEST_BINDING && words[depth] != outer) depth++;
        first->depth = depth < DEEPEST_BINDING ? depth : -1;
    }
    call->site = outer;
    return find_or_add(*call);
}

struct site *site_of_call(void) {
    const struct call *call = &MAIN_LOCK->call;
    struct site **cached = &latest[(uintptr_t)call->site / 4 % LENGTH(latest)];
    if (likely(*cached && (*cached)->address == call->site && (*cached)->name == call->name)) return *cached;
    return *cached = look_up();
}

static void name_batch(struct site **batch, struct stack *addresses) {
    const struct frame_name *names;
    /* The innermost function at an address comes first, and so is written last. */
    for (int i = stack_name(getpid(), addresses, &names) - 1; i >= 0; i--) {
        const struct frame_name *name = &names[i];
        if (name->owner == CODE_WEFT || (!*name->place && !*name->function)) continue;
        snprintf(batch[name->index]->place, SITE_ROOM, *name->place ? " at %s" : " in %s",
                 *name->place ? name->place : name->function);
    }
    addresses->depth = 0;
}

void sites_name(void) {
    struct site *batch[STACK_DEPTH];
    struct stack addresses = {0};
    for (int i = 0; i < site_count; i++) {
        if (sites[i]->is_named || !sites[i]->address) continue;
        sites[i]->is_named = true;
        batch[addresses.depth] = sites[i];
        addresses.frames[addresses.depth++] = (uintptr_t)sites[i]->address;
        if (addresses.depth == STACK_DEPTH) name_batch(batch, &addresses);
    }
    name_batch(batch, &addresses);
}

void sites_free(void) {
    void *site;
    for (uint32_t i = 0; (site = table_next(&by_call, &i));) free(site);
    table_clear(&by_call);
    memset(latest, 0, sizeof latest);
    free(sites);
    sites = NULL;
    site_count = 0;
}
