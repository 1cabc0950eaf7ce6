/* The text files that users write for mpiexec, as editors save them. Parsers return NULL or a complaint. */
#pragma once

#include "boot/complaint.h"
#include "launcher/buffer.h"

#define BLANKS " \t\v\f"
#define DIGITS "0123456789"

enum { TEXTFILE_MAX_BYTES = 64 * MIB };

/* Takes one line, without its end. It may change the line, but not keep it. */
typedef const char *line_parser(void *result, char *line);

/* Takes any line ends, and byte order marks. A complaint about a line starts with its number. */
const char *textfile_parse(const char *bytes, size_t length, line_parser *parse, void *result);

/* The same for a file. A complaint starts with `kind`, such as "hostfile", and the path. */
const char *textfile_read(const char *kind, const char *path, line_parser *parse, void *result);

/* Cuts blanks off both ends. */
char *text_trim(char *text);

/* Whether the word is one of "first|second|...", in upper or lower case. */
bool text_is_among(const char *word, const char *choices);
