#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher.h"

enum { DEFAULT_GRACE_SECONDS = 2, MAX_SECONDS = 1000000000 };

enum option_kind {
    RANKS,
    FOLDER,
    WORDS,
    LOCAL,
    GLOBAL,
    EXPORTED,
    TIMEOUT,
    GRACE,
    TAG,
    BIND,
    ABI,
    TOLERANCE,
    REPLICAS,
    CHECK,
    PROFILE,
    TRACE,
    IGNORED,
    HELP,
    VERSION
};

static const struct option {
    enum option_kind kind;
    int value_count;
    const char *names[2], *values, *meaning;
} known_options[] = {
    {RANKS, 1, {"-n", "-np"}, "RANKS", "Ranks of this program, whatever the number of cores (default 1)"},
    {FOLDER, 1, {"-wdir", "-wd"}, "FOLDER", "Where this program runs"},
    {WORDS, 1, {"--words"}, "COUNT", "This program and its arguments are COUNT words, even colons"},
    {LOCAL, 2, {"-env"}, "NAME VALUE", "Sets a variable for this program"},
    {GLOBAL, 2, {"-genv"}, "NAME VALUE", "Sets a variable for all programs"},
    {EXPORTED, 1, {"-x"}, "NAME[=VALUE]", "The same; ranks inherit the whole environment anyway"},
    {TIMEOUT, 1, {"--timeout"}, "SECONDS", "Ends the job after this long, with status 124"},
    {GRACE, 1, {"--grace"}, "SECONDS", "Time for ranks to act on SIGINT or SIGTERM (default 2)"},
    {TAG, 0, {"--tag-output"}, "", "Starts each line of output with [RANK]"},
    {BIND, 1, {"--bind-to"}, "core|none", "Confines each rank to one core, or not (default none)"},
    {ABI, 1, {"--abi"}, "mpich|standard", "Runs on Weft a program built for another library of this ABI"},
    {TOLERANCE,
     1,
     {"--with-ft"},
     "ulfm|no",
     "Lets the job go on when a rank dies, for the program to recover"},
    {REPLICAS, 1, {"--replicas"}, "COUNT", "Runs each rank COUNT times, and goes on while one of them lives"},
    {CHECK, 0, {"--check"}, "", "Looks for mistakes that take time to find"},
    {PROFILE, 0, {"--profile"}, "", "Prints the time and bytes of each MPI call at the end"},
    {TRACE, 1, {"--trace"}, "FILE", "Writes a timeline of MPI calls that Perfetto opens"},
    {IGNORED, 0, {"--oversubscribe"}, "", "Accepted; always allowed"},
    {IGNORED, 0, {"--allow-run-as-root"}, "", "Accepted; always allowed"},
    {HELP, 0, {"-h", "--help"}, "", "Shows this text"},
    {VERSION, 0, {"-V", "--version"}, "", "Shows the version"},
};

PRINTF_LIKE(1) static noreturn void refuse(const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("%s; see mpiexec --help", text);
    exit(STATUS_USAGE);
}

static noreturn void show_help(void) {
    puts("Usage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...\n\n"
         "Runs the programs as one MPI job on this machine. Options take one dash or two.\n");
    for (const struct option *option = known_options; option < known_options + LENGTH(known_options);
         option++) {
        const char *alias = option->names[1];
        int width =
            printf("  %s%s%s %s", option->names[0], alias ? ", " : "", alias ? alias : "", option->values);
        printf("%*s%s\n", 24 - width, "", option->meaning);
    }
    puts("\nweft-info lists the WEFT_* settings.");
    exit(0);
}

static const char *without_dashes(const char *word) { return word + (word[1] == '-' ? 2 : 1); }

static const struct option *option_find(const char *word) {
    for (size_t i = 0; i < LENGTH(known_options); i++)
        for (size_t j = 0; j < LENGTH(known_options[i].names) && known_options[i].names[j]; j++)
            if (strcmp(without_dashes(known_options[i].names[j]), without_dashes(word)) == 0)
                return &known_options[i];
    refuse("unknown option %s", word);
}

static int parse_count(const char *option, const char *text, int most) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        refuse("%s needs a number from 1 to %d, not '%s'", option, most, text);
    return (int)count;
}

static double parse_seconds(const char *option, const char *text) {
    char *end;
    double seconds = strtod(text, &end);
    if (*end || end == text || !(seconds >= 0 && seconds <= MAX_SECONDS))
        refuse("%s needs a number of seconds from 0 to %d, not '%s'", option, MAX_SECONDS, text);
    return seconds;
}

/* Takes NAME=VALUE, or NAME and `value`, or NAME alone, which needs nothing done. */
static void assign(struct assignments *list, const char *option, char *name, const char *value) {
    if (!*name || *name == '=') refuse("%s needs a variable's name, not '%s'", option, name);
    if (!value && !strchr(name, '=')) return;
    list->texts = allocated(reallocarray(list->texts, list->count + 1, sizeof *list->texts));
    list->texts[list->count++] = value ? text_format("%s=%s", name, value) : name;
}

/* Ranks may run in other folders. */
static const char *absolute_path(const char *option, const char *path) {
    char here[PATH_MAX];
    if (!*path) refuse("%s needs a file's name", option);
    return *path == '/' || !getcwd(here, sizeof here) ? path : text_format("%s/%s", here, path);
}

static void option_apply(struct options *options, enum option_kind kind, const char *name, char **values) {
    struct program *program = &options->programs[options->program_count];
    switch (kind) {
    case RANKS: program->ranks = parse_count(name, values[0], NODE_MAX_RANKS); break;
    case WORDS: program->word_count = parse_count(name, values[0], INT_MAX); break;
    case FOLDER: program->folder = values[0]; break;
    case LOCAL: assign(&program->variables, name, values[0], values[1]); break;
    case GLOBAL:
    case EXPORTED: assign(&options->variables, name, values[0], values[1]); break;
    case TIMEOUT: options->timeout = parse_seconds(name, values[0]); break;
    case GRACE: options->grace = parse_seconds(name, values[0]); break;
    case TAG: options->tag_output = true; break;
    case BIND:
        options->bind_to_core = strcmp(values[0], "core") == 0;
        if (!options->bind_to_core && strcmp(values[0], "none") != 0)
            refuse("%s needs core or none, not '%s'", name, values[0]);
        break;
    case ABI:
        options->abi = values[0];
        if (strcmp(values[0], "mpich") != 0 && strcmp(values[0], "standard") != 0)
            refuse("%s needs mpich or standard, not '%s'", name, values[0]);
        break;
    case TOLERANCE:
        options->with_ulfm = strcmp(values[0], "ulfm") == 0;
        if (!options->with_ulfm && strcmp(values[0], "no") != 0)
            refuse("%s needs ulfm or no, not '%s'", name, values[0]);
        break;
    case REPLICAS: options->replicas = parse_count(name, values[0], JOB_MAX_REPLICAS); break;
    case CHECK: assign(&options->variables, name, "WEFT_CHECK", "on"); break;
    case PROFILE: assign(&options->variables, name, "WEFT_PROFILE", "on"); break;
    case TRACE: assign(&options->variables, name, "WEFT_TRACE", absolute_path(name, values[0])); break;
    case IGNORED: break;
    case HELP: show_help();
    case VERSION: puts("mpiexec (Weft) " WEFT_VERSION); exit(0);
    }
}

/* Returns the word after the option and its values. The first value may follow an equals sign. */
static char **option_parse(struct options *options, char **words) {
    char *rest = *words++, *name = strsep(&rest, "="), *values[2] = {rest, NULL};
    const struct option *option = option_find(name);
    if (rest && !option->value_count) refuse("%s takes no value", name);
    for (int i = rest ? 1 : 0; i < option->value_count; i++) {
        bool is_whole_assignment = i == 1 && strchr(values[0], '=');
        if (is_whole_assignment) break;
        if (!*words) refuse("%s needs %s", name, option->values);
        values[i] = *words++;
    }
    option_apply(options, option->kind, name, values);
    return words;
}

static bool is_separator(const char *word) { return word && strcmp(word, ":") == 0; }

/* Returns the place of the colon or NULL that ends the program's words. */
static char **program_parse(struct options *options, char **words) {
    struct program *program = &options->programs[options->program_count];
    program->ranks = 1;
    while (*words && **words == '-' && strcmp(*words, "--") != 0) words = option_parse(options, words);
    if (*words && strcmp(*words, "--") == 0) words++;
    if (!*words || is_separator(*words)) refuse("no program to run");
    program->words = words;
    options->program_count++;
    options->ranks += program->ranks;
    if (options->ranks > NODE_MAX_RANKS) refuse("a job has at most %d ranks", NODE_MAX_RANKS);
    int count = 0;
    while (words[count] && (count < program->word_count || !is_separator(words[count]))) count++;
    if (program->word_count && count != program->word_count)
        refuse("--words is %d, but %s and its arguments are %d words", program->word_count, *words, count);
    return words + count;
}

void options_parse(struct options *options, int argc, char **argv) {
    *options = (struct options){.grace = DEFAULT_GRACE_SECONDS, .replicas = 1};
    const char *timeout = getenv("MPIEXEC_TIMEOUT");
    if (timeout && *timeout) options->timeout = parse_seconds("MPIEXEC_TIMEOUT", timeout);
    options->programs = allocated(calloc(argc + 1, sizeof *options->programs));
    char **end = program_parse(options, argv + (argc > 0));
    while (*end) {
        *end = NULL;
        end = program_parse(options, end + 1);
    }
}
