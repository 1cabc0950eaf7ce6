/* Goes through the command line, any appfile, and the variables that stand for options. */
#include <ctype.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/cli/appfile.h"
#include "launcher/cli/known.h"
#include "launcher/cli/peers.h"
#include "launcher/launcher.h"

enum { DEFAULT_GRACE_SECONDS = 2 };

noreturn void options_refuse(const char *format, ...) {
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("%s; see mpiexec --help", text);
    exit(STATUS_USAGE);
}

void assignments_add(struct assignments *list, char *text) {
    list->texts = allocated(array_extend(list->texts, list->count, sizeof *list->texts));
    list->texts[list->count++] = text;
}

const char *assignments_find(const struct assignments *list, const char *text) {
    size_t length = strcspn(text, "=");
    for (int i = list->count - 1; i >= 0; i--)
        if (strncmp(list->texts[i], text, length) == 0 && list->texts[i][length] == '=')
            return list->texts[i] + length + 1;
    return NULL;
}

const char *options_variable(const struct options *options, const struct launch_program *program,
                             const char *name) {
    const char *value = program ? assignments_find(&program->variables, name) : NULL;
    if (!value) value = assignments_find(&options->variables, name);
    if (!value) value = getenv(name);
    return value && *value ? value : NULL;
}

/* ---- Options ---- */

static struct launch_program *newest_program(const struct options *options) {
    return &options->programs[options->program_count - 1];
}

static void apply_or_refuse(struct options *options, const char *name, const struct known_option *option,
                            char **values) {
    const char *complaint = known_option_apply(options, newest_program(options), option, values);
    if (complaint)
        options_refuse("%s%s", text_starts_with(complaint, "it ") ? name : text_format("%s: ", name),
                       complaint + (text_starts_with(complaint, "it ") ? strlen("it") : 0));
}

static void apply_peer_option(struct options *options, const char *name, const struct peer_option *peer,
                              char **values) {
    if (peer->remedy) options_refuse("%s is not supported: %s", name, peer->remedy);
    if (peer->option)
        apply_or_refuse(options, name, known_option_find(peer->option),
                        (char *[]){peer_translate(peer->value, values[0]), values[1]});
}

/* As in Open MPI 5's "--output tag,dir=logs:nocopy". */
static void apply_list(struct options *options, const char *name, char *list) {
    while (list) {
        char *value = strsep(&list, ",:"), *item = strsep(&value, "="),
             *key = text_format("%s:%s", without_dashes(name), item);
        for (char *letter = key; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
        const struct peer_option *peer = peer_option_find(key);
        if (!peer) options_refuse("%s cannot take '%s' here", name, item);
        if (peer->value_count && !value)
            options_refuse("%s %s needs a value after an equals sign", name, item);
        if (peer->value_count || !value || !text_is_among(value, "0|false|no"))
            apply_peer_option(options, text_format("%s %s", name, item), peer, (char *[]){value, NULL});
        free(key);
    }
}

/* Returns the word after the option and its values. The first value may follow an equals sign. */
static char **option_parse(struct options *options, char **words) {
    char *rest = *words++, *name = strsep(&rest, "="), *values[2] = {rest, NULL};
    const struct known_option *option = known_option_find(name);
    const struct peer_option *peer =
        option || strchr(name, ':') ? NULL : peer_option_find(without_dashes(name));
    if (!option && !peer && !peer_option_is_list(without_dashes(name)))
        options_refuse("unknown option %s", name);
    int value_count = option ? option->value_count : peer ? peer->value_count : 1;
    if (rest && !value_count && !(peer && peer->remedy)) options_refuse("%s takes no value", name);
    for (int i = rest ? 1 : 0; i < value_count; i++) {
        bool is_whole_assignment = i == 1 && strchr(values[0], '=');
        if (is_whole_assignment) break;
        if (!*words) options_refuse("%s needs %s", name, option ? option->values : "a value");
        values[i] = *words++;
    }
    if (option)
        apply_or_refuse(options, name, option, values);
    else if (peer)
        apply_peer_option(options, name, peer, values);
    else
        apply_list(options, name, values[0]);
    return words;
}

static char **options_skip(struct options *options, char **words) {
    while (*words && **words == '-' && strcmp(*words, "--") != 0) words = option_parse(options, words);
    return words + (*words && strcmp(*words, "--") == 0);
}

/* ---- Programs ---- */

static void begin_program(struct options *options) {
    options->programs =
        allocated(array_extend(options->programs, options->program_count, sizeof *options->programs));
    options->programs[options->program_count++] = (struct launch_program){0};
}

static bool is_separator(const char *word) { return word && strcmp(word, ":") == 0; }

/* Returns the place of the NULL that ends the program's words, or with `has_colons` of the colon. */
static char **take_words(struct options *options, char **words, bool has_colons) {
    struct launch_program *program = newest_program(options);
    if (!*words || (has_colons && is_separator(*words))) options_refuse("no program to run");
    program->words = words;
    options->has_hosts_by_program |= program != options->programs && program->hosts.count;
    int count = 0;
    while (words[count] && (count < program->word_count || !has_colons || !is_separator(words[count])))
        count++;
    if (program->word_count && count != program->word_count)
        options_refuse("--words is %d, but %s and its arguments are %d words", program->word_count, *words,
                       count);
    program->word_count = count;
    return words + count;
}

/* A line with only options gives them to the next program, as the command line does to the first. */
static void read_appfile(struct options *options) {
    static struct appfile file;
    const char *complaint = textfile_read("configfile", options->appfile, appfile_parse_line, &file);
    if (!complaint) complaint = appfile_parse_line(&file, (char[]){""}); /* in case the last line goes on */
    if (complaint) options_refuse("%s", complaint);
    if (options->programs->folder) options->folder = options->programs->folder;
    for (int next = 0; next < file.count; next++) {
        if (newest_program(options)->words) begin_program(options);
        char **words = options_skip(options, file.words + next);
        next = (int)((*words ? take_words(options, words, false) : words) - file.words);
    }
    if (!newest_program(options)->words)
        options_refuse("configfile %s ends with no program to run", options->appfile);
}

static void read_programs(struct options *options, char **words) {
    for (;; *words++ = NULL) {
        begin_program(options);
        words = options_skip(options, words);
        if (options->appfile) break;
        if (!*(words = take_words(options, words, true))) return;
    }
    if (*words)
        options_refuse("%s gives the programs, so the command line cannot name %s", options->appfile, *words);
    read_appfile(options);
}

/* ---- Variables ---- */

/* With `is_own`, only the program's own variables count. */
static void apply_variable(struct options *options, struct launch_program *program, bool is_own,
                           const struct peer_variable *row, const char *name) {
    const struct known_option *option = known_option_find(row->option);
    const char *value =
        is_own ? assignments_find(&program->variables, name) : options_variable(options, NULL, name);
    if (!value || !*value || (row->values && !text_is_among(value, row->values)) ||
        !known_option_is_open(options, program, option, is_own))
        return;
    /* An earlier row has taken the value for another option. */
    for (const struct peer_variable *earlier = peer_variables; earlier < row; earlier++)
        if (earlier->values && !strcmp(earlier->names, row->names) && text_is_among(value, earlier->values))
            return;
    const char *complaint =
        known_option_apply(options, program, option, (char *[]){peer_translate(row->value, value), NULL});
    /* A site may have set it for another MPI, so it must not stop the job. */
    if (complaint) say("warning: %s=%.80s has no effect; as %s: %s", name, value, row->option, complaint);
}

static bool has_peer_variable(char *const *texts, int count) {
    for (int i = 0; i < count && texts[i]; i++)
        if (peer_may_own(texts[i])) return true;
    return false;
}

static void apply_variables(struct options *options, struct launch_program *program, bool is_own) {
    const struct assignments *given = is_own ? &program->variables : &options->variables;
    if (!has_peer_variable(given->texts, given->count) && (is_own || !has_peer_variable(environ, INT32_MAX)))
        return;
    for (const struct peer_variable *row = peer_variables; row < peer_variables + peer_variable_count; row++)
        for (const char *next = row->names; *next; next += *next == '|') {
            static const char *const prefixes[] = {"", "OMPI_MCA_", "PRTE_MCA_"};
            int length = (int)strcspn(next, "|"), is_parameter = islower((unsigned char)*next) != 0;
            for (int i = is_parameter; i <= 2 * is_parameter; i++) {
                char name[64];
                snprintf(name, sizeof name, "%s%.*s", prefixes[i], length, next);
                apply_variable(options, program, is_own, row, name);
            }
            next += length;
        }
}

static double seconds_in(const char *name, const char *text) {
    if (text_seconds(text) < 0)
        options_refuse("%s needs a number of seconds from 0 to %d, not '%s'", name, MOST_SECONDS, text);
    return text_seconds(text);
}

/* A setting that mpiexec itself uses may also be given with -genv or -x. */
static void read_settings(struct options *options) {
    static const char name[] = "WEFT_HOST_TIMEOUT";
    const char *timeout = options_variable(options, NULL, name);
    options->launch_agent = options_variable(options, NULL, "WEFT_LAUNCH_AGENT");
    double seconds = timeout ? seconds_in(name, timeout) : DEFAULT_HOST_TIMEOUT_SECONDS;
    options->host_timeout = options->login_timeout = seconds > 0 ? seconds : MOST_SECONDS;
    if (timeout || (!options->with_ulfm && options->replicas == 1)) return;
    options->host_timeout = SURVIVING_HOST_TIMEOUT_SECONDS;
    assignments_add(&options->variables, text_format("%s=%d", name, SURVIVING_HOST_TIMEOUT_SECONDS));
}

/* ---- The whole job ---- */

static void inherit_choices(struct launch_program *program, const struct launch_program *other) {
    if (!program->abi) program->abi = other->abi;
    if (!program->ranks_per_node) program->ranks_per_node = other->ranks_per_node;
    policy_inherit(&program->policy, &other->policy);
}

static void share_choices(struct options *options) {
    struct launch_program first = {0}, *end = options->programs + options->program_count;
    for (const struct launch_program *program = options->programs; program < end; program++)
        inherit_choices(&first, program);
    for (struct launch_program *program = options->programs; program < end; program++) {
        inherit_choices(program, &first);
        if (!program->folder) program->folder = options->folder;
        if (!program->passed) program->passed = options->passed;
    }
}

void options_parse(struct options *options, int argc, char **argv) {
    *options = (struct options){.grace = DEFAULT_GRACE_SECONDS, .replicas = 1};
    const char *timeout = options_variable(options, NULL, "MPIEXEC_TIMEOUT");
    if (timeout) options->timeout = seconds_in("MPIEXEC_TIMEOUT", timeout);
    read_programs(options, argv + (argc > 0));
    for (int i = 0; i < options->program_count; i++) apply_variables(options, &options->programs[i], true);
    apply_variables(options, options->programs, false);
    share_choices(options);
    read_settings(options);
    if (options->with_ulfm && options->replicas > 1)
        options_refuse("--replicas hides deaths from the program and --with-ft ulfm shows them; choose one");
    if (options->split_nodes && (options->programs[0].hosts.count || options->has_hosts_by_program))
        options_refuse("--split-nodes runs the job on this machine, so it takes no hosts");
}
