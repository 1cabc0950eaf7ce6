/* --check: where each handle was made, and which are left at the end. */
#include "base/site.h"
#include "diagnose/parts.h"

enum { MOST_LEAKS_SHOWN = 16 };

/* By the handle's slot. */
static struct origin {
    struct call call;
    uint32_t handle;
} *origins;
static uint32_t origin_room;

const char *call_describe(struct call call, char text[CALL_TEXT_ROOM]) {
    char place[SITE_ROOM];
    snprintf(text, CALL_TEXT_ROOM, "%s%s", call.name,
             site_describe(SITE_THIS_PROCESS, (uintptr_t)call.site, place));
    return text;
}

void check_fail(struct call call, const char *format, ...) {
    char text[JOB_REPORT_ROOM] = "check failed: ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    boot_abort_call(EXIT_FAILURE, call, text);
}

/* Without memory, reports only lack a place. */
void origin_note(const struct object *object) {
    uint32_t slot = handle_slot_number(object->handle), room = handle_table.capacity;
    if (slot >= origin_room) {
        struct origin *larger = reallocarray(origins, room, sizeof *larger);
        if (!larger) return;
        memset(larger + origin_room, 0, (room - origin_room) * sizeof *larger);
        origins = larger;
        origin_room = room;
    }
    origins[slot] = (struct origin){current_call, object->handle};
}

static const struct call *origin_find(const struct object *object) {
    uint32_t slot = handle_slot_number(object->handle);
    return slot < origin_room && origins[slot].handle == object->handle ? &origins[slot].call : NULL;
}

struct call origin_of(const struct object *object) {
    const struct call *call = origin_find(object);
    return call ? *call : current_call;
}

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
        check_fail(current_call, "a message was never received\n  %s matched it; call MPI_Mrecv",
                   CALL_TEXT(origin));
    const struct request *request = (const struct request *)object;
    if (object->class->kind != HANDLE_REQUEST || request->phase == REQUEST_INACTIVE) return;
    check_fail(current_call, "a request was never completed\n  it came from %s; call MPI_Wait or MPI_Request_free",
               CALL_TEXT(origin));
}

struct leak {
    struct call origin;
    const char *noun;
    int count;
};

/* Only an address's place within its page is the same on all ranks. */
static void warn_of_leak(const struct leak *leak) {
    if (!boot_is_first_to_say(text_hash(leak->origin.name) + (uintptr_t)leak->origin.site % (4 * KIB))) return;
    say("warning: rank %d never freed %d %s%s from %s", boot.rank, leak->count, leak->noun,
        leak->count > 1 ? "s" : "", CALL_TEXT(leak->origin));
}

void check_handles(void) {
    struct leak leaks[MOST_LEAKS_SHOWN] = {0}, *end = leaks + LENGTH(leaks);
    for (uint32_t slot = HANDLE_PREDEFINED_SLOTS; slot < origin_room; slot++) {
        const struct origin *origin = &origins[slot];
        enum handle_kind kind = origin->handle ? handle_table.slots[slot].key >> 32 : 0;
        const struct object *object = kind ? handle_find(kind, origin->handle) : NULL;
        if (!object) continue;
        check_finished(object, origin->call);
        struct leak *leak = leaks;
        while (leak < end && leak->count && leak->origin.site != origin->call.site) leak++;
        if (leak < end && leak_noun(kind)) *leak = (struct leak){origin->call, leak_noun(kind), leak->count + 1};
    }
    for (const struct leak *leak = leaks; leak < end && leak->count; leak++) warn_of_leak(leak);
}
