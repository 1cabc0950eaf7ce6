/* Types for Fortran's array sections, whose elements count as if they lay side by side. */
#include "type/calls.h"
#include "type/derive.h"

enum { BATCH = 64 };

/* Adds the places of some of a section's packed bytes. */
static void add_places(struct sequence *sequence, struct type *section, struct run bytes) {
    struct run places[BATCH];
    for (int64_t end = bytes.offset + bytes.bytes, at = bytes.offset; at < end;)
        for (int count = buffer_runs(HOST_BUFFER(NULL, 1, section), at, end - at, places, BATCH), i = 0;
             i < count; at += places[i++].bytes)
            sequence_add_run(sequence, places[i].offset, places[i].bytes);
}

/* A type's layout and its signature are independent, so an element may even lie across a gap. */
int type_relocate(int64_t count, struct type *old, struct type *section, struct type **result) {
    struct tally tally = {0};
    tally_add(&tally, old, count, span_repeat(&tally, (struct span){0, 0}, count, old->extent));
    TRY(tally_finish(&tally));
    if (tally.true_lb < 0 || tally.true_ub > section->size)
        return fail(MPI_ERR_COUNT, "the count and the datatype describe data outside the array section");
    struct sequence sequence = {0};
    struct run runs[BATCH];
    for (int64_t at = 0; at < tally.size && !sequence.failed;)
        for (int found = buffer_runs(HOST_BUFFER(NULL, count, old), at, tally.size - at, runs, BATCH), i = 0;
             i < found; at += runs[i++].bytes)
            add_places(&sequence, section, runs[i]);
    struct layout layout = sequence_finish(&sequence);
    tally.true_lb = layout.node ? section->true_lb : layout.offset;
    tally.true_ub = tally.true_lb + (layout.node ? section->true_extent : tally.size);
    tally_mark(&tally, tally.true_lb, tally.true_ub - tally.true_lb);
    struct derivation derivation = {MPI_COMBINER_CONTIGUOUS, true, .numbers = 1, .old = old};
    TRY(type_derive(&derivation, &tally, layout, result));
    (*result)->contents.numbers[0] = count;
    (*result)->contents.is_relocated = (*result)->committed = true;
    return MPI_SUCCESS;
}
