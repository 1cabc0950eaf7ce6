/* Noticing that the program has loaded the CUDA driver, which it may do at any time, with one test in each
 * call.
 *
 * The loader keeps its libraries in a list, which link.h describes, and adds each new one at the end. So
 * `memory_watch` points to the `l_next` of the last one. The program may unload its own libraries, and
 * holding on to one would change what its next dlopen gets. So the last one is a marker: an empty library of
 * glibc's, which is unloaded and loaded again whenever others have come after it. Where that does not bring
 * it to the end, every call compares the loader's count of loads instead. */
#include <dlfcn.h>
#include <link.h>

#include "base/os/loader.h"
#include "base/sync/call.h"
#include "memory/cuda/driver.h"
#include "memory/kind.h"

#define MARKER_LIBRARY "libanl.so.1"

static struct link_map any_library, *const never_null = &any_library;

struct link_map *const *memory_watch = &never_null;
atomic_bool memory_has_driver;

/* These change under all the locks. */
static struct link_map *const *after_marker = &never_null;
static bool is_watching = true;
static uint64_t loads_seen;

static void *marker; /* belongs to the thread that is moving it */
static atomic_bool is_moving;

void memory_stop_watching(void) {
    is_watching = false;
    memory_watch = &never_null;
}

/* Once this has had all the locks, no thread is still reading the old word. */
static void watch(struct link_map *const *word, uint64_t loads, struct call call) {
    locks_acquire_all(call);
    after_marker = word;
    loads_seen = loads;
    if (is_watching) memory_watch = word;
    locks_release_all();
}

/* The reference to the driver is kept, since the library holds its functions. */
static bool take_up_driver(struct call call) {
    void *library = dlopen(CUDA_DRIVER_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    struct cuda_driver found;
    if (library) cuda_resolve(library, &found);
    dlerror(); /* the program must not find an error of the library's there */
    if (!library) return false;
    locks_acquire_all(call);
    if (!memory_has_driver) cuda = found;
    memory_has_driver = true;
    memory_stop_watching();
    locks_release_all();
    return true;
}

/* The driver is looked for again afterwards, in case it came in just before the marker. */
static void move_marker(struct call call) {
    struct link_map *map;
    watch(&never_null, 0, call);
    if (marker) dlclose(marker);
    marker = dlopen(MARKER_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    bool has_map = marker && dlinfo(marker, RTLD_DI_LINKMAP, &map) == 0;
    uint64_t loads = loader_count_loads();
    if (!take_up_driver(call)) watch(has_map ? &map->l_next : &never_null, loads, call);
}

/* A thread that is loading a library holds the loader's lock, and the library's constructor may call MPI. So
 * this one waits for the loader with no lock, and no thread waits for this one. */
void memory_look(void) {
    if (memory_has_driver || !*after_marker || loader_count_loads() == loads_seen) return;
    struct paused_call paused = call_pause();
    if (!take_up_driver(paused.call) && !atomic_exchange(&is_moving, true)) {
        move_marker(paused.call);
        is_moving = false;
    }
    call_resume(paused);
}

void memory_finish(void) {
    if (atomic_exchange(&is_moving, true)) return;
    watch(&never_null, loader_count_loads(), (struct call){.name = "exit"});
    if (marker) dlclose(marker);
}
