/* The parser of PMI requests, on random lines. Each has an allocation of its own, for AddressSanitizer to
 * guard. */
#include "base/pmi_wire.h" // NOLINT(bugprone-suspicious-include): the launcher is not a library

#include "support/expect.h"
#include "support/random.h"

/* What is accepted must be the line again when the words are joined, but for spaces. */
static void check_words(const struct pmi_request *request, const char *line) {
    for (int i = 0; i < request->count; i++) {
        const char *name = request->words[i].name, *text = request->words[i].text;
        line += strspn(line, " ");
        EXPECT(*name && !strpbrk(name, " =") && strncmp(line, name, strlen(name)) == 0);
        line += strlen(name);
        EXPECT(*line++ == '=');
        EXPECT_EQ(strlen(text), strcspn(line, strcmp(name, "value") == 0 ? "" : " "));
        EXPECT(strncmp(line, text, strlen(text)) == 0);
        line += strlen(text);
    }
    EXPECT_EQ(line[strspn(line, " ")], '\0');
}

int main(void) {
    static const char *const pieces[] = {
        " a=b", " a=b", " a=b", "cmd=", " value=", "=", " ", "x", "\xff", "\t"};
    struct random random = {1};
    int accepted = 0, rounds = 20000;
    for (int round = 0; round < rounds; round++) {
        char line[256] = "", *end = line;
        for (int i = random_in(&random, 0, 16); i > 0; i--)
            end = stpcpy(end, pieces[random_in(&random, 0, COUNT_OF(pieces) - 1)]);
        size_t length = end - line;
        char *copy = memcpy(allocate(length + 1, 1), line, length);
        copy[length] = '\n';
        struct pmi_request request;
        if (pmi_parse(copy, length, &request)) {
            EXPECT(!strchr(line, '\t') && request.count <= PMI_MOST_WORDS);
            check_words(&request, line);
            accepted++;
        }
        free(copy);
    }
    EXPECT(accepted > rounds / 10 && accepted < rounds - rounds / 10);
}
