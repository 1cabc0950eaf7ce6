/* What src/p2p does only for peers that share no memory with this process. */
#pragma once

#include "p2p/engine.h"

/* Whether a packet that a carrier has brought may be acted on: its kind, lengths, ids and ranges fit what
 * came with it and what is under way with its sender. */
bool carried_is_sound(const struct packet *packet);

/* Ends the job, unless deaths may explain the packet. */
void carried_reject(const struct packet *packet);

/* Returns once every node's processes are all in MPI_Finalize or dead, given that this node's are. */
int nodes_await_all(void);
