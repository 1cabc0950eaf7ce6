#include "launcher/binding/rankfile.h"

#include "base/text.h"
#include "boot/job.h"
#include "launcher/binding/machine.h"

static void remove_blanks(char *text) {
    char *kept = text;
    for (; *text; text++)
        if (!strchr(BLANKS, *text)) *kept++ = *text;
    *kept = '\0';
}

const char *rankfile_parse_line(void *rankfile, char *line) {
    struct rankfile *file = rankfile;
    line[strcspn(line, "#")] = '\0';
    if (!*(line = text_trim(line))) return NULL;
    char *rank = strsep(&line, "="), *middle = strsep(&line, "="), *rest;
    char *host = line ? strtok_r(middle, BLANKS, &rest) : NULL;
    const char *keyword = host ? strtok_r(NULL, "", &rest) : NULL;
    if (!keyword || strncasecmp(rank, "rank", strlen("rank")) != 0 ||
        !text_is_among(text_trim((char *)keyword), "slot|slots"))
        return "expected rank NUMBER=HOST slot=LIST";
    int number = text_number(rank = text_trim(rank + strlen("rank")));
    if (number < 0 || number >= JOB_MAX_RANKS) return complain("'%.40s' is not a rank", rank);
    if (file->count == JOB_MAX_RANKS) return complain("there are more than %d ranks", file->count);
    for (const char *gap = line; *(gap += strcspn(gap, BLANKS)); gap += strspn(gap, BLANKS))
        if (strchr(DIGITS, gap[-1]) && gap[-1] && strchr(DIGITS, gap[strspn(gap, BLANKS)]))
            return "the numbers of a slot list need commas between them";
    remove_blanks(line);
    PASS_ON(machine_select(NULL, LEVEL_CORE, line, NULL));
    file->entries = allocated(array_extend(file->entries, file->count, sizeof *file->entries));
    file->entries[file->count++] =
        (struct rankfile_entry){number, allocated(strdup(host)), allocated(strdup(line))};
    return NULL;
}

static int rank_compare(const void *one, const void *other) {
    return ((const struct rankfile_entry *)one)->rank - ((const struct rankfile_entry *)other)->rank;
}

const char *rankfile_finish(struct rankfile *file, const struct hostlist *known, struct hostlist *hosts) {
    if (!file->count) return "no rank is named";
    qsort(file->entries, file->count, sizeof *file->entries, rank_compare);
    for (int rank = 0; rank < file->count; rank++) {
        const struct rankfile_entry *entry = &file->entries[rank];
        if (entry->rank < rank) return complain("rank %d has two lines", entry->rank);
        if (entry->rank > rank) return complain("rank %d has no line", rank);
        bool is_relative = text_starts_with(entry->host, "+n");
        int index = is_relative ? text_number(entry->host + strlen("+n")) : 0;
        if (is_relative && (index < 0 || index >= known->count))
            return complain("rank %d is on %.40s, but the job has %d hosts", rank, entry->host, known->count);
        PASS_ON(hostlist_add(
            hosts,
            (struct host_entry){.name = is_relative ? known->entries[index].name : entry->host, .slots = 1}));
    }
    return NULL;
}
