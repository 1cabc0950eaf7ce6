/* The memory that a call's conversions need, and its life. */
#include "shim.h"

void scratch_fail(struct scratch *scratch, int error, const char *explanation) {
    if (scratch->error) return;
    scratch->error = error;
    scratch->explanation = explanation;
}

bool scratch_passes(struct scratch *scratch, int error) {
    scratch_fail(scratch, error, NULL);
    return !scratch->error;
}

struct note *scratch_note(struct scratch *scratch, size_t bytes, const struct note *contents) {
    struct note *note = scratch->error ? NULL : malloc(sizeof *note + bytes);
    if (!note) {
        scratch_fail(scratch, MPI_ERR_NO_MEM, "there is no memory to convert the Fortran arguments");
        return NULL;
    }
    *note = *contents;
    note->next = scratch->notes;
    return scratch->notes = note;
}

int scratch_refuse(const struct scratch *scratch, const char *title, uint32_t subject) {
    return scratch->explanation ? WEFT_Raise(title, (int)subject, scratch->error, scratch->explanation)
                                : scratch->error;
}

static void notes_tell(void *first, int event) {
    for (struct note *note = first, *next; note; note = next) {
        next = note->next;
        if (note->hear) note->hear(note, event);
        if (event == REQUEST_IS_GONE) free(note);
    }
}

void scratch_close(struct scratch *scratch) {
    notes_tell(scratch->notes, REQUEST_HAS_ENDED);
    notes_tell(scratch->notes, REQUEST_IS_GONE);
}

int scratch_hand_over(struct scratch *scratch, int error, MPI_Request request) {
    struct note *lasting = NULL;
    for (struct note **link = &scratch->notes, *note; !error && (note = *link);) {
        if (!note->lasts) {
            link = &note->next;
            continue;
        }
        *link = note->next;
        note->next = lasting;
        lasting = note;
    }
    scratch_close(scratch);
    /* If this fails the operation still uses the notes, so they must not be freed. */
    return lasting ? WEFT_Request_observe(request, notes_tell, lasting) : error;
}
