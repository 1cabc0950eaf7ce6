// A cached registration never has other pages than its address does, and a repeated buffer is registered
// once. The adapter is made up. It pins pages by putting them in a pipe, and reads them from there.
#include <malloc.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/settings.h"
#include "net/helpers/pages.h"
#include "support/random.h"
#include "transport/ofi/ofi.h"

enum { MOST_PAGES = 8, ARENA_PAGES = 24 };

static size_t page;
static int can_cache, open_regions, refusals;
static size_t pinned_bytes;

/* ---- The adapter ---- */

struct region {
    struct fid_mr mr;
    const char *start;
    size_t bytes;
    uint64_t access;
    int pins; /* a pipe's end */
};

static int close_region(struct fid *fid) {
    open_regions--;
    pinned_bytes -= ((struct region *)fid)->bytes;
    close(((struct region *)fid)->pins);
    free(fid);
    return 0;
}

static int open_region(struct fid *domain, const void *start, size_t bytes, uint64_t access, uint64_t offset,
                       uint64_t key, uint64_t flags, struct fid_mr **mr, void *context) {
    static struct fi_ops operations = {sizeof operations, .close = close_region};
    if (refusals > 0 && refusals--) return -FI_ENOMEM;
    int ends[2];
    EXPECT_EQ(pipe(ends), 0);
    EXPECT_EQ(vmsplice(ends[1], &(struct iovec){(void *)start, bytes}, 1, 0), bytes);
    close(ends[1]);
    struct region *region = allocate(1, sizeof *region);
    *region = (struct region){{.fid.ops = &operations}, start, bytes, access, ends[0]};
    open_regions++;
    pinned_bytes += bytes;
    *mr = &region->mr;
    return 0;
}

static void expect_same_pages(const struct operation *operation, char *data, size_t bytes) {
    static unsigned stamp;
    static int copy[2];
    static char seen[(MOST_PAGES + 2) * 64 * KIB];
    const struct region *region = (struct region *)operation->region;
    memset(data, (int)(1 + ++stamp % 255), bytes);
    EXPECT(region->start <= data && data + bytes <= region->start + region->bytes);
    EXPECT(copy[1] || pipe(copy) == 0);
    EXPECT_EQ(tee(region->pins, copy[1], region->bytes, 0), region->bytes);
    EXPECT_EQ(read(copy[0], seen, region->bytes), region->bytes);
    EXPECT(memcmp(seen + (data - region->start), data, bytes) == 0);
}

static void choose(const char *setting, const char *fabric) {
    cache_trim(0);
    setenv("WEFT_REGISTRATION_CACHE", setting, true);
    EXPECT(!settings_load());
    ofi.offer->fabric_attr->name = (char *)fabric;
    ofi_choose_caching(&net.traits);
}

/* ---- Transfers ---- */

static struct zero_copy_operation begin(char *data, size_t bytes, uint64_t access) {
    struct zero_copy_operation transfer = {.operation.kind = READ_DATA, .owner.complete = free};
    memset(data, 0, bytes); /* unlike an adapter, a pipe would take the shared page of zeros */
    EXPECT_EQ(access & FI_REMOTE_READ
                  ? ofi_expose(&transfer.operation, data, bytes, access & FI_REMOTE_WRITE, &transfer.remote)
                  : ofi_register(&transfer.operation, data, bytes, access),
              0);
    const struct region *region = (struct region *)transfer.operation.region;
    EXPECT_EQ(access & ~region->access, 0);
    if (region->access & (FI_SEND | FI_REMOTE_READ | FI_REMOTE_WRITE))
        EXPECT(region->start == data && region->bytes == bytes && region->access == access);
    expect_same_pages(&transfer.operation, data, bytes);
    return transfer;
}

/* Returns how many registrations it took. */
static int use_for(char *data, size_t bytes, uint64_t access) {
    uint64_t before = net.registrations;
    struct zero_copy_operation transfer = begin(data, bytes, access);
    ofi_unregister(&transfer.operation);
    return (int)(net.registrations - before);
}

static int use(char *data, size_t bytes) { return use_for(data, bytes, FI_READ); }

static void expect_cached(char *data, size_t bytes, uint64_t access, bool is_cached) {
    cache_trim(0);
    EXPECT_EQ(use_for(data, bytes, access), 1);
    EXPECT_EQ(open_regions, is_cached && can_cache);
    EXPECT_EQ(use_for(data, bytes, access), !(is_cached && can_cache));
}

/* ---- Cases ---- */

static void keep_only_what_is_allowed(char *data) {
    const uint64_t kinds[] = {FI_WRITE, FI_READ,        FI_RECV,
                              FI_SEND,  FI_REMOTE_READ, FI_REMOTE_READ | FI_REMOTE_WRITE};
    const struct {
        const char *setting, *fabric;
        int cached_kinds;
    } cases[] = {{"off", "IB", 0}, {"local", "Ethernet-iWARP", 1}, {"all", "IB", 5}, {"local", "IB", 3}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        choose(cases[i].setting, cases[i].fabric);
        for (int kind = 0; kind < COUNT_OF(kinds); kind++)
            expect_cached(data + 8, 2 * page, kinds[kind], kind < cases[i].cached_kinds);
    }
}

static void exchange_at_random(char *arena) {
    const uint64_t kinds[] = {FI_WRITE, FI_READ, FI_RECV, FI_SEND, FI_REMOTE_READ};
    struct random dice = {1};
    choose("all", "IB");
    for (int round = 0; round < 2000; round++) {
        char *start = arena + random_in(&dice, 0, ARENA_PAGES - MOST_PAGES) * page;
        size_t bytes = random_in(&dice, 1, MOST_PAGES) * page, skipped = random_in(&dice, 0, 1) * page / 2;
        uint64_t access = kinds[random_in(&dice, 0, COUNT_OF(kinds) - 1)];
        enum exchange way = random_in(&dice, 0, 3 * EXCHANGES);
        use_for(start + skipped, bytes - skipped, access);
        EXPECT_EQ(use_for(start + skipped, bytes - skipped, access), !can_cache);
        if (way >= EXCHANGES) continue;
        exchange_pages(start + random_in(&dice, 0, (int)(bytes / page) - 1) * page, page, way);
        EXPECT_EQ(use_for(start + skipped, bytes - skipped, access), 1);
    }
    choose("local", "IB");
}

static void exchange_during_a_transfer(char *data) {
    struct zero_copy_operation first = begin(data, 2 * page, FI_READ);
    exchange_pages(data + page, page, BY_MADVISE);
    EXPECT_EQ(use(data, page), 1);
    EXPECT_EQ(open_regions, 1 + can_cache);
    ofi_unregister(&first.operation);
    exchange_pages(data, page, BY_MUNMAP);
    cache_sweep();
    EXPECT_EQ(open_regions, 0);
}

static void overflow_the_ring(char *data) {
    use(data, 2 * page);
    exchange_pages(data, page, BY_MADVISE);
    for (int i = 0; i < 1100; i++) madvise(data + 4 * page, page, MADV_DONTNEED);
    EXPECT_EQ(use(data, 2 * page), 1);
}

static void give_back_to_malloc(void) {
    for (int round = 0; round < 40; round++) {
        size_t bytes = (size_t)(round % 2 ? 1024 : 100) * KIB;
        char *block = allocate(bytes, 1), *pin = round % 4 ? NULL : allocate(100, KIB);
        use(block + bytes - 3 * page / 2, page);
        free(block);
        malloc_trim(0);
        free(pin);
    }
}

/* Another process could change these. */
static void share_memory(char *data) {
    int file = memfd_create("test", 0);
    for (int type = MAP_SHARED; type <= MAP_PRIVATE; type++) {
        EXPECT_EQ(ftruncate(file, (off_t)page), 0);
        EXPECT(mmap(data, page, PROT_READ | PROT_WRITE, type | MAP_FIXED, file, 0) == data);
        expect_cached(data, page, FI_READ, false);
        data += page;
    }
    close(file);
    use(data, page);
    attach_segment(data, page);
    EXPECT_EQ(use(data, page), 1);
    EXPECT_EQ(use(data, page), 1);
}

static void grow_a_mapping(char *data) {
    expect_cached(data + page, page, FI_READ, true);
    char *grown = mremap(data, 4 * page, 8 * page, MREMAP_MAYMOVE);
    EXPECT(grown != MAP_FAILED);
    EXPECT_EQ(use(grown + page, page), 1);
}

static void stay_within_the_limit(char *data) {
    cache_trim(0);
    net.traits.most_exposed = (int64_t)(5 * page);
    for (size_t i = 0; i < 8; i++) {
        use(data + 2 * i * page, 2 * page);
        EXPECT(pinned_bytes <= 5 * page);
    }
    EXPECT_EQ(use(data + 12 * page, 2 * page), !can_cache);
    use_for(data, 4 * page, FI_REMOTE_READ | FI_REMOTE_WRITE);
    EXPECT_EQ(open_regions, 0);
    net.traits.most_exposed = INT64_MAX;

    use(data, page);
    refusals = 1;
    use(data + page, page);
    EXPECT_EQ(open_regions, can_cache);
}

/* The child has no reader of events, and must not wait for one. */
static void unmap_in_a_child(char *data) {
    int status;
    use(data, page);
    pid_t child = fork();
    if (child == 0) _exit(munmap(data, page));
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    cache_trim(0); /* a pipe's hold on a page, unlike an adapter's, does not outlast fork() */
}

/* One thread unmaps what the other has used, and that one maps it again before the call has returned. */
static void *unmap(void *data) {
    EXPECT_EQ(syscall(SYS_munmap, data, page), 0);
    return NULL;
}

static void race_with_munmap(char *data) {
    for (int round = 0; round < 100; round++) {
        pthread_t thread;
        use(data, page);
        EXPECT_EQ(pthread_create(&thread, NULL, unmap, data), 0);
        while (msync(data, page, MS_ASYNC) == 0) sched_yield();
        EXPECT_EQ(use(map_at(data, page), page), 1);
        pthread_join(thread, NULL);
    }
}

/* No event tells of this, so the default must not rely on one. */
static void guard_and_use_again(char *data) {
    choose("auto", "");
    use(data, page);
    EXPECT(!has_guards() ||
           (madvise(data, page, GUARD_INSTALL) == 0 && madvise(data, page, GUARD_REMOVE) == 0));
    EXPECT_EQ(use(data, page), has_guards() || !can_cache);
}

int main(void) {
    struct fi_ops_mr memory = {sizeof memory, .reg = open_region};
    struct fi_domain_attr attributes = {.mr_mode = FI_MR_LOCAL | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR};
    struct fi_info offer = {.domain_attr = &attributes, .fabric_attr = &(struct fi_fabric_attr){0}};
    ofi = (struct ofi){.offer = &offer, .domain = &(struct fid_domain){.mr = &memory}, .is_verbs = true};
    net.traits = (struct driver_traits){.has_rdma = true, .most_exposed = INT64_MAX};
    page = (size_t)getpagesize();
    can_cache = has_userfaultfd();
    char *arena = map_at(NULL, ARENA_PAGES * page);
    guard_and_use_again(arena);
    keep_only_what_is_allowed(arena);
    exchange_at_random(arena);
    exchange_during_a_transfer(arena);
    overflow_the_ring(arena);
    give_back_to_malloc();
    stay_within_the_limit(arena);
    unmap_in_a_child(arena);
    race_with_munmap(arena + page);
    grow_a_mapping(map_at(arena, 4 * page));
    share_memory(arena + 8 * page);
    cache_trim(0);
    EXPECT_EQ(open_regions, 0);
}
