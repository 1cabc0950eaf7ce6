#include "base/pmi_wire.h"

bool pmi_parse(char *line, size_t length, struct pmi_request *request) {
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ') return false;
    line[length] = '\0';
    request->count = 0;
    for (char *rest = line; rest && *(rest += strspn(rest, " "));) {
        size_t name_length = strcspn(rest, "= ");
        if (!name_length || rest[name_length] != '=' || request->count == PMI_MOST_WORDS) return false;
        const char *name = strsep(&rest, "=");
        bool is_last = strcmp(name, "value") == 0 || strcmp(name, "message") == 0;
        request->words[request->count].name = name;
        request->words[request->count++].text = strsep(&rest, is_last ? "" : " ");
    }
    return true;
}

const char *pmi_word(const struct pmi_request *request, const char *name, size_t room) {
    for (int i = 0; i < request->count; i++)
        if (strcmp(request->words[i].name, name) == 0)
            return strlen(request->words[i].text) < room ? request->words[i].text : NULL;
    return NULL;
}
