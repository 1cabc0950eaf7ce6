#include "launcher/cli/hostlist.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "boot/job.h"
#include "launcher/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BLANKS " \t\v\f"
#define DIGITS "0123456789"

PRINTF_LIKE(1) static const char *complain(const char *format, ...) {
    static char text[320];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

static bool is_ipv6(const char *name) {
    char address[INET6_ADDRSTRLEN + 1];
    const char *user_end = strrchr(name, '@'), *start = user_end ? user_end + 1 : name;
    snprintf(address, sizeof address, "%.*s", (int)strcspn(start, "%"), start);
    return inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

/* A name becomes an argument of ssh, which would take a leading dash for an option. */
static bool is_host_name(const char *name) {
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr("-._@%:", *letter)) return false;
    return *name && *name != '-' && !strstr(name, "@-") && (!strchr(name, ':') || is_ipv6(name));
}

const char *hostlist_add(struct hostlist *list, const char *name, int slots, int max_slots) {
    if (!is_host_name(name)) return complain("'%.80s' is not a host's name", name);
    if (strlen(name) >= NODE_NAME_ROOM)
        return complain("the name '%.40s...' has more than %d characters", name, NODE_NAME_ROOM - 1);
    if (max_slots && slots > max_slots)
        return complain("%s has %d slots, which is more than its max_slots of %d", name, slots, max_slots);
    if (list->count == HOSTLIST_MAX_ENTRIES) return complain("there are more than %d hosts", list->count);
    list->entries = allocated(array_extend(list->entries, list->count, sizeof *list->entries));
    list->entries[list->count++] = (struct host_entry){allocated(strdup(name)), slots, max_slots};
    return NULL;
}

void hostlist_free(struct hostlist *list) {
    for (int i = 0; i < list->count; i++) free(list->entries[i].name);
    free(list->entries);
    *list = (struct hostlist){0};
}

/* ---- What users write ---- */

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);) *--end = '\0';
    return text;
}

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
        char *word = trim(strsep(&rest, ","));
        int slots = 0;
        if (*word && !(complaint = parse_host(word, &slots)))
            complaint = hostlist_add(list, word, slots ? slots : 1, 0);
    }
    free(copy);
    return complaint || list->count > old_count ? complaint : "no host is named";
}

static const char *parse_attribute(char *word, int *slots, int *max_slots) {
    char *value = word, *name = strsep(&value, "=");
    if (value && (!strcasecmp(name, "slots") || !strcasecmp(name, "cpu") || !strcasecmp(name, "count")))
        return parse_slots(value, slots);
    if (value && (!strcasecmp(name, "max_slots") || !strcasecmp(name, "max-slots")))
        return parse_slots(value, max_slots);
    return complain("expected slots=COUNT or max_slots=COUNT after the host, not '%.40s'", name);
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

static const char *parse_line(struct hostlist *list, char *line) {
    line[strcspn(line, "#")] = '\0';
    /* Joining files leaves marks in the middle, and copying from a web page leaves such spaces. */
    if (text_starts_with(line, BYTE_ORDER_MARK)) line += strlen(BYTE_ORDER_MARK);
    for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    close_gaps(line);
    char *rest, *name = strtok_r(line, BLANKS, &rest);
    if (!name) return NULL;
    int slots = 0, max_slots = 0;
    const char *complaint = parse_host(name, &slots);
    for (char *word; !complaint && (word = strtok_r(NULL, BLANKS, &rest));)
        complaint = parse_attribute(word, &slots, &max_slots);
    return complaint ? complaint
                     : hostlist_add(list, name, slots ? slots : (int)max64(1, max_slots), max_slots);
}

const char *hostlist_parse_file(struct hostlist *list, const char *bytes, size_t length, int *line) {
    *line = 0;
    if (length && memchr(bytes, '\0', length)) return "this is not plain text; save it as UTF-8, not UTF-16";
    char *copy = allocated(strndup(length ? bytes : "", length));
    const char *complaint = NULL;
    int old_count = list->count;
    for (char *next = copy; *next && !complaint;) {
        char *start = next, *end = start + strcspn(start, "\r\n");
        next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        ++*line;
        complaint = parse_line(list, start);
    }
    free(copy);
    if (complaint) return complaint;
    *line = 0;
    return list->count > old_count ? NULL : "no host is named";
}

/* ---- What Slurm writes ---- */

/* Returns -1 unless the text starts with a number of up to nine digits. */
static int take_number(const char **text) {
    size_t digits = strspn(*text, DIGITS);
    int number = digits && digits <= 9 ? (int)strtol(*text, NULL, 10) : -1;
    *text += digits;
    return number;
}

/* Adds every name that starts with the `used` letters of `name` and goes on as `pattern` says. */
static const char *expand(struct hostlist *list, char name[NODE_NAME_ROOM], size_t used,
                          const char *pattern) {
    size_t plain = strcspn(pattern, "[,");
    if (used + plain + 10 > NODE_NAME_ROOM) return "a node's name is too long";
    memcpy(name + used, pattern, plain);
    name[used += plain] = '\0';
    if (pattern[plain] != '[') return hostlist_add(list, name, 1, 0);
    const char *range = pattern + plain, *end = strchr(range, ']'), *complaint = NULL;
    if (!end) return "a bracket is not closed";
    while (range < end && !complaint) {
        int width = (int)strspn(++range, DIGITS), first = take_number(&range), last = first;
        if (*range == '-') {
            range++;
            last = take_number(&range);
        }
        if (first < 0 || last < first || (range != end && *range != ','))
            return "a range of nodes is malformed";
        for (int number = first; number <= last && !complaint; number++)
            complaint = expand(list, name, used + sprintf(name + used, "%0*d", width, number), end + 1);
    }
    return complaint;
}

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
    int old_count = list->count;
    do {
        char name[NODE_NAME_ROOM];
        const char *complaint = expand(list, name, 0, nodes);
        if (complaint) return complaint;
        for (nodes += strcspn(nodes, "[,"); *nodes == '['; nodes += strcspn(nodes, "[,"))
            nodes = strchr(nodes, ']');
    } while (*nodes++);
    return task_counts ? set_task_counts(list->entries + old_count, list->count - old_count, task_counts)
                       : NULL;
}
