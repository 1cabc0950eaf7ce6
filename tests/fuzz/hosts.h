/* What holds for a list of hosts, wherever it is from. */
#pragma once

// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/buffer.c"
#include "launcher/cli/hostlist.c"
// NOLINTEND(bugprone-suspicious-include)
#include "fuzz/fuzz.h"

/* A name goes to ssh as an argument, and may be given to a shell by a launch agent. */
static void check_hosts(const struct hostlist *list, const char *complaint) {
    REQUIRE(complaint ? *complaint != '\0' : list->count > 0);
    REQUIRE(list->count <= HOSTLIST_MAX_ENTRIES);
    for (int i = 0; i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        REQUIRE(*entry->name && *entry->name != '-' && strlen(entry->name) < NODE_NAME_ROOM);
        REQUIRE(!strpbrk(entry->name, " \t\r\n'\"`$\\;&|<>(){}[]*?!#~,="));
        REQUIRE(entry->slots >= 0 && entry->slots <= NODE_MAX_RANKS);
        REQUIRE(!entry->max_slots || entry->slots <= entry->max_slots);
    }
}
