/* PMI-1 is how MPICH and its descendants find each other. A rank inherits a socket, and on it sends requests
 * that are lines of NAME=VALUE words, such as "cmd=get kvsname=job key=address-3". Each gets one line in
 * reply. */
#pragma once

#include "base/base.h"

/* Weft's one addition: the sender was to be redirected, but has loaded the library that `value` names. */
#define PMI_OTHER_LIBRARY "weft_other_library"

/* The first three include a final zero byte, and are what MPICH's own launcher allows. */
enum {
    PMI_NAME_ROOM = 256,
    PMI_KEY_ROOM = 64,
    PMI_VALUE_ROOM = 1024,
    PMI_LINE_ROOM = 2048,
    PMI_MOST_WORDS = 8
};

struct pmi_request {
    int count;
    struct {
        const char *name, *text;
    } words[PMI_MOST_WORDS];
};

/* Splits a line, which has no newline, in place. Returns false unless it is printable and has only NAME=VALUE
 * words. A word named `value` or `message` takes the rest of the line. */
bool pmi_parse(char *line, size_t length, struct pmi_request *request);

/* The text of a word, or NULL if there is none that fits in `room` bytes. */
const char *pmi_word(const struct pmi_request *request, const char *name, size_t room);
