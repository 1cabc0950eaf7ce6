#include "base/os/site.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

enum { PATIENCE_MILLISECONDS = 3000, REMEMBERED_SITES = 64 };

/* A line of the Fortran or Java bindings would tell the program's author nothing. */
static bool is_bindings(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strstr(name, "libmpifort.") == name || strstr(name, "libweft_java.") == name;
}

static bool is_in_bindings(const void *address) {
    Dl_info about;
    return dladdr(address, &about) && is_bindings(about.dli_fname);
}

const void *site_in_program(const void *return_address) {
    if (!is_in_bindings(return_address)) return return_address;
    void *frames[64];
    int depth = backtrace(frames, LENGTH(frames)), i = 0;
    while (i < depth && frames[i] != return_address) i++;
    while (i < depth && is_in_bindings(frames[i])) i++;
    return i < depth ? frames[i] : return_address;
}

/* A byte of a file. It is the same in all ranks, wherever they have loaded that file. */
struct spot {
    char path[PATH_MAX];
    uint64_t offset;
};

static bool find_spot(pid_t process, uintptr_t address, struct spot *spot) {
    char line[PATH_MAX + 128] = "/proc/self/maps";
    if (process != SITE_THIS_PROCESS) snprintf(line, sizeof line, "/proc/%d/maps", process);
    FILE *maps = fopen(line, "re");
    bool is_found = false;
    while (maps && !is_found && fgets(line, sizeof line, maps)) {
        uintptr_t start, end;
        const char *path = strchr(line, '/');
        is_found = sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNx64, &start, &end, &spot->offset) == 3 &&
                   start <= address && address < end && path;
        if (!is_found) continue;
        spot->offset += address - start;
        snprintf(spot->path, sizeof spot->path, "%.*s", (int)strcspn(path, "\n"), path);
    }
    if (maps) fclose(maps);
    return is_found;
}

/* The address that the linker gave the spot, or 0. */
static uint64_t linked_address(const struct spot *spot) {
    int fd = open(spot->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    Elf64_Ehdr file;
    Elf64_Phdr part;
    uint64_t address = 0;
    int parts = read(fd, &file, sizeof file) == sizeof file ? file.e_phnum : 0;
    for (int i = 0; i < parts && !address; i++) {
        if (pread(fd, &part, sizeof part, (off_t)(file.e_phoff + i * sizeof part)) != sizeof part) break;
        if (part.p_type == PT_LOAD && spot->offset - part.p_offset < part.p_filesz)
            address = part.p_vaddr + spot->offset - part.p_offset;
    }
    close(fd);
    return address;
}

/* With no environment it loads none of the program's libraries, and asks no debuginfod server. */
static pid_t start_addr2line(struct spot *spot, int output) {
    char address[24];
    snprintf(address, sizeof address, "%#" PRIx64, linked_address(spot));
    char *words[] = {"addr2line", "-s", "-e", spot->path, address, NULL}, *no_variables[] = {NULL};
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    bool has_failed = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
                      posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
                      posix_spawnp(&child, words[0], &actions, NULL, words, no_variables);
    posix_spawn_file_actions_destroy(&actions);
    return has_failed ? 0 : child;
}

static bool becomes_readable(int fd) {
    int ready;
    while ((ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MILLISECONDS)) < 0 &&
           errno == EINTR)
        continue;
    return ready > 0;
}

/* The answer is "FILE:LINE", perhaps followed by a remark. It has question marks for what is not known. */
static void look_up(struct spot *spot, char text[SITE_ROOM]) {
    static bool is_too_slow;
    char answer[SITE_ROOM - sizeof " at"] = "";
    int ends[2];
    *text = '\0';
    if (is_too_slow || pipe2(ends, O_CLOEXEC) != 0) return;
    pid_t child = start_addr2line(spot, ends[1]);
    close(ends[1]);
    is_too_slow = !becomes_readable(ends[0]);
    if (is_too_slow && child) kill(child, SIGKILL);
    if (!is_too_slow && read(ends[0], answer, sizeof answer - 1) < 0) *answer = '\0';
    close(ends[0]);
    while (child && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;

    char *line = strrchr(answer, ':');
    if (!line || *answer == '?' || line[1] < '1' || line[1] > '9') return;
    line[1 + strspn(line + 1, "0123456789")] = '\0';
    snprintf(text, SITE_ROOM, " at %s", answer);
}

const char *site_describe(pid_t process, uintptr_t return_address, char text[SITE_ROOM]) {
    static struct {
        uint64_t key;
        char text[SITE_ROOM];
    } known[REMEMBERED_SITES];
    static unsigned lookups;
    struct spot spot;
    *text = '\0';
    /* The return address itself may belong to the next line. */
    if (!return_address || !find_spot(process, return_address - 1, &spot) || is_bindings(spot.path))
        return text;
    uint64_t key = text_hash(spot.path) + spot.offset;
    size_t i = 0;
    while (i < LENGTH(known) && known[i].key != key) i++;
    if (i == LENGTH(known)) {
        i = lookups++ % LENGTH(known);
        known[i].key = key;
        look_up(&spot, known[i].text);
    }
    return memcpy(text, known[i].text, SITE_ROOM);
}
