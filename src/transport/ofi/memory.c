/* Registered memory. A key cannot be revoked without unpinning its memory, so by default only registrations
 * that give peers no access are cached (cache.c). The others end with their transfer or window. */
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/settings.h"
#include "object/object.h"
#include "transport/ofi/ofi.h"

/* OFI_MR_NOCACHE, which verbs has known since libfabric 1.9, though no installed header names it. */
#define VERBS_NO_CACHE (UINT64_C(1) << 60)

/* The key is ignored under FI_MR_PROV_KEY. Otherwise it must fit the provider's key size and not be in use,
 * and one that opens memory to the network is random. */
static int register_region(void *memory, size_t bytes, uint64_t access, uint64_t flags,
                           struct fid_mr **region) {
    const struct fi_domain_attr *domain = ofi.offer->domain_attr;
    size_t key_bytes = domain->mr_key_size;
    uint64_t mask = key_bytes && key_bytes < sizeof mask ? (UINT64_C(1) << 8 * key_bytes) - 1 : UINT64_MAX;
    bool is_secret = access & (FI_REMOTE_READ | FI_REMOTE_WRITE) && !(domain->mr_mode & FI_MR_PROV_KEY);
    int result = -FI_ENOKEY;
    for (int tries = 0; result == -FI_ENOKEY && tries <= UINT16_MAX; tries++) {
        uint64_t key = ofi.next_key++;
        if (is_secret && getrandom(&key, sizeof key, 0) != sizeof key) return -FI_EIO;
        result = fi_mr_reg(ofi.domain, memory, bytes, access, 0, key & mask, flags, region, NULL);
    }
    return result;
}

static int open_region(void *memory, size_t bytes, uint64_t access, uint64_t flags, struct fid_mr **opened) {
    struct fid_mr *region;
    TRY(register_region(memory, bytes, access, flags, &region));
    bool must_bind = ofi.offer->domain_attr->mr_mode & FI_MR_ENDPOINT;
    int result = must_bind ? fi_mr_bind(region, &ofi.port->fid, 0) : 0;
    if (must_bind && !result) result = fi_mr_enable(region);
    if (result)
        fi_close(&region->fid);
    else
        *opened = region;
    return result;
}

/* rxm lets peers read what is registered for sending, and write what is for receiving if it is told to move
 * data by writes. On iWARP the target of a read is open to writes too. Two caches would get in each other's
 * way, so this one yields to libfabric's. */
void ofi_choose_caching(const struct driver_traits *traits) {
    const char *wish = setting_text(SETTING_REGISTRATION_CACHE), *monitor = getenv("FI_MR_CACHE_MONITOR");
    const char *fabric = ofi.offer->fabric_attr->name;
    ofi.local_access = traits->has_rdma ? FI_READ | FI_WRITE : 0;
    if (ofi.is_verbs && !getenv("FI_OFI_RXM_USE_RNDV_WRITE")) ofi.local_access |= FI_RECV;
    if (fabric && strstr(fabric, "iWARP")) ofi.local_access &= FI_WRITE;
    ofi.cached_access = ofi.local_access;
    if (strcmp(wish, "all") == 0) ofi.cached_access |= FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ;
    if (strcmp(wish, "auto") == 0 && !monitor_sees_all()) ofi.cached_access = 0;
    if (strcmp(wish, "off") == 0 || (monitor && strcmp(monitor, "disabled") != 0)) ofi.cached_access = 0;
}

/* A local registration takes whole pages, and if they are writable all local access, to serve more transfers.
 */
static struct region_scope describe(void *memory, size_t bytes, uint64_t access) {
    uintptr_t start = (uintptr_t)memory, end = start + bytes;
    if (access & ~ofi.local_access) return (struct region_scope){{start, end}, access, .is_exact = true};
    return (struct region_scope){range_in_pages((struct address_range){start, end}),
                                 access == FI_WRITE ? access : ofi.local_access, .is_exact = false};
}

/* Cached regions count against the limit on locked memory, and give way to one that is needed now. */
static int open_for_program(void *memory, size_t bytes, uint64_t access, uint64_t flags,
                            struct fid_mr **region) {
    struct region_scope wanted = describe(memory, bytes, access);
    bool may_cache = !(access & ~ofi.cached_access);
    if (may_cache && (*region = cache_find(&wanted))) return 0;
    if (!cache_trim(net.traits.most_exposed - net.exposed_bytes - (int64_t)bytes)) return -FI_ENOMEM;
    may_cache = may_cache && cache_prepare(&wanted);
    char *start = (char *)memory - ((uintptr_t)memory - wanted.range.start);
    bytes = wanted.range.end - wanted.range.start;
    if (open_region(start, bytes, wanted.access, flags, region) != 0) {
        cache_trim(0);
        TRY(open_region(start, bytes, wanted.access, flags, region));
    }
    count_bytes(&net.registrations, 1);
    if (may_cache) cache_add(&wanted, *region);
    return 0;
}

int ofi_register(struct operation *operation, void *memory, size_t bytes, uint64_t access) {
    if (!(ofi.offer->domain_attr->mr_mode & FI_MR_LOCAL)) return 0;
    bool is_own =
        operation->kind < RECEIVE_DATA || !((struct zero_copy_operation *)operation)->owner.complete;
    return (is_own ? open_region : open_for_program)(memory, bytes, access, 0, &operation->region);
}

/* A key from the cache of verbs may cover more than was asked for, and outlives its use. A window is
 * registered only once, and so goes around the cache. */
int ofi_expose(struct operation *operation, void *memory, size_t bytes, bool is_window,
               struct remote_key *key) {
    TRY(open_for_program(memory, bytes, FI_REMOTE_READ | (is_window ? FI_REMOTE_WRITE : 0),
                         is_window && ofi.is_verbs ? VERBS_NO_CACHE : 0, &operation->region));
    bool is_by_address = ofi.offer->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    *key = (struct remote_key){is_by_address ? (uintptr_t)memory : 0, fi_mr_key(operation->region),
                               (int64_t)bytes};
    return 0;
}

void ofi_unregister(struct operation *operation) {
    cache_release(operation->region);
    operation->region = NULL;
}

static bool can_register(size_t bytes) {
    struct fid_mr *region;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    bool can = register_region(memory, bytes, FI_RECV, VERBS_NO_CACHE, &region) == 0;
    if (can) fi_close(&region->fid);
    munmap(memory, bytes);
    return can;
}

/* rxm registers its pools of buffers when it first needs them, and cannot report that it has failed to. So
 * the limit is checked beforehand, and exposed memory leaves room for them. A privileged process is not held
 * to its limit, which only a trial shows. */
int ofi_check_locked_memory(struct driver_traits *traits) {
    enum { LEAST_LOCKED = 128 * MIB };
    struct rlimit limit;
    traits->most_exposed = INT64_MAX;
    if (!ofi.is_verbs || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return MPI_SUCCESS;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur >= LEAST_LOCKED) {
        if (limit.rlim_cur < INT64_MAX) traits->most_exposed = (int64_t)limit.rlim_cur / 2;
        return MPI_SUCCESS;
    }
    if (can_register(limit.rlim_cur + MIB)) return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "on host %s: libfabric's provider %s needs to lock memory, but ulimit -l is %d; raise it to "
                "unlimited, "
                "or at least %d",
                net.card.host, net.description, (int)(limit.rlim_cur / KIB), LEAST_LOCKED / KIB);
}
