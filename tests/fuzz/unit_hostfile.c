/* Hostfiles, and the text of --host. */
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
    int line;
    REQUIRE(!hostlist_parse_file(&again, file.bytes, file.length, &line) && again.count == list->count);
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

static bool fuzz_try(const char *bytes, size_t length) {
    struct hostlist list = {0};
    int line = -1, most_lines = 1;
    bool is_file = conclude(&list, hostlist_parse_file(&list, bytes, length, &line));
    for (size_t i = 0; i < length; i++) most_lines += bytes[i] == '\n' || bytes[i] == '\r';
    REQUIRE(line >= 0 && line <= (is_file ? 0 : most_lines));
    char *text = fuzz_text(bytes, length);
    bool is_option = conclude(&list, hostlist_parse(&list, text));
    free(text);
    return is_file || is_option;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("\xef\xbb\xbf# hosts\r\nalpha:4\r\n\r\nbeta slots=4 max_slots=8 # two\n");
    FUZZ_EXAMPLE("me@gamma\nfd00::2 slots = 2\n[fe80::1%eth0]:3\r\tdelta\xc2\xa0max-slots=2");
    FUZZ_EXAMPLE("a:4, b,[fd00::2]:2,10.0.0.1");
}
