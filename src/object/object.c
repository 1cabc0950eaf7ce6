#include "object/object.h"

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

void object_destroy(struct object *object) {
    if (object->predefined) return;
    object_release(object->errhandler);
    free(object->name);
    handle_destroy(object->handle);
    object->class->destroy(object);
}
