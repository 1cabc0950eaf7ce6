/* Info objects: string values under string keys, in the order of their first setting. */
#pragma once

#include "object/object.h"

struct info;

/* The value, or NULL. `info` may be NULL. */
const char *info_find(const struct info *info, const char *key);

int info_create(struct info **info);
int info_set(struct info *info, const char *key, const char *value);

/* A new object with the same entries. `info` may be NULL. */
int info_dup(const struct info *info, struct info **copy);
