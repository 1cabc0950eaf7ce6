/* What all of MPI's objects share: a handle, a lifetime, and perhaps a handler, attributes and a name.
 *
 * An object lives while anything refers to it, but its handle works only while the program holds one of
 * those references. So freeing a datatype in use is safe, and using the freed handle is an error.
 *
 * An object belongs to one lock (base/sync/lock.h), under which its references are counted. For a
 * communicator, a request or a message that is the lock of its VCI, and for the rest the main one. Datatypes,
 * operations and error handlers are used under any lock, so they are counted atomically once there are
 * several. Predefined objects are not counted at all. */
#pragma once

#include "abi/abi.h"
#include "base/sync/call.h"

struct object;

struct object_class {
    enum handle_kind kind;
    void (*destroy)(struct object *object); /* frees the rest, and the memory */
};

enum counting { COUNTING_NONE, COUNTING_PLAIN, COUNTING_SHARED };

/* The first member of every object. */
struct object {
    const struct object_class *class;
    struct handle_slot *slot; /* NULL if it is predefined */
    uint32_t handle;
    int32_t references;
    int32_t exports; /* how many of the references are the program's */
    bool predefined;
    uint8_t counting;              /* an enum counting */
    uint8_t lock;                  /* its number */
    struct errhandler *errhandler; /* a reference, or NULL */
    struct attributes *attributes; /* NULL if it has none */
    char *name;                    /* on the heap, or NULL */
};

/* A zeroed object of `size` bytes with one reference, or NULL when memory has run out. */
void *object_create(const struct object_class *class, size_t size);

/* The same for a request or a message, which is made and destroyed under the lock of its VCI alone. */
void *object_create_under(int lock, const struct object_class *class, size_t size);

/* Gives a static object its fixed handle. It is never destroyed. */
void object_predefine(struct object *object, const struct object_class *class, uint32_t handle);

/* Takes that handle away again, and frees the name, the handler and the attributes. */
void object_retire_predefined(struct object *object);

/* Any other object is destroyed under the main lock. A thread that lacks it leaves that for later. */
void object_destroy(struct object *object);

/* Gives up a reference from under any lock. It takes effect at the next objects_release_deferred, which needs
 * all the locks. */
void object_release_later(struct object *object);
void objects_release_deferred(void);

/* Returns whether no reference is left. */
static ALWAYS_INLINE bool object_count(struct object *object, int change) {
    if (object->counting == COUNTING_NONE) return false;
    if (unlikely(object->counting == COUNTING_SHARED) && locks_are_several())
        return __atomic_add_fetch(&object->references, change, __ATOMIC_ACQ_REL) == 0;
    ASSERT(!locks_are_several() || lock_is_held(&locks[object->lock]));
    return (object->references += change) == 0;
}

/* These two take any object, or NULL. */
static inline void *object_retain(void *object) {
    if (object) object_count(object, 1);
    return object;
}

static inline void object_release(void *object) {
    if (object && object_count(object, -1)) object_destroy(object);
}

/* A quicker pair for the owner of a request or a team, or NULL, under the owner's lock. It counts even a
 * predefined object, so it must not be mixed with the pair above. */
static inline struct object *owner_retain(struct object *owner) {
    ASSERT(!owner || !locks_are_several() || lock_is_held(&locks[owner->lock]));
    if (owner) owner->references++;
    return owner;
}

static inline void owner_release(struct object *owner) {
    if (owner && unlikely(--owner->references == 0)) object_destroy(owner);
}

/* For a call that has failed after a wait, before it gives up its reference. Another thread may have freed
 * the owner's handle meanwhile, and error_raise still needs the object. */
COLD void owner_keep_for_raise(struct object *owner);

/* Ends a constructor: if there is an error, releases the object that `result` points to and nulls it. */
int object_release_on(int error, void *result);

/* Makes one of the caller's references the program's. Returns the handle. */
static inline uint32_t object_export(struct object *object) {
    if (object->counting != COUNTING_NONE && object->exports++ == 0)
        handle_publish(object->slot, object->class->kind, object->handle);
    return object->handle;
}

/* Takes a reference back from the program; it is the caller's again. */
static inline void object_withdraw(struct object *object) {
    if (object->counting != COUNTING_NONE && --object->exports == 0)
        handle_withdraw(object->slot, object->handle);
}

/* The program gives up a reference. */
static inline void object_free(struct object *object) {
    if (object->predefined) return;
    object_withdraw(object);
    object_release(object);
}

/* Gives the program as much of `text` as fits in `room` bytes with the terminator. Returns that length. */
int text_copy(char *to, size_t room, const char *text);

/* ---- Errors ----
 * An error travels up as its class. Its explanation waits here for the entry point that raises it. */

/* Ranks send explanations to each other, so this is the same in every ABI. */
enum { ERROR_DETAIL_ROOM = 512 };

/* Notes the explanation, which says what was given and what was expected, and returns `error_class`. */
COLD PRINTF_LIKE(2) int fail(int error_class, const char *format, ...);
COLD int fail_no_memory(const char *what);

/* The latest explanation that this thread has given for this class, or "". */
const char *error_detail(int error_class);

/* Makes that the one which MPI_Error_string gives this thread. error_raise does so for the code that it
 * raises; this is for codes that reach the program in another way. */
COLD void error_publish(int code);

/* Sends the present call's error to this object's handler, and not to that of the call's arguments. */
void error_blame(struct object *object);

/* Hands the present call's error to the handler of `owner`, or else of MPI_COMM_SELF. Returns the code. */
COLD int error_raise(int code, struct object *owner);

/* Predefines the objects of this folder. */
void object_prepare(void);
