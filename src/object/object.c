#include "object/object.h"

#include <pthread.h>

#include "boot/boot.h"
#include "object/attribute.h"
#include "object/error.h"
#include "object/info.h"

static bool is_of_vci(enum handle_kind kind) { return kind == HANDLE_REQUEST || kind == HANDLE_MESSAGE; }

static bool is_shared(enum handle_kind kind) {
    return kind == HANDLE_TYPE || kind == HANDLE_OP || kind == HANDLE_ERRHANDLER;
}

void *object_create_under(int lock, const struct object_class *class, size_t size) {
    ASSERT(!locks_are_several() || lock_is_held(&locks[lock]));
    /* malloc has a per-thread cache that calloc does not use. */
    struct object *object = malloc(size);
    uint32_t handle = object ? handle_create(lock, object) : 0;
    if (!handle) {
        free(object);
        return NULL;
    }
    *object = (struct object){.class = class,
                              .slot = handle_slot_of(handle),
                              .handle = handle,
                              .references = 1,
                              .counting = is_shared(class->kind) ? COUNTING_SHARED : COUNTING_PLAIN,
                              .lock = (uint8_t)lock};
    memset(object + 1, 0, size - sizeof *object);
    return object;
}

void *object_create(const struct object_class *class, size_t size) {
    return object_create_under(0, class, size);
}

void object_predefine(struct object *object, const struct object_class *class, uint32_t handle) {
    *object = (struct object){.class = class,
                              .handle = handle,
                              .references = 1,
                              .exports = 1,
                              .predefined = true,
                              .counting = COUNTING_NONE};
    handle_predefine(class->kind, handle, object);
}

/* ---- Ending ---- */

static struct {
    pthread_mutex_t mutex;
    struct object **objects;
    size_t count;
} deferred = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Without memory for the list, the object stays until the process ends. */
void object_release_later(struct object *object) {
    pthread_mutex_lock(&deferred.mutex);
    struct object **objects = array_extend(deferred.objects, deferred.count, sizeof(struct object *));
    if (objects) (deferred.objects = objects)[deferred.count++] = object;
    pthread_mutex_unlock(&deferred.mutex);
}

/* No other thread is under any lock, so none can add to the list. A child of fork() must leave the objects
 * alone, since they share memory with its parent. */
void objects_release_deferred(void) {
    if (likely(!deferred.objects) || boot.is_forked) return;
    struct object **objects = deferred.objects;
    size_t count = deferred.count;
    deferred.objects = NULL;
    deferred.count = 0;
    for (size_t i = 0; i < count; i++) object_release(objects[i]);
    free(objects);
}

void owner_keep_for_raise(struct object *owner) {
    if (owner && owner->counting != COUNTING_NONE && owner->exports == 0 && !locks_have_one_caller())
        object_release_later(object_retain(owner));
}

static void object_strip(struct object *object) {
    if (object->attributes) attribute_discard_all(object);
    object_release(object->errhandler);
    free(object->name);
}

void object_retire_predefined(struct object *object) {
    object_strip(object);
    object->errhandler = NULL;
    object->name = NULL;
    handle_undefine(object->handle);
}

void object_destroy(struct object *object) {
    bool is_local = is_of_vci(object->class->kind);
    if (locks_are_several() && !is_local && !lock_is_held(MAIN_LOCK)) {
        object->references = 1;
        object_release_later(object);
        return;
    }
    object_strip(object);
    handle_destroy(is_local ? object->lock : 0, object->handle);
    object->class->destroy(object);
}

int object_release_on(int error, void *result) {
    if (!error) return MPI_SUCCESS;
    void *object, *none = NULL;
    memcpy(&object, result, sizeof object);
    memcpy(result, &none, sizeof none);
    object_release(object);
    return error;
}

void object_prepare(void) {
    errhandler_prepare();
    info_prepare();
}

int object_set_name(struct object *object, const char *name) {
    size_t length = strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && name[length - 1] == ' ') length--;
    char *copy = strndup(name, length);
    if (!copy) return fail_no_memory("a name");
    free(object->name);
    object->name = copy;
    return MPI_SUCCESS;
}

int object_get_name(const struct object *object, const char *fallback, char *name, int *length) {
    *length = text_copy(name, MPI_MAX_OBJECT_NAME, object && object->name ? object->name : fallback);
    return MPI_SUCCESS;
}

int text_copy(char *to, size_t room, const char *text) {
    size_t length = strnlen(text, room - 1);
    memcpy(to, text, length);
    to[length] = 0;
    return (int)length;
}
