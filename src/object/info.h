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

int info_set_number(struct info *info, const char *key, int64_t value);

/* Whether the value is "true" or "false"; `fallback` if it is missing or neither. `info` may be NULL. */
bool info_flag(const struct info *info, const char *key, bool fallback);

int info_count(const struct info *info);
void info_clear(struct info *info);

/* MPI_INFO_ENV. It is empty until src/entry fills it. */
extern struct info *const info_environment;
void info_prepare(void);

/* ---- The program's calls ---- */

int check_info_key(const char *name, const char *key);

int info_get(const struct info *info, const char *key, int longest, char *value, int *found);
int info_get_length(const struct info *info, const char *key, int *length, int *found);
int info_get_string(const struct info *info, const char *key, int *room, char *value, int *found);
int info_get_key(const struct info *info, int n, char *key);
int info_delete(struct info *info, const char *key);
int info_free(struct info **info);
