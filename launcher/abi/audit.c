/* The dynamic loader calls this module, which LD_AUDIT names, in every process of a redirected job; see
 * rtld-audit(7). It turns each name of an MPI library into the path of Weft's, and stops a process that loads
 * another MPI all the same. It is compiled once for each ABI, and is installed in PREFIX/lib/weft.
 *
 * It calls nothing in libc: the loader would give it a second copy, which is slow and confuses valgrind. */
#include <limits.h>
#include <link.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/pmi_wire.h"
#include "boot/job.h"

#define STANDARD_LIBRARY "../libmpi_abi.so.1"
#define MPICH_LIBRARY "mpich/libmpi.so.12"
#define MPICH_FORTRAN "mpich/libmpifort.so.12"
#define OPENMPI_LIBRARY "openmpi/libmpi.so.40"
#define OPENMPI_CXX "openmpi/libmpi_cxx.so.40"
#define OPENMPI_FORTRAN "openmpi/libmpi_mpifh.so.40"

/* Programs are linked to MPICH's C++ bindings even if they use none of them, so any library will do for
 * those. */
static const struct replacement {
    const char *stem, *version, *library;
} replacements[] = {
    {"libmpi_abi.so", ".1", STANDARD_LIBRARY},
#ifdef REDIRECT_mpich
    {"libmpi.so", ".12", MPICH_LIBRARY},       {"libmpich.so", ".12", MPICH_LIBRARY},
    {"libmpicxx.so", ".12", MPICH_LIBRARY},    {"libmpichcxx.so", ".12", MPICH_LIBRARY},
    {"libmpifort.so", ".12", MPICH_FORTRAN},   {"libmpichfort.so", ".12", MPICH_FORTRAN},
#elif defined(REDIRECT_openmpi)
    {"libmpi.so", ".40", OPENMPI_LIBRARY},           {"libmpi_cxx.so", ".40", OPENMPI_CXX},
    {"libmpi_mpifh.so", ".40", OPENMPI_FORTRAN},     {"libmpi_usempi_ignore_tkr.so", ".40", OPENMPI_FORTRAN},
    {"libmpi_usempif08.so", ".40", OPENMPI_FORTRAN},
#else
    {"libmpi.so", ".1", STANDARD_LIBRARY},
#endif
};

static char folder[PATH_MAX];
static char **variables;

static const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return NULL;
    return text;
}

static const char *file_name(const char *path) {
    const char *name = path;
    while (*path)
        if (*path++ == '/') name = path;
    return name;
}

/* Copies up to `most` bytes and a zero, and returns the place of that. */
static char *put(char *to, const char *text, size_t most) {
    while (*text && most--) *to++ = *text++;
    *to = '\0';
    return to;
}

/* `start` is a name and an equals sign. */
static const char *variable(const char *start) {
    for (char **assignment = variables; assignment && *assignment; assignment++)
        if (after(*assignment, start)) return after(*assignment, start);
    return "";
}

/* Takes the stem alone, with the version, or with further numbers, in any folder. */
static bool is_replaced(const char *path, const struct replacement *replacement) {
    const char *rest = after(file_name(path), replacement->stem);
    if (rest && *rest) rest = after(rest, replacement->version);
    return rest && (!*rest || *rest == '.');
}

/* glibc gives constructors the arguments of main. */
__attribute__((constructor)) static void find_folder(int argc, char **argv, char **environment) {
    variables = environment;
    const char *item = variable("LD_AUDIT=");
    for (const char *at = item; *at && !*folder; at++) {
        if (*at == ':') item = at + 1;
        if (after(at, "/" MODULE_NAME) && at - item < PATH_MAX - 1) put(folder, item, at - item + 1);
    }
}

EXPORT unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

/* The loader holds its lock, and copies the answer before it asks again. */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    static char path[sizeof folder + NAME_MAX];
    for (size_t i = 0; i < LENGTH(replacements) && flag == LA_SER_ORIG; i++) {
        if (!is_replaced(name, &replacements[i])) continue;
        put(put(path, folder, PATH_MAX), replacements[i].library, NAME_MAX);
        return path;
    }
    return (char *)name;
}

/* ---- Recognising an MPI library by its symbols. It is not relocated yet, so dlsym cannot be used. ---- */

static const void *dynamic_table(const struct link_map *map, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag) continue;
        /* The loader has added the base, unless the section is read-only. */
        ElfW(Addr) address = entry->d_un.d_ptr;
        return (const void *)(address < map->l_addr ? address + map->l_addr : address);
    }
    return NULL;
}

struct symbol_range {
    uint32_t first, end;
};

/* The symbols among which `name` would be: one chain of the GNU hash table, or else all of them. */
static struct symbol_range candidates(const struct link_map *map, const char *name) {
    const struct {
        uint32_t bucket_count, first_hashed, filter_words, filter_shift;
        ElfW(Addr) filter[];
    } *table = dynamic_table(map, DT_GNU_HASH);
    if (!table || !table->bucket_count) {
        const Elf_Symndx *classic = dynamic_table(map, DT_HASH);
        return (struct symbol_range){0, classic ? classic[1] : 0};
    }
    uint32_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (unsigned char)*name;
    const uint32_t *buckets = (const void *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    uint32_t first = buckets[hash % table->bucket_count], last = first;
    if (!first) return (struct symbol_range){first, first};
    while (!(chains[last - table->first_hashed] & 1)) last++;
    return (struct symbol_range){first, last + 1};
}

static bool defines(const struct link_map *map, const char *name) {
    const ElfW(Sym) *symbols = dynamic_table(map, DT_SYMTAB);
    const char *names = dynamic_table(map, DT_STRTAB);
    struct symbol_range range = candidates(map, name);
    for (uint32_t i = range.first; i < range.end && symbols && names; i++) {
        const char *rest = after(names + symbols[i].st_name, name);
        if (rest && !*rest && symbols[i].st_shndx != SHN_UNDEF) return true;
    }
    return false;
}

/* ---- Stopping ---- */

static long system_call(long number, long a, long b, long c, long d, long e) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
#else
    return syscall(number, a, b, c, d, e);
#endif
}

static bool send_line(long fd, const char *start, const char *library, const char *end) {
    char line[PMI_LINE_ROOM];
    char *rest = put(put(line, start, NAME_MAX), library, PMI_VALUE_ROOM);
    return system_call(SYS_write, fd, (long)line, put(rest, end, NAME_MAX) - line, 0, 0) > 0;
}

static int number_in(const char *text) {
    int number = 0;
    while (*text >= '0' && *text <= '9' && number < INT_MAX / 10) number = 10 * number + (*text++ - '0');
    return number;
}

/* mpiexec explains once for all ranks. The descriptor may since have been closed and reused. */
static bool tell_launcher(const char *library) {
    int fd = number_in(variable(JOB_PMI_VARIABLE "=")), launcher = number_in(variable(JOB_VARIABLE "="));
    struct ucred peer;
    peer.pid = 0; /* an initialiser could become a call of memset */
    socklen_t length = sizeof peer;
    system_call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, (long)&peer, (long)&length);
    return launcher && peer.pid == launcher &&
           send_line(fd, "cmd=" PMI_OTHER_LIBRARY " value=", library, "\n");
}

/* Profiling tools and one-process stand-ins define MPI_Init too, but only a real library has PMPI_Init. */
EXPORT unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
    if (after(map->l_name, folder) || !defines(map, "PMPI_Init")) return 0;
    const char *library = *map->l_name ? map->l_name : "built into the program";
    if (!tell_launcher(library))
        send_line(STDERR_FILENO, "weft: a process uses another MPI library (", library,
                  ") in spite of mpiexec's --abi\n");
    return (unsigned)system_call(SYS_exit_group, EXIT_FAILURE, 0, 0, 0, 0);
}
