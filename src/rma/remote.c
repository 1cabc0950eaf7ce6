#include "rma/remote.h"

#include "base/bytes.h"
#include "p2p/peer.h"
#include "transport/piece.h"

enum {
    /* The kernel takes a system call for each run. One costs as much as passing LONG_RUN bytes over a desk,
     * and FEW_RUNS of them as much as waking a helper. */
    LONG_RUN = 8 * KIB,
    FEW_RUNS = 8,
    REMOTE_EFFORT = 32,
    /* Of a stream. */
    PIECES = 4,
    LONGEST_PIECE = DESK_BYTES / 2,
};

static struct endpoint *endpoint_to(const struct win *win, int rank) {
    return &team_peer(&win->team, rank)->endpoint;
}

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
    if (action == ORDER_WRITE) copy_bytes(desk->data, packed, *bytes);
    enum order_outcome outcome = visit_order(visit, has_other_way);
    if (outcome != ORDER_SERVED) *bytes = 0;
    if (action == ORDER_READ) copy_bytes(packed, desk->data, *bytes);
    desk_leave(desk);
    return outcome;
}

/* Moves the first run and returns its length, or 0 if the kernel refuses. */
static int64_t move_by_kernel(struct endpoint *endpoint, const struct buffer *there, int64_t offset,
                              int64_t bytes, char *packed, enum order_action action) {
    struct run run;
    buffer_runs(there, offset, bytes, &run, 1);
    char *memory = address_add(there->base, run.offset);
    bool moved = action == ORDER_WRITE ? endpoint_ops(endpoint)->put(endpoint, memory, packed, run.bytes)
                                       : endpoint_ops(endpoint)->get(endpoint, packed, memory, run.bytes);
    return moved ? run.bytes : 0;
}

static int64_t run_count(const struct buffer *there) {
    return there->type->dense ? 1 : layout_run_count(there->type->layout) * there->count;
}

int remote_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                char *packed, enum order_action action) {
    TRY(begin_visit(win, rank));
    struct visit *visit = win->targets[rank].visit;
    struct endpoint *endpoint = endpoint_to(win, rank);
    int64_t runs = run_count(there);
    bool has_long_runs = bytes >= LONG_RUN && buffer_bytes(there) / runs >= LONG_RUN;
    for (int64_t moved; bytes > 0; offset += moved, packed += moved, bytes -= moved) {
        bool suits_kernel = (has_long_runs || runs <= FEW_RUNS) && endpoint_can_access(endpoint);
        if (prefers_kernel(visit, suits_kernel, has_long_runs)) {
            moved = move_by_kernel(endpoint, there, offset, bytes, packed, action);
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
    bool has_kernel = endpoint_can_access(endpoint_to(win, rank));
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
    copy_bytes(desk->data, update->operand, bytes);
    if (update->compare) memcpy(desk->data + bytes, update->compare, bytes);
    enum order_outcome outcome = visit_order(visit, has_kernel);
    *done = outcome == ORDER_SERVED;
    if (*done && update->before)
        copy_bytes(update->before, desk->data + (update->compare ? 2 : 1) * bytes, bytes);
    desk_leave(desk);
    return check_outcome(outcome, win, rank);
}

/* ---- Streams ---- */

static struct order fill_half(struct desk *desk, int half, const struct access *access, int64_t offset,
                              int64_t bytes, enum stores stores) {
    const struct buffer *there = &access->there;
    struct order order = {.base = (uintptr_t)there->base, .action = ORDER_WRITE, .half = (uint8_t)half};
    if (there->type->dense)
        order.base = (uintptr_t)buffer_start(there) + offset;
    else
        order.series_count =
            (int16_t)series_list(there, offset, &bytes, desk_series(desk, half), DESK_SERIES / 2);
    if (access->op != op_replace) {
        order.action = ORDER_UPDATE;
        order.reduction = access->op->reduction;
        order.element = there->type->element->number;
    }
    order.bytes = (int32_t)bytes;
    piece_pack(access->origin, offset, bytes, desk_data(desk, half), stores);
    return order;
}

/* Stores that bypass the cache win unless the two cores share one, which a virtual machine changes at will. A
 * trial takes two streams, since the first finds the desk's lines where the other kind has left them. */
static enum stores choose_stores(struct visit *visit) {
    enum { TRIAL_PERIOD = 64 };
    bool bypasses = visit->stream_costs[STORES_NON_TEMPORAL] < visit->stream_costs[STORES_CACHED];
    uint32_t turn = visit->streams++ % TRIAL_PERIOD;
    if (turn != 1) visit->stores = bypasses != (turn == 0) ? STORES_NON_TEMPORAL : STORES_CACHED;
    return visit->stores;
}

/* Each piece is filled while the one before it is served. */
static enum order_outcome stream(struct visit *visit, const struct access *access, int64_t piece, int64_t end,
                                 int64_t *done) {
    struct desk *desk = visit->desk;
    enum stores stores = choose_stores(visit);
    int64_t began = clock_now(), start = *done;
    struct order next = fill_half(desk, 0, access, *done, min64(piece, end - *done), stores);
    for (int half = 1; *done < end && visit->was_prompt; half = !half) {
        desk->order = next;
        if (!visit_place_order(visit)) return ORDER_REFUSED;
        *done += next.bytes;
        if (*done < end) next = fill_half(desk, half, access, *done, min64(piece, end - *done), stores);
        if (visit_await_order(visit, false) == ORDER_REFUSED) return ORDER_REFUSED;
    }
    if (visit->was_prompt) visit->stream_costs[stores] = (clock_now() - began) * MIB / (*done - start);
    return ORDER_SERVED;
}

int remote_stream(const struct access *access, int64_t *done) {
    enum { PIECES_PER_SITTING = 64 }; /* other origins want the desk too */
    const struct buffer *there = &access->there;
    struct win *win = access->win;
    int64_t total = buffer_bytes(access->origin),
            piece = min64(max64(total / PIECES, SHORTEST_STREAM / 2), LONGEST_PIECE);
    *done = 0;
    if (access->op == op_replace ? buffer_bytes(there) / run_count(there) >= LONG_RUN : !there->type->dense)
        return MPI_SUCCESS;
    piece -= piece % (access->op == op_replace ? CACHE_LINE : CACHE_LINE * there->type->element->width);
    TRY(begin_visit(win, access->rank));
    struct visit *visit = win->targets[access->rank].visit;
    while (*done < total && visit_finds_owner(visit)) {
        desk_sit(visit->desk);
        enum order_outcome outcome =
            stream(visit, access, piece, min64(total, *done + PIECES_PER_SITTING * piece), done);
        desk_leave(visit->desk);
        TRY(check_outcome(outcome, win, access->rank));
    }
    return MPI_SUCCESS;
}
