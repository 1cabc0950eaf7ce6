#include "launcher/cli/hostlist.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/text.h"
#include "boot/job.h"

static bool is_ipv6(const char *name) {
    char address[INET6_ADDRSTRLEN + 1];
    const char *user_end = strrchr(name, '@'), *start = user_end ? user_end + 1 : name;
    snprintf(address, sizeof address, "%.*s", (int)strcspn(start, "%"), start);
    return inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

/* A name becomes an argument of ssh, which would take a leading dash for an option. */
static const char *check_name(const char *name) {
    bool is_valid = *name && *name != '-' && !strstr(name, "@-") && (!strchr(name, ':') || is_ipv6(name));
    for (const char *letter = name; *letter; letter++)
        is_valid &= isalnum((unsigned char)*letter) || strchr("-._@%:", *letter);
    if (!is_valid) return complain("'%.80s' is not a host's name", name);
    if (strlen(name) < NODE_NAME_ROOM) return NULL;
    return complain("the name '%.40s...' has more than %d characters", name, NODE_NAME_ROOM - 1);
}

const char *hostlist_add(struct hostlist *list, struct host_entry entry) {
    PASS_ON(check_name(entry.name));
    if (entry.interface) PASS_ON(check_name(entry.interface));
    if (entry.max_slots && entry.slots > entry.max_slots)
        return complain("%s has %d slots, which is more than its max_slots of %d", entry.name, entry.slots,
                        entry.max_slots);
    if (list->count == HOSTLIST_MAX_ENTRIES) return complain("there are more than %d hosts", list->count);
    entry.name = allocated(strdup(entry.name));
    if (entry.interface) entry.interface = allocated(strdup(entry.interface));
    list->entries = allocated(array_extend(list->entries, list->count, sizeof *list->entries));
    list->entries[list->count++] = entry;
    return NULL;
}

void hostlist_free(struct hostlist *list) {
    for (int i = 0; i < list->count; i++) {
        free(list->entries[i].name);
        free(list->entries[i].interface);
    }
    free(list->entries);
    *list = (struct hostlist){0};
}

/* ---- Ranges of names ---- */

/* Returns -1 unless the text starts with a number of up to nine digits. */
static int take_number(const char **text) {
    size_t digits = strspn(*text, DIGITS);
    int number = digits && digits <= 9 ? (int)strtol(*text, NULL, 10) : -1;
    *text += digits;
    return number;
}

/* Adds an entry for every name that starts with the `used` letters of `entry.name` and goes on as `pattern`
 * says. The name has room for NODE_NAME_ROOM letters and a number. */
static const char *expand(struct hostlist *list, struct host_entry entry, size_t used, const char *pattern) {
    size_t plain = strcspn(pattern, "[");
    if (used + plain >= NODE_NAME_ROOM)
        return complain("a host's name has more than %d characters", NODE_NAME_ROOM - 1);
    memcpy(entry.name + used, pattern, plain);
    entry.name[used += plain] = '\0';
    if (!pattern[plain]) return hostlist_add(list, entry);
    const char *range = pattern + plain, *end = strchr(range, ']');
    if (!end) return "a bracket is not closed";
    while (range < end) {
        int width = (int)strspn(++range, DIGITS), first = take_number(&range), last = first;
        if (*range == '-') {
            range++;
            last = take_number(&range);
        }
        if (first < 0 || last < first || (range != end && *range != ','))
            return "a range of nodes is malformed";
        for (int number = first; number <= last; number++)
            PASS_ON(expand(list, entry, used + sprintf(entry.name + used, "%0*d", width, number), end + 1));
    }
    return NULL;
}

/* The entry's name may hold ranges, as "rack[1-2]n[01-04,7]" does. `user` may be NULL. */
static const char *add_pattern(struct hostlist *list, struct host_entry entry, const char *user) {
    char name[NODE_NAME_ROOM + sizeof "999999999"];
    const char *pattern = entry.name;
    if (user && (!*user || strchr(pattern, '@'))) return "a host needs one user's name, or none";
    entry.name = name;
    return expand(list, entry, user ? snprintf(name, sizeof name, "%s@", user) : 0, pattern);
}

/* Like strsep at commas, but for those in brackets. */
static char *take_pattern(char **rest) {
    char *start = *rest, *end = start + strcspn(start, "[,");
    while (*end == '[') {
        end += strcspn(end, "]");
        end += strcspn(end, "[,");
    }
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return start;
}

/* ---- What users write ---- */

static const char *parse_slots(const char *text, int *slots) {
    int count = text_number(text);
    if (count < 1 || count > NODE_MAX_RANKS)
        return complain("a host has from 1 to %d slots, not '%.40s'", NODE_MAX_RANKS, text);
    if (*slots && *slots != count) return complain("the slots are given twice, as %d and %d", *slots, count);
    *slots = count;
    return NULL;
}

/* Takes NAME, NAME:SLOTS, ADDRESS or [ADDRESS]:SLOTS, and leaves the name at the start of `word`. */
static const char *parse_host(char *word, int *slots) {
    char *bracket = *word == '[' ? strchr(word, ']') : NULL, *colon = strchr(bracket ? bracket : word, ':');
    if (bracket ? bracket[1] && bracket[1] != ':' : is_ipv6(word)) return NULL;
    if (colon) *colon = '\0';
    if (bracket) {
        *bracket = '\0';
        memmove(word, word + 1, bracket - word);
    }
    return colon ? parse_slots(colon + 1, slots) : NULL;
}

const char *hostlist_parse(struct hostlist *list, const char *text) {
    char *copy = allocated(strdup(text));
    const char *complaint = NULL;
    int old_count = list->count;
    for (char *rest = copy; rest && !complaint;) {
        char *word = text_trim(take_pattern(&rest));
        int slots = 0;
        if (*word && !(complaint = parse_host(word, &slots)))
            complaint =
                add_pattern(list, (struct host_entry){.name = word, .slots = slots ? slots : 1}, NULL);
    }
    free(copy);
    return complaint || list->count > old_count ? complaint : "no host is named";
}

static const char *parse_attribute(char *word, struct host_entry *entry, const char **user) {
    char *value = word, *name = strsep(&value, "=");
    if (!value && isdigit((unsigned char)*name)) return parse_slots(name, &entry->slots);
    if (value && text_is_among(name, "slots|cpu|count")) return parse_slots(value, &entry->slots);
    if (value && text_is_among(name, "max_slots|max-slots")) return parse_slots(value, &entry->max_slots);
    if (value && text_is_among(name, "user|username|user_name|user-name"))
        *user = value;
    else if (value && text_is_among(name, "ifhn"))
        entry->interface = value;
    else if (text_is_among(name, "binding"))
        return "a hostfile cannot bind ranks; use --bind-to or --rankfile";
    else if (text_is_among(name, "port"))
        return "a hostfile cannot choose ssh's port; put it in ~/.ssh/config";
    else
        return complain(
            "expected COUNT, slots=COUNT, max_slots=COUNT, user=NAME or ifhn=NAME after the host, "
            "not '%.40s'",
            name);
    return NULL;
}

/* "slots = 4" becomes "slots=4", and "a: 4" becomes "a:4". */
static void close_gaps(char *line) {
    char *kept = line;
    for (const char *next = line; *next;) {
        size_t blanks = strspn(next, BLANKS);
        bool is_after_sign =
            kept > line && (kept[-1] == '=' || (kept[-1] == ':' && isdigit((unsigned char)next[blanks])));
        if (!blanks)
            *kept++ = *next++;
        else if (!is_after_sign && next[blanks] != '=' && next[blanks] != ':')
            *kept++ = ' ';
        next += blanks;
    }
    *kept = '\0';
}

/* Grid Engine follows the slots with a queue, and then with the cores that it suggests. */
static bool is_queue(const char *word) {
    return !strchr(word, '=') && (strchr(word, '@') || text_is_among(word, "<NULL>|UNDEFINED"));
}

const char *hostlist_parse_line(void *list, char *line) {
    line[strcspn(line, "#")] = '\0';
    close_gaps(line);
    char *rest;
    const char *user = NULL;
    struct host_entry entry = {.name = strtok_r(line, BLANKS, &rest)};
    if (!entry.name) return NULL;
    PASS_ON(parse_host(entry.name, &entry.slots));
    for (char *word; (word = strtok_r(NULL, BLANKS, &rest)) && !(entry.slots && is_queue(word));)
        PASS_ON(parse_attribute(word, &entry, &user));
    if (!entry.slots) entry.slots = (int)max64(1, entry.max_slots);
    return add_pattern(list, entry, user);
}

/* ---- What Slurm and LSF write ---- */

static const char *set_task_counts(struct host_entry *entries, int count, const char *text) {
    int done = 0;
    do {
        int tasks = take_number(&text), repeats = 1;
        if (strncmp(text, "(x", 2) == 0) {
            text += 2;
            repeats = take_number(&text);
            if (*text != ')') return "the numbers of tasks are malformed";
            text++;
        }
        if (tasks < 0 || tasks > NODE_MAX_RANKS || repeats < 1 || (*text && *text != ','))
            return "the numbers of tasks are malformed";
        if (repeats > count - done) return "there are more numbers of tasks than nodes";
        while (repeats--) entries[done++].slots = tasks;
    } while (*text++);
    /* Slurm leaves out the nodes at the end that get no task. */
    while (done < count) entries[done++].slots = 0;
    return NULL;
}

const char *hostlist_parse_slurm(struct hostlist *list, const char *nodes, const char *task_counts) {
    char *copy = allocated(strdup(nodes));
    const char *complaint = NULL;
    int old_count = list->count;
    for (char *rest = copy; rest && !complaint;)
        complaint = add_pattern(list, (struct host_entry){.name = take_pattern(&rest), .slots = 1}, NULL);
    free(copy);
    if (complaint || !task_counts) return complaint;
    return set_task_counts(list->entries + old_count, list->count - old_count, task_counts);
}

const char *hostlist_parse_lsf(struct hostlist *list, const char *text) {
    char *copy = allocated(strdup(text)), *rest;
    const char *complaint = NULL;
    int old_count = list->count;
    for (char *name = strtok_r(copy, BLANKS, &rest); name && !complaint;
         name = strtok_r(NULL, BLANKS, &rest)) {
        struct host_entry entry = {.name = name};
        const char *slots = strtok_r(NULL, BLANKS, &rest);
        complaint = parse_slots(slots ? slots : "", &entry.slots);
        if (!complaint) complaint = hostlist_add(list, entry);
    }
    free(copy);
    return complaint || list->count > old_count ? complaint : "no host is named";
}
