/* What holds for a list of hosts, wherever it is from. */
#pragma once

// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/buffer.c"
#include "launcher/cli/hostlist.c"
#include "launcher/cli/textfile.c"
// NOLINTEND(bugprone-suspicious-include)
#include "fuzz/fuzz.h"

enum { MOST_NAMES = 2000 }; /* more would only take time */

/* How many names a well-formed list stands for. */
static double count_names(const char *nodes) {
    double total = 0, product = 1, choices = 0;
    for (bool is_inside = false; *nodes; nodes++) {
        if (*nodes == '[' || (is_inside && *nodes == ',')) {
            char *end;
            double first = (double)strtoul(nodes + 1, &end, 10);
            double last = *end == '-' ? (double)strtoul(end + 1, NULL, 10) : first;
            choices = (is_inside ? choices : 0) + (last >= first ? last - first + 1 : 1);
            is_inside = true;
        } else if (is_inside && *nodes == ']') {
            product *= choices;
            is_inside = false;
        } else if (*nodes == ',') {
            total += product;
            product = 1;
        }
    }
    return total + product;
}

/* A name goes to ssh as an argument, and may be given to a shell by a launch agent. */
static void check_hosts(const struct hostlist *list, const char *complaint) {
    REQUIRE(complaint ? *complaint != '\0' : list->count > 0);
    REQUIRE(list->count <= HOSTLIST_MAX_ENTRIES);
    for (int i = 0; i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        REQUIRE(*entry->name && *entry->name != '-' && strlen(entry->name) < NODE_NAME_ROOM);
        REQUIRE(!strpbrk(entry->name, " \t\r\n'\"`$\\;&|<>(){}[]*?!#~,="));
        REQUIRE(!entry->interface || (*entry->interface && !strpbrk(entry->interface, " ,=")));
        REQUIRE(entry->slots >= 0 && entry->slots <= NODE_MAX_RANKS);
        REQUIRE(!entry->max_slots || entry->slots <= entry->max_slots);
    }
}
