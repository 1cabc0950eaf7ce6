#include "rma/shm/private.h"

#include "base/bytes.h"
#include "p2p/peer.h"
#include "transport/piece.h"

enum {
    /* The kernel takes a system call for each run. One costs as much as passing LONG_RUN bytes through a
     * mailbox, and FEW_RUNS of them as much as waking a progress thread. */
    LONG_RUN = 8 * KIB,
    FEW_RUNS = 8,
    PRIVATE_EFFORT = 32,
    /* Of a pipeline. */
    PIECES = 4,
    LONGEST_PIECE = MAILBOX_BYTES / 2,
};

static struct endpoint *endpoint_to(const struct win *win, int rank) {
    return &team_peer(&win->team, rank)->endpoint;
}

static bool kernel_can_reach(const struct win *win, int rank) {
    return endpoint_can_access(endpoint_to(win, rank)) && !win->targets[rank].exposure->has_gpu_memory;
}

static int find_mailbox(struct win *win, int rank) {
    struct target *target = &win->targets[rank];
    TRY(win_check_alive(win, rank));
    if (win->countdown > 0) win->countdown -= PRIVATE_EFFORT;
    return likely(target->client) ? MPI_SUCCESS
                                  : mailbox_connect(&target->exposure->mailbox, &target->client);
}

/* It looks for the owner even if there is no choice, because a request must know whom to wait for. */
static bool prefers_kernel(struct mailbox_client *client, bool is_possible, bool has_long_runs) {
    if (is_possible && has_long_runs) return true;
    return !mailbox_has_waiting_owner(client) && is_possible;
}

static int check_outcome(enum mailbox_outcome outcome, const struct win *win, int rank) {
    if (outcome != MAILBOX_REFUSED) return MPI_SUCCESS;
    TRY(win_check_alive(win, rank));
    return fail(MPI_ERR_OTHER, "rank %d of %s has already called MPI_Finalize", rank, win_label(win));
}

/* Moves as many of the bytes as fit in the mailbox, and leaves that number in `bytes`. */
static enum mailbox_outcome move_by_mailbox(struct mailbox_client *client, const struct buffer *there,
                                            int64_t offset, int64_t *bytes, char *packed,
                                            enum mailbox_action action, bool has_alternative) {
    struct am_mailbox *mailbox = client->mailbox;
    struct mailbox_request request = {.base = (uintptr_t)there->base, .action = action};
    mailbox_lock(mailbox);
    *bytes = min64(*bytes, MAILBOX_BYTES);
    if (buffer_is_contiguous_host(there))
        request.base = (uintptr_t)buffer_start(there) + offset;
    else
        request.series_count = (int16_t)series_list(there, offset, bytes, mailbox->series, MAILBOX_SERIES);
    request.bytes = (int32_t)*bytes;
    mailbox->request = request;
    if (action == MAILBOX_WRITE) copy_bytes(mailbox->data, packed, *bytes);
    enum mailbox_outcome outcome = mailbox_call(client, has_alternative);
    if (outcome != MAILBOX_SERVED) *bytes = 0;
    if (action == MAILBOX_READ) copy_bytes(packed, mailbox->data, *bytes);
    mailbox_unlock(mailbox);
    return outcome;
}

/* Moves the first run and returns its length, or 0 if the kernel refuses. */
static int64_t move_by_kernel(struct endpoint *endpoint, const struct buffer *there, int64_t offset,
                              int64_t bytes, char *packed, enum mailbox_action action) {
    struct run run;
    buffer_runs(there, offset, bytes, &run, 1);
    char *memory = address_add(there->base, run.offset);
    bool moved = action == MAILBOX_WRITE ? endpoint_ops(endpoint)->put(endpoint, memory, packed, run.bytes)
                                         : endpoint_ops(endpoint)->get(endpoint, packed, memory, run.bytes);
    return moved ? run.bytes : 0;
}

static int64_t run_count(const struct buffer *there) {
    return buffer_is_contiguous_host(there) ? 1 : layout_run_count(there->type->layout) * there->count;
}

int private_move(struct win *win, int rank, const struct buffer *there, int64_t offset, int64_t bytes,
                 char *packed, enum mailbox_action action) {
    TRY(find_mailbox(win, rank));
    struct mailbox_client *client = win->targets[rank].client;
    struct endpoint *endpoint = endpoint_to(win, rank);
    int64_t runs = run_count(there);
    bool has_long_runs = bytes >= LONG_RUN && buffer_bytes(there) / runs >= LONG_RUN;
    for (int64_t moved; bytes > 0; offset += moved, packed += moved, bytes -= moved) {
        bool suits_kernel = (has_long_runs || runs <= FEW_RUNS) && kernel_can_reach(win, rank);
        if (prefers_kernel(client, suits_kernel, has_long_runs)) {
            moved = move_by_kernel(endpoint, there, offset, bytes, packed, action);
        } else {
            moved = bytes;
            TRY(check_outcome(move_by_mailbox(client, there, offset, &moved, packed, action, suits_kernel),
                              win, rank));
        }
    }
    return MPI_SUCCESS;
}

int private_scatter(struct win *win, int rank, const struct series *runs, int count, char *packed,
                    int bytes) {
    for (int i = 0; count <= FEW_RUNS && i < count; packed += runs[i++].bytes)
        TRY(private_move(win, rank, BYTES(runs[i].offset, runs[i].bytes), 0, runs[i].bytes, packed,
                         MAILBOX_WRITE));
    if (count <= FEW_RUNS) return MPI_SUCCESS;
    TRY(find_mailbox(win, rank));
    struct mailbox_client *client = win->targets[rank].client;
    struct am_mailbox *mailbox = client->mailbox;
    mailbox_lock(mailbox);
    memcpy(mailbox->series, runs, count * sizeof *runs);
    memcpy(mailbox->data, packed, bytes);
    mailbox->request =
        (struct mailbox_request){.bytes = bytes, .series_count = (int16_t)count, .action = MAILBOX_WRITE};
    /* The owner is about to end the epoch too, even if it is not waiting yet. */
    client->was_prompt |= !wait_is_oversubscribed();
    enum mailbox_outcome outcome = mailbox_call(client, false);
    mailbox_unlock(mailbox);
    return check_outcome(outcome, win, rank);
}

int private_update(struct win *win, int rank, const struct update *update, bool *done) {
    TRY(find_mailbox(win, rank));
    struct mailbox_client *client = win->targets[rank].client;
    bool has_kernel = kernel_can_reach(win, rank);
    *done = false;
    if (prefers_kernel(client, has_kernel, update->bytes >= LONG_RUN)) return MPI_SUCCESS;

    struct am_mailbox *mailbox = client->mailbox;
    int64_t bytes = update->bytes;
    mailbox_lock(mailbox);
    mailbox->request = (struct mailbox_request){.base = (uintptr_t)update->memory,
                                                .bytes = (int32_t)bytes,
                                                .action = MAILBOX_UPDATE,
                                                .reduction = update->op->reduction,
                                                .element = update->element->number,
                                                .compares = update->compare,
                                                .fetches = update->before};
    copy_bytes(mailbox->data, update->operand, bytes);
    if (update->compare) memcpy(mailbox->data + bytes, update->compare, bytes);
    enum mailbox_outcome outcome = mailbox_call(client, has_kernel);
    *done = outcome == MAILBOX_SERVED;
    if (*done && update->before)
        copy_bytes(update->before, mailbox->data + (update->compare ? 2 : 1) * bytes, bytes);
    mailbox_unlock(mailbox);
    return check_outcome(outcome, win, rank);
}

/* ---- Pipelines ---- */

static struct mailbox_request fill_half(struct am_mailbox *mailbox, int half, const struct access *access,
                                        int64_t offset, int64_t bytes, enum stores stores) {
    const struct buffer *there = &access->there;
    struct mailbox_request request = {
        .base = (uintptr_t)there->base, .action = MAILBOX_WRITE, .half = (uint8_t)half};
    if (buffer_is_contiguous_host(there))
        request.base = (uintptr_t)buffer_start(there) + offset;
    else
        request.series_count =
            (int16_t)series_list(there, offset, &bytes, mailbox_series(mailbox, half), MAILBOX_SERIES / 2);
    if (access->op != op_replace) {
        request.action = MAILBOX_UPDATE;
        request.reduction = access->op->reduction;
        request.element = there->type->element->number;
    }
    request.bytes = (int32_t)bytes;
    piece_pack(access->origin, offset, bytes, mailbox_data(mailbox, half), stores);
    return request;
}

/* Non-temporal stores win unless the two cores share a cache, which a virtual machine may change at any time.
 * So the other kind is tried now and then. A trial takes two pipelines, since the first finds the mailbox's
 * cache lines where the usual kind has left them. */
static enum stores choose_stores(struct mailbox_client *client) {
    enum { TRIAL_PERIOD = 64 };
    bool bypasses = client->pipeline_costs[STORES_NON_TEMPORAL] < client->pipeline_costs[STORES_CACHED];
    uint32_t turn = client->pipelines++ % TRIAL_PERIOD;
    if (turn != 1) client->stores = bypasses != (turn == 0) ? STORES_NON_TEMPORAL : STORES_CACHED;
    return client->stores;
}

/* Each piece is filled while the one before it is served. */
static enum mailbox_outcome pipeline(struct mailbox_client *client, const struct access *access,
                                     int64_t piece, int64_t end, int64_t *done) {
    struct am_mailbox *mailbox = client->mailbox;
    enum stores stores = choose_stores(client);
    int64_t began = clock_now(), start = *done;
    struct mailbox_request next = fill_half(mailbox, 0, access, *done, min64(piece, end - *done), stores);
    for (int half = 1; *done < end && client->was_prompt; half = !half) {
        mailbox->request = next;
        if (!mailbox_post(client)) return MAILBOX_REFUSED;
        *done += next.bytes;
        if (*done < end) next = fill_half(mailbox, half, access, *done, min64(piece, end - *done), stores);
        if (mailbox_await(client, false) == MAILBOX_REFUSED) return MAILBOX_REFUSED;
    }
    if (client->was_prompt) client->pipeline_costs[stores] = (clock_now() - began) * MIB / (*done - start);
    return MAILBOX_SERVED;
}

int private_pipeline(const struct access *access, int64_t *done) {
    enum { PIECES_PER_LOCK = 64 }; /* other origins want the mailbox too */
    const struct buffer *there = &access->there;
    struct win *win = access->win;
    int64_t total = buffer_bytes(access->origin),
            piece = min64(max64(total / PIECES, SHORTEST_PIPELINE / 2), LONGEST_PIECE);
    *done = 0;
    if (access->op == op_replace ? buffer_bytes(there) / run_count(there) >= LONG_RUN
                                 : !buffer_is_contiguous_host(there))
        return MPI_SUCCESS;
    piece -= piece % (access->op == op_replace ? CACHE_LINE : CACHE_LINE * there->type->element->width);
    TRY(find_mailbox(win, access->rank));
    struct mailbox_client *client = win->targets[access->rank].client;
    while (*done < total && mailbox_has_waiting_owner(client)) {
        mailbox_lock(client->mailbox);
        enum mailbox_outcome outcome =
            pipeline(client, access, piece, min64(total, *done + PIECES_PER_LOCK * piece), done);
        mailbox_unlock(client->mailbox);
        TRY(check_outcome(outcome, win, access->rank));
    }
    return MPI_SUCCESS;
}
