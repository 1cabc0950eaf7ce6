/* A libfabric.so.1 that stands before the real one, and makes its provider as demanding as the man pages
 * allow any to be. Memory must be registered, bound and enabled; contexts are written over; messages are
 * short; calls meet FI_EAGAIN; completions are shuffled; there is no descriptor to wait on. It aborts if a
 * rule is broken.
 *
 * STRICT_FAULT spoils what rank 1 sends once it has sent a while: "silence" loses it, "gap" loses only one
 * frame, "farewell" those after MPI_Finalize, "error" fails it, and "length" overstates the data of a cell.
 * "prefix" asks for a mode that the caller has not offered. "verbs" gives tcp;ofi_rxm the name of the verbs
 * provider, and aborts if the endpoint is closed, as that may. "long" makes addresses 1 KiB long, as ucx's
 * are.
 *
 * STRICT_RECEIVES, STRICT_MESSAGE, STRICT_INJECT, STRICT_TAGS and STRICT_KEY_BYTES replace the limits that it
 * reports and enforces; -1 stands for the largest number. FI_UNIVERSE_SIZE must be STRICT_PEERS,
 * RDMAV_FORK_SAFE must be STRICT_FORK_SAFE, and SLINGSHOT_VNIS must start with STRICT_VNI, if those are set.
 * With STRICT_UNPRIVILEGED, no memory past `ulimit -l` can be registered. */
#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "support/expect.h"
#include "support/random.h"
#include "transport/ofi/fabric.h"

enum {
    MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    LARGE = 600 * 1000,
    MOST_POSTED = 4096,
    SENDS_BEFORE_FAULT = 20,
};

struct region {
    struct fid_mr mr;
    struct fid_mr *real; /* if peers may reach it */
    const char *start, *end;
    uint64_t access;
    bool is_bound, is_enabled;
    int users;
};

static struct fabric_calls real;
static struct fi_ops_fabric real_fabric, own_fabric;
static struct fi_ops_domain real_domain, own_domain;
static struct fi_ops_msg real_msg, own_msg;
static struct fi_ops_tagged real_tagged, own_tagged;
static struct fi_ops_rma real_rma, own_rma;
static struct fi_ops_mr *real_memory;
static struct fi_ops_cm real_cm, own_cm;
static struct fi_ops_av real_av, own_av;
static struct fi_ops_cq real_cq, own_cq;
static struct fi_ops real_endpoint, own_endpoint;

static struct random dice = {1};
static atomic_bool is_inside;
static int regions, sends;
static void *failed_context;

static struct posted {
    void *context;
    struct region *region;
    bool is_receive;
} posted[MOST_POSTED];
static int posted_count;

static struct { size_t receives, message, inject, tags, key_bytes; } limits;
static bool is_key_taken[256], is_receiving;

static bool one_in(int cases) { return random_in(&dice, 1, cases) == 1; }

static bool is_fault(const char *name) {
    const char *fault = getenv("STRICT_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static bool strikes(const char *name) {
    const char *rank = getenv("WEFT_JOB_RANK");
    return sends > SENDS_BEFORE_FAULT && is_fault(name) && rank && strcmp(rank, "1") == 0;
}

/* A frame that has to wait may leave with a farewell's mark, and its data would be lost too. */
static bool is_busy(void) { return !is_fault("farewell") && one_in(8); }

/* FI_THREAD_DOMAIN: one call at a time. */
static void enter(void) { EXPECT(!atomic_exchange(&is_inside, true)); }

static ssize_t leave(ssize_t result) {
    is_inside = false;
    return result;
}

/* ---- Memory ---- */

static int close_region(struct fid *fid) {
    EXPECT_EQ(((struct region *)fid)->users, 0);
    regions--;
    if (((struct region *)fid)->real) EXPECT_EQ(fi_close(&((struct region *)fid)->real->fid), 0);
    is_key_taken[((struct region *)fid)->mr.key % 256] = false;
    free(fid);
    return 0;
}

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    EXPECT_EQ(to->fclass, FI_CLASS_EP);
    ((struct region *)fid)->is_bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    EXPECT(command == FI_ENABLE && ((struct region *)fid)->is_bound);
    ((struct region *)fid)->is_enabled = true;
    return 0;
}

/* The real provider counts from a region's start, and this one by address. So a key ends with that start. */
enum { ADDRESS_BITS = 48 };

static void open_to_peers(struct fid *domain, struct region *region) {
    static uint64_t count;
    region->mr.key = ++count << ADDRESS_BITS | (uintptr_t)region->start;
    EXPECT_EQ(real_memory->reg(domain, region->start, region->end - region->start, region->access, 0,
                               region->mr.key, 0, &region->real, NULL),
              0);
}

/* Some of the program's buffers cannot be registered. Memory is for this process or for its peers, not both.
 */
static int register_memory(struct fid *domain, const void *start, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context) {
    static struct fi_ops operations = {sizeof operations, close_region, bind_region,
                                       .control = enable_region};
    bool is_remote = access & (FI_REMOTE_READ | FI_REMOTE_WRITE);
    EXPECT(bytes > 0 && is_remote != !!(access & (FI_SEND | FI_RECV | FI_READ | FI_WRITE)));
    EXPECT(!flags || is_fault("verbs"));
    if (flags ? getenv("STRICT_UNPRIVILEGED") != NULL : (!(access & FI_RECV) || bytes > LARGE) && one_in(4))
        return -FI_ENOMEM;
    if (limits.key_bytes == 1) {
        EXPECT(key < 256);
        if (is_key_taken[key]) return -FI_ENOKEY;
        is_key_taken[key] = true;
    }
    struct region *region = allocate(1, sizeof *region);
    *region = (struct region){.mr = {{FI_CLASS_MR, context, &operations}, region, key},
                              .start = start,
                              .end = (const char *)start + bytes,
                              .access = access};
    if (is_remote) open_to_peers(domain, region);
    regions++;
    *mr = &region->mr;
    return 0;
}

/* Returns whether the provider has room. */
static bool begin(const char *start, size_t bytes, struct region *region, uint64_t access, void *context) {
    enter();
    EXPECT(bytes <= limits.message && region && region->is_enabled && (region->access & access));
    EXPECT(start >= region->start && start + bytes <= region->end);
    for (int i = 0; i < posted_count; i++) EXPECT(posted[i].context != context);
    memset(context, 0xa5, sizeof(struct fi_context2));
    is_receiving = access == FI_RECV;
    size_t receives = 0;
    for (int i = 0; i < posted_count; i++) receives += posted[i].is_receive;
    return !is_busy() && !(is_receiving && limits.receives && receives >= limits.receives);
}

static ssize_t end(ssize_t result, struct region *region, void *context) {
    EXPECT(posted_count < MOST_POSTED);
    if (result == 0) posted[posted_count++] = (struct posted){context, region, is_receiving};
    region->users += result == 0;
    return leave(result);
}

static void retire(const void *context) {
    for (int i = 0; i < posted_count; i++) {
        if (posted[i].context != context) continue;
        posted[i].region->users--;
        posted[i] = posted[--posted_count];
        return;
    }
}

/* ---- Transfers ---- */

static bool is_farewell(const void *frame) {
    enum { FLAGS_AT = 36, RESTING = 8 }; /* see transport/net/wire.h */
    return ((const uint32_t *)frame)[FLAGS_AT / sizeof(uint32_t)] & RESTING;
}

static ssize_t send_message(struct fid_ep *port, const void *start, size_t bytes, void *region, fi_addr_t to,
                            void *context) {
    enum { PIECE_AT = 40 + 40 }; /* in a frame: past the header, and in the packet's description */
    if (!begin(start, bytes, region, FI_SEND, context) || failed_context) return leave(-FI_EAGAIN);
    sends++;
    if (strikes("length")) ((unsigned char *)start)[PIECE_AT + 1] ^= 0x40;
    if (strikes("error")) failed_context = context;
    bool is_lost =
        strikes("error") || strikes("silence") || (strikes("gap") && sends == SENDS_BEFORE_FAULT + 1);
    if (strikes("farewell") && is_farewell(start)) is_lost = true;
    return end(is_lost ? 0 : real_msg.send(port, start, bytes, NULL, to, context), region, context);
}

static ssize_t inject_message(struct fid_ep *port, const void *start, size_t bytes, fi_addr_t to) {
    enter();
    EXPECT(bytes <= limits.inject);
    /* What has no completion may still be in the provider when the endpoint is closed. */
    bool is_lost = strikes("silence") || is_farewell(start);
    return leave(is_lost ? 0 : is_busy() ? -FI_EAGAIN : real_msg.inject(port, start, bytes, to));
}

static ssize_t receive_message(struct fid_ep *port, void *start, size_t bytes, void *region, fi_addr_t from,
                               void *context) {
    if (!begin(start, bytes, region, FI_RECV, context)) return leave(-FI_EAGAIN);
    return end(real_msg.recv(port, start, bytes, NULL, from, context), region, context);
}

static ssize_t send_tagged(struct fid_ep *port, const void *start, size_t bytes, void *region, fi_addr_t to,
                           uint64_t tag, void *context) {
    EXPECT(limits.tags >= UINT32_MAX && tag <= limits.tags);
    if (!begin(start, bytes, region, FI_SEND, context)) return leave(-FI_EAGAIN);
    return end(real_tagged.send(port, start, bytes, NULL, to, tag, context), region, context);
}

static ssize_t receive_tagged(struct fid_ep *port, void *start, size_t bytes, void *region, fi_addr_t from,
                              uint64_t tag, uint64_t ignored, void *context) {
    if (!begin(start, bytes, region, FI_RECV, context)) return leave(-FI_EAGAIN);
    return end(real_tagged.recv(port, start, bytes, NULL, from, tag, ignored, context), region, context);
}

static ssize_t access_peer(struct fid_ep *port, const struct fi_msg_rma *message, uint64_t flags,
                           uint64_t access) {
    struct region *region = message->desc[0];
    struct fi_rma_iov there = message->rma_iov[0];
    EXPECT(message->iov_count == 1 && message->rma_iov_count == 1 && there.len == message->msg_iov->iov_len);
    if (!begin(message->msg_iov->iov_base, there.len, region, access, message->context))
        return leave(-FI_EAGAIN);
    there.addr -= there.key & ((UINT64_C(1) << ADDRESS_BITS) - 1);
    struct fi_msg_rma copy = *message;
    copy.desc = NULL;
    copy.rma_iov = &there;
    return end((access == FI_READ ? real_rma.readmsg : real_rma.writemsg)(port, &copy, flags), region,
               message->context);
}

static ssize_t read_peer(struct fid_ep *port, const struct fi_msg_rma *message, uint64_t flags) {
    return access_peer(port, message, flags, FI_READ);
}

static ssize_t write_peer(struct fid_ep *port, const struct fi_msg_rma *message, uint64_t flags) {
    EXPECT(flags & FI_DELIVERY_COMPLETE);
    return access_peer(port, message, flags, FI_WRITE);
}

/* ---- Completions ---- */

static ssize_t read_completions(struct fid_cq *queue, void *entries, size_t room) {
    static struct fi_cq_msg_entry held[16];
    static int count;
    enter();
    if (failed_context) return leave(-FI_EAVAIL);
    ssize_t result = count < COUNT_OF(held) ? real_cq.read(queue, held + count, COUNT_OF(held) - count) : 0;
    if (result > 0) count += (int)result;
    if (result == -FI_EAVAIL || count == 0) return leave(result);
    int chosen = random_in(&dice, 0, count - 1);
    struct fi_cq_msg_entry *entry = entries;
    *entry = held[chosen];
    held[chosen] = held[--count];
    /* Only a receive has a length. */
    if (!(entry->flags & FI_RECV)) entry->len = SIZE_MAX;
    retire(entry->op_context);
    return leave(1);
}

static ssize_t read_failure(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags) {
    enter();
    ssize_t result = failed_context ? 1 : real_cq.readerr(queue, entry, flags);
    if (failed_context) *entry = (struct fi_cq_err_entry){.op_context = failed_context, .err = FI_ECONNRESET};
    failed_context = NULL;
    if (result == 1) retire(entry->op_context);
    return leave(result);
}

/* ---- Objects ---- */

#define STAND_BEFORE(table, name) (own_##name = real_##name = *(table), (table) = &own_##name)

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **queue,
                      void *context) {
    if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
    EXPECT_EQ(attributes->format, FI_CQ_FORMAT_MSG);
    TRY(real_domain.cq_open(domain, attributes, queue, context));
    STAND_BEFORE((*queue)->ops, cq);
    own_cq.read = read_completions;
    own_cq.readerr = read_failure;
    return 0;
}

/* The real address is at the end of a long one. */
enum { LONG_ADDRESS = 1024, FILLER = LONG_ADDRESS - 32 };

static int give_long_address(fid_t port, void *address, size_t *bytes) {
    EXPECT(*bytes >= LONG_ADDRESS);
    *bytes = LONG_ADDRESS;
    for (int i = 0; i < FILLER; i++) ((unsigned char *)address)[i] = (unsigned char)(i % 251);
    return real_cm.getname(port, (char *)address + FILLER, &(size_t){LONG_ADDRESS - FILLER});
}

static int insert_long_address(struct fid_av *table, const void *address, size_t count, fi_addr_t *handle,
                               uint64_t flags, void *context) {
    for (int i = 0; i < FILLER; i++) EXPECT_EQ(((const unsigned char *)address)[i], i % 251);
    return real_av.insert(table, (const char *)address + FILLER, count, handle, flags, context);
}

static int open_table(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **table,
                      void *context) {
    TRY(real_domain.av_open(domain, attributes, table, context));
    STAND_BEFORE((*table)->ops, av);
    own_av.insert = insert_long_address;
    return 0;
}

static int close_endpoint(struct fid *fid) {
    EXPECT(!is_fault("verbs"));
    while (posted_count) retire(posted[0].context);
    return real_endpoint.close(fid);
}

static void rename_provider(struct fi_fabric_attr *attributes, const char *from, const char *to) {
    if (!is_fault("verbs") || strcmp(attributes->prov_name, from) != 0) return;
    free(attributes->prov_name);
    attributes->prov_name = strdup(to);
}

static struct fi_info *real_offer;

/* The real provider is told what it has offered itself. */
static struct fi_info *unmasked(struct fi_info *offer) {
    struct fi_info *copy = real.dupinfo(offer);
    const struct fi_info *original = real_offer;
    rename_provider(copy->fabric_attr, "verbs;ofi_rxm", "tcp;ofi_rxm");
    while (strcmp(original->fabric_attr->prov_name, copy->fabric_attr->prov_name) != 0)
        original = original->next;
    copy->domain_attr->mr_mode = 0;
    copy->domain_attr->mr_key_size = original->domain_attr->mr_key_size;
    copy->rx_attr->size = original->rx_attr->size;
    copy->tx_attr->inject_size = original->tx_attr->inject_size;
    copy->ep_attr->max_msg_size = original->ep_attr->max_msg_size;
    copy->ep_attr->mem_tag_format = original->ep_attr->mem_tag_format;
    return copy;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *offer, struct fid_ep **port,
                         void *context) {
    /* A provider may build on endpoints of another kind. */
    if (offer->ep_attr->type != FI_EP_RDM) return real_domain.endpoint(domain, offer, port, context);
    struct fi_info *copy = unmasked(offer);
    EXPECT_EQ(real_domain.endpoint(domain, copy, port, context), 0);
    real.freeinfo(copy);
    STAND_BEFORE((*port)->fid.ops, endpoint);
    STAND_BEFORE((*port)->msg, msg);
    STAND_BEFORE((*port)->tagged, tagged);
    if (offer->caps & FI_RMA) STAND_BEFORE((*port)->rma, rma);
    if (is_fault("long")) STAND_BEFORE((*port)->cm, cm);
    own_cm.getname = give_long_address;
    own_rma.readmsg = read_peer;
    own_rma.writemsg = write_peer;
    own_endpoint.close = close_endpoint;
    own_msg.send = send_message;
    own_msg.inject = inject_message;
    own_msg.recv = receive_message;
    own_tagged.send = send_tagged;
    own_tagged.recv = receive_tagged;
    return 0;
}

static struct fi_ops real_closing, own_closing;

static int close_domain(struct fid *fid) {
    EXPECT_EQ(regions, 0);
    return real_closing.close(fid);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *offer, struct fid_domain **domain,
                       void *context) {
    static struct fi_ops_mr memory = {sizeof memory, .reg = register_memory};
    struct fi_info *copy = unmasked(offer);
    EXPECT_EQ(real_fabric.domain(fabric, copy, domain, context), 0);
    real.freeinfo(copy);
    STAND_BEFORE((*domain)->ops, domain);
    STAND_BEFORE((*domain)->fid.ops, closing);
    real_memory = (*domain)->mr;
    (*domain)->mr = &memory;
    own_domain.cq_open = open_queue;
    if (is_fault("long")) own_domain.av_open = open_table;
    own_domain.endpoint = open_endpoint;
    own_closing.close = close_domain;
    return 0;
}

/* ---- The library's own functions ---- */

static size_t limit_in(const char *variable, size_t usual) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 0) : usual;
}

__attribute__((constructor)) static void load_real(void) {
    limits.receives = limit_in("STRICT_RECEIVES", 256);
    limits.message = limit_in("STRICT_MESSAGE", LARGE);
    limits.inject = limit_in("STRICT_INJECT", 64);
    limits.tags = limit_in("STRICT_TAGS", UINT64_MAX);
    limits.key_bytes = limit_in("STRICT_KEY_BYTES", 8);
    if (getenv("STRICT_PEERS")) EXPECT_EQ(limit_in("FI_UNIVERSE_SIZE", 0), limit_in("STRICT_PEERS", 0));
    if (getenv("STRICT_FORK_SAFE"))
        EXPECT_EQ(limit_in("RDMAV_FORK_SAFE", 0), limit_in("STRICT_FORK_SAFE", 0));
    if (getenv("STRICT_VNI")) EXPECT_EQ(limit_in("SLINGSHOT_VNIS", 0), limit_in("STRICT_VNI", 0));
    void *library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
    EXPECT(library != NULL);
    *(void **)&real.getinfo = dlsym(library, "fi_getinfo");
    *(void **)&real.dupinfo = dlsym(library, "fi_dupinfo");
    *(void **)&real.freeinfo = dlsym(library, "fi_freeinfo");
    *(void **)&real.fabric = dlsym(library, "fi_fabric");
    *(void **)&real.strerror = dlsym(library, "fi_strerror");
    *(void **)&real.version = dlsym(library, "fi_version");
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context) {
    struct fi_fabric_attr copy = *attributes;
    if (is_fault("verbs")) copy.prov_name = "tcp;ofi_rxm";
    TRY(real.fabric(&copy, fabric, context));
    STAND_BEFORE((*fabric)->ops, fabric);
    own_fabric.domain = open_domain;
    return 0;
}

const char *fi_strerror(int errnum) { return real.strerror(errnum); }
uint32_t fi_version(void) { return real.version(); }

int strict_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **offers) {
    uint64_t modes = FI_CONTEXT2 | (is_fault("prefix") ? FI_MSG_PREFIX : 0);
    if ((hints->mode & modes) != modes || (hints->domain_attr->mr_mode & MODES) != MODES) return -FI_ENODATA;
    TRY(real.getinfo(version, node, service, flags, hints, offers));
    if (!real_offer) TRY(real.getinfo(version, node, service, flags, hints, &real_offer));
    for (struct fi_info *offer = *offers; offer; offer = offer->next) {
        offer->mode |= modes;
        offer->domain_attr->mr_mode = MODES;
        offer->domain_attr->mr_key_size = limits.key_bytes;
        offer->rx_attr->size = limits.receives;
        offer->tx_attr->inject_size = limits.inject;
        offer->ep_attr->max_msg_size = limits.message;
        offer->ep_attr->mem_tag_format = limits.tags;
        rename_provider(offer->fabric_attr, "tcp;ofi_rxm", "verbs;ofi_rxm");
    }
    return 0;
}

struct fi_info *strict_dupinfo(const struct fi_info *offer) {
    return real.dupinfo(offer);
}
void strict_freeinfo(struct fi_info *offers) { real.freeinfo(offers); }

__asm__(".symver strict_getinfo, fi_getinfo@" INFO_SYMBOLS "\n"
        ".symver strict_dupinfo, fi_dupinfo@" INFO_SYMBOLS "\n"
        ".symver strict_freeinfo, fi_freeinfo@" INFO_SYMBOLS);
