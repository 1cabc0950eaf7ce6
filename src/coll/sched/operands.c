/* The steps that apply a reduction's operation to packed data. */
#include "base/bytes.h"
#include "coll/sched/schedule.h"

/* The program's function wants its items laid out as their type, with the result over the right operand. */
static void reduce_laid_out(struct schedule *schedule, char *out, const char *left, const char *right,
                            int64_t bytes) {
    struct type *type = schedule->type;
    int64_t count = bytes / type->size, reach = (count - 1) * type->extent;
    /* With a margin, since the function may assign structures together with their padding. */
    int64_t start = (type->true_lb + min64(reach, 0) - CACHE_LINE) & -(int64_t)CACHE_LINE;
    int64_t span =
        round_up(type->true_lb + type->true_extent + max64(reach, 0) + CACHE_LINE - start, CACHE_LINE);
    char *memory = malloc(2 * (size_t)span);
    if (!memory) {
        schedule_fail(schedule, fail_no_memory("the operands of a reduction"));
        return;
    }
    struct buffer in = {address_add(memory, -start), count, type, NULL};
    struct buffer inout = {address_add(memory, span - start), count, type, NULL};
    buffer_unpack(&in, 0, bytes, left);
    buffer_unpack(&inout, 0, bytes, right);
    op_apply(schedule->op, &in, &inout);
    buffer_pack(&inout, 0, bytes, out);
    free(memory);
}

void reduce_packed(struct schedule *schedule, char *out, const char *left, const char *right, int64_t bytes) {
    struct type *type = schedule->type;
    if (bytes == 0) return;
    int64_t count = bytes / schedule->reducer.element_bytes;
    if (schedule->reducer.kernel) {
        schedule->reducer.kernel(out, left, right, count);
    } else if (buffer_is_contiguous_host(HOST_BUFFER(out, count, type)) && out != left) {
        if (out != right) copy_bytes(out, right, bytes);
        op_apply(schedule->op, HOST_BUFFER(address_add(left, -type->true_lb), count, type),
                 HOST_BUFFER(address_add(out, -type->true_lb), count, type));
    } else {
        reduce_laid_out(schedule, out, left, right, bytes);
    }
}

bool step_reduce(struct schedule *schedule, const struct step *step) {
    /* After a mismatch an operand may be missing, and the program's function should not see what is there. */
    if (!schedule->error) reduce_packed(schedule, step->data.base, step->left, step->right, step->bytes);
    return true;
}

void plan_reduce(struct schedule *schedule, char *out, const char *left, const char *right, int64_t bytes) {
    schedule_add(schedule, step_reduce,
                 &(struct step){.data.base = out, .bytes = bytes, .left = left, .right = right});
}

/* Reduces a message as it arrives, which saves copying it out of the transport's memory. */
struct reducing_sink {
    struct reducer reducer;
    char *out;
    const char *mine;
    bool mine_is_left;
};

enum { SINK_LEAST_BYTES = 2 * KIB };

void reduce_arriving(void *state, int64_t offset, int64_t bytes, const void *packed) {
    const struct reducing_sink *sink = state;
    const void *mine = sink->mine + offset;
    sink->reducer.kernel(sink->out + offset, sink->mine_is_left ? mine : packed,
                         sink->mine_is_left ? packed : mine, bytes / sink->reducer.element_bytes);
}

void plan_receive_reducing(struct schedule *schedule, char *out, const char *mine, int64_t bytes, int rank,
                           char **spare) {
    bool mine_is_left = schedule->team->rank < rank;
    if (schedule->reducer.kernel && CACHE_LINE % schedule->reducer.element_bytes == 0 &&
        bytes >= SINK_LEAST_BYTES) {
        struct reducing_sink *sink = (void *)schedule_scratch(schedule, sizeof *sink);
        if (schedule->abandoned) return;
        *sink = (struct reducing_sink){schedule->reducer, out, mine, mine_is_left};
        plan_message(schedule, step_receive, BYTES(out, bytes), rank, sink);
        plan_wait(schedule);
        return;
    }
    if (out == mine && !*spare) *spare = schedule_scratch(schedule, bytes);
    char *theirs = out == mine ? *spare : out;
    plan_receive(schedule, BYTES(theirs, bytes), rank);
    plan_wait(schedule);
    plan_reduce(schedule, out, mine_is_left ? mine : theirs, mine_is_left ? theirs : mine, bytes);
}
