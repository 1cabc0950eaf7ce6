/* The program's own operations, and applying any operation to data in the program's layout. */
#include "type/op.h"

#include <limits.h>

#include "type/gpu.h"

static void op_destroy(struct object *object) { free(object); }

int op_create(MPI_User_function *function, MPI_User_function_c *large_function, bool commutative,
              struct op **op) {
    static const struct object_class op_class = {HANDLE_OP, op_destroy};
    static reduce_kernel *const no_kernels[BASIC_TYPES];
    if (!function && !large_function)
        return fail(MPI_ERR_ARG, "user_fn is a null pointer, but must be a function");
    struct op *created = object_create(&op_class, sizeof *created);
    if (!created) return fail_no_memory("an operation");
    created->commutative = commutative;
    created->kernels = no_kernels;
    created->function = function;
    created->large_function = large_function;
    *op = created;
    return MPI_SUCCESS;
}

int op_free(struct op **op) {
    if ((*op)->name)
        return fail(MPI_ERR_OP, "op is %s, but a predefined operation cannot be freed", (*op)->name);
    object_free(&(*op)->object);
    *op = NULL;
    return MPI_SUCCESS;
}

/* The function gets copies of the length and the handle, since it is free to change them. */
static void call_function(const struct op *op, MPI_Datatype type, void *in, void *inout, int64_t count) {
    typedef void wrapper(void *, void *, int *, void *, MPI_User_function *);
    void *handle = op->takes_integer ? (void *)&(int){handle_c2f_type(type)} : &type;
    if (op->large_function)
        op->large_function(in, inout, &(MPI_Count){count}, handle);
    else if (op->argument)
        ((wrapper *)(void (*)(void))op->function)(in, inout, &(int){(int)count}, handle, op->argument);
    else
        op->function(in, inout, &(int){(int)count}, handle);
}

/* The program may have freed the datatype since the reduction began, yet its function may use the handle.
 * That changes under the main lock, and the caller has paused. */
static void lend_handle(struct type *type, bool is_lent, struct call call) {
    if (type->object.counting == COUNTING_NONE) return;
    lock_acquire(MAIN_LOCK, call);
    if (is_lent)
        object_export(&type->object);
    else
        object_withdraw(&type->object);
    lock_release(MAIN_LOCK);
}

static void apply_function(struct op *op, struct type *type, const void *in, void *inout, int64_t count) {
    MPI_Datatype handle = handle_encode_type(type->object.handle);
    int64_t most = op->large_function ? count : INT_MAX;
    object_retain(type);
    object_retain(op);
    struct paused_call paused = call_pause();
    lend_handle(type, true, paused.call);
    for (int64_t done = 0; done < count; done += most) {
        int64_t offset = done * type->extent;
        call_function(op, handle, address_add(in, offset), address_add(inout, offset),
                      min64(most, count - done));
    }
    lend_handle(type, false, paused.call);
    call_resume(paused);
    object_release(op);
    object_release(type);
}

/* The commonest pairs have kernels for their layout in memory, which saves packing them. */
static enum number_format padded_format(const struct type *type) {
    if (type == type_predefined(BASIC_DOUBLE_INT)) return FORMAT_DOUBLE_INT_PADDED;
    return type == type_predefined(BASIC_LONG_INT) ? FORMAT_INT64_INT_PADDED : FORMAT_NONE;
}

static NOINLINE void apply_in_pieces(struct reducer reducer, const struct buffer *in,
                                     const struct buffer *inout) {
    enum { PIECE = 8 * KIB };
    _Alignas(CACHE_LINE) char left[PIECE], right[PIECE];
    int64_t total = buffer_bytes(in), most = PIECE - PIECE % reducer.element_bytes;
    for (int64_t offset = 0; offset < total; offset += most) {
        int64_t bytes = min64(most, total - offset);
        buffer_pack(in, offset, bytes, left);
        buffer_pack(inout, offset, bytes, right);
        reducer.kernel(right, left, right, bytes / reducer.element_bytes);
        buffer_unpack(inout, offset, bytes, right);
    }
}

void op_apply(struct op *op, const struct buffer *in, const struct buffer *inout) {
    struct type *type = in->type;
    int64_t bytes = buffer_bytes(in);
    if (bytes == 0 || op == op_no_op) return;
    struct reducer reducer = op_reducer(op, type);
    bool is_host = !in->kind && !inout->kind;
    if (op == op_replace)
        buffer_copy(inout, in, bytes);
    else if (!reducer.kernel)
        apply_function(op, type, in->base, inout->base, in->count);
    else if (is_host && type->is_contiguous)
        reducer.kernel(buffer_start(inout), buffer_start(in), buffer_start(inout),
                       bytes / reducer.element_bytes);
    else if (is_host && padded_format(type))
        reduce_kernel_find(KERNELS_BASELINE, op->reduction, padded_format(type))(inout->base, in->base,
                                                                                 inout->base, in->count);
    else
        apply_in_pieces(reducer, in, inout);
}

/* The reduction runs on the host, so that the program's function can touch the data. It goes a few MiB at a
 * time. That function may free the datatype or the operation. */
static NOINLINE int reduce_on_gpu(struct op *op, const struct buffer *in, const struct buffer *inout) {
    struct type *type = object_retain(in->type);
    int64_t most = max64(4 * MIB / type->size, 1);
    int error = MPI_SUCCESS;
    object_retain(op);
    for (int64_t done = 0; done < in->count && !error; done += most) {
        int64_t count = min64(most, in->count - done), skipped = done * type->extent;
        struct memory_use use = memory_use_of(in->base, inout->base);
        struct host_image left = {0}, right = {0};
        error = host_image_create(&left, in, done * type->size, count * type->size);
        if (!error) error = host_image_create(&right, inout, left.offset, left.bytes);
        if (!error) {
            host_image_load(&left);
            host_image_load(&right);
            error = memory_use_check(&use);
        }
        if (!error) {
            op_apply(op, HOST_BUFFER(address_add(left.buffer.base, skipped), count, type),
                     HOST_BUFFER(address_add(right.buffer.base, skipped), count, type));
            host_image_store(&right);
        }
        host_image_destroy(&left);
        host_image_destroy(&right);
    }
    object_release(op);
    object_release(type);
    return error;
}

int op_reduce_local(const void *in, void *inout, int64_t count, struct type *type, struct op *op) {
    if (in == inout && count > 0 && type->size > 0)
        return fail(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same buffer, but must not overlap");
    const struct buffer *left = BUFFER(in, count, type), *right = BUFFER(inout, count, type);
    if ((buffer_is_on_gpu(left) || buffer_is_on_gpu(right)) && type->size > 0)
        return reduce_on_gpu(op, left, right);
    op_apply(op, left, right);
    return MPI_SUCCESS;
}
