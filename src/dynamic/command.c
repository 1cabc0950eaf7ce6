#include "dynamic/command.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "boot/boot.h"

static int add_word(struct words *command, const char *word) {
    char **words = array_extend(command->words, command->count + 1, sizeof *words);
    if (!words) return fail_no_memory("a command");
    command->words = words;
    if (!(command->words[command->count] = strdup(word))) return fail_no_memory("a command");
    command->words[++command->count] = NULL;
    return MPI_SUCCESS;
}

static int add_option(struct words *command, const char *option, const char *value) {
    TRY(add_word(command, option));
    return add_word(command, value);
}

static int add_number(struct words *command, const char *option, size_t value) {
    char text[24];
    snprintf(text, sizeof text, "%zu", value);
    return add_option(command, option, text);
}

static void words_free(struct words *list) {
    for (size_t i = 0; i < list->count; i++) free(list->words[i]);
    free(list->words);
}

void command_free(struct spawn_command *command) {
    words_free(&command->line);
    words_free(&command->environment);
}

/* ---- Finding programs ---- */

/* Appends `length` bytes of `part` to a path, or replaces the path if the part is absolute. */
static bool path_extend(char path[PATH_MAX], const char *part, size_t length) {
    size_t used = *part == '/' ? 0 : strlen(path);
    if (length == 0) return true;
    return (size_t)snprintf(path + used, PATH_MAX - used, "%s%.*s", used ? "/" : "", (int)length, part) <
           PATH_MAX - used;
}

static bool is_program(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

/* `folders` are separated by colons, and start from `base` unless they are absolute. */
static bool search(const char *base, const char *folders, const char *name, char path[PATH_MAX]) {
    while (folders) {
        size_t length = strcspn(folders, ":");
        text_copy(path, PATH_MAX, base);
        if (path_extend(path, folders, length) && path_extend(path, name, strlen(name)) && is_program(path))
            return true;
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    return false;
}

/* The `path` key comes first. Then the order is mpiexec's: PATH, the program's folder, the present one. */
static int find_program(const struct program *program, const char *here, const char *folder,
                        char path[PATH_MAX]) {
    const char *name = program->name;
    bool is_bare = !strchr(name, '/');
    if ((*name != '/' && search(here, info_find(program->info, "path"), name, path)) ||
        (is_bare && search(here, getenv("PATH"), name, path)) || search(folder, "", name, path) ||
        search(here, "", name, path))
        return MPI_SUCCESS;
    return fail(MPI_ERR_SPAWN, "cannot run \"%.120s\": there is no executable file of that name%s", name,
                is_bare ? " in the info key \"path\", in PATH or in the working folder" : "");
}

/* The library may have been reached through a link, or by a path relative to a folder that was since left. */
static int find_launcher(char path[PATH_MAX]) {
    Dl_info about;
    struct link_map *library;
    char loaded[PATH_MAX];
    if (!dladdr1(abi_name, &about, (void **)&library, RTLD_DL_LINKMAP) ||
        dlinfo(library, RTLD_DI_ORIGIN, loaded) != 0 ||
        !path_extend(loaded, basename(about.dli_fname), NAME_MAX) || !realpath(loaded, path))
        return fail(MPI_ERR_SPAWN, "cannot tell where this library is, to find its mpiexec");
    /* PREFIX/lib/LIBRARY, or PREFIX/lib/weft/mpich/LIBRARY. */
    for (int levels = strcmp(abi_name, "standard") == 0 ? 2 : 4; levels > 0 && strchr(path, '/'); levels--)
        *strrchr(path, '/') = '\0';
    if (path_extend(path, "bin/mpiexec", NAME_MAX) && is_program(path)) return MPI_SUCCESS;
    return fail(MPI_ERR_SPAWN, "this library's launcher, %.150s, is missing", path);
}

/* ---- The info keys ---- */

static const char *own_node_name(void) { return map_node(boot.map, boot.map->node)->name; }

static bool is_this_host(const char *host) {
    struct utsname system = {0};
    uname(&system);
    if (strcasecmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0) return true;
    if (*host && strcasecmp(host, own_node_name()) == 0) return true;
    /* Either name may lack the domain. */
    size_t given = strlen(host), own = strlen(system.nodename), common = given < own ? given : own;
    char next = (given < own ? system.nodename : host)[common];
    return strncasecmp(host, system.nodename, common) == 0 && (!next || next == '.');
}

/* Whatever is not plainly this host, with or without slots, is left for mpiexec to check. */
static bool lists_other_host(const char *list) {
    while (list) {
        char entry[KIB];
        size_t length = strcspn(list, ",");
        snprintf(entry, sizeof entry, "%.*s", (int)length, list);
        char *colon = strchr(entry, ':');
        if (colon && text_is_digits(colon + 1)) *colon = '\0';
        if (!is_this_host(entry)) return true;
        list = list[length] ? list + length + 1 : NULL;
    }
    return false;
}

bool programs_leave_host(const struct program *programs, int count) {
    for (int i = 0; i < count; i++)
        if (info_find(programs[i].info, "hostfile") || lists_other_host(info_find(programs[i].info, "host")))
            return true;
    return false;
}

/* A launch agent starts the processes on this host too, and knows it by the job's name for it. */
static int add_hosts(struct words *command, const struct info *info) {
    const char *hosts = info_find(info, "host"), *file = info_find(info, "hostfile");
    bool needs_name = *setting_text(SETTING_LAUNCH_AGENT) && *own_node_name();
    if (!hosts && !file) hosts = needs_name ? own_node_name() : "localhost";
    if (hosts) TRY(add_option(command, "--host", hosts));
    return file ? add_option(command, "--hostfile", file) : MPI_SUCCESS;
}

static int find_folder(const char *given, const char *here, char folder[PATH_MAX]) {
    text_copy(folder, PATH_MAX, here);
    if (!given) return MPI_SUCCESS;
    errno = ENAMETOOLONG;
    if (path_extend(folder, given, strlen(given)) && path_extend(folder, ".", 1) && access(folder, X_OK) == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_SPAWN, "wdir is \"%.120s\", which cannot be entered: %s", given, strerror(errno));
}

static int add_program(struct words *command, const struct program *program) {
    char here[PATH_MAX], folder[PATH_MAX], path[PATH_MAX];
    const char *given_folder = info_find(program->info, "wdir");
    if (!getcwd(here, sizeof here)) text_copy(here, sizeof here, ".");
    TRY(find_folder(given_folder, here, folder));
    TRY(find_program(program, here, folder, path));
    size_t arguments = 0;
    while (program->arguments && program->arguments[arguments]) arguments++;
    TRY(add_number(command, "-n", (size_t)program->ranks));
    if (given_folder) TRY(add_option(command, "-wdir", folder));
    const char *errhandler = info_find(program->info, "mpi_initial_errhandler");
    if (errhandler && job_errhandler_named(errhandler) == JOB_ERRHANDLERS)
        return fail(MPI_ERR_SPAWN,
                    "mpi_initial_errhandler is \"%.40s\", but must be mpi_errors_are_fatal, mpi_errors_abort "
                    "or mpi_errors_return",
                    errhandler);
    if (errhandler) TRY(add_option(command, "-initial-errhandler", errhandler));
    TRY(add_number(command, "--words", 1 + arguments));
    TRY(add_option(command, "--", path));
    for (size_t i = 0; i < arguments; i++) TRY(add_word(command, program->arguments[i]));
    return MPI_SUCCESS;
}

static int add_variable(struct words *environment, const char *name, const char *value) {
    char assignment[KIB];
    snprintf(assignment, sizeof assignment, "%s=%s", name, value);
    return add_word(environment, assignment);
}

static bool assigns(const char *assignment, const char *name) {
    return text_starts_with(assignment, name) && assignment[strlen(name)] == '=';
}

/* A port's name may be a secret, so it is on no command line. Any rank in the environment tells mpiexec to
 * stay on this host, where it would otherwise spread over a Slurm allocation. */
static int write_environment(struct words *environment, const char *port) {
    for (char **variable = environ; variable && *variable; variable++)
        if (!assigns(*variable, PARENT_VARIABLE) && !assigns(*variable, JOB_RANK_VARIABLE) &&
            !assigns(*variable, JOB_ERRHANDLER_VARIABLE))
            TRY(add_word(environment, *variable));
    TRY(add_variable(environment, JOB_RANK_VARIABLE, "0"));
    return add_variable(environment, PARENT_VARIABLE, port);
}

int command_write(struct spawn_command *command, const struct program *programs, int count,
                  const char *port) {
    char launcher[PATH_MAX];
    bool names_hosts = programs_leave_host(programs, count);
    TRY(find_launcher(launcher));
    TRY(add_word(&command->line, launcher));
    if (job_shows_deaths()) TRY(add_option(&command->line, "--with-ft", "ulfm"));
    for (int i = 0; i < count; i++) {
        if (i > 0) TRY(add_word(&command->line, ":"));
        if (names_hosts) TRY(add_hosts(&command->line, programs[i].info));
        TRY(add_program(&command->line, &programs[i]));
    }
    return write_environment(&command->environment, port);
}
