/* What the files of src/diagnose offer each other. */
#pragma once

#include "base/sync/wait.h"
#include "base/text.h"
#include "coll/collective.h"
#include "diagnose/diagnose.h"

/* What the ranks share. Pages count only once they are touched. */
struct ledger {
    _Atomic uint32_t modes;
    _Atomic int32_t concluded; /* ranks */

    _Atomic int64_t trace_began; /* 0 until the file has been emptied */
    _Alignas(CACHE_LINE) char profile[];
};

static inline struct ledger *ledger(void) { return (struct ledger *)boot.node.control->ledger; }

/* ---- objects.c ---- */

/* The program's next object of a kind, but for the predefined ones, or NULL. `slot` starts as 0. */
void *handles_next(enum handle_kind kind, uint32_t *slot);

struct address_range {
    uintptr_t start, end;
};

/* The least range that holds all of the data. Returns false if there is none. */
bool buffer_span(const struct buffer *buffer, struct address_range *span);

/* ---- crash.c ---- */

/* Handles the fault signals that have no handler yet. */
void crash_start(void);

/* ---- deadlock/ ---- */

/* Appends "message from rank 0 with tag 5". */
void message_describe(const struct envelope *message, char *text, size_t room);

/* Without mpiexec, nodes can count on each other's presence only between MPI_Init and MPI_Finalize. */
static inline bool can_prove_deadlock(void) {
    return wait_outsiders == 0 &&
           (boot.map->shape.nodes == 1 || boot.starter == STARTER_MPIEXEC || diagnosis.main_thread);
}

/* These are hooks; see core/hooks.h. */
void stall_handle(struct wait *wait, int64_t nanoseconds);
void polling_note_failures(struct vci *vci);

/* A message that the buffering fallback had taken has been received. */
void deadlock_note_rescue(void);

/* ---- check_*.c ---- */

/* Ends the job with a report on this call. */
PRINTF_LIKE(2) noreturn void check_fail(struct call call, const char *format, ...);

/* "MPI_Isend at halo.c:40". The text lasts as long as the enclosing block. */
enum { CALL_TEXT_ROOM = 160 };
#define CALL_TEXT(call) call_describe(call, (char[CALL_TEXT_ROOM]){0})
const char *call_describe(struct call call, char text[CALL_TEXT_ROOM]);

/* The call that gave the program this object's handle, or else the present one. */
struct call origin_of(const struct object *object);
void origin_note(const struct object *object);
void check_handles(void);
void origins_free(void);

/* What all of a type's elements are, in a form that can be sent. */
static inline uint8_t element_code(const struct type *type) {
    return type->element ? type->element->number + 1 : 0;
}
static inline const char *element_label(uint8_t code) { return code ? basics[code - 1].name : "mixed types"; }

void check_messages_start(void);
void check_leftovers(void);
void check_receive_buffer(const struct buffer *data);
void check_new_request(struct request *request);

int check_collective(const struct collective *call, struct team *whole, const struct coll_form *form);

/* ---- profile.c, trace.c ---- */

void profile_start(void);
void profile_record(const char *name, int64_t nanoseconds, int64_t bytes);
void profile_hand_in(void);
void profile_print(void);

/* For the first process of every node, once all have handed in. */
int profile_gather(void);

int trace_start(void);
void trace_record(const char *name, int64_t began, int64_t ended, int64_t bytes);
void trace_flush(void);
void trace_close(bool is_last);
