/* Lists of hosts, as users and Slurm write them. The parsers append to a list, and touch nothing else. They
 * return NULL, or what is wrong, in a text that lasts until the next call. */
#pragma once

#include "base/base.h"

enum { HOSTLIST_MAX_ENTRIES = 1 << 20, HOSTFILE_MAX_BYTES = 64 * MIB };

/* A host may have several entries. */
struct host_entry {
    char *name;
    int slots;
    int max_slots; /* 0 if there is no limit */
};

struct hostlist {
    struct host_entry *entries;
    int count;
};

/* "a:4,b,[fe80::1]:2" */
const char *hostlist_parse(struct hostlist *list, const char *text);

/* A host a line, as "a:4" or "a slots=4 max_slots=8". `line` becomes the number of the line at fault. */
const char *hostlist_parse_file(struct hostlist *list, const char *bytes, size_t length, int *line);

/* "n[01-03,7],gpu1" and "4(x4),2". Without `task_counts` each host has one slot. */
const char *hostlist_parse_slurm(struct hostlist *list, const char *nodes, const char *task_counts);

const char *hostlist_add(struct hostlist *list, const char *name, int slots, int max_slots);
void hostlist_free(struct hostlist *list);
