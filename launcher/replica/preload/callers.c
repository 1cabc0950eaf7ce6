/* Who has called. */
#include <link.h>
#include <unwind.h>

#include "base/text.h"
#include "launcher/replica/preload/preload.h"

/* Python reads the clock through one function both for the program and for its own lock, so a place is
 * several frames. */
enum { PLACE_FRAMES = 4, KNOWN_SEGMENTS = 8 };

struct segment {
    uintptr_t start, bytes; /* no bytes if the code is in no file, as a JIT compiler's is */
    const char *file;
    uint64_t name;
    enum caller_kind kind;
};

static enum caller_kind kind_of_file(const char *name) {
    static const char *const libraries[] = {"libmpi.", "libmpi_abi.", "libmpich.",  "libweft",   "libfabric.",
                                            "libpsm",  "libibverbs.", "librdmacm.", "libefa.",   "libucp.",
                                            "libucs.", "libuct.",     "libcuda.",   "libamdhip", "libhsa-",
                                            "libze_",  "libpmix."};
    static const char *const runtimes[] = {"libgomp", "libomp", "libiomp", "libjemalloc", "libtcmalloc"};
    for (size_t i = 0; i < LENGTH(libraries); i++)
        if (text_starts_with(name, libraries[i])) return CALLER_LIBRARY;
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        if (text_starts_with(name, runtimes[i])) return CALLER_RUNTIME;
    if (strstr(name, "-fi.so")) return CALLER_LIBRARY; /* a provider of libfabric */
    return strcmp(name, "libjvm.so") == 0 ? CALLER_JVM : CALLER_PROGRAM;
}

/* `start` comes in as the address to look for. */
static int match_segment(struct dl_phdr_info *object, size_t size, void *result) {
    struct segment *segment = result;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr;
        if (part->p_type != PT_LOAD || segment->start - start >= part->p_memsz) continue;
        const char *slash = strrchr(object->dlpi_name, '/'), *file = slash ? slash + 1 : object->dlpi_name;
        *segment = (struct segment){start, part->p_memsz, file, text_hash(file), kind_of_file(file)};
        return 1;
    }
    return 0;
}

static struct segment segment_of(uintptr_t address) {
    static PER_THREAD struct segment known[KNOWN_SEGMENTS];
    static PER_THREAD unsigned count;
    for (size_t i = 0; i < KNOWN_SEGMENTS; i++)
        if (address - known[i].start < known[i].bytes) return known[i];
    struct segment segment = {address, .file = ""};
    if (dl_iterate_phdr(match_segment, &segment)) known[count++ % KNOWN_SEGMENTS] = segment;
    return segment;
}

enum caller_kind caller_kind(const void *address) { return segment_of((uintptr_t)address).kind; }
const char *caller_file(const void *address) { return segment_of((uintptr_t)address).file; }

struct walk {
    uintptr_t frames[PLACE_FRAMES];
    int count, most;
};

/* Skips this library's own frames. */
static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *state) {
    struct walk *walk = state;
    uintptr_t address = _Unwind_GetIP(context);
    if (walk->count || address == walk->frames[0]) walk->frames[walk->count++] = address;
    return walk->count < walk->most ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Java code calls the JVM's clock directly once it is compiled, and before that through a JVM_ function,
 * which may leave no frame. */
static bool is_for_java_code(uintptr_t second_frame) {
    static const char *const entries[] = {"JVM_NanoTime", "JVM_CurrentTimeMillis",
                                          "JVM_GetNanoTimeAdjustment"};
    struct segment segment = segment_of(second_frame);
    if (!segment.bytes) return second_frame;
    Dl_info symbol;
    if (segment.kind != CALLER_JVM || !dladdr((void *)second_frame, &symbol) || !symbol.dli_sname)
        return false;
    for (size_t i = 0; i < LENGTH(entries); i++)
        if (strcmp(symbol.dli_sname, entries[i]) == 0) return true;
    return false;
}

uint64_t caller_place(const void *address) {
    enum caller_kind kind = thread_name ? caller_kind(address) : CALLER_LIBRARY;
    if (kind == CALLER_LIBRARY || kind == CALLER_RUNTIME) return 0;
    struct walk walk = {{(uintptr_t)address}, .most = kind == CALLER_JVM ? 2 : PLACE_FRAMES};
    _Unwind_Backtrace(take_frame, &walk);
    if (kind == CALLER_JVM) return is_for_java_code(walk.frames[1]);
    uint64_t place = 1;
    for (int i = 0; i < max64(walk.count, 1); i++) {
        struct segment segment = segment_of(walk.frames[i]);
        if (!segment.bytes || segment.kind == CALLER_JVM) break;
        place = name_mix(name_mix(place, segment.name), walk.frames[i] - segment.start);
    }
    return place;
}
