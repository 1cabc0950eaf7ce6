/* User-level failure mitigation: what a program sees of deaths, and its means to recover.
 *
 * The launcher reports each death to every process, and only once it has happened. So detection is perfect: a
 * death is `known` here when all that the dead process published has been taken, and nothing comes from it
 * afterwards. monitor.c turns deaths and revocations into errors of requests and waits, which is all that the
 * rest of the library sees. revoke.c and agree.c talk by control messages (p2p/proto/control.h), so they work
 * on any communicator, whatever state it is in. docs/fault-tolerance.md gives the protocols. */
#pragma once

#include "comm/comm.h"

/* Call after p2p_start, and before p2p_finish. */
void fault_start(void);
void fault_finish(void);

/* Whether this process has seen a death or a revocation. Messages may then be left over innocently. */
bool fault_has_happened(void);

int fault_revoke(struct comm *comm);
int fault_is_revoked(struct comm *comm, int *flag);

/* The members that are known to have died, in the order in which that became known. The acknowledged ones are
 * the first of those. */
int fault_get_failed(struct comm *comm, struct group **failed);
int fault_get_acknowledged(struct comm *comm, struct group **failed);

/* `count` may be NULL. */
int fault_acknowledge(struct comm *comm, int most, int *count);

/* Collective over the survivors, which all get the same outcome. Without `request` they block. */
int fault_agree(struct comm *comm, int *flag, struct request **request);
int fault_shrink(struct comm *comm, struct comm **shrunk, struct request **request);
