#include "launcher/pmi/spawn.h"

#include "base/text.h"
#include "launcher/launcher.h"

enum { MOST_BYTES = 1024 * KIB };

/* The list stays terminated by NULL. */
static void append(char ***texts, int *count, const char *text) {
    *texts = allocated(array_extend(*texts, *count + 1, sizeof **texts));
    (*texts)[(*count)++] = allocated(strdup(text));
    (*texts)[*count] = NULL;
}

struct pmi_spawn *pmi_spawn_create(const struct options *parent) {
    struct pmi_spawn *spawn = allocated(calloc(1, sizeof *spawn));
    struct assignments *variables = &spawn->options.variables;
    spawn->options.is_spawned = true;
    for (int i = 0; i < parent->variables.count; i++)
        append(&variables->texts, &variables->count, parent->variables.texts[i]);
    return spawn;
}

static bool is_numbered(const char *name, const char *stem) {
    const char *number = name + strnlen(name, strlen(stem));
    return text_starts_with(name, stem) && text_is_digits(number);
}

/* 0 unless the text is a possible number of ranks. */
static int count_in(const char *text) {
    int count = text_number(text);
    return count < 1 || count > NODE_MAX_RANKS ? 0 : count;
}

/* Lists come in order, so their numbers and lengths add nothing. Of the hints only "wdir" is followed. */
static bool take_word(struct pmi_spawn *spawn, const char *name, const char *value) {
    struct launch_program *program = &spawn->options.programs[spawn->options.program_count - 1];
    bool is_file = strcmp(name, "execname") == 0, is_key = is_numbered(name, "preput_key_");
    if (is_file || is_numbered(name, "arg")) {
        append(&program->words, &program->word_count, value);
        return is_file == (program->word_count == 1);
    }
    if (is_key || is_numbered(name, "preput_val_")) {
        append(&spawn->presets.texts, &spawn->presets.count, value);
        return is_key == spawn->presets.count % 2;
    }
    if (strcmp(name, "nprocs") == 0) program->ranks = count_in(value);
    if (strcmp(name, "totspawns") == 0) spawn->programs_expected = count_in(value);
    if (is_numbered(name, "info_val_") && spawn->is_folder_next) program->folder = allocated(strdup(value));
    spawn->is_folder_next = is_numbered(name, "info_key_") && strcmp(value, "wdir") == 0;
    return true;
}

static enum spawn_progress begin_block(struct pmi_spawn *spawn) {
    struct options *options = &spawn->options;
    options->programs =
        allocated(array_extend(options->programs, options->program_count, sizeof(struct launch_program)));
    options->programs[options->program_count++] = (struct launch_program){0};
    spawn->is_in_block = true;
    return SPAWN_UNFINISHED;
}

static enum spawn_progress end_block(struct pmi_spawn *spawn) {
    struct options *options = &spawn->options;
    const struct launch_program *program = &options->programs[options->program_count - 1];
    spawn->is_in_block = false;
    options->ranks += program->ranks;
    if (!program->words || !program->ranks || options->ranks > NODE_MAX_RANKS || spawn->presets.count % 2)
        return SPAWN_MALFORMED;
    return options->program_count < spawn->programs_expected ? SPAWN_UNFINISHED : SPAWN_COMPLETE;
}

enum spawn_progress pmi_spawn_read(struct pmi_spawn *spawn, char *line) {
    if ((spawn->bytes += strlen(line) + 1) > MOST_BYTES) return SPAWN_MALFORMED;
    if (!spawn->is_in_block) return strcmp(line, PMI_SPAWN_START) == 0 ? begin_block(spawn) : SPAWN_MALFORMED;
    if (strcmp(line, "endcmd") == 0) return end_block(spawn);
    const char *name = strsep(&line, "=");
    return line && take_word(spawn, name, line) ? SPAWN_UNFINISHED : SPAWN_MALFORMED;
}
