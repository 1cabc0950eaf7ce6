/* Lists of hosts, as users and batch systems write them. The parsers append to a list, and touch nothing
 * else. They return NULL, or a complaint. */
#pragma once

#include "launcher/cli/textfile.h"

enum { HOSTLIST_MAX_ENTRIES = 1 << 20 };

/* A host may have several entries. */
struct host_entry {
    char *name;
    int slots;
    int max_slots;   /* 0 if there is no limit */
    char *interface; /* the name or address of the one that its ranks are to use; NULL for any */
};

struct hostlist {
    struct host_entry *entries;
    int count;
};

/* "a:4,b,n[01-04]:2,[fe80::1]:2" */
const char *hostlist_parse(struct hostlist *list, const char *text);

/* A line of a hostfile, for textfile.h: "a:4", "a 4", "a slots=4 max_slots=8", "a:4 user=me ifhn=a-ib", or
 * Grid Engine's "a 4 all.q@a UNDEFINED". */
const char *hostlist_parse_line(void *list, char *line);

/* Slurm's "n[01-03,7],gpu1" and "4(x4),2". Without `task_counts` each host has one slot. */
const char *hostlist_parse_slurm(struct hostlist *list, const char *nodes, const char *task_counts);

/* LSF's "a 4 b 2" */
const char *hostlist_parse_lsf(struct hostlist *list, const char *text);

/* Copies the entry's texts. */
const char *hostlist_add(struct hostlist *list, struct host_entry entry);
void hostlist_free(struct hostlist *list);
