/* The dynamic loader calls this module, which LD_AUDIT names, in every process of a redirected job; see
 * rtld-audit(7). It turns each name of an MPI library into the path of Weft's, and stops a process that loads
 * another MPI all the same. It is compiled once for each ABI, and is installed in PREFIX/lib/weft. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../pmi_wire.h"
#include "boot/job.h"

#define STANDARD_LIBRARY "../libmpi_abi.so.1"
#define MPICH_LIBRARY "mpich/libmpi.so.12"
#define MPICH_FORTRAN "mpich/libmpifort.so.12"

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
#else
    {"libmpi.so", ".1", STANDARD_LIBRARY},
#endif
};

static char folder[PATH_MAX];

static const char *after(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

/* Takes the stem alone, with the version, or with further numbers, in any folder. */
static bool is_replaced(const char *path, const struct replacement *replacement) {
    const char *rest = after(basename(path), replacement->stem);
    if (rest && *rest) rest = after(rest, replacement->version);
    return rest && (!*rest || *rest == '.');
}

EXPORT unsigned la_version(unsigned version) {
    Dl_info module;
    if (!dladdr(folder, &module)) return 0;
    snprintf(folder, sizeof folder, "%.*s", (int)(basename(module.dli_fname) - module.dli_fname),
             module.dli_fname);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* The loader holds its lock, and copies the answer before it asks again. */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    static char path[sizeof folder + NAME_MAX];
    for (size_t i = 0; i < LENGTH(replacements) && flag == LA_SER_ORIG; i++) {
        if (!is_replaced(name, &replacements[i])) continue;
        snprintf(path, sizeof path, "%s%s", folder, replacements[i].library);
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
    if (!first) return (struct symbol_range){0};
    while (!(chains[last - table->first_hashed] & 1)) last++;
    return (struct symbol_range){first, last + 1};
}

static bool defines(const struct link_map *map, const char *name) {
    const ElfW(Sym) *symbols = dynamic_table(map, DT_SYMTAB);
    const char *names = dynamic_table(map, DT_STRTAB);
    struct symbol_range range = candidates(map, name);
    for (uint32_t i = range.first; i < range.end && symbols && names; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0) return true;
    return false;
}

/* ---- Stopping ---- */

/* mpiexec explains once for all ranks. The descriptor may since have been closed and used for something else.
 */
static bool tell_launcher(const char *library) {
    const char *number = getenv(JOB_PMI_VARIABLE), *job = getenv(JOB_VARIABLE);
    if (!number || !job || strchr(library, '\n')) return false;
    int fd = (int)strtol(number, NULL, 10);
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.pid != strtol(job, NULL, 10))
        return false;
    return dprintf(fd, "cmd=" PMI_OTHER_LIBRARY " value=%.*s\n", PMI_VALUE_ROOM, library) > 0;
}

/* Profiling tools and one-process stand-ins define MPI_Init too, but only a real library has PMPI_Init. */
EXPORT unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
    if (after(map->l_name, folder) || !defines(map, "PMPI_Init")) return 0;
    const char *library = *map->l_name ? map->l_name : "built into the program";
    if (!tell_launcher(library))
        dprintf(STDERR_FILENO, "weft: process %d uses another MPI library (%s) in spite of mpiexec's --abi\n",
                getpid(), library);
    _exit(EXIT_FAILURE);
}
