#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/launcher.h"

enum { DEFAULT_GRACE_SECONDS = 2, HELP_COLUMN = 24 };

enum option_kind {
    RANKS,
    FOLDER,
    WORDS,
    ERRHANDLER,
    LOCAL,
    GLOBAL,
    EXPORTED,
    HOSTS,
    HOSTFILE,
    PER_NODE,
    MAPPING,
    LAUNCH_AGENT,
    SPLIT,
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
    const char *names[4], *values, *meaning;
} known_options[] = {
    {RANKS,
     1,
     {"-n", "-np"},
     "RANKS",
     "Ranks of this program, whatever the cores (default: the slots, or 1)"},
    {FOLDER, 1, {"-wdir", "-wd"}, "FOLDER", "Where this program runs"},
    {WORDS, 1, {"--words"}, "COUNT", "This program and its arguments are COUNT words, even colons"},
    {ERRHANDLER,
     1,
     {"-initial-errhandler"},
     "NAME",
     "This program's first error handler, such as mpi_errors_return"},
    {LOCAL, 2, {"-env"}, "NAME VALUE", "Sets a variable for this program"},
    {GLOBAL, 2, {"-genv"}, "NAME VALUE", "Sets a variable for all programs"},
    {EXPORTED,
     1,
     {"-x"},
     "NAME[=VALUE]",
     "Sets it for this program, and for those that have no value of their own"},
    {HOSTS, 1, {"--host", "-H", "-hosts"}, "HOST[:SLOTS],...", "Where the ranks run"},
    {HOSTFILE, 1, {"--hostfile", "-f", "-machinefile"}, "FILE", "The same, with a host on each line"},
    {PER_NODE, 1, {"-ppn", "-N", "-npernode"}, "COUNT", "Gives every host COUNT slots"},
    {MAPPING, 1, {"--map-by"}, "slot|node", "Fills each host in turn (default), or deals ranks one by one"},
    {LAUNCH_AGENT,
     1,
     {"--launch-agent"},
     "PROGRAM",
     "Reaches hosts with PROGRAM HOST COMMAND instead of ssh"},
    {SPLIT, 1, {"--split-nodes"}, "COUNT", "Treats this machine as COUNT hosts, for testing"},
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

noreturn void options_refuse(const char *format, ...) {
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
         "Runs the programs as one MPI job. Options take one dash or two.\n");
    for (const struct option *option = known_options; option < known_options + LENGTH(known_options);
         option++) {
        int width = 0;
        for (size_t i = 0; i < LENGTH(option->names) && option->names[i]; i++)
            width += printf("%s%s", i ? ", " : "  ", option->names[i]);
        width += printf(" %s", option->values);
        bool fits = width < HELP_COLUMN;
        printf("%s%*s%s\n", fits ? "" : "\n", HELP_COLUMN - (fits ? width : 0), "", option->meaning);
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
    options_refuse("unknown option %s", word);
}

static int parse_count(const char *option, const char *text, int most) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most)
        options_refuse("%s needs a number from 1 to %d, not '%s'", option, most, text);
    return (int)count;
}

static double parse_seconds(const char *option, const char *text) {
    double seconds = text_seconds(text);
    if (seconds < 0)
        options_refuse("%s needs a number of seconds from 0 to %d, not '%s'", option, MOST_SECONDS, text);
    return seconds;
}

/* Takes NAME=VALUE, or NAME and `value`, or NAME alone, which needs nothing done. */
static void assign(struct assignments *list, const char *option, char *name, const char *value) {
    if (!*name || *name == '=') options_refuse("%s needs a variable's name, not '%s'", option, name);
    if (!value && !strchr(name, '=')) return;
    list->texts = allocated(array_extend(list->texts, list->count, sizeof *list->texts));
    list->texts[list->count++] = value ? text_format("%s=%s", name, value) : name;
}

/* The value of the last assignment to the variable that `text` names, or NULL. */
static const char *assigned_value(const struct assignments *list, const char *text) {
    size_t length = strcspn(text, "=");
    for (int i = list->count - 1; i >= 0; i--)
        if (strncmp(list->texts[i], text, length) == 0 && list->texts[i][length] == '=')
            return list->texts[i] + length + 1;
    return NULL;
}

/* The first program to export a variable sets it for all, and a later one only for itself. */
static void export(struct options *options, const char *option, char *text) {
    bool is_own = options->program_count > 0 && assigned_value(&options->variables, text);
    assign(is_own ? &options->programs[options->program_count].variables : &options->variables, option, text,
           strchr(text, '=') ? NULL : getenv(text));
}

/* Ranks may run in other folders. */
static const char *absolute_path(const char *option, const char *path) {
    char here[PATH_MAX];
    if (!*path) options_refuse("%s needs a file's name", option);
    return *path == '/' || !getcwd(here, sizeof here) ? path : text_format("%s/%s", here, path);
}

static void read_hostfile(struct hostlist *hosts, const char *path) {
    struct byte_queue text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC), line;
    int64_t length = fd < 0 ? -1 : 1;
    while (length > 0 && text.length <= HOSTFILE_MAX_BYTES) length = buffer_read(&text, fd, MIB);
    if (length < 0) options_refuse("cannot read the hostfile %s: %s", path, strerror(errno));
    if (length > 0) options_refuse("the hostfile %s is larger than %d MiB", path, HOSTFILE_MAX_BYTES / MIB);
    close(fd);
    const char *complaint = hostlist_parse_file(hosts, text.bytes, text.length, &line);
    if (complaint && line) options_refuse("hostfile %s, line %d: %s", path, line, complaint);
    if (complaint) options_refuse("hostfile %s: %s", path, complaint);
    buffer_free(&text);
}

static void add_hosts(struct hostlist *hosts, const char *option, const char *text) {
    const char *complaint = hostlist_parse(hosts, text);
    if (complaint) options_refuse("%s: %s", option, complaint);
}

/* Open MPI's spellings that mean the same are accepted too. */
static void choose_mapping(struct launch_program *program, const char *option, const char *text) {
    char *rest = text_format("%s", text), *policy = strsep(&rest, ":");
    if (strcasecmp(policy, "ppr") == 0 && rest) {
        program->ranks_per_node = parse_count(option, strsep(&rest, ":"), NODE_MAX_RANKS);
        policy = rest && strcasecmp(strsep(&rest, ":"), "node") == 0 ? "slot" : "";
    }
    program->has_mapping = true;
    program->maps_by_node = strcasecmp(policy, "node") == 0;
    bool is_known =
        program->maps_by_node || !strcasecmp(policy, "slot") || !strcasecmp(policy, "core") || (*text == ':');
    if (!is_known || (rest && strcasecmp(rest, "oversubscribe") != 0))
        options_refuse("%s needs slot or node, not '%s'", option, text);
}

static void option_apply(struct options *options, enum option_kind kind, const char *name, char **values) {
    struct launch_program *program = &options->programs[options->program_count];
    switch (kind) {
    case RANKS: program->ranks = parse_count(name, values[0], JOB_MAX_RANKS); break;
    case WORDS: program->word_count = parse_count(name, values[0], INT_MAX); break;
    case FOLDER: program->folder = values[0]; break;
    case ERRHANDLER:
        if (job_errhandler_named(values[0]) == JOB_ERRHANDLERS)
            options_refuse("%s needs mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return, not '%s'",
                           name, values[0]);
        assign(&program->variables, name, JOB_ERRHANDLER_VARIABLE, values[0]);
        break;
    case LOCAL: assign(&program->variables, name, values[0], values[1]); break;
    case GLOBAL: assign(&options->variables, name, values[0], values[1]); break;
    case EXPORTED: export(options, name, values[0]); break;
    case HOSTS: add_hosts(&program->hosts, name, values[0]); break;
    case HOSTFILE: read_hostfile(&program->hosts, values[0]); break;
    case PER_NODE: program->ranks_per_node = parse_count(name, values[0], NODE_MAX_RANKS); break;
    case MAPPING: choose_mapping(program, name, values[0]); break;
    case SPLIT: options->split_nodes = parse_count(name, values[0], NODE_MAX_RANKS); break;
    case LAUNCH_AGENT:
        /* An mpiexec that a rank starts inherits it. */
        setenv("WEFT_LAUNCH_AGENT",
               *values[0] && !strchr(values[0], '/') ? values[0] : absolute_path(name, values[0]), true);
        break;
    case TIMEOUT: options->timeout = parse_seconds(name, values[0]); break;
    case GRACE: options->grace = parse_seconds(name, values[0]); break;
    case TAG: options->tag_output = true; break;
    case BIND:
        program->has_binding = true;
        program->bind_to_core = strcmp(values[0], "core") == 0;
        if (!program->bind_to_core && strcmp(values[0], "none") != 0)
            options_refuse("%s needs core or none, not '%s'", name, values[0]);
        break;
    case ABI:
        program->abi = values[0];
        if (strcmp(values[0], "mpich") != 0 && strcmp(values[0], "standard") != 0)
            options_refuse("%s needs mpich or standard, not '%s'", name, values[0]);
        break;
    case TOLERANCE:
        options->with_ulfm = strcmp(values[0], "ulfm") == 0;
        if (!options->with_ulfm && strcmp(values[0], "no") != 0)
            options_refuse("%s needs ulfm or no, not '%s'", name, values[0]);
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
    if (rest && !option->value_count) options_refuse("%s takes no value", name);
    for (int i = rest ? 1 : 0; i < option->value_count; i++) {
        bool is_whole_assignment = i == 1 && strchr(values[0], '=');
        if (is_whole_assignment) break;
        if (!*words) options_refuse("%s needs %s", name, option->values);
        values[i] = *words++;
    }
    option_apply(options, option->kind, name, values);
    return words;
}

static bool is_separator(const char *word) { return word && strcmp(word, ":") == 0; }

/* Returns the place of the colon or NULL that ends the program's words. */
static char **program_parse(struct options *options, char **words) {
    struct launch_program *program = &options->programs[options->program_count];
    while (*words && **words == '-' && strcmp(*words, "--") != 0) words = option_parse(options, words);
    if (*words && strcmp(*words, "--") == 0) words++;
    if (!*words || is_separator(*words)) options_refuse("no program to run");
    program->words = words;
    options->has_hosts_by_program |= options->program_count++ && program->hosts.count;
    int count = 0;
    while (words[count] && (count < program->word_count || !is_separator(words[count]))) count++;
    if (program->word_count && count != program->word_count)
        options_refuse("--words is %d, but %s and its arguments are %d words", program->word_count, *words,
                       count);
    program->word_count = count;
    return words + count;
}

/* A setting that mpiexec itself uses may also be given with -genv or -x. */
static const char *setting_given(const struct options *options, const char *name) {
    const char *value = assigned_value(&options->variables, name);
    if (!value) value = getenv(name);
    return value && *value ? value : NULL;
}

static void read_settings(struct options *options) {
    static const char name[] = "WEFT_HOST_TIMEOUT";
    const char *timeout = setting_given(options, name);
    options->launch_agent = setting_given(options, "WEFT_LAUNCH_AGENT");
    double seconds = timeout ? parse_seconds(name, timeout) : DEFAULT_HOST_TIMEOUT_SECONDS;
    options->host_timeout = options->login_timeout = seconds > 0 ? seconds : MOST_SECONDS;
    if (timeout || (!options->with_ulfm && options->replicas == 1)) return;
    options->host_timeout = SURVIVING_HOST_TIMEOUT_SECONDS;
    assign(&options->variables, name, text_format("%s=%d", name, SURVIVING_HOST_TIMEOUT_SECONDS), NULL);
}

static void share_choices(struct options *options) {
    struct launch_program first = {0}, *programs = options->programs;
    for (int i = options->program_count - 1; i >= 0; i--) {
        if (programs[i].abi) first.abi = programs[i].abi;
        if (programs[i].ranks_per_node) first.ranks_per_node = programs[i].ranks_per_node;
        if (programs[i].has_mapping) first.maps_by_node = programs[i].maps_by_node;
        if (programs[i].has_binding) first.bind_to_core = programs[i].bind_to_core;
    }
    for (int i = 0; i < options->program_count; i++) {
        if (!programs[i].abi) programs[i].abi = first.abi;
        if (!programs[i].ranks_per_node) programs[i].ranks_per_node = first.ranks_per_node;
        if (!programs[i].has_mapping) programs[i].maps_by_node = first.maps_by_node;
        if (!programs[i].has_binding) programs[i].bind_to_core = first.bind_to_core;
    }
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
    share_choices(options);
    read_settings(options);
    if (options->with_ulfm && options->replicas > 1)
        options_refuse("--replicas hides deaths from the program and --with-ft ulfm shows them; choose one");
    if (options->split_nodes && (options->programs[0].hosts.count || options->has_hosts_by_program))
        options_refuse("--split-nodes runs the job on this machine, so it takes no hosts");
}
