/* The buffers of one call: hands them to the checks that need only a buffer, and finds overlaps among them.
 */
#include <inttypes.h>

#include "diagnose/check/check.h"

bool runs_next(struct run_reader *reader, struct byte_span *range) {
    if (reader->next == reader->count) {
        if (reader->done >= reader->bytes) return false;
        reader->count = buffer_runs(reader->buffer, reader->done, reader->bytes - reader->done, reader->runs,
                                    LENGTH(reader->runs));
        reader->next = 0;
        if (reader->count == 0) return false;
    }
    struct run run = reader->runs[reader->next++];
    reader->done += run.bytes;
    range->start = (uintptr_t)address_add(reader->buffer->base, run.offset);
    range->end = range->start + (uintptr_t)run.bytes;
    return true;
}

uint64_t buffer_checksum(const struct buffer *data) {
    enum { LANES = 4 };
    uint64_t words[512], sums[LANES] = {0};
    for (int64_t done = 0, total = buffer_bytes(data); done < total; done += sizeof words) {
        int64_t bytes = min64(total - done, sizeof words), padded = round_up(bytes, sizeof sums);
        memset((char *)words + bytes, 0, padded - bytes);
        buffer_pack(data, done, bytes, words);
        for (const uint64_t *word = words; word < words + padded / sizeof *words; word += LANES)
            for (int i = 0; i < LANES; i++)
                sums[i] = ((sums[i] << 29 | sums[i] >> 35) ^ word[i]) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return sums[0] + 3 * sums[1] + 5 * sums[2] + 7 * sums[3];
}

/* ---- Overlaps ---- */

enum { MOST_RUNS = 16 * KIB, MOST_RUNS_OF_BUFFER = 4 * KIB };

struct used_run {
    struct byte_span range;
    const char *name;
    int block; /* or -1 */
    bool is_written;
};

struct footprint {
    struct used_run *runs;
    size_t count;
};

/* The base of a Java array is no address. What does not fit goes unchecked. */
static void footprint_add(struct footprint *footprint, const struct buffer *data, struct used_run run) {
    size_t most = (size_t)min64((int64_t)footprint->count + MOST_RUNS_OF_BUFFER, MOST_RUNS);
    if (data->type->memory_kind) return;
    for (struct run_reader runs = {.buffer = data, .bytes = buffer_bytes(data)};
         footprint->count < most && runs_next(&runs, &run.range);) {
        struct used_run *more = array_extend(footprint->runs, footprint->count, sizeof *more);
        if (!more) return;
        footprint->runs = more;
        more[footprint->count++] = run;
    }
}

static int earlier_first(const void *one, const void *other) {
    uintptr_t first = ((const struct used_run *)one)->range.start,
              second = ((const struct used_run *)other)->range.start;
    return (first > second) - (first < second);
}

/* Finds a written run that overlaps a read one or, if `among_written`, another written one. Frees the rest.
 */
static bool footprint_find_overlap(struct footprint *footprint, bool among_written, struct used_run pair[2]) {
    struct used_run furthest[2] = {0}; /* of those so far: the read one, and the written one */
    bool is_found = false;
    if (footprint->count > 1)
        qsort(footprint->runs, footprint->count, sizeof *footprint->runs, earlier_first);
    for (size_t i = 0; i < footprint->count && !is_found; i++) {
        struct used_run run = pair[1] = footprint->runs[i];
        pair[0] = furthest[!run.is_written];
        if (among_written && run.is_written && furthest[true].range.end > run.range.start)
            pair[0] = furthest[true];
        is_found = pair[0].range.end > run.range.start;
        if (run.range.end > furthest[run.is_written].range.end) furthest[run.is_written] = run;
    }
    free(footprint->runs);
    return is_found;
}

bool buffers_overlap(const struct buffer *one, const struct buffer *other) {
    struct byte_span first, second;
    struct footprint footprint = {0};
    if (!buffer_span(one, &first) || !buffer_span(other, &second) || first.end <= second.start ||
        second.end <= first.start)
        return false;
    footprint_add(&footprint, one, (struct used_run){.is_written = true});
    footprint_add(&footprint, other, (struct used_run){.is_written = false});
    return footprint_find_overlap(&footprint, false, (struct used_run[2]){0});
}

static void report_overlap(struct footprint *footprint) {
    struct used_run pair[2];
    char names[2][64] = {"", ""};
    if (!footprint_find_overlap(footprint, true, pair)) return;
    for (int i = 0; i < 2; i++) {
        if (pair[i].block >= 0) text_append(names[i], sizeof *names, "block %d of ", pair[i].block);
        text_append(names[i], sizeof *names, "%s", pair[i].name);
    }
    if (strcmp(names[0], names[1]) == 0)
        check_fail(CHECK_OVERLAP, current_call(),
                   "a datatype overlaps itself\n  the call would write twice to some bytes of %s", names[0]);
    else
        check_fail(CHECK_OVERLAP, current_call(), "the buffers of one call overlap\n  %s overlaps %s",
                   names[0], names[1]);
}

static bool looks_for_overlap(void) {
    static struct sampler sampler;
    return diagnosis.checks && check_is_on(CHECK_OVERLAP) && is_sampled(&sampler);
}

/* ---- Calls ---- */

static void check_target_type(const struct call_facts *facts) {
    struct footprint footprint = {0};
    struct buffer there;
    /* Any address will do, since nothing is read. */
    struct call_buffer given = {"", &footprint, facts->target_count, facts->target_type, USE_WRITE};
    if (facts->dest == MPI_PROC_NULL || !call_buffer_resolve(&given, &there) || there.type->is_contiguous)
        return;
    footprint_add(&footprint, &there,
                  (struct used_run){.name = "the target", .block = -1, .is_written = true});
    report_overlap(&footprint);
}

void check_call_buffers(const struct call_facts *facts) {
    struct footprint footprint = {0};
    bool finds_overlap = facts->buffer_count > 0 && looks_for_overlap();
    for (const struct call_buffer *given = facts->buffers; given < facts->buffers + facts->buffer_count;
         given++) {
        struct buffer data;
        if (!call_buffer_resolve(given, &data)) continue;
        if (diagnosis.has_declarations) check_declaration(given->name, given->base, &data, given->use);
        if (diagnosis.has_sanitizer && given->use <= USE_WRITE)
            sanitizer_check(&data, buffer_bytes(&data), given->use == USE_WRITE);
        if (finds_overlap && given->use != USE_ROOM && (given->use != USE_READ || facts->buffer_count > 1))
            footprint_add(
                &footprint, &data,
                (struct used_run){.name = given->name, .block = -1, .is_written = given->use != USE_READ});
    }
    report_overlap(&footprint);
    if (finds_overlap && (facts->action == ACTION_PUT ||
                          (facts->action == ACTION_ACCUMULATE && facts->op != op_no_op->object.handle)))
        check_target_type(facts);
}

/* The last block comes first, since it tells how large a buffer must be. */
static void check_side(const struct collective_side *side, bool is_written, struct footprint *footprint) {
    for (int i = side->count - 1; i >= 0; i--) {
        struct buffer data = side_buffer(side, i);
        if (buffer_bytes(&data) == 0) continue;
        /* The w forms have displacements in bytes, which may lead to other variables. */
        if (diagnosis.has_declarations && !(side->blocks && side->blocks->types))
            check_declaration(side->name, side_base(side), &data, is_written ? USE_WRITE : USE_READ);
        if (diagnosis.has_sanitizer) sanitizer_check(&data, buffer_bytes(&data), is_written);
        if (footprint)
            footprint_add(footprint, &data,
                          (struct used_run){
                              .name = side->name, .block = side->whole ? -1 : i, .is_written = is_written});
    }
}

void check_collective_buffers(const struct collective *call, const struct team *team) {
    struct collective_side given, taken;
    struct footprint footprint = {0};
    bool is_in_place = collective_sides(call, team, &given, &taken), finds_overlap = looks_for_overlap();
    check_side(&given, false, finds_overlap && !is_in_place && taken.count ? &footprint : NULL);
    check_side(&taken, true, finds_overlap ? &footprint : NULL);
    report_overlap(&footprint);
}
