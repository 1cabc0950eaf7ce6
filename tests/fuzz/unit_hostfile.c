/* Hostfiles, which the node files of PBS, LSF and Grid Engine are too; the text of --host; LSF's list. */
#define FUZZ_ROUNDS 10000
#include "fuzz/hosts.h"

/* Written out plainly, a list must read back the same. */
static void check_round_trip(const struct hostlist *list) {
    struct byte_queue file = {0};
    for (const struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        REQUIRE(entry->slots > 0);
        char *line = entry->max_slots ? text_format("%s slots=%d max_slots=%d\r\n", entry->name, entry->slots,
                                                    entry->max_slots)
                                      : text_format("%s slots=%d # a comment\n", entry->name, entry->slots);
        buffer_append(&file, line, strlen(line));
        free(line);
    }
    struct hostlist again = {0};
    REQUIRE(!textfile_parse(file.bytes, file.length, hostlist_parse_line, &again) &&
            again.count == list->count);
    for (int i = 0; i < list->count; i++) {
        const struct host_entry *one = &list->entries[i], *other = &again.entries[i];
        REQUIRE(!strcmp(one->name, other->name) && one->slots == other->slots &&
                one->max_slots == other->max_slots);
    }
    hostlist_free(&again);
    buffer_free(&file);
}

static bool conclude(struct hostlist *list, const char *complaint) {
    check_hosts(list, complaint);
    if (!complaint) check_round_trip(list);
    hostlist_free(list);
    return !complaint;
}

/* Blanks and marks may stand before a range, so this counts as if every bracket began one. */
static bool is_small(const char *text) {
    double names = 1;
    for (const char *range = text; (range = strchr(range, '[')); range++) {
        char *alone = fuzz_text(range, strcspn(range, "]") + (strchr(range, ']') != NULL));
        names *= count_names(alone);
        free(alone);
    }
    return names <= MOST_NAMES;
}

static bool fuzz_try(const char *bytes, size_t length) {
    struct hostlist list = {0};
    char *text = fuzz_text(bytes, length);
    bool is_accepted = false;
    if (is_small(text)) {
        const char *complaint = textfile_parse(bytes, length, hostlist_parse_line, &list);
        long most_lines = 1;
        for (size_t i = 0; i < length; i++) most_lines += bytes[i] == '\n' || bytes[i] == '\r';
        if (complaint && text_starts_with(complaint, "line "))
            REQUIRE(strtol(complaint + 5, NULL, 10) <= most_lines);
        is_accepted = conclude(&list, complaint || list.count ? complaint : "empty");
        is_accepted |= conclude(&list, hostlist_parse(&list, text));
        is_accepted |= conclude(&list, hostlist_parse_lsf(&list, text));
    }
    free(text);
    return is_accepted;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("\xef\xbb\xbf# hosts\r\nalpha:4\r\n\r\nbeta slots=4 max_slots=8 # two\n");
    FUZZ_EXAMPLE("me@gamma\nfd00::2 slots = 2\n[fe80::1%eth0]:3\r\tdelta\xc2\xa0max-slots=2");
    FUZZ_EXAMPLE("a:4, b,[fd00::2]:2,10.0.0.1");
    FUZZ_EXAMPLE("a 2\nn[01-03,7]:2 user=me ifhn=10.0.0.1\nb.site 4 all.q@b.site 0,0:0,1\n");
    FUZZ_EXAMPLE("r[1-2]n[08-10]:2,x");
    FUZZ_EXAMPLE("a 4 b.site 16 ");
}
