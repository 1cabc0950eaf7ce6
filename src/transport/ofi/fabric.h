/* Loading libfabric, and asking what it offers. Needs only src/base, so that weft-info can use it. */
#pragma once

#include <rdma/fabric.h>

#include "base/base.h"

#define HEADER_VERSION FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)

/* The version of the symbols that take the header's struct fi_info: "ABI CHANGES" in fabric(7). */
#if FI_VERSION_GE(HEADER_VERSION, FI_VERSION(2, 5))
#define INFO_SYMBOLS "FABRIC_1.9"
#elif FI_VERSION_GE(HEADER_VERSION, FI_VERSION(2, 0))
#define INFO_SYMBOLS "FABRIC_1.8"
#elif FI_VERSION_GE(HEADER_VERSION, FI_VERSION(1, 20))
#define INFO_SYMBOLS "FABRIC_1.7"
#elif FI_VERSION_GE(HEADER_VERSION, FI_VERSION(1, 9))
#define INFO_SYMBOLS "FABRIC_1.3"
#else
#error "the headers of libfabric 1.9 or later are needed"
#endif

/* The rest of libfabric's interface is inline, and calls through its objects. */
struct fabric_calls {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_version) *version;
};

extern struct fabric_calls libfabric;

/* Gives every pair of provider and interface that can carry frames, for libfabric.freeinfo; NULL if there is
 * none. Returns NULL, or why libfabric cannot be used. */
const char *fabric_list_offers(struct fi_info **offers);

/* The same provider and interface, with remote reads and writes or without some modes of registration. The
 * caller frees it. NULL if the provider has no such offer. */
struct fi_info *fabric_ask_again(const struct fi_info *offer, bool with_rma, int modes_withheld);
