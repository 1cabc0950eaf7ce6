/* A callback may do anything, even set or delete other attributes of its own object. So no pointer into a
 * list is kept across one, except to the attribute being deleted, which is marked so that nobody else frees
 * it. */
#include "object/attribute.h"

#include <search.h>

#include "base/list.h"
#include "object/error.h"

struct keyval {
    struct object object;
    enum handle_kind serves;
    bool freed; /* by the program */
    const struct keyval_caller *caller;
    any_function *copy, *delete;
    void *state;
};

struct attribute {
    struct keyval *keyval; /* a reference; first, since the tree compares it */
    struct list link;
    void *value;
    bool is_integer, dying;
};

/* A key can have a second attribute while its first is dying. The tree then has only the second. */
struct attributes {
    struct list by_age; /* the oldest first; never empty */
    void *by_key;       /* a tree */
};

/* On a little-endian machine the pointer serves for an integer of either width. */
static void *value_as_seen(struct attribute *attribute, bool as_integer) {
    return attribute->is_integer && !as_integer ? &attribute->value : attribute->value;
}

/* ---- Keys ---- */

#define CALLER_IN_C(name, Name, lower)                                                                       \
    static int name##_copy(any_function *copy, enum handle_kind kind, uint32_t handle, int key, void *state, \
                           void *value, void **result, int *keep) {                                          \
        return ((MPI_##Name##_copy_attr_function *)copy)(handle_encode_##lower(handle), key, state, value,   \
                                                         result, keep);                                      \
    }                                                                                                        \
    static int name##_delete(any_function *delete, enum handle_kind kind, uint32_t handle, int key,          \
                             void *value, void *state) {                                                     \
        return ((MPI_##Name##_delete_attr_function *)delete)(handle_encode_##lower(handle), key, value,      \
                                                             state);                                         \
    }                                                                                                        \
    static const struct keyval_caller name = {name##_copy, name##_delete, false}

CALLER_IN_C(comm_caller, Comm, comm);
CALLER_IN_C(type_caller, Type, type);
CALLER_IN_C(win_caller, Win, win);

static void keyval_destroy(struct object *object) { free(object); }

static const struct object_class keyval_class = {HANDLE_KEYVAL, keyval_destroy};

int keyval_create_with(const struct keyval_caller *caller, enum handle_kind kind, any_function *copy,
                       any_function *delete, void *state, int *key) {
    struct keyval *keyval = object_create(&keyval_class, sizeof *keyval);
    if (!keyval) return fail_no_memory("an attribute key");
    *keyval = (struct keyval){keyval->object, kind, false, caller, copy, delete, state};
    *key = (int)object_export(&keyval->object);
    return MPI_SUCCESS;
}

int keyval_create(enum handle_kind kind, any_function *copy, any_function *delete, void *state, int *key) {
    const struct keyval_caller *caller = kind == HANDLE_COMM   ? &comm_caller
                                         : kind == HANDLE_TYPE ? &type_caller
                                                               : &win_caller;
    return keyval_create_with(caller, kind, copy, delete, state, key);
}

static int keyval_find(enum handle_kind kind, int key, struct keyval **keyval) {
    *keyval = handle_find(HANDLE_KEYVAL, (uint32_t)key);
    if (*keyval && (*keyval)->serves == kind) return MPI_SUCCESS;
    if (*keyval)
        fail(MPI_ERR_KEYVAL, "the key was made for %s, not for %s", kind_plural((*keyval)->serves),
             kind_plural(kind));
    else if (key == MPI_KEYVAL_INVALID)
        fail(MPI_ERR_KEYVAL, "the key is MPI_KEYVAL_INVALID");
    else
        fail(MPI_ERR_KEYVAL, "the key (%#x) is predefined, has been freed, or was never created", key);
    return MPI_ERR_KEYVAL;
}

int keyval_free(enum handle_kind kind, int *key) {
    struct keyval *keyval;
    TRY(keyval_find(kind, *key, &keyval));
    *key = MPI_KEYVAL_INVALID;
    if (keyval->freed) return MPI_SUCCESS;
    keyval->freed = true;
    object_release(keyval);
    return MPI_SUCCESS;
}

/* ---- Callbacks ---- */

/* The callback can use the object's handle even if the program has none yet, or none any more. */
static struct paused_call callback_begin(struct object *object) {
    object_export(object_retain(object));
    return call_pause();
}

static int callback_end(struct object *object, struct paused_call paused, const char *which, int code) {
    call_resume(paused);
    object_withdraw(object);
    object_release(object);
    if (code == MPI_SUCCESS) return MPI_SUCCESS;
    return fail(error_is_code(code) ? code : MPI_ERR_OTHER, "an attribute's %s callback returned %d", which,
                code);
}

static int call_delete(struct object *object, struct attribute *attribute) {
    const struct keyval *keyval = attribute->keyval;
    if (!keyval->delete) return MPI_SUCCESS;
    void *value = value_as_seen(attribute, keyval->caller->takes_integers);
    struct paused_call paused = callback_begin(object);
    int code = keyval->caller->delete (keyval->delete, object->class->kind, object->handle,
                                       (int)keyval->object.handle, value, keyval->state);
    return callback_end(object, paused, "delete", code);
}

static int call_copy(struct object *object, struct attribute *original, struct attribute *copy, int *keep) {
    const struct keyval *keyval = original->keyval;
    *copy = *original;
    *keep = keyval->copy == (any_function *)MPI_COMM_DUP_FN; /* the same value for every kind */
    if (*keep || !keyval->copy) return MPI_SUCCESS;
    copy->is_integer = keyval->caller->takes_integers;
    void *value = copy->value = value_as_seen(original, copy->is_integer);
    struct paused_call paused = callback_begin(object);
    int code = keyval->caller->copy(keyval->copy, object->class->kind, object->handle,
                                    (int)keyval->object.handle, keyval->state, value, &copy->value, keep);
    return callback_end(object, paused, "copy", code);
}

/* ---- Attributes ---- */

static int compare_keys(const void *a, const void *b) {
    uint32_t left = (*(struct keyval *const *)a)->object.handle,
             right = (*(struct keyval *const *)b)->object.handle;
    return (left > right) - (left < right);
}

static struct attribute *attribute_of(struct list *link) {
    return CONTAINER_OF(link, struct attribute, link);
}

static struct attribute *attribute_find(const struct object *object, const struct keyval *keyval) {
    struct attribute **found =
        object->attributes ? tfind(&keyval, &object->attributes->by_key, compare_keys) : NULL;
    return found ? *found : NULL;
}

static void drop_if_empty(struct object *object) {
    if (!list_is_empty(&object->attributes->by_age)) return;
    free(object->attributes);
    object->attributes = NULL;
}

static int attribute_add(struct object *object, struct keyval *keyval, void *value, bool is_integer) {
    if (!object->attributes) {
        if (!(object->attributes = calloc(1, sizeof *object->attributes)))
            return fail_no_memory("an attribute");
        list_init(&object->attributes->by_age);
    }
    struct attribute *attribute = malloc(sizeof *attribute), **place = NULL;
    if (attribute) {
        *attribute = (struct attribute){.keyval = keyval, .value = value, .is_integer = is_integer};
        place = tsearch(attribute, &object->attributes->by_key, compare_keys);
    }
    if (!place) {
        free(attribute);
        drop_if_empty(object);
        return fail_no_memory("an attribute");
    }
    *place = attribute;
    object_retain(keyval);
    list_append(&object->attributes->by_age, &attribute->link);
    return MPI_SUCCESS;
}

static void attribute_unlink(struct object *object, struct attribute *attribute) {
    if (attribute_find(object, attribute->keyval) == attribute)
        tdelete(attribute, &object->attributes->by_key, compare_keys);
    list_remove(&attribute->link);
    drop_if_empty(object);
    object_release(attribute->keyval);
    free(attribute);
}

/* The attribute stays if its callback fails. */
static int attribute_remove(struct object *object, struct attribute *attribute) {
    if (!attribute || attribute->dying) return MPI_SUCCESS;
    attribute->dying = true;
    object_retain(object);
    int error = call_delete(object, attribute);
    attribute->dying = false;
    if (!error) attribute_unlink(object, attribute);
    object_release(object);
    return error;
}

static int attribute_store(struct object *object, int key, void *value, bool is_integer) {
    struct keyval *keyval;
    TRY(keyval_find(object->class->kind, key, &keyval));
    object_retain(keyval);
    int error = MPI_SUCCESS;
    /* Another thread may set the key again while the old value's callback runs. */
    for (struct attribute *old; !error && (old = attribute_find(object, keyval)) && !old->dying;)
        error = attribute_remove(object, old);
    if (!error) error = attribute_add(object, keyval, value, is_integer);
    object_release(keyval);
    return error;
}

int attribute_set(struct object *object, int key, void *value) {
    return attribute_store(object, key, value, false);
}

int attribute_set_integer(struct object *object, int key, intptr_t value) {
    return attribute_store(object, key, (void *)value, true);
}

static int attribute_load(struct object *object, int key, bool as_integer, void **value, int *found) {
    struct keyval *keyval;
    TRY(keyval_find(object->class->kind, key, &keyval));
    struct attribute *attribute = attribute_find(object, keyval);
    if (attribute) *value = value_as_seen(attribute, as_integer);
    *found = attribute != NULL;
    return MPI_SUCCESS;
}

int attribute_get(struct object *object, int key, void **value, int *found) {
    return attribute_load(object, key, false, value, found);
}

int attribute_get_integer(struct object *object, int key, intptr_t *value, int *found) {
    void *bits = NULL;
    TRY(attribute_load(object, key, true, &bits, found));
    if (*found) *value = (intptr_t)bits;
    return MPI_SUCCESS;
}

int attribute_delete(struct object *object, int key) {
    struct keyval *keyval;
    TRY(keyval_find(object->class->kind, key, &keyval));
    return attribute_remove(object, attribute_find(object, keyval));
}

int attribute_delete_all(struct object *object) {
    while (object->attributes) {
        struct list *all = &object->attributes->by_age, *newest = all->prev;
        while (newest != all && attribute_of(newest)->dying) newest = newest->prev;
        if (newest == all) break;
        TRY(attribute_remove(object, attribute_of(newest)));
    }
    return MPI_SUCCESS;
}

void attribute_discard_all(struct object *object) {
    while (object->attributes) attribute_unlink(object, attribute_of(object->attributes->by_age.prev));
}

static int attribute_copy(struct object *from, struct object *to, struct keyval *keyval) {
    struct attribute *original = attribute_find(from, keyval), copy;
    if (!original) return MPI_SUCCESS;
    int keep;
    TRY(call_copy(from, original, &copy, &keep));
    if (!keep) return MPI_SUCCESS;
    int error = attribute_add(to, keyval, copy.value, copy.is_integer);
    if (error) call_delete(to, &copy);
    return error;
}

int attribute_copy_all(struct object *from, struct object *to) {
    if (!from->attributes) return MPI_SUCCESS;
    struct list *all = &from->attributes->by_age;
    size_t count = 0;
    for (struct list *link = all->next; link != all; link = link->next) count++;
    void **keyvals = malloc((count + 1) * sizeof *keyvals);
    if (!keyvals) return fail_no_memory("an attribute");
    count = 0;
    for (struct list *link = all->next; link != all; link = link->next)
        keyvals[count++] = object_retain(attribute_of(link)->keyval);
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        if (!error) error = attribute_copy(from, to, keyvals[i]);
        object_release(keyvals[i]);
    }
    free(keyvals);
    /* The copies that were made may own memory of the program's. */
    if (error) attribute_delete_all(to);
    return error;
}
