#include "base/os/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/maps.h"
#include "base/text.h"

enum { TIMEOUT_MILLISECONDS = 5000, MOST_NUMBERS = 40, MOST_NAMES = 4 * STACK_DEPTH };

/* ---- Running weft-stack ---- */

/* This code is in PREFIX/bin/mpiexec, in a library in PREFIX/lib, or in one in PREFIX/lib/weft/ABI. */
static const char *tool_path(void) {
    static char path[PATH_MAX];
    struct maps maps;
    struct mapping own;
    if (*path || !maps_find(&maps, (uintptr_t)tool_path, &own)) return path;
    snprintf(path, sizeof path, "%s", own.path);
    for (int level = 0; level < 2 && strchr(path, '/'); level++) *strrchr(path, '/') = '\0';
    size_t length = strlen(path), tail = strlen("/lib/weft");
    if (length >= tail && strcmp(path + length - tail, "/lib/weft") == 0) path[length - tail] = '\0';
    text_append(path, sizeof path, "/lib/weft/weft-stack");
    return path;
}

/* posix_spawn allocates. With no environment the tool loads none of the program's libraries, and asks no
 * debuginfod server. */
static NOINLINE pid_t start_tool(char **words, int input, int output) {
    static char *const no_variables[] = {NULL};
    pid_t child = vfork();
    if (child != 0) return child;
    if (input >= 0) dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    close(STDERR_FILENO);
    execve(words[0], words, no_variables);
    _exit(EXIT_FAILURE);
}

/* Returns false if the tool is too slow. */
static bool read_answer(int fd, char *answer, size_t room) {
    for (size_t held = 0;;) {
        answer[held] = '\0';
        int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, TIMEOUT_MILLISECONDS);
        ssize_t more = ready > 0 ? read(fd, answer + held, room - 1 - held) : ready;
        if (more < 0 && errno == EINTR) continue;
        if (more <= 0) return ready != 0;
        held += (size_t)more;
    }
}

static char *ask(const char *question, pid_t process, const uintptr_t *numbers, int count, int input) {
    static char answer[32 * KIB], texts[MOST_NUMBERS + 1][20];
    static bool is_too_slow;
    char *words[MOST_NUMBERS + 4] = {(char *)tool_path(), (char *)question};
    for (int i = 0; i <= count; i++)
        snprintf(words[2 + i] = texts[i], sizeof *texts, "%" PRIxPTR,
                 i ? numbers[i - 1] : (uintptr_t)process);
    int ends[2];
    *answer = '\0';
    if (is_too_slow || pipe2(ends, O_CLOEXEC) != 0) return answer;
    pid_t child = start_tool(words, input, ends[1]);
    close(ends[1]);
    is_too_slow = !read_answer(ends[0], answer, sizeof answer);
    close(ends[0]);
    if (is_too_slow && child > 0) kill(child, SIGKILL);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    return answer;
}

/* ---- Stacks ---- */

static void parse_stack(char *line, struct stack *stack) {
    stack->depth = 0;
    for (uintptr_t address; stack->depth < STACK_DEPTH && (address = strtoull(line, &line, 16));)
        stack->frames[stack->depth++] = address;
}

int stacks_of_process(pid_t process, struct stack stacks[STACK_MOST_THREADS]) {
    char *rest = ask("threads", process, NULL, 0, -1);
    int count = 0;
    while (count < STACK_MOST_THREADS && strchr(rest, '\n'))
        parse_stack(strsep(&rest, "\n"), &stacks[count++]);
    return count;
}

void stack_from_registers(int memory, const uintptr_t *registers, int count, struct stack *stack) {
    parse_stack(ask("fault", getpid(), registers, count, memory), stack);
}

uint64_t stack_key(pid_t process, const struct stack *stack) {
    struct maps maps;
    uint64_t key = 1;
    maps_open(&maps, process);
    for (struct mapping mapping; maps_next(&maps, &mapping);)
        for (int i = 0; i < stack->depth; i++) {
            if (stack->frames[i] <= mapping.start || stack->frames[i] > mapping.end) continue;
            uint64_t spot = text_hash(mapping.path) + mapping.offset + stack->frames[i] - mapping.start;
            spot = (spot ^ (uint64_t)i << 48) * UINT64_C(0x9e3779b97f4a7c15);
            key += spot ^ spot >> 29;
        }
    maps_close(&maps);
    return key;
}

/* ---- Names ---- */

enum code_owner code_owner_of(const char *path) {
    static const struct {
        const char *start;
        enum code_owner owner;
    } known[] = {{"libmpi.so", CODE_WEFT},  {"libmpi_", CODE_WEFT},   {"libmpifort.", CODE_WEFT},
                 {"libweft_", CODE_WEFT},   {"libc.so", CODE_SYSTEM}, {"libpthread.", CODE_SYSTEM},
                 {"ld-linux", CODE_SYSTEM}, {"[vdso", CODE_SYSTEM}};
    for (size_t i = 0; i < LENGTH(known); i++)
        if (text_starts_with(basename(path), known[i].start)) return known[i].owner;
    return CODE_PROGRAM;
}

int stack_name(pid_t process, const struct stack *stack, const struct frame_name **names) {
    static struct frame_name found[MOST_NAMES];
    int count = 0;
    *names = found;
    if (stack->depth <= 0 || stack->depth > STACK_DEPTH) return 0;
    char *rest = ask("name", process, stack->frames, stack->depth, -1);
    while (count < MOST_NAMES && strchr(rest, '\n')) {
        char *line = strsep(&rest, "\n");
        struct frame_name *name = &found[count];
        name->index = (int)strtol(strsep(&line, "\t"), NULL, 16);
        name->module = strsep(&line, "\t");
        name->function = strsep(&line, "\t");
        if (!(name->place = line) || name->index < 0 || name->index >= stack->depth) break;
        name->owner = code_owner_of(name->module);
        count++;
    }
    return count;
}
