/* Starting and stopping, errors, memory, and the way back into Java. */
#include "bridge.h"

#include <stdlib.h>
#include <string.h>

#include "mpi_private.h"

atomic_bool bridge_running;

static JavaVM *machine;
static jclass native_class;
static jmethodID raise_method, combine_method;
static jfieldID handle_field;

NATIVE(void, link, jclass handle_class) {
    (*env)->GetJavaVM(env, &machine);
    native_class = (*env)->NewGlobalRef(env, class);
    raise_method = (*env)->GetStaticMethodID(env, class, "raise", "(I)V");
    combine_method = (*env)->GetStaticMethodID(env, class, "combine", "(JJIJ)V");
    handle_field = (*env)->GetFieldID(env, handle_class, "value", "J");
}

bool bridge_check(JNIEnv *env, int error) {
    if (error == MPI_SUCCESS) return true;
    if (!(*env)->ExceptionCheck(env)) (*env)->CallStaticVoidMethod(env, native_class, raise_method, error);
    return false;
}

void *bridge_handle(JNIEnv *env, jobject handle) {
    return (void *)(intptr_t)(*env)->GetLongField(env, handle, handle_field);
}

struct ints ints_open(JNIEnv *env, jintArray array) {
    bool wanted = array && !(*env)->ExceptionCheck(env);
    return (struct ints){env, array, wanted ? (*env)->GetIntArrayElements(env, array, NULL) : NULL};
}

void ints_close(struct ints *ints) {
    if (ints->at) (*ints->env)->ReleaseIntArrayElements(ints->env, ints->array, ints->at, 0);
}

/* ---- The library as a whole ---- */

static int thread_level = MPI_THREAD_MULTIPLE;

static int start(void) {
    int error = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &thread_level);
    if (!error) error = MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (!error) error = MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bridge_running = !error;
    return error;
}

NATIVE(void, start) { bridge_check(env, start()); }
NATIVE(void, finish) {
    bridge_check(env, atomic_exchange(&bridge_running, false) ? MPI_Finalize() : NOT_RUNNING);
}
NATIVE(void, abort, MPI_Comm comm, int code) { CALL(MPI_Abort(comm, code)); }
NATIVE(jboolean, allowsThreadsAtOnce) { return thread_level == MPI_THREAD_MULTIPLE; }
NATIVE(int, liveProcesses, MPI_Comm comm) { RETURN(int, MPIX_Comm_live_processes(comm, &out)); }
NATIVE(double, time) { return MPI_Wtime(); }
NATIVE(double, tick) { return MPI_Wtick(); }

/* Text travels as bytes, since a name that was cut short need not be valid UTF-8. */
static jbyteArray bytes_of(JNIEnv *env, const char *text) {
    jsize length = (jsize)strlen(text);
    jbyteArray bytes = (*env)->NewByteArray(env, length);
    if (bytes) (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
    return bytes;
}

#define RETURN_TEXT(room, call)                                                                              \
    char text[room];                                                                                         \
    int length;                                                                                              \
    return bridge_check(env, call) ? bytes_of(env, text) : NULL

NATIVE(jbyteArray, errorText, int error) {
    RETURN_TEXT(MPI_MAX_ERROR_STRING, MPI_Error_string(error, text, &length));
}

NATIVE(jbyteArray, processorName) {
    RETURN_TEXT(MPI_MAX_PROCESSOR_NAME, ATTEMPT(MPI_Get_processor_name(text, &length)));
}

NATIVE(jbyteArray, name, MPI_Comm comm) {
    RETURN_TEXT(MPI_MAX_OBJECT_NAME, ATTEMPT(MPI_Comm_get_name(comm, text, &length)));
}

NATIVE(void, rename, MPI_Comm comm, jbyteArray name) {
    char text[MPI_MAX_OBJECT_NAME] = {0};
    jsize length = LENGTH(name);
    if (bridge_copy(env, name, 0, text, length < MPI_MAX_OBJECT_NAME ? length : MPI_MAX_OBJECT_NAME - 1,
                    false))
        CALL(MPI_Comm_set_name(comm, text));
}

/* ---- Memory ---- */

NATIVE(void *, allocate, jlong bytes) {
    enum { CACHE_LINE = 64, SHORT = 1024 };
    if (bytes <= SHORT) return malloc(bytes + 1);
    return aligned_alloc(CACHE_LINE, (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
}

NATIVE(void, free, void *memory) { free(memory); }
NATIVE(void *, addressOf, jobject buffer) { return (*env)->GetDirectBufferAddress(env, buffer); }

static char *pin(JNIEnv *env, jarray array, jlong origin) {
    if (!array) return (char *)(intptr_t)origin;
    char *start = (*env)->GetPrimitiveArrayCritical(env, array, NULL);
    return start ? start + origin : NULL;
}

static void unpin(JNIEnv *env, jarray array, jlong origin, char *data, bool changed) {
    if (array) (*env)->ReleasePrimitiveArrayCritical(env, array, data - origin, changed ? 0 : JNI_ABORT);
}

bool bridge_copy(JNIEnv *env, jarray array, jlong origin, void *memory, jlong bytes, bool to_array) {
    if (bytes == 0) return true;
    char *data = pin(env, array, origin);
    if (!data) return bridge_check(env, MPI_ERR_NO_MEM);
    memcpy(to_array ? data : memory, to_array ? memory : data, bytes);
    unpin(env, array, origin, data, to_array);
    return true;
}

NATIVE(void, copy, jarray array, jlong origin, void *memory, jlong bytes, jboolean to_array) {
    bridge_copy(env, array, origin, memory, bytes, to_array);
}

static JNIEnv *current_env(void) {
    JNIEnv *env;
    if ((*machine)->GetEnv(machine, (void **)&env, JNI_VERSION_10) != JNI_OK &&
        (*machine)->AttachCurrentThreadAsDaemon(machine, (void **)&env, NULL) != JNI_OK)
        abort();
    return env;
}

static void *place_pin(void *token) {
    const struct place *place = token;
    JNIEnv *env = current_env();
    char *data = pin(env, place->array, place->origin);
    if (!data) (*env)->FatalError(env, "Weft: no memory to reach an array in the middle of a message");
    return data;
}

static void place_unpin(void *token, void *data, int changed) {
    const struct place *place = token;
    unpin(current_env(), place->array, place->origin, data, changed);
}

int bridge_movable(MPI_Datatype type, MPI_Datatype *movable) {
    return WEFT_Type_movable(type, place_pin, place_unpin, movable);
}

static int pack(struct place *place, int count, MPI_Datatype type, void *memory, jlong bytes, bool to_array) {
    MPI_Count position = 0;
    int error = bridge_movable(type, &type);
    if (error) return error;
    error = to_array ? MPI_Unpack_c(memory, bytes, &position, place, count, type, MPI_COMM_SELF)
                     : MPI_Pack_c(place, count, type, memory, bytes, &position, MPI_COMM_SELF);
    MPI_Type_free(&type);
    return error;
}

/* Only this thread packs, so a local reference serves. */
NATIVE(void, pack, jarray array, jlong origin, int count, jobject layout, void *memory, jlong bytes,
       jboolean to_array) {
    CALL(pack(&(struct place){array, origin}, count, HANDLE(layout), memory, bytes, to_array));
}

/* ---- Reductions written in Java ---- */

/* Runs on whichever Java thread makes progress. The datatype tells Java which reduction this is. */
static void combine(void *in, void *inout, int *count, MPI_Datatype *type) {
    JNIEnv *env = current_env();
    (*env)->CallStaticVoidMethod(env, native_class, combine_method, (jlong)(intptr_t)in,
                                 (jlong)(intptr_t)inout, *count, (jlong)(intptr_t)*type);
    /* Java keeps what the program throws. Only a failure to enter it, for lack of stack, arrives here. */
    if ((*env)->ExceptionCheck(env)) {
        (*env)->ExceptionDescribe(env);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

NATIVE(MPI_Op, javaOperator) { RETURN(MPI_Op, MPI_Op_create(combine, false, &out)); }
NATIVE(void, freeOperator, MPI_Op op) { CALL(MPI_Op_free(&op)); }
