#include "launcher/cli/known.h"

#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "launcher/binding/machine.h"
#include "launcher/cli/batch.h"
#include "launcher/launcher.h"

enum { HELP_COLUMN = 24 };

/* Those up to LAST_INHERITED also hold for an mpiexec that a rank starts, if variables give them. */
enum option_kind {
    INTERFACE,
    LAUNCHER,
    REMOTE_SHELL,
    REMOTE_ARGUMENTS,
    LAST_INHERITED = REMOTE_ARGUMENTS,
    RANKS,
    FOLDER,
    COMMON_FOLDER,
    SEARCH_PATH,
    WORDS,
    ERRHANDLER,
    APPFILE,
    LOCAL,
    GLOBAL,
    EXPORTED,
    EXPORTED_LIST,
    PASSED,
    PASSED_BY_ALL,
    PARAMETER,
    HOSTS,
    HOSTFILE,
    PER_NODE,
    SPLIT,
    LAUNCH_AGENT,
    OWN_NAME,
    PREFIX,
    UNIVERSE,
    MAPPING,
    RANKING,
    BINDING,
    CPUS_PER_RANK,
    CPU_SET_LIST,
    HWTHREADS,
    RANKFILE,
    OVERLOAD,
    NO_OVERSUBSCRIBE,
    NO_LOCAL,
    REPORT_BINDINGS,
    INPUT,
    TAG,
    TAG_PATTERN,
    TIMESTAMP,
    OUTFILE,
    ERRFILE,
    OUTPUT_FOLDER,
    OUTPUT_STEM,
    NO_COPY,
    MERGE,
    QUIET,
    TIMEOUT,
    GRACE,
    ABI,
    TOLERANCE,
    REPLICAS,
    CHECK,
    CHECK_CONTINUE,
    CHECK_SKIP,
    PROFILE,
    PROFILE_HTML,
    TRACE,
    HELP,
    VERSION
};

#define BIT(kind) (UINT64_C(1) << (kind))
_Static_assert(VERSION < 64, "each kind has a bit of `given`");

// clang-format off
static const struct known_option known_options[] = {
    {RANKS, 1, {"-n", "-np"}, "RANKS", "Ranks of this program, whatever the cores (default: the slots, or 1)"},
    {FOLDER, 1, {"-wdir", "-wd"}, "FOLDER", "Where this program runs"},
    {COMMON_FOLDER, 1, {"-gwdir"}, "FOLDER", NULL},
    {SEARCH_PATH, 1, {"-path"}, "FOLDERS", NULL},
    {WORDS, 1, {"--words"}, "COUNT", "This program and its arguments are COUNT words, even colons"},
    {APPFILE, 1, {"-configfile", "--app"}, "FILE", "Reads the programs and their options from a file, one a line"},
    {ERRHANDLER, 1, {"-initial-errhandler"}, "NAME",
     "This program's first error handler, such as mpi_errors_return"},
    {LOCAL, 2, {"-env"}, "NAME VALUE", "Sets a variable for this program"},
    {GLOBAL, 2, {"-genv"}, "NAME VALUE", "Sets a variable for all programs"},
    {EXPORTED, 1, {"-x"}, "NAME[=VALUE]",
     "Sets it for this program, and for those that have no value of their own"},
    {EXPORTED_LIST, 1, {"--export-list"}, "NAME[=VALUE];...", NULL},
    {PASSED, 1, {"-envlist"}, "NAME,...", "This program inherits only these variables, and a login's"},
    {PASSED_BY_ALL, 1, {"-genvlist"}, "NAME,...", "The same for all programs"},
    {PARAMETER, 2, {"--mca"}, "NAME VALUE", "Takes Open MPI's choice of an interface, an agent or a binding"},

    {HOSTS, 1, {"--host", "-H", "-hosts"}, "HOST[:SLOTS],...", "Where the ranks run"},
    {HOSTFILE, 1, {"--hostfile", "-f", "-machinefile"}, "FILE", "The same, with a host on each line"},
    {PER_NODE, 1, {"-ppn", "-N", "-npernode"}, "COUNT", "Gives every host COUNT slots"},
    {UNIVERSE, 1, {"-usize"}, "COUNT|SYSTEM|INFINITE", "Sets MPI_UNIVERSE_SIZE (default SYSTEM: the slots)"},
    {INTERFACE, 1, {"-iface"}, "NAME,...", "The network interfaces to use"},
    {LAUNCHER, 1, {"-launcher"}, "ssh|rsh|fork", "Reaches hosts in this way, even in a batch job"},
    {REMOTE_SHELL, 1, {"-launcher-exec"}, "COMMAND", "Stands in for ssh"},
    {REMOTE_ARGUMENTS, 1, {"-launcher-exec-args"}, "WORDS", NULL},
    {LAUNCH_AGENT, 1, {"--launch-agent"}, "PROGRAM", "Reaches all hosts, even this one, with PROGRAM HOST COMMAND"},
    {OWN_NAME, 1, {"-localhost"}, "NAME", "What other hosts call this one"},
    {PREFIX, 1, {"--prefix"}, "FOLDER", "Where Weft is installed on the other hosts"},
    {SPLIT, 1, {"--split-nodes"}, "COUNT", "Treats this machine as COUNT hosts, for testing"},

    {MAPPING, 1, {"--map-by"}, "slot|node|OBJECT|ppr:COUNT:OBJECT[:PE=COUNT]",
     "Fills each host in turn (default), or deals ranks to hosts or objects"},
    {RANKING, 1, {"--rank-by"}, "slot|node|fill|span|OBJECT", "The order in which the processes are numbered"},
    {BINDING, 1, {"--bind-to"}, "OBJECT|share|none",
     "OBJECT is hwthread, core, l1cache, l2cache, l3cache, numa or package"},
    {CPUS_PER_RANK, 1, {"--cpus-per-proc"}, "COUNT", "Binds each rank to COUNT cores, as PE=COUNT does"},
    {CPU_SET_LIST, 1, {"--cpu-set"}, "LIST", "Uses only these cores of each host"},
    {HWTHREADS, 0, {"--use-hwthread-cpus"}, "", "The last two count hardware threads instead of cores"},
    {RANKFILE, 1, {"--rankfile"}, "FILE", "Gives each rank a host and cores"},
    {OVERLOAD, 0, {"--oversubscribe"}, "", "Lets ranks share cores even under PE=COUNT"},
    {NO_OVERSUBSCRIBE, 0, {"--nooversubscribe"}, "", NULL},
    {NO_LOCAL, 0, {"--nolocal"}, "", NULL},
    {REPORT_BINDINGS, 0, {"--report-bindings", "--display-map"}, "", "Shows where each rank runs"},

    {INPUT, 1, {"--stdin"}, "RANK|all|none", "Who reads stdin (default 0)"},
    {TAG, 0, {"--tag-output", "-l", "-prepend-rank"}, "", "Starts each line of output with [RANK]"},
    {TAG_PATTERN, 1, {"-prepend-pattern"}, "PATTERN", "Or with this, in which %r is the rank and %h the host"},
    {TIMESTAMP, 0, {"--timestamp-output"}, "", "Starts each line with the date and time"},
    {OUTFILE, 1, {"-outfile-pattern"}, "PATTERN", "Writes stdout to the files that PATTERN names"},
    {ERRFILE, 1, {"-errfile-pattern"}, "PATTERN", "The same for stderr"},
    {OUTPUT_FOLDER, 1, {"--output-filename"}, "FOLDER", "Copies output to FOLDER/1/rank.RANK/stdout and stderr"},
    {OUTPUT_STEM, 1, {"--output-stem"}, "NAME", NULL},
    {NO_COPY, 0, {"--output-nocopy"}, "", NULL},
    {MERGE, 0, {"--merge-stderr-to-stdout"}, "", "Sends the ranks' stderr where their stdout goes"},
    {QUIET, 0, {"-q", "--quiet"}, "", "Does not mention a rank that exits with a status other than 0"},

    {TIMEOUT, 1, {"--timeout"}, "SECONDS", "Ends the job after this long, with status 124"},
    {GRACE, 1, {"--grace"}, "SECONDS", "Time for ranks to act on SIGINT or SIGTERM (default 2)"},
    {ABI, 1, {"--abi"}, "mpich|openmpi|standard", "Runs on Weft a program built for another library of this ABI"},
    {TOLERANCE, 1, {"--with-ft"}, "ulfm|no", "Lets the job go on when a rank dies, for the program to recover"},
    {REPLICAS, 1, {"--replicas"}, "COUNT", "Runs each rank COUNT times, and goes on while one of them lives"},
    {CHECK, 0, {"--check"}, "", "Looks for mistakes that take time to find"},
    {CHECK_CONTINUE, 0, {"--check-continue"}, "", "The same, but the job goes on after a finding"},
    {CHECK_SKIP, 1, {"--check-skip"}, "NAME,...", "Leaves out these checks, such as leaks or buffering"},
    {PROFILE, 0, {"--profile"}, "", "Tells at the end where the time in MPI went, and why"},
    {PROFILE_HTML, 1, {"--profile-html"}, "FILE", "The same, and writes a page with a timeline and a traffic map"},
    {TRACE, 1, {"--trace"}, "FILE", "Writes a timeline of MPI calls that Perfetto opens"},
    {HELP, 0, {"-h", "--help"}, "", "Shows this text"},
    {VERSION, 0, {"-V", "--version"}, "", "Shows the version"},
};
// clang-format on

static noreturn void show_help(void) {
    puts("Usage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...\n\n"
         "Runs the programs as one MPI job. Options take one dash or two.\n");
    for (const struct known_option *option = known_options; option < known_options + LENGTH(known_options);
         option++) {
        if (!option->meaning) continue;
        int width = 0;
        for (size_t i = 0; i < LENGTH(option->names) && option->names[i]; i++)
            width += printf("%s%s", i ? ", " : "  ", option->names[i]);
        width += printf(" %s", option->values);
        bool fits = width < HELP_COLUMN;
        printf("%s%*s%s\n", fits ? "" : "\n", HELP_COLUMN - (fits ? width : 0), "", option->meaning);
    }
    puts("\nMost other options of Open MPI, Hydra and Intel MPI are taken too. weft-info lists the WEFT_* "
         "settings.");
    exit(0);
}

const struct known_option *known_option_find(const char *name) {
    for (size_t i = 0; i < LENGTH(known_options); i++)
        for (size_t j = 0; j < LENGTH(known_options[i].names) && known_options[i].names[j]; j++)
            if (strcmp(without_dashes(known_options[i].names[j]), without_dashes(name)) == 0)
                return &known_options[i];
    return NULL;
}

bool known_option_is_open(const struct options *options, const struct launch_program *program,
                          const struct known_option *option, bool is_own) {
    uint64_t hosts = BIT(HOSTS) | BIT(HOSTFILE) | BIT(SPLIT) | BIT(RANKFILE), subject = BIT(option->kind);
    if (subject & hosts) subject = hosts;
    if (option->kind == BINDING) subject |= BIT(RANKFILE);
    if (option->kind == INTERFACE && options_variable(options, program, "WEFT_INTERFACE")) return false;
    if (option->kind > LAST_INHERITED && !is_own && variable(JOB_RANK_VARIABLE)) return false;
    return !((is_own ? program->given : options->given) & subject);
}

/* ---- Values ---- */

static const char *parse_count(const char *text, int most, int *count) {
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < 1 || number > most)
        return complain("it needs a number from 1 to %d, not '%s'", most, text);
    *count = (int)number;
    return NULL;
}

static const char *parse_seconds(const char *text, double *seconds) {
    if (text_seconds(text) < 0)
        return complain("it needs a number of seconds from 0 to %d, not '%s'", MOST_SECONDS, text);
    *seconds = text_seconds(text);
    return NULL;
}

/* Ranks may run in other folders. */
static const char *absolute_path(const char *path) {
    char here[PATH_MAX];
    return *path == '/' || !getcwd(here, sizeof here) ? path : text_format("%s/%s", here, path);
}

/* Intel MPI's -trace takes no file, and would swallow the next option. */
static const char *check_path(const char *path) {
    return *path && *path != '-' ? NULL : complain("it needs a file's name, not '%s'", path);
}

/* ---- Variables ---- */

/* Takes NAME=VALUE, or NAME and `value`, or NAME alone, which needs nothing done. */
static const char *assign(struct assignments *list, char *name, const char *value) {
    if (!*name || *name == '=') return complain("it needs a variable's name, not '%s'", name);
    if (value || strchr(name, '=')) assignments_add(list, value ? text_format("%s=%s", name, value) : name);
    return NULL;
}

/* The first program to export a variable sets it for all, and a later one only for itself. */
static const char *export(struct options *options, struct launch_program *program, char *text) {
    bool is_own = program != options->programs && assignments_find(&options->variables, text);
    return assign(is_own ? &program->variables : &options->variables, text,
                  strchr(text, '=') ? NULL : getenv(text));
}

static void put_first_in_path(const struct options *options, struct launch_program *program,
                              struct assignments *list, const char *folders) {
    const char *path = options_variable(options, program, "PATH");
    assignments_add(list, text_format("PATH=%s%s%s", folders, path ? ":" : "", path ? path : ""));
}

/* ---- Hosts ---- */

static const char *read_hostfile(struct hostlist *hosts, const char *path) {
    int old_count = hosts->count;
    const char *complaint = textfile_read("hostfile", path, hostlist_parse_line, hosts);
    if (complaint) hosts->count = old_count;
    return complaint || hosts->count > old_count ? complaint
                                                 : complain("hostfile %s: no host is named", path);
}

/* An mpiexec that a rank starts inherits the choice, as under Hydra. */
static const char *choose_launcher(struct options *options, const char *name) {
    if (!text_is_among(name, "ssh|rsh|fork|slurm|srun|pbs|pbsdsh|lsf|blaunch|sge|qrsh"))
        return complain(
            "it needs ssh, rsh, fork, slurm, pbs, lsf or sge, not '%s'; --launch-agent takes any program",
            name);
    options->launcher = text_is_among(name, "ssh") ? "ssh" : text_is_among(name, "rsh") ? "rsh" : NULL;
    options->forks_agents = text_is_among(name, "fork");
    return assign(&options->variables, "HYDRA_LAUNCHER", name);
}

/* Scripts give their old MPI's folder, which is of no use to Weft. One that is not here must be Weft's on the
 * other hosts. */
static void choose_prefix(struct options *options, struct launch_program *program, const char *folder) {
    if (access(folder, F_OK) == 0 && access(text_format("%s/lib/weft", folder), F_OK) != 0) return;
    options->prefix = absolute_path(folder);
    put_first_in_path(options, program, &options->variables, text_format("%s/bin", options->prefix));
}

static const char *choose_universe(struct options *options, const char *text) {
    int size = 0;
    if (text_is_among(text, "SYSTEM")) return NULL;
    if (!text_is_among(text, "INFINITE")) PASS_ON(parse_count(text, INT_MAX, &size));
    assignments_add(&options->variables, text_format(JOB_UNIVERSE_VARIABLE "=%d", size));
    return NULL;
}

/* A policy that is refused must stay as it was, since a variable's is only warned of. */
static const char *choose_policy(struct launch_program *program,
                                 const char *(*parse)(struct policy *, char *), char *text) {
    struct policy policy = program->policy;
    PASS_ON(parse(&policy, text));
    program->policy = policy;
    if (parse == policy_parse_mapping && policy.is.per_object && policy.is.map_level == LEVEL_MACHINE)
        program->ranks_per_node = (int)policy.is.per_object;
    return NULL;
}

/* ---- Input and output ---- */

static const char *choose_input(struct options *options, const char *text) {
    options->input_rank = text_is_among(text, "all")    ? INPUT_TO_ALL
                          : text_is_among(text, "none") ? INPUT_TO_NONE
                                                        : text_number(text);
    if (options->input_rank >= 0 || text_is_among(text, "all|none")) return NULL;
    return complain("it needs one rank, all or none, not '%s'", text);
}

/* The name is only text, so its percent signs are doubled for stdio/pattern.h. */
static const char *choose_output_files(struct output_options *output, char *name, bool is_folder) {
    const char *job = "/1";
    for (char *colon; (colon = strrchr(name, ':')) &&
                      text_is_among(colon + 1, "nocopy|nojobid|nojobid,nocopy|nocopy,nojobid");) {
        output->is_only_in_files |= strcasestr(colon, "nocopy") != NULL;
        if (strcasestr(colon, "nojobid")) job = "";
        *colon = '\0';
    }
    PASS_ON(check_path(name));
    struct byte_queue text = {0};
    for (const char *letter = name; *letter; letter++)
        buffer_append(&text, *letter == '%' ? "%%" : letter, 1 + (*letter == '%'));
    buffer_append(&text, "", 1);
    for (int i = 0; i < 2; i++)
        output->files[i] = is_folder ? text_format("%s%s/rank.%%R/std%s", text.bytes, job, i ? "err" : "out")
                                     : text_format("%s.1.%%R.%s", text.bytes, i ? "err" : "out");
    output->copies = true;
    buffer_free(&text);
    return NULL;
}

/* ---- All options ---- */

static const char *apply(struct options *options, struct launch_program *program, enum option_kind kind,
                         char **values) {
    struct policy *policy = &program->policy;
    struct output_options *output = &options->output;
    char *value = values[0];
    switch (kind) {
    case RANKS: return parse_count(value, JOB_MAX_RANKS, &program->ranks);
    case WORDS: return parse_count(value, INT_MAX, &program->word_count);
    case FOLDER: program->folder = value; break;
    case COMMON_FOLDER: options->folder = value; break;
    case SEARCH_PATH: put_first_in_path(options, program, &program->variables, value); break;
    case APPFILE:
        if (options->appfile || program != options->programs)
            return "only one file can give the programs, and it gives all of them";
        options->appfile = value;
        break;
    case ERRHANDLER:
        if (job_errhandler_named(value) == JOB_ERRHANDLERS)
            return complain("it needs mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return, not '%s'",
                            value);
        return assign(&program->variables, JOB_ERRHANDLER_VARIABLE, value);
    case LOCAL: return assign(&program->variables, value, values[1]);
    case GLOBAL: return assign(&options->variables, value, values[1]);
    case EXPORTED: return export(options, program, value);
    case EXPORTED_LIST:
        for (char *rest, *text = strtok_r(value, ";", &rest); text; text = strtok_r(NULL, ";", &rest))
            PASS_ON(export(options, program, text));
        break;
    case PASSED: program->passed = value; break;
    case PASSED_BY_ALL: options->passed = value; break;
    case PARAMETER: return assign(&options->variables, text_format("OMPI_MCA_%s", value), values[1]);

    case HOSTS: return hostlist_parse(&program->hosts, value);
    case HOSTFILE: return read_hostfile(&program->hosts, value);
    case PER_NODE: return parse_count(value, NODE_MAX_RANKS, &program->ranks_per_node);
    case SPLIT: return parse_count(value, NODE_MAX_RANKS, &options->split_nodes);
    case UNIVERSE: return choose_universe(options, value);
    case INTERFACE: return assign(&options->variables, "WEFT_INTERFACE", value);
    case LAUNCHER: return choose_launcher(options, value);
    case REMOTE_SHELL:
        return assign(&options->variables, "HYDRA_LAUNCHER_EXEC", options->remote_shell = value);
    case REMOTE_ARGUMENTS:
        /* Slurm puts this in every job's environment, for Hydra to give to srun. */
        if (strcmp(value, "--external-launcher") == 0) break;
        return assign(&options->variables, "HYDRA_LAUNCHER_EXTRA_ARGS", options->remote_arguments = value);
    case LAUNCH_AGENT:
        PASS_ON(check_path(value));
        /* An mpiexec that a rank starts inherits it. */
        setenv("WEFT_LAUNCH_AGENT", strchr(value, '/') ? absolute_path(value) : value, true);
        break;
    case OWN_NAME: options->own_name = value; break;
    case PREFIX:
        PASS_ON(check_path(value));
        choose_prefix(options, program, value);
        break;

    case MAPPING: return choose_policy(program, policy_parse_mapping, value);
    case RANKING: return choose_policy(program, policy_parse_ranking, value);
    case BINDING: return choose_policy(program, policy_parse_binding, value);
    case CPUS_PER_RANK: return parse_count(value, MOST_CPUS, (int *)&policy->is.cpus_per_rank);
    case CPU_SET_LIST:
        PASS_ON(machine_select(NULL, LEVEL_CORE, value, NULL));
        policy->cpu_set = value;
        break;
    case RANKFILE: policy->rankfile = value; break;
    case HWTHREADS: policy->is.flags |= POLICY_HWTHREADS; break;
    case OVERLOAD: policy->is.flags |= POLICY_OVERLOAD; break;
    case NO_OVERSUBSCRIBE: policy->is.flags |= POLICY_NO_OVERSUBSCRIBE; break;
    case NO_LOCAL: policy->is.flags |= POLICY_NO_LOCAL; break;
    case REPORT_BINDINGS: options->reports_bindings = true; break;

    case INPUT: return choose_input(options, value);
    case TAG: output->tag = "[%r] "; break;
    case TAG_PATTERN: output->tag = value; break;
    case TIMESTAMP: output->has_timestamps = true; break;
    case OUTFILE:
    case ERRFILE: return check_path(output->files[kind == ERRFILE] = value);
    case OUTPUT_FOLDER:
    case OUTPUT_STEM: return choose_output_files(output, value, kind == OUTPUT_FOLDER);
    case NO_COPY: output->is_only_in_files = true; break;
    case MERGE: output->merges_stderr = true; break;
    case QUIET: options->is_quiet = true; break;

    case TIMEOUT: return parse_seconds(value, &options->timeout);
    case GRACE: return parse_seconds(value, &options->grace);
    case ABI:
        program->abi = value;
        if (strcmp(value, "mpich") != 0 && strcmp(value, "openmpi") != 0 && strcmp(value, "standard") != 0)
            return complain("it needs mpich, openmpi or standard, not '%s'", value);
        break;
    case TOLERANCE:
        if (!text_is_among(value, "ulfm|mpi|no")) return complain("it needs ulfm or no, not '%s'", value);
        options->with_ulfm = !text_is_among(value, "no");
        break;
    case REPLICAS: return parse_count(value, JOB_MAX_REPLICAS, &options->replicas);
    case CHECK:
        return options->given >> CHECK_CONTINUE & 1 ? NULL : assign(&options->variables, "WEFT_CHECK", "on");
    case CHECK_CONTINUE: return assign(&options->variables, "WEFT_CHECK", "continue");
    case CHECK_SKIP: return assign(&options->variables, "WEFT_CHECK_SKIP", value);
    case PROFILE_HTML:
        PASS_ON(check_path(value));
        return assign(&options->variables, "WEFT_PROFILE_HTML", absolute_path(value));
    case PROFILE: return assign(&options->variables, "WEFT_PROFILE", "on");
    case TRACE:
        PASS_ON(check_path(value));
        return assign(&options->variables, "WEFT_TRACE", absolute_path(value));
    case HELP: show_help();
    case VERSION: puts("mpiexec (Weft) " WEFT_VERSION); exit(0);
    }
    return NULL;
}

const char *known_option_apply(struct options *options, struct launch_program *program,
                               const struct known_option *option, char **values) {
    program->given |= BIT(option->kind);
    options->given |= BIT(option->kind);
    return apply(options, program, option->kind, values);
}
