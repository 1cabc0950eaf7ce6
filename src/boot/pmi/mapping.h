/* PMI_process_mapping, by which a PMI-1 launcher tells where the ranks are.
 *
 * "(vector,(0,2,4),(2,1,1))" gives 4 ranks each to the 2 nodes from node 0 on, and then 1 rank to node 2. The
 * pattern starts again for as long as there are ranks. */
#pragma once

#include "base/base.h"

/* The lowest rank on the node of `rank`, or -1 if the text is no such mapping. */
int mapping_leader(const char *text, int rank);

/* The nodes of all ranks, from a text that mapping_leader has accepted. */
void mapping_expand(const char *text, int ranks, uint64_t *nodes);
