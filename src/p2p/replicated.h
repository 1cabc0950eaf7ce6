/* Messages under replicas, where this layer must do the same in each of them; see
 * transport/replica/replica.h. */
#pragma once

#include "core/team.h"
#include "transport/replica/replica.h"

int replicated_start(void);

/* The processes behind a team's peers that are not known to have died. Works without replicas too. */
int team_count_living(const struct team *team);
