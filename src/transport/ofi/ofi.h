/* The driver for libfabric: one reliable-datagram endpoint, with frames as messages and data as tagged ones.
 * All of this is under the network's lock. */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "transport/net/state.h"
#include "transport/ofi/fabric.h"
#include "transport/ofi/monitor.h"

struct ofi {
    struct fi_info *offer;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *port;
    int changes; /* an epoll set with the provider's descriptor, or -1 if it has none */
    uint64_t next_key;
    bool is_verbs;
    bool needs_handshake; /* it may lose what is sent before a route is connected */

    /* Kinds of access. A registration for only the first is not open to peers. One for only the second may
     * outlast its transfer. */
    uint64_t local_access, cached_access;

    int receive_slots; /* at least 1 */
    int64_t max_message, max_inject;

    struct list posted; /* operations */
    int receives_posted, receives_wanted;
};

extern INTERNAL struct ofi ofi;

/* ---- endpoint.c ---- */

int ofi_open(struct fi_info *chosen, struct driver_traits *traits, char *address, size_t room);
void ofi_stop(void);
void ofi_close(void);
int ofi_add_address(struct route *route, const char *address, size_t bytes);

/* ---- memory.c ---- */

/* Sets `local_access` and `cached_access`. */
void ofi_choose_caching(const struct driver_traits *traits);

/* Needs the domain. Returns an MPI error, which it has explained. */
int ofi_check_locked_memory(struct driver_traits *traits);
int ofi_expose(struct operation *operation, void *memory, size_t bytes, bool is_window,
               struct remote_key *key);
int ofi_register(struct operation *operation, void *memory, size_t bytes, uint64_t access);
void ofi_unregister(struct operation *operation);

/* ---- cache.c ---- */

struct region_scope {
    struct address_range range;
    uint64_t access;
    bool is_exact; /* peers can reach it, so it serves for no other range, and no lesser access */
};

/* Gives a region that serves, or NULL. */
struct fid_mr *cache_find(const struct region_scope *wanted);

/* Whether a region that is opened after this call may be added. */
bool cache_prepare(const struct region_scope *wanted);
void cache_add(const struct region_scope *made, struct fid_mr *region);

/* Ends a use that began with cache_find or cache_add, or closes a region that is not cached. */
void cache_release(struct fid_mr *region);

/* Closes the regions whose pages have gone. */
void cache_sweep(void);

/* Closes unused regions until the rest pin no more than this. Returns whether they do. */
bool cache_trim(int64_t most_bytes);
