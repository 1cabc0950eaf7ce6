#include "entry/environment.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "boot/boot.h"
#include "entry/lifecycle.h"
#include "object/error.h"
#include "transport/replica/replica.h"

int environment_version(int *version, int *subversion) {
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int environment_library_version(char *text, int *length) {
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "Weft %s (MPI %d.%d, %s ABI)", WEFT_VERSION,
                       MPI_VERSION, MPI_SUBVERSION, abi_name);
    return MPI_SUCCESS;
}

/* Below MPI_THREAD_SERIALIZED, other threads may ask for the time or the name at any moment. */
static bool replicas_must_agree(void) {
    return job_has_replicas() && (world.phase == WORLD_UNBORN || replica_orders_threads() ||
                                  world.thread_level == MPI_THREAD_SERIALIZED || world_is_main_thread());
}

int environment_processor_name(char *name, int *length) {
    struct utsname system = {0};
    if (uname(&system) != 0) strcpy(system.nodename, "localhost");
    if (replicas_must_agree()) replica_agree(system.nodename, sizeof system.nodename);
    *length = text_copy(name, MPI_MAX_PROCESSOR_NAME, system.nodename);
    return MPI_SUCCESS;
}

/* The log is the cheaper way, but only one thread at a time can use it, and only while MPI runs. */
static COLD int64_t agreed_time(const void *site) {
    bool has_log = replicas_must_agree() && !replica_orders_threads() && world.phase != WORLD_FINALIZED;
    if (!has_log) return replica_is_preloaded() ? weft_preloaded.clock() : clock_now();
    lock_acquire(MAIN_LOCK, (struct call){"MPI_Wtime", site});
    int64_t now = replica_clock();
    lock_release(MAIN_LOCK);
    return now;
}

double environment_time(const void *site) {
    return (double)(unlikely(replica_is_preloaded() || job_has_replicas()) ? agreed_time(site)
                                                                           : clock_now()) *
           1e-9;
}

double environment_tick(void) {
    struct timespec resolution = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec * 1e-9;
}

/* ---- Memory ---- */

int environment_allocate(int64_t size, const struct info *info, void **memory) {
    const char *hint = info_find(info, "mpi_minimum_memory_alignment");
    int64_t alignment = hint ? strtoll(hint, NULL, 10) : CACHE_LINE;
    if (alignment <= 0 || (alignment & (alignment - 1)))
        return fail(MPI_ERR_INFO_VALUE, "mpi_minimum_memory_alignment is \"%s\", but must be a power of two",
                    hint);
    if (posix_memalign(memory, (size_t)max64(alignment, CACHE_LINE), (size_t)max64(size, 1)) == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_NO_MEM, "%" PRId64 " bytes could not be allocated", size);
}

int environment_free(void *memory) {
    free(memory);
    return MPI_SUCCESS;
}

/* ---- How the process was started ---- */

/* Room for the longest info value. Longer ones are left out, since a part would mislead. */
struct value {
    char text[MPI_MAX_INFO_VAL + 2];
    size_t length;
};

static void value_append(struct value *value, const char *text) {
    value->length += (size_t)text_copy(value->text + value->length, sizeof value->text - value->length, text);
}

static int value_set(struct info *info, const char *key, const struct value *value) {
    return value->length > 0 && value->length <= MPI_MAX_INFO_VAL ? info_set(info, key, value->text)
                                                                  : MPI_SUCCESS;
}

struct command {
    struct value program, arguments;
    int words;
};

static void command_add(struct command *command, const char *word) {
    if (command->words > 1) value_append(&command->arguments, " ");
    value_append(command->words++ ? &command->arguments : &command->program, word);
}

static void command_read_own(struct command *command) {
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file) return;
    char *word = NULL;
    for (size_t room = 0; getdelim(&word, &room, 0, file) > 0;) command_add(command, word);
    free(word);
    fclose(file);
}

static int describe_process(int argc, char **argv, struct info *info) {
    struct command command = {0};
    for (int i = 0; argv && i < argc && argv[i]; i++) command_add(&command, argv[i]);
    if (command.words == 0) command_read_own(&command);
    TRY(value_set(info, "command", &command.program));
    TRY(value_set(info, "argv", &command.arguments));
    struct utsname system;
    if (uname(&system) == 0) {
        TRY(info_set(info, "host", system.nodename));
        TRY(info_set(info, "arch", system.machine));
    }
    char folder[MPI_MAX_INFO_VAL + 1];
    if (getcwd(folder, sizeof folder)) TRY(info_set(info, "wdir", folder));
    return info_set(info, "mpi_initial_errhandler", errhandler_initial_name());
}

int environment_describe(int argc, char **argv, struct info **info) {
    TRY(info_create(info));
    return object_release_on(describe_process(argc, argv, *info), info);
}

int environment_fill(const char *name, struct info *info) {
    if (info != info_environment || info_count(info) > 0) return MPI_SUCCESS;
    TRY(describe_process(0, NULL, info));
    if (world.phase == WORLD_UNBORN) return MPI_SUCCESS;
    TRY(info_set_number(info, "maxprocs", boot.size));
    return info_set(info, "thread_level", thread_level_name(world.thread_level));
}
