/* The engine under replicas, where it must do the same in each of them; see transport/replica/replica.h. */
#pragma once

#include "p2p/engine.h"
#include "transport/replica/replica.h"

int replicated_start(void);

/* The processes behind a team's peers that are not known to have died. Works without replicas too. */
int team_count_living(const struct team *team);
