/* Point-to-point and collective calls. */
#include "bridge.h"

/* These follow the order of weft.Mode, weft.Pattern and weft.Reduction.Form. */
enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum pattern { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL };
enum form { REDUCE, ALLREDUCE, SCAN, REDUCE_SCATTER };

/* weft.Native.SHORT_BYTES */
enum { SHORT_BYTES = 4096 };

static __typeof__(MPI_Send) *const sends[] = {
    [STANDARD] = MPI_Send, [SYNCHRONOUS] = MPI_Ssend, [BUFFERED] = MPI_Bsend, [READY] = MPI_Rsend};
static __typeof__(MPI_Isend) *const send_starts[] = {
    [STANDARD] = MPI_Isend, [SYNCHRONOUS] = MPI_Issend, [BUFFERED] = MPI_Ibsend, [READY] = MPI_Irsend};

/* Fills the long[] that weft.Outcome reads, and returns the number of bytes. */
static jlong report(JNIEnv *env, jlongArray outcome, const MPI_Status *status, int cancelled, int error) {
    MPI_Count bytes = 0;
    MPI_Get_count_c(status, MPI_BYTE, &bytes);
    jlong fields[] = {status->MPI_SOURCE, status->MPI_TAG, bytes, cancelled, error};
    (*env)->SetLongArrayRegion(env, outcome, 0, sizeof fields / sizeof *fields, fields);
    return bytes;
}

NATIVE(void, send, int mode, void *data, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
    CALL(sends[mode](data, count, type, dest, tag, comm));
}

/* A short message passes through the stack, which saves three crossings from Java. */
NATIVE(void, sendShort, int mode, jarray array, jlong origin, int bytes, int count, MPI_Datatype type,
       int dest, int tag, MPI_Comm comm) {
    jlong data[SHORT_BYTES / sizeof(jlong)];
    if (bridge_copy(env, array, origin, data, bytes, false))
        CALL(sends[mode](data, count, type, dest, tag, comm));
}

NATIVE(void, receiveShort, jarray array, jlong origin, int count, MPI_Datatype type, int source, int tag,
       MPI_Comm comm, jlongArray outcome) {
    jlong data[SHORT_BYTES / sizeof(jlong)];
    MPI_Status status;
    if (CALL(MPI_Recv(data, count, type, source, tag, comm, &status)))
        bridge_copy(env, array, origin, data, report(env, outcome, &status, false, MPI_SUCCESS), true);
}

NATIVE(void, receive, void *data, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
       jlongArray outcome) {
    MPI_Status status;
    if (CALL(MPI_Recv(data, count, type, source, tag, comm, &status)))
        report(env, outcome, &status, false, MPI_SUCCESS);
}

/* One side of a long message, which the library copies straight between an array and shared memory. */
struct side {
    JNIEnv *env;
    struct place place;
    MPI_Datatype type;
};

static bool side_open(struct side *side, jarray array, jlong origin, MPI_Datatype type) {
    JNIEnv *env = side->env;
    side->place = (struct place){(*env)->NewGlobalRef(env, array), origin};
    return CALL(side->place.array ? bridge_movable(type, &side->type) : MPI_ERR_NO_MEM);
}

static void side_close(struct side *side) {
    if (side->type) (void)ATTEMPT(MPI_Type_free(&side->type));
    if (side->place.array) (*side->env)->DeleteGlobalRef(side->env, side->place.array);
}

#define SIDE(name) __attribute__((cleanup(side_close))) struct side name = {.env = env}

NATIVE(void, sendLong, int mode, jarray array, jlong origin, int count, MPI_Datatype type, int dest, int tag,
       MPI_Comm comm) {
    SIDE(out);
    if (side_open(&out, array, origin, type)) CALL(sends[mode](&out.place, count, out.type, dest, tag, comm));
}

NATIVE(void, receiveLong, jarray array, jlong origin, int count, MPI_Datatype type, int source, int tag,
       MPI_Comm comm, jlongArray outcome) {
    SIDE(in);
    if (side_open(&in, array, origin, type))
        Java_weft_Native_receive(env, class, &in.place, count, in.type, source, tag, comm, outcome);
}

NATIVE(void, sendReceiveLong, jarray out_array, jlong out_origin, int out_count, MPI_Datatype out_type,
       int dest, int send_tag, jarray in_array, jlong in_origin, int in_count, MPI_Datatype in_type,
       int source, int receive_tag, MPI_Comm comm, jlongArray outcome) {
    SIDE(out);
    SIDE(in);
    MPI_Status status;
    if (side_open(&out, out_array, out_origin, out_type) && side_open(&in, in_array, in_origin, in_type) &&
        CALL(MPI_Sendrecv(&out.place, out_count, out.type, dest, send_tag, &in.place, in_count, in.type,
                          source, receive_tag, comm, &status)))
        report(env, outcome, &status, false, MPI_SUCCESS);
}

NATIVE(MPI_Request, startSend, int mode, void *data, int count, MPI_Datatype type, int dest, int tag,
       MPI_Comm comm) {
    RETURN(MPI_Request, send_starts[mode](data, count, type, dest, tag, comm, &out));
}

NATIVE(MPI_Request, startReceive, void *data, int count, MPI_Datatype type, int source, int tag,
       MPI_Comm comm) {
    RETURN(MPI_Request, MPI_Irecv(data, count, type, source, tag, comm, &out));
}

NATIVE(jboolean, probe, int source, int tag, MPI_Comm comm, jboolean wait, jlongArray outcome) {
    MPI_Status status;
    int found = true;
    if (!CALL(wait ? MPI_Probe(source, tag, comm, &status)
                   : MPI_Iprobe(source, tag, comm, &found, &status)) ||
        !found)
        return false;
    report(env, outcome, &status, false, MPI_SUCCESS);
    return true;
}

/* Returns the index of a request that has ended, well or badly, or a negative number. */
NATIVE(int, completeAny, jlongArray handles, jboolean wait, jlongArray outcome) {
    MPI_Request *requests = (MPI_Request *)(*env)->GetLongArrayElements(env, handles, NULL);
    if (!requests) return MPI_UNDEFINED;
    MPI_Status status = {0};
    int count = LENGTH(handles), index = MPI_UNDEFINED, done, cancelled = false;
    int error = ATTEMPT(wait ? MPI_Waitany(count, requests, &index, &status)
                             : MPI_Testany(count, requests, &index, &done, &status));
    bool ended = index >= 0 && requests[index] == MPI_REQUEST_NULL;
    (*env)->ReleaseLongArrayElements(env, handles, (jlong *)requests, JNI_ABORT);
    if (!ended) {
        bridge_check(env, error);
        return MPI_UNDEFINED;
    }
    MPI_Test_cancelled(&status, &cancelled);
    report(env, outcome, &status, cancelled, error);
    return index;
}

NATIVE(void, cancel, MPI_Request request) { CALL(MPI_Cancel(&request)); }
NATIVE(void, freeRequest, MPI_Request request) { CALL(MPI_Request_free(&request)); }
NATIVE(void, attach, void *memory, jlong bytes) { CALL(MPI_Buffer_attach_c(memory, bytes)); }

NATIVE(void *, detach) {
    MPI_Count bytes;
    RETURN(void *, MPI_Buffer_detach_c((void *)&out, &bytes));
}

/* ---- Collectives ---- */

NATIVE(void, barrier, MPI_Comm comm) { CALL(MPI_Barrier(comm)); }

NATIVE(void, exchange, int pattern, void *out, int out_count, MPI_Datatype out_type, void *in, int in_count,
       MPI_Datatype in_type, int root, MPI_Comm comm) {
    switch ((enum pattern)pattern) {
    case BCAST:
        CALL(out ? MPI_Bcast(out, out_count, out_type, root, comm)
                 : MPI_Bcast(in, in_count, in_type, root, comm));
        break;
    case GATHER: CALL(MPI_Gather(out, out_count, out_type, in, in_count, in_type, root, comm)); break;
    case SCATTER: CALL(MPI_Scatter(out, out_count, out_type, in, in_count, in_type, root, comm)); break;
    case ALLGATHER: CALL(MPI_Allgather(out, out_count, out_type, in, in_count, in_type, comm)); break;
    case ALLTOALL: CALL(MPI_Alltoall(out, out_count, out_type, in, in_count, in_type, comm)); break;
    }
}

/* Each table holds the counts of a side's blocks and then their displacements. */
NATIVE(void, exchangeVarying, int pattern, void *out, jintArray sent_array, MPI_Datatype out_type, void *in,
       jintArray received_array, MPI_Datatype in_type, int root, MPI_Comm comm) {
    int out_blocks = LENGTH(sent_array) / 2, in_blocks = LENGTH(received_array) / 2;
    INTS(sent);
    INTS(received);
    if (!sent.at || !received.at) return;
    const int *out_counts = sent.at, *out_places = sent.at + out_blocks;
    const int *in_counts = received.at, *in_places = received.at + in_blocks;
    if (pattern == GATHER)
        CALL(MPI_Gatherv(out, *out_counts, out_type, in, in_counts, in_places, in_type, root, comm));
    else if (pattern == SCATTER)
        CALL(MPI_Scatterv(out, out_counts, out_places, out_type, in, *in_counts, in_type, root, comm));
    else if (pattern == ALLGATHER)
        CALL(MPI_Allgatherv(out, *out_counts, out_type, in, in_counts, in_places, in_type, comm));
    else
        CALL(MPI_Alltoallv(out, out_counts, out_places, out_type, in, in_counts, in_places, in_type, comm));
}

NATIVE(void, reduce, int form, void *out, void *in, int count, jintArray shares_array, MPI_Datatype type,
       MPI_Op op, int root, MPI_Comm comm) {
    INTS(shares);
    switch ((enum form)form) {
    case REDUCE: CALL(MPI_Reduce(out, in, count, type, op, root, comm)); break;
    case ALLREDUCE: CALL(MPI_Allreduce(out, in, count, type, op, comm)); break;
    case SCAN: CALL(MPI_Scan(out, in, count, type, op, comm)); break;
    case REDUCE_SCATTER: CALL(MPI_Reduce_scatter(out, in, shares.at, type, op, comm)); break;
    }
}
