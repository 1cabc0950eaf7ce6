#include "object/object.h"

#include "object/attribute.h"
#include "object/error.h"
#include "object/info.h"

void *object_create(const struct object_class *class, size_t size) {
    /* malloc has a per-thread cache that calloc does not use. */
    struct object *object = malloc(size);
    uint32_t handle = object ? handle_create(object) : 0;
    if (!handle) {
        free(object);
        return NULL;
    }
    *object = (struct object){.class = class, .handle = handle, .references = 1};
    memset(object + 1, 0, size - sizeof *object);
    return object;
}

void object_predefine(struct object *object, const struct object_class *class, uint32_t handle) {
    /* Counting goes on as for any object, so that the hot paths need no test; it starts far from zero. */
    *object = (struct object){.class = class,
                              .handle = handle,
                              .references = INT32_MAX / 2,
                              .exports = INT32_MAX / 2,
                              .predefined = true};
    handle_predefine(class->kind, handle, object);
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
    if (object->predefined) return;
    object_strip(object);
    handle_destroy(object->handle);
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
