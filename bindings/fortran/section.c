/* Array sections with gaps. The standard has MPI treat the elements as if they lay side by side. */
#include "shim.h"

/* Runs of adjoining bytes, in nested loops, the innermost first. Without loops there are no gaps. */
struct section {
    char *base;
    int64_t run, bytes;
    int depth;
    struct loop {
        int64_t count, stride;
    } loops[MOST_DIMENSIONS];
};

static void section_read(struct section *section, const struct descriptor *array) {
    section->base = array->base;
    section->run = section->bytes = (int64_t)array->element_bytes;
    section->depth = 0;
    for (int i = 0; i < array->rank; i++) {
        const struct dimension *dimension = &array->dimensions[i];
        int64_t count = dimension->last - dimension->first + 1;
        /* The array is empty, or is of assumed size and so has no gaps. */
        if (count <= 0 || section->bytes == 0) {
            section->depth = 0;
            return;
        }
        int64_t stride = dimension->stride * max64(array->span, (int64_t)array->element_bytes);
        section->bytes *= count;
        if (section->depth == 0 && stride == section->run)
            section->run *= count;
        else if (count > 1)
            section->loops[section->depth++] = (struct loop){count, stride};
    }
}

/* A scalar or a whole vector, as most buffers are. */
static inline bool is_plain(const struct descriptor *array) {
    return array->rank == 0 || (array->rank == 1 && array->dimensions[0].stride == 1 &&
                                array->span == (ptrdiff_t)array->element_bytes);
}

/* Each stride is a multiple of the size of what the array is part of, and so is their greatest common
 * divisor. */
const struct descriptor *descriptor_from_c(union descriptor_room *room, const struct c_descriptor *array) {
    struct descriptor *made = &room->descriptor;
    ptrdiff_t span = 0;
    for (int i = 0; i < array->rank; i++)
        for (ptrdiff_t other = labs(array->dimensions[i].stride), rest; other; span = other, other = rest)
            rest = span % other;
    *made = (struct descriptor){array->base, .element_bytes = array->element_bytes, .rank = array->rank,
                                .type = (signed char)array->type,
                                .span = span ? span : (ptrdiff_t)array->element_bytes};
    /* The two number their types alike, but for these. */
    enum { C_CHARACTER = 5, C_STRUCT = 6 };
    if (made->type == C_CHARACTER || made->type == C_STRUCT) made->type ^= C_CHARACTER ^ C_STRUCT;
    for (int i = 0; i < array->rank; i++) {
        ptrdiff_t stride = span ? array->dimensions[i].stride / span : 1;
        made->dimensions[i] = (struct dimension){stride, 1, array->dimensions[i].count};
        made->offset -= stride;
    }
    return made;
}

/* ---- By a copy ---- */

/* While a request is pending the program may change the elements that the operation leaves alone. So such a
 * copy is followed by a second, and only the bytes that differ from that go back. */
struct stage {
    struct section section;
    enum section_use use;
    int is_on_gpu;
    alignas(max_align_t) char copy[];
};

enum move { MOVE_IN, MOVE_OUT, MOVE_CHANGES_OUT };

static ALWAYS_INLINE void move_runs(enum move move, char *place, char *copy, struct loop loop, int64_t run,
                                    int64_t bytes) {
    for (int64_t i = 0; i < loop.count; i++, place += loop.stride, copy += run) {
        if (move != MOVE_CHANGES_OUT) {
            memcpy(move == MOVE_IN ? copy : place, move == MOVE_IN ? place : copy, (size_t)run);
            continue;
        }
        for (int64_t at = 0; at < run; at++)
            if (copy[at] != copy[bytes + at]) place[at] = copy[at];
    }
}

/* Returns the end of what it has moved in the copy. */
static char *move_loop(enum move move, const struct section *section, int level, char *place, char *copy) {
    struct loop loop = section->loops[level];
    if (level > 0) {
        for (int64_t i = 0; i < loop.count; i++)
            copy = move_loop(move, section, level - 1, place + i * loop.stride, copy);
        return copy;
    }
    switch (section->run) {
    case 4: move_runs(move, place, copy, loop, 4, section->bytes); break;
    case 8: move_runs(move, place, copy, loop, 8, section->bytes); break;
    default: move_runs(move, place, copy, loop, section->run, section->bytes); break;
    }
    return copy + loop.count * section->run;
}

static bool copy_on_gpu(const struct section *section, char *packed, bool unpacks) {
    return WEFT_Copy_on_gpu(section->base, section->run, section->depth, (const int64_t *)section->loops,
                            packed, unpacks) == MPI_SUCCESS;
}

/* For a section on a GPU, a third copy takes what is there now, and the changes are made to that. */
static void stage_move(struct stage *stage, enum move move) {
    const struct section *section = &stage->section;
    if (!stage->is_on_gpu) {
        move_loop(move, section, section->depth - 1, section->base, stage->copy);
    } else if (move != MOVE_CHANGES_OUT) {
        copy_on_gpu(section, stage->copy, move == MOVE_OUT);
    } else {
        char *present = stage->copy + 2 * section->bytes;
        if (!copy_on_gpu(section, present, false)) return;
        move_runs(move, present, stage->copy, (struct loop){1, 0}, section->bytes, section->bytes);
        copy_on_gpu(section, present, true);
    }
}

static void stage_hear(struct note *note, enum request_event event) {
    struct stage *stage = (struct stage *)note->data;
    const struct section *section = &stage->section;
    bool later = stage->use == SECTION_WRITTEN_LATER;
    if (event == REQUEST_WILL_START) {
        stage_move(stage, MOVE_IN);
        if (later) memcpy(stage->copy + section->bytes, stage->copy, (size_t)section->bytes);
    } else if (event == REQUEST_HAS_ENDED && stage->use != SECTION_READ) {
        stage_move(stage, later ? MOVE_CHANGES_OUT : MOVE_OUT);
    }
}

static void *section_copy(struct scratch *scratch, const struct section *section, enum section_use use) {
    if (use == SECTION_KEPT)
        scratch_fail(scratch, MPI_ERR_BUFFER,
                     "the buffer is an array section with gaps, but this call needs a contiguous array");
    int is_on_gpu = false;
    WEFT_Is_on_gpu(section->base, &is_on_gpu);
    size_t bytes = (size_t)section->bytes * (use == SECTION_WRITTEN_LATER ? 2 + is_on_gpu : 1);
    struct note *note = scratch_note(scratch, sizeof(struct stage) + bytes,
                                     &(struct note){.hear = stage_hear, .lasts = true});
    if (!note) return NULL;
    struct stage *stage = (struct stage *)note->data;
    *stage = (struct stage){*section, use, is_on_gpu};
    stage_hear(note, REQUEST_WILL_START);
    return stage->copy;
}

void *section_in(struct scratch *scratch, const struct descriptor *array, enum section_use use) {
    if (likely(is_plain(array))) return buffer_in(array->base);
    struct section section;
    section_read(&section, array);
    return section.depth == 0 ? section.base : section_copy(scratch, &section, use);
}

/* ---- By a datatype ---- */

static void type_hear(struct note *note, enum request_event event) {
    MPI_Datatype *type = (MPI_Datatype *)note->data;
    if (event == REQUEST_IS_GONE && *type != MPI_DATATYPE_NULL) PMPI_Type_free(type);
}

/* A place for a datatype that is freed after the call. */
static MPI_Datatype *type_place(struct scratch *scratch) {
    struct note *note = scratch_note(scratch, sizeof(MPI_Datatype), &(struct note){.hear = type_hear});
    return note ? memcpy(note->data, &(MPI_Datatype){MPI_DATATYPE_NULL}, sizeof(MPI_Datatype)) : NULL;
}

static MPI_Datatype type_repeated(struct scratch *scratch, MPI_Datatype type, int64_t count, int64_t stride) {
    MPI_Datatype *made = type_place(scratch);
    return made && scratch_passes(scratch, PMPI_Type_create_hvector_c(count, 1, stride, type, made))
               ? *made
               : MPI_DATATYPE_NULL;
}

/* The first `count` items of a section whose runs hold whole items. In the mixed radix of the loops, each
 * digit of the count is that many whole rounds of one loop. */
static MPI_Datatype type_of_items(struct scratch *scratch, const struct section *section, int64_t count,
                                  MPI_Datatype item, int64_t extent) {
    MPI_Datatype pieces[MOST_DIMENSIONS + 1], round = item;
    MPI_Count ones[MOST_DIMENSIONS + 1], places[MOST_DIMENSIONS + 1];
    int first = MOST_DIMENSIONS + 1; /* the pieces are found last first */
    for (int level = -1; count > 0; level++) {
        struct loop loop = level < 0 ? (struct loop){section->run / extent, extent} : section->loops[level];
        int64_t digit = level == section->depth - 1 ? count : count % loop.count;
        count = (count - digit) / loop.count;
        for (int i = first; i <= MOST_DIMENSIONS; i++) places[i] += digit * loop.stride;
        if (digit > 0) {
            pieces[--first] = type_repeated(scratch, round, digit, loop.stride);
            ones[first] = 1;
            places[first] = 0;
        }
        if (count > 0) round = type_repeated(scratch, round, loop.count, loop.stride);
    }
    MPI_Datatype *whole = type_place(scratch);
    if (!whole ||
        !scratch_passes(scratch, PMPI_Type_create_struct_c(MOST_DIMENSIONS + 1 - first, ones + first,
                                                           places + first, pieces + first, whole)))
        return MPI_DATATYPE_NULL;
    scratch_passes(scratch, PMPI_Type_commit(whole));
    return *whole;
}

/* For items that may lie across gaps. This takes time for each run, as a copy would. */
static MPI_Datatype type_across_gaps(struct scratch *scratch, const struct section *section,
                                     struct items items) {
    MPI_Datatype bytes = type_of_items(scratch, section, section->bytes, MPI_BYTE, 1),
                 *made = type_place(scratch);
    return made && scratch_passes(scratch, WEFT_Type_relocate(items.count, items.type, bytes, made))
               ? *made
               : MPI_DATATYPE_NULL;
}

static NOINLINE struct items items_of_section(struct scratch *scratch, const struct descriptor *array,
                                              enum section_use use, struct items items) {
    struct section shape, *section = &shape;
    section_read(section, array);
    if (section->depth == 0) return items;
    MPI_Count lb, extent, start, width, reach;
    if (!scratch_passes(scratch, PMPI_Type_get_extent_c(items.type, &lb, &extent)) ||
        !scratch_passes(scratch, PMPI_Type_get_true_extent_c(items.type, &start, &width)))
        return items;
    if (width == 0) return items;
    if (__builtin_mul_overflow(items.count - 1, extent, &reach) ||
        max64(reach, 0) > section->bytes - start - width || min64(reach, 0) < -start)
        scratch_fail(scratch, MPI_ERR_COUNT,
                     "the count and the datatype describe more data than the array section holds");
    else if (max64(reach, 0) + start + width <= section->run)
        return items;
    else if (extent > 0 && section->run % extent == 0 && start + width <= extent)
        items = (struct items){section->base, 1,
                               type_of_items(scratch, section, items.count, items.type, extent)};
    else if (use == SECTION_KEPT)
        items = (struct items){section->base, 1, type_across_gaps(scratch, section, items)};
    else
        items.base = section_copy(scratch, section, use);
    return items;
}

struct items section_items(struct scratch *scratch, const struct descriptor *array, enum section_use use,
                           MPI_Count count, int type) {
    MPI_Datatype datatype = handle_f2c_type(type);
    if (likely(is_plain(array)) || count <= 0 || datatype == MPI_DATATYPE_NULL)
        return (struct items){buffer_in(array->base), count, datatype};
    return items_of_section(scratch, array, use, (struct items){array->base, count, datatype});
}

int section_partitions(int error, struct items items, int type, MPI_Request *request) {
    if (error || items.type == handle_f2c_type(type)) return error;
    if ((error = WEFT_Partitions_relocate(*request, items.type))) PMPI_Request_free(request);
    return error;
}
