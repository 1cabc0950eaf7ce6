#include "base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

#define PREFIX "WEFT_"

const struct setting_description setting_descriptions[SETTING_COUNT] = {
#define DESCRIBE(name, fallback, allowed, meaning) {PREFIX #name, fallback, allowed, meaning},
    SETTINGS(DESCRIBE)};

int64_t setting_numbers[SETTING_COUNT];
static const char *texts[SETTING_COUNT];

/* Both parsers return -1 for text that they do not accept. */
static int64_t parse_size(const char *text) {
    static const char units[] = "KMG";
    char *end;
    errno = 0;
    int64_t size = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno) return -1;
    if (!*end) return size;
    const char *unit = strchr(units, toupper((unsigned char)*end));
    if (!unit || end[1]) return -1;
    int shift = 10 * (int)(unit - units + 1);
    return size > INT64_MAX >> shift ? -1 : size << shift;
}

static int64_t parse_choice(const char *text, const char *words) {
    for (int64_t position = 0; *words; position++) {
        size_t length = strcspn(words, "|");
        if (strlen(text) == length && strncasecmp(text, words, length) == 0) return position;
        words += length + (words[length] == '|');
    }
    return -1;
}

const char *setting_change(enum setting setting, const char *text) {
    static char complaint[256];
    const struct setting_description *about = &setting_descriptions[setting];
    bool is_size = strcmp(about->allowed, "SIZE") == 0, is_text = strcmp(about->allowed, "TEXT") == 0;
    int64_t number = is_text ? 0 : is_size ? parse_size(text) : parse_choice(text, about->allowed);
    if (number < 0) {
        snprintf(complaint, sizeof complaint, "%s is '%.80s', but must be %s%s", about->name, text,
                 is_size ? "a number of bytes, such as 65536 or 64K" : "one of ",
                 is_size ? "" : about->allowed);
        return complaint;
    }
    texts[setting] = text;
    setting_numbers[setting] = number;
    return NULL;
}

const char *setting_text(enum setting setting) { return texts[setting]; }

const char *settings_load(void) {
    const char *complaint = NULL;
    for (int setting = 0; setting < SETTING_COUNT; setting++) {
        const char *given = getenv(setting_descriptions[setting].name);
        setting_change(setting, setting_descriptions[setting].fallback);
        if (given && *given && !complaint) complaint = setting_change(setting, given);
    }
    return complaint;
}

/* The number of single-letter edits between `typed` and `name`. */
static size_t edit_distance(const char *typed, size_t typed_length, const char *name) {
    size_t row[NAME_MAX], length = strlen(name);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (size_t i = 0; i < typed_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (toupper((unsigned char)typed[i]) != name[j - 1]);
            size_t shifted = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[length];
}

static void warn_if_unknown(const char *variable) {
    int length = (int)strcspn(variable, "=");
    const char *nearest = NULL;
    size_t least = 4;
    for (int setting = 0; setting < SETTING_COUNT; setting++) {
        const char *name = setting_descriptions[setting].name;
        if (strncmp(variable, name, length) == 0 && !name[length]) return;
        size_t distance = edit_distance(variable, length, name);
        if (distance < least) {
            least = distance;
            nearest = name;
        }
    }
    if (nearest)
        say("%.*s is not a setting and has no effect; did you mean %s?", length, variable, nearest);
    else
        say("%.*s is not a setting and has no effect; weft-info lists the settings", length, variable);
}

void settings_warn_of_unknown(void) {
    for (char **variable = environ; variable && *variable; variable++)
        if (text_starts_with(*variable, PREFIX) && !text_starts_with(*variable, PREFIX "JOB"))
            warn_if_unknown(*variable);
}
