#include "launcher/cli/appfile.h"

static void appfile_add(struct appfile *file, const char *word) {
    file->words = allocated(array_extend(file->words, file->count, sizeof *file->words));
    file->words[file->count++] = word ? allocated(strdup(word)) : NULL;
}

/* Removes the quotes from the word at `*rest`, ends it with a zero byte, and moves past it. */
static const char *unquote_word(char **rest) {
    char *kept = *rest, *next = *rest, quote = '\0';
    for (; *next && (quote || !strchr(BLANKS, *next)); next++) {
        bool escapes = *next == '\\' && next[1] && (!quote || (quote == '"' && strchr("\"\\$`", next[1])));
        if (escapes)
            *kept++ = *++next;
        else if (quote ? *next == quote : *next == '"' || *next == '\'')
            quote = (char)(quote ? '\0' : *next);
        else
            *kept++ = *next;
    }
    *rest = next + (*next != '\0');
    *kept = '\0';
    return quote ? "a quotation mark is not closed" : NULL;
}

static bool stands_alone(const char *text, char letter) { return *text == letter && strchr(BLANKS, text[1]); }

const char *appfile_parse_line(void *appfile, char *line) {
    for (char *word; *(word = line += strspn(line, BLANKS)) && *word != '#';) {
        if (*word == '\\' && !word[1 + strspn(word + 1, BLANKS)]) return NULL; /* the next line goes on */
        bool is_colon = stands_alone(word, ':');
        PASS_ON(unquote_word(&line));
        appfile_add(appfile, is_colon ? NULL : word);
    }
    const struct appfile *file = appfile;
    if (file->count && file->words[file->count - 1]) appfile_add(appfile, NULL);
    return NULL;
}
