/* The attributes and names that communicators, datatypes and windows carry. */
#pragma once

#include "object/object.h"

/* A key serves objects of one kind. The callbacks have that kind's MPI types, or are the predefined ones. */
typedef void any_function(void);
int keyval_create(enum handle_kind kind, any_function *copy, any_function *delete, void *state, int *key);

/* How to call the callbacks of another language. `handle` is the object's. */
struct keyval_caller {
    int (*copy)(any_function *copy, enum handle_kind kind, uint32_t handle, int key, void *state, void *value,
                void **result, int *keep);
    int (*delete)(any_function *delete, enum handle_kind kind, uint32_t handle, int key, void *value,
                  void *state);
    bool takes_integers;
};

int keyval_create_with(const struct keyval_caller *caller, enum handle_kind kind, any_function *copy,
                       any_function *delete, void *state, int *key);

/* The key stays valid for as long as any attribute has it. */
int keyval_free(enum handle_kind kind, int *key);

/* All of these may call the program's callbacks, and release the lock to do so. */
int attribute_set(struct object *object, int key, void *value);
int attribute_get(struct object *object, int key, void **value, int *found);
int attribute_delete(struct object *object, int key);
int attribute_copy_all(struct object *from, struct object *to);
int attribute_delete_all(struct object *object); /* the newest first */

/* Fortran's attributes are integers. C sees a pointer to one, and Fortran sees C's pointer as an integer. */
int attribute_set_integer(struct object *object, int key, intptr_t value);
int attribute_get_integer(struct object *object, int key, intptr_t *value, int *found);

/* Forgets the attributes without calling anything. */
void attribute_discard_all(struct object *object);

int object_set_name(struct object *object, const char *name);

/* Gives `fallback` if no name has been set. */
int object_get_name(const struct object *object, const char *fallback, char *name, int *length);
