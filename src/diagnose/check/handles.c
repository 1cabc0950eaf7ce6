/* --check: where each handle was made, and which are left at the end. */
#include "diagnose/check/check.h"

enum { MOST_LEAKS_SHOWN = 16 };

/* By the handle's slot. */
static struct origin {
    struct call call;
    uint32_t handle;
} * origins;
static uint32_t origin_room;

/* The progress thread, which has no site, may match the message of a blocking receive. */
static struct call latest_receive;

/* Without memory, reports only lack a place. */
void origin_note(const struct object *object) {
    uint32_t slot = handle_slot_number(object->handle), room = 2 * handle_slot_limit();
    if (slot >= origin_room) {
        struct origin *larger = reallocarray(origins, room, sizeof *larger);
        if (!larger) return;
        memset(larger + origin_room, 0, (room - origin_room) * sizeof *larger);
        origins = larger;
        origin_room = room;
    }
    origins[slot] = (struct origin){current_call(), object->handle};
}

static const struct call *origin_find(const struct object *object) {
    uint32_t slot = handle_slot_number(object->handle);
    return slot < origin_room && origins[slot].handle == object->handle ? &origins[slot].call : NULL;
}

struct call origin_of(const struct object *object) {
    const struct call *call = origin_find(object);
    return call ? *call : current_call().site || !latest_receive.name ? current_call() : latest_receive;
}

void origin_note_receive(void) { latest_receive = current_call(); }

void origins_free(void) {
    free(origins);
    origins = NULL;
    origin_room = 0;
}

/* NULL for the kinds that may outlive MPI, or that have no call to free them. */
static const char *leak_noun(enum handle_kind kind) {
    switch (kind) {
    case HANDLE_COMM: return "communicator";
    case HANDLE_TYPE: return "datatype";
    case HANDLE_GROUP: return "group";
    case HANDLE_OP: return "operation";
    case HANDLE_REQUEST: return "persistent request";
    case HANDLE_WIN: return "window";
    case HANDLE_FILE: return "file handle";
    default: return NULL;
    }
}

static void check_finished(const struct object *object, struct call origin) {
    if (object->class->kind == HANDLE_MESSAGE)
        check_fail(CHECK_LEFTOVERS, current_call(),
                   "a message was never received\n  %s matched it; call MPI_Mrecv", CALL_TEXT(origin));
    const struct request *request = (const struct request *)object;
    if (object->class->kind != HANDLE_REQUEST || request->phase == REQUEST_INACTIVE) return;
    check_fail(CHECK_LEFTOVERS, current_call(),
               "a request was never completed\n  it came from %s; call MPI_Wait or MPI_Request_free",
               CALL_TEXT(origin));
}

struct leak {
    struct call origin;
    const char *noun;
    int count;
};

/* The compiler may have made several calls of one line. */
static void warn_of_leaks(const struct leak *leaks, int count) {
    char texts[MOST_LEAKS_SHOWN][CALL_TEXT_ROOM];
    for (int i = 0; i < count; i++) call_describe(leaks[i].origin, texts[i]);
    for (int i = 0; i < count; i++) {
        int total = 0;
        for (int j = i; j < count; j++) total += strcmp(texts[i], texts[j]) == 0 ? leaks[j].count : 0;
        if (boot_is_first_to_say(text_hash(texts[i])))
            say("warning: rank %d never freed %d %s%s from %s", boot.rank, total, leaks[i].noun,
                total > 1 ? "s" : "", texts[i]);
    }
}

void check_handles(void) {
    struct leak leaks[MOST_LEAKS_SHOWN] = {0};
    int count = 0;
    for (uint32_t slot = HANDLE_PREDEFINED_SLOTS; slot < origin_room; slot++) {
        const struct origin *origin = &origins[slot];
        enum handle_kind kind = origin->handle ? handle_slot(slot)->key >> 32 : 0;
        const struct object *object = kind ? handle_find(kind, origin->handle) : NULL;
        if (!object) continue;
        check_finished(object, origin->call);
        int i = 0;
        while (i < count && leaks[i].origin.site != origin->call.site) i++;
        if (i == MOST_LEAKS_SHOWN || !leak_noun(kind)) continue;
        leaks[i] = (struct leak){origin->call, leak_noun(kind), leaks[i].count + 1};
        count += i == count;
    }
    if (check_is_on(CHECK_LEAKS)) warn_of_leaks(leaks, count);
}
