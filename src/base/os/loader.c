#include "base/os/loader.h"

#include <dlfcn.h>
#include <link.h>

/* With RTLD_NOLOAD, glibc still searches for the file, and leaves an error only if there is none. */
bool loader_can_find(const char *name) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return dlerror() == NULL;
    dlclose(library);
    return true;
}

static int read_count(struct dl_phdr_info *first, size_t size, void *count) {
    *(uint64_t *)count = first->dlpi_adds;
    return 1;
}

uint64_t loader_count_loads(void) {
    uint64_t count = 0;
    dl_iterate_phdr(read_count, &count);
    return count;
}
