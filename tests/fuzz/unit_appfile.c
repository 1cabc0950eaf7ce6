/* Hydra's configfile and Open MPI's appfile. */
// NOLINTBEGIN(bugprone-suspicious-include): the launcher is not a library
#include "launcher/buffer.c"
#include "launcher/cli/appfile.c"
#include "launcher/cli/textfile.c"
// NOLINTEND(bugprone-suspicious-include)
#include "fuzz/fuzz.h"

static void appfile_free(struct appfile *file) {
    for (int i = 0; i < file->count; i++) free(file->words[i]);
    free(file->words);
}

/* With every letter quoted, the words must read back the same. */
static void check_round_trip(const struct appfile *file) {
    struct byte_queue text = {0};
    for (int i = 0; i < file->count; i++) {
        for (const char *letter = file->words[i]; letter && *letter; letter++)
            buffer_append(&text, (char[]){'\\', *letter}, 2);
        buffer_append(&text, file->words[i] ? "'' " : " : ", 3);
    }
    buffer_append(&text, "\\", 1);
    struct appfile again = {0};
    REQUIRE(!textfile_parse(text.bytes, text.length, appfile_parse_line, &again) &&
            again.count == file->count);
    for (int i = 0; i < file->count; i++)
        REQUIRE(file->words[i] ? again.words[i] && !strcmp(file->words[i], again.words[i]) : !again.words[i]);
    appfile_free(&again);
    buffer_free(&text);
}

static bool fuzz_try(const char *bytes, size_t length) {
    struct appfile file = {0};
    const char *complaint = textfile_parse(bytes, length, appfile_parse_line, &file);
    if (!complaint) check_round_trip(&file);
    appfile_free(&file);
    return !complaint;
}

static void fuzz_list_examples(void) {
    FUZZ_EXAMPLE("\xef\xbb\xbf# two\r\n-n 1 ./master 'a b' \"c \\\" d\" # first\r\n\r\n\t-n 4 ./worker a#b");
    FUZZ_EXAMPLE("-genv A b\n-n 2 \\\n  ./a ':' x\\ y : ./b\n");
}
