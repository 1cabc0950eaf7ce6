/* Collective writes by ranks that share no memory. In each round every rank sends each aggregator a parcel
 * with its pieces of that aggregator's stripe, which puts them on a sheet of its own. */
#pragma once

#include "io/access.h"

struct parcels {
    char *memory;
    int64_t room;
    int64_t *bytes, *starts; /* for each rank */
};

/* Zero at first. */
struct relay {
    struct parcels out, in;
};

void relay_free(struct relay *relay);

/* A round's steps, in order. The two that give a request are collective, and all ranks must have come through
 * the step before. Each `spacing`-th rank is an aggregator. */
int relay_pack(struct relay *relay, struct access *access, struct run round, int64_t stripe, int spacing);
int relay_tell_sizes(struct relay *relay, struct team *team, struct request **request);
int relay_make_room(struct relay *relay, const struct team *team);
int relay_trade(struct relay *relay, struct team *team, struct request **request);
int relay_unpack(const struct relay *relay, const struct team *team, struct sheet sheet, struct run stripe);
