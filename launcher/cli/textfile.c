#include "launcher/cli/textfile.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Joining files leaves marks in the middle, and copying from a web page leaves spaces that do not break. */
static char *clean_line(char *line) {
    if (text_starts_with(line, BYTE_ORDER_MARK)) line += strlen(BYTE_ORDER_MARK);
    char *kept = line;
    for (const char *next = line; *next;) {
        bool is_space = text_starts_with(next, NO_BREAK_SPACE);
        *kept++ = (char)(is_space ? ' ' : *next);
        next += is_space ? strlen(NO_BREAK_SPACE) : 1;
    }
    *kept = '\0';
    return line;
}

const char *textfile_parse(const char *bytes, size_t length, line_parser *parse, void *result) {
    if (length && memchr(bytes, '\0', length)) return "this is not plain text; save it as UTF-8, not UTF-16";
    char *copy = allocated(strndup(length ? bytes : "", length));
    const char *complaint = NULL;
    int number = 0;
    for (char *next = copy; *next && !complaint; number++) {
        char *line = next, *end = line + strcspn(line, "\r\n");
        next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
        *end = '\0';
        complaint = parse(result, clean_line(line));
    }
    free(copy);
    return complaint ? complain("line %d: %s", number, complaint) : NULL;
}

const char *textfile_read(const char *kind, const char *path, line_parser *parse, void *result) {
    struct byte_queue text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int64_t length = fd < 0 ? -1 : 1;
    while (length > 0 && text.length <= TEXTFILE_MAX_BYTES) length = buffer_read(&text, fd, MIB);
    const char *complaint = length < 0   ? complain("cannot be read: %s", strerror(errno))
                            : length > 0 ? complain("it is larger than %d MiB", TEXTFILE_MAX_BYTES / MIB)
                                         : textfile_parse(text.bytes, text.length, parse, result);
    if (fd >= 0) close(fd);
    buffer_free(&text);
    if (!complaint) return NULL;
    return complain("%s %.400s%s %s", kind, path, text_starts_with(complaint, "line ") ? "," : ":",
                    complaint);
}

char *text_trim(char *text) {
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);) *--end = '\0';
    return text;
}

bool text_is_among(const char *word, const char *choices) {
    for (size_t length; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (strncasecmp(word, choices, length) == 0 && !word[length]) return true;
    }
    return false;
}
