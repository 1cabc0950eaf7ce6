/* Choosing a provider and an interface. Needs only src/base, so that weft-info can use it.
 *
 * An offer is a pair of the two. libfabric describes each of its own in a struct fi_info, and Weft's TCP
 * (../tcp) is described in the same form, as the provider "builtin". */
#pragma once

#include <rdma/fabric.h>

#include "base/base.h"

#define BUILTIN_PROVIDER "builtin"

static inline bool offer_is_builtin(const struct fi_info *offer) {
    return strcmp(offer->fabric_attr->prov_name, BUILTIN_PROVIDER) == 0;
}

/* Weft's own mark in an offer's `mode`, in a bit that no mode uses: it could not be opened. */
#define OFFER_HAS_FAILED UINT64_C(1)

/* What WEFT_PROVIDER and WEFT_INTERFACE say, and the name that others know this node by. Any may be "". */
struct offer_wishes {
    const char *providers, *interfaces, *host;
};

/* ---- offers.c ---- */

struct offers {
    struct fi_info *first; /* of all, libfabric's being last */
    struct builtin_offer *builtin;
    struct fi_info *of_libfabric;
    const char *libfabric_problem; /* why it has none, if it was asked and failed; or NULL */
};

/* Loading libfabric is slow, so this says whether it could have anything that beats Weft's TCP. */
bool offers_need_libfabric(const struct offer_wishes *wishes);

void offers_list(struct offers *offers, bool with_libfabric);
void offers_free(struct offers *offers);

/* ---- choice.c ---- */

/* The best offer that meets the wishes. If there is none, returns NULL and explains. */
struct fi_info *offer_choose(struct fi_info *offers, const struct offer_wishes *wishes, char *problem,
                             size_t room);

/* Whether the two are special hardware of one kind and speed on one network, so that either will do. */
bool offers_are_alike(const struct fi_info *one, const struct fi_info *other);

/* Appends "tcp on eth0 (10.0.0.1)". */
void offer_describe(const struct fi_info *offer, char *text, size_t room);

/* Appends "providers: ...", `separator` and "interfaces: ...". */
void offer_describe_all(const struct fi_info *offers, const char *separator, char *text, size_t room);
