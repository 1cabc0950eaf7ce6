/* The driver for libfabric: one reliable-datagram endpoint, with frames as messages and data as tagged ones.
 * All of this is under the network's lock. */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "transport/net/state.h"
#include "transport/ofi/fabric.h"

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

/* Needs the domain. Returns an MPI error, which it has explained. */
int ofi_check_locked_memory(struct driver_traits *traits);
int ofi_expose(struct operation *operation, void *memory, size_t bytes, bool is_window,
               struct remote_key *key);
int ofi_register(struct operation *operation, void *memory, size_t bytes, uint64_t access);
void ofi_unregister(struct operation *operation);
