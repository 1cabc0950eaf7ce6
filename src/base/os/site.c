#include "base/os/site.h"

#include <dlfcn.h>
#include <unistd.h>
#include <unwind.h>

#include "base/text.h"

enum { REMEMBERED_SITES = 32, MOST_CALLERS = 6, MOST_LISTED_FRAMES = 16 };

/* A line of the Fortran or Java bindings would tell the program's author nothing. */
static bool is_in_bindings(const void *address) {
    Dl_info about;
    return dladdr(address, &about) && code_owner_of(about.dli_fname) == CODE_WEFT;
}

struct walk {
    uintptr_t start; /* 0 once it has been passed */
    struct stack *stack;
};

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *frame, void *state) {
    struct walk *walk = state;
    struct stack *stack = walk->stack;
    uintptr_t address = _Unwind_GetIP(frame);
    if (address == walk->start) walk->start = 0;
    if (address && !walk->start && (stack->depth > 0 || !is_in_bindings((const void *)address)))
        stack->frames[stack->depth++] = address;
    return stack->depth < STACK_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Correct programs stall too, and backtrace() would load a library into them. The unwinder is linked in. */
void site_stack(const void *return_address, struct stack *stack) {
    *stack = (struct stack){0, {(uintptr_t)return_address}};
    if (!return_address) return;
    _Unwind_Backtrace(take_frame, &(struct walk){(uintptr_t)return_address, stack});
    if (stack->depth == 0) stack->depth = 1;
}

const void *site_in_program(const void *return_address) {
    struct stack stack;
    if (!is_in_bindings(return_address)) return return_address;
    site_stack(return_address, &stack);
    return (const void *)stack.frames[0];
}

/* Leaves out what has started the program or the thread. */
static int name_frames(pid_t process, const struct stack *stack, const struct frame_name **names) {
    int count = stack_name(process == SITE_THIS_PROCESS ? getpid() : process, stack, names);
    for (int i = 0; i < count; i++)
        if (strcmp((*names)[i].function, "main") == 0) count = i + 1;
    while (count > 1 && (*names)[count - 1].owner == CODE_SYSTEM) count--;
    return count;
}

static void write_frame(const struct frame_name *name, char *text, size_t room) {
    bool is_entry_point = name->owner == CODE_WEFT && text_starts_with(name->function, "PMPI");
    if (name->owner == CODE_WEFT) {
        text_append(text, room, "%s",
                    is_entry_point                            ? name->function + 1
                    : text_starts_with(name->function, "MPI") ? name->function
                                                              : "Weft");
        return;
    }
    text_append(text, room, "%s", *name->function ? name->function : name->module);
    if (*name->place)
        text_append(text, room, " at %s", name->place);
    else if (*name->function)
        text_append(text, room, " (%s)", name->module);
}

static void look_up(pid_t process, const struct stack *stack, char place[SITE_ROOM],
                    char callers[CALLERS_ROOM]) {
    const struct frame_name *names;
    int count = name_frames(process, stack, &names), shown = 0;
    *place = *callers = '\0';
    if (count == 0 || names->index != 0 || names->owner == CODE_WEFT) return;
    if (*names->place) snprintf(place, SITE_ROOM, " at %s", names->place);
    /* Without a line, the function that has made the call is news too. */
    for (const struct frame_name *name = names + (*place != '\0'); name < names + count; name++) {
        if (name->owner != CODE_PROGRAM || !*name->function) continue;
        text_append(callers, CALLERS_ROOM,
                    shown == 0             ? "called from "
                    : shown < MOST_CALLERS ? ", "
                                           : ", ...");
        if (shown++ == MOST_CALLERS) break;
        write_frame(name, callers, CALLERS_ROOM);
    }
}

void site_describe_stack(pid_t process, const struct stack *stack, char place[SITE_ROOM],
                         char callers[CALLERS_ROOM]) {
    static struct {
        uint64_t key;
        char place[SITE_ROOM], callers[CALLERS_ROOM];
    } known[REMEMBERED_SITES];
    static unsigned lookups;
    uint64_t key = stack_key(process == SITE_THIS_PROCESS ? getpid() : process, stack);
    size_t i = 0;
    while (i < LENGTH(known) && known[i].key != key) i++;
    if (i == LENGTH(known)) {
        i = lookups++ % LENGTH(known);
        known[i].key = key;
        look_up(process, stack, known[i].place, known[i].callers);
    }
    memcpy(place, known[i].place, SITE_ROOM);
    memcpy(callers, known[i].callers, CALLERS_ROOM);
}

const char *site_describe(pid_t process, uintptr_t return_address, char text[SITE_ROOM]) {
    site_describe_stack(process, &(struct stack){return_address != 0, {return_address}}, text,
                        (char[CALLERS_ROOM]){0});
    return text;
}

bool site_list_frames(pid_t process, const struct stack *stack, const char *separator, char *text,
                      size_t room) {
    const struct frame_name *names;
    int count = name_frames(process, stack, &names), shown = 0;
    bool has_lines = false;
    for (int i = 0; i < count && shown <= MOST_LISTED_FRAMES; i++) {
        if (names[i].owner != CODE_PROGRAM && i + 1 < count && names[i + 1].owner != CODE_PROGRAM) continue;
        text_append(text, room, "%s%s", separator, shown < MOST_LISTED_FRAMES ? "in " : "...");
        if (shown++ < MOST_LISTED_FRAMES) write_frame(&names[i], text, room);
        has_lines |= names[i].owner == CODE_PROGRAM && *names[i].place;
    }
    return has_lines;
}
