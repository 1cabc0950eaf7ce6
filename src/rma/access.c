/* The operations in general: any datatypes, any window, and all the checks. Nothing is changed until every
 * check has passed. */
#include "rma/access.h"

#include <inttypes.h>
#include <stdio.h>

#include "rma/am/remote.h"
#include "rma/shm/deferred.h"
#include "rma/shm/private.h"

enum { STAGING_BYTES = MAILBOX_BYTES, MAPPED_PIECE = 8 * KIB };

/* The library's lock is held for as long as these are in use. */
static _Alignas(CACHE_LINE) char origin_staging[STAGING_BYTES], target_staging[STAGING_BYTES];

/* ---- Checks ---- */

int fail_not_predefined(const char *name, const struct type *type) {
    return fail(MPI_ERR_TYPE, "%s is %s, but must be a predefined datatype", name, type_label(type));
}

int fail_not_comparable(const char *name, const struct type *type) {
    return fail(MPI_ERR_TYPE, "%s is %s, but must be a predefined integer, logical or byte datatype", name,
                type_label(type));
}

static int check_fits(const char *from_name, const struct buffer *from, const char *to_name,
                      const struct buffer *to) {
    if (buffer_bytes(from) <= buffer_bytes(to)) return MPI_SUCCESS;
    return fail(MPI_ERR_TRUNCATE,
                "the %s has %" PRId64 " bytes, but the %s holds only %" PRId64 " (%" PRId64 " x %s)",
                from_name, buffer_bytes(from), to_name, buffer_bytes(to), to->count, type_label(to->type));
}

/* Types that are stored and reduced alike, such as MPI_INT and MPI_INT32_T, pass for the same. */
static int check_elements(const char *name, const struct buffer *buffer, const struct access *access) {
    if (!buffer || buffer_bytes(buffer) == 0) return MPI_SUCCESS;
    const struct type *type = access->there.type;
    if (op_reducer(access->op, buffer->type).kernel == op_reducer(access->op, type).kernel)
        return MPI_SUCCESS;
    const struct basic *element = buffer->type->element;
    return fail(MPI_ERR_TYPE, "the %s's elements are %s, but must be the same as the target's, which are %s",
                name, element ? element->name : "of several types", type->element->name);
}

static int check_sides(const struct access *access) {
    const struct buffer *there = &access->there;
    int64_t bytes;
    if (__builtin_mul_overflow(there->count, there->type->size, &bytes))
        return fail(MPI_ERR_COUNT, "the target is %" PRId64 " x %s, which is more than 2^63 bytes",
                    there->count, type_label(there->type));
    if (access->origin) TRY(check_fits("origin", access->origin, "target", there));
    if (access->result) TRY(check_fits("target", there, "buffer for it", access->result));
    if (bytes == 0 || !op_reducer(access->op, there->type).kernel) return MPI_SUCCESS;
    TRY(check_elements("origin", access->origin, access));
    return check_elements("result", access->result, access);
}

/* The first byte of the data and the one after its last, from the window's base. False if they overflow. */
static bool find_bounds(const struct place *place, int64_t offset, int64_t *low, int64_t *high) {
    const struct type *type = place->type;
    int64_t last, first;
    return !__builtin_mul_overflow(place->count - 1, type->extent, &last) &&
           !__builtin_add_overflow(offset, type->true_lb, &first) &&
           !__builtin_add_overflow(first, min64(last, 0), low) &&
           !__builtin_add_overflow(first, max64(last, 0), high) &&
           !__builtin_add_overflow(*high, type->true_extent, high);
}

/* Sets the base of the target's data, if all of it is in the window. Only a remote rank itself knows what it
 * has attached. */
static int locate(const struct place *place, struct buffer *there) {
    struct win *win = place->win;
    const struct target *target = &win->targets[place->rank];
    bool is_dynamic = win->flavour == MPI_WIN_FLAVOR_DYNAMIC;
    if (place->displacement < 0 && !is_dynamic)
        return fail(MPI_ERR_DISP, "target_disp is %" PRId64 ", but must not be negative",
                    place->displacement);
    int64_t offset, low, high;
    if (__builtin_mul_overflow(place->displacement, target->unit, &offset) ||
        !find_bounds(place, offset, &low, &high))
        return fail(MPI_ERR_RMA_RANGE,
                    "the target (%" PRId64 " x %s at displacement %" PRId64 ") ends beyond 2^63 bytes",
                    place->count, type_label(place->type), place->displacement);
    there->base = address_add(target->base, offset);
    if (is_dynamic)
        return target_is_remote(target) ? MPI_SUCCESS : attached_check(win, place->rank, there, low, high);
    if (low >= 0 && high <= target->size) return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_RANGE,
                "the target (%" PRId64 " x %s at displacement %" PRId64 ", in units of %" PRId64
                ") covers bytes %" PRId64 " to %" PRId64 ", but rank %d has %" PRId64 " bytes in %s",
                place->count, type_label(place->type), place->displacement, target->unit, low, high - 1,
                place->rank, target->size, win_label(win));
}

/* ---- Moving data ---- */

static int move_packed(const struct access *access, int64_t offset, int64_t bytes, char *packed,
                       enum mailbox_action action) {
    if (!access->is_mapped)
        return private_move(access->win, access->rank, &access->there, offset, bytes, packed, action);
    if (action == MAILBOX_WRITE)
        buffer_unpack(&access->there, offset, bytes, packed);
    else
        buffer_pack(&access->there, offset, bytes, packed);
    return MPI_SUCCESS;
}

/* From `start` on, which is 0 if the target is mapped. */
static int move(const struct access *access, const struct buffer *here, int64_t start,
                enum mailbox_action action) {
    const struct buffer *from = action == MAILBOX_WRITE ? here : &access->there;
    int64_t total = buffer_bytes(from);
    if (buffer_is_contiguous_host(here))
        return move_packed(access, start, total - start, address_add(buffer_start(here), start), action);
    if (access->is_mapped) {
        buffer_copy(action == MAILBOX_WRITE ? &access->there : here, from, total);
        return MPI_SUCCESS;
    }
    int64_t piece = STAGING_BYTES - STAGING_BYTES % buffer_grain(here);
    for (int64_t offset = start; offset < total; offset += piece) {
        int64_t bytes = min64(piece, total - offset);
        if (action == MAILBOX_WRITE) buffer_pack(here, offset, bytes, origin_staging);
        TRY(move_packed(access, offset, bytes, origin_staging, action));
        if (action == MAILBOX_READ) buffer_unpack(here, offset, bytes, origin_staging);
    }
    return MPI_SUCCESS;
}

/* Leaves the update of a piece to the target if that is faster, and says whether it did. */
static int delegate_piece(const struct access *access, int64_t offset, int64_t bytes, const char *operand,
                          bool *done) {
    struct update update = {.memory = address_add(buffer_start(&access->there), offset),
                            .bytes = bytes,
                            .op = access->op,
                            .element = access->there.type->element,
                            .operand = operand,
                            .compare = access->compare,
                            .before = access->result ? target_staging : NULL};
    TRY(private_update(access->win, access->rank, &update, done));
    if (*done && access->result) buffer_unpack(access->result, offset, bytes, target_staging);
    return MPI_SUCCESS;
}

/* Updates the target's packed bytes [offset, offset + bytes), of which the origin may have only the first. */
static int update_piece(const struct access *access, int64_t offset, int64_t bytes) {
    const struct buffer *origin = access->origin, *there = &access->there;
    int64_t changed = max64(0, min64(bytes, buffer_bytes(origin) - offset));
    /* The result may be the origin's own variable. */
    bool is_staged = access->result || !buffer_is_contiguous_host(origin), done = false;
    char *operand = is_staged ? origin_staging : address_add(buffer_start(origin), offset);
    if (is_staged) buffer_pack(origin, offset, changed, operand);

    if (!access->is_mapped && buffer_is_contiguous_host(there) && changed == bytes)
        TRY(delegate_piece(access, offset, bytes, operand, &done));
    if (done) return MPI_SUCCESS;

    bool in_place = access->is_mapped && buffer_is_contiguous_host(there);
    char *data = in_place ? address_add(buffer_start(there), offset) : target_staging;
    if (!in_place) TRY(move_packed(access, offset, bytes, data, MAILBOX_READ));
    if (access->compare && memcmp(data, access->compare, bytes) != 0) changed = 0;
    if (access->result) buffer_unpack(access->result, offset, bytes, data);

    struct reducer reducer = op_reducer(access->op, there->type);
    if (!reducer.kernel) return move_packed(access, offset, changed, operand, MAILBOX_WRITE);
    reducer.kernel(data, operand, data, changed / reducer.element_bytes);
    return in_place ? MPI_SUCCESS : move_packed(access, offset, changed, data, MAILBOX_WRITE);
}

static int perform(const struct access *access) {
    if (!access->origin) return move(access, access->result, 0, MAILBOX_READ);
    int64_t start = 0;
    if (!access->is_mapped && !access->result && buffer_bytes(access->origin) >= SHORTEST_PIPELINE)
        TRY(private_pipeline(access, &start));
    if (!access->result && access->op == op_replace)
        return move(access, access->origin, start, MAILBOX_WRITE);
    int64_t total = buffer_bytes(access->result ? &access->there : access->origin);
    bool is_host = !access->there.kind && !access->origin->kind;
    int64_t piece = access->is_mapped && is_host ? MAPPED_PIECE : LARGEST_UPDATE;
    if (total > piece) piece -= piece % access->there.type->element->width;
    for (int64_t offset = start; offset < total; offset += piece)
        TRY(update_piece(access, offset, min64(piece, total - offset)));
    return MPI_SUCCESS;
}

/* No other process can reach GPU memory, so a local target makes every copy itself. It counts the ones that
 * fail, whichever origin they were for. */
static NOINLINE int perform_on_gpu(struct access *access) {
    struct target *target = &access->win->targets[access->rank];
    if (target == win_self(access->win)) {
        access->is_mapped = true;
        access->there.kind = buffer_kind(access->there.base, access->there.type);
        return perform(access);
    }
    if (!target->client) TRY(mailbox_connect(&target->exposure->mailbox, &target->client));
    const struct am_mailbox *mailbox = target->client->mailbox;
    uint32_t failures = mailbox->gpu_failures;
    TRY(perform(access));
    if (mailbox->gpu_failures == failures) return MPI_SUCCESS;
    return fail_gpu_at_target(mailbox->gpu_result, access->rank, win_label(access->win));
}

static int perform_locally(struct access *access, const struct target *target) {
    access->is_mapped = target->is_mapped;
    return unlikely(target->exposure->has_gpu_memory) ? perform_on_gpu(access) : perform(access);
}

/* ---- The operations ---- */

static int admit_and_perform(struct access *access, const struct place *place) {
    struct target *target = &place->win->targets[place->rank];
    if (!win_is_open_to(place->win, target)) TRY(epoch_admit(place->win, place->rank));
    TRY(check_sides(access));
    if (buffer_bytes(&access->there) == 0) return MPI_SUCCESS;
    if (target_is_remote(target))
        TRY(rma_channel_find(place->win, place->rank, &(struct rma_channel *){NULL}));
    TRY(locate(place, &access->there));
    if (target_is_remote(target)) return remote_perform(access);
    bool is_deferred = false;
    if (!target->is_mapped && !target->exposure->has_gpu_memory) TRY(deferred_offer(access, &is_deferred));
    if (is_deferred) return MPI_SUCCESS;
    if (!access->is_atomic) return perform_locally(access, target);
    TRY(accumulate_lock_acquire(place->win, place->rank));
    int error = perform_locally(access, target);
    accumulate_lock_release(place->win, target->exposure);
    return error;
}

/* Another thread may free the datatypes while this one waits for a post or an accumulate lock. */
static int run(struct access *access, const struct place *place) {
    if (place->rank == MPI_PROC_NULL) return MPI_SUCCESS;
    access->win = place->win;
    access->rank = place->rank;
    access->there = (struct buffer){.count = place->count, .type = place->type};
    struct type *types[] = {place->type, access->origin ? access->origin->type : NULL,
                            access->result ? access->result->type : NULL};
    for (size_t i = 0; i < LENGTH(types); i++) object_retain(types[i]);
    int error = admit_and_perform(access, place);
    for (size_t i = 0; i < LENGTH(types); i++) object_release(types[i]);
    return error;
}

int access_put_any(const struct buffer *origin, const struct place *place) {
    if (deferred_join(origin, place)) return MPI_SUCCESS;
    return run(&(struct access){.origin = origin, .op = op_replace}, place);
}

int access_get_any(const struct buffer *origin, const struct place *place) {
    return run(&(struct access){.result = origin, .op = op_no_op}, place);
}

int access_accumulate_any(const struct buffer *origin, const struct buffer *result, const struct place *place,
                          struct op *op) {
    /* Programs pass MPI_BYTE with any reduction when there is nothing to reduce. */
    bool reduces_nothing = place->count == 0 && op->name && op != op_no_op;
    if (!reduces_nothing) TRY(check_accumulate_op("op", op, place->type, result != NULL));
    struct access access = {
        .origin = op == op_no_op ? NULL : origin, .result = result, .op = op, .is_atomic = true};
    return run(&access, place);
}

int access_compare_and_swap_any(const void *origin, const void *compare, void *result,
                                const struct place *place) {
    char expected[WIDEST_ELEMENT];
    if (place->rank != MPI_PROC_NULL)
        buffer_pack(BUFFER(compare, 1, place->type), 0, place->type->size, expected);
    struct access access = {.origin = BUFFER(origin, 1, place->type),
                            .result = BUFFER(result, 1, place->type),
                            .compare = expected,
                            .op = op_replace,
                            .is_atomic = true};
    return run(&access, place);
}

static void describe_request(const void *subject, char *text, size_t room) {
    snprintf(text, room, "a one-sided operation");
}

int access_as_request(int error, struct win *win, int rank, struct request **request) {
    static const struct request_class class = {.describe = describe_request};
    TRY(error);
    load_fence();
    TRY(request_create(&class, &win->object, NULL, request));
    const struct target *target = rank == MPI_PROC_NULL ? win_self(win) : &win->targets[rank];
    if (target_is_remote(target) && target->channel)
        batches_complete(target->channel, *request);
    else
        request_complete(*request, MPI_SUCCESS);
    win_keep_progress(win, 2);
    return MPI_SUCCESS;
}
