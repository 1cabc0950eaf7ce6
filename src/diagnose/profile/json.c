#include "diagnose/profile/profile.h"

/* The length of the character that starts here, or 0 if the bytes are not UTF-8. */
static int character_length(const unsigned char *text) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    int length = *text < 0x80   ? 1
                 : *text < 0xc0 ? 0
                 : *text < 0xe0 ? 2
                 : *text < 0xf0 ? 3
                 : *text < 0xf8 ? 4
                                : 0;
    if (length < 2) return length;
    uint32_t code = *text & (0x7fu >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

void json_write_text(FILE *file, const char *text) {
    putc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = character_length(at);
        if (length == 0 || *at < ' ' || strchr("\"\\<>&", *at))
            fprintf(file, "\\u%04x", length ? *at : 0xfffdu);
        else
            fwrite(at, 1, (size_t)length, file);
        at += max64(length, 1);
    }
    putc('"', file);
}
