/* The exchange phase of a collective write by ranks that share no memory. In each round, every rank sends
 * each aggregator one message with its pieces of that aggregator's stripe. The aggregator puts them in a
 * collective buffer of its own. */
#pragma once

#include "io/access.h"

struct exchange_messages {
    char *memory;
    int64_t room;
    int64_t *bytes, *starts; /* for each rank */
};

/* Zero at first. */
struct two_phase_exchange {
    struct exchange_messages out, in;
};

void two_phase_free(struct two_phase_exchange *exchange);

/* A round's steps, in order. The two that give a request are collective, and all ranks must have come through
 * the step before. Each `spacing`-th rank is an aggregator. */
int two_phase_pack(struct two_phase_exchange *exchange, struct file_access *access, struct run round,
                   int64_t stripe, int spacing);
int two_phase_tell_sizes(struct two_phase_exchange *exchange, struct team *team, struct request **request);
int two_phase_make_room(struct two_phase_exchange *exchange, const struct team *team);
int two_phase_trade(struct two_phase_exchange *exchange, struct team *team, struct request **request);
int two_phase_unpack(const struct two_phase_exchange *exchange, const struct team *team,
                     struct buffer_half half, struct run stripe);
