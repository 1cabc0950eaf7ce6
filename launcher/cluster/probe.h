/* Agents watch the network that the ranks use. It need not be the one that their channels use, and ranks that
 * are idle or computing would never notice a cut.
 *
 * With each heartbeat an agent sends a datagram to the next few live nodes, which send it back. A node counts
 * as cut off only after it has once answered, so a firewall that drops datagrams costs nothing but this
 * check. A datagram without the job's random token is dropped. */
#pragma once

#include "boot/job.h"

/* Starts to answer, on the IP address in a local rank's network address, if it holds one. Only the first
 * call counts. */
void probe_listen(const struct job_map *given, const struct net_address *address, uint64_t token);

/* The port is 0 for a node that has left the job. */
bool probe_note_port(const struct job_plan *plan, int node, int port);

/* With a heartbeat, sends probes and tells the root of nodes that have stopped answering. At other times it
 * probes only those that have never answered. */
void probe_send(bool is_beat);
