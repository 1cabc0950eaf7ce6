#include "rma/remote.h"

#include "p2p/engine.h"

enum {
    /* The kernel takes a system call for each run. One costs as much as passing LONG_RUN bytes over a desk,
     * and FEW_RUNS of them as much as waking a helper. */
    LONG_RUN = 8 * KIB,
    FEW_RUNS = 8,
    REMOTE_EFFORT = 32,
};

static struct link *link_to(const struct win *win, int rank) { return &team_peer(&win->team, rank)->link; }

static int begin_visit(struct win *win, int rank) {
    struct target *target = &win->targets[rank];
    TRY(rank_check_alive(win, rank));
    if (win->patience > 0) win->patience -= REMOTE_EFFORT;
    return likely(target->visit) ? MPI_SUCCESS : visit_find(&target->exposure->desk, &target->visit);
}

/* It looks for the owner even if there is no choice, because an order must know whom to wait for. */
static bool prefers_kernel(struct visit *visit, bool is_possible, bool has_long_runs) {
    if (is_possible && has_long_runs) return true;
    return !visit_finds_owner(visit) && is_possible;
}

static int check_outcome(enum order_outcome outcome, const struct win *win, int rank) {
    if (outcome != ORDER_REFUSED) return MPI_SUCCESS;
    TRY(rank_check_alive(win, rank));
    return fail(MPI_ERR_OTHER, "rank %d of %s has already called MPI_Finalize", rank, win_label(win));
}

/* Moves as many of the bytes as fit on the desk, and leaves that number in `bytes`. */
static enum order_outcome move_by_desk(struct visit *visit, const struct buffer *there, int64_t offset,
                                       int64_t *bytes, char *packed, enum order_action action,
                                       bool has_other_way) {
    struct desk *desk = visit->desk;
    struct order order = {.base = (uintptr_t)there->base, .action = action};
    desk_sit(desk);
    *bytes = min64(*bytes, DESK_BYTES);
    if (there->type->dense)
        order.base = (uintptr_t)buffer_start(there) + offset;
    else
        order.series_count = (int16_t)series_list(there, offset, bytes, desk->series, DESK_SERIES);
    order.bytes = (int32_t)*bytes;
    desk->order = order;
    if (action == ORDER_WRITE) memcpy(desk->data, packed, *bytes);
    enum order_outcome outcome = visit_order(visit, has_other_way);
    if (outcome != ORDER_SERVED) *bytes = 0;
    if (action == ORDER_READ) memcpy(packed, desk->data, *bytes);
    desk_leave(desk);
    return outcome;
}

/* Moves the first run and returns its length, or 0 if the kernel refuses. */
static int64_t move_by_kernel(struct link *link, const struct buffer *there, int64_t offset, int64_t bytes,
                              char *packed, enum order_action action) {
    struct run run;
    buffer_runs(there, offset, bytes, &run, 1);
    char *memory = address_add(there->base, run.offset);
    bool moved = action == ORDER_WRITE ? link_write(link, memory, packed, run.bytes)
                                       : link_read(link, packed, memory, run.bytes);
    return moved ? run.bytes : 0;
}

int remote_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                char *packed, enum order_action action) {
    TRY(begin_visit(win, rank));
    struct visit *visit = win->targets[rank].visit;
    struct link *link = link_to(win, rank);
    int64_t runs = there->type->dense ? 1 : layout_run_count(there->type->layout) * there->count;
    bool has_long_runs = bytes >= LONG_RUN && buffer_bytes(there) / runs >= LONG_RUN;
    for (int64_t moved; bytes > 0; offset += moved, packed += moved, bytes -= moved) {
        bool suits_kernel = (has_long_runs || runs <= FEW_RUNS) && link_allows_direct(link);
        if (prefers_kernel(visit, suits_kernel, has_long_runs)) {
            moved = move_by_kernel(link, there, offset, bytes, packed, action);
        } else {
            moved = bytes;
            TRY(check_outcome(move_by_desk(visit, there, offset, &moved, packed, action, suits_kernel), win,
                              rank));
        }
    }
    return MPI_SUCCESS;
}

int remote_update(struct win *win, int rank, const struct update *update, bool *done) {
    TRY(begin_visit(win, rank));
    struct visit *visit = win->targets[rank].visit;
    bool has_kernel = link_allows_direct(link_to(win, rank));
    *done = false;
    if (prefers_kernel(visit, has_kernel, update->bytes >= LONG_RUN)) return MPI_SUCCESS;

    struct desk *desk = visit->desk;
    int64_t bytes = update->bytes;
    desk_sit(desk);
    desk->order = (struct order){.base = (uintptr_t)update->memory,
                                 .bytes = (int32_t)bytes,
                                 .action = ORDER_UPDATE,
                                 .reduction = update->op->reduction,
                                 .element = update->element->number,
                                 .compares = update->compare,
                                 .fetches = update->before};
    memcpy(desk->data, update->operand, bytes);
    if (update->compare) memcpy(desk->data + bytes, update->compare, bytes);
    enum order_outcome outcome = visit_order(visit, has_kernel);
    *done = outcome == ORDER_SERVED;
    if (*done && update->before)
        memcpy(update->before, desk->data + (update->compare ? 2 : 1) * bytes, bytes);
    desk_leave(desk);
    return check_outcome(outcome, win, rank);
}
